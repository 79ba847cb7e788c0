"""An engine without networks, for testing what surrounds the real one.

Run as a script it is the `ostec` command, and as a Dask preload it serves that worker.
"""

import os
import sys
import time
import types
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch

from ostec import OstecError
from ostec.geometry.camera import Camera
from ostec.head import rig as rigging
from ostec.head.layout import PARTS
from ostec.head.model import load_head_model
from ostec.io.records import Completion, Fit, Rig, Shot
from ostec.io.result import Result
from ostec.progress import ignore_progress

IDENTITY = np.random.default_rng(0).normal(size=100).astype(np.float32)


@cache
def make_rig():
    model = load_head_model()
    rig = rigging.Rig.from_neutral(model, model.compute_neutral(torch.from_numpy(IDENTITY)))
    return Rig(model, rig.neutral.numpy(), rig.blendshapes.numpy())


class Engine:
    """Finds a face in any photo that is not blank, and doubts it the more the redder it is."""

    def __init__(self):
        self.fitted, self.releases, self.hashes, self.faults = [], 0, {"stand-in": "0" * 64}, {}

    def make_head(self, sources, settings, textured=True, progress=ignore_progress):
        fit = self.fit(sources, progress)
        completion = self.complete(sources[0].photo, settings) if textured else None
        return Result(fit, completion, settings, self.hashes, {"fit": 0.0, "total": 0.0})

    def fit(self, portraits, progress):
        photo = portraits[0].photo
        progress("fit", 0, 1)
        self.fitted.append(portraits)
        if photo.name in self.faults:
            raise self.faults[photo.name]
        if folder := os.environ.get("STAND_IN_HANGS"):
            hang_once(Path(folder) / f"{photo.name}.hang")
        if photo.pixels.std() == 0:
            raise OstecError("no_face", "No face was found.", "Use a portrait.")
        expression = np.random.default_rng(0).uniform(0, 0.1, 51)
        camera = Camera.from_orbit(20, -5, np.zeros(3), 0.35, len(photo.pixels))
        shots = tuple(Shot(portrait, camera, expression, np.array([0, 0.1, 0])) for portrait in portraits)
        doubt = photo.pixels[..., 0].mean() / 255
        return Fit(IDENTITY, make_rig(), shots, np.array([[1.0, 2, 30, 40]]), doubt)

    def complete(self, photo, settings):
        noise = np.random.default_rng(settings.seed).integers(0, 8, (64, 64, 3), np.uint8)
        color = cv2.resize(photo.pixels, (64, 64)) ^ noise
        textures = {f"{part}_color": np.roll(color, index, 0) for index, part in enumerate(PARTS)}
        for part in PARTS[:2]:
            textures[f"{part}_seen"] = (color[..., 0] > 128) * np.uint8(255)
            textures[f"{part}_normal"] = noise + np.array([124, 124, 248], np.uint8)
            textures[f"{part}_roughness"] = noise[..., 0] + 120
        views = (Camera.from_orbit(40, 5, np.zeros(3), 0.3, 256),)
        return Completion(textures, views, ("photometric",), color if settings.frontalize else None)

    def get_models(self, settings):
        return types.SimpleNamespace(host_head=load_head_model())

    def model_hashes(self, settings):
        return self.hashes

    def release(self):
        self.releases += 1


def hang_once(request):
    """Lets a test catch a process in the middle of a job: NAME.hang becomes NAME.pid."""
    if request.exists():
        request.write_text(str(os.getpid()))
        request.rename(request.with_suffix(".pid"))
        time.sleep(120)


def dask_setup(worker):
    sys.modules["ostec.pipeline.engine"] = types.SimpleNamespace(Engine=Engine)


if __name__ == "__main__":
    from ostec.cli import main

    dask_setup(None)
    sys.exit(main())
