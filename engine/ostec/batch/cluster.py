"""Jobs on a Dask cluster. Photos travel there and result files travel back as bytes, so no disk is shared."""

import time
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, Self

from ..errors import OstecError
from ..failures import explain
from ..pipeline.jobs import Job
from ..settings import Settings
from ..version import VERSION
from .run import Attempt, Local

PATIENCE = 120  # seconds without any worker before giving up
JOBS_PER_WORKER = 2  # one runs while the next photo is on its way


class Cluster:
    """A connection to a scheduler, as a context manager."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            remedy = "Install this program with its extra named cluster, here and on the workers."
            raise OstecError("missing_package", "Dask is not installed.", remedy) from None
        self.dask = distributed
        if not address.strip():  # Dask would start a cluster of its own
            raise OstecError("bad_setting", "The scheduler's address is empty.", "Use the form tcp://HOST:8786.")
        try:
            self.client = distributed.Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError):
            cause = f"No Dask scheduler answers at {address!r}."
            raise OstecError("no_cluster", cause, "Check the address, which has the form tcp://HOST:8786.") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.client.close()

    def model_hashes(self, settings: Settings) -> dict[str, str]:
        future = self.client.submit(hashes_on_worker, settings, VERSION, pure=False)
        self.first_finished([future])
        if isinstance(hashes := self.fetch(future), OstecError):
            raise hashes
        return hashes

    def run(self, jobs: Mapping[int, Job]) -> Iterator[tuple[int, Attempt]]:
        waiting, running = dict(jobs), dict[Any, int]()
        while waiting or running:
            # Only a few photos are out at a time, so memory does not grow with the batch.
            for key in list(islice(waiting, max(0, JOBS_PER_WORKER * self.workers() - len(running)))):
                try:
                    job = waiting.pop(key).portable()
                except OstecError as error:
                    yield key, error
                else:
                    running[self.client.submit(attempt_on_worker, job, VERSION, pure=False)] = key
            for future in self.first_finished(list(running)) if running else ():
                try:
                    attempt = self.fetch(future)
                except TimeoutError:  # its worker died holding the files, and the scheduler is running it again
                    continue
                yield running.pop(future), attempt

    def workers(self) -> int:
        """How many there are, after waiting for the first."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline and self.client.status == "running":
            try:
                if count := len(self.client.nthreads()):
                    return count
            except OSError:
                break
            time.sleep(0.5)
        raise self.lost()

    def first_finished(self, futures: list[Any]) -> set[Any]:
        while not (finished := {future for future in futures if future.done()}):
            try:
                with self.client.as_current():
                    self.dask.wait(futures, timeout=5, return_when="FIRST_COMPLETED")
            except TimeoutError:
                self.workers()
            except self.dask.CancelledError:
                raise self.lost() from None
        return finished

    def fetch(self, future: Any) -> Any:
        try:
            return future.result(timeout=PATIENCE)
        except self.dask.CancelledError:
            raise self.lost() from None
        except self.dask.KilledWorker:
            remedy = "Read the workers' logs, and give them more memory if they ran out."
            return OstecError("worker_died", "Every worker that tried this job died.", remedy)

    @staticmethod
    def lost() -> OstecError:
        cause = "The cluster has no workers, or its scheduler has gone."
        return OstecError("no_cluster", cause, "Start them and run again; finished heads are kept.")


def hashes_on_worker(settings: Settings, version: str) -> dict[str, str] | OstecError:
    from ..pipeline.shared import acquire_engine

    try:
        with acquire_engine() as engine:
            return mismatch(version) or engine.model_hashes(settings)
    except Exception as error:
        return explain(error)


def attempt_on_worker(job: Job, version: str) -> Attempt:
    from ..pipeline.shared import acquire_engine

    with acquire_engine() as engine:
        return mismatch(version) or Local(engine).attempt(job)


def mismatch(version: str) -> OstecError | None:
    cause = f"A worker has OSTeC {VERSION}, and the machine that sent the job has {version}."
    return None if version == VERSION else OstecError("wrong_version", cause, "Install the same release on both.")
