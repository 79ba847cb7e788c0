"""The gap between the lips. A fit leaves closed lips a millimeter or two apart, which shows the teeth."""

import numpy as np
import torch
from torch import Tensor

from ..geometry.camera import Camera
from ..geometry.raster import rasterize_triangles
from ..head.model import HeadModel
from ..head.rig import Rig
from ..ops.linear import solve_positive_definite
from .solver import ViewParameters

CLOSING_BLENDSHAPE, OPENING_BLENDSHAPES = "mouthClose", ("mouthUpperUp", "mouthLowerDown")
CLOSING_WEIGHTS = (0, 0.01, 0.02, 0.035, 0.05, 0.07, 0.1, 0.14)  # that are tried
SPAN, SIZE = 0.04, 160  # meters and pixels of the mouth's middle, where the gap is measured
DEPTH_STRIDE = 7  # of the corners whose median is the depth of the lips
MAX_CLOSED_AREA = 80e-6  # square meters of gap, below which the photo's lips count as closed


def compute_lip_closure(model: HeadModel, head: Tensor) -> Tensor:
    """Return the (51,) blendshape weights that close the lips of `head`."""
    weights, blendshape = (
        head.new_tensor(CLOSING_WEIGHTS),
        model.blendshapes[model.blendshape_names.index(CLOSING_BLENDSHAPE)],
    )
    areas = _measure_gap_areas(model, head + weights[:, None, None] * blendshape)
    is_closed = torch.cat([areas[:1] == 0, areas[1:] < MAX_CLOSED_AREA / 80])
    return weights.where(is_closed, weights[-1]).amin() * model.select_blendshapes(CLOSING_BLENDSHAPE)


def solve_lip_opening(rig: Rig, head: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Return the (51,) weights that open the lips of `head` as far as those of `target`, and whether those are open."""
    edges, is_open = rig.model.landmarks_68[60:], _measure_gap_areas(rig.model, target[None]) > MAX_CLOSED_AREA
    selected = rig.model.select_blendshapes(*OPENING_BLENDSHAPES)
    basis = rig.blendshapes[:, edges, 1] * selected[:, None]
    weights = solve_positive_definite(basis @ basis.T + (1 - selected).diag(), basis @ (target - head)[edges, 1:2])
    return weights[:, 0].clamp(0, 0.6) * is_open, is_open


def match_lip_gap(rig: Rig, view: ViewParameters, target: Tensor) -> Tensor:
    """Return the expression of `view`, with lips that meet if those of `target` nearly do, and else as far apart.

    Closing the rig's neutral lips has also narrowed its open mouths, which would leave the lips over the teeth.
    """
    head = rig.pose(view.expression, view.neck)
    opening, is_open = solve_lip_opening(rig, head, target)
    return (view.expression + opening + ~is_open * compute_lip_closure(rig.model, head)).clamp(0, 1)


def _measure_gap_areas(model: HeadModel, heads: Tensor) -> Tensor:
    """Return the square meters that show between the lips of (B, V, 3) `heads`, which are drawn one below another."""
    middles = heads[:, model.landmarks_68[62:67:4]].mean(1)
    corners = heads[:, model.lip_triangles].flatten(1, 2) - middles[:, None]
    pixels, depths = Camera.from_orbit(0, 0, np.zeros(3), SPAN, SIZE).project(corners)
    # Only the middle half of each view's rows is measured, and no triangle reaches that of the next.
    stride = 5 * SIZE // 4
    pixels[..., 1] += stride * torch.arange(len(heads), device=model.device)[:, None]
    fragments = rasterize_triangles(pixels.reshape(-1, 3, 2), depths.reshape(-1, 3), (SIZE, stride * len(heads)))
    middle_rows = fragments.depth.view(len(heads), stride, SIZE)[:, SIZE // 4 : 3 * SIZE // 4]
    limits = depths[:, ::DEPTH_STRIDE].median(1).values[:, None, None] + 0.008
    return (middle_rows > limits).sum((1, 2)) * (SPAN / SIZE) ** 2
