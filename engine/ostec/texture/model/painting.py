"""From a texture model's smooth skin to all the maps of a result, with procedural detail finer than the model's."""

import numpy as np
import torch
from torch import Tensor

from ...head.eye_meshes import TEXTURE_NAME
from ...head.layout import PARTS, SKIN_VERTEX_COUNT
from ...head.model import HeadModel
from ...ops.arrays import smoothstep
from ...ops.color import BLACK_LEVEL, compute_luma, encode_log, quantize_image
from ...ops.filters import blur_image, dilate_image
from ...ops.sampling import resize_image
from ...ops.statistics import compute_mean
from ..bake import bake_tiles, finish_color
from ..detail import draw_procedural_detail
from ..interior import GUMS, InteriorAppearance, make_color, paint_interior
from ..layers import ATLAS_SIZE
from ..lids import TYPICAL_LASH_STRENGTH, paint_eyelashes
from ..noise import draw_noise
from .interface import TextureModel

PORE_CONTRAST, STRAND_CONTRAST, BRISTLE_CONTRAST = 0.018, 0.13, 0.09
BROW_RANGE, BEARD_RANGE = (0.05, 0.45), (0.1, 0.5)  # of the darkness relative to the cheeks, over which they thicken
MOTTLING_CELL_COUNTS, MOTTLING_CONTRAST = (24, 80, 250), 0.012  # across a tile, for each octave
BLEMISH_TINT = (0.7, 1.15, 1.1)  # how each color channel follows a blemish
MAX_FRECKLE_DENSITY, SHADED_FRECKLE_WEIGHT = 0.012, 0.15  # per texel of nose and cheeks, and relative to that elsewhere
FRECKLE_SIGMA = 0.9  # texels
INTERIOR_SIZE = 512


@torch.no_grad()
def paint_textures(
    head: HeadModel,
    model: TextureModel,
    latent: Tensor,
    interior: InteriorAppearance,
    size: int,
    random: np.random.Generator,
) -> dict[str, Tensor]:
    """Return the uint8 maps of all parts at `size`, and the lashes'."""
    (color, hair), atlas = model.decode_skin(latent, ATLAS_SIZE), head.get_atlas(ATLAS_SIZE)
    # A model learns only the outer skin. What it decodes on the sockets and between the islands is undefined.
    is_skin = atlas.texel_vertices.amax(2) < SKIN_VERTEX_COUNT
    color = atlas.pad_islands(color.where(is_skin, make_color(GUMS, head.device)))
    cheeks = compute_mean(color, head.get_map("cheeks", ATLAS_SIZE))
    bare = (1 - hair) * (1 - head.get_map("sockets", ATLAS_SIZE))
    darkness = 1 - (compute_luma(color) + BLACK_LEVEL) / (compute_luma(cheeks) + BLACK_LEVEL)
    brows = dilate_image(head.get_map("brows", ATLAS_SIZE), 4) * smoothstep(*BROW_RANGE, darkness)
    beard = head.get_map("beard", ATLAS_SIZE) * (1 - head.get_map("lips", ATLAS_SIZE))
    weights = torch.cat([bare, hair, bare * brows, bare * beard * smoothstep(*BEARD_RANGE, darkness)], 1)
    color = color * (1 + _draw_blemishes(head, random) * bare * color.new_tensor(BLEMISH_TINT).view(1, 3, 1, 1))

    pores, strands, bristles = draw_procedural_detail(max(size, ATLAS_SIZE), random, head.device).split(1, 1)
    pores = pores * min(1, size / 2048)  # in a smaller tile they are finer than a texel
    tiles = PORE_CONTRAST * pores, STRAND_CONTRAST * strands, STRAND_CONTRAST * strands.mT, BRISTLE_CONTRAST * bristles
    maps = bake_tiles(head, finish_color(head, color, encode_log(cheeks)), hair, weights, torch.cat(tiles, 1), size)
    maps[TEXTURE_NAME] = paint_eyelashes(cheeks.new_tensor(TYPICAL_LASH_STRENGTH), cheeks)
    parts = paint_interior(interior, min(INTERIOR_SIZE, size), random)
    return maps | {f"{part}_color": quantize_image(one) for part, one in zip(PARTS[2:], parts, strict=True)}


def _draw_blemishes(head: HeadModel, random: np.random.Generator) -> Tensor:
    """Return the relative contrast of mottling and freckles over the atlas, which also breaks the model's symmetry."""
    shape = ATLAS_SIZE, 2 * ATLAS_SIZE
    octaves = [resize_image(draw_noise(random, n, 2 * n, head.device), *shape, "bicubic") for n in MOTTLING_CELL_COUNTS]
    cheeks, nose, lips = (head.get_map(name, ATLAS_SIZE) for name in ("cheeks", "nose", "lips"))
    thresholds = cheeks.new_tensor(random.random(shape))
    density = MAX_FRECKLE_DENSITY * random.random() ** 3 * (SHADED_FRECKLE_WEIGHT + cheeks.maximum(nose)) * (1 - lips)
    freckles = (thresholds < density) * cheeks.new_tensor(random.random(shape, np.float32))
    return MOTTLING_CONTRAST * torch.stack(octaves).sum(0) - blur_image(freckles, FRECKLE_SIGMA)
