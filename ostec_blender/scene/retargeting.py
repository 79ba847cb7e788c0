"""Giving the artist's own mesh a head's shape, shape keys and textures. `restore_target` takes that back."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import bmesh
import bpy
import numpy as np
from bpy.types import Material, Object

from ..client import OstecError, protocol
from . import binding, bodies, gaze, materials
from .attachments import drive_by_shape_key
from .blocks import alive, new_object
from .body_materials import ORIGINAL
from .character import INNER_PARTS, get_armature, get_inner_parts, list_bound_meshes
from .fit_space import estimate_fit_matrix, estimate_world_matrix, read_basis
from .rig import find_bone
from .spaces import blender_from_head, read, write
from .transforms import get_world_matrix, invert, set_world_matrix, to_matrix, transform_points
from .weights import read_weights, write_weights

INNER_REGIONS = ("mouth", "teeth", "eye_left", "eye_right")
SPINE = ("Neck", "Head")  # their weights are the first fields; Chest takes the rest
MIN_KEY_OFFSET = 1e-6  # meters


def check_target(meshes: Sequence[Object]) -> None:
    if not any(obj.data.uv_layers for obj in meshes):
        raise OstecError("no_uvs", f"{meshes[0].name!r} has no UV map.", "Unwrap it, so that it can take textures.")
    for obj in meshes:
        if any(modifier.type == "MIRROR" for modifier in obj.modifiers):
            cause = f"{obj.name!r} has a Mirror modifier, and a face and its shape keys are not symmetric."
            raise OstecError("bad_mesh", cause, "Apply that modifier.")


def write_fields(head: Object, path: Path) -> list[str]:
    """Save the spine's weights and each shape key's offsets in fit space as (V, C) fields. Returns the keys' names."""
    keys = head.data.shape_keys.key_blocks[1:] if head.data.shape_keys else []
    basis, weights, linear = read_basis(head.data), read_weights(head), invert(estimate_fit_matrix(head))[:3, :3]
    names = [bone.name if (bone := find_bone(head.ostec.rig.data.bones, name)) else name for name in SPINE]
    spine = [weights.get(name, np.zeros(len(basis))) for name in names]
    offsets = [(read(key.points, "co", 3) - basis) @ linear.T for key in keys]
    np.save(path, np.column_stack([*spine, *offsets]).astype(np.float32))
    return [key.name for key in keys]


def keep_original_mesh(obj: Object) -> None:
    """Give the object a copy of its mesh to change. The artist's stays in the file."""
    if ORIGINAL not in obj:
        original, obj.data = obj.data, obj.data.copy()
        obj[ORIGINAL], original.use_fake_user = original, True


def reshape_meshes(
    head: Object, meshes: Sequence[Object], body: bodies.BodyFiles, arrays: Mapping, key_names: Sequence[str]
) -> Object:
    """Apply the engine's `arrays` to the character, on which `head` is placed. Returns the mesh that has the face."""
    starts, counts = np.cumsum([0, *map(len, body.vertices)]), []
    for obj, start, is_hidden in zip(meshes, starts, body.split_by_mesh(arrays["is_hidden"]), strict=False):
        rows = np.flatnonzero((arrays["indices"] >= start) & (arrays["indices"] < start + len(is_hidden)))
        counts.append(len(rows))
        if len(rows):
            keep_original_mesh(obj)
            indices, fields = arrays["indices"][rows] - start, arrays["fields"][rows]
            local_from_fit = invert(get_world_matrix(obj)) @ estimate_world_matrix(head)
            move_basis(obj, indices, transform_points(local_from_fit, blender_from_head(arrays["vertices"][rows])))
            offsets = fields[:, len(SPINE) :].reshape(len(rows), -1, 3)
            offsets = (offsets * (np.abs(offsets).max(2, keepdims=True) > MIN_KEY_OFFSET)) @ local_from_fit[:3, :3].T
            write_shape_keys(obj, indices, dict(zip(key_names, offsets.swapaxes(0, 1), strict=True)))
            follow_shape_keys(obj, head)
            if get_armature(obj) in (None, head.ostec.rig):
                skin_to_own_rig(obj, head.ostec.rig, indices, fields[:, : len(SPINE)])
        bodies.hide_old_head(obj, is_hidden.astype(float), smooth=False)
    return meshes[int(np.argmax(counts))]


def move_basis(obj: Object, indices: np.ndarray, positions: np.ndarray) -> None:
    """Move the vertices `indices` in the basis, and by as much in the artist's shape keys."""
    basis = read_basis(obj.data)
    offsets = np.zeros_like(basis)
    offsets[indices] = positions - basis[indices]
    for key in obj.data.shape_keys.key_blocks if obj.data.shape_keys else ():
        write(key.points, "co", read(key.points, "co", 3) + offsets)
    write(obj.data.vertices, "co", basis + offsets)
    obj.data.update()


