"""A photo's light as a function of the surface: log shading is linear in harmonics of the normal and in occlusion."""

import torch
from torch import Tensor

from ..ops.linear import solve_positive_definite

# The deviations of the coefficients after the first, which is the level: orders 1 and 2, then the occlusion.
LIGHT_SIGMAS = (*[0.25] * 3, *[0.1] * 5, 0.3)
TINT_FRACTION = 0.2  # of those deviations, for the light's color
NOISE_SIGMA = 0.07  # of log color, at which a pixel's weight has halved
INDEPENDENT_PIXEL_COUNT = 300
BOUNCED_LIGHT = 0.25  # that reaches a fully occluded point


def compute_shading_basis(normals: Tensor, occlusion: Tensor) -> Tensor:
    """Return (1, 10, H, W) maps, which after the first are 0 for an open surface that faces forward."""
    x, y, z = normals.unbind(1)
    openness = ((occlusion[:, 0] + BOUNCED_LIGHT) / (1 + BOUNCED_LIGHT)).log()
    return torch.stack([torch.ones_like(x), x, y, z - 1, x * y, x * z, y * z, x * x - y * y, z * z - 1, openness], 1)


def solve_light(log_shading: Tensor, basis: Tensor, weights: Tensor, level_sigma: float = 1.0) -> Tensor:
    """Return the (3, 10) robust least-squares coefficients of a (1, 3, H, W) `log_shading`."""
    values, rows, weights = (x[0, :, ::2, ::2].flatten(1) for x in (log_shading, basis, weights))
    weights = weights * (INDEPENDENT_PIXEL_COUNT / NOISE_SIGMA**2) / (weights.sum() + 1)
    precision, grey = rows.new_tensor([level_sigma, *LIGHT_SIGMAS]).pow(-2).diag(), values.mean(0, True)

    def solve(targets: Tensor, weights: Tensor, precision: Tensor) -> Tensor:
        weighted = rows * weights
        return solve_positive_definite(weighted @ rows.T + precision, weighted @ targets.T).T

    weights = weights / (1 + ((solve(grey, weights, precision) @ rows - grey) / NOISE_SIGMA).square())
    return solve(grey, weights, precision) + solve(values - grey, weights, precision / TINT_FRACTION**2)
