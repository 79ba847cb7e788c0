"""The landmarks that a user placed, which the interfaces call pins."""

import numpy as np

from ..geometry.camera import Camera, make_rotation
from ..head.model import HeadModel
from .correspondences import Correspondences
from .initial_pose import make_camera
from .landmarks import Landmarks
from .photo import ManualLandmarks

MIN_PIN_COUNT = 3  # that can replace a face that was not detected
SIGMA = 0.0002  # meters
MAX_DISTANCE = 0.03  # meters between the pins and a face's own landmarks, up to which they refer to that face


def make_pin_correspondences(model: HeadModel, pins: ManualLandmarks, pixels_per_meter: float) -> Correspondences:
    vertices, sigmas = model.arrays.landmarks_68[list(pins)], np.full(len(pins), SIGMA * pixels_per_meter)
    return Correspondences.from_points(vertices, _stack_pixels(pins), sigmas, True, model.device)


def match_face(pins: ManualLandmarks, face: Landmarks) -> bool:
    distances = np.linalg.norm(face.pixels_68[list(pins)] - _stack_pixels(pins), axis=1)
    return bool(np.median(distances) < MAX_DISTANCE * face.pixels_per_meter)


def estimate_pinned_camera(
    model: HeadModel, pins: ManualLandmarks, size: tuple[int, int], focal: float | None
) -> Camera | None:
    """Search for the yaw at which the mean head lies best on `pins`. Return None if they are too few or coincide."""
    pixels = _stack_pixels(pins)
    if len(pins) < MIN_PIN_COUNT or np.ptp(pixels, axis=0).max() < 4:
        return None
    points, targets, candidates = model.arrays.mean[model.arrays.landmarks_68[list(pins)]], pixels @ [1, 1j], []
    for yaw in range(-90, 91, 10):
        rotation = make_rotation(yaw, 0, 0)
        design = np.column_stack([points @ rotation[:2].T @ [1, 1j], np.ones(len(points))])
        similarity, origin = solution = np.linalg.lstsq(design, targets)[0]
        # Pins are placed on visible points, so the far side is penalized.
        depth = np.mean(np.maximum(points[:, 0] * rotation[2, 0], 0))
        error = np.abs(design @ solution - targets).mean() / max(abs(similarity), 1e-9) + 0.1 * depth
        candidates.append((error, yaw, similarity, origin))
    _, yaw, similarity, origin = min(candidates, key=lambda candidate: candidate[0])
    rotation = make_rotation(yaw, 0, np.degrees(np.angle(similarity)))
    return make_camera(rotation, abs(similarity), np.array([origin.real, origin.imag]), size, focal)


def _stack_pixels(pins: ManualLandmarks) -> np.ndarray:
    return np.array(list(pins.values()), float).reshape(-1, 2)
