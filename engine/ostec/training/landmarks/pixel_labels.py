"""Model-made labels of skin, hair and occluders in a photo: its own colour classes, seeded by a coarse guess."""

import cv2
import numpy as np

from ...geometry.camera import Camera
from ...head.layout import SKIN_VERTEX_COUNT
from ...head.model import HeadModel
from ...ops.arrays import smoothstep
from ...ops.filters import compute_local_mean
from ...transfer.surface import convert_to_tensor
from ..arrays import rasterize_head

SIZE = 160


def classify_colors(image: np.ndarray, person: np.ndarray, prior: np.ndarray, max_shift: float) -> np.ndarray:
    """Return (SIZE, SIZE, 3) class probabilities. Color moves the log odds of `prior` by at most `max_shift`."""
    lab = cv2.cvtColor(image, cv2.COLOR_RGB2Lab).astype(np.float32)
    detail = cv2.GaussianBlur(np.abs(lab[..., 0] - cv2.GaussianBlur(lab[..., 0], (0, 0), 1.2)), (0, 0), 1.5)
    channels = np.dstack([lab, 12 * np.log((detail + 0.5) / (lab[..., 0] + 40))])
    features = cv2.resize(channels, (SIZE, SIZE), interpolation=cv2.INTER_AREA).reshape(-1, 4)
    inside = cv2.erode(cv2.resize(person, (SIZE, SIZE)), np.ones((3, 3))).ravel() ** 4
    posterior = prior
    for _ in range(3):
        weights = (posterior * prior).reshape(-1, 3) ** 2 * inside[:, None] + 1e-9
        scores = np.column_stack([_compute_log_density(features, w) for w in weights.T]).reshape(SIZE, SIZE, 3)
        scores = np.maximum(scores - scores.max(2, keepdims=True), -max_shift)
        # The person's edge is mixed with the background, so it takes its class from further in.
        maps, mask = (
            convert_to_tensor(scores.transpose(2, 0, 1)),
            convert_to_tensor(inside + 1e-5).view(1, 1, SIZE, SIZE),
        )
        posterior = prior * compute_local_mean(maps[None], mask, 0.9, 1e-8)[0].exp().permute(1, 2, 0).numpy()
        posterior /= posterior.sum(2, keepdims=True)
    return posterior


def _compute_log_density(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Student's t, so that a shadow or a highlight does not change class."""
    offsets = features - weights @ features / weights.sum()
    covariance = (offsets.T * weights) @ offsets / weights.sum() + np.diag([60, 1.5, 1.5, 4])
    distances = np.sum(offsets @ np.linalg.inv(covariance) * offsets, 1)
    return -6 * np.log1p(distances / 8) - np.linalg.slogdet(covariance)[1] / 2


def render_class_prior(model: HeadModel, camera: Camera) -> np.ndarray:
    """(SIZE, SIZE, 3) probabilities of skin, hair and occluder, from where the mean head lies in a square photo."""
    arrays, camera = model.arrays, camera.resize(SIZE / camera.size[0])
    regions, (x, y, z) = arrays.regions, arrays.mean.T
    core = (
        smoothstep(0.075, 0.065, y) * smoothstep(0.055, 0.07, z + 0.3 * np.maximum(-y, 0)) * smoothstep(-0.1, -0.085, y)
    )
    core = np.maximum(core, np.arange(len(x)) >= SKIN_VERTEX_COUNT)
    probabilities = np.tile([0.7, 0.28, 0.02], (len(x), 1))
    for region, values in (
        (regions["scalp"], [0.25, 0.74, 0.01]),
        (regions["crown"], [0.03, 0.96, 0.01]),
        (regions["neck"], [0.8, 0.1, 0.1]),
        (regions["shoulders"] ** 2, [0.5, 0.1, 0.4]),
        (core, [0.9998, 1e-4, 1e-4]),
    ):
        probabilities += region[:, None] * (values - probabilities)
    fragments = rasterize_head(model, arrays.mean, camera)
    chin = camera.project(arrays.mean[arrays.landmarks_68[8]])[0][1]
    low = smoothstep(-0.08 * SIZE, 0.1 * SIZE, np.arange(SIZE) - chin)[:, None, None]
    around = (1 - low) * [0.08, 0.9, 0.02] + low * [0.1, 0.1, 0.8]
    prior = np.where(
        fragments.covered[..., None], fragments.interpolate(probabilities[model.topology.triangles]), around
    )
    return cv2.GaussianBlur(np.maximum(prior, 1e-4).astype(np.float32), (0, 0), 1)
