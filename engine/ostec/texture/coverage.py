"""Which of the face's main features no photo shows."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..errors import OstecError
from ..head.model import HeadModel
from ..ops.statistics import compute_mean
from .unwrap import PosedView

# The user's name for each, with its region and its side: 1 for the subject's left, and 0 for both.
FEATURES = {
    "left eye": ("eyelids", 1),
    "right eye": ("eyelids", -1),
    "left brow": ("brows", 1),
    "right brow": ("brows", -1),
    "nose": ("nose", 0),
    "mouth": ("lips", 0),
}
MIN_FACE_FRACTION = 0.03  # that each photo must show
MIN_FACING_FRACTION, MIN_OBSERVED_FRACTION = 0.3, 0.2  # of a feature, and of its part that faces a camera


def require_visible_skin(model: HeadModel, confidences: Sequence[Tensor]) -> None:
    """Raise `OstecError` if one of the photos' `confidences` covers almost none of the face."""
    face = model.get_map("face", confidences[0].shape[2])
    if not torch.cat([compute_mean(one, face) for one in confidences]).amin() > MIN_FACE_FRACTION:
        remedy = "Line the head up with the face in the photo, or give a mask that is white where to trust it."
        raise OstecError("no_skin", "The photo shows almost no bare skin where the head lies.", remedy)


def find_hidden_features(model: HeadModel, views: Sequence[PosedView], observed_weight: Tensor) -> list[str]:
    """Return the features that face a camera, but are covered or outside the frame."""
    atlas = model.get_atlas(observed_weight.shape[2])
    observed = atlas.average_texels_per_vertex(observed_weight, atlas.on_island)[0][:, 0]
    is_facing = torch.stack([view.buffer.view_cosine for view in views]).amax(0) > 0.5
    weights = torch.stack(
        [model.regions[region] * (side * model.mean[:, 0] >= 0) for region, side in FEATURES.values()]
    )
    weights = weights * (1 - model.masks["eyelid_crease"]) * atlas.vertex_texel_counts[:, 0]
    facing = (weights * is_facing).sum(1)
    is_hidden = (facing > MIN_FACING_FRACTION * weights.sum(1)) & (weights @ observed < MIN_OBSERVED_FRACTION * facing)
    return [name for name, flag in zip(FEATURES, is_hidden.tolist(), strict=True) if flag]
