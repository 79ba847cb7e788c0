"""Sparse products, linear solvers and rotations."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """Compressed rows. Unlike `index_add_`, its product is repeatable on CUDA, and it exists on every device."""

    columns: Tensor  # (N,)
    row_starts: Tensor  # (rows,)
    values: Tensor  # (N,)

    @classmethod
    def from_entries(cls, rows: Tensor, columns: Tensor, values: Tensor, row_count: int) -> "SparseMatrix":
        """Repeated entries add up."""
        rows, order = rows.flatten().int().sort(stable=True)
        starts = torch.searchsorted(rows, torch.arange(row_count, dtype=torch.int32, device=rows.device))
        return cls(columns.flatten()[order].long(), starts, values.flatten()[order])

    def __matmul__(self, dense: Tensor) -> Tensor:
        """Multiply by a (columns, C) matrix."""
        return functional.embedding_bag(
            self.columns, dense.contiguous(), self.row_starts, mode="sum", per_sample_weights=self.values
        )


def combine_rows(table: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    """Return the (..., C) sums of rows of an (N, C) `table`, given (..., K) `indices` and `weights`."""
    flat = functional.embedding_bag(
        indices.flatten(0, -2), table.contiguous(), mode="sum", per_sample_weights=weights.flatten(0, -2)
    )
    return flat.unflatten(0, indices.shape[:-1])


def gather_rows(table: Tensor, indices: Tensor) -> Tensor:
    """Return `table[indices]`. The gradient of `index_select` is several times faster, but not repeatable on CUDA."""
    if not table.is_cpu:
        return table[indices]
    return table.contiguous().index_select(0, indices.flatten()).unflatten(0, indices.shape)


def normalize_channels(maps: Tensor, epsilon: float = 1e-12) -> Tensor:
    """Scale the vectors of (B, C, H, W) `maps` to length 1. On the CPU, `normalize` takes fifty times as long."""
    return maps * (maps.square().sum(1, True) + epsilon).rsqrt()


def solve_conjugate_gradients(
    multiply: Callable[[Tensor], Tensor], rhs: Tensor, diagonal: Tensor, iteration_count: int
) -> Tensor:
    """Solve one positive definite system for each column of (N, C) `rhs`, preconditioned by its `diagonal`."""
    solution, residual = torch.zeros_like(rhs), rhs.clone()
    direction = residual / diagonal
    energy = (residual * direction).sum(0)
    for _ in range(iteration_count):
        product = multiply(direction)
        step = energy / (direction * product).sum(0).clamp(min=1e-30)
        solution.addcmul_(direction, step)
        preconditioned = residual.addcmul_(product, step, value=-1) / diagonal
        energy, previous = (residual * preconditioned).sum(0), energy
        direction = preconditioned.addcmul_(direction, energy / previous.clamp(min=1e-30))
    return solution


def solve_positive_definite(matrix: Tensor, rhs: Tensor) -> Tensor:
    """Solve for (..., N, K) `rhs`. Scaling to a unit diagonal keeps float32 sufficient, and no error check waits."""
    scale = matrix.diagonal(dim1=-2, dim2=-1).rsqrt()[..., None]
    factor = torch.linalg.cholesky_ex(matrix * scale * scale.mT).L
    half = torch.linalg.solve_triangular(factor, rhs * scale, upper=False)
    return torch.linalg.solve_triangular(factor.mT, half, upper=True) * scale


def convert_rotation_vectors(vectors: Tensor) -> Tensor:
    """Convert (..., 3) rotation vectors to (..., 3, 3) matrices by Rodrigues' formula."""
    identity = torch.eye(3, device=vectors.device).expand(*vectors.shape, 3)
    skew = torch.linalg.cross(identity, vectors[..., None, :].expand_as(identity))
    angle = (vectors.square().sum(-1)[..., None, None] + 1e-12).sqrt()
    return identity + angle.sin() / angle * skew + 2 * ((angle / 2).sin() / angle).square() * (skew @ skew)
