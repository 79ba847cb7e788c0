"""A photo's mask: the one that came with an imported result, if any, with the brush's dabs over it."""

from collections.abc import Sequence
from pathlib import Path

import bpy
import numpy as np

from .blocks import temporary
from .images import pixels_of
from .spaces import decode_array, encode_array

MASK_SIDE = 512
MAX_IMPORTED_SIDE = 1024
MASK_VALUES = {"EXCLUDE": 0, "INCLUDE": 255, "ERASE": 128}


def fit_size(size: Sequence[int], longer_side: int) -> list[int]:
    return [max(round(side * longer_side / max(size)), 1) for side in size]


def import_mask(path: Path) -> str:
    """A result's mask file as an encoded (H, W) array of `MASK_VALUES`, top row first."""
    with temporary() as blocks:
        blocks.append(image := bpy.data.images.load(str(path)))
        if max(image.size) > MAX_IMPORTED_SIDE:
            image.scale(*fit_size(image.size, MAX_IMPORTED_SIDE))
        levels = 255 * pixels_of(image)[::-1, :, 0]
    values = np.array(sorted(MASK_VALUES.values()), np.uint8)
    return encode_array(values[np.digitize(levels, [63.5, 192.5])])  # the engine's thresholds


def compose_mask(imported_mask: str, dabs: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """The (H, W) mask of a photo of this (width, height)."""
    if imported_mask:
        return paint(decode_array(imported_mask), dabs, size)
    return paint(np.full(fit_size(size, MASK_SIDE)[::-1], MASK_VALUES["ERASE"], np.uint8), dabs, size)


def paint(mask: np.ndarray, dabs: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """Stamp dabs, which are in the photo's pixels, on a mask of any resolution."""
    rows, columns = ((np.arange(cells) + 0.5) * size[1 - axis] / cells for axis, cells in enumerate(mask.shape))
    for x, y, radius, value in dabs:
        top, bottom = np.searchsorted(rows, [y - radius, y + radius])
        mask[top:bottom][(rows[top:bottom, None] - y) ** 2 + (columns - x) ** 2 <= radius**2] = value
    return mask
