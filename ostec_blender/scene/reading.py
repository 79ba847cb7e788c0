"""The scene as it is now, as arrays for the engine. Copies are posed, so that the artist's pose is kept."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from bpy.types import ID, Mesh, Object, PropertyGroup

from ..client import OstecError, protocol
from . import binding, gaze, neck, pose, proportions, rig
from .blocks import alive, new_object, temporary
from .cameras import VIEW_SIZE, read_camera, view_cameras
from .character import get_armature
from .fit_space import estimate_world_matrix
from .heads import surface_of
from .mesh import CROP
from .portraits import Portrait
from .spaces import head_from_blender, read
from .transforms import get_world_matrix, invert, set_world_matrix, transform_points


def free_copy(obj: Object, blocks: list[ID]) -> Object:
    """A visible copy in the same place, with data of its own and no constraints or animation."""
    copy = obj.copy()
    copy.data = obj.data.copy()
    blocks += [copy, copy.data]
    for block in (copy, getattr(copy.data, "shape_keys", None)):
        if block is not None:
            block.animation_data_clear()
    copy.constraints.clear()
    copy.hide_viewport, copy.hide_render, copy.hide_select = False, False, False
    # A parent inverse can hold shear, which the object's own location, rotation and scale cannot.
    blocks.append(parent := new_object("Parent", None, bpy.context.scene.collection))
    set_world_matrix(copy, get_world_matrix(obj), parent)
    bpy.context.scene.collection.objects.link(copy)
    return copy


@contextmanager
def stand_in(obj: Object, armature: Object | None) -> Iterator[tuple[Object, Object | None]]:
    """Copies of a mesh and of the armature that moves it."""
    obj.update_from_editmode()
    bpy.context.view_layer.update()
    with temporary() as blocks:
        copy, bones = free_copy(obj, blocks), armature and free_copy(armature, blocks)
        copy.show_only_shape_key = False
        if bones is not None:
            for modifier in copy.modifiers:
                if modifier.type == "ARMATURE" and modifier.object == armature:
                    modifier.object = bones
        yield copy, bones


def evaluated(obj: Object) -> Mesh:
    return obj.evaluated_get(bpy.context.evaluated_depsgraph_get()).data


def save_mesh(obj: Object, head: Object, uv_map: str, path: Path) -> np.ndarray:
    """Save the mesh as its modifiers leave it, in the head's space, and give its vertices."""
    vertices = vertices_of(obj, head)
    np.savez(path, vertices=vertices, **topology(evaluated(obj), uv_map))
    return vertices


def vertices_of(obj: Object, head: Object) -> np.ndarray:
    vertices = read(evaluated(obj).vertices, "co", 3)
    matrix = invert(estimate_world_matrix(head)) @ get_world_matrix(obj)
    if not np.allclose(matrix, np.eye(4), atol=1e-5):  # rounding must not change the texture of an untouched head
        vertices = transform_points(matrix, vertices).astype(np.float32)
    return head_from_blender(vertices)


@contextmanager
def readable(obj: Object, head: Object) -> Iterator[tuple[Object, Object | None]]:
    if not obj.data.polygons and obj.mode != "EDIT":
        raise OstecError("bad_mesh", f"{obj.name!r} has no faces.", "Choose another mesh.")
    with stand_in(obj, alive(head.ostec.rig)) as (copy, bones):
        gaze.unmask_look_keys(copy)
        if obj == head and binding.is_bound(head):  # the photo shows the head with its own neck and shoulders
            neck.remove_modifiers(copy)
            binding.unbind_mesh(copy, bones)
        for modifier in list(copy.modifiers):
            # Smoothing barely moves so dense a mesh, and cropped shoulders may be shown again.
            if obj == head and (modifier.type == "SUBSURF" or modifier.name == CROP):
                copy.modifiers.remove(modifier)
            elif modifier.type == "ARMATURE" and binding.is_bound(head) and modifier.object == get_armature(head):
                copy.modifiers.remove(modifier)  # a Target Mesh lies on the head in its body's rest pose
        yield copy, bones


def pose_as_photo(copy: Object, bones: Object | None, head: Object, shot: PropertyGroup) -> None:
    proportions.reset_mesh(copy)
    pose.set_expression(copy, pose.get_expression(shot))
    if bones is not None:
        rig.rest(bones)
        pose.set_neck(bones, pose.compute_neck_pose(head, bones, shot.neck))


def write_mesh(obj: Object, head: Object, uv_map: str, path: Path) -> None:
    """Save the mesh in the pose that it has now."""
    with readable(obj, head) as (copy, _):
        save_mesh(copy, head, uv_map, path)


def topology(mesh: Mesh, uv_map: str) -> dict[str, Any]:
    mesh.calc_loop_triangles()
    return {
        "polygon_sizes": read(mesh.polygons, "loop_total", dtype=np.int32),
        "polygon_parts": read(mesh.polygons, "material_index", dtype=np.int32),
        "corner_vertices": read(mesh.loops, "vertex_index", dtype=np.int32),
        "triangle_corners": read(mesh.loop_triangles, "loops", 3, np.int32),
        **({"corner_uvs": read(mesh.uv_layers[uv_map].data, "uv", 2)} if uv_map in mesh.uv_layers else {}),
    }


def weights_of(obj: Object, group: str) -> np.ndarray:
    mesh = evaluated(obj)
    index, weights = obj.vertex_groups.find(group), np.zeros(len(mesh.vertices), np.float32)
    for vertex in mesh.vertices:
        for member in vertex.groups:
            if member.group == index:
                weights[vertex.index] = member.weight
    if not weights.any():
        cause = f"Nothing is painted in the vertex group {group!r}."
        raise OstecError("empty_region", cause, "Press Paint Region, and paint what is to be redone.")
    return weights


def read_portraits(head: Object, folder: Path) -> list[Portrait]:
    return [Portrait.from_shot(shot, folder / f"photo{index}") for index, shot in enumerate(head.ostec.shots)]


def write_scene(
    head: Object, portraits: Sequence[Portrait], uv_map: str, folder: Path, group: str = ""
) -> protocol.Scene:
    """The mesh as it stands in each photo, with the cameras. A vertex group's weights go to weights.npy."""
    shots = list(head.ostec.shots)
    if lost := [shot.name for shot in shots if not alive(shot.camera)]:
        raise OstecError("no_camera", f"The photo {lost[0]!r} has no camera.", "Press Refit, or remove that photo.")
    sightings: list[protocol.Sighting] = []
    with readable(surface_of(head), head) as (copy, bones):
        for index, (shot, portrait) in enumerate(zip(shots, portraits, strict=True)):
            pose_as_photo(copy, bones, head, shot)
            vertices = vertices_of(copy, head) if index else save_mesh(copy, head, uv_map, folder / "mesh.npz")
            np.save(path := portrait.folder / "vertices.npy", vertices)
            camera = read_camera(shot.camera, head, tuple(shot.size))
            sightings.append({"portrait": portrait.message(), "camera": camera, "vertices": path})
        if group:
            np.save(folder / "weights.npy", weights_of(copy, group))
    views = [read_camera(view, head, VIEW_SIZE) for view in view_cameras(head)]
    return {"mesh": folder / "mesh.npz", "sightings": sightings, "views": views or None}
