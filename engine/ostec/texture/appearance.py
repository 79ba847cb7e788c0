"""All that the photos say of the person's colors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..head.model import HeadModel
from ..networks.albedo import AlbedoNetwork
from ..networks.illuminant import IlluminantNetwork
from ..ops.color import decode_log, encode_log
from ..ops.statistics import compute_mean
from .albedo import predict_albedo
from .coverage import require_visible_skin
from .interior import InteriorAppearance
from .irises import estimate_interior
from .layers import ATLAS_SIZE, TextureLayers, merge_estimates
from .samples import InteriorSamples, estimate_illuminant_gain, sample_regions
from .unwrap import PartialTexture, PosedView, detect_greyscale, unwrap_view

LOCAL_LIGHT_WEIGHT = 0.5  # the rest is the socket's own shadow, which a render has too


@dataclass(frozen=True)
class Appearance:
    photos: Sequence[PartialTexture]
    log_gains: Sequence[Tensor]  # each photo's correction of exposure and white balance, as far as it is applied
    layers: TextureLayers  # with the scalp's hair painted on
    interior: InteriorAppearance
    is_grey: bool


@torch.no_grad()
def estimate_appearance(
    model: HeadModel, views: Sequence[PosedView], albedo: AlbedoNetwork, illuminant: IlluminantNetwork, delight: float
) -> Appearance:
    """Remove the fraction `delight` of the light."""
    photos, estimates, log_gains, interiors = [unwrap_view(model, view, ATLAS_SIZE) for view in views], [], [], []
    for photo in photos:
        samples = sample_regions(model, photo.view)
        log_gain = estimate_illuminant_gain(samples, illuminant)
        estimates.append(predict_albedo(model, photo, log_gain, albedo))
        log_gains.append(delight * log_gain)
        interiors.append(samples.interior)
    require_visible_skin(model, [one.confidence for one in estimates])
    layers = merge_estimates(model, photos, estimates, 1 - delight)
    interior = estimate_interior(
        [_remove_light(model, layers, index, photos, one) for index, one in enumerate(interiors)]
    )
    return Appearance(photos, log_gains, layers, interior, all(map(detect_greyscale, photos)))


def _remove_light(
    model: HeadModel, layers: TextureLayers, index: int, photos: Sequence[PartialTexture], samples: InteriorSamples
) -> InteriorSamples:
    """Give the `samples` of photo `index` the correction that its skin got, with a local brightness."""
    face = ..., slice(0, ATLAS_SIZE, 4), slice(2, ATLAS_SIZE, 4)
    light = encode_log(photos[index].color[face]) - layers.log_observed[face]
    seen = layers.observed_weight[face] * layers.photo_weights[index][face]
    tone, eyelids, lips = (model.get_map(name, ATLAS_SIZE)[face] * seen for name in ("tone", "eyelids", "lips"))
    overall, is_left = compute_mean(light, tone), torch.arange(seen.shape[3], device=seen.device) >= seen.shape[3] // 2
    local = compute_mean((light - overall).mean(1, True), torch.cat([eyelids * is_left, eyelids * ~is_left, lips]))
    return replace(
        samples, colors=decode_log(encode_log(samples.colors) - (overall + LOCAL_LIGHT_WEIGHT * local)[..., 0])
    )
