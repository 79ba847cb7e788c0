"""Finds a head on a mesh of any size and orientation, by geometry alone, and fits the model's identity to it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.spatial.transform import Rotation

from ..errors import OstecError
from ..head.layout import SKIN_VERTEX_COUNT
from ..head.model import HeadModel
from .closest import TriangleBvh
from .layers import label_grid_cells
from .similarity import Similarity
from .surface import convert_to_tensor
from .uv_mesh import UvMesh

HEAD_FRACTIONS = np.geomspace(1, 0.09, 11)  # of a mesh's height, from a head alone to a tall body
WIDTH_RANGE = 0.45, 1.6  # of a head's width and depth over its height
SEARCH_STAGES = ((0.03, 5, 8), (0.012, 16, 1))  # sample spacing in meters, iterations, and candidates kept
ROBUST_DISTANCE = 0.006  # meters, at which a pair has half its weight
MAX_ERROR = 0.005  # meters, between the mean face and a surface that is taken for a face
GOOD_ERROR = 0.0035  # at which the search ends
MAX_PIECE_COUNT = 5
IDENTITY_PRIORS = np.geomspace(3e-3, 3e-5, 10)  # square meters for a coefficient of 1, in each iteration


@dataclass(frozen=True)
class Samples:
    """Evenly spread vertices of the model."""

    indices: np.ndarray  # (N,)
    points: np.ndarray  # (N, 3)
    normals: np.ndarray  # (N, 3)

    @classmethod
    def from_head(cls, model: HeadModel, head: np.ndarray, spacing: float, scalp: bool = False) -> "Samples":
        """Of the face of (V, 3) `head`. Hair may cover the rest, which `scalp` includes."""
        regions = model.arrays.regions
        is_used = (regions["shoulders"] < 0.3) if scalp else (regions["face"] > 0.5)
        indices = np.flatnonzero(is_used[:SKIN_VERTEX_COUNT])
        indices = indices[np.unique(label_grid_cells(head[indices], spacing), return_index=True)[1]]
        return cls(indices, head[indices], model.mesh.compute_normals(convert_to_tensor(head)).numpy()[indices])


class SurfaceMatcher:
    """Point-to-plane ICP against one mesh. A transform takes head space to the mesh's space."""

    def __init__(self, mesh: UvMesh) -> None:
        self._mesh, self._bvh = mesh, TriangleBvh(mesh.corners)

    def match_points(self, points: np.ndarray, normals: np.ndarray, transform: Similarity) -> tuple[np.ndarray, ...]:
        """Return the offsets to the mesh and its normals, in head space, and each pair's weight."""
        found = self._bvh.find_closest(transform.transform_points(points)[None])
        offsets = transform.inverse.transform_points(found.interpolate(self._mesh.corners)[0]) - points
        directions = self._mesh.face_normals[found.face_index[0]] @ transform.rotation
        distances = np.linalg.norm(offsets, axis=1)
        scale = max(ROBUST_DISTANCE, float(np.median(distances)))
        return offsets, directions, np.sum(directions * normals, 1).clip(0.02) / (1 + (distances / scale) ** 2)

    def refine_transform(
        self, samples: Samples, transform: Similarity, iteration_count: int, rotate: bool = True
    ) -> Similarity:
        center = samples.points.mean(0)
        for _ in range(iteration_count):
            offsets, directions, weights = self.match_points(samples.points, samples.normals, transform)
            rows = _compute_rigid_jacobian(samples.points - center, directions, rotate)
            damping = 1e-2 * weights.sum() * np.diag([0.05**2] * 4 + [1] * 3)
            step = np.linalg.solve(
                rows.T * weights @ rows + damping, rows.T @ (weights * np.sum(offsets * directions, 1))
            )
            transform = transform.compose(_convert_step(step, center))
        return transform

    def measure_error(self, samples: Samples, transform: Similarity) -> float:
        """Return the mean distance in meters, clipped for outliers, plus a penalty for normals that disagree."""
        offsets, directions, _ = self.match_points(samples.points, samples.normals, transform)
        disagreement = 1 - np.sum(directions * samples.normals, 1)
        return float(np.mean(np.linalg.norm(offsets, axis=1).clip(max=0.02) + 0.005 * disagreement))


