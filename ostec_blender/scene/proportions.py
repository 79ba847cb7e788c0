"""Writing the proportion sliders into a head's mesh, shape keys, bones, lashes and hair, and its size into its rig."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
from bpy.types import Object
from mathutils import Matrix, Vector

from . import attachments, rig
from .blocks import alive, make_single_user, object_mode
from .character import is_attached
from .exporting import records
from .fit_space import FITTED, estimate_mesh_matrix, read_basis, read_fitted
from .hair import guides
from .hair.objects import get_hair, pause_hair
from .model_shape import UNADJUSTED, face_parts, read_fit, read_unadjusted
from .sliders import SLIDERS, Face, compute_key_scales, compute_offsets
from .spaces import blender_from_head, head_from_blender, read, write, write_attribute
from .transforms import get_scale, get_world_matrix, invert, transform_points

VALUES = "ostec_proportions"  # a custom property of the mesh: the sliders that are not 0, as they are written into it
INVERSION_STEP_COUNT, INVERSION_TOLERANCE = 8, 1e-7  # meters
Values = Mapping[str, float]


def get_values(head: Object) -> dict[str, float]:
    return {name: value for name, value in head.data.get(VALUES, {}).items() if name in SLIDERS}


def find_shape_obstacle(head: Object) -> str | None:
    """Why the sliders cannot be used, if they cannot."""
    if alive(head.ostec.own_mesh):
        return "The sliders do not shape a Target Mesh."
    if FITTED not in head.data.attributes or not (head.ostec.neutral or read_fit(head) is not None):
        return "This mesh no longer has the vertices of its fit."
    return None


def set_values(head: Object, values: Values) -> None:
    """The sliders that `values` does not name become 0."""
    previous, values = get_values(head), {name: value for name, value in values.items() if value}
    if values == previous or (fit := read_fit(head)) is None:
        return
    object_mode()
    make_single_user(head)
    fit, mesh_matrix = head_from_blender(fit), estimate_mesh_matrix(head)
    move_eye_bones(head, fit, mesh_matrix, previous, values)
    reshape_mesh(head, fit, mesh_matrix, values)
    move_hair(head, fit, mesh_matrix, previous, values)
    attachments.update_attachments(head)


def reset_mesh(copy: Object) -> None:
    """Give a temporary copy of a head the proportions that its photos show."""
    if get_values(copy) and (fit := read_fit(copy)) is not None:
        reshape_mesh(copy, head_from_blender(fit), estimate_mesh_matrix(copy), {})


def adjust_new_hair(head: Object) -> None:
    """For guides that were grown on the photos' proportions."""
    if (values := get_values(head)) and (fit := read_fit(head)) is not None:
        move_hair(head, head_from_blender(fit), estimate_mesh_matrix(head), {}, values)


@contextmanager
def suspend_values(head: Object) -> Iterator[None]:
    values = get_values(head)
    set_values(head, {})
    try:
        yield
    finally:
        set_values(head, values)


def reshape_mesh(head: Object, fit: np.ndarray, mesh_matrix: np.ndarray, values: Values) -> None:
    """FITTED moves with the vertices, so that fit space stays where it is. Sculpting is kept."""
    mesh, unadjusted = head.data, read_unadjusted(head.data)
    face = Face(fit, head_from_blender(unadjusted))
    fitted = unadjusted + blender_from_head(compute_offsets(face, values)) * unadjusted.any(1, keepdims=True)
    old, offsets = read_basis(mesh), (fitted - read_fitted(mesh)) @ mesh_matrix[:3, :3].T.astype(np.float32)
    scales = compute_key_scales(face, values) / compute_key_scales(face, get_values(head))
    new, scales = old + offsets, scales.repeat(3, 1)
    for key in mesh.shape_keys.key_blocks if mesh.shape_keys else ():
        write(key.points, "co", new + (read(key.points, "co", 3) - old) * scales)
    write(mesh.vertices, "co", new)
    write_attribute(mesh, FITTED, "FLOAT_VECTOR", "POINT", fitted)
    write_attribute(mesh, UNADJUSTED, "FLOAT_VECTOR", "POINT", unadjusted)
    mesh[VALUES] = dict(values)
    if not values:
        mesh.attributes.remove(mesh.attributes[UNADJUSTED])
        del mesh[VALUES]
    mesh.update()


def move_eye_bones(head: Object, fit: np.ndarray, mesh_matrix: np.ndarray, previous: Values, values: Values) -> None:
    centers = Face(fit, face_parts.find_eye_centers(fit))
    offsets = blender_from_head(compute_offsets(centers, values) - compute_offsets(centers, previous))
    if offsets.any() and (armature := alive(head.ostec.rig)):
        make_single_user(armature)
        linear = (invert(get_world_matrix(armature)) @ get_world_matrix(head) @ mesh_matrix)[:3, :3]
        with pause_hair(head):
            rig.move_bones(armature.data, dict(zip(rig.EYES, map(Vector, offsets @ linear.T), strict=True)))


def move_hair(head: Object, fit: np.ndarray, mesh_matrix: np.ndarray, previous: Values, values: Values) -> None:
    hair = get_hair(head)
    if hair is None or hair.library or not guides.has_guides(hair.data):
        return
    fit_from_hair = invert(get_world_matrix(head) @ mesh_matrix) @ get_world_matrix(hair)
    roots = head_from_blender(transform_points(fit_from_hair, guides.read_roots(hair.data)))
    face = Face(fit, invert_offsets(fit, roots.astype(np.float32), previous))
    offsets = blender_from_head(compute_offsets(face, values) - compute_offsets(face, previous))
    guides.move_guides(hair, head, offsets @ mesh_matrix[:3, :3].T)


def invert_offsets(fit: np.ndarray, points: np.ndarray, values: Values) -> np.ndarray:
    """The (N, 3) points that `values` move to `points`, by fixed-point iteration on those that have not converged."""
    estimates, indices = points.copy(), np.arange(len(points))
    for _ in range(INVERSION_STEP_COUNT if values else 0):
        previous = estimates[indices]
        estimates[indices] = current = points[indices] - compute_offsets(Face(fit, previous), values)
        if not len(indices := indices[records.find_moved_rows(current - previous, INVERSION_TOLERANCE)]):
            break
    return estimates


def get_size(head: Object) -> float:
    """The head's scale in the world. Drawing reads it, so it does not evaluate the scene."""
    return get_scale(np.array(head.matrix_world) if head.constraints else get_world_matrix(head))


def set_size(head: Object, size: float) -> None:
    """Scale the rig, of which the head, its hair and its cameras are children. A body decides its head's size."""
    if is_attached(head) or not (current := get_size(head)):
        return
    objects = {head, *filter(None, map(alive, (head.ostec.rig, head.ostec.own_mesh)))}
    pivot = Matrix.Translation(get_world_matrix(head)[:3, 3])
    change = np.array(pivot @ Matrix.Scale(size / current, 4) @ pivot.inverted())
    for obj in [obj for obj in objects if obj.parent not in objects]:
        world_matrix = get_world_matrix(obj)
        obj.matrix_basis = obj.matrix_basis @ Matrix((invert(world_matrix) @ change @ world_matrix).tolist())
