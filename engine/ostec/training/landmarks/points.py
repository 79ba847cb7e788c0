"""Which of the head's vertices the network learns to find."""

import numpy as np
import torch

from ...geometry.camera import Camera
from ...geometry.visibility import compute_visibility
from ...head.layout import SKIN_VERTEX_COUNT
from ...head.model import HeadModel

COUNT = 500


def find_eye_vertices(model: HeadModel, side: str, offsets: list[tuple[float, float]]) -> list[int]:
    """The eyeball's vertices nearest to these UV offsets from the pupil."""
    corners = np.flatnonzero(model.arrays.regions[f"eye_{side}"][model.topology.corner_vertices])
    uvs = model.topology.corner_uvs[corners] % 1 - 0.5
    return [model.topology.corner_vertices[corners[np.linalg.norm(uvs - o, axis=1).argmin()]] for o in offsets]


def select_network_vertices(model: HeadModel) -> np.ndarray:
    """The 68 landmarks, the irises, then a symmetric sample that is dense on the features and sparse on the scalp."""
    mean, regions = (
        model.arrays.mean[:SKIN_VERTEX_COUNT],
        {name: r[:SKIN_VERTEX_COUNT] for name, r in model.arrays.regions.items()},
    )
    irises = find_eye_vertices(model, "left", [(0, 0), (0.12, 0), (-0.12, 0)])
    chosen = [*model.arrays.landmarks_68, *irises, *model.arrays.mirror_index[irises]]
    is_visible = np.zeros(SKIN_VERTEX_COUNT, bool)
    for yaw in (0, -50, -90, -130):
        buffer = compute_visibility(model.mesh, model.mean, Camera.from_orbit(yaw, 0, np.zeros(3), 0.45, 512))
        is_visible |= (
            buffer.test_depth(model.mean, torch.ones_like(buffer.view_cosine)) & (buffer.view_cosine > 0.3)
        ).numpy()[:SKIN_VERTEX_COUNT]
    features = np.maximum.reduce([regions["eyelids"], regions["lips"], 0.7 * regions["nose"], 0.6 * regions["ears"]])
    density = 1 + 1.6 * regions["face"] + 3.5 * features - 0.4 * regions["scalp"]
    density *= is_visible * (mean[:, 0] > -1e-5) * (mean[:, 1] > -0.135)
    density[np.abs(mean[:, 0]) < 1e-5] *= 1.7  # the middle line is the whole outline of a profile
    distances = np.linalg.norm(mean[:, None] - model.arrays.mean[chosen], axis=2).min(1)
    while len(chosen) < COUNT:
        furthest = np.argmax(distances * density)
        for vertex in sorted({furthest, model.arrays.mirror_index[furthest]}):
            chosen.append(vertex)
            distances = np.minimum(distances, np.linalg.norm(mean - mean[vertex], axis=1))
    return np.array(chosen, np.int32)
