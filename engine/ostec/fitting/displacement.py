"""The smooth correction that moves lids, lips and nose the last millimeters onto their pixels.

It is the mean of a Gaussian process over the head, given the residuals of the model's fit.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..geometry.camera import Camera
from ..head.model import HeadModel
from ..ops.arrays import convert_like
from ..ops.linear import SparseMatrix, solve_positive_definite
from ..perception.correspondences import Correspondences
from .solver import compute_robust_weights

KERNEL_SCALES = {0.007: 0.0007, 0.025: 0.0012}  # length scale -> deviation, in meters
SYMMETRY_WEIGHT = 0.7  # the correlation between the two sides
MAX_NODE_COUNT = 640
BLOCK_DAMPING = 1e-5  # of a block's trace

# Parts that keep their shape, with the region and the side that each follows.
RIGID_PARTS = {"eye_left": ("eyelids", 1), "eye_right": ("eyelids", -1), "teeth": ("lips", 0), "mouth": ("lips", 0)}


def fit_residual_displacement(
    model: HeadModel, correspondences: Sequence[Correspondences], heads: Sequence[Tensor], cameras: Sequence[Camera]
) -> Tensor:
    """Return (V, 3) offsets of the neutral head, from each photo's `correspondences`, posed vertices and camera."""
    is_soft, rows = 1 - model.unite_regions(*RIGID_PARTS), []
    for one, head, camera in zip(correspondences, heads, cameras, strict=True):
        residuals = one.compute_residuals(head, camera)
        # An iris's position is gaze, not shape.
        weights = compute_robust_weights(residuals, one.is_inlier).sqrt() * is_soft[one.vertices]
        scales = camera.focal / camera.project(head[one.vertices])[1]
        jacobian = one.directions @ convert_like(camera.rotation[:2], head) * scales[:, None]
        rows.append(torch.cat([jacobian, -residuals[:, None]], 1) * weights[:, None])
    table, positions, flip = torch.cat(rows), model.opened_mean, model.mean.new_tensor([-1, 1, 1])
    nodes, node_index = _cluster_points(positions[torch.cat([one.vertices for one in correspondences])])

    # Rows on the same node merge into a 3 x 3 block, so the system does not grow with the number of photos.
    count, row_index = len(nodes), torch.arange(len(table), device=model.device)
    merge = SparseMatrix.from_entries(node_index, row_index, torch.ones_like(table[:, 0]), count)
    blocks, rhs = (merge @ (table[:, :3, None] * table[:, None]).flatten(1)).view(count, 3, 4).split(3, 2)
    kernels = _evaluate_kernel(nodes, nodes) + SYMMETRY_WEIGHT * flip[:, None, None] * _evaluate_kernel(
        nodes * flip, nodes
    )
    coefficients = _solve_coefficients(blocks, kernels, rhs)
    soft, offsets = is_soft.nonzero()[:, 0], torch.zeros_like(positions)
    chunks = positions[soft].split(512 if positions.is_cpu else len(soft))  # small enough for the CPU's cache
    offsets[soft] = torch.cat([_evaluate_kernel(chunk, nodes) @ coefficients for chunk in chunks])
    offsets = offsets + SYMMETRY_WEIGHT * offsets[model.mirror_index] * flip
    for name, (leader, side) in RIGID_PARTS.items():
        weights = model.regions[leader] * (side * model.mean[:, 0] >= 0)
        offsets = offsets.lerp(weights @ offsets / weights.sum(), model.regions[name][:, None])
    return offsets


def _solve_coefficients(blocks: Tensor, kernels: Tensor, rhs: Tensor) -> Tensor:
    """Solve (I + B K) x = `rhs`, for (N, 3, 3) diagonal `blocks` of B and the (3, N, N) `kernels` of each axis.

    With B = L L', the system in y = inverse(L) x is symmetric, and takes half the time.
    """
    # One photo gives no evidence of depth, so its blocks are singular.
    damping = BLOCK_DAMPING * blocks.diagonal(dim1=1, dim2=2).sum(1, True) + 1
    roots = torch.linalg.cholesky_ex(blocks + torch.diag_embed(damping.expand(-1, 3))).L
    by_axis = kernels.repeat_interleave(3, 2) * roots.transpose(0, 1).flatten(1)[:, None]
    system = (roots.mT @ by_axis.transpose(0, 1)).flatten(0, 1)
    system.diagonal().add_(1)
    whitened = torch.linalg.solve_triangular(roots, rhs, upper=False)
    return (roots @ solve_positive_definite(system, whitened.reshape(-1, 1)).view_as(rhs))[..., 0]


def _cluster_points(points: Tensor) -> tuple[Tensor, Tensor]:
    """Return at most MAX_NODE_COUNT of `points`, one for each cell of a grid, and each point's index among those."""
    cell_sizes = 0.002 * 1.2 ** torch.arange(16, device=points.device)
    x, y, z = ((points / cell_sizes[:, None, None]).round().long() + 512).unbind(2)
    keys, order = ((x * 1024 + y) * 1024 + z).sort(stable=True)
    is_first = keys.diff(prepend=keys[:, :1] - 1) > 0
    level = (is_first.sum(1) > MAX_NODE_COUNT).sum(0, keepdim=True)
    is_first, order = is_first[level][0], order[level][0]
    return points[order[is_first]], (is_first.cumsum(0) - 1)[order.argsort()]


def _evaluate_kernel(a: Tensor, b: Tensor) -> Tensor:
    squared = torch.addmm(a.square().sum(1, True) + b.square().sum(1), a, b.T, alpha=-2)
    kernel = torch.zeros_like(squared)
    for length, deviation in KERNEL_SCALES.items():
        kernel.add_((squared * (-0.5 / length**2)).clamp_(min=-20).exp_(), alpha=deviation**2)
    return kernel
