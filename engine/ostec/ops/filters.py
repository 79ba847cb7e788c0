"""Blur and morphology. Borders repeat the edge."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from .sampling import resize_image

MAX_DIRECT_SIGMA = 2.5  # pixels; a wider blur runs at a reduced resolution


def blur_image(image: Tensor, sigma: float) -> Tensor:
    """Return the Gaussian blur with a deviation of `sigma` pixels."""
    height, width = image.shape[2:]
    if sigma > MAX_DIRECT_SIGMA:
        factor = 2 ** math.ceil(math.log2(sigma / MAX_DIRECT_SIGMA))
        reduced = resize_image(image, -(-height // factor), -(-width // factor))
        # The box filter and the bilinear enlargement together have a variance of a quarter of a reduced pixel.
        return resize_image(blur_image(reduced, math.sqrt((sigma / factor) ** 2 - 0.25)), height, width)
    radius = math.ceil(2.5 * sigma)
    taps = [math.exp(-0.5 * ((offset - radius) / sigma) ** 2) for offset in range(2 * radius + 1)]
    image = functional.pad(image, (radius,) * 4, "replicate")
    for dim, count in ((2, height), (3, width)):
        total = image.narrow(dim, 0, count) * (taps[0] / sum(taps))
        for offset in range(1, len(taps)):
            total.add_(image.narrow(dim, offset, count), alpha=taps[offset] / sum(taps))
        image = total
    return image


def compute_gradients(image: Tensor) -> tuple[Tensor, Tensor]:
    """Return the central differences across and down."""
    padded = functional.pad(image / 2, (1, 1, 1, 1), "replicate")
    return padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2], padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]


def compute_local_mean(image: Tensor, weights: Tensor, sigma: float, epsilon: float = 1e-6) -> Tensor:
    """Return the Gaussian mean of `image` under (B, 1, H, W) `weights`. It fades to 0 below `epsilon`."""
    return blur_image(image * weights, sigma) / (blur_image(weights, sigma) + epsilon)


def inpaint_image(image: Tensor, weights: Tensor) -> Tensor:
    """Return `image` where `weights` are 1, and a smooth push-pull extrapolation of it where they are 0."""
    height, width = image.shape[2:]
    if max(height, width) == 1:
        return image
    total, weight = (resize_image(x, -(-height // 2), -(-width // 2)) for x in (image * weights, weights))
    coarse = inpaint_image(total / (weight + 1e-12), (2 * weight).clamp(max=1))
    return resize_image(coarse, height, width).lerp(image, weights)


def dilate_image(image: Tensor, radius: int) -> Tensor:
    """Return the maximum over a square of side 2 * `radius` + 1."""
    return _reduce_square(image, radius, torch.maximum)


def erode_image(image: Tensor, radius: int) -> Tensor:
    """Return the minimum over a square of side 2 * `radius` + 1."""
    return _reduce_square(image, radius, torch.minimum)


def _reduce_square(image: Tensor, radius: int, reduce: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    image = functional.pad(image, (radius,) * 4, "replicate")
    for dim in (2, 3):
        window = 1
        while (step := min(window, 2 * radius + 1 - window)) > 0:
            count = image.shape[dim] - step
            image, window = reduce(image.narrow(dim, 0, count), image.narrow(dim, step, count)), window + step
    return image
