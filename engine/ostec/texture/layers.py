"""The skin's texture at the working resolution: the photos over the albedo network's fill, continued over the head."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..head.model import HeadModel
from ..ops.arrays import smoothstep
from ..ops.color import decode_log, encode_log
from ..ops.filters import blur_image, compute_local_mean, inpaint_image
from ..ops.statistics import compute_mean
from .albedo import AlbedoEstimate
from .fields import convert_to_texels, extrapolate_map, extrapolate_vertex_values, select_face_tile
from .unwrap import PartialTexture

ATLAS_SIZE = 512  # about twice the generator's pixels per meter
MERGE_SHARPNESS, MERGE_BLUR = 12, 0.003  # of the softmax over the photos' view cosines, and its blur in meters
FIRST_PHOTO_PRIORITY = 1.3  # its expression is the head's
HEAD_SHADING_SIGMA = 0.005  # meters; on the head tile, a coarser difference from the fill counts as light
HAIRLINE_RANGE = 0.15, 0.85  # of the hair fraction, over which skin gives way to hair


@dataclass(frozen=True)
class TextureLayers:
    """Maps are (1, C, S, 2S), and colors are `encode_log` values."""

    log_observed: Tensor  # from the photos
    observed_weight: Tensor
    log_fill: Tensor  # under it, without gaps
    hair: Tensor  # the fraction of scalp hair
    log_skin: Tensor  # smooth: the skin's color, continued under the hair
    mirrored_weight: Tensor  # how much of the fill's detail comes from the other side
    beard: Tensor  # the probability of facial hair
    photo_weights: Sequence[Tensor] = ()  # each photo's fraction of `log_observed`

    def composite(self) -> Tensor:
        """Return the sRGB color."""
        return decode_log(self.log_fill.lerp(self.log_observed, self.observed_weight))


def merge_estimates(
    model: HeadModel, textures: Sequence[PartialTexture], estimates: Sequence[AlbedoEstimate], kept_light: float
) -> TextureLayers:
    """Take each texel from the photos that face it best. Keep the fraction `kept_light` of the first one's light."""
    first, on_face = estimates[0], select_face_tile(model.get_atlas(ATLAS_SIZE))
    confidences = torch.cat([one.confidence for one in estimates])
    weights = fill_weights = torch.ones_like(confidences)
    if len(estimates) > 1:
        scores = blur_image(
            confidences * torch.cat([one.view_cosine for one in textures]), convert_to_texels(MERGE_BLUR, weights)
        )
        scores[0] *= FIRST_PHOTO_PRIORITY
        weights = (MERGE_SHARPNESS * scores + (confidences + 1e-6).log()).softmax(0)
        fill_weights = (MERGE_SHARPNESS * blur_image(scores, ATLAS_SIZE / 16)).softmax(0)

    def merge(name: str, weights: Tensor) -> Tensor:
        return torch.stack([getattr(one, name) * weight for one, weight in zip(estimates, weights, strict=True)]).sum(0)

    tone_weights = compute_mean(confidences, model.get_map("tone", ATLAS_SIZE)).square() + 1e-6
    tone, observed_weight = merge("log_tone", tone_weights / tone_weights.sum()), (weights * confidences).sum(0, True)
    log_observed, log_fill = merge("log_delit", weights) + tone, merge("log_fill", fill_weights) + tone
    hair = merge("hair", weights.lerp(fill_weights, on_face))
    is_predicted = on_face * model.get_map("albedo_fill", ATLAS_SIZE)
    known, log_color = (
        observed_weight.maximum(is_predicted),
        log_fill.lerp(log_observed, observed_weight.maximum(1 - on_face)),
    )
    # Skin on the head tile still has its shading, so only the face tile's is continued.
    log_skin, log_base, base_hair = continue_over_head(model, log_color, hair, known, on_face)
    log_fill, hair = log_base.lerp(log_fill, is_predicted), base_hair.lerp(hair, known)
    residual = (log_observed - log_base)[..., ATLAS_SIZE:]
    shading = compute_local_mean(
        residual, observed_weight[..., ATLAS_SIZE:], convert_to_texels(HEAD_SHADING_SIGMA, hair)
    )
    log_observed[..., ATLAS_SIZE:] -= shading
    if kept_light:
        light = encode_log(textures[0].color) - log_observed
        # The face's edge is its darkest part, so it has little weight in the light beyond it.
        photo_weight = first.confidence * weights[:1] * textures[0].view_cosine ** 4
        smooth_light = kept_light * extrapolate_map(model, light, photo_weight)
        log_observed = log_observed + smooth_light.lerp(kept_light * light, weights[:1])
        log_fill, log_skin = log_fill + smooth_light, log_skin + smooth_light
    beard = _merge_beards(model, torch.cat([one.beard for one in estimates]), weights * confidences)
    return TextureLayers(
        log_observed, observed_weight, log_fill, hair, log_skin, torch.zeros_like(hair), beard, weights.split(1)
    )


