"""What sampling and fitting need of a texture model of either kind."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from torch import Tensor


@dataclass(frozen=True)
class Person:
    latent: Tensor  # (K,)
    identity: Tensor  # (100,) the shape that is typical of this texture
    iris: Tensor  # (1, 3, 1, 1) sRGB in 0..1


class TextureModel(Protocol):
    """Its tensors are on the device of the head model with which it was loaded."""

    file: Path
    rank: int  # K. Over the training set, each element of a latent has mean 0 and deviation 1

    def decode_face(self, latent: Tensor) -> Tensor:
        """Return the (1, 3, S, S) face tile, sRGB in about 0..1, with gradients."""

    def decode_skin(self, latent: Tensor, size: int) -> tuple[Tensor, Tensor]:
        """Return the (1, 3, size, 2 * size) color of the face and head tiles, and their hair fraction."""

    def sample_person(self, tone: float, random: np.random.Generator) -> Person:
        """`tone` runs from 0, the darkest skin of the model, to 1, the palest."""
