"""Fills one side of the head from the other."""

from dataclasses import replace

from torch import Tensor

from ..head.model import HeadModel
from ..ops.arrays import smoothstep
from ..ops.color import decode_log, encode_log
from ..ops.filters import blur_image, dilate_image, inpaint_image
from .fields import convert_to_texels
from .layers import TextureLayers
from .unwrap import PartialTexture, compute_segmentation_validity

STRUCTURE_SIGMA = 0.0015  # meters; coarser color is the albedo network's
SYMMETRY_WEIGHT = 0.8  # below 1, as the two sides' fine structure is only similar
MARK_RANGE, MIN_CONTRAST = (2, 3), 0.005  # a mark's contrast relative to its surroundings', and the floor of theirs


def fill_by_mirroring(model: HeadModel, texture: PartialTexture) -> Tensor:
    """Return the photo's color over the whole atlas, with its light. The mirror image is matched at their overlap."""
    atlas, log_color = model.get_atlas(texture.color.shape[2]), encode_log(texture.color)
    weights = smoothstep(0.2, 0.5, texture.view_cosine) * compute_segmentation_validity(model, texture)
    mirrored, mirrored_weights = atlas.mirror(log_color), atlas.mirror(weights)
    mirrored = mirrored + inpaint_image(log_color - mirrored, weights * mirrored_weights)
    total = weights.maximum(mirrored_weights)
    return decode_log(inpaint_image(mirrored.lerp(log_color, weights / (total + 1e-6)), total))


def mirror_structure(model: HeadModel, layers: TextureLayers) -> TextureLayers:
    """Give the fill the fine structure of the observed other side. Its colors stay, and so do isolated marks."""
    atlas, weight = model.get_atlas(layers.hair.shape[2]), layers.observed_weight
    sigma = convert_to_texels(STRUCTURE_SIGMA, weight)
    composite = layers.log_fill.lerp(layers.log_observed, weight)
    structure = composite - blur_image(composite, sigma)
    contrast = blur_image(structure.abs().mean(1, True), 1)
    is_mark = smoothstep(*MARK_RANGE, contrast / (blur_image(contrast, 6 * sigma) + MIN_CONTRAST))
    is_mark = blur_image(dilate_image(is_mark * (1 - model.get_map("features", atlas.size)), round(sigma)), 1)
    mirrored_weight = SYMMETRY_WEIGHT * atlas.mirror(weight * (1 - is_mark)) * model.get_map("skin", atlas.size)
    own = layers.log_fill - blur_image(layers.log_fill, sigma)
    log_fill = layers.log_fill + mirrored_weight * (atlas.mirror(structure) - own)
    return replace(layers, log_fill=log_fill, mirrored_weight=mirrored_weight)
