"""One photo's albedo. The network decides what is light, what covers the skin, and the color of unseen skin."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ..head.model import HeadModel
from ..networks.albedo import SIZE, AlbedoNetwork
from ..networks.device import autocast
from ..ops.arrays import convert_like, smoothstep
from ..ops.color import decode_log, encode_log
from ..ops.filters import blur_image, dilate_image, erode_image, inpaint_image
from ..ops.linear import normalize_channels
from ..ops.sampling import resize_image
from ..ops.statistics import compute_mean, compute_quantiles, select_quantile_band
from ..perception.segmentation import HAIR, OCCLUDER, SKIN
from .beard import restore_beard
from .fields import select_face_tile
from .samples import apply_gain
from .unwrap import PartialTexture

MIN_COSINE = 0.08  # of the texels that the network reads
COSINE_RANGE = 0.2, 0.4  # over which the photo fades in; a slanted texel is a streak
CONFIDENCE_RANGE = 0.3, 0.9
MIN_EDGE_CONTRAST = 0.04  # the local deviation of log color, below which no edge of a shadow is assumed
CRUSHED_RANGE, SHADOW_RANGE = (0.14, 0.06), (0.55, 0.4)  # of the lowest and the highest sRGB channel
FRINGE_RANGE = 0.03, 0.15  # of the forehead's fraction under hair
OPEN_EYE_RANGE = 0.003, 0.006  # meters between the lids
# Skin so far below this quantile lies in a shadow. The depth is in sRGB, since highlights add the same to any skin.
LIT_QUANTILE, SHADOW_DEPTH = 0.75, 0.2
TONE_BAND = 0.35, 0.75  # quantiles of the light on the rest, which stop short of the highlights


@dataclass(frozen=True)
class AlbedoEstimate:
    """Maps are (1, C, S, 2S). Colors are `encode_log` values, relative to `log_tone`."""

    log_delit: Tensor  # the photo without its light
    confidence: Tensor  # how far `log_delit` can be used
    log_fill: Tensor  # predicted on the face tile, whether seen or not
    hair: Tensor  # the fraction of scalp hair
    beard: Tensor  # the probability of facial hair
    log_tone: Tensor  # (1, 3, 1, 1) the mean color of the forehead and cheeks


def find_usable_texels(model: HeadModel, texture: PartialTexture) -> tuple[Tensor, Tensor]:
    """Return where the segmentation finds neither background, an object nor hanging hair, and its scalp hair there."""
    size, classes = texture.color.shape[2], texture.probabilities.split(1, 1)
    hair = (classes[HAIR] + texture.view.image.hair.sample(texture.pixels)) / 2
    fringe = smoothstep(*FRINGE_RANGE, compute_mean(hair, model.get_map("forehead", size) * texture.view_cosine))
    zone = model.get_map("hair_zone", size) - fringe * model.get_map("hairline_band", size)
    hanging = hair * (1 - zone) * (1 - model.get_map("facial_hair", size))
    covered = hanging + classes[OCCLUDER] * (1 - model.get_map("inner_face", size))
    person = classes[SKIN] + classes[HAIR] + classes[OCCLUDER]
    return (person - covered) * (texture.user_mask >= 0), hair * zone


def predict_albedo(
    model: HeadModel, texture: PartialTexture, log_gain: Tensor, network: AlbedoNetwork
) -> AlbedoEstimate:
    """`log_gain` is the illuminant's correction."""
    size, buffer, cosine = texture.color.shape[2], texture.view.buffer, texture.view_cosine
    atlas, (usable, segmented_hair) = model.get_atlas(size), find_usable_texels(model, texture)
    # A mask's white keeps what would be rejected, but does not make skin of the background or of a shirt.
    is_person = texture.probabilities[:, SKIN:].sum(1, True).maximum(smoothstep(*COSINE_RANGE, cosine - 0.5))
    is_person = texture.probabilities[:, SKIN, None].square().lerp(is_person, model.get_map("face", size))
    trusted = texture.user_mask.clamp(min=0) * is_person * texture.is_clear * model.get_map("above_collar", size)
    usable = usable.maximum(trusted)
    # The network recognizes clipped texels by their level, so a correction that darkens is applied after it.
    deferred_gain = log_gain.amax().clamp(max=0)
    color = apply_gain(texture.color, log_gain - deferred_gain).clamp(max=1)

    def reduce(maps: Tensor) -> Tensor:
        return resize_image(maps[..., :size], SIZE, SIZE)

    def enlarge(maps: Tensor) -> Tensor:
        return functional.pad(resize_image(maps, size, size), (0, size))

    inputs, mask = reduce(color), reduce((usable > 0.5) * (cosine > MIN_COSINE).float()).floor()
    normals = normalize_channels(model.get_atlas(SIZE).interpolate_vertex_attributes(buffer.normals)[..., :SIZE])
    direction = functional.normalize(convert_like(buffer.camera.position, color)[None])
    with autocast(model.device):
        output = network(inputs, mask, reduce(cosine), normals, direction, color.new_ones(1))

    log_color, log_inputs = encode_log(color), encode_log(inputs)
    light = log_inputs - output.log_delit
    # Where the network rejects a texel that the user trusts, its estimate of the light there is not valid.
    is_lit = smoothstep(0, CONFIDENCE_RANGE[0], output.confidence).maximum(1e-3 * mask)
    weights = reduce(model.get_map("face", size) * (1 - model.get_map("facial_features", size)) * cosine) * is_lit
    tone = encode_log(apply_gain(decode_log(_estimate_tone(light, weights)), deferred_gain))

    # The head tile has no prediction, so it takes the face's mean light, and the segmentation gives its confidence.
    on_face, confidence = select_face_tile(atlas), smoothstep(*CONFIDENCE_RANGE, enlarge(output.confidence))
    mean_light, light = compute_mean(light, mask), inpaint_image(light, is_lit)
    # A shadow's edge is sharper than the network's resolution, so there the light follows the photo's own detail.
    log_detail = (log_color - enlarge(log_inputs)).mean(1, True)
    light = enlarge(light) + enlarge(_regress_light(light, log_inputs)) * log_detail
    light = mean_light.lerp(light, on_face)
    segmented = smoothstep(*CONFIDENCE_RANGE, usable.square()) * texture.is_clear * model.get_map("above_collar", size)
    segmented = segmented * smoothstep(*COSINE_RANGE, cosine - COSINE_RANGE[0])
    confidence = segmented.lerp(confidence, on_face).maximum(trusted) * smoothstep(*COSINE_RANGE, cosine)
    confidence = confidence * (1 - atlas.interpolate_vertex_attributes(_find_folded_lids(model, buffer.vertices)))
    confidence = confidence.minimum(blur_image(erode_image(confidence, 1), 1))
    hair = segmented_hair.lerp(enlarge(output.hair_logit.sigmoid()), on_face)
    log_delit = log_color - light
    log_fill, beard = restore_beard(model, texture, usable, log_delit, enlarge(output.log_fill))
    is_crushed = enlarge(_find_crushed_texels(reduce(texture.color))) * (1 - model.get_map("lips", size))
    log_delit, log_fill = (x.lerp(_limit_chroma(x, tone), is_crushed) for x in (log_delit, log_fill))
    return AlbedoEstimate(log_delit, confidence, log_fill, hair, beard, tone)


