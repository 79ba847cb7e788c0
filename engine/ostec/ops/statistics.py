"""Weighted statistics."""

import torch
from torch import Tensor


def compute_mean(images: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted mean over the last two axes, which are kept with length 1."""
    return (images * weights).sum((-2, -1), True) / (weights.sum((-2, -1), True) + 1e-4)


def select_quantile_band(keys: Tensor, weights: Tensor, low: float, high: float) -> Tensor:
    """Return `weights`, with 0 where `keys` lie outside the weighted quantiles `low` to `high` of the last axis."""
    bounds = compute_quantiles(keys, weights, low, high)
    return weights * ((keys >= bounds[..., :1]) & (keys <= bounds[..., 1:]))


def compute_quantiles(values: Tensor, weights: Tensor, *fractions: float) -> Tensor:
    """Return the weighted quantiles along the last axis, which is replaced by one entry for each of `fractions`."""
    ordered, order = values.sort(-1)
    totals = (weights.expand_as(values).gather(-1, order) + 1e-12).cumsum(-1)
    targets = torch.cat([fraction * totals[..., -1:] for fraction in fractions], -1)
    return ordered.gather(-1, torch.searchsorted(totals.contiguous(), targets).clamp(max=values.shape[-1] - 1))
