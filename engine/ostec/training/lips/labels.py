"""Mouths of the training photos whose lips the face mesh can be trusted with: clearly open, or known to be closed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ...geometry.crop import OrientedCrop
from ...head.model import HeadModel
from ...networks.detector import FaceDetector
from ...networks.lips import SPAN
from ...ops.color import upload_image
from ...perception.refinement import LIPS, LandmarkRefiner, make_mouth_crop
from ..arrays import crop_array, sample_array
from ..landmarks.photos import TrainingPhoto, find_face_box

SIDE = 128  # pixels of a millimetre each
NARROW_GAP, WIDE_GAP = 0.003, 0.0065  # metres. A gap between the two is accepted only with teeth in it


@dataclass(frozen=True)
class Mouth:
    image: np.ndarray  # (S, S, 3) float32 sRGB in 0..1
    edges: np.ndarray  # (4, 11, 2) pixels, as the network's

    @property
    def gap(self) -> float:
        return float(np.mean(self.edges[2, 3:-3, 1] - self.edges[1, 3:-3, 1]))


def label_mouths(model: HeadModel, photos: Iterable[TrainingPhoto]) -> Iterator[Mouth]:
    detector, refiner = FaceDetector("full", model.device), LandmarkRefiner(model)
    for photo in photos:
        image = upload_image(photo.pixels, model.device)
        box = find_face_box(image, detector, 0.4) if abs(photo.yaw) < 60 else None
        if box is not None and (points := refiner.find_mesh_points(image, box)) is not None:
            crop = make_mouth_crop(points)
            crop = OrientedCrop(crop.centre, crop.side * SIDE / 1000 / SPAN, crop.roll)
            mouth = Mouth(crop_array(photo.pixels, crop, SIDE) / np.float32(255), crop.from_image(points[LIPS]) * SIDE)
            if checked := _check_mouth(mouth, photo.studio and not photo.smiling):
                yield checked


def _check_mouth(mouth: Mouth, at_rest: bool) -> Mouth | None:
    """The mouth with closed lips moved onto the dark line between them, or None where they may be either."""
    upper, lower = mouth.edges[1:3, 3:-3]
    offsets = np.linspace(-1, 1, 21) * (max(mouth.gap, 0) / 2 + 1.5)
    across = (upper + lower) / 2 + offsets[:, None, None] * [0, 1]
    red, green, _ = np.log(sample_array(mouth.image, across) + 0.05).mean(1).T
    # Teeth are a light band between two dark ones, or paler than both lips.
    band = red - np.maximum(np.minimum.accumulate(red), np.minimum.accumulate(red[::-1])[::-1])
    teeth = band.max() > 0.09 or (green - red).max() > (green - red)[[0, -1]].max() + 0.07
    if teeth or mouth.gap > 1000 * WIDE_GAP:
        return mouth if mouth.gap > 2 and (teeth or not at_rest) else None
    if mouth.gap > 1000 * NARROW_GAP and not at_rest:
        return None
    edges = mouth.edges.copy()
    edges[1:3] = edges[1:3].mean(0)
    edges[1:3, :, 1] += offsets[red.argmin()] * np.sqrt(1 - np.linspace(-1, 1, 11) ** 2)
    return Mouth(mouth.image, edges)
