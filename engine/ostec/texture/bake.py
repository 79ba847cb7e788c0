"""From the working atlas to the full-size maps: the photos' own detail, its mirror image, and synthesized detail."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..geometry.crop import reduce_image
from ..head.eye_meshes import TEXTURE_NAME
from ..head.layout import PARTS
from ..head.model import HeadModel
from ..ops.arrays import smoothstep
from ..ops.color import BLACK_LEVEL, compute_luma, decode_log, quantize_image
from ..ops.sampling import enlarge_rows, resize_image
from .detail import synthesize_detail_tiles
from .interior import GUMS, make_color
from .layers import TextureLayers
from .lids import restore_lids
from .materials import compute_base_roughness, derive_material_maps
from .photo_detail import DetailSource
from .relief import Relief
from .unwrap import PartialTexture

HEAD_TILE_DENSITY = 0.6  # its texels per meter, relative to the face tile's
MAX_DETAIL_GAIN = 3  # more would amplify the noise of a shadow
MIN_SEEN_WEIGHT = 0.95  # of the photos in a texel that is marked as seen
CPU_BAND_TEXELS, GPU_BAND_TEXELS = 2**17, 2**23  # baked at a time, which bounds the memory


def get_visibility_threshold(yaw: float) -> float:
    """Return the paper's t1 for a photo at `yaw` degrees."""
    return 0.6 if abs(yaw) > 30 else 0.4


def bake_textures(
    model: HeadModel,
    layers: TextureLayers,
    photos: Sequence[PartialTexture],
    size: int,
    relief: Relief,
    random: np.random.Generator | None,
) -> dict[str, Tensor]:
    """Return the uint8 maps of `face` and `head` at `size`, and the lashes'. Only `random` adds synthesized detail."""
    atlas_size = layers.hair.shape[2]
    color, eyelashes = restore_lids(model, layers, photos)
    full_size, color = -(-size // atlas_size) * atlas_size, finish_color(model, color, layers.log_skin)
    luma, sources, is_facing = compute_luma(color) + BLACK_LEVEL, [], torch.zeros_like(layers.hair)
    for photo, weight in zip(photos, layers.photo_weights, strict=True):
        gain = (luma / (compute_luma(photo.color) + BLACK_LEVEL)).clamp(max=MAX_DETAIL_GAIN)
        sources.append(DetailSource(photo, weight * layers.observed_weight * gain, full_size))
        is_facing += weight * (photo.view_cosine > get_visibility_threshold(photo.view.buffer.camera.angles[0]))
    is_seen = (layers.observed_weight > MIN_SEEN_WEIGHT) * (is_facing > 0.5) * model.get_atlas(atlas_size).on_island

    unseen = 1 - layers.observed_weight
    mirror_weight = unseen * layers.mirrored_weight
    # Independent detail adds by its variance.
    amount = (1 - layers.observed_weight.square() - mirror_weight.square()).clamp(min=0).sqrt() * unseen.sqrt()
    # Roots on the scalp have the detail of a beard.
    whiskers = layers.beard.maximum(layers.hair)
    kinds = torch.cat([1 - whiskers, whiskers], 1)
    tiles = color.new_zeros(1, 2, 2, 2)
    if random is not None:
        clean = (
            (kinds > 0.5) * is_seen * (layers.photo_weights[0] > 0.5) * (model.get_map("features", atlas_size) < 0.5)
        )
        tiles = synthesize_detail_tiles(
            sources[0].region, photos[0].pixels[:, :atlas_size], clean[..., :atlas_size], full_size, random
        )
    maps = bake_tiles(
        model, color, layers.hair, amount * kinds, tiles, size, sources, mirror_weight, is_seen, relief.height
    )
    return maps | {TEXTURE_NAME: eyelashes} | ({} if relief.wrinkles is None else {"face_wrinkles": relief.wrinkles})


def finish_color(model: HeadModel, color: Tensor, log_skin: Tensor) -> Tensor:
    """Darken the lids' margins, onto which a photo spills the sclera, color the sockets, and close the UV seams."""
    size, skin = color.shape[2], decode_log(log_skin)
    color = color.lerp(
        color.minimum(skin * model.get_map("eyelid_margin_limit", size)), model.get_map("eyelid_margin", size)
    )
    flesh = make_color(GUMS, model.device) * model.get_map("socket_brightness", size)
    flesh = flesh.lerp(skin, model.get_map("eye_sockets", size) / 2)
    return model.get_atlas(size).blend_uv_seams(color.lerp(flesh, smoothstep(0, 0.5, model.get_map("sockets", size))))


def bake_tiles(
    model: HeadModel,
    color: Tensor,
    hair: Tensor,
    detail_weights: Tensor,
    detail_tiles: Tensor,
    size: int,
    sources: Sequence[DetailSource] = (),
    mirror_weight: Tensor | None = None,
    is_seen: Tensor | None = None,
    relief: Tensor | None = None,
) -> dict[str, Tensor]:
    """Enlarge the atlas's `color` to `size`, and apply the `detail_tiles` by their `detail_weights`."""
    atlas_size, zeros, maps = color.shape[2], torch.zeros_like(hair), {}
    factor = -(-size // atlas_size)
    base = torch.cat(
        [color, zeros if mirror_weight is None else mirror_weight, detail_weights * model.get_map("skin", atlas_size)],
        1,
    )
    roughness, is_seen = compute_base_roughness(model, hair), zeros if is_seen is None else is_seen
    row_count = max(1, (CPU_BAND_TEXELS if color.is_cpu else GPU_BAND_TEXELS) // (atlas_size * factor**2))

    for index, part in enumerate(PARTS[:2]):
        columns, side = slice(index * atlas_size, (index + 1) * atlas_size), detail_tiles.shape[2]
        side = round(side * HEAD_TILE_DENSITY) if index else side
        wrapped = torch.arange(atlas_size * factor, device=model.device) % side
        detail_rows = resize_image(detail_tiles, side, side)[..., wrapped]
        image = torch.empty(1, 3, len(wrapped), len(wrapped), dtype=torch.uint8, device=model.device)
        for top in range(0, atlas_size, row_count):
            rows, texels = slice(top, min(top + row_count, atlas_size)), slice(top * factor, (top + row_count) * factor)
            detail = detail_rows.index_select(2, wrapped[texels])
            image[:, :, texels] = _bake_band(base[..., columns], sources, detail, rows, index, factor)
        heights = zeros[..., columns] if index or relief is None else relief
        normal, rough = derive_material_maps(image, color[..., columns], roughness[..., columns], heights, row_count)
        for name, full in {"color": image, "normal": normal, "roughness": rough}.items():
            maps[f"{part}_{name}"] = reduce_image(full, size, size) if size < full.shape[2] else full
        maps[f"{part}_seen"] = functional.interpolate(255 * is_seen[..., columns].byte(), size, mode="nearest-exact")
    return maps


def _bake_band(
    base: Tensor, sources: Sequence[DetailSource], detail: Tensor, rows: slice, tile_index: int, factor: int
) -> Tensor:
    color, mirror_weight, detail_weights = enlarge_rows(base, rows, factor).split([3, 1, detail.shape[1]], 1)
    color.addcmul_(color, detail_weights.mul_(detail).sum(1, True))
    fine = torch.zeros_like(color)
    for source in sources:
        source.add_detail(fine, rows, tile_index)
    return quantize_image(color.add_(fine).addcmul_(fine.flip(3), mirror_weight))
