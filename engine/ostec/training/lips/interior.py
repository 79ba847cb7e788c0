"""Painting what shows between parted lips."""

import numpy as np
from numpy.random import Generator

from ...ops.arrays import smoothstep
from ..arrays import blend_arrays, sample_array
from .drawing import COLUMNS, ROWS, WARM, compute_edge_heights, compute_mouth_coordinate, draw_noise, make_band_mask
from .labels import SIDE, Mouth


def paint_interior(mouth: Mouth, smile: Mouth, random: Generator) -> Mouth:
    """Some of a throat, a tongue and two rows of teeth between the lips, in any light."""
    (_, top, bottom, chin), across, middle = (
        compute_edge_heights(mouth.edges),
        compute_mouth_coordinate(mouth.edges),
        SIDE // 2,
    )
    lip = mouth.image[make_band_mask(bottom, chin) > 0.5].sum(0) / ((make_band_mask(bottom, chin) > 0.5).sum() + 1)
    light = np.exp(random.uniform(np.log(0.1), 0)) if random.random() < 0.65 else random.uniform(0.8, 1.2)
    interior = (lip * random.uniform(0.02, 0.4) * (1 + 0.2 * draw_noise(random, 12, 12))[..., None]).astype(np.float32)
    if random.random() < 0.55:
        tip = bottom[middle] - mouth.gap * random.uniform(0.2, 1.2) + mouth.gap * random.uniform(0.2, 1) * across**2
        tongue = (
            lip
            * random.uniform(0.4, 1.05)
            * (1 + random.normal(0, 0.04, 3))
            * (1 + 0.05 * draw_noise(random, 30, 20))[..., None]
        )
        interior = blend_arrays(
            interior, tongue.astype(np.float32), make_band_mask(tip, 0 * tip + 2 * SIDE, random.uniform(1, 8))
        )
    enamel = (1.25 * light * lip[0] * (1 + random.uniform(0.03, 0.2) * (WARM - 1))).astype(np.float32)
    for edge, direction, width, probability in ((bottom, -1, 5.5, 0.55), (top, 1, 8.5, 0.7)):
        if random.random() < probability:
            shown = random.uniform(1, min(12, 2 + mouth.gap))
            bite = edge[middle] + direction * shown + (edge - edge[middle]) * random.uniform(0, 1)
            interior = _paint_teeth(interior, bite, direction, width, across, enamel, lip, random)
    if random.random() < 0.3:
        _, smile_top, smile_bottom, _ = compute_edge_heights(smile.edges)
        columns = np.interp(across * random.uniform(0.6, 1), [-1, 0, 1], smile.edges[1, ::5, 0])
        smile_top, smile_bottom = (np.interp(columns, COLUMNS, one) for one in (smile_top, smile_bottom))
        rows = smile_top + 0.7 + (ROWS - top) * random.uniform(0.7, 1.2)
        teeth = sample_array(smile.image, np.dstack(np.broadcast_arrays(columns, rows)))
        interior = blend_arrays(
            interior,
            teeth * np.float32(light * lip[0] / smile.image[..., 0].mean()),
            (smile_bottom - 0.5 - rows).clip(0, 1),
        )
    shade = 1 - random.uniform(0, 1) * np.exp(-(((ROWS - top) / random.uniform(0.7, 6)) ** 2))
    shade *= 1 - random.uniform(0.3, 0.95) * np.abs(across) ** random.uniform(1.5, 5)
    jitter = 0.3 * draw_noise(random, 1, 20)
    alpha = make_band_mask(top + jitter, bottom + jitter, random.uniform(1, 2))
    return Mouth(blend_arrays(mouth.image, interior * shade[..., None].astype(np.float32), alpha), mouth.edges)


def _paint_teeth(
    interior: np.ndarray,
    bite: np.ndarray,
    direction: int,
    width: float,
    across: np.ndarray,
    enamel: np.ndarray,
    gum: np.ndarray,
    random: Generator,
) -> np.ndarray:
    """One row, which ends at the heights of `bite`. Upper teeth grow the `direction` 1, which is down."""
    tooth_coordinate = np.arcsin(0.95 * across) * 24 / width * random.uniform(0.8, 1.3) + random.normal(0, 0.2)
    flank, own = (
        np.abs(2 * (tooth_coordinate % 1) - 1),
        random.standard_normal((2, 32))[:, np.floor(tooth_coordinate).astype(int)],
    )
    depth = direction * (bite - ROWS) - random.uniform(0, 1.5) * flank**4 - random.uniform(0, 0.6) * own[0]
    tone = (1 - random.uniform(0.05, 0.8) * flank ** random.uniform(3, 12)) * (1 + 0.06 * own[1])
    teeth = (enamel * (tone * (1 + 0.05 * draw_noise(random, 16, 16)))[..., None]).astype(np.float32)
    gums = np.broadcast_to(gum * enamel[0] / (gum[0] + 0.02) * 0.75, teeth.shape).astype(np.float32)
    teeth = blend_arrays(teeth, gums, (depth + 2 * flank**2 - random.uniform(8, 13)).clip(0, 1))
    return blend_arrays(
        interior, teeth, (depth + 0.5).clip(0, 1) * smoothstep(1.05, random.uniform(0.4, 1), np.abs(across))
    )
