"""`ostec doctor`: the installer's self-check. It runs a default job, which also compiles the kernels."""

import argparse
import platform
import time
from typing import TYPE_CHECKING

from .. import __version__
from ..errors import OstecError
from .display import say
from .flags import add_setting_flags, settings_from

if TYPE_CHECKING:
    from ..head.model import HeadModel
    from ..pipeline.jobs import Source

DLL_LOAD_ERRORS = (126, 1114)  # Windows: a DLL is missing, or its initialization failed
COLORS = ((205, 160, 135), (205, 160, 135), (170, 90, 90), (230, 225, 210), (90, 70, 60), (90, 70, 60))  # by part


def register(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = subparsers.add_parser("doctor", help="check that the engine works on this computer")
    add_setting_flags(parser, only=("device", "models", "models_folder", "identity_model"))
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    say(f"ostec {__version__} on Python {platform.python_version()}, {platform.system()} {platform.machine()}")
    try:
        say(examine(arguments))
    except ImportError as error:
        raise make_library_error(error) from error
    return 0


def make_library_error(error: ImportError | OSError) -> OstecError:
    lacks_runtime = getattr(error, "winerror", None) in DLL_LOAD_ERRORS or "DLL load failed" in str(error)
    remedy = (
        "Install the latest Microsoft Visual C++ Redistributable." if lacks_runtime else "Install the engine again."
    )
    return OstecError("no_engine", f"A library cannot be loaded: {error}.", remedy)


def examine(arguments: argparse.Namespace) -> str:
    try:
        import torch
    except OSError as error:  # PyTorch loads its shared libraries through ctypes
        raise make_library_error(error) from error

    from ..networks.device import choose_device, find_device_problem
    from ..pipeline.engine import Engine
    from ..pipeline.jobs import Job
    from ..pipeline.scene import group_by_slot
    from ..transfer.baking import transfer_textures
    from ..transfer.uv_mesh import UvMesh

    settings = settings_from(arguments)  # a draft would skip the backward pass and the CUDA graph
    device, engine, start = choose_device(settings.device), Engine(), time.perf_counter()
    if settings.device == "auto" and torch.cuda.is_available() and (problem := find_device_problem("cuda")):
        say(f"warning: {problem}")
    for name, sha256 in engine.model_hashes(settings).items():
        say(f"model {name} {sha256[:12]}")
    result = Job((render_test_source(engine.get_models(settings).host_head),), settings).run(engine)
    result.files()
    assert result.completion
    mesh = UvMesh.from_topology(result.fit.rig.model.topology, result.fit.rig.neutral)
    dict(transfer_textures(mesh, group_by_slot(result.completion), mesh, 32))
    say(f"fitted, textured and baked a test head in {time.perf_counter() - start:.0f} s")
    where = torch.cuda.get_device_name(device) if device.type == "cuda" else f"the {device.type.upper()}"
    return f"Ready: PyTorch {torch.__version__} on {where}."


def render_test_source(model: "HeadModel") -> "Source":
    """A render of the mean head, pinned so that the check does not depend on whether it passes for a person."""
    import numpy as np

    from ..geometry.camera import Camera
    from ..geometry.render import render_mesh
    from ..ops.color import download_image
    from ..pipeline.jobs import Source
    from ..texture.interior import make_color

    camera, colors = Camera.from_orbit(15, 0, np.zeros(3), 0.4, 384), [make_color(c, model.device) for c in COLORS]
    pixels = download_image(render_mesh(model.mesh, model.mean, camera, colors, 0.6, 0))
    return Source(pixels, pins=dict(enumerate(camera.project(model.mean[model.landmarks_68])[0].tolist())))
