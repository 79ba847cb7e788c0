"""The cards' color, alpha and normal atlas: one lock of drawn strands for each color gradient."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..ops.arrays import smoothstep
from ..ops.color import decode_log, quantize_image
from .strands import draw_uniform

SLOT_COLUMN_COUNT, SLOT_ROW_COUNT = 16, 2
SLOT_WIDTH, SLOT_HEIGHT = 64, 256  # pixels
MAX_WAVE_COUNT = 5  # along a card of tight curls
LOCK_COUNT, STRAND_COUNT = 4, 32  # different locks, and the strands of each
STRAND_RADIUS = 1.0  # pixels
CONTRAST, MAX_SLOPE = 0.42, 0.4  # of log color between strands, and of the normal across one


def draw_card_atlas(palette: Tensor, curl: Tensor, random: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Return the uint8 RGBA and normal maps, given each slot's (slots, stops, 3) log colors from root to tip."""
    device = palette.device
    draws = draw_uniform(random, 6, LOCK_COUNT * STRAND_COUNT, device).view(6, LOCK_COUNT, STRAND_COUNT, 1, 1)
    position, sway, phase, start, end, shade = draws
    down = ((torch.arange(SLOT_HEIGHT, device=device) + 0.5) / SLOT_HEIGHT)[:, None]
    # Strands are denser and longer in the lock's middle, and converge slightly towards its tip.
    offset = 2 * (torch.arange(STRAND_COUNT, device=device)[:, None, None] + position) / STRAND_COUNT - 1
    offset = offset * (0.6 + 0.4 * offset.square())
    # Curls are finer than a card, so they are drawn on it.
    waves = (1 + MAX_WAVE_COUNT * curl) * down * (0.6 + 0.8 * sway) + phase
    center = (
        0.5
        + (0.44 - 0.1 * curl) * offset * (1 - 0.25 * down)
        + (0.035 + 0.1 * curl) * sway * (2 * math.pi * waves).sin()
    )
    tip = 0.99 - (0.3 + 0.3 * offset.abs()) * end**2 - 0.1 * offset.square()
    root = 0.25 * start**2 * (0.3 + offset.abs())
    radius = STRAND_RADIUS * (smoothstep(0, 0.25, tip - down) * smoothstep(0, 0.1, down - root)).sqrt()
    distance = torch.arange(SLOT_WIDTH, device=device) + 0.5 - SLOT_WIDTH * center
    coverage = (radius + 0.5 - distance.abs()).clamp(0, 1) * radius.clamp(max=1)
    alpha, weights = 1 - (1 - coverage).prod(1), coverage / (coverage.sum(1, True) + 1e-3)
    brightness, slope = (
        (weights * CONTRAST * (shade - 0.5)).sum(1),
        (weights * distance).sum(1) * (MAX_SLOPE / STRAND_RADIUS),
    )

    locks = torch.stack([brightness, alpha, slope.clamp(-MAX_SLOPE, MAX_SLOPE)], 1).repeat(
        len(palette) // LOCK_COUNT, 1, 1, 1
    )
    brightness, alpha, slope = locks.split(1, 1)
    gradients = functional.interpolate(palette.mT, SLOT_HEIGHT, mode="linear", align_corners=True)[..., None]
    normal = torch.cat([slope, torch.zeros_like(slope), (1 - slope.square()).sqrt()], 1) / 2 + 0.5
    slots = quantize_image(torch.cat([decode_log(gradients + brightness), alpha, normal], 1))
    atlas = slots.unflatten(0, (SLOT_ROW_COUNT, -1)).permute(2, 0, 3, 1, 4).flatten(3).flatten(1, 2)[None]
    return atlas[:, :4], atlas[:, 4:]
