"""Keeps heatmaps on one head. Near a second face a map has two peaks, and its mean lies between them."""

import numpy as np
import torch
from torch import Tensor

from ..head.model import HeadModel
from ..ops.linear import solve_positive_definite

CENTER_SIGMA = 0.045  # meters, of the prior that the target head is in the crop's center
SEARCH_RADII = 0.05, 0.04  # meters around a face point's expected position, in each round
OFF_FACE_RADIUS = 0.06  # the same for ears, scalp and neck
OUTLIER_DISTANCE = 0.015  # meters from that position, beyond which a point hardly affects the rigid fit
MIN_DISPLACEMENT = 0.005  # meters; a single face's points move less when distant peaks are suppressed
FLOOR_QUANTILE = 0.9  # of a map, to which peaks are lowered. The network relies on the values below it


def suppress_secondary_peaks(model: HeadModel, vertices: np.ndarray, logits: Tensor, cells: Tensor) -> Tensor:
    """A `HeatmapFilter` for the maps of `vertices`. The maps of a single head pass unchanged."""
    is_face = model.arrays.regions["face"][vertices] > 0.5
    radii = np.where(is_face, SEARCH_RADII[-1], OFF_FACE_RADIUS)
    table = logits.new_tensor(np.column_stack([model.arrays.mean[vertices], np.ones(len(vertices)), radii]))
    subset = torch.from_numpy(np.flatnonzero(is_face)[::3].copy()).to(logits.device)
    maps, positions = logits[subset], table[subset, :4]
    points = cells[(maps - cells.square().sum(1) / (2 * CENTER_SIGMA**2)).argmax(1)]
    weights = torch.ones_like(points[:, :1])
    for radius in SEARCH_RADII:
        for _ in range(4):
            camera = solve_positive_definite((weights * positions).T @ positions, (weights * positions).T @ points)
            weights = (1 + (points - positions @ camera).square().sum(1, keepdim=True) / OUTLIER_DISTANCE**2) ** -2
        points = _lower_peaks(maps, torch.cdist(positions @ camera, cells) > radius).softmax(1) @ cells
    if (points - maps.softmax(1) @ cells).norm(dim=1).quantile(0.9) < MIN_DISPLACEMENT:
        return logits
    return _lower_peaks(logits, torch.cdist(table[:, :4] @ camera, cells) > table[:, 4:])


def _lower_peaks(logits: Tensor, is_distant: Tensor) -> Tensor:
    floor = logits.topk(logits.shape[1] - int(FLOOR_QUANTILE * logits.shape[1]) + 1).values[:, -1:]
    return torch.where(is_distant, logits.minimum(floor), logits)
