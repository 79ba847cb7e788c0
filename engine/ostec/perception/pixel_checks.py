"""Corrects biases of MediaPipe's networks from the pixels."""

import numpy as np
import torch
from torch import Tensor

from ..geometry.crop import OrientedCrop, crop_image
from ..ops.filters import blur_image
from ..ops.sampling import sample_image
from .landmarks import get_image_size

IRIS_RADIUS = 0.0059  # meters, for nearly everybody
PUPIL_SHIFTS = np.arange(-12, 13) / 4000  # meters
LIMBUS_ANGLES = np.radians([-15, 0, 15, 30, 150, 165, 180, 195])  # where the lids seldom cover the iris's edge
EYE_SPAN, EYE_SIZE = 0.024, 72  # meters and pixels


def center_pupil(image: Tensor, pupil: np.ndarray, roll: float, pixels_per_meter: float) -> np.ndarray:
    """Shift `pupil` sideways so that the iris lies on its edge. The network is biased towards a straight gaze."""
    crop = OrientedCrop(pupil, EYE_SPAN * pixels_per_meter, roll)
    red = blur_image((crop_image(image, crop, EYE_SIZE)[:, :1] + 20 / 255).log(), 1)
    centers, ring = (
        np.outer(PUPIL_SHIFTS, [1, 0])[:, None],
        np.column_stack([np.cos(LIMBUS_ANGLES), np.sin(LIMBUS_ANGLES)]),
    )
    rings = np.hstack([centers + (IRIS_RADIUS + offset) * ring for offset in (8e-4, -8e-4)])
    outer, inner = np.hsplit(
        sample_image(red, red.new_tensor((rings / EYE_SPAN + 0.5) * EYE_SIZE))[0, 0].cpu().numpy(), 2
    )
    contrasts = (outer - inner).mean(1) * (1 - 0.3 * (PUPIL_SHIFTS / PUPIL_SHIFTS[-1]) ** 2)
    return pupil + (contrasts.max() > 0.1) * PUPIL_SHIFTS[contrasts.argmax()] * pixels_per_meter * crop.axes[0]


def close_lids_over_skin(image: Tensor, lids: np.ndarray, pixels_per_meter: float) -> np.ndarray:
    """Close the (16, 2) `lids` if only skin lies between them. The network leaves closed eyes millimeters open."""
    lower, upper = lids[3:6], lids[11:14]
    gap = float(np.linalg.norm(upper - lower, axis=1).mean() / pixels_per_meter)
    if not 0 < gap < np.interp(pixels_per_meter, (600, 1200), (0.0045, 0.0065)):  # a small dark eye is one blur
        return lids
    heights = np.array([0.65, 0.8, 0.95, 1 + 0.002 / gap, 1 + 0.0035 / gap])[:, None, None]
    colors = _read_log_colors(image, lower + heights * (upper - lower))
    if np.abs(colors[:3].mean((0, 1)) - colors[3:].mean((0, 1))).max() > 0.22:
        return lids
    return np.vstack([lids[:9], lids[1:8] + 0.15 * (lids[9:] - lids[1:8])])


def detect_closed_teeth(image: Tensor, lips: np.ndarray) -> bool:
    """Return whether teeth fill the gap between the (4, N, 2) lip edges: no part is as red as a lip, or far darker."""
    _, upper, lower, outer = lips[:, 3:-3]
    gap = upper + np.linspace(0.4, 0.75, 5)[:, None, None] * (lower - upper)
    colors = _read_log_colors(image, np.vstack([gap, [(lower + outer) / 2]])).mean(1)
    red, green, _ = (colors[:-1] - colors[-1]).T
    return bool(np.all((green - red > 0.06) & (green > -0.25)))


def _read_log_colors(image: Tensor, pixels: np.ndarray) -> np.ndarray:
    indices = np.clip(pixels, 0, np.subtract(get_image_size(image), 1)).astype(int)
    x, y = torch.from_numpy(indices).to(image.device).unbind(-1)
    return np.log(image[0].permute(1, 2, 0)[y, x].cpu().numpy() + 12.0)
