"""From stored images to a batch, on the training device: framing, light, background and camera artifacts."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ...networks import landmarks as network
from . import renders


@dataclass(frozen=True)
class Batch:
    images: Tensor  # (B, 3, S, S) in 0..1
    points: Tensor  # (B, N, 2) in units of the side
    probabilities: Tensor  # (B, 4, S / 2, S / 2)
    facial_hair: Tensor  # (B, 2, S / 8, S / 8) its fraction of the skin, and where that is known
    has_face: Tensor  # (B,) False where there is only background, so that the network learns a high uncertainty


def augment_batch(channels: Tensor, points: Tensor, real: Tensor, backgrounds: Tensor, mirror_index: Tensor) -> Batch:
    """Takes (B, 10, R, R) uint8 color, normals, classes and facial hair, their points, and which are photos."""
    count, device, size = len(channels), channels.device, network.SIZE

    def draw_uniform(low: float, high: float, channels: int = 1) -> Tensor:
        return low + (high - low) * torch.rand(count, channels, 1, 1, device=device)

    def draw_normal(sigma: float, channels: int = 1) -> Tensor:
        return sigma * torch.randn(count, channels, 1, 1, device=device)

    def draw_bernoulli(probability: float) -> Tensor:
        return (draw_uniform(0, 1) < probability).float()

    def draw_noise(cells: int) -> Tensor:
        return functional.interpolate(torch.randn(count, 1, cells, cells, device=device), size, mode="bicubic")

    def warp_images(images: Tensor, matrix: Tensor, padding: str) -> Tensor:
        grid = functional.affine_grid(matrix, [count, 1, size, size], align_corners=False)
        return functional.grid_sample(images / 255, grid, padding_mode=padding, align_corners=False)

    # Most crops are framed as well as a second pass frames them; the rest as loosely as a detector does.
    loose = 0.3 + 0.7 * draw_bernoulli(0.4)
    zoom = (network.SPAN / renders.SPAN * (loose * draw_normal(0.17)).exp()).flatten()
    roll = (loose * draw_normal(0.4) + draw_bernoulli(0.02) * draw_uniform(-math.pi, math.pi)).flatten()
    flip, stretch = 1 - 2 * draw_bernoulli(0.5).flatten(), draw_normal(0.025).exp().flatten()
    cos, sin = zoom * roll.cos(), zoom * roll.sin()
    linear = torch.stack([flip * stretch * cos, -sin, flip * stretch * sin, cos], 1).reshape(count, 2, 2)
    shift = (loose * draw_normal(0.12, 2)).reshape(count, 2, 1)
    color, normals, probabilities, facial_hair = warp_images(channels, torch.cat([linear, shift], 2), "zeros").split(
        3, 1
    )
    points = (2 * points - 1 - shift.mT) @ torch.linalg.inv_ex(linear)[0].mT / 2 + 0.5
    points = torch.where(flip[:, None, None] < 0, points[:, mirror_index], points)

    has_face, warm = draw_bernoulli(0.985), torch.linspace(1, -1, 3, device=device)[:, None, None]
    probabilities = probabilities * has_face
    person = probabilities.sum(1, keepdim=True).clamp(max=1)
    hair, tone = probabilities[:, 1:2], color.mean(1, keepdim=True) + 0.02
    # Few of the subjects are old, so some have their hair turned grey or white.
    strands = tone * (hair.sum((2, 3), True) + 1) / ((tone * hair).sum((2, 3), True) + 0.3)
    white = (draw_uniform(0.35, 0.85) * strands ** draw_uniform(0.25, 0.7)).clamp(max=1) * (
        1 + draw_uniform(0, 0.13) * warm
    )
    color = (
        color.lerp(white, draw_bernoulli(0.15) * draw_uniform(0.6, 1) * hair)
        * ((draw_normal(0.3) + draw_normal(0.08, 3)) * hair).exp()
    )
    light_direction = functional.normalize(
        draw_normal(1, 3) + torch.tensor([0, -0.3, -0.6], device=device)[:, None, None], dim=1
    )
    lit = functional.softplus((light_direction * (2 * normals - 1)).sum(1, keepdim=True), 8)
    lit = lit * (
        1 - draw_bernoulli(0.3) * draw_uniform(0.3, 1) * torch.sigmoid(draw_noise(5) * draw_uniform(2, 12) - 1)
    )
    directional = draw_bernoulli(0.8) * draw_uniform(0, 0.97) ** 0.7
    light = (1 - directional) * draw_normal(0.08, 3).exp() + 1.7 * directional * lit * draw_normal(0.08, 3).exp()
    sheen = draw_bernoulli(0.3) * draw_uniform(0, 0.25) * lit.clamp(max=1) ** draw_uniform(8, 40) * probabilities[:, :1]
    color = color * light ** (1 / 2.2) + sheen

    picked = backgrounds[torch.randint(len(backgrounds), (count,), device=device)]
    background = warp_images(picked, torch.cat([linear * draw_uniform(0.4, 1.6)[:, 0], 4 * shift], 2), "reflection")
    background = background.lerp(
        draw_uniform(0, 1) + draw_normal(0.08, 3), draw_bernoulli(0.25) * draw_uniform(0.7, 1)
    ) * (1 - draw_bernoulli(0.1) * draw_uniform(0.7, 1))
    keep = real[:, None, None, None] * draw_bernoulli(0.25) * has_face
    image = background.lerp(color, torch.maximum(person, keep))

    image = (
        image * (draw_normal(0.2) + draw_normal(0.06, 3) * (1 + 2 * draw_bernoulli(0.1)) + 0.12 * draw_noise(3)).exp()
    ).clamp(1e-3, 1)
    grey = image.mean(1, keepdim=True)
    image = grey.lerp(image, draw_uniform(0.5, 1.5) * draw_bernoulli(0.88)).clamp(1e-3, 1) ** draw_normal(0.27).exp()
    image = 0.5 + (image - 0.5) * (1 + draw_normal(0.15)) + draw_normal(0.03)
    soft = functional.avg_pool2d(image, 3, 1, 1, count_include_pad=False)
    small = functional.interpolate(functional.avg_pool2d(soft, 4), size, mode="bilinear")
    image = image.lerp(soft, draw_uniform(-0.7, 1)).lerp(small, draw_bernoulli(0.15) * draw_uniform(0.3, 1))
    image = image + torch.randn_like(image) * draw_uniform(0, 0.2) ** 2

    # The photo's own edge, past which a crop is black.
    axis, angle = (
        torch.linspace(-1, 1, size, device=device),
        (torch.arange(4, device=device) * math.pi / 2)[:, None, None],
    )
    angle = angle + draw_normal(0.15)
    beyond = axis * angle.cos() + axis[:, None] * angle.sin() > draw_uniform(0.42, 1.0, 4) + 2 * (
        draw_uniform(0, 1, 4) > 0.5
    ) + 2 * draw_bernoulli(0.6)
    framed = ~beyond.any(1, keepdim=True)
    facial_hair = functional.avg_pool2d(
        torch.cat([facial_hair, probabilities[:, :1] * framed * real[:, None, None, None]], 1), 8
    )
    probabilities = functional.avg_pool2d(probabilities * framed, 2)
    background_probability = (1 - probabilities.sum(1, keepdim=True)).clamp(min=0)
    probabilities = torch.cat([background_probability, probabilities], 1)
    return Batch(image.clamp(0, 1) * framed, points, probabilities, facial_hair, has_face.flatten() > 0)
