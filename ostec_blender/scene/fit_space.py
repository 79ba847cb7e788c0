"""Where fit space lies in a head's local space. Fit space is the engine's head space with Blender's axes, in meters.

Set Origin and Apply Transform rewrite a mesh's coordinates and leave no record of it. They do not touch the attribute
that holds each vertex's fitted position, so the transform is estimated from the two sets of points.
"""

import numpy as np
from bpy.types import Mesh, Object

from .blocks import alive, is_head, temporary
from .spaces import read
from .transforms import get_orthogonal_part, get_scale, get_world_matrix, invert, is_similarity

FITTED = ".ostec_fitted"  # the attribute that holds each vertex's position in fit space, without sculpting
SAMPLE_COUNT = 2000
ITERATION_COUNT = 12


def read_basis(mesh: Mesh) -> np.ndarray:
    """The (V, 3) local positions with all shape keys at zero."""
    return read(mesh.shape_keys.key_blocks[0].points if mesh.shape_keys else mesh.vertices, "co", 3)


def read_fitted(mesh: Mesh) -> np.ndarray:
    """The (V, 3) fitted positions. A vertex that the artist added, or joined to the head, has zeros."""
    if FITTED not in mesh.attributes:
        return np.zeros((len(mesh.vertices), 3), np.float32)
    return read(mesh.attributes[FITTED].data, "vector", 3)


def estimate_affine(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Fit a 4 x 4 matrix to (N, 3) point pairs by least trimmed squares, which ignores the sculpted ones."""
    step = len(source) // SAMPLE_COUNT + 1
    rows, target = np.column_stack([source[::step], np.ones(len(source[::step]))]), target[::step].astype(float)
    matrix, inliers = np.eye(4), np.ones(len(rows), bool)
    for _ in range(ITERATION_COUNT):
        matrix[:3] = np.linalg.lstsq(rows[inliers], target[inliers], rcond=None)[0].T
        residuals = np.linalg.norm(rows @ matrix[:3].T - target, axis=1)
        inliers = residuals <= np.median(residuals)
    return matrix


def estimate_mesh_matrix(head: Object) -> np.ndarray:
    """The matrix from fit space to the head's local space. It is exactly the identity for an untransformed mesh."""
    with temporary() as blocks:
        mesh = head.data
        if mesh.is_editmode:  # attributes have no data in Edit mode
            head.update_from_editmode()
            blocks.append(mesh := mesh.copy())
        fitted, basis = read_fitted(mesh), read_basis(mesh)
    if np.array_equal(fitted, basis):
        return np.eye(4)
    known = fitted.any(1)
    matrix = estimate_affine(fitted[known], basis[known]) if known.any() else np.eye(4)
    is_singular = np.linalg.matrix_rank(matrix[:3, :3], 1e-6) < 3
    return np.eye(4) if is_singular or np.allclose(matrix, np.eye(4), rtol=0, atol=1e-5) else matrix


def estimate_fit_matrix(head: Object) -> np.ndarray:
    """The matrix from fit space to the head's local space, for cameras and for what they see.

    A stretch or a reflection counts only if the photo camera has it too, as after Apply Scale. One that was made in
    Edit mode or by sculpting is part of the head's shape.
    """
    matrix = estimate_mesh_matrix(head)
    camera = next(
        (shot.camera for shot in head.ostec.shots if alive(shot.camera) and is_head(shot.camera.parent)), None
    )
    if camera is None:
        return matrix
    owner = camera.parent  # the original, for a duplicate that has no cameras of its own yet
    camera_matrix = invert(get_world_matrix(owner)) @ get_world_matrix(camera)
    if is_similarity(camera_matrix):
        matrix[:3, :3] = get_scale(matrix) * get_orthogonal_part(matrix)
        if owner == head and np.linalg.det(matrix) * np.linalg.det(camera_matrix) < 0:
            matrix[:3, 0] *= -1
    return matrix


def estimate_world_matrix(head: Object) -> np.ndarray:
    """The matrix from fit space to world space."""
    return get_world_matrix(head) @ estimate_fit_matrix(head)
