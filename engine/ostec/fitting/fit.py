"""From the observations of one or more photos to a fitted head."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from ..geometry.visibility import compute_visibility
from ..head.model import HeadModel
from ..head.rig import Rig
from ..networks.interfaces import Landmarker
from ..perception.analysis import ImageObservations
from ..texture.unwrap import PosedView
from .pifr import fuse_frontal_fit, refit_with_error_weights
from .refine import build_corrected_rig, fit_observations
from .solver import ViewParameters
from .teeth import fit_teeth


@dataclass(frozen=True)
class FitResult:
    identity: Tensor  # (K,) weights of the shape modes
    rig: Rig  # the neutral head with its residual displacement, and its blendshapes
    views: Sequence[ViewParameters]
    observations: Sequence[ImageObservations]

    def pose_views(self) -> list[PosedView]:
        mesh = self.rig.model.mesh
        return [
            PosedView(observed.image, compute_visibility(mesh, self.rig.pose(view.expression, view.neck), view.camera))
            for observed, view in zip(self.observations, self.views, strict=True)
        ]


def fit_head(
    model: HeadModel, observations: Sequence[ImageObservations], method: str, landmarker: Landmarker
) -> FitResult:
    """`method` is "plain", "weighted" or "pifr"."""
    fit = fit_observations(model, observations)
    if method != "plain":
        fit = refit_with_error_weights(model, fit)
    if method == "pifr":
        fit = fuse_frontal_fit(model, fit, observations[0].image, landmarker)
    rig, views = build_corrected_rig(model, fit)
    rig = fit_teeth(rig, views, [one.image.pixels for one in observations])
    return FitResult(fit.identity, rig, views, observations)
