"""Progress callbacks and stage timing. Standard library only."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[str, int, int], None]
"""Called with the stage, the completed step count and the total step count. It may raise `Cancelled`."""


def ignore_progress(stage: str, done: int, total: int) -> None:
    """The default progress callback."""


class StageTimer:
    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.seconds: dict[str, float] = {}

    @contextmanager
    def time_stage(self, name: str, label: str = "") -> Iterator[None]:
        """Add the block's duration to `seconds[name]`, after reporting `label` if there is one."""
        if label:
            self.progress(label, 0, 1)
        start = time.perf_counter()
        yield
        self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - start