def _merge_beards(model: HeadModel, found: Tensor, weights: Tensor) -> Tensor:
    """Return the facial hair `found` in each photo, under `weights`. Unseen, it is mirrored, then extrapolated."""
    atlas, zone = (
        model.get_atlas(ATLAS_SIZE),
        model.get_map("beard", ATLAS_SIZE) * (1 - model.get_map("lips", ATLAS_SIZE)),
    )
    found, total = (x + atlas.mirror(x) for x in ((zone * weights * found).sum(0, True), (zone * weights).sum(0, True)))
    return smoothstep(0, 0.5, zone) * inpaint_image(found / (total + 1e-6), total.clamp(max=1))


def continue_over_head(
    model: HeadModel, log_color: Tensor, hair: Tensor, known: Tensor, known_skin: Tensor | float = 1.0
) -> tuple[Tensor, Tensor, Tensor]:
    """Extrapolate from the `known` texels. Return smooth maps: skin color, color with hair, and hair fraction."""
    atlas, masks = model.get_atlas(log_color.shape[2]), model.masks
    is_hair = smoothstep(0.5, 1, hair)
    skin, on_skin = atlas.average_texels_per_vertex(
        log_color, known * known_skin * smoothstep(HAIRLINE_RANGE[0], 0, hair)
    )
    hair_color, on_hair = atlas.average_texels_per_vertex(log_color, known * is_hair)
    fraction, on_known = atlas.average_texels_per_vertex(hair, known)

    def average(values: Tensor, weights: Tensor) -> Tensor:
        weights = weights * atlas.vertex_texel_counts
        return (values * weights).sum(0, True) / (weights.sum() + 1e-6)

    # The top of the scalp goes bald independently of its sides.
    top, scalp = masks["scalp_top"][:, None], masks["hair_prior"][:, None]
    levels = [
        smoothstep(0, 0.5, average(fraction, on_known * scalp * zone))
        for zone in (1 - top, top * masks["scalp_middle"][:, None])
    ]
    tone = average(skin, on_skin * masks["tone"][:, None])
    priors = [
        tone.expand_as(skin),
        average(hair_color - tone, on_hair).add(tone).expand_as(skin),
        scalp * levels[0].lerp(levels[1], top),
    ]
    weights = torch.cat(
        [on_skin.expand_as(skin) * (1 - masks["features"][:, None]), on_hair.expand_as(skin), on_known], 1
    )
    fields = extrapolate_vertex_values(model, torch.cat([skin, hair_color, fraction], 1), weights, torch.cat(priors, 1))
    fields[:, 6] *= 1 - masks["behind_ears"]
    log_skin, log_hair, hair = atlas.interpolate_vertex_attributes(fields).split(3, 1)
    hair = smoothstep(*HAIRLINE_RANGE, hair)
    return log_skin, log_skin.lerp(log_hair, hair), hair
