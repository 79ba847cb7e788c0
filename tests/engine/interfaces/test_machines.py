"""Machines with little memory, no writable cache directory, or other programs on their cores."""

import os
import subprocess
import sys
import threading

import pytest

from ostec import Settings
from ostec.batch import Local, find_jobs, memory, run_batch

LIMITED_JOB = """
import resource, types, numpy, psutil
from scipy.linalg.blas import dtrsv
from ostec.batch import Local

def solve_at_the_limit():
    matrix, vector = numpy.eye(300, order="F"), numpy.ones(300)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**22, -1))
    return dtrsv(matrix @ matrix, vector).sum()

print(Local(None).attempt(types.SimpleNamespace(run=lambda *_: types.SimpleNamespace(files=solve_at_the_limit))))
"""


def run_python(*arguments, **variables):
    """Return the stdout of a new interpreter. A variable that is None is unset."""
    environment = {name: str(value) for name, value in (os.environ | variables).items() if value is not None}
    return subprocess.check_output([sys.executable, *arguments], env=environment, text=True, timeout=300).strip()


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_blas_neither_hangs_nor_exits_at_the_address_space_limit():
    assert run_python("-c", LIMITED_JOB, OPENBLAS_NUM_THREADS=1) == "300.0"


def test_no_job_starts_until_the_memory_that_ran_out_is_back(photo, stand_in, tmp_path, monkeypatch):
    jobs, stand_in.faults = find_jobs([photo("a.png"), photo("b.png")], Settings(), False), {"a.png": MemoryError()}
    with monkeypatch.context() as patch:
        patch.setattr(memory, "JOB_BYTES", 2**60)
        outcomes = run_batch(jobs, tmp_path / "out", Local(stand_in)).outcomes
    assert [outcome.error.code for outcome in outcomes] == ["out_of_memory"] * 2
    assert "b.png" not in [portrait.photo.name for (portrait,) in stand_in.fitted]
    assert run_batch(jobs[1:], tmp_path / "out", Local(stand_in)).counts["done"] == 1


def test_a_thread_that_cannot_start_is_not_blamed_on_the_photo(photo, stand_in, monkeypatch):
    def refuse_thread(thread):
        raise RuntimeError("can't start new thread")

    (job,) = find_jobs([photo("a.png")], Settings())
    monkeypatch.setattr(threading.Thread, "start", refuse_thread)
    assert Local(stand_in).attempt(job).code == "out_of_memory"


def test_kernels_compile_when_no_cache_directory_is_writable(tmp_path):
    """A file in a directory's place blocks root too. Numba 0.62 and later can be held to one kind of location."""
    (tmp_path / "file").touch()
    script = (
        "import ostec.geometry.raster, ostec.transfer.closest, ostec.ops.jit as jit, colorsys;"
        "print(jit.compile_kernel()(colorsys.rgb_to_yiq)(0, 0, 0))"
    )
    blocked = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": tmp_path / "file/cache"}
    assert run_python("-c", script, **blocked) == "(0.0, 0.0, 0.0)"


@pytest.mark.parametrize(("given", "expected"), [(None, "PASSIVE 2000"), ("ACTIVE", "ACTIVE None")])
def test_openmp_is_told_to_spin_only_briefly_before_torch_loads(given, expected):
    script = (
        "import os, sys, ostec; print(*map(os.getenv, ('OMP_WAIT_POLICY', 'GOMP_SPINCOUNT')), 'torch' in sys.modules)"
    )
    assert run_python("-c", script, OMP_WAIT_POLICY=given, GOMP_SPINCOUNT=None) == f"{expected} False"
