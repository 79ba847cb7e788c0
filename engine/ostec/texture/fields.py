"""Smooth continuation of maps over the head's surface, across the seams between the tiles."""

import torch
from torch import Tensor
from torch.nn import functional

from ..geometry.atlas import UvAtlas
from ..geometry.laplacian import solve_screened_poisson
from ..head.layout import SKIN_VERTEX_COUNT, TILE_METERS
from ..head.model import HeadModel
from ..ops.statistics import compute_mean

SMOOTHING_LENGTH, DECAY_LENGTH = 0.003, 0.03  # meters


def convert_to_texels(meters: float, maps: Tensor) -> float:
    return meters / TILE_METERS * maps.shape[2]


def select_face_tile(atlas: UvAtlas) -> Tensor:
    """Return a row that is 1 over the face tile and 0 over the head tile."""
    return (torch.arange(2 * atlas.size, device=atlas.on_island.device) < atlas.size).float()


def extrapolate_vertex_values(model: HeadModel, values: Tensor, weights: Tensor, prior: Tensor) -> Tensor:
    """Return a (V, C) field that follows `values` under their `weights`, and decays to `prior` away from them."""
    offsets, weights = (values - prior)[:SKIN_VERTEX_COUNT], weights[:SKIN_VERTEX_COUNT]
    field = solve_screened_poisson(model.skin_laplacian, offsets, weights, SMOOTHING_LENGTH, DECAY_LENGTH)
    return prior + functional.pad(field, (0, 0, 0, len(values) - SKIN_VERTEX_COUNT))


def extrapolate_map(model: HeadModel, values: Tensor, weights: Tensor) -> Tensor:
    """Return a smooth map that follows `values` under their `weights`, and decays to their mean away from them."""
    atlas, mean = model.get_atlas(values.shape[2]), compute_mean(values, weights).view(1, -1)
    return atlas.interpolate_vertex_attributes(
        extrapolate_vertex_values(model, *atlas.average_texels_per_vertex(values, weights), mean)
    )
