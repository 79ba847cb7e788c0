"""Weighted constraints between vertices of the head and pixels of a photo."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ..geometry.camera import Camera


@dataclass(frozen=True)
class Correspondences:
    """Each row pulls one vertex towards a pixel along one direction: two rows for a landmark, one for a silhouette."""

    vertices: Tensor  # (R,) indices
    pixels: Tensor  # (R, 2)
    directions: Tensor  # (R, 2) a unit vector divided by the standard deviation in pixels
    is_inlier: Tensor  # (R,) True for rows that are exempt from the robust loss, such as manual landmarks

    @classmethod
    def from_points(
        cls,
        vertices: np.ndarray,
        pixels: np.ndarray,
        sigmas: np.ndarray,
        is_inlier: np.ndarray | bool,
        device: torch.device,
    ) -> "Correspondences":
        directions = (np.eye(2) / sigmas[:, None, None]).reshape(-1, 2)
        rows = np.column_stack([vertices, pixels, np.full(len(vertices), is_inlier)]).repeat(2, 0)
        table = torch.from_numpy(np.hstack([rows, directions])).float().to(device)
        return cls(table[:, 0].long(), table[:, 1:3], table[:, 4:], table[:, 3] > 0)

    def __add__(self, other: "Correspondences") -> "Correspondences":
        return Correspondences(
            *(torch.cat(pair) for pair in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def scale_weights(self, weights: Tensor) -> "Correspondences":
        return replace(self, directions=self.directions * weights.view(-1, 1))

    def subsample_points(self, stride: int, start: int = 0) -> "Correspondences":
        """Keep every inlier, and every `stride`-th other landmark with the weight of those that are left out."""
        index = torch.arange(len(self.vertices), device=self.vertices.device) // 2
        kept = (self.is_inlier | (index % stride == start % stride)).nonzero()[:, 0]
        weighted = self.scale_weights(torch.where(self.is_inlier, 1.0, stride**0.5))
        return Correspondences(*(column[kept] for column in vars(weighted).values()))

    def compute_residuals(self, vertices: Tensor, camera: Camera) -> Tensor:
        """Return the (R,) reprojection errors of (V, 3) `vertices`, in standard deviations."""
        return ((camera.project(vertices[self.vertices])[0] - self.pixels) * self.directions).sum(1)
