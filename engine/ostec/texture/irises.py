"""The size and color of each iris, and the colors of the sclera and the teeth."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..head.face_parts import IRIS_RADIUS
from ..ops.arrays import smoothstep
from ..ops.color import compute_luma, decode_srgb, encode_log, encode_srgb
from ..ops.statistics import compute_quantiles, select_quantile_band
from .interior import DEFAULT_IRIS, PUPIL_RADIUS, RING_RADII, SCLERA, TEETH, InteriorAppearance, make_color
from .samples import InteriorSamples

# The search for the iris, in units of the usual iris's radius.
SHIFTS_U, SHIFTS_V, RADII = (-0.36, 0.36, 13), (-0.24, 0.24, 5), (0.8, 1.2, 9)  # first, last and count
EDGE_WIDTH, SEARCH_RADIUS, SHIFT_SIGMA, RADIUS_SIGMA = 0.12, 1.6, 0.2, 0.1
PUPIL_RADII, PUPIL_SIGMA = (0.22, 0.52, 7), 0.08  # in units of the iris's own radius
INDEPENDENT_SAMPLE_COUNT = 40  # of an eye at most, which weighs its evidence against the priors
RING_WIDTH, SCLERA_RING, LID_SHADOW_HEIGHT = 0.16, (1.15, 2.0), 0.35  # in units of the iris's own radius
# Quantiles of luma. The pupil, the lashes and the shadows are darker, and the glints brighter.
IRIS_BAND, SCLERA_BAND, TEETH_BAND = (0.25, 0.65), (0.55, 0.9), (0.6, 0.92)
RED_EYE_RANGE = 0.6, 0.9  # of log red over green, which no iris reaches but a flash's reflection on the retina does
GUM_RANGE = 0.2, 0.35  # of the same, which no tooth or sclera reaches
HETEROCHROMIA_RANGE = 0.2, 0.35  # of the eyes' difference in log chroma, below which it is due to light and noise
PRIOR_SAMPLE_COUNT, WHITE_PRIOR_SAMPLE_COUNT = 1.5, 4  # the weights of the default colors
# The lids and lips shade these in a render as they do in the photo, so the albedo is brighter by these linear factors.
# Light from the skin makes the eye's shade red.
EYE_GAIN, TEETH_GAIN = (1.2, 1.34, 1.42), (1.7, 1.7, 1.65)
CORNEA_REFLECTION = 0.013  # linear; the mean of what a render adds to the iris
SCLERA_LUMA_RANGE, TEETH_LUMA_RANGE = (0.55, 0.86), (0.8, 0.92)
DARKEST_IRIS = 30, 19, 14  # sRGB bytes
MAX_IRIS_LUMA = 0.55  # more is a reflection in the cornea or in spectacles
WHITE_CHROMA_WEIGHT = 0.65  # of the photo's chroma in sclera and teeth; light from the skin tints both


def estimate_interior(samples: Sequence[InteriorSamples]) -> InteriorAppearance:
    """Combine the `samples` of all photos."""
    located = [_locate_irises(one) for one in samples]
    scores = torch.stack([score for score, _ in located]).sum(0)
    radius = _compute_posterior_mean(scores, RADII, 1, RADIUS_SIGMA)
    offsets = torch.cat([offsets for _, offsets in located], 1) / radius
    distances = offsets.norm(dim=2)
    colors, weights = torch.cat([one.colors for one in samples], 2), torch.cat([one.weights for one in samples], 1)
    eyes, eye_weights = (
        colors[:2],
        weights[:2] * smoothstep(LID_SHADOW_HEIGHT + 0.3, LID_SHADOW_HEIGHT, offsets[..., 1]),
    )
    on_sclera = eye_weights * (distances > SCLERA_RING[0]) * (distances < SCLERA_RING[1])
    return InteriorAppearance(
        _estimate_iris_colors(eyes, eye_weights, distances),
        IRIS_RADIUS * radius,
        _estimate_pupil_radius(eyes, eye_weights, distances),
        _estimate_white(eyes, on_sclera, SCLERA_BAND, EYE_GAIN, SCLERA, SCLERA_LUMA_RANGE),
        _estimate_white(colors[2:], weights[2:], TEETH_BAND, TEETH_GAIN, TEETH, TEETH_LUMA_RANGE),
    )


def _compute_luma(colors: Tensor) -> Tensor:
    """From (R, 3, N) to (R, N)."""
    return compute_luma(colors)[:, 0]


def _compute_redness(colors: Tensor) -> Tensor:
    return -encode_log(colors[:, :2]).diff(dim=1)[:, 0]


def _score_discs(values: Tensor, weights: Tensor, is_outside: Tensor) -> Tensor:
    """Return the (2, C) log likelihood that each eye's (2, N) `values` are darker inside each of (2, C, N) discs."""
    count = weights.sum(1, True) + 1e-6
    values = values - (values * weights).sum(1, True) / count
    moments = is_outside @ torch.stack([weights * values, weights], 2)
    variance = (is_outside.square() @ weights[..., None])[..., 0] - moments[..., 1].square() / count
    total = (weights * values.square()).sum(1, True)
    explained = moments[..., 0].clamp(min=0).square() / (variance * total + 1e-6)
    return -0.5 * (count / 4).clamp(max=INDEPENDENT_SAMPLE_COUNT) * (1 - explained.clamp(0, 0.98)).log()


