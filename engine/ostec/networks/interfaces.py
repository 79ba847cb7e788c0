"""What the engine asks of a detector, a landmarker and a recognizer, whichever set of models they come from."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from torch import Tensor


@dataclass(frozen=True)
class Detection:
    """Coordinates are in units of the crop's side."""

    box: np.ndarray  # (2, 2) top left and bottom right, from about the brows to the chin
    score: float  # 0..1
    eyes: np.ndarray  # (2, 2) the subject's right eye, then the left
    mouth: np.ndarray  # (2,)


class Detector(Protocol):
    size: int  # side of its square input in pixels

    def __call__(self, crops: Tensor, threshold: float) -> list[list[Detection]]:
        """Return the roughly upright faces in each of (B, 3, size, size) RGB `crops` in 0..1, highest score first."""


class HeatmapFilter(Protocol):
    def __call__(self, logits: Tensor, cells: Tensor) -> Tensor:
        """Return changed (N, C) heatmap `logits`. The (C, 2) `cells` are in meters from the crop's center."""


class Landmarker(Protocol):
    vertices: np.ndarray  # (N,) the head model's vertices that it finds, hidden ones included
    size: int  # side of its square input in pixels
    span: float  # how many metres of the head that square should show

    def __call__(self, crops: Tensor, heatmap_filter: HeatmapFilter | None = None) -> tuple[Tensor, Tensor]:
        """From (B, 3, size, size) RGB in 0..1 to (B, N, 2) points and their (B, N) standard deviations.

        Both are in units of the crop's side, and the points carry gradients for OSTeC's Eq. 11. A landmarker that
        takes the mean of a whole heat map puts it through `heatmap_filter` first.
        """


class FaceEmbedder(Protocol):
    """F in OSTeC's Eq. 9."""

    size: int  # side of its square input, the chip, in pixels

    def compute_chip_transforms(self, landmarks: Tensor) -> Tensor:
        """Return the (B, 2, 3) similarities from chip pixels to the pixels of (B, 68, 2) `landmarks`."""

    def embed_chips(self, chips: Tensor) -> Tensor:
        """Map (B, 3, size, size) RGB in 0..1 to (B, D). Half the squared distance of two strangers is about 1."""
