"""Deforms a source head's face onto a target's, so that lids lie on lids and lips on lips. Lengths are in meters.

This is non-rigid ICP with a radial basis. It needs no landmarks: its features are the rims of the cavities.
"""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from .layers import LayeredMesh, average_by_label, label_grid_cells, select_near_points

MAX_FEATURE_OFFSET = 0.015  # between a rim, cavity or enclosed part and its counterpart on the other mesh
RIM_SPACING, SURFACE_SPACING = 0.003, 0.009  # of the nodes of the deformation
SURFACE_RADIUS = 0.04  # around the rims, within which the skin is fitted too
KERNEL_RADIUS = 0.08  # beyond which a node moves no skin
NORMAL_WEIGHT = 0.01  # the distance that counts as much as a difference of 1 between unit normals
RIM_STIFFNESSES, SURFACE_STIFFNESSES = np.geomspace(30, 1, 10), np.geomspace(3, 0.03, 6)  # of each iteration
CHUNK_SIZE = 256  # vertices evaluated at a time


def slide_features(source: LayeredMesh, target: LayeredMesh) -> np.ndarray:
    """Return the source's deformed (V, 3) vertices, which are unchanged if no rim has a counterpart."""
    vertices = source.mesh.vertices.copy()
    rims, goals = map(_thin_points, (source.cavity_rims, np.concatenate([target.cavity_rims, target.open_rims])))
    rims = rims[select_near_points(rims, goals, MAX_FEATURE_OFFSET)]
    goals = goals[select_near_points(goals, rims, MAX_FEATURE_OFFSET)]
    if not len(rims):
        return vertices
    faces = np.flatnonzero(source.is_outer_skin & select_near_points(source.mesh.centers, rims, SURFACE_RADIUS))
    faces = faces[np.unique(label_grid_cells(source.mesh.centers[faces], SURFACE_SPACING), return_index=True)[1]]
    nodes, rim_count = np.concatenate([rims, source.mesh.centers[faces]]), len(rims)
    kernel, coefficients = _evaluate_kernel(nodes, nodes), np.zeros_like(nodes)
    skin = KDTree(np.hstack([target.mesh.centers, NORMAL_WEIGHT * target.mesh.face_normals])[target.is_outer_skin])
    # The rims come first and alone, because the skin around them would resist a movement along itself.
    for count, stiffnesses in ((rim_count, RIM_STIFFNESSES), (len(nodes), SURFACE_STIFFNESSES)):
        for stiffness in stiffnesses:
            moved = nodes + kernel @ coefficients
            residuals = np.concatenate(
                [
                    _compute_rim_residuals(moved[:rim_count], goals),
                    _compute_plane_residuals(moved[rim_count:], source.mesh.face_normals[faces], skin),
                ]
            )
            coefficients[:count] += np.linalg.solve(
                kernel[:count, :count] + stiffness * np.eye(count), residuals[:count]
            )
    for start in range(0, len(vertices), CHUNK_SIZE):
        chunk = vertices[start : start + CHUNK_SIZE]
        chunk += _evaluate_kernel(chunk, nodes) @ coefficients
    return vertices


def _compute_rim_residuals(rims: np.ndarray, goals: np.ndarray) -> np.ndarray:
    """Return (N, 3) offsets from `rims` to `goals`. Pairs in both directions keep two lids from collapsing onto one."""
    distances = cdist(rims, goals)
    rim_index = np.concatenate([np.arange(len(rims)), distances.argmin(0)])
    goal_index = np.concatenate([distances.argmin(1), np.arange(len(goals))])
    return average_by_label(rim_index, goals[goal_index] - rims[rim_index], len(rims))


def _compute_plane_residuals(points: np.ndarray, normals: np.ndarray, skin: KDTree) -> np.ndarray:
    """Return (N, 3) offsets to the planes of the nearest triangles of `skin`, which holds centers and normals."""
    distances, index = skin.query(np.hstack([points, NORMAL_WEIGHT * normals]))
    centers, directions = skin.data[index, :3], skin.data[index, 3:] / NORMAL_WEIGHT
    heights = np.sum((centers - points) * directions, 1) * (distances < MAX_FEATURE_OFFSET)
    return heights[:, None] * directions


def _thin_points(points: np.ndarray) -> np.ndarray:
    labels = label_grid_cells(points, RIM_SPACING)
    return average_by_label(labels, points, labels.max(initial=-1) + 1)


def _evaluate_kernel(points: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Return Wendland's C2 function of the (N, M) distances, which is positive definite and 0 beyond KERNEL_RADIUS."""
    radii = np.minimum(cdist(points, nodes).astype(np.float32) / KERNEL_RADIUS, 1)
    return np.square(np.square(1 - radii)) * (4 * radii + 1)
