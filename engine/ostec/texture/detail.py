"""Fine detail for inpainted texels: patches of the person's own skin and beard, quilted into seamless tiles."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..geometry.crop import ImageRegion
from ..ops.color import BLACK_LEVEL, compute_luma
from ..ops.filters import blur_image, erode_image
from ..ops.sampling import make_pixel_grid, sample_image
from .noise import draw_noise, filter_noise

PATCH_COUNT = 8  # along a detail tile, each overlapping half of the next
PATCHES_PER_TILE = 20  # side by side across a UV tile
# For skin, hair and beard: the deviations across and down of procedural noise, in texels of a 2048 px tile,
NOISE_SIGMAS = ((1, 1), (3, 20), (2, 5))
MIN_CONTRASTS, MAX_CONTRASTS = (0.014, 0.05, 0.09), (0.03, 0.15, 0.15)  # and the range of the detail's deviation
MAX_DEVIATIONS = 4  # mean absolute ones, to which a patch's freckles are limited, as their repetition would show
HIGH_PASS_SIGMA = 24  # in the same texels; the generator draws what is coarser


def get_detail_side(size: int) -> int:
    return size // (2 * PATCHES_PER_TILE) * PATCH_COUNT


def draw_procedural_detail(size: int, random: np.random.Generator, device: torch.device) -> Tensor:
    """Return (1, 3, D, D) pores, strands and bristles of variance 1, for UV tiles of `size` texels."""
    side, scale = get_detail_side(size), size / 2048
    pores, strands, bristles = (draw_noise(random, side, side, device) for _ in NOISE_SIGMAS)
    sources = -pores.exp(), strands, -bristles.exp()  # pores and bristles are sparse dark marks
    marks = [filter_noise(noise, x * scale, y * scale) for noise, (x, y) in zip(sources, NOISE_SIGMAS, strict=True)]
    return torch.cat(marks, 1).clamp(-MAX_DEVIATIONS, MAX_DEVIATIONS)


def synthesize_detail_tiles(
    photo: ImageRegion, pixels: Tensor, clean: Tensor, size: int, random: np.random.Generator
) -> Tensor:
    """Return the (1, 2, D, D) relative contrast of skin and beard.

    `pixels` is each atlas texel's (S, S, 2) position in the `photo`, and (1, 2, S, S) `clean` marks the usable texels
    of each kind. Procedural noise makes up what the photo's own contrast lacks.
    """
    device, atlas_size, half = pixels.device, len(pixels), get_detail_side(size) // PATCH_COUNT
    count = PATCH_COUNT**2 * 4 // 3
    totals = erode_image(clean, atlas_size // (2 * PATCHES_PER_TILE))[0].flatten(1).cumsum(1)
    ranks = torch.from_numpy(random.random((2, count), np.float32)).to(device) * totals[:, -1:]
    index = torch.searchsorted(totals, ranks).clamp(max=atlas_size**2 - 1).flatten()
    centers = make_pixel_grid(atlas_size, atlas_size, device).flatten(0, 1)[index]
    texels = centers[:, None, None] + (make_pixel_grid(2 * half, 2 * half, device) - half) * (atlas_size / size)
    positions = sample_image(photo.from_image(pixels).permute(2, 0, 1)[None], texels.flatten(0, 1))[0].permute(1, 2, 0)
    patches = (
        sample_image(compute_luma(photo.pixels).div_(255), positions).view(2, count, 2 * half, 2 * half) + BLACK_LEVEL
    )
    patches = patches / blur_image(patches, HIGH_PASS_SIGMA * size / 2048) - 1

    # The patches with the strongest peaks hold a mole or a stray hair, whose repetition would show.
    peaks = functional.avg_pool2d(patches, half // 6 + 1).abs().amax((2, 3))
    kept = peaks.topk(PATCH_COUNT**2, largest=False).indices.sort().values
    window = ((torch.arange(2 * half, device=device) + 0.5) * (math.pi / (2 * half))).sin()  # keeps the variance level
    patches = patches.take_along_dim(kept[..., None, None], 1) * window * window[:, None]
    limit = MAX_DEVIATIONS * patches.abs().mean((1, 2, 3), True) + 1e-6
    quarters = (limit * (patches / limit).tanh()).view(2, PATCH_COUNT, PATCH_COUNT, 2, half, 2, half)
    cells = torch.stack([quarters[:, :, :, y, :, x].roll((y, x), (1, 2)) for y in (0, 1) for x in (0, 1)]).sum(0)
    quilt = cells.transpose(2, 3).reshape(1, 2, PATCH_COUNT * half, -1) * (totals[:, -1] > 0)[:, None, None]

    low, high = quilt.new_tensor([MIN_CONTRASTS, MAX_CONTRASTS])[:, ::2, None, None]
    contrast = quilt.std((2, 3), keepdim=True)
    missing = (low.square() - contrast.square()).clamp(min=low.square() / 4).sqrt()
    return (
        quilt * (high / (contrast + 1e-6)).clamp(max=1) + missing * draw_procedural_detail(size, random, device)[:, ::2]
    )
