"""Guide strands: curves from the scalp that follow the direction field through the volume."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..ops.arrays import smoothstep
from .body import BodyChart
from .chart import (
    CELL_SIZE,
    COLUMN_COUNT,
    RADIUS,
    blur_chart,
    compute_cell_areas,
    compute_normals,
    compute_rays,
    convert_from_chart,
    convert_to_chart,
    extrapolate_chart,
    make_cell_centers,
    sample_chart,
)
from .evidence import BACKGROUND_CHANNEL, SKIN_CHANNEL, HairEvidence
from .volume import HairVolume

GUIDE_COUNT, POINT_COUNT = 4000, 20
STEP, STEP_COUNT = 0.008, 48  # meters on the capsule, and their number in each direction from a seed
MIN_LENGTH, LENGTH_PER_THICKNESS = 0.008, 3.5  # meters, and its growth with the hair's thickness
MAX_GAP_COUNT = 3  # steps outside the hair
MIN_TRIMMED_HEIGHT = 0.003  # meters; a lower point is wrong only because the fitted head is
COMBED_RANGE, COMBED_LENGTH = (0.3, 0.6), 0.07  # of `HairEvidence.alignment`, and the meters that it adds
CURL_RANGE = 0.1, 0.46  # of `HairEvidence.curl`, from straight to tightly curled
WAVE_PERIODS, WAVE_RADII = (0.13, 0.02), (0.012, 0.005)  # meters, of waves and of curls
ATTRACTION_SIGMA = 0.015  # meters from which the hair draws a path that has left it


@dataclass(frozen=True)
class HairStrands:
    """N strands of K points each, in head space."""

    points: Tensor  # (N, K, 3)
    normals: Tensor  # (N, K, 3) outwards from the hair's surface
    lifts: Tensor  # (N, K, 3) to each point from the surface on which the hair lies
    colors: Tensor  # (N, K, 3) `encode_log` values
    widths: Tensor  # (N,) meters across the lock that each stands for

    def select(self, index: Tensor) -> "HairStrands":
        return HairStrands(*(getattr(self, item.name)[index] for item in fields(self)))

    def __add__(self, other: "HairStrands") -> "HairStrands":
        return HairStrands(*(torch.cat([getattr(one, item.name) for one in (self, other)]) for item in fields(self)))

    def measure_lengths(self) -> Tensor:
        return self.points.diff(dim=1).norm(dim=2).sum(1)


def draw_uniform(random: np.random.Generator, row_count: int, count: int, device: torch.device) -> Tensor:
    return torch.from_numpy(random.random((row_count, count), np.float32)).to(device)


def draw_indices(weights: Tensor, uniform: Tensor) -> Tensor:
    """Return one flat index into `weights` for each of the `uniform` numbers, in proportion to its weight."""
    totals = weights.flatten().cumsum(0)
    return torch.searchsorted(totals, uniform * totals[-1]).clamp(max=len(totals) - 1)


def resample_curves(curves: Tensor, start: Tensor, end: Tensor, count: int) -> Tensor:
    """Return `count` points of each of (N, K, C) `curves`, evenly from the fractional index `start` to `end`."""
    index = start[:, None].lerp(end[:, None], torch.linspace(0, 1, count, device=curves.device))[..., None]
    lower = index.floor().clamp(0, curves.shape[1] - 2)
    return curves.take_along_dim(lower.long(), 1).lerp(curves.take_along_dim(lower.long() + 1, 1), index - lower)


def grow_strands(
    body: BodyChart,
    volume: HairVolume,
    flow: Tensor,
    roots: Tensor,
    color: Tensor,
    curl: Tensor,
    evidence: Sequence[HairEvidence],
    random: np.random.Generator,
) -> HairStrands:
    """`roots` and `color` are maps over the chart. Tracing both ways from seeds leaves no part of the volume bare."""
    device, occupancy = flow.device, smoothstep(0.3, 0.7, volume.occupancy)
    cell, column, row, depth, before, after, edge, phase, shade = draw_uniform(random, 9, GUIDE_COUNT, device)
    index = draw_indices(occupancy * compute_cell_areas(device) * volume.outer.square(), cell)
    seeds = torch.stack([index % COLUMN_COUNT + column, index // COLUMN_COUNT + row], 1)
    paths = _trace_flow(flow, occupancy, convert_from_chart(seeds, RADIUS))
    on_hair, on_roots, thickness = sample_chart(
        torch.cat([volume.occupancy, roots, volume.outer - body.support], 1), convert_to_chart(paths)[0]
    ).unbind(2)

    hanging = (occupancy * (1 - body.regions["hair_zone"])).sum() / (body.regions["hair_prior"].sum())
    is_combed = smoothstep(*COMBED_RANGE, torch.stack([one.alignment for one in evidence]).mean())
    length = MIN_LENGTH + LENGTH_PER_THICKNESS * (1 - 0.7 * curl) * volume.thickness
    length = length + COMBED_LENGTH * is_combed + 0.4 * smoothstep(0.1, 0.6, hanging)
    steps, inside = torch.arange(paths.shape[1], device=device) - STEP_COUNT, on_hair - (0.25 + 0.5 * edge[:, None])
    # The root is the point on the scalp nearest to the expected distance upstream. A strand may bridge small gaps.
    # At a parting the path turns back, and the strand ends.
    segments = paths.diff(dim=1)
    is_reversed = functional.pad((segments[:, 1:] * segments[:, :-1]).sum(2) < 0, (0, 2))
    gap_count = ((on_hair < 0.2) + MAX_GAP_COUNT * is_reversed).where(steps < 0, 0).flip(1).cumsum(1).flip(1)
    is_connected = gap_count < MAX_GAP_COUNT
    cost = (steps + (0.2 + 0.5 * before[:, None]) * length / STEP).abs()
    cost, start = cost.where((on_roots > 0.5) & (steps <= 0) & is_connected, torch.inf).min(1)
    exits = ((inside < 0) & (steps > 0) | (steps == STEP_COUNT)).int().argmax(1, keepdim=True)
    last, first_outside = inside.gather(1, exits - 1), inside.gather(1, exits)
    end = (exits - 1 + (last / (last - first_outside + 1e-6)).clamp(0, 1))[:, 0]
    end = end.minimum(STEP_COUNT + (0.2 + 0.5 * after) * length / STEP).maximum(start + 0.4)

    pixels = convert_to_chart(resample_curves(paths, start.float(), end, POINT_COUNT))[0]
    skin, support, inner, outer, *log_color = sample_chart(
        torch.cat([body.radius, body.support, volume.inner, volume.outer, color], 1), pixels
    ).unbind(2)
    along, arc = torch.linspace(0, 1, POINT_COUNT, device=device), ((end - start) * STEP)[:, None]
    # Most strands lie in the outer layers, which they reach within about the hair's thickness from the root.
    layer = 1 - depth[:, None] ** 2 * 0.9
    rise = (
        smoothstep(-1, 1, along * arc / (0.7 * thickness.gather(1, start[:, None]) + STEP / 2).minimum(0.7 * arc)) * 2
        - 1
    )
    radii = skin.lerp(inner.lerp(outer, layer), rise)
    points = convert_from_chart(pixels, radii)
    normals = sample_chart(compute_normals(blur_chart(volume.outer, 2 * CELL_SIZE, 2 * CELL_SIZE)), pixels)

    tangents = functional.normalize(torch.gradient(points, dim=1)[0], dim=2)
    period, radius = (wave + curl * (tight - wave) for wave, tight in (WAVE_PERIODS, WAVE_RADII))
    # Neighboring strands of a wave are nearly in phase, and those of curls are not.
    phase = (phase * curl + 0.4 * (0.4 * seeds[:, 0]).sin())[:, None]
    angle = 2 * math.pi * ((along * arc + CELL_SIZE * pixels[:, :1, 1]) / period.maximum(4 * arc / POINT_COUNT) + phase)
    amplitude = smoothstep(-0.1, 0.4, curl) * rise * ((radii - skin) / 2).minimum(radius)
    points = points + amplitude[..., None] * (
        torch.linalg.cross(normals, tangents) * angle.cos()[..., None] + 0.6 * normals * angle.sin()[..., None]
    )
    colors = torch.stack(log_color, 2) + 0.16 * (shade[:, None, None] - 0.5)
    # Locks are finer near the hair's edge.
    interior = sample_chart(blur_chart(occupancy, 0.01, 0.01), pixels).mean(1)[:, 0]
    widths = (0.004 + 0.12 * arc[:, 0]).clamp(max=0.012) * (0.35 + 0.65 * smoothstep(0.55, 0.95, interior))
    strands = HairStrands(
        points, normals, compute_rays(pixels)[1] * (radii - support).clamp(min=0)[..., None], colors, widths
    )
    is_grown = cost.isfinite() & (on_hair[:, STEP_COUNT] > 0.3)
    return trim_strands(strands, evidence, is_grown)


def measure_curl(evidence: Sequence[HairEvidence]) -> Tensor:
    """Return a scalar from 0 for straight hair to 1 for tight curls."""
    straight, tight = CURL_RANGE
    return ((torch.stack([one.curl for one in evidence]).mean() - straight) / (tight - straight)).clamp(0, 1)


def trim_strands(strands: HairStrands, evidence: Sequence[HairEvidence], is_grown: Tensor) -> HairStrands:
    """Cut each strand where it would hang over a photo's background or skin. Keep the grown ones that remain."""
    points, is_wrong = strands.points, torch.zeros_like(strands.points[..., 0], dtype=torch.bool)
    for one in evidence:
        classes = one.classes.sample(one.project(points))[0]
        is_wrong |= classes[BACKGROUND_CHANNEL] + classes[SKIN_CHANNEL] * one.test_depth(points) > 0.85
    is_wrong &= strands.lifts.norm(dim=2) > MIN_TRIMMED_HEIGHT
    # Only a tip is cut, so that one wrong pixel does not bare the rest of the strand's way.
    end = POINT_COUNT - 1 - (~is_wrong).flip(1).int().argmax(1)
    table = torch.cat([points, strands.normals, strands.lifts, strands.colors], 2)
    points, normals, lifts, colors = resample_curves(table, 0.0 * end, end.float(), POINT_COUNT).split(3, 2)
    kept = (is_grown & (end > 1) & (is_wrong.float().mean(1) < 0.6)).nonzero()[:, 0]
    return HairStrands(points, functional.normalize(normals, dim=2), lifts, colors, strands.widths).select(kept)


