"""Random changes to batches of square images. All stay on the device, so that a CUDA graph can replay them."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from .pictures import Pictures


class AugmentationSampler:
    """Random values for each image of a batch, shaped (B, 1, 1, 1), and its pixels' coordinates in -1..1."""

    def __init__(self, like: Tensor) -> None:
        self.count, self.size, self.device = len(like), like.shape[-1], like.device
        self.x = (torch.arange(self.size, device=self.device) + 0.5) * (2 / self.size) - 1
        self.y = self.x[:, None]

    def draw_uniform(self, low: float, high: float) -> Tensor:
        return low + (high - low) * torch.rand(self.count, 1, 1, 1, device=self.device)

    def draw_normal(self, deviation: float, channels: int = 1, side: int = 1) -> Tensor:
        return deviation * torch.randn(self.count, channels, side, side, device=self.device)

    def draw_bernoulli(self, probability: float) -> Tensor:
        return self.draw_uniform(0, 1) < probability

    def draw_noise(self, deviation: float, knots: int) -> Tensor:
        return F.interpolate(self.draw_normal(deviation, side=knots), self.size, mode="bicubic")


def resample_images(images: Tensor, x: Tensor, y: Tensor, mode: str, padding: str) -> Tensor:
    grid = torch.stack(torch.broadcast_tensors(x, y), -1)[:, 0]
    return F.grid_sample(images, grid, mode, padding, align_corners=False)


def scale_saturation(images: Tensor, factor: Tensor) -> Tensor:
    return torch.lerp(images.mean(1, keepdim=True), images, factor)


def draw_examples(pictures: Pictures, count: int) -> tuple[Tensor, Tensor]:
    """Images in -1..1, varied so that each person stands for many, and the observed masks of textures."""
    images = pictures.draw_images(count)
    sampler = AugmentationSampler(images)
    images = torch.where(sampler.draw_bernoulli(0.5), images.flip(3), images)
    if not pictures.are_textures:  # a texture must stay where the UV layout has it
        turn, zoom = sampler.draw_normal(0.03), 0.985 + sampler.draw_normal(0.02)
        x = (
            (zoom + sampler.draw_normal(0.015)) * sampler.x
            + turn * sampler.y
            + sampler.draw_normal(0.012)
            + sampler.draw_noise(0.012, 5)
        )
        y = zoom * sampler.y - turn * sampler.x + sampler.draw_normal(0.012) + sampler.draw_noise(0.012, 5)
        images = resample_images(images, x, y, "bicubic", "border")
    colors = (
        scale_saturation(images[:, :3], sampler.draw_uniform(0.85, 1.15)).clamp(1e-3, 1)
        ** sampler.draw_normal(0.12).exp()
    )
    colors = colors * (1 + sampler.draw_normal(0.04) + sampler.draw_normal(0.015, channels=3))
    return colors.clamp(0, 1) * 2 - 1, images[:, 3:]


def augment_images(images: Tensor) -> Tensor:
    """Differentiable colour, shift and cut-out (Zhao et al. 2020), for real and generated images alike."""
    sampler = AugmentationSampler(images)
    light, saturation, contrast = (
        sampler.draw_uniform(-limit, limit) * sampler.draw_bernoulli(0.6) for limit in (0.35, 0.7, 0.35)
    )
    images = scale_saturation(images + light, 1 + saturation) * (1 + contrast)
    right, down = ((sampler.draw_uniform(-0.094, 0.094) * sampler.size).round() * (2 / sampler.size) for _ in range(2))
    images = resample_images(images, sampler.x + right, sampler.y + down, "nearest", "zeros")
    across, along = ((axis - sampler.draw_uniform(-1, 1)).abs() < 0.45 for axis in (sampler.x, sampler.y))
    return images * ~(across & along & sampler.draw_bernoulli(0.6))


def draw_view_masks(like: Tensor) -> Tensor:
    """What a rendered view knows: a head-sized ellipse, often cut by a line and by blobs; now and then, all."""
    sampler = AugmentationSampler(like)
    across = (sampler.x - sampler.draw_uniform(-0.15, 0.15)) / sampler.draw_uniform(0.5, 0.95)
    along = (sampler.y - sampler.draw_uniform(-0.1, 0.1)) / sampler.draw_uniform(0.65, 1.1)
    angle, blobs = sampler.draw_uniform(-0.5, 0.5) + math.pi * sampler.draw_bernoulli(0.5), sampler.draw_noise(1, 7)
    near_side = sampler.x * angle.cos() + sampler.y * angle.sin() + 0.08 * blobs < sampler.draw_uniform(-0.2, 1.1)
    known = (across.square() + along.square() < 1) & near_side & (blobs < sampler.draw_uniform(0.8, 3))
    return (known | sampler.draw_bernoulli(0.1)).float()
