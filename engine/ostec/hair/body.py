"""The head and shoulders on the chart: what the hair rests on."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..head.model import HeadModel
from ..ops.arrays import smoothstep
from ..ops.filters import inpaint_image
from ..ops.sampling import resize_image
from .chart import (
    CELL_SIZE,
    COLUMN_COUNT,
    RADIUS,
    ROW_COUNT,
    blur_chart,
    compute_rays,
    convert_to_chart,
    make_cell_centers,
)

SAMPLE_SIZE = 256  # of the atlas whose texels sample the surface
DRAPE_SLOPE = 0.2  # meters inwards for each meter down, by which hanging hair follows the nape
SHOULDER_ROW = 96  # below it the bust has ended, and the torso continues it
# Meters in head space. Hair stays behind a plane, which moves forwards between the eyes and the hairline.
FRONT_Z, FRONT_Y = (0.06, 0.135), (0.02, 0.08)
REGIONS = ("hair_prior", "hair_zone", "ears", "face", "scalp_top", "scalp_middle")


@dataclass(frozen=True)
class BodyChart:
    """Maps are (1, 1, rows, columns)."""

    radius: Tensor  # of the skin
    support: Tensor  # the radius on which hair lies: the skin's on the head, and a drape below it
    front: Tensor  # the radius of the plane at FRONT_Z
    regions: dict[str, Tensor]  # REGIONS of the head model, and "roots", where hair can grow


def chart_body(model: HeadModel, vertices: Tensor, scalp_hair: Tensor) -> BodyChart:
    """Chart the outermost surface of the head with (V, 3) `vertices`. The atlas map `scalp_hair` holds its hairline."""
    atlas, cell_count = model.get_atlas(SAMPLE_SIZE), ROW_COUNT * COLUMN_COUNT
    pixels, radii = convert_to_chart(atlas.interpolate_points(vertices).flatten(0, 1))
    cells = pixels[:, 1].long().clamp(max=ROW_COUNT - 1) * COLUMN_COUNT + pixels[:, 0].long() % COLUMN_COUNT
    radii = radii * (model.get_map("skin", SAMPLE_SIZE).flatten() > 0.5)
    weights = {name: model.get_map(name, SAMPLE_SIZE) for name in REGIONS}
    weights["roots"] = weights["hair_prior"].maximum(
        resize_image(scalp_hair, SAMPLE_SIZE, 2 * SAMPLE_SIZE) * weights["hair_zone"]
    )
    table = torch.stack([radii, *(one.flatten() for one in weights.values())])
    maps = table.new_zeros(len(table), cell_count).scatter_reduce_(1, cells.expand_as(table), table, "amax")
    maps = maps.view(1, -1, ROW_COUNT, COLUMN_COUNT)
    radius, *regions = inpaint_image(maps, (maps[:, :1] > 0).float()).split(1, 1)
    rows = make_cell_centers(model.device)[..., 1]
    named = {name: one * (rows < SHOULDER_ROW) for name, one in zip(weights, regions, strict=True)}

    radius = blur_chart(radius, CELL_SIZE / 2, CELL_SIZE / 2)
    # Hair bridges an ear, and hangs from the widest point above it.
    fall = DRAPE_SLOPE * CELL_SIZE * rows
    draped = (blur_chart(radius, 2 * CELL_SIZE, CELL_SIZE).maximum(radius) + fall).cummax(2).values - fall
    on_head = smoothstep(0, 0.6, blur_chart(named["hair_prior"].maximum(named["face"]), CELL_SIZE, CELL_SIZE))
    origins, directions = compute_rays(make_cell_centers(model.device))
    plane = FRONT_Z[0] + (FRONT_Z[1] - FRONT_Z[0]) * smoothstep(*FRONT_Y, origins[..., 1] + RADIUS * directions[..., 1])
    front = ((plane - origins[..., 2]) / directions[..., 2].clamp(min=0.1))[None, None]
    support = blur_chart(draped.minimum(front).lerp(radius, on_head), CELL_SIZE, CELL_SIZE).maximum(radius)
    return BodyChart(radius, support, front, named)