def _trace_flow(flow: Tensor, occupancy: Tensor, seeds: Tensor) -> Tensor:
    """Return (N, 2 * STEP_COUNT + 1, 3) paths on the capsule, from upstream of (N, 3) `seeds` to downstream of them."""
    positions = convert_from_chart(make_cell_centers(flow.device), RADIUS).permute(2, 0, 1)[None]
    nearby = extrapolate_chart(positions, occupancy, ATTRACTION_SIGMA, ATTRACTION_SIGMA, positions, 1e-3)
    # Upstream, a path that leaves the hair turns back to it, as a lock on the chest passes round the jaw.
    attraction = (nearby - positions) * (1 - blur_chart(occupancy, CELL_SIZE, CELL_SIZE)) * (4 / ATTRACTION_SIGMA)
    attraction = attraction - flow * (attraction * flow).sum(1, True)
    steps = STEP * torch.cat([functional.normalize(attraction - flow), flow], 1)
    points, pixels = [seeds.expand(2, -1, -1)], convert_to_chart(seeds)[0].expand(2, -1, -1)
    for _ in range(STEP_COUNT):
        both = sample_chart(steps, pixels)
        pixels = convert_to_chart(points[-1] + torch.stack([both[0, :, :3], both[1, :, 3:]]))[0]
        points.append(convert_from_chart(pixels, RADIUS))
    upstream, downstream = torch.stack(points, 2)
    return torch.cat([upstream.flip(1), downstream[:, 1:]], 1)
