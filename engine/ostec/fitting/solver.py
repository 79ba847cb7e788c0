"""Gauss-Newton for PIFR's Eq. 4 and 5 under a perspective camera: one identity, and a pose for each photo."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..geometry.camera import Camera, project_points
from ..head.model import HeadModel
from ..head.rig import turn_shoulders
from ..ops.linear import convert_rotation_vectors, gather_rows, solve_positive_definite
from ..perception.correspondences import Correspondences
from ..perception.initial_pose import TYPICAL_DISTANCE, TYPICAL_FOCAL
from . import priors

OUTLIER_SCALE = 2.5  # standard deviations at which a correspondence's weight has halved
DAMPING = 25.0  # of the rotation and the scale, which a few pins leave undetermined
MIN_DISTANCE = 0.18  # meters, so that the lens stays clear of the nose
STEP_FRACTIONS = (1.0, 0.5, 0.2, 0.05, 0.0)  # of the line search
# A pose's unknowns. The camera varies as u = centre + (scale X + shift) / (1 + Z / distance), in which a change of
# perspective leaves the head's size and position in the image unchanged.
ROTATION, SHIFT, LOG_SCALE, LOG_DISTANCE, NECK, EXPRESSION = (
    slice(0, 3),
    slice(3, 5),
    5,
    6,
    slice(7, 10),
    slice(10, None),
)


@dataclass(frozen=True)
class ViewParameters:
    camera: Camera
    expression: Tensor  # (51,) blendshape weights in 0..1; the eyeLook ones hold the gaze
    neck: Tensor  # (3,) rotation vector that turns the shoulders under the head
    recorded_focal: float | None = None
    teeth_closed: bool = False

    @classmethod
    def from_camera(
        cls, model: HeadModel, camera: Camera, recorded_focal: float | None = None, teeth_closed: bool = False
    ) -> "ViewParameters":
        return cls(
            camera, model.mean.new_zeros(len(model.blendshapes)), model.mean.new_zeros(3), recorded_focal, teeth_closed
        )


class _State(NamedTuple):
    """The unknowns of L candidates for B photos."""

    identity: Tensor  # (L, K)
    rotation: Tensor  # (L, B, 3, 3)
    translation: Tensor  # (L, B, 3)
    focal: Tensor  # (L, B, 1)
    neck: Tensor  # (L, B, 3)
    expression: Tensor  # (L, B, 51)


def compute_robust_cost(residuals: Tensor, is_inlier: Tensor) -> Tensor:
    """Return the Cauchy cost, summed over the last axis."""
    squares = residuals.square()
    return squares.where(is_inlier, OUTLIER_SCALE**2 * (squares / OUTLIER_SCALE**2).log1p()).sum(-1) / 2


def compute_robust_weights(residuals: Tensor, is_inlier: Tensor) -> Tensor:
    return 1 / (1 + (residuals * ~is_inlier / OUTLIER_SCALE).square())


def solve_parameters(
    model: HeadModel,
    correspondences: Sequence[Correspondences],
    views: Sequence[ViewParameters],
    identity: Tensor | None = None,
    step_count: int = 8,
    fit_shape: bool = True,
) -> tuple[Tensor, list[ViewParameters]]:
    """Return the most probable identity and views from a start. Without `fit_shape`, only the poses change."""
    problem, cameras = _Problem(model, correspondences, views), [view.camera for view in views]
    table = model.mean.new_tensor(np.array([[[*one.rotation.ravel(), *one.translation, one.focal] for one in cameras]]))
    state = _State(
        model.mean.new_zeros(1, len(model.shape_modes)) if identity is None else identity[None],
        table[..., :9].unflatten(2, (3, 3)),
        table[..., 9:12],
        table[..., 12:],
        torch.stack([view.neck for view in views])[None],
        torch.stack([view.expression for view in views])[None],
    )
    fractions = table.new_tensor(STEP_FRACTIONS)[:, None]
    for _ in range(step_count):
        identity_step, pose_step = problem.compute_step(state, fit_shape)
        candidates = _apply_step(state, fractions * identity_step, fractions[..., None] * pose_step)
        best = problem.compute_cost(candidates).nan_to_num(torch.inf).argmin(0, keepdim=True)
        state = _State(*(values[best] for values in candidates))
    rows = torch.cat([state.rotation.flatten(2), state.translation, state.focal], 2)[0].cpu().double().numpy()
    cameras = [
        replace(camera, rotation=row[:9].reshape(3, 3), translation=row[9:12], focal=float(row[12]))
        for camera, row in zip(cameras, rows, strict=True)
    ]
    return state.identity[0], [
        replace(view, camera=camera, expression=expression, neck=neck)
        for view, camera, expression, neck in zip(views, cameras, state.expression[0], state.neck[0], strict=True)
    ]


def _apply_step(state: _State, identity_step: Tensor, step: Tensor) -> _State:
    largest = torch.cat([step[..., ROTATION], step[..., LOG_SCALE : LOG_DISTANCE + 1]], 2).abs().amax(2, True)
    step = step * (0.5 / largest.clamp(min=0.5))
    scale = state.focal / state.translation[..., 2:]
    new_scale = scale * step[..., LOG_SCALE, None].exp()
    distance = (state.translation[..., 2:] * step[..., LOG_DISTANCE, None].exp()).clamp(min=MIN_DISTANCE)
    return _State(
        state.identity + identity_step,
        convert_rotation_vectors(step[..., ROTATION]) @ state.rotation,
        torch.cat([(state.translation[..., :2] * scale + step[..., SHIFT]) / new_scale, distance], 2),
        new_scale * distance,
        # Rotation vectors compose so to second order.
        state.neck + step[..., NECK] + torch.linalg.cross(step[..., NECK], state.neck) / 2,
        (state.expression + step[..., EXPRESSION]).clamp(0, 1),
    )


class _Problem:
    """The cost over B photos, whose correspondences are padded to R rows with zero weights."""

    def __init__(
        self, model: HeadModel, correspondences: Sequence[Correspondences], views: Sequence[ViewParameters]
    ) -> None:
        columns = zip(*(vars(one).values() for one in correspondences), strict=True)
        vertices, self.pixels, self.directions, self.is_inlier = (
            pad_sequence(list(column), True) for column in columns
        )
        self.mean, self.shoulders, self.pivot = (
            model.mean[vertices],
            model.regions["shoulders"][vertices],
            model.neck_pivot,
        )
        distinct, inverse = vertices.unique(return_inverse=True)
        modes = torch.cat([basis.index_select(1, distinct) for basis in (model.shape_modes, model.blendshapes)])
        self.modes = gather_rows(modes.permute(1, 2, 0).contiguous(), inverse)  # (B, R, 3, M)

        def upload(values: object) -> Tensor:
            return model.mean.new_tensor(np.array(values))

        self.shape_precision = model.shape_precision
        self.centre = upload([[view.camera.centre] for view in views])
        expression_priors = [
            priors.make_expression_prior(model.blendshape_names, model.smile_couplings, view.teeth_closed)
            for view in views
        ]
        self.precision, self.penalty = map(upload, zip(*expression_priors, strict=True))
        focals = [view.recorded_focal or TYPICAL_FOCAL * max(view.camera.size) for view in views]
        self.prior_means = upload([[0, 0, 0, np.log(TYPICAL_DISTANCE), np.log(focal)] for focal in focals])
        focal_sigmas = [
            priors.RECORDED_LOG_FOCAL_SIGMA if view.recorded_focal else priors.LOG_FOCAL_SIGMA for view in views
        ]
        self.prior_sigmas = upload([[*priors.NECK_SIGMAS, priors.LOG_DISTANCE_SIGMA, sigma] for sigma in focal_sigmas])
        # The logarithms of scale and distance add up to that of the focal length.
        unknowns = np.eye(EXPRESSION.start + len(model.blendshapes))
        rows = np.vstack([unknowns[NECK], unknowns[LOG_DISTANCE], unknowns[LOG_SCALE] + unknowns[LOG_DISTANCE]])
        self.prior_jacobian = upload(rows) / self.prior_sigmas[..., None]
        self.prior_hessian = self.prior_jacobian.mT @ self.prior_jacobian
        self.prior_hessian[:, EXPRESSION, EXPRESSION] += self.precision
        self.prior_hessian[:, :LOG_DISTANCE, :LOG_DISTANCE] += upload(np.diag([*[DAMPING] * 3, 1e-6, 1e-6, DAMPING]))

    def compute_cost(self, state: _State) -> Tensor:
        """Return the (L,) negative log posterior."""
        residuals = self._project_vertices(state)[-1]
        slope = (state.expression[..., None, :] @ self.precision)[..., 0, :] / 2 + self.penalty
        prior = self._compute_prior_residuals(state).square().sum(2) / 2 + (state.expression * slope).sum(2)
        shape_prior = (state.identity @ self.shape_precision * state.identity).sum(1) / 2
        return (compute_robust_cost(residuals, self.is_inlier) + prior).sum(1) + shape_prior

    def compute_step(self, state: _State, fit_shape: bool) -> tuple[Tensor, Tensor]:
        """Return the steps of the identity and the (B, 61) poses, for a `state` with one candidate."""
        identity, expression, count = state.identity[0], state.expression[0], state.identity.shape[1]
        jacobian, residuals = self._compute_jacobian(state)
        weighted = (jacobian * compute_robust_weights(residuals, self.is_inlier)[..., None]).mT
        hessian, gradient = weighted @ jacobian, weighted @ residuals[..., None]
        pose_gradient = (
            gradient[:, count:] + self.prior_jacobian.mT @ self._compute_prior_residuals(state)[0, ..., None]
        )
        pose_gradient[:, EXPRESSION] += self.precision @ expression[..., None] + self.penalty[..., None]

        # A weight at a bound stays there while the gradient points outwards.
        slope, is_free = pose_gradient[:, EXPRESSION, 0], torch.ones_like(pose_gradient)
        is_free[:, EXPRESSION, 0] = ((expression > 0) | (slope < 0)) & ((expression < 1) | (slope > 0)) & fit_shape
        pose_hessian = (hessian[:, count:, count:] + self.prior_hessian) * is_free * is_free.mT
        coupling = hessian[:, count:, :count] * is_free
        # The poses are independent given the identity, so each is eliminated by its Schur complement.
        rhs = torch.cat([pose_gradient * is_free, coupling], 2)
        solved = solve_positive_definite(pose_hessian + torch.diag_embed(1 - is_free[..., 0]), rhs)
        reduced = (torch.cat([gradient[:, :count], hessian[:, :count, :count]], 2) - coupling.mT @ solved).sum(0)
        reduced += torch.cat([self.shape_precision @ identity[:, None], self.shape_precision], 1)
        identity_step = -solve_positive_definite(reduced[:, 1:], reduced[:, :1]) * fit_shape
        pose_step = -solved[..., :1] - solved[..., 1:] @ identity_step
        return identity_step[:, 0].nan_to_num(0, 0, 0), pose_step[..., 0].nan_to_num(0, 0, 0)

    def _project_vertices(self, state: _State) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        """Return the (L, B, R, ...) shaped and posed vertices, their pixels and depths, and the residuals."""
        weights = torch.cat([state.identity[:, None].expand(-1, len(self.modes), -1), state.expression], 2)
        offsets = weights.transpose(0, 1) @ self.modes.flatten(1, 2).mT
        shaped = self.mean + offsets.transpose(0, 1).unflatten(2, (-1, 3))
        posed = turn_shoulders(shaped, state.neck, self.pivot, self.shoulders)
        pixels, depths = project_points(
            posed, state.rotation, state.translation[:, :, None], state.focal[..., None], self.centre
        )
        return shaped, posed, pixels, depths, ((pixels - self.pixels) * self.directions).sum(3)

    def _compute_prior_residuals(self, state: _State) -> Tensor:
        values = torch.cat([state.neck, state.translation[..., 2:].log(), state.focal.log()], 2)
        return (values - self.prior_means) / self.prior_sigmas

    def _compute_jacobian(self, state: _State) -> tuple[Tensor, Tensor]:
        """Return the (B, R, K + 61) derivatives by the identity and then the pose, and the (B, R) residuals."""
        shaped, posed, pixels, depths, residuals = (values[0] for values in self._project_vertices(state))
        rotation, focal, neck = state.rotation[0], state.focal[0, :, None], convert_rotation_vectors(state.neck[0])
        rotated, depths, shoulders = posed @ rotation.mT, depths.clamp(min=0.02)[..., None], self.shoulders[..., None]
        radial = ((pixels - self.centre) * self.directions).sum(2, True)
        by_rotated = torch.cat([self.directions * focal, -radial], 2) / depths
        by_posed = by_rotated @ rotation
        by_mode = (by_posed.lerp(by_posed @ neck, shoulders)[:, :, None] @ self.modes)[:, :, 0]
        count = state.identity.shape[1]
        columns = [
            by_mode[..., :count],
            torch.linalg.cross(rotated, by_rotated),
            by_rotated[..., :2] * state.translation[0, :, None, 2:] / focal,
            (by_rotated * rotated)[..., :2].sum(2, True),
            radial * rotated[..., 2:] / depths,
            shoulders * torch.linalg.cross((shaped - self.pivot) @ neck.mT, by_posed),
            by_mode[..., count:],
        ]
        return torch.cat(columns, 2), residuals
