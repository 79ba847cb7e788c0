"""Procedural noise. It is drawn on the CPU, so that a seed gives the same texture on every device."""

import math

import numpy as np
import torch
from torch import Tensor


def draw_noise(random: np.random.Generator, height: int, width: int, device: torch.device) -> Tensor:
    """Return (1, 1, height, width) standard normal noise."""
    return torch.from_numpy(random.standard_normal((1, 1, height, width), np.float32)).to(device)


def filter_noise(noise: Tensor, sigma_x: float, sigma_y: float) -> Tensor:
    """Blur square `noise` with wrap-around, so that it tiles, and scale it to mean 0 and variance 1."""
    count = noise.shape[2]
    index = torch.arange(count, device=noise.device)
    distances = count / math.pi * ((index[:, None] - index) * (math.pi / count)).sin()
    down, across = ((-0.5 * (distances / sigma).square().clamp(max=60)).exp() for sigma in (sigma_y, sigma_x))
    blurred = down @ (noise - noise.mean()) @ across
    return blurred / blurred.std()
