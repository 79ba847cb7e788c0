"""Decoding the next job's photos and encoding earlier results in threads, while the device makes a head."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from ..errors import Cancelled, OstecError
from ..perception.photo import AnnotatedImage
from ..pipeline.jobs import Job, Source

if TYPE_CHECKING:
    from ..io.result import Result

MAX_ENCODING_COUNT = 4  # results that are encoded at once; each holds about 200 MB at 2048 px
Files = dict[str, bytes]


@dataclass(frozen=True)
class PrefetchedSource(Source):
    image: Future[AnnotatedImage] = field(kw_only=True)

    def read(self) -> AnnotatedImage:
        return self.image.result()


def uses_accelerator(device: str) -> bool:
    """Whether the setting `device` leaves the CPU's cores free."""
    from ..networks.device import find_device_problem

    return device != "cpu" and find_device_problem("cuda" if device == "auto" else device) is None


def run_overlapped(
    jobs: Mapping[int, Job],
    make_result: Callable[[Job], "Result | OstecError"],
    catch_failure: Callable[[Callable[[], Files]], Files | OstecError],
) -> Iterator[tuple[int, Files | OstecError]]:
    """Yield each job's key with its files or its failure, in order. Both callbacks run in the caller's thread.

    A cancel or Ctrl+C is raised only after the heads that were already made have been yielded.
    """
    pending: deque[tuple[int, Future[Files] | OstecError]] = deque()

    def collect_attempts(max_pending_count: int) -> Iterator[tuple[int, Files | OstecError]]:
        """Those that have finished, and as many more as leave `max_pending_count`."""
        while pending:
            key, outcome = pending[0]
            if isinstance(outcome, Future) and not outcome.done() and len(pending) <= max_pending_count:
                return
            attempt = catch_failure(outcome.result) if isinstance(outcome, Future) else outcome
            pending.popleft()
            yield key, attempt

    with ThreadPoolExecutor(1) as decoder, ThreadPoolExecutor(MAX_ENCODING_COUNT) as encoder:

        def prefetch_photos(job: Job) -> Job:
            sources = (PrefetchedSource(**vars(source), image=decoder.submit(source.read)) for source in job.sources)
            return replace(job, sources=tuple(sources))

        prefetched = map(prefetch_photos, jobs.values())
        queue = deque([next(prefetched)])
        try:
            for key in jobs:
                queue.extend(filter(None, [next(prefetched, None)]))
                result = make_result(queue.popleft())
                pending.append((key, result if isinstance(result, OstecError) else encoder.submit(result.files)))
                del result  # or it would stay in memory all through the next job
                yield from collect_attempts(MAX_ENCODING_COUNT - 1)
        except (Cancelled, KeyboardInterrupt):
            yield from collect_attempts(0)
            raise
        yield from collect_attempts(0)
