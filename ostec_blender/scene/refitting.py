"""Moving a head's mesh, shape keys and bones to another fit, with the artist's changes kept."""

import numpy as np
from bpy.types import Object
from mathutils import Vector

from . import rig
from .blocks import alive, make_single_user
from .exporting import records
from .fit_space import FITTED, estimate_mesh_matrix, read_basis, read_fitted
from .mesh import size_of
from .model_shape import find_nearest_indices, read_unadjusted
from .result import Result
from .spaces import decode_array, read, write
from .transforms import get_scale, get_world_matrix, invert

KEY_SIZE_TOLERANCE = 2e-4  # meters, summed over all coordinates of a shape key's offsets


def get_previous_neutral(head: Object, result: Result) -> np.ndarray | None:
    """The (V, 3) vertices of the head's last fit, or None if the mesh has vertices that do not come from that fit."""
    fitted = read_unadjusted(head.data)
    if not (len(fitted) and fitted.any(1).all()):
        return None
    if head.ostec.neutral:
        return decode_array(head.ostec.neutral)
    # Release 0.4.0 stored only the attribute, which is the whole fit while the topology is unchanged.
    corners = read(head.data.loops, "vertex_index", dtype=np.int32)
    is_unchanged = len(fitted) == len(result.neutral) and np.array_equal(corners, result.head["corner_vertices"])
    return fitted if is_unchanged else None


def deform_head(head: Object, result: Result, previous_neutral: np.ndarray) -> None:
    """Add the difference between the two fits to the mesh and to the eye bones."""
    make_single_user(head)
    mesh_matrix, displacement = estimate_mesh_matrix(head), result.neutral - previous_neutral
    indices = find_nearest_indices(previous_neutral, read_fitted(head.data))
    deform_mesh(head, result, displacement, indices, mesh_matrix)
    if armature := alive(head.ostec.rig):
        make_single_user(armature)
        linear = (invert(get_world_matrix(armature)) @ get_world_matrix(head) @ mesh_matrix)[:3, :3]
        regions = result.regions()
        offsets = {bone: np.average(displacement, 0, regions[region]) for bone, region in rig.EYES.items()}
        rig.move_bones(armature.data, {bone: Vector(linear @ offset) for bone, offset in offsets.items()})


def deform_mesh(
    head: Object, result: Result, displacement: np.ndarray, indices: np.ndarray, mesh_matrix: np.ndarray
) -> None:
    """`indices` gives each vertex of the mesh its row in `displacement`. Edited shape keys keep their offsets."""
    mesh, sizes, linear = head.data, head.ostec.key_sizes, mesh_matrix[:3, :3]
    old = read_basis(mesh)
    new = old + (displacement[indices] @ linear.T).astype(np.float32)
    rounding_error = np.spacing(np.abs(old).max()) / get_scale(mesh_matrix)
    fitted_keys = dict(result.shape_keys()) if len(indices) == len(displacement) else {}
    # Apply Transform changes the offsets along with the basis, and sculpting the basis does not.
    candidates = [np.array([matrix.T, invert(matrix).T], np.float32) for matrix in (linear, np.eye(3))]
    for key in mesh.shape_keys.key_blocks if mesh.shape_keys else ():
        offsets = read(key.points, "co", 3) - old
        if key.name in sizes and key.name in fitted_keys:
            tolerance = KEY_SIZE_TOLERANCE + rounding_error * len(records.find_moved_rows(offsets, 0))
            for local_from_fit, fit_from_local in candidates:
                if abs(size_of(offsets @ fit_from_local) - sizes[key.name].size) < tolerance:
                    offsets = fitted_keys[key.name].take(indices, 0) @ local_from_fit
                    sizes[key.name].size = size_of(fitted_keys[key.name])
                    break
        write(key.points, "co", new + offsets)
    write(mesh.vertices, "co", new)
    # A vertex of the model takes its new position exactly, so that rounding errors do not accumulate.
    residuals = read_fitted(mesh) + displacement[indices] - result.neutral[indices]
    write(mesh.attributes[FITTED].data, "vector", result.neutral[indices] + residuals * (np.abs(residuals) > 1e-7))
    mesh.update()
