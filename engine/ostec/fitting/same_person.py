"""Whether the recognizer's embeddings of several photos are of one person. benchmarks/same_person.py measures it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..errors import OstecError
from ..networks.recognizer import STRANGER_SCALE, Recognizer
from .fit import FitResult

# dlib's own threshold, for photos from different occasions. Photos from one session stay well below it.
FRONTAL_THRESHOLD = 0.6
# The mean distance from a profile to the same person's frontal photo plus three standard deviations, rounded up.
PROFILE_THRESHOLD = 0.79
FRONTAL_YAW_LIMIT, PROFILE_YAW = 45.0, 65.0  # degrees; between them the threshold is interpolated


def require_one_person(fit: FitResult, names: Sequence[str], recognizer: Recognizer) -> None:
    """Raise `OstecError`, with the odd one of the photos' `names`, if they show different people."""
    embeddings = STRANGER_SCALE * torch.stack(
        [view.embed_identity(fit.rig.model, recognizer) for view in fit.pose_views()]
    )
    yaws = embeddings.new_tensor([view.camera.angles[0] for view in fit.views])
    if (index := find_odd_photo(embeddings, yaws)) is not None:
        cause = f"Photo {index + 1}{f' ({names[index]!r})' if names[index] else ''} shows another person than the rest."
        remedy = "Leave it out. To blend them anyway, turn on Allow Different People (--allow-different-people)."
        raise OstecError("different_people", cause, remedy)


def compute_distance_thresholds(yaws: Tensor) -> Tensor:
    """Return the (N, N) largest distance of one person's embeddings, for each pair of (N,) `yaws` in degrees."""
    pair_yaws = torch.maximum(yaws.abs()[:, None], yaws.abs())
    profile_weight = ((pair_yaws - FRONTAL_YAW_LIMIT) / (PROFILE_YAW - FRONTAL_YAW_LIMIT)).clamp(0, 1)
    return FRONTAL_THRESHOLD + (PROFILE_THRESHOLD - FRONTAL_THRESHOLD) * profile_weight


def find_odd_photo(embeddings: Tensor, yaws: Tensor) -> int | None:
    """Return the index of the photo that least matches the others, or None if every pair passes as one person.

    `embeddings` are (N, 128), on dlib's own scale. Of only two photos, the second is the odd one.
    """
    distances = (embeddings[:, None] - embeddings).norm(dim=2)
    margins = distances - compute_distance_thresholds(yaws)
    # If only one pair fails, its two photos tie, and their distances to the remaining photos decide.
    excesses, totals = margins.clamp(min=0).sum(1).tolist(), distances.sum(1).tolist()
    excess, _, index = max(zip(excesses, totals, range(len(totals)), strict=True))
    return index if excess > 0 else None
