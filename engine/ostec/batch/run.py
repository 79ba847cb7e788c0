"""The loop over jobs."""

import json
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeVar

from ..errors import Cancelled, OstecError
from ..failures import explain
from ..io.directory import is_whole
from ..io.naming import choose_folders, store_result
from ..io.summary import SUMMARY, Summary, find_summary
from ..pipeline.jobs import Job
from ..progress import Progress, ignore_progress
from ..settings import Settings
from .memory import memory_guard
from .overlap import run_overlapped, uses_accelerator
from .report import Outcome, Report, write_report

if TYPE_CHECKING:
    from ..io.result import Result
    from ..pipeline.engine import Engine

Value = TypeVar("Value")
Attempt = dict[str, bytes] | OstecError  # a result folder's files, or why there are none
# The device only changes the rounding, and the models' hashes stand for their paths.
INCIDENTAL = dict.fromkeys(("device", "models_folder", "identity_model"))


class Runner(Protocol):
    """Where jobs run."""

    def model_hashes(self, settings: Settings) -> dict[str, str]: ...

    def run(self, jobs: Mapping[int, Job]) -> Iterator[tuple[int, Attempt]]:
        """Each job's key with its attempt, in any order."""


@dataclass(frozen=True)
class Local:
    engine: "Engine"
    progress: Progress = ignore_progress

    def model_hashes(self, settings: Settings) -> dict[str, str]:
        return self.engine.model_hashes(settings)

    def run(self, jobs: Mapping[int, Job]) -> Iterator[tuple[int, Attempt]]:
        if len(jobs) > 1 and any(map(uses_accelerator, {job.settings.device for job in jobs.values()})):
            return run_overlapped(
                jobs, lambda job: self.catch_failure(partial(self.make_result, job)), self.catch_failure
            )
        return ((key, self.attempt(job)) for key, job in jobs.items())

    def make_result(self, job: Job) -> "Result":
        memory_guard.prepare_job()
        return job.run(self.engine, self.progress)

    def attempt(self, job: Job) -> Attempt:
        return self.catch_failure(lambda: self.make_result(job).files())

    def catch_failure(self, step: Callable[[], Value]) -> Value | OstecError:
        try:
            value = step()
        except Cancelled:
            raise
        except Exception as error:
            failure = explain(error)
        else:
            memory_guard.has_run_out = False
            return value
        if failure.code == "out_of_memory":
            memory_guard.has_run_out = True
            self.engine.release()  # only out here has the traceback let go of its tensors
        return failure


def run_batch(
    jobs: Sequence[Job],
    out: str | os.PathLike[str],
    runner: Runner,
    on_outcome: Callable[[Outcome], None] = lambda outcome: None,
    with_report: bool = True,
    warnings: Sequence[str] = (),
) -> Report:
    """Give each job a result folder in `out`. A job that fails is reported; a full disk stops them all.

    `warnings` are those of `find_jobs`, for the report.
    """
    start, out, labels = time.perf_counter(), Path(out), photo_labels(jobs)
    models = {settings: runner.model_hashes(settings) for settings in {job.settings for job in jobs}}
    outcomes: dict[int, Outcome] = {}

    def record(index: int, outcome: Outcome) -> None:
        outcomes[index] = outcome
        on_outcome(outcome)

    wanted = {}
    for index, job in enumerate(jobs):
        try:
            wanted[index] = job.describe() | {"models": models[job.settings]}
        except Exception as error:
            record(index, Outcome(labels[index], "failed", error=explain(error)))
    if wanted or with_report:
        out.mkdir(parents=True, exist_ok=True)
    folders = dict(zip(wanted, choose_folders(out, list(wanted.values())), strict=True))
    for index, folder in folders.items():
        stored = find_summary(folder)
        if stored and recipe(stored) == recipe(wanted[index]) and is_whole(folder, stored):
            record(index, Outcome.from_summary(labels[index], "skipped", folder, stored))

    for index, attempt in runner.run({index: jobs[index] for index in wanted if index not in outcomes}):
        record(index, store_attempt(attempt, labels[index], folders[index]))
        del attempt  # or its files would stay in memory all through the next job

    ordered = tuple(outcomes[index] for index in range(len(jobs)))
    return Report(ordered, write_report(out, ordered, time.perf_counter() - start, warnings) if with_report else None)


def store_attempt(attempt: Attempt, label: str, directory: Path) -> Outcome:
    if isinstance(attempt, OstecError):
        return Outcome(label, "failed", error=attempt)
    try:
        return Outcome.from_summary(label, "done", store_result(attempt, directory), json.loads(attempt[SUMMARY]))
    except OSError as error:
        failure = explain(error)
        if failure.code == "disk_full":
            raise failure from error
        return Outcome(label, "failed", error=failure)


def recipe(summary: Summary) -> tuple[object, ...]:
    """All that decides a result."""
    photos = [(photo["sha256"], photo["mask_sha256"], photo["pins"]) for photo in summary["photos"]]
    return photos, summary["settings"] | INCIDENTAL, summary["models"], summary["textured"]


def photo_labels(jobs: Sequence[Job]) -> list[str]:
    """Each job's first photo, with no more of its path than tells the folders apart."""
    sources = [job.sources[0] for job in jobs]
    paths = [source.path.absolute().parts if source.path else () for source in sources]
    levels = zip(*(parts[:-1] for parts in paths if parts), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return ["/".join((*parts[shared:-1], source.label)) for source, parts in zip(sources, paths, strict=True)]
