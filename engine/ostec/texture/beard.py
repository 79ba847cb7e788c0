"""Facial hair along the jaw. At a grazing angle the albedo network rejects it as shadow, which is smooth."""

import numpy as np
import torch
from torch import Tensor

from ..geometry.crop import OrientedCrop, crop_image
from ..head.model import HeadModel
from ..ops.arrays import smoothstep
from ..ops.color import compute_luma, encode_log
from ..ops.filters import blur_image
from ..ops.statistics import compute_mean
from ..perception.segmentation import CropMaps
from .fields import convert_to_texels
from .unwrap import PartialTexture

JAW_CENTER, JAW_SPAN, JAW_SIZE = (0, -0.04, 0.06), 0.2, 320  # meters in head space, and pixels across the crop
CONTRAST_RANGE = 0.02, 0.04  # of `_measure_isotropic_contrast`, from skin to whiskers
EVIDENCE_RANGE = 0.25, 0.55  # of the segmentation's mean probability plus the darkness under the chin, in log color
MIN_PROBABILITY, MIN_DARKNESS = 0.03, 0.1
SIGMA, MIN_WEIGHT = 0.005, 0.02  # meters over which the beard's color is continued, and where it fades out
GRAZING_FRACTION = 0.75  # of the darkening that the photo shows
CHIN_HALF_WIDTH = 0.03  # meters


def restore_beard(
    model: HeadModel, texture: PartialTexture, usable: Tensor, log_delit: Tensor, log_fill: Tensor
) -> tuple[Tensor, Tensor]:
    """Return `log_fill` with the whiskers that `log_delit` shows on `usable` texels, and the probability of a beard."""
    size, sigma = log_fill.shape[2], convert_to_texels(SIGMA, log_fill)
    atlas = model.get_atlas(size)
    zone = smoothstep(0, 1, model.get_map("beard", size)) * (1 - model.get_map("lips", size))
    weights = zone * smoothstep(0.5, 1, usable) * (texture.view_cosine > 0) * texture.is_clear
    whiskers = smoothstep(*CONTRAST_RANGE, _measure_isotropic_contrast(texture))
    # Hair that hangs beside the jaw has such contrast too, but none hangs under the chin.
    chin_y = model.mean[model.landmarks_68[8], 1]
    is_chin = (model.mean[:, 0].abs() < CHIN_HALF_WIDTH) & (model.mean[:, 1] < chin_y + 1.5 * SIGMA)
    chin = atlas.interpolate_vertex_attributes(is_chin.float()[:, None])
    darkness = compute_mean(whiskers * (log_fill - log_delit).mean(1, True), weights * chin)
    segmented = texture.view.image.facial_hair.sample(texture.pixels)
    probability = compute_mean(segmented, weights)
    # A creased shadow is dark too, so darkness counts only where the segmentation has not ruled out a beard.
    has_beard = smoothstep(*EVIDENCE_RANGE, probability + darkness * smoothstep(0, MIN_PROBABILITY, probability))

    # Only darkening counts, since the backdrop spills over the jaw's outline. Both sides share their samples.
    maps = (
        torch.cat([(log_delit - log_fill).mean(1, True).clamp(max=0), torch.ones_like(weights)], 1) * whiskers * weights
    )
    maps, weights = (blur_image(x + atlas.mirror(x), sigma) for x in (maps, weights))
    offset, amount = (has_beard * zone * maps / (weights + MIN_WEIGHT)).split(1, 1)
    # Whiskers seen edge-on look denser than they are, and greyer, since skin shows between them from the front.
    color = log_fill + GRAZING_FRACTION * offset
    return color, segmented.maximum(amount * smoothstep(0, -MIN_DARKNESS, offset))


def _measure_isotropic_contrast(texture: PartialTexture) -> Tensor:
    """Return the gradient of log luma per pixel in its weaker direction, which is 0 along an edge, at each texel."""
    crop = OrientedCrop.from_point(texture.view.buffer.camera, np.array(JAW_CENTER), JAW_SPAN)
    luma = blur_image(encode_log(compute_luma(crop_image(texture.view.image.pixels, crop, JAW_SIZE))), 0.6)
    dy, dx = torch.gradient(luma, dim=(2, 3))
    xx, yy, xy = blur_image(torch.cat([dx * dx, dy * dy, dx * dy], 1), 2.5).split(1, 1)
    smaller_eigenvalue = (xx + yy) / 2 - ((xx - yy) / 2).hypot(xy)
    return CropMaps(crop, smaller_eigenvalue.clamp(min=0).sqrt()).sample(texture.pixels)