def _find_crushed_texels(color: Tensor) -> Tensor:
    """Return 1 in shadows so deep that a channel of the sRGB `color` is lost, and its chroma with it."""
    low, high = blur_image(color, 2).aminmax(dim=1, keepdim=True)
    return blur_image(dilate_image(smoothstep(*CRUSHED_RANGE, low) * smoothstep(*SHADOW_RANGE, high), 3), 2)


def _limit_chroma(log_color: Tensor, log_tone: Tensor) -> Tensor:
    """Return the nearest color between grey and the skin's hue. `log_color` and the result are relative to it."""
    axis = log_tone - log_tone.mean(1, True)
    fraction = (log_color * axis).sum(1, True) / (axis.square().sum(1, True) + 1e-6)
    # Red is the channel that skin loses last.
    return log_color[:, :1] + fraction.clamp(-1, 0) * (axis - axis[:, :1])


def _regress_light(light: Tensor, log_photo: Tensor) -> Tensor:
    """Return the local slope of `light` against `log_photo`: 1 on a shadow's edge, and 0 on the skin's own marks."""
    x, y = log_photo.mean(1, True), light.mean(1, True)
    mean_x, mean_y, mean_xx, mean_xy = blur_image(torch.cat([x, y, x * x, x * y], 1), 1).split(1, 1)
    return smoothstep(0.5, 0.9, (mean_xy - mean_x * mean_y) / (mean_xx - mean_x.square() + MIN_EDGE_CONTRAST**2))


def _estimate_tone(light: Tensor, weights: Tensor) -> Tensor:
    """Return the typical value of the log `light`, which includes the skin's tone, outside shadows and highlights."""
    brightness, flat = light.mean(1).exp().flatten(), weights.flatten()
    flat = flat * (brightness > compute_quantiles(brightness, flat, LIT_QUANTILE) - SHADOW_DEPTH)
    return compute_mean(light, select_quantile_band(brightness, flat, *TONE_BAND).view_as(weights))


def measure_eye_opening(model: HeadModel, vertices: Tensor) -> Tensor:
    """Return (V,) weights that are 1 on the side of an open eye, and 0 on that of a closed one."""
    points = vertices[model.landmarks_68]
    gaps = (points[43] - points[47]).norm().where(model.mean[:, 0] >= 0, (points[37] - points[41]).norm())
    return smoothstep(*OPEN_EYE_RANGE, gaps)


def _find_folded_lids(model: HeadModel, vertices: Tensor) -> Tensor:
    """Return (V,) weights of the open lids' creases, whose few pixels a blink would stretch into streaks."""
    return model.masks["eyelid_crease"] * measure_eye_opening(model, vertices)
