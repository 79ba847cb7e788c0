"""One engine for the whole process."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from .engine import Engine

_lock = threading.RLock()


@contextmanager
def acquire_engine() -> Iterator[Engine]:
    """Give the process's engine to one thread at a time."""
    with _lock:
        yield _create_engine()


@cache
def _create_engine() -> Engine:
    return Engine()
