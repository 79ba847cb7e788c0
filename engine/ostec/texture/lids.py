"""The eyelids' color and the lashes' texture.

The albedo network fills the upper lid with a blur of skin and lashes. Here the photo's lid is split in two: the
skin's color, which a blink stretches, and the shadow of the crease, which is on a mesh that a blink hides.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from ..head.eye_meshes import CREASE_TOP, CREASE_WINDOW, LOWER_LASH_BAND, UPPER_LASH_BAND
from ..head.model import HeadModel
from ..ops.arrays import smoothstep
from ..ops.color import decode_log, encode_log, quantize_image
from ..ops.filters import blur_image, compute_local_mean, inpaint_image
from ..ops.sampling import resize_image
from ..ops.statistics import compute_mean
from .interior import load_face_texture
from .layers import ATLAS_SIZE, TextureLayers
from .unwrap import PartialTexture

MARGIN = 16  # texels around CREASE_WINDOW, which add the lower lids
(LEFT, RIGHT), (BOTTOM, TOP) = ([round(ATLAS_SIZE * x) for x in span] for span in CREASE_WINDOW)
WINDOW = ..., slice(ATLAS_SIZE - TOP - MARGIN, ATLAS_SIZE - BOTTOM + MARGIN), slice(LEFT, RIGHT)
CREASE_ROWS = slice(MARGIN, -MARGIN)
LIGHT_SIGMA, CHROMA_SIGMA = 10, 2  # texels
LASH_WIDTH = 5  # texels; a dark streak up to this wide is a lash
COSINE_RANGE = 0.05, 0.3  # over which the photo fades in
TRUST_RANGE = 0.2, 0.5  # of the photo's weight in the surrounding skin, which is low under sunglasses or hair
STRETCH_RANGE = 0.0, 0.35  # of the mask eyelid_crease
# Darkness is the mean log color below the skin's.
MAX_LID_DARKNESS = 0.16  # in the part that a blink stretches; the rest is the shadow of the open lid
SHADOW_DARKNESS, SHADOW_DENSITY = 1.3, 1.35  # of that shadow's color, and its optical depth per unit of darkness
SHADOW_TINT = 0.85, 1.03, 1.12  # how each channel follows the darkness of skin
PHOTO_CHROMA_WEIGHT = 0.25  # the rest is SHADOW_TINT's, since grey lashes are mixed into the photo's
LASH_DARKNESS_RANGE = 0.45, 1.4  # log; of the lash line relative to the skin, from faint lashes to mascara
TYPICAL_LASH_STRENGTH = 0.5
FAINT_LASH_COLOR = 0.33  # relative to the skin


def restore_lids(model: HeadModel, layers: TextureLayers, photos: Sequence[PartialTexture]) -> tuple[Tensor, Tensor]:
    """Return the composite of `layers` with the photos' lids, and the uint8 (1, 4, H, W) texture of the lashes."""
    crease, margin, limit = (
        model.get_map(name, ATLAS_SIZE)[WINDOW] for name in ("eyelid_crease", "eyelid_margin", "eyelid_margin_limit")
    )
    color, skin, observed = layers.composite(), layers.log_skin[WINDOW], layers.observed_weight[WINDOW]
    zone = (crease + margin).clamp(max=1)
    log_photo, weight = _merge_photos(layers, photos, 1 - zone)
    relative = log_photo - skin
    darkness = -relative.mean(1, True)
    chroma = blur_image(relative + darkness, CHROMA_SIGMA)
    lash_line = smoothstep(0.9, 0.6, limit) * weight
    strength = smoothstep(*LASH_DARKNESS_RANGE, compute_mean(darkness, lash_line))
    strength = torch.full_like(strength, TYPICAL_LASH_STRENGTH).lerp(strength, lash_line.sum() / (lash_line.sum() + 1))

    darkness = _suppress_streaks(darkness).lerp(darkness, observed)
    # A lid that the photo shows shut is observed, and keeps all its color.
    stretched = smoothstep(*STRETCH_RANGE, crease) * (1 - observed * (1 - margin))
    shadow = stretched * (darkness - MAX_LID_DARKNESS * (darkness / MAX_LID_DARKNESS).tanh())
    tint = color.new_tensor(SHADOW_TINT).view(1, 3, 1, 1)
    lids = (skin + shadow - darkness + chroma).lerp(
        skin + (shadow - darkness) * tint, stretched * (1 - PHOTO_CHROMA_WEIGHT)
    )
    color[WINDOW] = color[WINDOW].lerp(decode_log(lids), zone * weight)
    opacity = 1 - (-SHADOW_DENSITY * shadow.clamp(min=0) * weight).exp()
    overlay = torch.cat([decode_log(skin - SHADOW_DARKNESS * tint).clamp(min=0), opacity], 1)
    return color, paint_eyelashes(strength, compute_mean(decode_log(skin), zone), overlay[:, :, CREASE_ROWS])


