"""From the landmarks and silhouettes of one or more photos to the head that explains them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..geometry.visibility import compute_visibility
from ..head.model import HeadModel
from ..head.rig import Rig
from ..perception.analysis import ImageObservations
from ..perception.correspondences import Correspondences
from ..perception.segmentation import CropMaps
from .displacement import fit_residual_displacement
from .lips import compute_lip_closure, match_lip_gap, solve_lip_opening
from .silhouette import find_silhouette_correspondences
from .solver import ViewParameters, solve_parameters

EXPRESSION_SCALE = 0.004  # meters of motion at which a correspondence's squared weight has halved
MAX_DENSE_PHOTO_COUNT = 6  # more photos share this many sets of landmarks, which bounds the solver's time
MOUTH_BLENDSHAPES = ("mouthSmile", "jawOpen", "mouthUpperUp", "mouthLowerDown")


@dataclass(frozen=True)
class ModelFit:
    identity: Tensor
    views: Sequence[ViewParameters]
    correspondences: Sequence[Correspondences]  # to which it was last fitted, silhouettes included

    def pose_heads(self, model: HeadModel) -> list[Tensor]:
        """Return the vertices in each photo, with the model's own blendshapes."""
        rig = Rig(model, model.compute_neutral(self.identity), model.blendshapes)
        return [rig.pose(view.expression, view.neck) for view in self.views]


def fit_model(
    model: HeadModel,
    landmarks: Sequence[Correspondences],
    probabilities: Sequence[CropMaps],
    views: Sequence[ViewParameters],
    round_count: int = 2,
) -> ModelFit:
    """Fit the `landmarks` from the initial `views`, then find the silhouettes again in each round."""
    views = solve_parameters(model, landmarks, views, step_count=3, fit_shape=False)[1]
    fit = ModelFit(*solve_parameters(model, landmarks, views, step_count=6), landmarks)
    for _ in range(round_count):
        combined = [
            points + find_silhouette_correspondences(model, compute_visibility(model.mesh, head, view.camera), classes)
            for points, classes, head, view in zip(
                landmarks, probabilities, fit.pose_heads(model), fit.views, strict=True
            )
        ]
        weighted = downweight_by_expression(model, combined, fit.views)
        fit = ModelFit(*solve_parameters(model, weighted, fit.views, fit.identity, step_count=3), combined)
    return fit


def fit_observations(model: HeadModel, observations: Sequence[ImageObservations]) -> ModelFit:
    views = [
        ViewParameters.from_camera(model, one.camera, one.recorded_focal, one.teeth_closed) for one in observations
    ]
    landmarks = [one.correspondences for one in observations]
    if (stride := math.ceil(len(landmarks) / MAX_DENSE_PHOTO_COUNT)) > 1:
        landmarks = [one.subsample_points(stride, index) for index, one in enumerate(landmarks)]
    return fit_model(model, landmarks, [one.image.probabilities for one in observations], views)


def downweight_by_expression(
    model: HeadModel, correspondences: Sequence[Correspondences], views: Sequence[ViewParameters]
) -> list[Correspondences]:
    """Lower the weights where the expression is strong, so that the identity does not absorb the blendshapes' error."""
    return [
        one.scale_weights(compute_rigidity_weights(model, view)[one.vertices].maximum(one.is_inlier.float()))
        for one, view in zip(correspondences, views, strict=True)
    ]


def build_corrected_rig(model: HeadModel, fit: ModelFit) -> tuple[Rig, list[ViewParameters]]:
    """Return the rig that lies on the correspondences, and the views with their expressions on it."""
    neutral = model.compute_neutral(fit.identity)
    rig = Rig.from_neutral(model, neutral)
    heads = [rig.pose(view.expression, view.neck) for view in fit.views]
    offsets = fit_residual_displacement(model, fit.correspondences, heads, [view.camera for view in fit.views])
    targets = [head + offsets for head in heads]
    # Lips that the displacement opens are an expression. The neutral face keeps them together.
    opening = solve_lip_opening(rig, heads[0], targets[0])[0]
    offsets = offsets - torch.tensordot(opening, rig.blendshapes, 1)
    views = [replace(fit.views[0], expression=fit.views[0].expression + opening), *fit.views[1:]]
    # The model's error in a smile belongs to this person's blendshapes, not to their neutral face.
    rigidity = torch.stack([compute_rigidity_weights(model, view) for view in views]).amax(0)[:, None] ** 2
    neutral = neutral + rigidity * offsets
    rig = Rig.from_neutral(model, neutral + torch.tensordot(compute_lip_closure(model, neutral), model.blendshapes, 1))
    add_to_mouth_blendshapes(rig, views[0], (1 - rigidity) * offsets)

    return rig, [
        replace(view, expression=match_lip_gap(rig, view, target)) for view, target in zip(views, targets, strict=True)
    ]


def add_to_mouth_blendshapes(rig: Rig, view: ViewParameters, offsets: Tensor) -> None:
    """Change the blendshapes in place, so that the expression of `view` gains the (V, 3) `offsets`."""
    weights = view.expression * rig.model.select_blendshapes(*MOUTH_BLENDSHAPES)
    rig.blendshapes.addcmul_((weights / (weights @ weights + 1e-12))[:, None, None], offsets)


def deform_rig(rig: Rig, offsets: Tensor, views: Sequence[ViewParameters]) -> tuple[Rig, list[ViewParameters]]:
    """Add (V, 3) `offsets` to the neutral head. Its lids and lips close again, and the `views` keep their lip gaps."""
    model, neutral = rig.model, rig.neutral + offsets
    targets = [rig.pose(view.expression, view.neck) for view in views]
    neutral = neutral + torch.tensordot(compute_lip_closure(model, neutral), model.blendshapes, 1)
    rig = Rig.from_neutral(model, neutral, rig.blendshapes)
    return rig, [
        replace(view, expression=match_lip_gap(rig, view, target)) for view, target in zip(views, targets, strict=True)
    ]


def compute_rigidity_weights(model: HeadModel, view: ViewParameters) -> Tensor:
    """Return (V,) weights that are 1 where mouth and jaw do not move a vertex, and fall as they move it further."""
    # The jaw is a hinge, which differs little between people.
    weights = model.select_blendshapes(*MOUTH_BLENDSHAPES) - 0.75 * model.select_blendshapes("jawOpen")
    offsets = torch.tensordot(view.expression * weights, model.blendshapes, 1)
    return (1 + offsets.square().sum(1) / EXPRESSION_SCALE**2).rsqrt()
