"""Progressive texture building: each view contributes where it faces the head best (OSTeC Eq. 5 and 13)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..head.model import HeadModel
from ..ops.arrays import smoothstep
from ..ops.color import encode_log
from ..ops.filters import blur_image, compute_local_mean, erode_image
from ..ops.sampling import sample_image
from ..perception.segmentation import HAIR, SKIN
from ..texture.fields import convert_to_texels
from ..texture.layers import TextureLayers
from .views import HEADLIGHT, GeneratedImage, GeneratorView

VISIBILITY_RANGE = 0.15, 0.45  # over which a view fades in
VIEW_SHARPNESS = 13  # of the softmax over the views' visibility
COVERAGE_RANGE = 0.3, 0.7  # of visibility, over which a view makes another unnecessary
MIN_UNSEEN_FRACTION = 0.02  # of the atlas, that a view must add to be projected
AGREEMENT_RANGE = 0.4, 0.8  # of the probability that a generated texel has the class, skin or hair, of the fill
STRUCTURE_SIGMA, COLOR_SIGMA = 0.006, 0.02  # meters below which a view replaces the fill, without and with its colors
STRUCTURE_LIMITS = 0.07, 0.5  # of a view's change of log color, on skin and on ears and hair


@dataclass(frozen=True)
class GeneratedLayer:
    """The views' change of `TextureLayers.log_fill`."""

    change: Tensor  # (1, 3, S, 2S)
    weight: Tensor  # (1, 1, S, 2S) how far a view has covered the texel

    def apply(self, layers: TextureLayers) -> TextureLayers:
        return replace(layers, log_fill=layers.log_fill + self.change * (1 - layers.mirrored_weight))


def compute_view_weights(views: Sequence[GeneratorView]) -> Tensor:
    """Eq. 5 with soft borders: return each view's (views, V) weight over those before it."""
    visibility = torch.stack([view.visibility for view in views])
    fades = smoothstep(*VISIBILITY_RANGE, visibility)
    scores = (VIEW_SHARPNESS * visibility).exp() * fades
    return fades * scores / (scores.cumsum(0) + 1e-6)


def select_useful_views(model: HeadModel, views: Sequence[GeneratorView], layers: TextureLayers) -> list[GeneratorView]:
    """Choose views greedily, while the next one covers enough of what no photo saw on either side."""
    atlas, visibility = model.get_atlas(layers.hair.shape[2]), torch.stack([view.visibility for view in views])
    known = atlas.average_texels_per_vertex(layers.observed_weight.maximum(layers.mirrored_weight), atlas.on_island)[0]
    unseen = ((1 - known) * atlas.vertex_texel_counts)[:, 0] * model.masks["generator"] / atlas.on_island.numel()
    coverage, gains = smoothstep(*COVERAGE_RANGE, visibility), []
    for _ in views:
        gain, index = (coverage @ unseen).max(0, keepdim=True)
        coverage = (coverage - coverage[index]).clamp(min=0)
        gains.append(torch.cat([gain, index]))
    return [views[round(index)] for gain, index in torch.stack(gains).tolist() if gain > MIN_UNSEEN_FRACTION]


def stitch_view(
    model: HeadModel,
    layers: TextureLayers,
    generated: GeneratedLayer,
    image: GeneratedImage,
    view: GeneratorView,
    view_weight: Tensor,
    structure_only: bool,
) -> GeneratedLayer:
    """Unwrap the generated `image`, keep the coarse colors of `layers`, and blend the rest into `generated`."""
    atlas, light = model.get_atlas(layers.hair.shape[2]), 1 - HEADLIGHT + HEADLIGHT * view.buffer.view_cosine.abs()
    allowed = model.masks["generator"] * smoothstep(*VISIBILITY_RANGE, view.visibility)
    # The generator draws a stranger's eyes, brows and lips, and the albedo network has this person's.
    allowed = allowed * (1 - model.masks["facial_features"] * structure_only)
    pixels = atlas.interpolate_points(image.pixels)
    light, allowed, view_weight = atlas.interpolate_vertex_attributes(
        torch.stack([light, allowed, view_weight], 1)
    ).split(1, 1)
    classes = image.probabilities.sample(pixels)
    agreement = classes[:, SKIN, None].lerp(classes[:, HAIR, None], layers.hair)
    in_frame = ((pixels / image.color.shape[2] - 0.5).abs().amax(2) < 0.5).float()
    valid = erode_image(smoothstep(*AGREEMENT_RANGE, agreement) * in_frame, 2) * allowed

    difference = encode_log(sample_image(image.color, pixels, "bicubic") / light) - layers.log_fill
    sigma = convert_to_texels(STRUCTURE_SIGMA if structure_only else COLOR_SIGMA, valid)
    if structure_only:
        difference = difference.mean(1, True)
    change = difference - compute_local_mean(difference, valid, sigma)
    if structure_only:
        low, high = STRUCTURE_LIMITS
        limit = low + (high - low) * model.get_map("ears", atlas.size).maximum(layers.hair / 4)
        change = limit * (change / limit).tanh()
    alpha = valid.minimum(blur_image(valid, 3)) * view_weight.maximum(1 - generated.weight)
    return GeneratedLayer(generated.change.lerp(change, alpha), alpha + generated.weight * (1 - alpha))
