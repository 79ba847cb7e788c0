"""Correspondences that put the head's silhouette on the person's. Which vertices form it depends on the pose."""

import torch
from torch.nn import functional

from ..geometry.visibility import BUFFER_SIZE, VisibilityBuffer
from ..head.model import HeadModel
from ..ops.arrays import convert_like
from ..perception.correspondences import Correspondences
from ..perception.segmentation import BACKGROUND, SKIN, CropMaps

STEP, STEP_COUNT = 0.001, 24  # meters, and their number to each side, of the search along the silhouette's normal
EDGE_RADIUS = 3  # steps between an edge and the samples on either side of it
FACE_RANGE, BODY_RANGE = 0.006, 0.02  # meters by which the silhouette is likely to be off
FACE_SIGMA, BODY_SIGMA = 0.0012, 0.004  # meters


def find_silhouette_correspondences(
    model: HeadModel, view: VisibilityBuffer, probabilities: CropMaps
) -> Correspondences:
    camera = view.camera
    normals = functional.normalize(view.normals @ convert_like(camera.rotation[:2].T, view.normals), dim=1)
    x, y = (view.crop_camera.project(view.vertices)[0] + 1.3 * normals).clamp(0, BUFFER_SIZE - 1).long().unbind(1)
    is_outermost = (view.view_cosine.abs() < 0.3) & (model.masks["skin"] > 0) & (view.fragments.face_index[y, x] < 0)
    vertices = is_outermost.nonzero()[:, 0]
    normals, (pixels, depths) = normals[vertices], camera.project(view.vertices[vertices])
    if not len(vertices):
        return Correspondences(vertices, pixels, normals, vertices < 0)

    scales, steps = (
        camera.focal / depths[:, None],
        STEP * torch.arange(-STEP_COUNT, STEP_COUNT + 1, device=model.device),
    )
    classes = probabilities.sample(pixels[:, None] + steps[:, None] * (normals * scales)[:, None])[0]
    background = classes[BACKGROUND]
    # Skin against the background is the true outline. Hair and clothes only bound the head from outside.
    inside = (classes.sum(0) - background).where(
        steps < 0, classes[SKIN] * (1 - model.regions["scalp"][vertices, None])
    )
    body = 1 - model.regions["face"][vertices, None]
    prior = (
        -0.5 * (steps[EDGE_RADIUS:-EDGE_RADIUS] / (2 * (FACE_RANGE + body * (BODY_RANGE - FACE_RANGE)))) ** 2
    ).exp()
    strength, start = (inside[:, : -2 * EDGE_RADIUS] * background[:, 2 * EDGE_RADIUS :] * prior).max(1, True)
    window = start + torch.arange(2 * EDGE_RADIUS + 1, device=model.device)
    rise = background.gather(1, window).diff().clamp(min=0) + 1e-6
    offsets = (rise * (steps[window[:, 1:]] - STEP / 2)).sum(1, True) / rise.sum(1, True)
    directions = normals / ((FACE_SIGMA + body * (BODY_SIGMA - FACE_SIGMA)) * scales)
    kept = (strength[:, 0] > 0.5).nonzero()[:, 0]
    return Correspondences(vertices[kept], (pixels + normals * offsets * scales)[kept], directions[kept], kept < 0)
