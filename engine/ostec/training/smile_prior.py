"""The smile blendshapes, from people who were photographed both at rest and smiling."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor

from ..geometry.laplacian import solve_screened_poisson
from ..head.layout import SKIN_VERTEX_COUNT
from ..head.model import SMILE_BLENDSHAPES, HeadModel
from ..ops.arrays import smoothstep
from ..transfer.registration import extrapolate_displacement
from ..transfer.similarity import Similarity
from .gnm_modes import compute_eye_clearance

COUPLED_BLENDSHAPES = "cheekSquint", "eyeSquint"
FULL_SMILE_QUANTILE = 0.95  # of the people, whose smile gets the weight 1
SIDE_WIDTH = 0.015  # meters to each side of the middle, over which the left key gives way to the right
FADE_LENGTH = 0.01  # meters over which the correction fades outside the face


@dataclass(frozen=True)
class FittedFace:
    neutral: Tensor  # (V, 3)
    smile: float  # the mean weight of ICT's two keys


def align_faces(model: HeadModel, source: Tensor, target: Tensor) -> Tensor:
    """Return `source` under the similarity that lays its face closest to that of `target`."""
    face = model.regions["face"] > 0.5
    return torch.from_numpy(
        Similarity.from_points(source[face].numpy(), target[face].numpy()).transform_points(source.numpy())
    )


def learn_smile(model: HeadModel, pairs: Sequence[tuple[FittedFace, FittedFace]]) -> tuple[Tensor, np.ndarray]:
    """Return the (2, V, 3) smile keys and the weights of COUPLED_BLENDSHAPES, from resting and smiling `pairs`.

    What ICT's keys lack of a real smile shows as the difference between the two neutral heads of a pair.
    """
    weights = torch.tensor([smiling.smile - resting.smile for resting, smiling in pairs])
    differences = torch.stack([align_faces(model, b.neutral, a.neutral) - a.neutral for a, b in pairs]).float()
    missing = torch.tensordot(weights, differences, 1) / weights.square().sum()
    missing = (missing + missing[model.mirror_index] * torch.tensor([-1, 1, 1])) / 2
    keys = model.blendshapes[[model.blendshape_names.index(name) for name in SMILE_BLENDSHAPES]]
    scale = float(np.quantile([smiling.smile for _, smiling in pairs], FULL_SMILE_QUANTILE))

    coupled = torch.stack(
        [torch.tensordot(model.select_blendshapes(x), model.blendshapes, 1) for x in COUPLED_BLENDSHAPES]
    )
    on_lids = model.regions["eyelids"] > 0.5
    couplings = nnls(coupled[:, on_lids, 1].T.numpy(), scale * (keys.sum(0) + missing)[on_lids, 1].numpy())[0]
    # The lids must stay on the eyeballs and the teeth in the jaws, so there only ICT's own keys act.
    face = model.regions["face"][:SKIN_VERTEX_COUNT, None]
    fade = solve_screened_poisson(model.skin_laplacian, face, torch.ones_like(face), FADE_LENGTH, iteration_count=200)
    missing[:SKIN_VERTEX_COUNT] *= smoothstep(0.2, 0.8, fade) * compute_eye_clearance(model)
    is_rigid, mean = model.unite_regions("eye_left", "eye_right", "teeth", "mouth") > 0, model.arrays.mean
    missing[is_rigid] = 0
    is_known = (is_rigid | (model.masks["skin"] > 0)).numpy()
    missing = torch.from_numpy(extrapolate_displacement(model, mean, mean + missing.numpy(), is_known) - mean)
    correction = scale * missing - torch.tensordot(torch.from_numpy(couplings).float(), coupled, 1)
    left = smoothstep(-SIDE_WIDTH, SIDE_WIDTH, model.mean[:, :1])
    return scale * keys + torch.stack([left, 1 - left]) * correction, couplings
