"""Hair cards: textured ribbons along some of the guide strands, for real-time renderers."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .card_atlas import SLOT_COLUMN_COUNT, SLOT_ROW_COUNT, draw_card_atlas
from .strands import POINT_COUNT, HairStrands, draw_uniform, resample_curves

MAX_TRIANGLE_COUNT = 15_000
SEGMENT_LENGTH, MIN_SEGMENT_COUNT, MAX_SEGMENT_COUNT = 0.014, 2, 16  # meters, and their number along a card
MAX_LAYER_COUNT = 8  # of cards over a point, on average; more exhaust a path tracer's transparent bounces
WIDTH_PER_LOCK = 1.5  # a card's width, relative to its guide's lock
MAX_TWIST = 0.5  # radians about the strand, so that cards still show at the silhouette
GRADIENT_STOP_COUNT = 4  # colors from root to tip, by which cards are grouped
SLOT_MARGIN = 0.02  # of a slot's side


@dataclass(frozen=True)
class HairCards:
    """M vertices in pairs, each beside a point of a guide, so that the cards follow the guides."""

    guide_index: Tensor  # (M,)
    guide_fraction: Tensor  # (M,) from the root at 0 to the tip at 1
    offsets: Tensor  # (M, 3) from that point
    normals: Tensor  # (M, 3)
    uvs: Tensor  # (M, 2) with v up
    quads: Tensor  # (Q, 4) counter-clockwise from outside
    color: Tensor  # (1, 4, H, W) uint8 sRGB and alpha
    normal_map: Tensor  # (1, 3, H, W) uint8


def build_cards(strands: HairStrands, area: Tensor, curl: Tensor, random: np.random.Generator) -> HairCards:
    """Make cards of `strands`, taken in a random order, to cover `area` square meters within the triangle budget."""
    device = strands.points.device
    order = torch.from_numpy(random.permutation(len(strands.points))).to(device)
    lengths = strands.measure_lengths()[order]
    segments = (lengths / SEGMENT_LENGTH).ceil().long().clamp(MIN_SEGMENT_COUNT, MAX_SEGMENT_COUNT)
    areas = WIDTH_PER_LOCK * strands.widths[order] * lengths
    count = int(((2 * segments.cumsum(0) <= MAX_TRIANGLE_COUNT) & (areas.cumsum(0) <= MAX_LAYER_COUNT * area)).sum())
    guides, segments = order[:count], segments[:count]
    chosen = strands.select(guides)
    zeros = torch.zeros(count, device=device)
    slots, palette = _cluster_rows(resample_curves(chosen.colors, zeros, zeros + POINT_COUNT - 1, GRADIENT_STOP_COUNT))

    card = torch.repeat_interleave(segments + 1)
    row = torch.arange(len(card), device=device) - (segments + 1).cumsum(0)[card] + segments[card] + 1
    # Segments are shorter at the root, where a strand turns most.
    fraction, (twist, flip) = (row / segments[card]) ** 1.3, draw_uniform(random, 2, count, device)
    frames = torch.cat([torch.gradient(chosen.points, dim=1)[0], chosen.normals], 2)[card]
    index = fraction * (POINT_COUNT - 1)
    tangents, normals = resample_curves(frames, index, index, 1)[:, 0].split(3, 1)
    # A strand that stands upright has no side of its own, so the card's general direction takes part.
    tangents = (
        functional.normalize(tangents, dim=1) + functional.normalize(chosen.points[:, -1] - chosen.points[:, 0])[card]
    )
    side = functional.normalize(torch.linalg.cross(normals, tangents), dim=1)
    angle = (
        (MAX_TWIST * (2 * twist - 1))[card, None]
        * (chosen.lifts.norm(dim=2).amax(1) / chosen.widths).clamp(max=1)[card, None]
        * fraction[:, None].sqrt()
    )
    half = (side * angle.cos() + normals * angle.sin()) * (WIDTH_PER_LOCK / 2 * chosen.widths[card, None])

    # Normals near the volume's shade the cards as one mass, but one far from its card's own would render black.
    shading_normals = functional.normalize(torch.linalg.cross(tangents, half), dim=1) + 0.7 * normals

    sides = torch.arange(2, device=device)
    across = SLOT_MARGIN + (1 - 2 * SLOT_MARGIN) * (sides - flip.round()[card, None]).abs()
    down = (SLOT_MARGIN + (1 - 2 * SLOT_MARGIN) * fraction)[:, None].expand(-1, 2)
    u = (slots[card, None] % SLOT_COLUMN_COUNT + across) / SLOT_COLUMN_COUNT
    v = 1 - (slots[card, None] // SLOT_COLUMN_COUNT + down) / SLOT_ROW_COUNT
    first = 2 * (row < segments[card]).nonzero()
    return HairCards(
        guides[card].repeat_interleave(2),
        fraction.repeat_interleave(2),
        torch.stack([-half, half], 1).flatten(0, 1),
        functional.normalize(shading_normals, dim=1).repeat_interleave(2, 0),
        torch.stack([u, v], 2).flatten(0, 1),
        first + first.new_tensor([0, 2, 3, 1]),
        *draw_card_atlas(palette, curl, random),
    )


def _cluster_rows(gradients: Tensor) -> tuple[Tensor, Tensor]:
    """Group (N, stops, 3) `gradients` by k-means into the atlas's slots. Return their labels, and the groups' means."""
    rows, count = gradients.flatten(1), SLOT_COLUMN_COUNT * SLOT_ROW_COUNT
    means = rows[torch.arange(count, device=rows.device) % len(rows)]
    for _ in range(6):
        labels = torch.cdist(rows, means).argmin(1)
        members = (labels == torch.arange(count, device=rows.device)[:, None]).float()
        means = (members @ rows + 1e-3 * means) / (members.sum(1, True) + 1e-3)
    return labels, means.unflatten(1, gradients.shape[1:])
