"""From posed photos to the hairstyle's strands and cards."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..head.layout import TILE_METERS
from ..head.model import HeadModel
from ..ops.arrays import smoothstep
from ..ops.color import compute_luma
from ..texture.appearance import Appearance
from ..texture.scalp import ScalpTint
from .beard import grow_beard, measure_beard_density
from .body import chart_body
from .cards import HairCards, build_cards
from .chart import blur_chart, convert_to_chart, sample_chart
from .color import estimate_facial_hair_color, estimate_hair_color
from .evidence import collect_evidence
from .flow import estimate_flow
from .strands import HairStrands, grow_strands, measure_curl, resample_curves
from .volume import build_volume

HAIRLINE_SIGMA, SIDEBURN_SIGMA = 0.005, 0.02  # meters over which the tint fades
MIN_GUIDE_COUNT = 40  # fewer are errors of the segmentation


@dataclass(frozen=True)
class Hairstyle:
    strands: HairStrands  # on the head as it stands in the first photo
    root_vertices: Tensor  # (N,) the head's vertex nearest to each root
    cards: HairCards

    def follow_head(self, offsets: Tensor) -> tuple[Tensor, Tensor]:
        """Return the guides' points and the cards' vertices, when the head's vertices move by (V, 3) `offsets`."""
        points = self.strands.points + offsets[self.root_vertices, None]
        index = self.cards.guide_fraction * (points.shape[1] - 1)
        return points, resample_curves(points[self.cards.guide_index], index, index, 1)[:, 0] + self.cards.offsets


@torch.no_grad()
def reconstruct_hair(model: HeadModel, appearance: Appearance, seed: int) -> tuple[Hairstyle | None, ScalpTint]:
    """Return the hairstyle, which is None for a bald and shaven head, and the tint of the scalp under it."""
    layers, views, random = appearance.layers, [photo.view for photo in appearance.photos], np.random.default_rng(seed)
    posed = views[0].buffer.vertices
    # The hair must clear the shoulders at rest, however they turn in the photo.
    resting = posed.lerp(model.mean, model.regions["shoulders"][:, None])
    body = chart_body(model, resting, layers.hair)
    evidence = [collect_evidence(view, gain) for view, gain in zip(views, appearance.log_gains, strict=True)]
    curl = measure_curl(evidence)
    volume, beard = build_volume(body, evidence, curl), measure_beard_density(model, layers)
    color, typical_color = estimate_hair_color(volume, evidence, estimate_facial_hair_color(model, layers, beard))
    if appearance.is_grey:
        color = compute_luma(color).expand_as(color)
    roots = volume.occupancy * body.regions["roots"]
    strands = grow_strands(body, volume, estimate_flow(body, volume, evidence), roots, color, curl, evidence, random)
    strands += grow_beard(model, layers, beard, evidence, random)

    atlas = model.get_atlas(layers.hair.shape[2])
    # A sideburn is too thin for a frontal photo to show, so the hair above it fades downwards.
    sideburns = (
        blur_chart(roots, HAIRLINE_SIGMA, SIDEBURN_SIGMA) * body.regions["hair_zone"] * (1 - body.regions["scalp_top"])
    )
    soft_roots = blur_chart(roots.maximum((2 * sideburns).clamp(max=0.8)), HAIRLINE_SIGMA, HAIRLINE_SIGMA)
    density = sample_chart(soft_roots, convert_to_chart(atlas.interpolate_points(resting))[0])[None, None, ..., 0]
    tint = ScalpTint(smoothstep(0.15, 1, density) * model.get_map("hair_zone", atlas.size), typical_color)
    if len(strands.points) < MIN_GUIDE_COUNT:
        return None, tint
    candidates = (model.regions["hair_zone"] + model.masks["beard"]).nonzero()[:, 0]
    root_vertices = candidates[find_nearest_points(strands.points[:, 0], posed[candidates])]
    area = volume.measure_area() + beard.mean() * 2 * TILE_METERS**2
    return Hairstyle(strands, root_vertices, build_cards(strands, area, curl, random)), tint


def find_nearest_points(queries: Tensor, points: Tensor) -> Tensor:
    """Return the index of the nearest of (P, 3) `points` for each of (Q, 3) `queries`."""
    squares = points.square().sum(1)
    return torch.cat(
        [
            torch.addmm(squares, chunk, points.T, alpha=-2).min(1).indices
            for chunk in queries.split(256 if points.is_cpu else 8192)
        ]
    )
