"""The armature and the unskinned parts as a tree of nodes, at rest and on each frame of their animation."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import bpy
import numpy as np
from bpy.types import ID, Object

from ...client import OstecError
from .. import rig
from ..blocks import temporary
from ..spaces import read
from ..transforms import get_scale, get_world_matrix, invert
from . import records
from .parts import Part, transform_part

MAX_FRAME_COUNT = 36_000


@dataclass(frozen=True)
class Timeline:
    name: str
    frames: range


@dataclass(frozen=True)
class Hierarchy:
    """The armature is node 0, followed by its bones, and then by a node for each part that is not skinned."""

    nodes: Sequence[records.Node]
    timeline: Timeline | None
    animation: records.Animation | None
    bone_scale: float  # of the bones' lengths


def list_influences(objects: Sequence[Object]) -> list[ID]:
    """`objects`, with the parents, constraint targets, shape keys and driver sources that move them."""
    found: dict[ID, None] = {}
    waiting: list[ID | None] = list(reversed(objects))
    while waiting:
        if (block := waiting.pop()) is None or block in found:
            continue
        found[block] = None
        for curve in getattr(getattr(block, "animation_data", None), "drivers", ()):
            waiting += [target.id for variable in curve.driver.variables for target in variable.targets]
        if isinstance(block, Object):
            owners = [block, *(block.pose.bones if block.pose else ())]
            waiting += [getattr(one, "target", None) for owner in owners for one in owner.constraints]
            waiting += [block.parent, getattr(block.data, "shape_keys", None)]
    return list(found)


def list_clips(block: ID) -> Iterator[tuple[str, float, float]]:
    """The name, first frame and last frame of the active action and of each strip that plays."""
    if data := getattr(block, "animation_data", None):
        if data.action and not getattr(data.action, "is_empty", False):
            yield data.action.name, *data.action.frame_range
        for track in data.nla_tracks if data.use_nla else ():
            yield from ((x.name, x.frame_start, x.frame_end) for x in track.strips if not (track.mute or x.mute))


def find_timeline(objects: Sequence[Object]) -> Timeline | None:
    clips = [clip for block in list_influences(objects) for clip in list_clips(block)]
    if not clips:
        return None
    names, starts, ends = zip(*clips, strict=True)
    frames = range(math.floor(min(starts)), math.ceil(max(ends)) + 1)
    if len(frames) > MAX_FRAME_COUNT:
        cause = f"The animation has {len(frames):,} frames, and an export takes at most {MAX_FRAME_COUNT:,}."
        raise OstecError("long_animation", cause, "Set a Manual Frame Range on its actions, or untick Animation.")
    return Timeline(names[0], frames)


def read_matrices(items: bpy.types.bpy_prop_collection, name: str) -> np.ndarray:
    return read(items, name, 16).reshape(-1, 4, 4).transpose(0, 2, 1)


def sample_frames(
    objects: Sequence[Object], armature: Object | None, frames: Sequence[int]
) -> tuple[dict[Object, np.ndarray], np.ndarray, dict[Object, dict[str, np.ndarray]]]:
    """Return each object's (F, 4, 4) world matrices, the (F, bones, 4, 4) pose, and each object's shape key values.

    Copies without modifiers play in a scene of their own, so no hair is evaluated and the artist's frame stays.
    """
    with temporary() as blocks:
        blocks.append(scene := bpy.data.scenes.new("OSTeC Sampling"))
        scene.render.fps, scene.render.fps_base = bpy.context.scene.render.fps, bpy.context.scene.render.fps_base
        copies = {obj: obj.copy() for obj in objects}
        for copy in copies.values():
            blocks.append(copy)
            copy.modifiers.clear()
            copy.hide_viewport, copy.show_only_shape_key, copy.active_shape_key_index = False, True, 0
            scene.collection.objects.link(copy)
        keys = {obj: obj.data.shape_keys for obj in objects if obj.type == "MESH" and obj.data.shape_keys}
        worlds, poses, values = [], [], []
        for frame in frames:
            scene.frame_set(frame)
            graph = scene.view_layers[0].depsgraph
            worlds.append([np.array(copy.evaluated_get(graph).matrix_world) for copy in copies.values()])
            poses += [read_matrices(copies[armature].evaluated_get(graph).pose.bones, "matrix")] if armature else []
            values.append([read(key.evaluated_get(graph).key_blocks, "value") for key in keys.values()])
    weights = {
        obj: {block.name: row for block, row in zip(key.key_blocks, np.array(rows).T, strict=True) if not block.mute}
        for (obj, key), rows in zip(keys.items(), zip(*values, strict=True), strict=True)
    }
    return dict(zip(copies, np.array(worlds).swapaxes(0, 1), strict=True)), np.array(poses), weights


def build_hierarchy(
    armature: Object | None, parts: Sequence[Part], timeline: Timeline | None, space: np.ndarray
) -> tuple[Hierarchy, list[Part]]:
    """Return the nodes, and the parts transformed to their nodes' space or, if skinned, to the world's.

    `space` rotates and scales Blender's world space. Uniform scales go into the data, so that nodes have a scale of 1.
    """
    surface, bpy_scene = parts[0].source, bpy.context.scene
    objects = list(dict.fromkeys([*(part.source for part in parts), *filter(None, [armature])]))
    worlds, poses, weights = sample_frames(objects, armature, timeline.frames) if timeline else ({}, np.empty(0), {})
    nodes: list[records.Node] = []
    # Of each node: its world matrices, at rest and then on each frame, and the matrix to its space from the new one.
    matrices: list[np.ndarray] = []
    axes: list[np.ndarray] = []
    rotation = space @ np.diag([*[1 / get_scale(space)] * 3, 1])

    def stack_matrices(obj: Object) -> np.ndarray:
        return np.array([get_world_matrix(obj), *worlds.get(obj, ())])

    def add_node(name: str, parent: int | None, world: np.ndarray, is_joint: bool = False) -> None:
        """An object's axes turn with `space`. A bone keeps its own, and has the armature's scale."""
        shrink = np.diag([*[1 / (get_scale(space @ (matrices[0] if is_joint else world)[0]) or 1)] * 3, 1])
        axes.append(shrink if is_joint else rotation.T @ shrink)
        nodes.append(records.Node(name, parent, np.eye(4), is_joint))
        matrices.append(world)

    bone_indices: dict[str, int] = {}
    parent: int | None
    if armature is not None:
        root = stack_matrices(armature)
        if surface.ostec.rig == armature:  # the mesh may have been moved, or be animated, without its own rig
            root = stack_matrices(surface) @ invert(get_world_matrix(surface)) @ rig.find_aligned_matrix(surface)
        add_node(armature.name, None, root)
        for bone in armature.data.bones:  # parents come first
            pose = poses[:, armature.pose.bones.find(bone.name)] if timeline else ()
            parent, bone_indices[bone.name] = bone_indices[bone.parent.name] if bone.parent else 0, len(nodes)
            add_node(bone.name, parent, root @ np.array([bone.matrix_local, *pose]), is_joint=True)

    part_nodes: list[int | None] = []
    for part in parts:
        part_nodes.append(None if part.is_skinned else len(nodes))
        if not part.is_skinned:
            world, parent = stack_matrices(part.source), 0 if armature else None
            if armature and (name := find_parent_bone(part.source, armature)) in bone_indices:
                posed = get_world_matrix(armature) @ np.array(armature.pose.bones[name].matrix)
                parent = bone_indices[name]
                world[0] = matrices[parent][0] @ invert(posed) @ world[0]
            add_node(part.name, parent, world)

    converted = [space @ world @ axis for world, axis in zip(matrices, axes, strict=True)]
    local = [
        x if node.parent is None else invert(converted[node.parent]) @ x
        for node, x in zip(nodes, converted, strict=True)
    ]
    animation = None
    if timeline:
        times = np.arange(len(timeline.frames)) * bpy_scene.render.fps_base / bpy_scene.render.fps
        animation = records.Animation(timeline.name, times, np.stack(local, 1)[1:], weights)
    parts = [
        transform_part(
            replace(part, node=index), space @ get_world_matrix(part.source) if index is None else invert(axes[index])
        )
        for part, index in zip(parts, part_nodes, strict=True)
    ]
    nodes = [replace(node, matrix=x[0]) for node, x in zip(nodes, local, strict=True)]
    return Hierarchy(nodes, timeline, animation, get_scale(invert(axes[0]))), parts


def find_parent_bone(obj: Object, armature: Object) -> str:
    """The name of the bone of `armature` that carries `obj` or one of its ancestors, or ""."""
    while obj.parent not in (None, armature):
        obj = obj.parent
    return obj.parent_bone if obj.parent is not None and obj.parent_type == "BONE" else ""
