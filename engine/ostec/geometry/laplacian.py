"""Smooth fields over a mesh's vertices. They are independent of UV islands, so they leave no seam."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..ops.linear import SparseMatrix, solve_conjugate_gradients


@dataclass(frozen=True, eq=False)
class Laplacian:
    adjacency: SparseMatrix  # (N, N) cotangent weights
    degrees: Tensor  # (N, 1) its row sums
    areas: Tensor  # (N, 1) square meters

    @classmethod
    def from_triangles(cls, vertices: Tensor, triangles: Tensor) -> "Laplacian":
        """Obtuse angles are clamped, so that no solution overshoots."""
        corners, count = vertices[triangles], len(vertices)
        forward, backward = corners.roll(-1, 1) - corners, corners.roll(1, 1) - corners
        doubled = torch.linalg.cross(forward, backward).norm(dim=2)
        weights = ((forward * backward).sum(2) / (2 * doubled)).clamp(1e-3, 10).repeat(2, 1)
        ends = triangles.roll(-1, 1), triangles.roll(1, 1)
        adjacency = SparseMatrix.from_entries(torch.cat(ends), torch.cat(ends[::-1]), weights, count)
        ones = vertices.new_ones(count, 1)
        return cls(
            adjacency, adjacency @ ones, SparseMatrix.from_entries(triangles, triangles, doubled / 6, count) @ ones
        )


def solve_screened_poisson(
    laplacian: Laplacian,
    values: Tensor,
    weights: Tensor,
    smoothing_length: float,
    decay_length: float = 100.0,
    iteration_count: int = 60,
) -> Tensor:
    """Smooth (N, C) `values` over `smoothing_length` meters where `weights` are 1, and extrapolate where they are 0.

    `weights` is (N, 1) or (N, C). Far from any weight, the field falls to 0 over `decay_length` meters.
    """
    data_weight = laplacian.areas * weights / smoothing_length**2
    diagonal = laplacian.degrees + data_weight + laplacian.areas / decay_length**2
    return solve_conjugate_gradients(
        lambda x: diagonal * x - laplacian.adjacency @ x, data_weight * values, diagonal, iteration_count
    )