def write_shape_keys(obj: Object, indices: np.ndarray, offsets: Mapping[str, np.ndarray]) -> None:
    if obj.data.shape_keys is None:
        obj.shape_key_add(name="Basis", from_mix=False)
    basis, keys = read_basis(obj.data), obj.data.shape_keys.key_blocks
    for name, rows in offsets.items():
        positions = basis.copy()
        positions[indices] += rows
        write((keys.get(name) or obj.shape_key_add(name=name, from_mix=False)).points, "co", positions)


def follow_shape_keys(obj: Object, head: Object) -> None:
    """Drive each of the object's keys by the head's key of that name."""
    for source in head.data.shape_keys.key_blocks[1:]:
        if key := obj.data.shape_keys.key_blocks.get(source.name):
            key.driver_remove("value")
            drive_by_shape_key(key.driver_add("value").driver, head, source.name)


def skin_to_own_rig(obj: Object, own_rig: Object, indices: np.ndarray, spine_weights: np.ndarray) -> None:
    weights = np.zeros((len(obj.data.vertices), len(SPINE)))
    weights[indices] = spine_weights.clip(0, 1)
    for name, row in zip((*SPINE, "Chest"), (*weights.T, 1 - weights.sum(1)), strict=True):
        if bone := find_bone(own_rig.data.bones, name):
            write_weights(obj, bone.name, row.round(3))
    binding.set_armature(obj, own_rig)
    obj.modifiers.move(next(index for index, one in enumerate(obj.modifiers) if one.type == "ARMATURE"), 0)
    if obj.parent is None:
        set_world_matrix(obj, get_world_matrix(obj), own_rig)


def wear_textures(
    meshes: Sequence[Object], originals: Sequence[Material | None], tiles: Sequence[protocol.Tile]
) -> None:
    """Replace each of the `originals` that has `tiles` by one skin material, on all the meshes that show it."""
    for index in {tile["material"] for tile in tiles}:
        material = None
        for obj in [obj for obj in meshes if bodies.HIDDEN not in obj]:
            worn = [slot.material for slot in obj.material_slots] or [None]
            for slot in [slot for slot, one in enumerate(worn) if one == originals[index]]:
                keep_original_mesh(obj)
                if material is None:
                    own_tiles: list[protocol.Tile] = [{**t, "material": slot} for t in tiles if t["material"] == index]
                    materials.wear_tiles(obj, own_tiles, bodies.get_render_uv_map(obj.data))
                    material = obj.material_slots[slot].material
                obj.material_slots[slot].material = material


def separate_inner_parts(head: Object, armature: Object | None) -> None:
    """Show a copy of the head's eyes, teeth and tongue, and hide the head, which stays as the hair's surface."""
    look_target = gaze.get_look_target(head)
    gaze.remove_look_target(head)
    weights, mesh, editable = read_weights(head), head.data.copy(), bmesh.new()
    is_inner = np.any([weights[name] > 0.5 for name in INNER_REGIONS if name in weights], 0)
    editable.from_mesh(mesh)
    bmesh.ops.delete(editable, geom=[vertex for vertex in editable.verts if not is_inner[vertex.index]])
    editable.to_mesh(mesh)
    editable.free()
    used = set(read(mesh.polygons, "material_index", dtype=np.int32).tolist())
    for index in sorted(set(range(len(mesh.materials))) - used, reverse=True):
        mesh.materials.pop(index=index)
    parts = head[INNER_PARTS] = new_object(f"{head.name} Eyes and Teeth", mesh, head.users_collection[0], head)
    mesh.name = parts.name
    if mesh.shape_keys:
        mesh.shape_keys.animation_data_clear()
        follow_shape_keys(parts, head)
    binding.set_armature(parts, head.ostec.rig)
    bodies.hide_object(head)
    if armature:
        bodies.hide_rigid_parts(armature)
        binding.bind_head(head, armature, {})
    if look_target:
        gaze.add_look_target(head, look_target)


def restore_target(head: Object, keep_shape: bool = False) -> None:
    """Show the head again in place of its eyes and teeth. Unless `keep_shape`, the target gets its own mesh back."""
    if INNER_PARTS not in head:
        return
    is_duplicate = alive(head[INNER_PARTS]) != get_inner_parts(head)
    if parts := get_inner_parts(head):
        bpy.data.batch_remove([parts, parts.data])
    del head[INNER_PARTS]
    bodies.show_object(head)
    if is_duplicate:
        head.ostec.own_mesh = None
        return
    target, armature = alive(head.ostec.own_mesh), get_armature(head)
    head.ostec.own_mesh, head.ostec.texture_is_current = None, True
    for obj in {*(list_bound_meshes(armature) if armature else ()), *filter(None, [target])}:
        bodies.restore_mesh(obj)
        if ORIGINAL in obj and not keep_shape:
            obj.data.use_fake_user = True  # it may hold later work of the artist
            obj.data = obj.pop(ORIGINAL)
        if obj == target and get_armature(obj) == head.ostec.rig:
            obj.modifiers.remove(next(one for one in obj.modifiers if one.type == "ARMATURE"))
            if obj.parent == head.ostec.rig:
                obj.matrix_basis, obj.parent = to_matrix(get_world_matrix(obj)), None
