"""Which of many photos give the texture and the hair. Each costs a pass of the albedo network, and memory."""

from collections.abc import Sequence

import torch

from ..head.layout import TILE_METERS
from ..head.model import HeadModel
from ..perception.segmentation import HAIR, SKIN
from .layers import ATLAS_SIZE
from .unwrap import PosedView

MAX_TEXTURED_COUNT = 6
FULL_RESOLUTION = 4 * ATLAS_SIZE / TILE_METERS  # pixels per meter, beyond which a photo is no better


def select_texture_views(model: HeadModel, views: Sequence[PosedView]) -> Sequence[PosedView]:
    """Return the first view, and greedily those that most improve the view of bare skin and scalp, in their order."""
    if len(views) <= MAX_TEXTURED_COUNT:
        return views
    scores = []
    for view in views:
        camera = view.buffer.camera
        classes = view.image.probabilities.sample(camera.project(view.buffer.vertices)[0][None])[0, :, 0]
        is_usable = classes[SKIN] + classes[HAIR] * model.regions["hair_zone"]
        resolution = min(camera.pixels_per_meter / FULL_RESOLUTION, 1) ** 0.5
        scores.append(resolution * is_usable * view.buffer.compute_vertex_visibility())
    table = torch.stack(scores) * model.get_atlas(ATLAS_SIZE).vertex_texel_counts[:, 0]
    chosen = [0]
    while len(chosen) < MAX_TEXTURED_COUNT:
        gains = (table - table[chosen].amax(0)).clamp(min=0).sum(1).tolist()
        chosen.append(max(set(range(len(views))) - set(chosen), key=gains.__getitem__))
    return [views[index] for index in sorted(chosen)]
