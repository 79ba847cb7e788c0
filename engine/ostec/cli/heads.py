"""`ostec fit` and `ostec complete`."""

import argparse
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from ..settings import Settings
from .display import Display, say
from .flags import add_setting_flags, settings_from

if TYPE_CHECKING:
    from ..batch import Report
    from ..batch.run import Runner
    from ..pipeline.jobs import Job

COMMANDS = {"fit": "fit a head to each photo, with no textures", "complete": "make a textured head from each photo"}


def register(subparsers: argparse._SubParsersAction) -> None:
    for name, text in COMMANDS.items():
        parser = subparsers.add_parser(name, help=text, description=f"{text.capitalize()}.")
        parser.add_argument("photos", nargs="+", type=Path, metavar="PHOTO_OR_FOLDER")
        parser.add_argument("-o", "--out", required=True, type=Path, help="where each photo gets a result folder")
        parser.add_argument("--one-person", action="store_true", help="make one head from all the photos")
        parser.add_argument(
            "--mask",
            type=Path,
            metavar="FILE_OR_FOLDER",
            help="an image over the photo, where black excludes, white trusts the photo and mid grey does neither; "
            "or a folder of them with the photos' stems",
        )
        parser.add_argument("--scheduler", metavar="ADDRESS", help="send the photos to this Dask cluster")
        add_setting_flags(parser)
        parser.set_defaults(run=run, textured=name == "complete")


def run(arguments: argparse.Namespace) -> int:
    settings = settings_from(arguments)
    from ..batch import Local, run_batch

    jobs, warnings = find_requested_jobs(arguments, settings, arguments.textured)
    with ExitStack() as stack:
        display = stack.enter_context(closing(Display(len(jobs))))
        runner: Runner
        if arguments.scheduler is None:
            from ..pipeline.engine import Engine

            runner = Local(Engine(), display.progress)
        else:
            from ..batch.cluster import Cluster

            runner = stack.enter_context(Cluster(arguments.scheduler))
        report = run_batch(jobs, arguments.out, runner, display.outcome, is_batch(arguments, jobs), warnings)
    return print_summary(report)


def is_batch(arguments: argparse.Namespace, jobs: list["Job"]) -> bool:
    """Whether the run writes a report: it has several jobs, or a directory among `arguments.photos`."""
    return not arguments.one_person and (len(jobs) > 1 or any(path.is_dir() for path in arguments.photos))


def print_summary(report: "Report") -> int:
    """Print the counts of a run that wrote a report, and return the exit status."""
    if report.path:
        say(", ".join(f"{count} {status}" for status, count in report.counts.items()) + f". Report: {report.path}")
    return 1 if report.counts["failed"] else 0


def find_requested_jobs(
    arguments: argparse.Namespace, settings: Settings, textured: bool
) -> tuple[list["Job"], list[str]]:
    """Return the jobs for the photos and masks in `arguments`, and the warnings, which are also printed."""
    from ..batch import find_jobs

    warnings = []

    def record_warning(text: str) -> None:
        warnings.append(text)
        say(f"warning: {text}", error=True)

    return find_jobs(
        arguments.photos, settings, textured, arguments.one_person, arguments.mask, record_warning
    ), warnings
