"""PIFR's additions to the plain fit: weights from the errors (Eq. 5), and fusion with a frontal image (Eq. 6 to 9)."""

from dataclasses import replace

from torch import Tensor

from ..geometry.camera import Camera
from ..geometry.render import render_mesh
from ..geometry.visibility import compute_visibility
from ..head.layout import HEAD_CENTER
from ..head.model import HeadModel
from ..networks.interfaces import Landmarker
from ..ops.color import quantize_image
from ..perception.landmarks import locate_landmarks, make_head_crop
from ..perception.segmentation import SegmentedImage
from ..texture.interior import paint_default_interior
from ..texture.symmetry import fill_by_mirroring
from ..texture.unwrap import PosedView, unwrap_view
from .refine import ModelFit, downweight_by_expression
from .solver import ViewParameters, solve_parameters

TEXTURE_SIZE = 256
HEADLIGHT, BACKGROUND = 0.2, 0.63


def refit_with_error_weights(model: HeadModel, fit: ModelFit) -> ModelFit:
    """Eq. 5. The paper gives no formula; weights grow with the error's square root, so outliers cannot dominate."""
    weighted = []
    for one, head, view in zip(fit.correspondences, fit.pose_heads(model), fit.views, strict=True):
        errors = one.compute_residuals(head, view.camera).abs()
        weighted.append(one.scale_weights((errors / (errors.mean() + 1e-9)).clamp(0.5, 3).sqrt()))
    weighted = downweight_by_expression(model, weighted, fit.views)
    return ModelFit(*solve_parameters(model, weighted, fit.views, fit.identity, step_count=3), fit.correspondences)


def render_frontal_image(model: HeadModel, view: PosedView, camera: Camera) -> Tensor:
    """Eq. 6: return the uint8 image of the face through the frontal `camera`, with its hidden side mirrored in."""
    color = fill_by_mirroring(model, unwrap_view(model, view, TEXTURE_SIZE))
    textures = [*color.chunk(2, 3), *paint_default_interior(model.device)]
    return quantize_image(render_mesh(model.mesh, view.buffer.vertices, camera, textures, HEADLIGHT, BACKGROUND))


def fuse_frontal_fit(model: HeadModel, fit: ModelFit, image: SegmentedImage, landmarker: Landmarker) -> ModelFit:
    """Eq. 7 to 9 for the first photo, `image`. Identity and expression are fused, then each pose is refitted."""
    first, camera = fit.views[0], Camera.from_orbit(0, 0, HEAD_CENTER, landmarker.span, landmarker.size)
    posed = PosedView(image, compute_visibility(model.mesh, fit.pose_heads(model)[0], first.camera))
    face = locate_landmarks(
        render_frontal_image(model, posed, camera), make_head_crop(camera, landmarker.span), landmarker, model, True
    )
    start = replace(ViewParameters.from_camera(model, camera, None, first.teeth_closed), neck=first.neck)
    landmarks = [face.make_correspondences()]
    frontal = refit_with_error_weights(
        model, ModelFit(*solve_parameters(model, landmarks, [start], step_count=5), landmarks)
    )

    error, frontal_error = _compute_mean_error(model, fit), _compute_mean_error(model, frontal)
    weight = error / (error + frontal_error)  # w1 of Eq. 9
    # The frontal image's eyes are drawn, so they carry no evidence.
    expression = first.expression.lerp(frontal.views[0].expression, weight * (1 - model.select_blendshapes("eye")))
    views, identity = (
        [replace(first, expression=expression), *fit.views[1:]],
        fit.identity.lerp(frontal.identity, weight),
    )
    return ModelFit(
        *solve_parameters(model, fit.correspondences, views, identity, 3, fit_shape=False), fit.correspondences
    )


def _compute_mean_error(model: HeadModel, fit: ModelFit) -> Tensor:
    """Return the first photo's mean reprojection error in meters."""
    rows, camera = fit.correspondences[0], fit.views[0].camera
    pixels = rows.compute_residuals(fit.pose_heads(model)[0], camera) / rows.directions.norm(dim=1)
    return pixels.abs().mean() / camera.pixels_per_meter + 1e-9
