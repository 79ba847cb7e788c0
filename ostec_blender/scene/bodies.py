"""The artist's character as arrays for the engine, and the masks that hide its old head."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from bpy.types import Material, Mesh, Object

from ..client import OstecError, protocol
from . import body_materials
from .blocks import is_head, make_single_user
from .character import get_armature, list_bound_meshes
from .fit_space import read_basis
from .reading import evaluated, stand_in, topology
from .skeletons import find_head_bone
from .spaces import head_from_blender, read
from .transforms import get_world_matrix, invert, transform_points
from .weights import read_weights, remove_groups, write_weights

OLD_HEAD = "Hide Old Head"  # a Mask modifier, and its vertex group
HIDDEN = "ostec_hidden"  # a custom property of an object that was hidden as a part of the old head
MAX_TRIANGLES = 2_000_000  # as in the engine, but checked before the meshes are read


@dataclass(frozen=True)
class BodyFiles:
    message: protocol.TexturedMesh
    mesh_ids: list[int]
    material_ids: list[int | None]
    vertices: list[np.ndarray]  # (V, 3) of each mesh, in its local space

    def split_by_mesh(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, np.cumsum([len(one) for one in self.vertices])[:-1])


def find_character(context: bpy.types.Context, name: str) -> Object:
    """The mesh or armature called `name`."""
    obj = context.scene.objects.get(name)
    if obj is None or obj.type not in ("MESH", "ARMATURE"):
        raise OstecError("bad_target", f"The scene has no mesh or armature {name!r}.", "Name your character.")
    if is_head(obj) or any(is_head(other) and other.ostec.rig == obj for other in context.scene.objects):
        raise OstecError("bad_target", f"{name!r} is a head that OSTeC made, or its rig.", "Name your own character.")
    return obj


def find_body_armature(target: Object) -> Object | None:
    """The armature of a character. A head's own rig, to which a transfer has bound the mesh, does not count."""
    armature = target if target.type == "ARMATURE" else get_armature(target)
    return None if any(is_head(obj) and obj.ostec.rig == armature for obj in bpy.context.scene.objects) else armature


def list_skinned_meshes(armature: Object) -> list[Object]:
    """Those that are rendered, or would be but for an attached head."""
    meshes = [obj for obj in list_bound_meshes(armature) if get_armature(obj) and obj.data.polygons]
    return [obj for obj in meshes if HIDDEN in obj or not obj.hide_render]


def list_skull_bones(armature: Object) -> set[str]:
    skull = find_head_bone(armature)
    return {bone.name for bone in (skull, *skull.children_recursive)}


def check_meshes(meshes: Sequence[Object], target: Object) -> None:
    if not meshes or not all(obj.data.polygons for obj in meshes):
        raise OstecError("bad_mesh", f"{target.name!r} has no mesh with faces.", "Name your character.")
    if linked := [obj.name for obj in (*meshes, target) if obj.library or obj.data.library]:
        raise OstecError("linked_data", f"{linked[0]!r} is linked from another file.", "Make it local.")
    if (count := sum(len(obj.data.loops) - 2 * len(obj.data.polygons) for obj in meshes)) > MAX_TRIANGLES:
        cause = f"The character has {count:,} triangles, and the limit is {MAX_TRIANGLES:,}."
        raise OstecError("mesh_too_large", cause, "Lower its subdivision level, or decimate a copy.")


@contextmanager
def evaluate_at_rest(obj: Object, masked: bool) -> Iterator[Mesh]:
    """The mesh after its modifiers, but without its armature, and unless `masked` with its old head."""
    with stand_in(obj, None) as (copy, _):
        for modifier in list(copy.modifiers):
            if modifier.type == "ARMATURE" or (modifier.name == OLD_HEAD and not masked):
                copy.modifiers.remove(modifier)
        yield evaluated(copy)


