"""The hair's volume as a shell over the chart: it follows each photo's outline and hairline, and continues behind."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..ops.arrays import smoothstep
from ..ops.statistics import compute_mean, compute_quantiles
from .body import FRONT_Y, BodyChart
from .chart import (
    CELL_SIZE,
    RADIUS,
    ROW_COUNT,
    blur_chart,
    compute_azimuths,
    compute_cell_areas,
    compute_rays,
    extrapolate_chart,
    make_cell_centers,
)
from .evidence import SKIN_CHANNEL, HairEvidence

STEP, STEP_COUNT = 0.003, 44  # meters, and their number, along each cell's ray
RIM_SIGMA = 0.12  # of the view cosine, within which a ray lies on the silhouette
MIN_THICKNESS, COVERED_THICKNESS = 0.0015, 0.006  # meters: the least, and that of hair which no photo shows
MAX_UNSEEN_THICKNESS = 1.7  # relative to the typical one
HAIRLINE_SIGMA = 0.012  # meters
HAT_RANGE = 0.05, 0.15  # of the whole scalp, of which a photo shows about a quarter
# Degrees from the face, and meters in head space: the neck behind an ear, and the edge and the top of a ponytail.
NAPE_AZIMUTHS, NAPE_Y, MIN_NAPE_CELL_COUNT = (90, 115), (-0.06, -0.02), 6
TAIL_AZIMUTHS, TAIL_Y = (154, 164), (0.01, -0.02)
MIN_SCALP_FRACTION = 0.1  # less hair is an error of the segmentation
MIRROR_WEIGHT = 0.3  # of a cell's evidence for the other side


@dataclass(frozen=True)
class HairVolume:
    """Maps are (1, 1, rows, columns)."""

    occupancy: Tensor  # 1 where there is hair
    inner: Tensor  # the radii between which it lies
    outer: Tensor
    thickness: Tensor  # the typical one on the scalp, in meters

    def measure_area(self) -> Tensor:
        """Return the square meters of the outer surface."""
        sides = CELL_SIZE * self.outer / RADIUS
        return (self.occupancy * compute_cell_areas(sides.device) * sides.square()).sum()


@dataclass(frozen=True)
class RayMeasurements:
    """One photo's view of the rays through the cells. Distances are in meters from the support."""

    hair: Tensor  # its probability at the cell
    weight: Tensor  # of that
    covered: Tensor  # the probability that the cell faces the camera behind a hat or a scarf
    rim_weight: Tensor  # of the next two, which are exact only on the silhouette
    first_hair: Tensor
    last_hair: Tensor
    limit: Tensor  # beyond it, hair would cover the background or visible skin


