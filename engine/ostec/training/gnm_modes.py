"""GNM's identity modes on the head model's topology."""

from pathlib import Path

import numpy as np
import torch
from scipy.interpolate import RBFInterpolator
from torch import Tensor
from torch.nn import functional

from ..geometry.laplacian import solve_screened_poisson
from ..head.layout import SKIN_VERTEX_COUNT
from ..head.model import HeadModel
from ..ops.arrays import smoothstep
from ..transfer.closest import TriangleBvh
from ..transfer.registration import extrapolate_displacement

GNM_STEP = 1e-5  # meters
SHARED_LANDMARKS = [8, *range(27, 68)]  # the two models define the jaw's and the brows' differently
MAX_DISTANCE = 0.012  # meters between corresponding points of the warped means
SMOOTHING_LENGTH = 0.002  # meters
EYE_RANGE = 0.004, 0.012  # meters from the eyeball, over which learned offsets fade in


def compute_eye_clearance(model: HeadModel) -> Tensor:
    """Return (skin vertices, 1) weights that are 0 on the eyeballs' lids."""
    eyeballs = model.mean[model.unite_regions("eye_left", "eye_right") > 0]
    return smoothstep(*EYE_RANGE, torch.cdist(model.mean[:SKIN_VERTEX_COUNT], eyeballs).amin(1, True))


def register_gnm_modes(model: HeadModel, path: Path) -> tuple[Tensor, Tensor]:
    """Split each of GNM's modes into (170, 100) weights of ICT's, and a (170, V, 3) remainder.

    ICT's part keeps lids, eyeballs and teeth together.
    """
    gnm, mean = np.load(path), model.arrays.mean
    template, skin = gnm["template"], mean[:SKIN_VERTEX_COUNT]
    triangles = gnm["quads"][:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    is_outside = (gnm["groups"][gnm["group_names"].tolist().index("skin_exterior")][triangles] > 127).all(1)
    theirs = (template[gnm["landmark_vertices"]] * gnm["landmark_weights"][..., None]).sum(1)[SHARED_LANDMARKS]
    ours = mean[model.arrays.landmarks_68[SHARED_LANDMARKS]]
    warped = skin + RBFInterpolator(ours, theirs - ours, kernel="linear", smoothing=0.002)(skin)
    normals = model.mesh.compute_normals(model.mean)[:SKIN_VERTEX_COUNT].numpy()
    found = TriangleBvh(template[triangles], is_outside).find_closest(warped[None], normals[None])
    modes = np.stack([found.interpolate(GNM_STEP * mode.T[triangles])[0] for mode in gnm["identity"]])

    weights = torch.from_numpy(smoothstep(MAX_DISTANCE, MAX_DISTANCE / 2, found.depth[0]))[:, None].float()
    basis, targets = (x[:, :SKIN_VERTEX_COUNT] for x in (model.identity, torch.from_numpy(modes).float()))
    rows = (basis * weights).flatten(1)
    ridge = 1e-4 * torch.eye(len(rows))
    coefficients = torch.linalg.solve(rows @ rows.T + ridge, rows @ (targets * weights).flatten(1).T).T
    remainder = (targets - torch.tensordot(coefficients, basis, 1)).transpose(0, 1).flatten(1)
    remainder = solve_screened_poisson(model.skin_laplacian, remainder, weights, SMOOTHING_LENGTH, 0.02, 200)
    remainder *= compute_eye_clearance(model)
    remainder = functional.pad(remainder, (0, 0, 0, len(mean) - SKIN_VERTEX_COUNT)).view(len(mean), -1, 3)
    is_known = (np.arange(len(mean)) < SKIN_VERTEX_COUNT) | (model.unite_regions("eye_left", "eye_right") > 0).numpy()
    extended = [
        extrapolate_displacement(model, mean, mean + one, is_known) - mean for one in remainder.transpose(0, 1).numpy()
    ]
    return coefficients, torch.from_numpy(np.stack(extended))
