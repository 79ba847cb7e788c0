"""A decoded photo and the user's annotations. It does not import PyTorch."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

ManualLandmarks = Mapping[int, tuple[float, float]]  # index into the 68 landmarks -> pixel


@dataclass(frozen=True)
class Photo:
    pixels: np.ndarray  # (H, W, 3) uint8 sRGB, upright
    name: str = ""  # the file's name without its directory
    sha256: str = ""
    focal: float | None = None  # in pixels, where the file records it


@dataclass(frozen=True)
class AnnotatedImage:
    photo: Photo
    pins: ManualLandmarks = field(default_factory=dict)  # three or more replace a face that was not detected
    # (h, w) uint8 over the whole photo, at any resolution: 0 excludes, 255 trusts the photo, and 128 is neutral.
    mask: np.ndarray | None = None
