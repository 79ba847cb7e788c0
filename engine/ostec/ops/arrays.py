"""Conversions and elementwise functions that serve NumPy arrays and tensors alike. It does not import PyTorch."""

from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

Array = TypeVar("Array", np.ndarray, "Tensor")


def convert_like(values: Any, like: Array) -> Array:
    """Return host `values` with the library, dtype and device of `like`."""
    if isinstance(like, np.ndarray):
        return np.asarray(values, like.dtype)
    return like.new_tensor(np.array(values, np.float32))


def smoothstep(low: Any, high: Any, values: Array) -> Array:
    """Return the cubic ramp that is 0 at `low` and 1 at `high`. It descends if `low` exceeds `high`."""
    t = ((values - low) / (high - low)).clip(0, 1)
    return t * t * (3 - 2 * t)


def transform_points(points: Array, matrix: Array, offset: Array) -> Array:
    """Return `matrix @ point + offset` for (..., C) `points`.

    Each coordinate of the result is contiguous in memory. With interleaved coordinates, PyTorch's CPU kernels cannot
    vectorize a broadcast over the last axis, and take ten times as long.
    """
    planes = matrix @ points.reshape(-1, points.shape[-1]).T + offset[:, None]
    return planes.T.reshape(*points.shape[:-1], len(matrix))
