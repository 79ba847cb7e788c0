"""One engine for a benchmark's rows, which share each photo's fit, and images of the heads that it makes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ostec.completion.config import QUALITY_CONFIGS, CompletionConfig
from ostec.completion.views import HEADLIGHT
from ostec.fitting.synthesis import SynthesisConfig
from ostec.geometry.camera import Camera
from ostec.geometry.crop import OrientedCrop, crop_image, reduce_image
from ostec.geometry.mesh import TriangleMesh
from ostec.head.layout import PARTS
from ostec.head.model import HeadModel
from ostec.io import preview
from ostec.io.hair import Hair, download_hair
from ostec.io.photos import read_photo
from ostec.io.preview import CENTER, SPAN
from ostec.io.records import Completion, Fit, download_completion, download_fit
from ostec.ops.color import download_image, upload_image
from ostec.perception.photo import AnnotatedImage, Photo
from ostec.pipeline.engine import Engine
from ostec.progress import StageTimer, ignore_progress
from ostec.settings import Settings
from ostec.texture.unwrap import PosedView

BACKGROUND = 208
CPU = torch.device("cpu")


@dataclass(frozen=True)
class FittedPhoto:
    fit: Fit
    view: PosedView  # on the engine's device, with the vertices on which the texture is unwrapped

    @property
    def camera(self) -> Camera:
        return self.fit.shots[0].camera

    @cached_property
    def vertices(self) -> np.ndarray:
        return self.fit.vertices()


class Heads:
    """Keyword arguments change the settings for one call."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.engine = settings, Engine()
        self._fitted: dict[Path, FittedPhoto] = {}

    @property
    def model(self) -> HeadModel:
        """On the CPU."""
        return self.engine.get_models(self.settings).host_head

    def fit_photo(self, photo: Photo, synthesis: SynthesisConfig | None = None, **changes: Any) -> FittedPhoto:
        sources = [AnnotatedImage(photo)]
        settings, timer = replace(self.settings, **changes), StageTimer(ignore_progress)
        synthesis = synthesis or QUALITY_CONFIGS[settings.quality].synthesis
        fit, appearance = self.engine.fit_likeness(sources, settings, timer, synthesis)
        view = appearance.photos[0].view if appearance else fit.pose_views()[0]
        return FittedPhoto(download_fit(fit, sources, self.model), view)

    def fit_file(self, path: Path) -> FittedPhoto:
        """A file is fitted only once."""
        if path not in self._fitted:
            self._fitted[path] = self.fit_photo(read_photo(path))
        return self._fitted[path]

    def complete_photo(self, fitted: FittedPhoto, config: CompletionConfig, **changes: Any) -> Completion:
        settings = replace(self.settings, **changes)
        result, hairstyle = self.engine.complete_head([fitted.view], settings, config=config)
        hair = download_hair(hairstyle, torch.zeros_like(fitted.view.buffer.vertices)) if hairstyle else None
        return download_completion(result, settings, hair)


def project_landmarks(fit: Fit, camera: Camera | None = None) -> np.ndarray:
    """Return the (68, 2) pixels of the first photo's head in `camera`, which by default is that photo's."""
    return (camera or fit.shots[0].camera).project(fit.vertices()[fit.rig.model.arrays.landmarks_68])[0]


def crop_pixels(pixels: np.ndarray, crop: OrientedCrop, size: int) -> np.ndarray:
    """Return the uint8 crop of uint8 `pixels`, with BACKGROUND outside them."""
    coverage = crop_image(upload_image(np.full(pixels.shape[:2], 255, np.uint8), CPU), crop, size)
    return download_image(crop_image(upload_image(pixels, CPU), crop, size) + BACKGROUND / 255 * (1 - coverage))


def reduce_pixels(pixels: np.ndarray, size: int) -> np.ndarray:
    return download_image(reduce_image(upload_image(pixels, CPU), size, size))


def crop_head(fit: Fit, size: int) -> tuple[np.ndarray, Camera]:
    """Return the part of the first photo that shows the head, and the camera of that part."""
    shot = fit.shots[0]
    crop = OrientedCrop.from_point(shot.camera, CENTER, SPAN)
    return crop_pixels(shot.source.photo.pixels, crop, size), crop.crop_camera(shot.camera, size)


def make_orbit_camera(yaw: float, size: int) -> Camera:
    return Camera.from_orbit(yaw, 0, CENTER, SPAN, size)


def render_pixels(
    mesh: TriangleMesh, vertices: np.ndarray, colors: Sequence[np.ndarray], camera: Camera, hair: Hair | None = None
) -> np.ndarray:
    textures = [upload_image(color, CPU) / 255 for color in colors]
    image = preview.render_head(
        mesh, torch.from_numpy(vertices), camera, textures, preview.load_cards(hair), HEADLIGHT, BACKGROUND / 255
    )
    return download_image(image)


def render_head(model: HeadModel, vertices: np.ndarray, completion: Completion, camera: Camera) -> np.ndarray:
    colors = [completion.textures[f"{part}_color"] for part in PARTS]
    return render_pixels(model.mesh, vertices, colors, camera, completion.hair)
