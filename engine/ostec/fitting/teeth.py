"""The height of the teeth, from the edge of the upper incisors in a photo that shows them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..geometry.camera import Camera
from ..geometry.crop import OrientedCrop, crop_image
from ..head.face_parts import load_face_parts
from ..head.model import HeadModel
from ..head.rig import Rig
from ..ops.arrays import smoothstep
from ..ops.color import encode_log
from ..ops.sampling import sample_normalized
from ..ops.statistics import compute_quantiles
from .solver import ViewParameters

# Lengths are in meters.
STEP, ROW_COUNT, HALF_WIDTH, COLUMN_COUNT = 0.0004, 70, 0.007, 9  # of the samples about the incisors' edge
CROWN_ROW_COUNT, GAP_ROW_COUNT = 8, 3  # that are bright above the edge, and dark below it
USUAL_DISPLAY, DISPLAY_SIGMA = 0.004, 0.0012  # of the edge below the resting upper lip
DISPLAY_RANGE = 0.0, 0.008
GAP_RANGE = 0.002, 0.005  # between the lips, over which a photo gains its weight
REDNESS_RANGE = 0.38, 0.2  # of log red over green, from gums and lips to teeth
ENAMEL_QUANTILE = 0.85  # of the brightness between the lips
EDGE_WEIGHT = 40  # the log likelihood of an edge of full contrast
MOUTH_CENTER, MOUTH_SPAN, CROP_SIZE = np.array([0.0, -0.035, 0.107]), 0.07, 176


def fit_teeth(rig: Rig, views: Sequence[ViewParameters], images: Sequence[Tensor]) -> Rig:
    """Return `rig` with its teeth, gums and tongue raised or lowered. `images` are the uint8 photos of `views`."""
    model, device = rig.model, rig.model.device
    incisors = rig.neutral[torch.from_numpy(load_face_parts().incisor_edges).to(device)].mean(0)
    heights = incisors[1] + STEP * (ROW_COUNT / 2 - torch.arange(ROW_COUNT, device=device))
    x = incisors[0] + torch.linspace(-HALF_WIDTH, HALF_WIDTH, COLUMN_COUNT, device=device)
    points = torch.stack(torch.broadcast_tensors(x, heights[:, None], incisors[2]), 2)
    display = rig.neutral[model.landmarks_68[61:64], 1].mean() - heights
    scores = -0.5 * ((display - USUAL_DISPLAY) / DISPLAY_SIGMA).square()
    for view, image in zip(views, images, strict=True):
        scores += _score_edges(model, rig.pose(view.expression, view.neck), view.camera, image, points)
    scores = scores.where((display > DISPLAY_RANGE[0]) & (display < DISPLAY_RANGE[1]), -1e4)
    shift = scores.softmax(0) @ heights - incisors[1]
    offsets = functional.pad(shift * model.unite_regions("mouth", "teeth")[:, None], (1, 1))
    return Rig(model, rig.neutral + offsets, rig.blendshapes)


def _score_edges(model: HeadModel, head: Tensor, camera: Camera, image: Tensor, points: Tensor) -> Tensor:
    """Return the log likelihood that the teeth end at each row of the (ROW_COUNT, COLUMN_COUNT, 3) `points`."""
    crop, pixels = OrientedCrop.from_point(camera, MOUTH_CENTER, MOUTH_SPAN), camera.project(points)[0]
    colors = sample_normalized(crop_image(image, crop, CROP_SIZE), 2 * crop.from_image(pixels) - 1)
    red, green, _ = encode_log(colors)[0]
    # The lips lie in front of the teeth, so their rows are found in the image.
    top, down = pixels[0].mean(0), (pixels[1] - pixels[0]).mean(0)
    lip_rows = (camera.project(head[model.landmarks_68[61:68]])[0] - top) @ down / (down @ down)
    upper, lower, rows = lip_rows[:3].mean(), lip_rows[4:].mean(), torch.arange(ROW_COUNT, device=head.device)
    is_inside = ((rows > upper) & (rows < lower)).float()
    brightness = (green - compute_quantiles(green.mean(1), is_inside, ENAMEL_QUANTILE)).exp().clamp(max=1)
    enamel = (brightness * smoothstep(*REDNESS_RANGE, red - green)).mean(1)
    crowns = functional.pad(torch.stack([enamel * is_inside, is_inside]), (CROWN_ROW_COUNT, -1))
    total, count = crowns.unfold(1, CROWN_ROW_COUNT, 1).sum(2)
    gap = functional.pad(enamel, (0, GAP_ROW_COUNT - 1), value=1).unfold(0, GAP_ROW_COUNT, 1).amin(1)
    contrast = (total / (count + 1) - gap).clamp(min=0).sqrt()
    return EDGE_WEIGHT * smoothstep(*GAP_RANGE, STEP * (lower - upper)) * contrast
