"""Running a landmarker on crops of a photo."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from ..geometry.camera import Camera
from ..geometry.crop import OrientedCrop, crop_image
from ..head.layout import HEAD_CENTER
from ..head.model import HeadModel
from ..networks.interfaces import Landmarker
from .correspondences import Correspondences
from .heatmaps import suppress_secondary_peaks
from .initial_pose import estimate_camera, fit_weak_perspective

INDEPENDENT_POINT_COUNT = 60  # further points have correlated errors, and add no evidence
TYPICAL_DEFORMATION = 0.0035  # meters between an expressive face and the mean one
MIN_SIGMA = 0.0004  # meters


@dataclass(frozen=True)
class Landmarks:
    model: HeadModel
    vertices: np.ndarray  # (N,) indices
    pixels: np.ndarray  # (N, 2)
    sigmas: np.ndarray  # (N,) pixels
    pixels_per_meter: float  # as the crop assumed

    @cached_property
    def uncertainty(self) -> float:
        """Meters: the network's own deviation, or the distance from any rigid head, as for points on two faces."""
        on_face = self.model.arrays.regions["face"][self.vertices] > 0.5
        points, pixels = self.model.arrays.mean[self.vertices[on_face]], self.pixels[on_face]
        rows, scale, _ = fit_weak_perspective(points, pixels, np.ones(len(points)))
        errors = scale * points @ rows.T - pixels
        deformation = np.linalg.norm(errors - errors.mean(0), axis=1).mean() / self.pixels_per_meter
        return float(max(np.median(self.sigmas[on_face]) / self.pixels_per_meter, deformation - TYPICAL_DEFORMATION))

    @cached_property
    def pixels_68(self) -> np.ndarray:
        """(68, 2) the pixels of the points nearest to iBUG's landmarks."""
        mean = self.model.arrays.mean
        offsets = mean[self.model.arrays.landmarks_68, None] - mean[self.vertices]
        return self.pixels[np.linalg.norm(offsets, axis=2).argmin(1)]

    @property
    def box(self) -> np.ndarray:
        """(2, 2) top left and bottom right."""
        return np.stack([self.pixels_68.min(0), self.pixels_68.max(0)])

    def make_correspondences(self) -> Correspondences:
        correlation = np.sqrt(max(1, len(self.vertices) / INDEPENDENT_POINT_COUNT))
        sigmas = np.hypot(self.sigmas, MIN_SIGMA * self.pixels_per_meter) * correlation
        return Correspondences.from_points(self.vertices, self.pixels, sigmas, False, self.model.device)

    def estimate_camera(self, size: tuple[int, int], focal: float | None = None) -> Camera:
        return estimate_camera(self.model.arrays.mean[self.vertices], self.pixels, self.sigmas, size, focal)


def make_head_crop(camera: Camera, span: float) -> OrientedCrop:
    """Return the upright crop of `span` meters around the head."""
    return OrientedCrop.from_point(camera, HEAD_CENTER, span, upright=True)


def get_image_size(image: Tensor) -> tuple[int, int]:
    return image.shape[3], image.shape[2]


@torch.no_grad()
def locate_landmarks(
    image: Tensor, crop: OrientedCrop, landmarker: Landmarker, model: HeadModel, mirrored: bool = False
) -> Landmarks:
    """Return the landmarks of the central head in `crop`; with `mirrored`, averaged with those of its mirror image."""
    vertices, crops = landmarker.vertices, crop_image(image, crop, landmarker.size)
    heatmap_filter = partial(suppress_secondary_peaks, model, vertices)
    points, sigmas = landmarker(torch.cat([crops, crops.flip(3)]) if mirrored else crops, heatmap_filter)
    rows, *others = torch.cat([points, sigmas[..., None]], 2).cpu().double().numpy()
    if mirrored:
        rows = (rows + others[0][find_mirror_order(model, vertices)] * [-1, 1, 1] + [1, 0, 0]) / 2
    return Landmarks(model, vertices, crop.to_image(rows[:, :2]), rows[:, 2] * crop.side, crop.side / landmarker.span)


def find_mirror_order(model: HeadModel, vertices: Sequence[int] | np.ndarray) -> np.ndarray:
    """Return, for each of a symmetric set of `vertices`, the index of its counterpart within the set."""
    return np.argmax(model.arrays.mirror_index[vertices][:, None] == vertices, 1)
