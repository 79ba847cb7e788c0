"""Corrects a finished fit with the user's pins. It reads no photo, so it is fast enough to follow each drag."""

from collections.abc import Sequence
from dataclasses import replace

from ..perception.correspondences import Correspondences
from ..perception.manual_landmarks import MIN_PIN_COUNT, make_pin_correspondences, match_face
from ..perception.photo import ManualLandmarks
from .displacement import fit_residual_displacement
from .fit import FitResult
from .refine import deform_rig
from .solver import solve_parameters

STRIDE = 4  # of the landmarks that hold the rest of the head in place


def can_correct(fit: FitResult, pins: Sequence[ManualLandmarks]) -> bool:
    """Return False if the `pins` of a photo mark another face than `fit` found."""
    return all(
        len(own) < MIN_PIN_COUNT or (observed.landmarks is not None and match_face(own, observed.landmarks))
        for own, observed in zip(pins, fit.observations, strict=True)
    )


def apply_pins(fit: FitResult, pins: Sequence[ManualLandmarks]) -> FitResult:
    """Move each photo's `pins` onto their pixels, while its other landmarks resist leaving those of `fit`."""
    rig, model, correspondences = fit.rig, fit.rig.model, []
    for own, observed, view in zip(pins, fit.observations, fit.views, strict=True):
        rows = observed.correspondences
        vertices, directions = (
            x.unflatten(0, (-1, 2))[::STRIDE].flatten(0, 1) for x in (rows.vertices, rows.directions)
        )
        pixels = view.camera.project(rig.pose(view.expression, view.neck)[vertices])[0]
        held = Correspondences(vertices, pixels, directions * STRIDE**0.5, vertices < 0)
        correspondences.append(held + make_pin_correspondences(model, own, view.camera.pixels_per_meter))
    centered = replace(model, mean=rig.neutral, blendshapes=rig.blendshapes)
    weights, views = solve_parameters(centered, correspondences, fit.views, step_count=5)
    moved = replace(rig, neutral=centered.compute_neutral(weights))
    heads = [moved.pose(view.expression, view.neck) for view in views]
    offsets = fit_residual_displacement(model, correspondences, heads, [view.camera for view in views])
    return FitResult(fit.identity + weights, *deform_rig(moved, offsets, views), fit.observations)
