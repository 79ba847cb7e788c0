"""What analysis by synthesis renders with: the albedo of the photos themselves, or a texture model."""

import numpy as np
import torch
from torch import Tensor

from ..head.model import HeadModel
from ..ops.sampling import resize_image
from ..texture.appearance import Appearance
from ..texture.bake import finish_color
from ..texture.interior import paint_default_interior, paint_interior
from ..texture.model.interface import TextureModel
from .synthesis import TextureSource

TEXTURE_SIZE = 256  # about one texel for each pixel of a render


def make_photo_texture(model: HeadModel, appearance: Appearance) -> TextureSource:
    layers, atlas = appearance.layers, model.get_atlas(TEXTURE_SIZE)

    skin = finish_color(model, _resize_tiles(layers.composite()), _resize_tiles(layers.log_skin))
    interior = paint_interior(appearance.interior, TEXTURE_SIZE, np.random.default_rng(0))
    texture = torch.cat([skin, *map(_resize_tiles, interior)], 3)
    is_bare = layers.observed_weight * (1 - layers.hair.maximum(layers.beard))
    trust = atlas.average_texels_per_vertex(_resize_tiles(is_bare), atlas.on_island)[0][:, 0] * model.regions["face"]
    return TextureSource(lambda _: texture, 0, trust)


def make_model_texture(model: HeadModel, textures: TextureModel) -> TextureSource:
    interior = torch.cat([*map(_resize_tiles, paint_default_interior(model.device))], 3)

    def decode(latent: Tensor) -> Tensor:
        face = _resize_tiles(textures.decode_face(latent))
        return torch.cat([face, face.detach().mean((2, 3), True).expand_as(face), interior], 3)

    on_face_tile = model.masks["skin"] * (model.vertex_uvs[:, 0] < 1)
    return TextureSource(decode, textures.rank, on_face_tile)


def _resize_tiles(maps: Tensor) -> Tensor:
    return resize_image(maps, TEXTURE_SIZE, TEXTURE_SIZE * maps.shape[3] // maps.shape[2])
