"""One person's neutral head, and posing it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..ops.linear import convert_rotation_vectors
from .eyelids import adapt_eye_blendshapes, find_eyeball_center
from .model import HeadModel


def turn_shoulders(points: Tensor, neck: Tensor, pivot: Tensor, weights: Tensor) -> Tensor:
    """Skin (..., N, 3) `points` by (..., 3) rotation vectors `neck` about `pivot`, with (..., N) `weights`."""
    return points.lerp((points - pivot) @ convert_rotation_vectors(neck).mT + pivot, weights[..., None])


@dataclass(frozen=True, eq=False)
class Rig:
    model: HeadModel
    neutral: Tensor  # (V, 3)
    blendshapes: Tensor  # (51, V, 3) offsets

    @classmethod
    def from_neutral(cls, model: HeadModel, neutral: Tensor, blendshapes: Tensor | None = None) -> "Rig":
        """Adapt the blinks and the eyeballs' rotations of `blendshapes`, by default the model's, to `neutral`."""
        blendshapes = (model.blendshapes if blendshapes is None else blendshapes).clone()
        for eye in model.eyes:
            adapt_eye_blendshapes(eye, neutral, blendshapes)
        return cls(model, neutral, blendshapes)

    def find_eye_centers(self) -> Tensor:
        """Return the (2, 3) pivots of the left and the right eyeball."""
        return torch.stack([find_eyeball_center(self.neutral[eye.eyeball]) for eye in self.model.eyes])

    def pose(self, expression: Tensor, neck: Tensor) -> Tensor:
        """Return (..., V, 3) vertices: blendshapes, then linear blend skinning, in the order of Blender."""
        shaped = self.neutral + torch.tensordot(expression, self.blendshapes, 1)
        return turn_shoulders(shaped, neck, self.model.neck_pivot, self.model.regions["shoulders"])
