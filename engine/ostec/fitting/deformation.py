"""The unknowns of the neutral shape in analysis by synthesis, each in units of its prior's deviation."""

import torch
from torch import Tensor
from torch.nn import functional

from ..head.layout import TILE_METERS
from ..head.model import HeadModel, cache_per_model
from ..ops.arrays import convert_like
from ..perception.correspondences import Correspondences
from .fit import FitResult

RELIEF_SIGMAS = {16: 0.0009, 32: 0.0006, 64: 0.0004}  # cells across TILE_METERS -> meters
CYLINDER_RADIUS = 0.11  # meters
RELIEF_SYMMETRY = 0.5  # the weight of each cell on its mirror image
# The hair is grown on the scalp of the initial fit, and nothing observes the scalp, so it is held in place.
ANCHOR_SIGMA, ANCHOR_STRIDE = 0.006, 40


class Deformation:
    """Offsets from the initial fit: shape modes, and a relief on the face.

    The modes are whitened by their covariance given the correspondences, so a gradient step follows what those leave
    open, such as depth.
    """

    def __init__(self, fit: FitResult, correspondences: list[Correspondences]) -> None:
        self.model = model = fit.rig.model
        precision = model.shape_precision.clone()
        for rows, view in zip(correspondences, fit.views, strict=True):
            directions = rows.directions @ convert_like(view.camera.rotation[:2], rows.directions)
            jacobian = (model.shape_modes.index_select(1, rows.vertices) * directions).sum(2)
            precision.addmm_(jacobian, jacobian.T, alpha=view.camera.pixels_per_meter**2)
        anchors = (
            model.shape_modes[:, ::ANCHOR_STRIDE] * model.unite_regions("crown", "shoulders")[::ANCHOR_STRIDE, None]
        )
        precision.addmm_(anchors.flatten(1), anchors.flatten(1).T, alpha=ANCHOR_SIGMA**-2)
        identity = torch.eye(len(precision), device=model.device)
        self.whitening = torch.linalg.solve_triangular(torch.linalg.cholesky_ex(precision).L.T, identity, upper=True)

        self.vertices, self.directions, self.kernels = make_relief_basis(model)

        self.modes = model.mean.new_zeros(len(precision)).requires_grad_()
        self.relief = [model.mean.new_zeros(count, count).requires_grad_() for count in RELIEF_SIGMAS]

    def compute_mode_weights(self) -> Tensor:
        return self.whitening @ self.modes

    def compute_offsets(self, shape_modes: Tensor) -> Tensor:
        """Return the meters by which the (K, N, 3) `shape_modes` move their vertices."""
        return torch.tensordot(self.compute_mode_weights(), shape_modes, 1)

    def compute_relief(self) -> Tensor:
        """Return (V, 3) meters."""
        heights = sum(
            sigma * (across @ (cells + RELIEF_SYMMETRY * cells.flip(0)) * down).sum(1, True)
            for sigma, cells, (across, down) in zip(RELIEF_SIGMAS.values(), self.relief, self.kernels, strict=True)
        )
        return torch.zeros_like(self.model.mean).index_copy(0, self.vertices, heights * self.directions)


@cache_per_model
def make_relief_basis(model: HeadModel) -> tuple[Tensor, Tensor, list[Tensor]]:
    """Return the face's vertices, their directions, and their weights in each grid.

    The relief is a height field on a cylinder about the head, so both sides of a thin wall, such as a nostril's, move
    together. The lids are left out, so that they stay on the eyeballs.
    """
    weights = model.regions["face"] * (1 - model.regions["eyelids"])
    vertices = weights.nonzero()[:, 0]
    x, y, z = model.mean[vertices].T
    directions = functional.normalize(torch.stack([x, 0 * y, z], 1)) * weights[vertices, None]
    uvs = torch.stack([CYLINDER_RADIUS * x.atan2(z), y], 1) / TILE_METERS + 0.5
    return vertices, directions, [evaluate_kernels(uvs, count) for count in RELIEF_SIGMAS]


def evaluate_kernels(uvs: Tensor, count: int) -> Tensor:
    """Return the (2, N, count) Gaussian weights of a grid's columns and rows at (N, 2) `uvs`."""
    distances = uvs.T[..., None] * count - (torch.arange(count, device=uvs.device) + 0.5)
    return functional.softmax((-distances.square()).clamp(min=-30), 2)
