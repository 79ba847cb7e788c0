"""The direction field over the hair's shell: the photos' where they show one, and elsewhere the likeliest style's."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from ..ops.arrays import convert_like, smoothstep
from ..ops.statistics import compute_mean
from .body import BodyChart
from .chart import CELL_SIZE, RADIUS, blur_chart, compute_cell_areas, compute_rays, extrapolate_chart, make_cell_centers
from .evidence import HairEvidence
from .volume import HairVolume

CROWN_Z = -0.05  # meters: where a parting ends
# Each style flows away from a segment on top of the head, given as the (x, z) of both ends.
PARTINGS = [((x, 0.11), (0.6 * x, CROWN_Z)) for x in (-0.05, -0.035, -0.018, 0.0, 0.018, 0.035, 0.05)]
WHORL, SWEPT_BACK = ((0.0, CROWN_Z + 0.02), (0.0, CROWN_Z + 0.01)), ((-0.02, 0.16), (0.02, 0.16))
MAX_DEVIATION = 1.1  # radians from the style, within which a strand still leads back to the scalp
OBSERVATION_SIGMA = 0.007  # meters


def estimate_flow(body: BodyChart, volume: HairVolume, evidence: Sequence[HairEvidence]) -> Tensor:
    """Return a (1, 3, rows, columns) map of unit vectors along the capsule, from root to tip."""
    origins, normals = compute_rays(make_cell_centers(body.radius.device))
    styles = _make_style_fields(origins + RADIUS * normals, normals)
    points = origins + normals * volume.outer[0, 0, ..., None]
    observations = [_lift_orientation(one, points, normals) for one in evidence]
    weights = [weight * volume.occupancy[0, 0] for _, weight in observations]

    scores = torch.zeros(len(styles), device=points.device)
    for (directions, _), weight in zip(observations, weights, strict=True):
        scores += ((styles * directions).sum(3).square() * weight * compute_cell_areas(points.device)).sum((1, 2))
    # Hair that is combed forwards has the lines of hair that is swept back, but hangs over the forehead.
    forehead = body.regions["face"] * body.regions["scalp_top"] * (1 - body.regions["hair_zone"])
    has_fringe = smoothstep(0.1, 0.35, compute_mean(volume.occupancy, forehead).flatten())
    scores = (scores + 1) * torch.cat([torch.ones_like(scores[:-2]), 0.9 + 0.2 * has_fringe, 1 - 0.5 * has_fringe])
    style = styles[scores.argmax(0, keepdim=True)][0]

    across, sums, total = (
        torch.linalg.cross(normals, style),
        points.new_zeros(1, 2, *points.shape[:2]),
        torch.full_like(body.radius, 1e-6),
    )
    for (directions, _), weight in zip(observations, weights, strict=True):
        cos, sin = (directions * style).sum(2), (directions * across).sum(2)
        sums += weight * torch.stack([cos * cos - sin * sin, 2 * cos * sin])
        total = total + weight[None, None]
    neutral = points.new_tensor([1, 0]).view(1, 2, 1, 1)
    broad = extrapolate_chart(sums / total, total, 4 * OBSERVATION_SIGMA, 4 * OBSERVATION_SIGMA, neutral, 0.03)
    cos, sin = extrapolate_chart(sums / total, total, OBSERVATION_SIGMA, OBSERVATION_SIGMA, broad, 0.05)[0]
    # Across the style, either sign is as likely, so the deviation falls to zero there.
    angle = sin.atan2(cos) / 2
    angle = angle.clamp(-MAX_DEVIATION, MAX_DEVIATION) * smoothstep(torch.pi / 2, MAX_DEVIATION, angle.abs())
    angle = blur_chart(angle[None, None], CELL_SIZE, CELL_SIZE)[0, 0]
    return (style * angle.cos()[..., None] + across * angle.sin()[..., None]).permute(2, 0, 1)[None].contiguous()


def _make_style_fields(points: Tensor, normals: Tensor) -> Tensor:
    """Return the (styles, rows, columns, 3) unit directions of the PARTINGS, the WHORL and SWEPT_BACK."""
    start, end = points.new_tensor([*PARTINGS, WHORL, SWEPT_BACK])[:, :, None, None].unbind(1)
    plan = points[..., ::2]
    along = (((plan - start) * (end - start)).sum(3, True) / (end - start).square().sum(3, True)).clamp(0, 1)
    x, z = functional.normalize(plan - start.lerp(end, along), dim=3).unbind(3)
    # Gravity takes over as the surface becomes steep.
    level = normals[..., 1]
    fields = torch.stack([x * (level + 0.02), (level.square() - 1).expand_as(x) * 0.8, z * (level + 0.02)], 3)
    return functional.normalize(fields - normals * (fields * normals).sum(3, True), dim=3)


def _lift_orientation(evidence: HairEvidence, points: Tensor, normals: Tensor) -> tuple[Tensor, Tensor]:
    """Return the unit tangents at `points` that project onto the photo's orientation, and their weights."""
    cos, sin = evidence.orientation.sample(evidence.project(points))[0]
    angle, camera = sin.atan2(cos) / 2 + evidence.orientation.crop.roll, evidence.buffer.camera
    # The tangent lies in the surface, and in the plane through the camera that holds the photo's line.
    plane_normals = torch.stack([-angle.sin(), angle.cos()], 2) @ convert_like(camera.rotation[:2], points)
    weights = (
        cos.hypot(sin)
        * smoothstep(0.1, 0.5, evidence.compute_view_cosine(points, normals))
        * evidence.test_depth(points)
    )
    return functional.normalize(torch.linalg.cross(normals, plane_normals), dim=2), weights
