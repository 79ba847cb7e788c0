"""The hair's de-lit color over the chart."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..head.model import HeadModel
from ..ops.arrays import smoothstep
from ..ops.color import encode_log
from ..ops.statistics import compute_mean, compute_quantiles, select_quantile_band
from ..texture.layers import TextureLayers
from .chart import CELL_SIZE, compute_rays, extrapolate_chart, make_cell_centers
from .evidence import MIN_PIXEL_COUNT, HairEvidence
from .volume import HairVolume

LIT_BAND = 0.6, 0.92  # quantiles of the hair's brightness: outside its own shadow, and short of its highlights
THIN_BAND, SELF_SHADOW_THICKNESS = (0.35, 0.8), 0.008  # the same for hair thinner than these meters
SHADED_BAND = 0.1, 0.4
SHADING_SIGMA, SHADING_FRACTION = 0.02, 0.75  # meters, and how much of the variation beyond them is light
MAX_HIGHLIGHT, MAX_SHADOW = 0.12, 0.25  # in log color, of what remains
MAX_CAST = 0.12  # in log color
MAX_CHROMA_CHANGE = 0.3  # in log color, as for a dyed streak


def estimate_facial_hair_color(model: HeadModel, layers: TextureLayers, beard: Tensor) -> Tensor:
    """Return the (1, 3, 1, 1) log color of the brows and any seen `beard`, where the least skin shows through them."""
    size, color = layers.hair.shape[2], encode_log(layers.composite())[..., ::2, ::2]
    weights = torch.zeros_like(color[:, :1])
    for region, quantile in ((model.get_map("brows", size), 0.08), (beard**4 * layers.observed_weight, 0.25)):
        band = select_quantile_band(color.mean(1).flatten(), region[..., ::2, ::2].flatten(), 0, quantile)
        weights += band.view_as(weights)
    return compute_mean(color, weights)


def estimate_hair_color(
    volume: HairVolume, evidence: Sequence[HairEvidence], fallback: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the (1, 3, rows, columns) log color, and the (1, 3, 1, 1) typical one, which is `fallback` under a hat."""
    samples = torch.cat([one.color.maps[..., ::2, ::2] for one in evidence], 2)
    colors, weights = samples[:, :3], samples[:, 3:]
    lit, middle, shaded = (
        select_quantile_band(colors.mean(1).flatten(), weights.flatten(), *band).view_as(weights)
        for band in (LIT_BAND, THIN_BAND, SHADED_BAND)
    )
    is_thick = smoothstep(0, SELF_SHADOW_THICKNESS, volume.thickness)
    lit = middle.lerp(lit, is_thick)
    typical = fallback.lerp(compute_mean(colors, lit), smoothstep(0, MIN_PIXEL_COUNT, weights.sum()))

    origins, normals = compute_rays(make_cell_centers(typical.device))
    points, sums = origins + normals * volume.outer[0, 0, ..., None], []
    for one in evidence:
        color, weight = one.color.sample(one.project(points)).split(3, 1)
        weight = weight * smoothstep(-0.1, 0.3, one.compute_view_cosine(points, normals)) * one.test_depth(points)
        sums.append(torch.cat([(color - typical) * weight, weight], 1))
    total, weight = torch.stack(sums).sum(0).split(3, 1)
    offsets = total / (weight + 1e-6)
    brightness = offsets.mean(1, True)
    # The chroma of deep shadow and of highlights is the light's.
    chroma = (offsets - brightness) * smoothstep(0.7, 0.2, brightness.abs())
    brightness = brightness - SHADING_FRACTION * extrapolate_chart(
        brightness, weight, SHADING_SIGMA, SHADING_SIGMA, 0.0, 0.01
    )
    brightness = brightness - compute_quantiles(brightness.flatten(), weight.flatten(), 0.5)
    limit = torch.where(brightness > 0, MAX_HIGHLIGHT, MAX_SHADOW)
    offsets = limit * (brightness / limit).tanh() + MAX_CHROMA_CHANGE * (chroma / MAX_CHROMA_CHANGE).tanh()
    mirrored = extrapolate_chart(offsets.flip(3), weight.flip(3), 0.01, 0.01, 0.0, 0.05)
    color = typical + extrapolate_chart(offsets, weight, CELL_SIZE / 2, 2 * CELL_SIZE, mirrored, 0.1)
    # Dye shows in the hair's shadows too, and a reflection does not. Thin hair has the most of that.
    dye = compute_mean(colors, shaded)
    is_dyed = smoothstep(MAX_CAST, 2 * MAX_CAST, dye[:, 1:].amax() - dye[:, :1])
    cast_limit = MAX_CAST + (1 - is_dyed) * (1 - is_thick)
    return remove_color_cast(color, cast_limit), remove_color_cast(typical, cast_limit)


def remove_color_cast(log_color: Tensor, limit: Tensor) -> Tensor:
    """Melanin is never green or blue, so up to `limit` of those is reflected foliage or sky. Dye is stronger."""
    red, green, blue = log_color.split(1, 1)
    blue = blue - (blue - red).clamp(min=0).minimum(limit)
    green = green - (green - red.lerp(blue, 0.5)).clamp(min=0).minimum(limit)
    corrected = torch.cat([red, green, blue], 1)
    return corrected + (log_color - corrected).mean(1, True)