def measure_rays(body: BodyChart, evidence: HairEvidence) -> RayMeasurements:
    origins, directions = compute_rays(make_cell_centers(body.radius.device))
    distances = STEP * (torch.arange(STEP_COUNT, device=origins.device) + 0.5)
    points = origins + directions * (body.support[0] + distances[:, None, None])[..., None]
    samples = evidence.classes.sample(evidence.project(points).flatten(0, 1))[0].unflatten(1, (STEP_COUNT, -1))
    hair, background, skin, occluder, in_frame = samples
    view_cosine, is_visible = (
        evidence.compute_view_cosine(points[0], directions),
        evidence.test_depth(points[0]).float(),
    )

    def accumulate(values: Tensor) -> Tensor:
        """The running maximum along the rays. A loop is several times faster than `cummax` on the CPU."""
        rows = [values[0]]
        for row in values[1:]:
            rows.append(rows[-1].maximum(row))
        return torch.stack(rows)

    before_last = accumulate(hair.flip(0))
    any_hair, last_hair = before_last[-1], STEP * before_last.sum(0)
    first_hair = STEP * (any_hair - accumulate(hair)).sum(0) * is_visible
    is_free = 1 - accumulate(background.maximum(skin * smoothstep(0, 0.3, view_cosine) * is_visible * hair[0]))
    limit = STEP * is_free.sum(0)
    azimuth = compute_azimuths(points.device)
    rim = (-0.5 * (view_cosine / RIM_SIGMA).square()).exp()
    # In a turned head's photo, the hair beyond the face hangs at the far side of the head, not in front of it.
    is_beside_face = 1 - smoothstep(*FRONT_Y, points[0, ..., 1])
    far_side = (-0.5 * ((directions[..., 2] - RIM_SIGMA) / RIM_SIGMA).square()).exp() * smoothstep(
        -0.8, -0.6, view_cosine
    )
    is_forward = smoothstep(RIM_SIGMA, 3 * RIM_SIGMA, directions[..., 2])
    rim = rim.lerp((rim * (1 - is_forward)).maximum(far_side * (view_cosine < 0)), is_beside_face)
    limit = (
        limit.maximum(last_hair * smoothstep(2 * RIM_SIGMA, RIM_SIGMA, view_cosine)) + STEP * STEP_COUNT * is_free[-1]
    )

    # A hat hides the scalp's hair, and clothes hide what hangs behind them. Background is seen from either side.
    is_scalp, is_front = body.regions["hair_zone"][0, 0], smoothstep(-0.1, 0.1, view_cosine)
    hidden = occluder[0] * is_scalp.maximum(1 - is_front)
    # Background on the scalp means that the fitted skull is too large there, not that it is bald.
    hidden = hidden + background[0] * body.regions["roots"][0, 0]
    weight = is_visible * in_frame[0] * (1 - hidden) * (is_front + (1 - is_front) * (background[0] + 0.3 * hair[0]))
    # Where the frame cuts the hair off, its thickness is only a lower bound.
    is_cut = smoothstep(0.3, 0.7, (hair[:-2] * (1 - in_frame[2:])).amax(0))
    rim_weight = rim * in_frame[0] * (1 - is_scalp * occluder[: STEP_COUNT // 4].amax(0))
    any_hair = smoothstep(0.2, 0.6, any_hair)
    # At a grazing angle, a pixel's error moves the hairline by centimeters, so only hair of some thickness counts.
    is_sensitive = body.regions["roots"][0, 0].maximum(body.regions["face"][0, 0] * (azimuth < 60))
    weight = weight * (1 - is_sensitive * smoothstep(4 * RIM_SIGMA, 2 * RIM_SIGMA, view_cosine))
    is_exposed = body.regions["face"][0, 0].maximum(body.regions["ears"][0, 0])
    outline_weight = rim_weight * any_hair * smoothstep(STEP / 2, 2 * STEP, last_hair) * (1 - is_exposed)
    found = hair[0].lerp(any_hair, rim * (1 - is_exposed))
    weight, rim_weight = weight.maximum(outline_weight), rim_weight * any_hair * (1 - 0.9 * is_cut)

    # A ponytail hangs in the plane of symmetry, where a profile measures it.
    is_tail = _detect_tied_hair(evidence, origins + directions * body.radius[0, 0, ..., None], directions)
    is_tail = is_tail * smoothstep(90, 110, azimuth) * smoothstep(*TAIL_Y, points[0, ..., 1])
    on_tail = any_hair * smoothstep(*TAIL_AZIMUTHS, azimuth)
    found, weight = found.lerp(on_tail, is_tail * (1 - is_scalp)), weight.maximum(is_tail * (1 - is_scalp))
    rim_weight = rim_weight.lerp(on_tail, is_tail)
    maps = found, weight, occluder[0] * is_visible * is_front, rim_weight, first_hair, last_hair, limit
    return RayMeasurements(*(one[None, None] for one in maps))


def _detect_tied_hair(evidence: HairEvidence, points: Tensor, directions: Tensor) -> Tensor:
    """Return 1 if the skin's `points` are bare behind an ear, where loose hair would hang."""
    azimuth, y = compute_azimuths(points.device), points[..., 1]
    is_nape = (azimuth > NAPE_AZIMUTHS[0]) & (azimuth < NAPE_AZIMUTHS[1]) & (y > NAPE_Y[0]) & (y < NAPE_Y[1])
    weights = (
        is_nape * smoothstep(0.75, 0.85, evidence.compute_view_cosine(points, directions)) * evidence.test_depth(points)
    )
    skin = evidence.classes.sample(evidence.project(points))[0, SKIN_CHANNEL]
    return smoothstep(0.4, 0.7, (skin * weights).sum() / (weights.sum() + MIN_NAPE_CELL_COUNT))


def build_volume(body: BodyChart, evidence: Sequence[HairEvidence], curl: Tensor) -> HairVolume:
    rays = [measure_rays(body, one) for one in evidence]

    def combine(name: str, weight_name: str) -> tuple[Tensor, Tensor]:
        """Return the mean over the photos and their mirror images, and its weight."""
        weight = torch.stack([getattr(one, weight_name) for one in rays]).sum(0)
        total = torch.stack([getattr(one, name) * getattr(one, weight_name) for one in rays]).sum(0)
        mirrored = MIRROR_WEIGHT * (1 - weight).clamp(min=0) ** 2
        weight, total = weight + mirrored * weight.flip(3), total + mirrored * total.flip(3)
        return total / (weight + 1e-6), weight

    occupancy = _extrapolate_occupancy(body, *combine("hair", "weight"), torch.stack([x.covered for x in rays]).amin(0))
    (first_hair, _), (last_hair, rim_weight) = combine("first_hair", "rim_weight"), combine("last_hair", "rim_weight")
    # What stands out behind, as a bun does, is narrow, and says nothing about the rest.
    is_behind = smoothstep(126, 162, compute_azimuths(occupancy.device))
    on_scalp = rim_weight * (1 - is_behind) * body.regions["hair_prior"] * compute_cell_areas(occupancy.device)
    values, weights = (
        torch.cat([x.flatten(), x.new_full((1,), default)])
        for x, default in ((last_hair, COVERED_THICKNESS), (on_scalp, 3))
    )
    typical = compute_quantiles(values, weights, 0.45)[0]

    # A silhouette says much about the hair beside it.
    distances, priors = torch.cat([first_hair, last_hair], 1), torch.stack([0 * typical, typical]).view(1, 2, 1, 1)
    wide = extrapolate_chart(distances, rim_weight * (1 - is_behind), 0.045, 2 * CELL_SIZE, priors, 0.004)
    # Long hair spreads sideways over the shoulders, but not as far in front of them or behind.
    wide = wide.minimum(priors.clamp(min=COVERED_THICKNESS) * MAX_UNSEEN_THICKNESS)
    # Straight hair that leaves the ears bare is tied back or short, so it lies close to the sides.
    is_close = smoothstep(0.5, 0.2, compute_mean(occupancy, body.regions["ears"])) * (1 - curl)
    is_side = smoothstep(0.3, 0.8, compute_rays(make_cell_centers(wide.device))[1][..., 0].abs())
    wide = wide.lerp(wide.clamp(max=2 * COVERED_THICKNESS), is_close * is_side)
    first_hair, last_hair = extrapolate_chart(distances, rim_weight, 0.016, CELL_SIZE / 2, wide, 0.03).split(1, 1)
    limit = torch.stack([(body.front - body.support).clamp(min=COVERED_THICKNESS), *(x.limit for x in rays)]).amin(0)
    # Hair thins out towards the hairline, except where a silhouette has measured it.
    taper = smoothstep(0.2, 1, blur_chart(occupancy, HAIRLINE_SIGMA, HAIRLINE_SIGMA)) ** 2
    taper = taper.maximum(1 - body.regions["hair_zone"]).maximum(
        smoothstep(0, 0.3, blur_chart(rim_weight, 0.01, CELL_SIZE))
    )
    limit = limit.minimum(last_hair * taper)
    thickness = blur_chart(limit, 2 * CELL_SIZE, CELL_SIZE).minimum(limit + STEP / 2).clamp(min=MIN_THICKNESS)
    gap = first_hair.minimum(0.8 * thickness) * (1 - body.regions["hair_zone"])
    return HairVolume(occupancy, body.support + gap, body.support + thickness, typical)


def _extrapolate_occupancy(body: BodyChart, hair: Tensor, weight: Tensor, covered: Tensor) -> Tensor:
    """Unseen scalp follows the seen scalp, whose top goes bald by itself. Unseen length follows the sides' length."""
    regions, areas = body.regions, compute_cell_areas(hair.device)
    scalp, top = regions["hair_prior"], regions["scalp_top"]
    has_hat = smoothstep(*HAT_RANGE, compute_mean(covered, scalp * areas))
    levels = [torch.ones_like(has_hat)]
    for zone in (scalp**4 * (1 - top), top * regions["scalp_middle"]):
        # Sides that no photo shows have hair, and an unseen top is as the sides are.
        fraction = ((hair * weight * zone * areas).sum() + 3 * levels[-1]) / ((weight * zone * areas).sum() + 3)
        levels.append(smoothstep(0.1, 0.5, fraction).maximum(has_hat))
    is_back = smoothstep(70, 100, compute_azimuths(hair.device)) * (1 - regions["ears"])
    length = extrapolate_chart(hair, weight * is_back, 0.06, CELL_SIZE, 0.0, 0.004) * is_back
    prior = (scalp * levels[1].lerp(levels[2], top)).maximum(smoothstep(0.3, 0.7, length) * (1 - top * (1 - levels[1])))
    occupancy = extrapolate_chart(hair, weight.clamp(max=1), CELL_SIZE / 2, CELL_SIZE / 2, prior, 0.08)
    # Where the forehead is the outline, the hair beyond it leaves a narrow streak on it.
    is_wide = smoothstep(0.45, 0.7, blur_chart(occupancy, 3 * CELL_SIZE, CELL_SIZE / 2))
    is_forehead = smoothstep(60, 45, compute_azimuths(hair.device)) * smoothstep(
        0, 0.3, blur_chart(top, CELL_SIZE, 0.02)
    )
    occupancy = occupancy.lerp(occupancy.minimum(is_wide), is_forehead * (1 - scalp))
    # Longer hair ends with the chart, past which a strand would never leave the volume.
    occupancy = occupancy * smoothstep(ROW_COUNT - 1, ROW_COUNT - 12, make_cell_centers(hair.device)[..., 1])
    return occupancy * (compute_mean(occupancy, scalp * areas) > MIN_SCALP_FRACTION)