def locate_head(model: HeadModel, mesh: UvMesh, pieces: np.ndarray, hint: Similarity) -> tuple[Similarity, int]:
    """Return the transform from head space onto the mesh's face, and which of the (T,) `pieces` has that face.

    The head is sought at both ends of each axis of the pieces with the most triangles, and where `hint` puts it.
    """
    mean, counts = model.arrays.mean, np.bincount(pieces)
    stages = [Samples.from_head(model, mean, stage[0], scalp=index == 0) for index, stage in enumerate(SEARCH_STAGES)]
    best = (np.inf, hint, 0)
    for piece in np.argsort(-counts, stable=True)[: min(MAX_PIECE_COUNT, np.count_nonzero(counts))].tolist():
        surface = mesh.select_triangles(pieces == piece)
        matcher, candidates = SurfaceMatcher(surface), [hint, *_propose_transforms(model, surface.centers)]
        for samples, (_, iteration_count, kept_count) in zip(stages, SEARCH_STAGES, strict=True):
            candidates = [matcher.refine_transform(samples, one, iteration_count) for one in candidates]
            errors = np.array([matcher.measure_error(samples, one) for one in candidates])
            candidates = [candidates[index] for index in errors.argsort()[:kept_count]]
        best = min(best, (errors.min(), candidates[0], piece), key=lambda entry: entry[0])
        if best[0] < GOOD_ERROR:
            break
    if not best[0] < MAX_ERROR:
        remedy = "Use a mesh with a human face. If it has one, put the head over that face, and try again."
        raise OstecError("no_face", "No face was found on the mesh.", remedy)
    return best[1], best[2]


def fit_identity(model: HeadModel, skin: UvMesh) -> np.ndarray:
    """Return the (V, 3) vertices of the model's head that is nearest to `skin`, which lies about on the mean head."""
    matcher, mean, transform = SurfaceMatcher(skin), model.arrays.mean, Similarity()
    samples = Samples.from_head(model, mean, 0.004, scalp=True)
    basis = model.identity[:, samples.indices].numpy()
    coefficients, center = np.zeros(len(basis)), samples.points.mean(0)
    importance = 0.2 + model.arrays.regions["face"][samples.indices]
    for prior in IDENTITY_PRIORS:
        points = samples.points + np.tensordot(coefficients, basis, 1)
        offsets, directions, weights = matcher.match_points(points, samples.normals, transform)
        rows = np.hstack(
            [_compute_rigid_jacobian(points - center, directions, True), np.einsum("knc,nc->nk", basis, directions)]
        )
        priors, weights = np.r_[np.full(7, 1e-6), np.full(len(basis), prior)], weights * importance
        gradient = rows.T @ (weights * np.sum(offsets * directions, 1)) - priors * np.r_[np.zeros(7), coefficients]
        step = np.linalg.solve(rows.T * weights @ rows + np.diag(priors), gradient)
        transform, coefficients = transform.compose(_convert_step(step[:7], center)), coefficients + step[7:]
    return transform.transform_points(model.compute_neutral(convert_to_tensor(coefficients)).numpy())


def _propose_transforms(model: HeadModel, points: np.ndarray) -> Iterator[Similarity]:
    """Yield the transforms that put the mean head, facing along an axis, in the top of (N, 3) `points`."""
    skin = model.arrays.mean[:SKIN_VERTEX_COUNT]
    skull = skin[skin[:, 1] > skin[model.arrays.landmarks_68[8], 1]]  # above the chin
    center, height = (skull.min(0) + skull.max(0)) / 2, np.ptp(skull[:, 1])
    for rotation, fraction in product(Rotation.create_group("O").as_matrix(), HEAD_FRACTIONS):
        heights = points @ rotation[:, 1]
        size = fraction * np.ptp(heights)
        top = points[heights >= heights.max() - size] @ rotation
        widths = np.ptp(top[:, [0, 2]], axis=0)
        if (widths > WIDTH_RANGE[0] * size).all() and (widths < WIDTH_RANGE[1] * size).all():
            middle, scale = rotation @ (top.min(0) + top.max(0)) / 2, float(size / height)
            yield Similarity(scale, rotation, middle - scale * rotation @ center)


def _compute_rigid_jacobian(arms: np.ndarray, directions: np.ndarray, rotate: bool) -> np.ndarray:
    """Return the (N, 7) motion along `directions` for a rotation vector, a log scale and a translation."""
    return np.column_stack([np.cross(arms, directions) * rotate, np.sum(arms * directions, 1), directions])


def _convert_step(step: np.ndarray, center: np.ndarray) -> Similarity:
    scale, rotation = float(np.exp(np.clip(step[3], -0.2, 0.2))), Rotation.from_rotvec(step[:3]).as_matrix()
    return Similarity(scale, rotation, center + step[4:] - scale * rotation @ center)