def write_body(
    meshes: Sequence[Object], space: np.ndarray, directory: Path, skull_bones: set[str] | None = None
) -> BodyFiles:
    """Save the meshes as one, in the coordinates of the world matrix `space`, with the engine's axes.

    With `skull_bones` they are saved as their modifiers leave them, with their weights for those bones as the fields.
    Otherwise their own vertices are saved, and their normal maps too.
    """
    materials: list[Material | None] = []
    parts, vertices, weights = [], [], []
    for obj in meshes:
        slots = [body_materials.get_original(slot.material) for slot in obj.material_slots] or [None]
        materials += [material for material in dict.fromkeys(slots) if material not in materials]
        with evaluate_at_rest(obj, False) if skull_bones else nullcontext(obj.data) as mesh:
            vertices.append(read(mesh.vertices, "co", 3) if skull_bones else read_basis(mesh))
            matrix = invert(space) @ get_world_matrix(obj)
            parts.append(_read_triangles(mesh, vertices[-1], matrix, np.array([materials.index(m) for m in slots])))
            if skull_bones:
                rows = [row for name, row in read_weights(obj, mesh).items() if name in skull_bones]
                weights.append(np.sum([np.zeros(len(mesh.vertices)), *rows], 0))
    for part, start in zip(parts, np.cumsum([0, *map(len, vertices)]), strict=False):
        part["corner_vertices"] = part["corner_vertices"] + start
    arrays: dict[str, Any] = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    np.savez(directory / "body.npz", **arrays)
    kinds = ("color", "roughness") if skull_bones else body_materials.SOCKETS
    tiles = [body_materials.write_material(one, index, directory, kinds) for index, one in enumerate(materials)]
    message: protocol.TexturedMesh = {"mesh": directory / "body.npz", "textures": [t for one in tiles for t in one]}
    if skull_bones:
        np.save(directory / "head_weights.npy", np.concatenate(weights))
        message["fields"] = directory / "head_weights.npy"
    material_ids = [material and material.session_uid for material in materials]
    return BodyFiles(message, [obj.session_uid for obj in meshes], material_ids, vertices)


def get_render_uv_map(mesh: Mesh) -> str:
    return next((layer.name for layer in mesh.uv_layers if layer.active_render), "")


def _read_triangles(mesh: Mesh, positions: np.ndarray, matrix: np.ndarray, materials: np.ndarray) -> dict:
    arrays = topology(mesh, get_render_uv_map(mesh))
    corners = arrays["triangle_corners"][:, :: 1 if np.linalg.det(matrix) > 0 else -1]
    slots = arrays["polygon_parts"].repeat(arrays["polygon_sizes"])[corners[:, 0]]
    return {
        "vertices": head_from_blender(transform_points(matrix, positions)),
        "polygon_sizes": np.full(len(corners), 3),
        "polygon_parts": materials[slots.clip(max=len(materials) - 1)],
        "corner_vertices": arrays["corner_vertices"][corners.ravel()],
        "corner_uvs": arrays.get("corner_uvs", np.zeros((len(mesh.loops), 2), np.float32))[corners.ravel()],
    }


def hide_old_head(obj: Object, weights: np.ndarray, smooth: bool) -> None:
    """Hide what has (V,) `weights` above 0.5. `smooth` cuts the faces along that level."""
    if (weights > 0.5).all():
        hide_object(obj)
    elif (weights > 0.5).any():
        make_single_user(obj)
        write_weights(obj, OLD_HEAD, weights)
        # Before the armature, so that the vertices of the cut are skinned as the head's are.
        index = max((index + 1 for index, one in enumerate(obj.modifiers) if one.type != "ARMATURE"), default=0)
        obj.modifiers.new(OLD_HEAD, "MASK")
        obj.modifiers.move(len(obj.modifiers) - 1, index)
        mask = obj.modifiers[OLD_HEAD]
        mask.vertex_group, mask.invert_vertex_group, mask.use_smooth, mask.threshold = OLD_HEAD, True, smooth, 0.5


def hide_rigid_parts(armature: Object) -> None:
    """Hide the old eyes, teeth and hair that are parented to bones of the head."""
    skull_bones = list_skull_bones(armature)
    for obj in list_bound_meshes(armature):
        if obj.parent_type == "BONE" and obj.parent_bone in skull_bones and not obj.hide_render:
            hide_object(obj)


def hide_object(obj: Object) -> None:
    obj[HIDDEN], obj.hide_render = True, True
    if obj.name in bpy.context.view_layer.objects:
        obj.hide_set(True)


def show_object(obj: Object) -> None:
    if obj.pop(HIDDEN, False):
        obj.hide_render = False
        if obj.name in bpy.context.view_layer.objects:
            obj.hide_set(False)


def restore_mesh(obj: Object) -> None:
    """Show the old head again, in the artist's own materials."""
    show_object(obj)
    if OLD_HEAD in obj.modifiers:
        obj.modifiers.remove(obj.modifiers[OLD_HEAD])
    remove_groups(obj, [OLD_HEAD])
    body_materials.restore_materials(obj)
