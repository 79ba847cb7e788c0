"""A scene that holds only an export's objects, for Blender's FBX, USD, OBJ and Alembic exporters."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import bpy
import numpy as np
from bpy.types import ID, Object, PoseBone
from mathutils import Matrix

from ..animation import Channels, write_action
from ..blocks import new_object, temporary
from ..spaces import write
from ..transforms import invert, to_matrix
from . import transforms
from .modifiers import read_positions
from .motion import Hierarchy, Timeline
from .parts import Part, transform_part

TRANSFORM_PATHS = ("location", "rotation_quaternion", "scale")


def stack_frames(hierarchy: Hierarchy, index: int) -> np.ndarray:
    """The (1 + F, 4, 4) matrices of a node: at rest, and then on each frame."""
    frames = hierarchy.animation.matrices[:, index] if hierarchy.animation else ()
    return np.array([hierarchy.nodes[index].matrix, *frames])


def list_channels(owner: Object | PoseBone, matrices: np.ndarray) -> Channels:
    """The channels that give `owner` the (F, 4, 4) `matrices` as its `matrix_basis`."""
    owner.rotation_mode = "QUATERNION"
    translations, rotations, scales = transforms.decompose_motion(matrices)
    paths = zip(TRANSFORM_PATHS, (translations, np.roll(rotations, 1, 1), scales), strict=True)
    return {(owner.path_from_id(path), index): row for path, values in paths for index, row in enumerate(values.T)}


def add_action(block: ID, channels: Channels, timeline: Timeline, blocks: list[ID]) -> None:
    """The channels start at frame 0, the rest pose, which exporters take for the file's own."""
    if channels:
        write_action(block, timeline.name, channels, 0)
        blocks.append(block.animation_data.action)


def build_armature(source: Object, hierarchy: Hierarchy, blocks: list[ID]) -> Object:
    """A copy with plain inheritance and no constraints, as its animation is baked."""
    blocks += [data := source.data.copy(), obj := new_object(source.name, data, bpy.context.scene.collection)]
    data.animation_data_clear()
    data.transform(Matrix.Scale(hierarchy.bone_scale, 4))
    data.pose_position, obj.matrix_basis = "POSE", to_matrix(hierarchy.nodes[0].matrix)
    for bone in data.bones:
        bone.use_inherit_rotation, bone.inherit_scale, bone.use_local_location = True, "FULL", True
    bpy.context.view_layer.update()  # gives it a pose
    if hierarchy.timeline:
        channels = list_channels(obj, stack_frames(hierarchy, 0))
        for index, node in enumerate(hierarchy.nodes):
            if node.is_joint:
                channels |= list_channels(
                    obj.pose.bones[node.name], invert(node.matrix) @ stack_frames(hierarchy, index)
                )
        add_action(obj, channels, hierarchy.timeline, blocks)
    return obj


def bind_part(part: Part, armature: Object | None, hierarchy: Hierarchy, blocks: list[ID]) -> None:
    """Give the copy its parent, shape keys and actions."""
    obj, animation, timeline = part.copy, hierarchy.animation, hierarchy.timeline
    obj.parent = armature
    if part.node is None:
        part = transform_part(part, invert(hierarchy.nodes[0].matrix))
        obj.modifiers.new("Armature", "ARMATURE").object = armature
    else:
        node = hierarchy.nodes[part.node]
        obj.matrix_basis = to_matrix(node.matrix)
        if armature and node.parent:  # Blender attaches a child to the bone's tail
            obj.parent_type, obj.parent_bone = "BONE", hierarchy.nodes[node.parent].name
            obj.matrix_parent_inverse = Matrix.Translation((0, -armature.data.bones[obj.parent_bone].length, 0))
        if timeline:
            add_action(obj, list_channels(obj, stack_frames(hierarchy, part.node)), timeline, blocks)
    if not part.targets:
        return
    basis = read_positions(obj.data)
    curves: Mapping[str, np.ndarray] = animation.weights.get(part.source, {}) if animation else {}
    channels: Channels = {}
    obj.shape_key_add(name="Basis", from_mix=False)
    for target in part.targets:
        key = obj.shape_key_add(name=target.name, from_mix=False)
        write(key.points, "co", basis + target.to_dense(len(basis)))
        original = part.source.data.shape_keys.key_blocks[target.name]
        key.slider_min, key.slider_max, key.value = original.slider_min, original.slider_max, target.weight
        if target.name in curves and (curves[target.name] != target.weight).any():
            channels[key.path_from_id("value"), 0] = np.insert(curves[target.name], 0, target.weight)
    if timeline:
        add_action(obj.data.shape_keys, channels, timeline, blocks)


@contextmanager
def isolate_objects(objects: Sequence[Object], timeline: Timeline | None, meters_per_unit: float) -> Iterator[None]:
    """Make a scene with only `objects` the context's, so that stepping through frames evaluates nothing else."""
    with temporary() as blocks:
        blocks.append(scene := bpy.data.scenes.new(timeline.name if timeline else "Export"))
        scene.render.fps, scene.render.fps_base = bpy.context.scene.render.fps, bpy.context.scene.render.fps_base
        scene.unit_settings.scale_length = meters_per_unit
        scene.frame_start, scene.frame_end = 1, len(timeline.frames) if timeline else 1
        scene.frame_current = 0  # the rest pose
        for obj in objects:
            scene.collection.objects.link(obj)
        with bpy.context.temp_override(scene=scene, view_layer=scene.view_layers[0]):
            yield
