"""Compilation of CPU kernels."""

from collections.abc import Callable
from typing import Any

import numba

Kernel = Callable[..., Any]


def compile_kernel(fastmath: bool = False) -> Callable[[Kernel], Kernel]:
    """Return a decorator that compiles a function without the GIL, cached on disk where a directory is writable."""

    def decorate(function: Kernel) -> Kernel:
        try:
            return numba.njit(cache=True, nogil=True, fastmath=fastmath)(function)
        except RuntimeError:  # "no locator available": site-packages and the home directory are both read-only
            return numba.njit(nogil=True, fastmath=fastmath)(function)

    return decorate
