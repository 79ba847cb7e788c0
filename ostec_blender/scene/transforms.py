"""4 x 4 matrices as NumPy arrays, and the world matrix of an object."""

import bpy
import numpy as np
from bpy.types import Object
from mathutils import Matrix

TOLERANCE = 1e-4  # on the cosine between two axes, and on the ratio of their lengths


def to_matrix(matrix: np.ndarray) -> Matrix:
    return Matrix(matrix.tolist())


def transform_points(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def invert(matrix: np.ndarray) -> np.ndarray:
    """The pseudoinverse, because an object can have a scale of zero."""
    return np.linalg.pinv(matrix)


def is_similarity(matrix: np.ndarray) -> bool:
    """Whether the matrix scales uniformly. It may also rotate, translate and mirror."""
    scales = np.linalg.svd(matrix[:3, :3], compute_uv=False)
    return bool(np.ptp(scales) < TOLERANCE * scales[0])


def get_scale(matrix: np.ndarray) -> float:
    """The median singular value, which a stretch along one axis does not change."""
    return float(np.linalg.svd(matrix[:3, :3], compute_uv=False)[1])


def get_orthogonal_part(matrix: np.ndarray) -> np.ndarray:
    """The (3, 3) rotation or reflection of the polar decomposition."""
    left, _, right = np.linalg.svd(matrix[:3, :3])
    return left @ right


def get_world_matrix(obj: Object) -> np.ndarray:
    """`matrix_world` is stale for an object that is disabled or excluded, so plain parenting is resolved here."""
    if obj.constraints or (obj.parent is not None and obj.parent_type != "OBJECT"):
        bpy.context.view_layer.update()
        return np.array(obj.matrix_world, float)
    basis = np.array(obj.matrix_basis, float)
    return basis if obj.parent is None else get_world_matrix(obj.parent) @ np.array(obj.matrix_parent_inverse) @ basis


def set_world_matrix(obj: Object, world_matrix: np.ndarray, parent: Object) -> None:
    """Parent `obj` to `parent` at `world_matrix`. The parent inverse takes up the difference, as it can hold shear."""
    parent_inverse = invert(get_world_matrix(parent)) @ world_matrix @ invert(np.array(obj.matrix_basis))
    obj.parent, obj.parent_type, obj.matrix_parent_inverse = parent, "OBJECT", to_matrix(parent_inverse)


def get_meters_per_unit() -> float:
    units = bpy.context.scene.unit_settings
    # Blender stores single precision, and 0.01 must give a scale of exactly 100.
    return 1.0 if units.system == "NONE" else float(f"{units.scale_length:.6g}")
