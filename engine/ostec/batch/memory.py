"""Keeps a job from starting in a process whose native libraries would hang or exit for lack of memory."""

import ctypes
import gc

import numpy as np
from threadpoolctl import ThreadpoolController

BLAS_BUFFER_BYTES = 33 * 2**20  # in NumPy's and SciPy's builds of OpenBLAS, with its guard page
BLAS_CALLER_COUNT = 3  # threads of one job that call BLAS at once; each needs a buffer
JOB_BYTES = 512 * 2**20  # less than any job allocates


class MemoryGuard:
    def __init__(self) -> None:
        self.has_blas_buffers = False
        self.has_run_out = False  # whether a job has failed for lack of memory since the last success

    def prepare_job(self) -> None:
        """Raise MemoryError if the memory that the last job lacked has not come back."""
        if self.has_run_out:
            gc.collect()
            check_allocation(JOB_BYTES)
        if not self.has_blas_buffers:
            reserve_blas_buffers()
            self.has_blas_buffers = True


def check_allocation(byte_count: int) -> None:
    """Raise MemoryError unless `byte_count` can be allocated. No page is touched, so this costs no time."""
    np.empty(byte_count, np.uint8)


def reserve_blas_buffers() -> None:
    """Fill OpenBLAS's pool of work buffers. If it has to grow when memory is out, it retries for ever or exits."""
    for controller in ThreadpoolController().select(prefix="libscipy_openblas").lib_controllers:
        library = controller.dynlib
        if hasattr(library, "blas_memory_alloc"):  # not exported on every platform
            check_allocation(BLAS_CALLER_COUNT * BLAS_BUFFER_BYTES)
            library.blas_memory_alloc.restype = ctypes.c_void_p
            for address in [library.blas_memory_alloc(0) for _ in range(BLAS_CALLER_COUNT)]:
                library.blas_memory_free(ctypes.c_void_p(address))


memory_guard = MemoryGuard()  # the state is the process's
