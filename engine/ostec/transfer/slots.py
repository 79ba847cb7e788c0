"""Texture slots and maps, with the limits on what can be baked. It does not import PyTorch."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

MAX_TRIANGLES = 2_000_000
MAX_TILES = 32  # pairs of a material and a UDIM tile
MAX_TEXTURE = 8192  # pixels on a side
UNWRAP_REMEDY = "Unwrap it (U > Smart UV Project) and pack the islands."
# For texels whose source lacks a map that its neighbors have. On the model's head those are the eyes and the mouth.
DEFAULT_TEXELS: dict[str, Any] = {"color": (128, 128, 128), "normal": (128, 128, 255), "roughness": 64, "seen": 0}


class Slot(NamedTuple):
    """The material and UDIM tile of one image."""

    material: int
    tile: int

    @classmethod
    def from_cell(cls, material: int, u: int, v: int) -> "Slot":
        return cls(int(material), int(1001 + u + 10 * v))

    @property
    def origin(self) -> tuple[int, int]:
        return (self.tile - 1001) % 10, (self.tile - 1001) // 10


Maps = Mapping[str, np.ndarray]  # a key of DEFAULT_TEXELS -> uint8 image, top row v = 1
Textures = Mapping[Slot, Maps]
