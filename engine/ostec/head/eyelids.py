"""Adapts the eye blendshapes to one person's eyes.

ICT's offsets are the same for every identity, so its blink leaves wide eyes open and passes through narrow ones.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ..ops.sampling import interpolate_rows

SIDES = ("Left", "Right")
OVERLAP = (0.0, -0.0006, 0.0005)  # meters by which a closed upper lid lies below and in front of the lower one
CLEARANCE = 0.0006  # meters between a lid's vertices and the eyeball, enough for the flat faces between them


@dataclass(frozen=True, eq=False)
class Eye:
    """What is the same for every identity, as `training/head_eyes.py` finds it. Indices are of the head's vertices."""

    eyeball: Tensor
    upper_margin: Tensor  # without the corners
    lower_margin: Tensor  # with the corners
    lining: Tensor  # the next row inwards from the upper margin
    surround: Tensor  # the vertices that a correction moves
    surround_weights: Tensor  # (surround, upper_margin) harmonic weights
    outer_skin: Tensor  # of the lids; their inner side lies within the eyeball by design
    blink_index: Tensor  # (1,) of the blendshape
    look_indices: Tensor  # (4,) of the eyeLook blendshapes
    look_matrices: Tensor  # (4, 3, 3) from a point of the eyeball to its offset in each


def find_eyeball_center(eyeball: Tensor) -> Tensor:
    """Measure from the back of the (N, 3) vertices, because the cornea bulges at the front."""
    low, high = eyeball.aminmax(dim=0)
    extent = high - low
    return low + torch.cat([extent[:2], extent[1:2]]) / 2


def adapt_eye_blendshapes(eye: Eye, neutral: Tensor, blendshapes: Tensor) -> None:
    """Change the eye's rows of (51, V, 3) `blendshapes` in place."""
    center = find_eyeball_center(neutral[eye.eyeball])
    arms = neutral[eye.eyeball] - center
    blendshapes[eye.look_indices[:, None], eye.eyeball] = arms @ eye.look_matrices
    blink = blendshapes[eye.blink_index][0]
    blink[eye.surround] += eye.surround_weights @ _compute_lid_gap(eye, neutral + blink, eye.upper_margin)
    blink[eye.outer_skin] = _lift_over_eyeball(neutral[eye.outer_skin] - center, blink[eye.outer_skin], arms)
    # Lifting raises the margin slightly, which would leave a slit that is visible from below.
    blink[eye.surround, 1] += eye.surround_weights @ _compute_lid_gap(eye, neutral + blink, eye.upper_margin)[:, 1]
    blink[eye.lining, 1] += _compute_lid_gap(eye, neutral + blink, eye.lining)[:, 1]
    blendshapes[eye.blink_index] = blink


def _compute_lid_gap(eye: Eye, vertices: Tensor, edge: Tensor) -> Tensor:
    """Return the offsets from an `edge` of the upper lid to the lower margin beneath it."""
    upper, lower = vertices[edge], vertices[eye.lower_margin]
    lower = lower[lower[:, 0].argsort()]
    gap = interpolate_rows(upper[:, 0], lower[:, 0], lower) + upper.new_tensor(OVERLAP) - upper
    return functional.pad(gap[:, 1:], (1, 0))


def _lift_over_eyeball(lids: Tensor, blink: Tensor, eyeball: Tensor) -> Tensor:
    """Return `blink` such that `lids` stay outside `eyeball` along its straight path. Both are about the center."""
    directions, radii = functional.normalize(eyeball, dim=1), eyeball.norm(dim=1)

    def compute_height(points: Tensor) -> Tensor:
        distances, nearest = torch.cdist(functional.normalize(points, dim=1), directions).topk(3, largest=False)
        weights = 1 / (distances + 1e-6)
        return points.norm(dim=1) - (radii[nearest] * weights).sum(1) / weights.sum(1)

    target = compute_height(lids).clamp(max=CLEARANCE)  # the margins rest on the eyeball
    for weight in (1.0, 0.7, 0.4):
        points = lids + weight * blink
        blink = (
            blink
            + functional.normalize(points, dim=1) * (target - compute_height(points)).clamp(min=0)[:, None] / weight
        )
    return blink
