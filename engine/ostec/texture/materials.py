"""Normal and roughness maps, from the relief, the color and the position on the head."""

import torch
from torch import Tensor

from ..head.layout import TILE_METERS
from ..head.model import HeadModel
from ..ops.arrays import smoothstep
from ..ops.color import compute_luma, quantize_image
from ..ops.filters import blur_image, compute_gradients
from ..ops.sampling import enlarge_rows

RELIEF = 1 / 1500  # tile sides of depth for each unit of relative darkness
MAX_PIT_WIDTH = 1 / 300  # tile sides; a wider dark patch is pigment
MAX_SLOPE = 0.6
LUMA_OFFSET = 20  # bytes, which limit the noise of dark texels
HAIR_ROUGHNESS, PIT_ROUGHNESS = 0.72, 0.4


def compute_base_roughness(model: HeadModel, hair: Tensor) -> Tensor:
    skin = model.get_map("roughness", hair.shape[2])
    # The back of the mouth is matte, as a renderer without occlusion would show its reflection.
    throat = smoothstep(0.8, 0.4, model.get_map("socket_brightness", hair.shape[2]))
    return skin.maximum(throat) + hair * (HAIR_ROUGHNESS - skin)


def derive_material_maps(
    color: Tensor, coarse_color: Tensor, base_roughness: Tensor, relief: Tensor, row_count: int
) -> tuple[Tensor, Tensor]:
    """Return the uint8 normal and roughness maps of a uint8 `color` tile, in which dark is deep.

    The other maps are the atlas's, of which `row_count` rows are worked on at a time. `relief` is in meters.
    """
    size, atlas_size = color.shape[2], relief.shape[2]
    factor, scale = size // atlas_size, size * RELIEF
    mean = blur_image(255 * compute_luma(coarse_color) + LUMA_OFFSET, atlas_size * MAX_PIT_WIDTH)
    # The normal leans away from where the height rises, and v runs up the image.
    across, down = compute_gradients(relief * (atlas_size / TILE_METERS))
    coarse = torch.cat([1 / mean, -across, down, base_roughness + PIT_ROUGHNESS], 1)
    normal, roughness = torch.empty_like(color), torch.empty_like(color[:, :1])
    for top in range(0, atlas_size, row_count):
        rows = slice(max(top - 1, 0), min(top + row_count + 1, atlas_size))  # with a margin for the gradient
        inverse_mean, x, y, base = enlarge_rows(coarse, rows, factor).split(1, 1)
        height = (
            compute_luma(color[:, :, rows.start * factor : rows.stop * factor]).add_(LUMA_OFFSET).mul_(inverse_mean)
        )
        across, down = compute_gradients(height)
        x, y = (
            x.sub_(across, alpha=scale).clamp_(-MAX_SLOPE, MAX_SLOPE),
            y.add_(down, alpha=scale).clamp_(-MAX_SLOPE, MAX_SLOPE),
        )
        z = x.square().addcmul_(y, y).neg_().add_(1).sqrt_()
        inner = slice((top - rows.start) * factor, (top - rows.start + row_count) * factor)
        texels = slice(top * factor, (top + row_count) * factor)
        for channel, axis in enumerate((x, y, z)):
            normal[:, channel, texels] = axis[:, 0, inner].mul_(255 / 2).add_(128).short()
        roughness[:, :, texels] = quantize_image(base.sub_(height, alpha=PIT_ROUGHNESS)[:, :, inner])
    return normal, roughness