def _compute_posterior_mean(scores: Tensor, span: tuple[float, float, int], mean: float, sigma: float) -> Tensor:
    candidates = torch.linspace(*span, device=scores.device)
    return (scores - 0.5 * ((candidates - mean) / sigma).square()).softmax(0) @ candidates


def _locate_irises(samples: InteriorSamples) -> tuple[Tensor, Tensor]:
    """Return the log likelihood of each of RADII, and the (2, N, 2) offsets of the samples from their iris's center."""
    u, v, radii = (torch.linspace(*span, device=samples.offsets.device) for span in (SHIFTS_U, SHIFTS_V, RADII))
    shifts, offsets = torch.cartesian_prod(u, v), samples.offsets
    weights, luma = samples.weights[:2] * (offsets.norm(dim=2) < SEARCH_RADIUS), _compute_luma(samples.colors[:2])
    # The pupil is no darker than the iris here, and a glint no brighter than the sclera.
    luma = luma.clamp(*compute_quantiles(luma, weights, 0.3, 0.75).split(1, 1))
    distances = (offsets[:, None] - shifts[:, None]).norm(dim=3)
    is_outside = ((distances[:, :, None] - radii[:, None]) / (2 * EDGE_WIDTH)).add_(0.5).clamp_(0, 1)
    scores = _score_discs(luma, weights, is_outside.flatten(1, 2)).unflatten(1, (len(shifts), -1))
    scores = scores - 0.5 * (shifts / SHIFT_SIGMA).square().sum(1, True)
    centers = scores.logsumexp(2).softmax(1) @ shifts
    return scores.logsumexp(1).sum(0), offsets - centers[:, None]


def _estimate_pupil_radius(colors: Tensor, weights: Tensor, distances: Tensor) -> Tensor:
    weights, luma = weights * (distances < RING_RADII[1]), _compute_luma(colors)
    luma = luma.minimum(compute_quantiles(luma, weights, 0.7))
    radii = torch.linspace(*PUPIL_RADII, device=luma.device)
    is_outside = smoothstep(-EDGE_WIDTH, EDGE_WIDTH, distances[:, None] - radii[:, None])
    return _compute_posterior_mean(
        _score_discs(luma, weights, is_outside).sum(0), PUPIL_RADII, PUPIL_RADIUS, PUPIL_SIGMA
    )


def _estimate_iris_colors(colors: Tensor, weights: Tensor, distances: Tensor) -> Tensor:
    """Return `InteriorAppearance.irises`."""
    weights = weights * smoothstep(*RED_EYE_RANGE[::-1], _compute_redness(colors))
    weights = weights[:, None] * ((distances[:, None] - distances.new_tensor(RING_RADII)[:, None]).abs() < RING_WIDTH)
    weights = select_quantile_band(_compute_luma(colors)[:, None].expand_as(weights), weights, *IRIS_BAND)
    linear = colors.new_tensor(EYE_GAIN)[:, None] * decode_srgb(colors)
    sums = (encode_srgb((linear - CORNEA_REFLECTION).maximum(0.45 * linear)) @ weights.mT)[:, :, None]
    counts = weights.sum(2)[:, None, None]

    def shrink(dims: tuple[int, ...], prior: Tensor) -> Tensor:
        return (sums.sum(dims, True) + PRIOR_SAMPLE_COUNT * prior) / (counts.sum(dims, True) + PRIOR_SAMPLE_COUNT)

    shared = shrink((0,), shrink((0, 3), make_color(DEFAULT_IRIS, colors.device)))
    own = shrink((2,), shared)
    difference = encode_log(own.mean(3)).diff(dim=0)
    irises = shared.lerp(own, smoothstep(*HETEROCHROMIA_RANGE, difference.amax() - difference.amin()))
    irises = irises.maximum(make_color(DARKEST_IRIS, colors.device))
    return irises * (MAX_IRIS_LUMA / compute_luma(irises)).clamp(max=1)


def _estimate_white(
    colors: Tensor,
    weights: Tensor,
    band: tuple[float, float],
    gain: tuple[float, float, float],
    default: tuple[int, int, int],
    luma_range: tuple[float, float],
) -> Tensor:
    """Return the (1, 3, 1, 1) albedo of sclera or teeth, from the `band` of luma in their (R, 3, N) `colors`."""
    weights = select_quantile_band(_compute_luma(colors), weights, *band)
    weights = weights * smoothstep(*GUM_RANGE[::-1], _compute_redness(colors))
    prior = make_color(default, colors.device)
    total = (
        (encode_srgb(colors.new_tensor(gain)[:, None] * decode_srgb(colors)) * weights[:, None])
        .sum((0, 2))
        .view_as(prior)
    )
    color = (total + WHITE_PRIOR_SAMPLE_COUNT * prior) / (weights.sum() + WHITE_PRIOR_SAMPLE_COUNT)
    luma = compute_luma(color)
    return luma.clamp(*luma_range) * (prior / compute_luma(prior)).lerp(color / luma, WHITE_CHROMA_WEIGHT)
