"""Strands of a full beard or moustache. Stubble stays texture."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..head.model import HeadModel
from ..ops.arrays import convert_like, smoothstep
from ..ops.color import encode_log
from ..ops.filters import blur_image
from ..ops.sampling import make_pixel_grid
from ..ops.statistics import compute_mean
from ..texture.layers import TextureLayers
from .evidence import HairEvidence
from .strands import POINT_COUNT, HairStrands, draw_indices, draw_uniform

GUIDES_PER_TEXEL, MAX_GUIDE_COUNT = 0.03, 1200
CONTRAST_RANGE = 0.22, 0.45  # of log color from the skin's, over which whiskers hide it
FULLNESS_RANGE = 0.25, 0.5  # of the seen beard that is so dense
MIN_LENGTH, MAX_LENGTH, MOUSTACHE_LENGTH = 0.0045, 0.1, 0.009  # meters
CHIN_HEIGHT = 0.012  # meters above the chin's landmark, over which the beard's look is measured
LIFT = 0.45  # of a strand's direction along the normal


def measure_beard_density(model: HeadModel, layers: TextureLayers) -> Tensor:
    """Return a map that is 1 where facial hair is so dense that it hides the skin."""
    color = encode_log(layers.composite())
    difference = blur_image(color - compute_mean(color, model.get_map("tone", color.shape[2]) * (1 - layers.hair)), 3)
    # A white beard is as light as the skin, but lacks its color.
    contrast = difference.mean(1, True).abs() + 1.5 * (difference[:, 2:] - difference[:, :1]).clamp(min=0)
    return smoothstep(*CONTRAST_RANGE, contrast) * smoothstep(0.4, 0.8, layers.beard)


def grow_beard(
    model: HeadModel,
    layers: TextureLayers,
    density: Tensor,
    evidence: Sequence[HairEvidence],
    random: np.random.Generator,
) -> HairStrands:
    """Grow strands on the head as it stands in the first photo."""
    atlas, buffer, device = model.get_atlas(density.shape[2]), evidence[0].buffer, model.device
    weights = density * atlas.on_island
    count = min(MAX_GUIDE_COUNT, round(GUIDES_PER_TEXEL * float(weights.sum())))
    cell, scale, *jitter = draw_uniform(random, 5, count, device)
    index = draw_indices(weights, cell)
    vertices, barycentrics = (x.flatten(0, 1)[index] for x in (atlas.texel_vertices, atlas.fragments.barycentrics))
    table = torch.cat([buffer.vertices, buffer.normals, model.mean], 1)
    roots, normals, mean_positions = (table[vertices] * barycentrics[..., None]).sum(1).split(3, 1)
    x, y, z = mean_positions.unbind(1)

    on_lip = smoothstep(-0.04, -0.034, y) * smoothstep(0.035, 0.025, x.abs())
    on_chin = smoothstep(-0.05, -0.075, y) * smoothstep(0.07, 0.02, x.abs())
    overhang = torch.stack([_measure_overhang(model, one) for one in evidence]).amax(0)
    # At a grazing angle even short whiskers hide the skin, so only what faces a camera shows that a beard is full.
    fullness = compute_mean(density, layers.beard.square() * layers.observed_weight).flatten()
    is_full = smoothstep(*FULLNESS_RANGE, fullness)
    lengths = MIN_LENGTH + is_full * (MIN_LENGTH + overhang * (0.25 + 0.75 * on_chin))
    lengths = lengths.lerp(lengths.clamp(max=MOUSTACHE_LENGTH), on_lip) * (0.6 + 0.6 * scale)
    down = torch.stack([15 * x * on_lip, -torch.ones_like(x), 0.3 * smoothstep(0.09, 0.05, z)], 1) + 0.5 * (
        torch.stack(jitter, 1) - 0.5
    )
    down = functional.normalize(down, dim=1)
    slide = down - normals * (down * normals).sum(1, True).clamp(max=0)
    along = torch.linspace(0, 1, POINT_COUNT, device=device)[:, None]
    lift = LIFT * lengths.clamp(max=4 * MIN_LENGTH)[:, None, None] * (along - along**2 / 2)
    points = roots[:, None] + slide[:, None] * lengths[:, None, None] * along + normals[:, None] * lift
    colors = encode_log(layers.composite()).flatten(2)[0, :, index].T[:, None].expand_as(points)
    return HairStrands(
        points, normals[:, None].expand_as(points), normals[:, None] * lift, colors, 0.003 + 0.1 * lengths
    )


def _measure_overhang(model: HeadModel, evidence: HairEvidence) -> Tensor:
    """Return the meters below the chin for which the photo keeps the color and the contrast of the chin's beard."""
    buffer, row_count = evidence.buffer, 50
    across, down = (make_pixel_grid(row_count, row_count // 2, model.device) * (MAX_LENGTH / row_count)).unbind(2)
    chin = buffer.vertices[model.landmarks_68[8]]
    # The rows start on the chin, and run across the photo whatever the yaw.
    right, up = convert_like([buffer.camera.rotation[0], (0, 1, 0)], chin)
    points = chin + (across - MAX_LENGTH / 4)[..., None] * right - (down - CHIN_HEIGHT)[..., None] * up
    color = evidence.color.sample(evidence.project(points))[0, :3]
    means, contrasts = color.median(2).values, color.mean(0).diff().abs().median(1).values
    on_chin = round(row_count * CHIN_HEIGHT / MAX_LENGTH)
    is_beard = smoothstep(0.45, 0.25, (means - means[:, :on_chin].mean(1, True)).abs().amax(0))
    is_beard = is_beard * smoothstep(0.35, 0.6, contrasts / (contrasts[:on_chin].mean() + 1e-3))
    return is_beard[on_chin:].cummin(0).values.sum() * (MAX_LENGTH / row_count)