def paint_eyelashes(strength: Tensor, skin: Tensor, creases: Tensor | None = None) -> Tensor:
    """Return the uint8 texture of the attachments. `strength` runs from 0 for faint lashes to 1 for mascara."""
    color, alpha = load_face_texture("eyelashes", skin.device).split(3, 1)
    size = alpha.shape[2]
    v = 1 - (torch.arange(size, device=skin.device)[:, None] + 0.5) / size
    upper, lower = ((v - first) / (last - first) for first, last in (UPPER_LASH_BAND, LOWER_LASH_BAND))
    along, is_lash = upper.where(lower > 1.05, lower), (lower > -0.05).float()
    length = 0.55 + 0.65 * strength
    opacity = (0.8 + 1.4 * strength.square()) * smoothstep(length, 0.5 * length, along)
    faint = color.maximum(FAINT_LASH_COLOR * skin)
    texture = torch.cat([color.lerp(faint, is_lash * (1 - strength)), alpha * (1 + is_lash * (opacity - 1))], 1)
    if creases is not None:
        texture[:, :, -round(CREASE_TOP * size) :] = resize_image(creases, round(CREASE_TOP * size), size)
    return quantize_image(texture)


def _merge_photos(layers: TextureLayers, photos: Sequence[PartialTexture], surround: Tensor) -> tuple[Tensor, Tensor]:
    """Return the window's log color without the light of the `surround`, and its weight. Unseen, it is mirrored."""
    sums, weights = [], []
    for photo, share in zip(photos, layers.photo_weights, strict=True):
        log_color, lit = encode_log(photo.color[WINDOW]), (layers.observed_weight * share)[WINDOW]
        light = compute_local_mean(log_color - layers.log_observed[WINDOW], lit * surround, LIGHT_SIGMA)
        trust = smoothstep(*TRUST_RANGE, compute_local_mean(lit, surround, LIGHT_SIGMA))
        weights.append(trust * (photo.user_mask[WINDOW] >= 0) * smoothstep(*COSINE_RANGE, photo.view_cosine[WINDOW]))
        sums.append(weights[-1] * (log_color - light))
    total, weight = (torch.cat(terms).sum(0, True) for terms in (sums, weights))
    missing = (1 - weight).clamp(min=0)
    total, weight = total + missing * total.flip(3), weight + missing * weight.flip(3)
    log_color, weight = total / (weight + 1e-6), weight.clamp(max=1)
    # The margin's underside is hidden from the camera, and continues the lash line.
    return inpaint_image(log_color, weight), weight.maximum(smoothstep(0.1, 0.4, blur_image(weight, 2)))


def _suppress_streaks(darkness: Tensor) -> Tensor:
    """Average along the rows, with more weight on the skin between the lashes."""
    window = (1, LASH_WIDTH), 1, (0, LASH_WIDTH // 2)
    return -functional.avg_pool2d(functional.max_pool2d(-darkness, *window).lerp(-darkness, 0.5), *window)
