"""Coordinates around the head: a capsule, whose cap covers the skull and whose cylinder reaches the chest.

A point has an azimuth from the face, an arc length down from the top, and a radius from the capsule's axis. Maps over
the chart are (1, C, ROW_COUNT, COLUMN_COUNT), with the face in the middle column.
"""

import math
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from ..ops.sampling import make_pixel_grid, sample_image

CENTER = (0.0, 0.045, 0.005)  # of the cap, in head space
RADIUS = 0.1  # meters, at which arc lengths are measured
CELL_SIZE = 0.004  # meters down the capsule
ROW_COUNT, COLUMN_COUNT = 128, 160
CAP_ROW_COUNT = math.ceil(RADIUS * math.pi / 2 / CELL_SIZE)


def convert_to_chart(points: Tensor) -> tuple[Tensor, Tensor]:
    """Map (..., 3) head-space points to (..., 2) chart pixels and (...) radii."""
    x, y, z = (axis - center for axis, center in zip(points.unbind(-1), CENTER, strict=True))
    horizontal, above = x.hypot(z), y.clamp(min=0)
    arc_length = RADIUS * horizontal.atan2(above) + above - y
    column = (x.atan2(z) / (2 * math.pi) + 0.5) * COLUMN_COUNT
    return torch.stack([column, arc_length / CELL_SIZE], -1), horizontal.hypot(above)


def compute_rays(pixels: Tensor) -> tuple[Tensor, Tensor]:
    """Return the (..., 3) point on the axis and the unit outward direction of each of (..., 2) chart `pixels`."""
    azimuth, arc_length = (pixels[..., 0] / COLUMN_COUNT - 0.5) * (2 * math.pi), pixels[..., 1] * CELL_SIZE
    polar = (arc_length / RADIUS).clamp(max=math.pi / 2)
    x, y, z = (torch.full_like(polar, center) for center in CENTER)
    directions = torch.stack([polar.sin() * azimuth.sin(), polar.cos(), polar.sin() * azimuth.cos()], -1)
    return torch.stack([x, y + RADIUS * polar - arc_length, z], -1), directions


def convert_from_chart(pixels: Tensor, radii: Tensor | float) -> Tensor:
    origins, directions = compute_rays(pixels)
    return origins + directions * (radii[..., None] if isinstance(radii, Tensor) else radii)


def make_cell_centers(device: torch.device) -> Tensor:
    return make_pixel_grid(ROW_COUNT, COLUMN_COUNT, device)


def compute_azimuths(device: torch.device) -> Tensor:
    """Return each cell's (rows, columns) degrees from the face, from 0 to 180."""
    return (make_cell_centers(device)[..., 0] / COLUMN_COUNT - 0.5).abs() * 360


def sample_chart(maps: Tensor, pixels: Tensor) -> Tensor:
    """Read (1, C, rows, columns) `maps` at (..., 2) `pixels`, and return (..., C)."""
    shifted = torch.stack([pixels[..., 0] + 1, pixels[..., 1]], -1).view(1, -1, 2)
    values = sample_image(functional.pad(maps, (1, 1, 0, 0), "circular"), shifted)
    return values[0, :, 0].T.reshape(*pixels.shape[:-1], -1)


def compute_normals(radii: Tensor) -> Tensor:
    """Return the (1, 3, rows, columns) outward unit normals of the surface at the map `radii`."""
    points = convert_from_chart(make_cell_centers(radii.device), radii[0, 0])
    normals = torch.linalg.cross(torch.gradient(points, dim=0)[0], points.roll(-1, 1) - points.roll(1, 1))
    return functional.normalize(normals, dim=2).permute(2, 0, 1)[None]


def compute_cell_areas(device: torch.device) -> Tensor:
    """Return the (rows, 1) area of each row's cells, relative to those of the cylinder."""
    return compute_rays(make_cell_centers(device)[:, :1])[1][..., ::2].norm(dim=2)


def blur_chart(maps: Tensor, across: float, down: float) -> Tensor:
    """Return the Gaussian blur with deviations of `across` and `down` meters on the capsule."""
    horizontal, vertical = _make_blur_matrices(across, down, maps.device)
    cap = torch.einsum("bchw,hwv->bchv", maps[:, :, :CAP_ROW_COUNT], horizontal[:-1])
    return vertical @ torch.cat([cap, maps[:, :, CAP_ROW_COUNT:] @ horizontal[-1]], 2)


def extrapolate_chart(
    values: Tensor, weights: Tensor, across: float, down: float, prior: Tensor | float, prior_weight: float
) -> Tensor:
    """Return the local mean of `values` under `weights`, which gives way to `prior` below `prior_weight`."""
    sums = blur_chart(torch.cat([values * weights, weights], 1), across, down)
    return (sums[:, :-1] + prior_weight * prior) / (sums[:, -1:] + prior_weight)


@cache
def _make_blur_matrices(across: float, down: float, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return a circulant matrix for each row of the cap and one for the cylinder, and the matrix of the columns."""
    columns, rows = torch.arange(COLUMN_COUNT, device=device), torch.arange(ROW_COUNT, device=device)
    angles = columns.minimum(COLUMN_COUNT - columns) * (2 * math.pi / COLUMN_COUNT)
    distances = (
        RADIUS * compute_cell_areas(device)[: CAP_ROW_COUNT + 1] * angles / across,
        (rows[:, None] - rows) * (CELL_SIZE / down),
    )
    taps, vertical = (functional.normalize((-0.5 * x.square()).exp() * (x.abs() < 5), 1) for x in distances)
    return taps[:, (columns[:, None] - columns) % COLUMN_COUNT], vertical
