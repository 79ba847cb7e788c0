"""`ostec sample` and `ostec match`: heads from the texture model."""

import argparse
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from .display import Display, say
from .flags import add_setting_flags, settings_from
from .heads import find_requested_jobs, is_batch, print_summary
from .train import number

MATCH_SETTINGS = (
    "quality",
    "size",
    "preset",
    "seed",
    "face",
    "method",
    "allow_different_people",
    "models",
    "models_folder",
    "identity_model",
    "device",
)


def register(subparsers: argparse._SubParsersAction) -> None:
    text = "Make up heads for a crowd. Each seed is one person, and consecutive seeds range from dark to pale."
    sample = subparsers.add_parser("sample", help="make up textured heads", description=text)
    hint = "how many, with the seeds from --seed up (default %(default)s)"
    sample.add_argument("--count", type=number(int, 1, 100_000), default=1, metavar="N", help=hint)
    sample.set_defaults(run=run_samples)

    text = "Fit shape, camera, light and the texture model to each photo together. No pixel of the photo is kept."
    match = subparsers.add_parser("match", help="make a look-alike from the texture model", description=text)
    match.add_argument("photos", nargs="+", type=Path, metavar="PHOTO_OR_FOLDER")
    match.add_argument("--one-person", action="store_true", help="make one head from all the photos")
    match.add_argument("--mask", type=Path, metavar="FILE_OR_FOLDER", help="as for `ostec complete`")
    match.set_defaults(run=run_matches)

    for parser, settings in ((sample, ("size", "preset", "seed", "device")), (match, MATCH_SETTINGS)):
        parser.add_argument("-o", "--out", required=True, type=Path, help="where each head gets a result folder")
        hint = "a folder from `ostec train texture-model` (default: the embedded model)"
        parser.add_argument("--model", type=Path, metavar="FOLDER", help=hint)
        add_setting_flags(parser, only=settings)


def run_samples(arguments: argparse.Namespace) -> int:
    settings = settings_from(arguments)
    crowd = [replace(settings, seed=settings.seed + index) for index in range(arguments.count)]
    from ..pipeline.engine import Engine
    from ..pipeline.sampling import sample_head

    engine = Engine()
    with closing(Display(len(crowd))) as display:
        for one in crowd:
            say(str(sample_head(engine, one, arguments.model, display.progress).save(arguments.out)))
            display.heads.update()
    return 0


def run_matches(arguments: argparse.Namespace) -> int:
    settings = settings_from(arguments)
    from ..batch import run_batch
    from ..batch.matcher import Matcher
    from ..pipeline.engine import Engine

    jobs, warnings = find_requested_jobs(arguments, settings, textured=True)
    with closing(Display(len(jobs))) as display:
        runner = Matcher(Engine(), display.progress, arguments.model)
        report = run_batch(jobs, arguments.out, runner, display.outcome, is_batch(arguments, jobs), warnings)
    return print_summary(report)
