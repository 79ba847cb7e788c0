"""Which build of PyTorch suits this computer."""

import ctypes
import os
import platform
import sys
from typing import NamedTuple

from .shared import errors

NEWEST = "2.13.0"  # that the engine was tested with
NEWEST_ON_WINDOWS = "2.12.1"  # 2.13's license files have paths that pass MAX_PATH under Blender's user directory
NEWEST_BY_BUILD = {"cu128": "2.11.0"}  # indexes that get no more releases
INDEXES = "https://download.pytorch.org/whl/"
CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76  # in CUDA's CUdevice_attribute


class Gpu(NamedTuple):
    cuda: tuple[int, int]  # the newest CUDA that the driver runs
    capability: tuple[int, int]


def nvidia_gpu() -> Gpu | None:
    """Asks the driver's own library, which a Flatpak can reach although it lacks nvidia-smi."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    version, device, major, minor = (ctypes.c_int() for _ in range(4))
    if (
        driver.cuInit(0)
        or driver.cuDriverGetVersion(ctypes.byref(version))
        or driver.cuDeviceGet(ctypes.byref(device), 0)
        or driver.cuDeviceGetAttribute(ctypes.byref(major), CAPABILITY_MAJOR, device)
        or driver.cuDeviceGetAttribute(ctypes.byref(minor), CAPABILITY_MINOR, device)
    ):
        return None
    return Gpu((version.value // 1000, version.value % 1000 // 10), (major.value, minor.value))


def build_for(system: str, machine: str, gpu: Gpu | None) -> str | None:
    """The name of one of PyTorch's indexes, or None where PyPI's wheel is the right one."""
    if system == "darwin":
        if machine != "arm64":
            cause = "PyTorch is no longer made for Intel Macs."
            raise errors.OstecError("unsupported", cause, "Use Blender for Apple silicon, or another computer.")
        return None
    if gpu is None or gpu.cuda < (12, 0) or gpu.capability < (5, 0):
        return "cpu"
    if gpu.cuda >= (13, 0) and gpu.capability >= (7, 5):  # CUDA 13 has no code for older cards
        return "cu130"
    return "cu126" if gpu.capability < (10, 0) else "cu128"  # and CUDA 12.6 has none for Blackwell


def get_newest_version(system: str, build: str | None) -> str:
    return NEWEST_BY_BUILD.get(build or "") or (NEWEST_ON_WINDOWS if system == "win32" else NEWEST)


def make_pip_arguments(requirement: str, system: str = sys.platform) -> list[str]:
    """Return `requirement` with an upper bound, and its index.

    OSTEC_TORCH_INDEX overrides the index with an address, or with "default" for pip's own.
    """
    index, build = os.environ.get("OSTEC_TORCH_INDEX"), None
    if not index:
        build = build_for(system, platform.machine(), nvidia_gpu())
        index = INDEXES + build if build else "default"
    bounded = f"{requirement},<={get_newest_version(system, build)}"
    return [bounded] if index == "default" else [bounded, "--index-url", index]
