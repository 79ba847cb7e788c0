"""A facial capture as keyframes on a head's shape keys and on its head and eye bones."""

from collections.abc import Mapping, Sequence

import bpy
import numpy as np
from bpy.types import ID, FCurve, Object, PoseBone
from mathutils import Euler, Quaternion, Vector

from ..capture import EXPORT_REMEDY, Capture
from ..client import OstecError
from . import gaze
from .blocks import make_single_user
from .fit_space import estimate_world_matrix
from .skeletons import find_head_control
from .spaces import write
from .transforms import get_orthogonal_part, get_world_matrix, invert, to_matrix

LINEAR = 1  # the value of `Keyframe.interpolation`
Channels = dict[tuple[str, int], np.ndarray]  # a data path and an array index -> one value for each frame


def apply_capture(head: Object, capture: Capture, name: str, start: int, head_rotation: bool) -> int:
    """Key every frame from `start` in actions called `name`, and return the last frame."""
    render = bpy.context.scene.render
    capture, (armature, eyes) = capture.resample(render.fps / render.fps_base), gaze.require_eye_bones(head)
    keys = head.data.shape_keys.key_blocks[1:] if head.data.shape_keys else []
    values = {
        key.name: capture.channels[key.name.lower()].clip(0, 1) for key in keys if key.name.lower() in capture.channels
    }
    if not values:
        raise OstecError("bad_capture", "No column of the capture is named after a shape key.", EXPORT_REMEDY)
    rotations = compute_eye_rotations(head, capture, values)
    bone_rotations = {eyes[eye].name: rows for eye, rows in rotations.items()}
    if head_rotation and (angles := capture.get_angles("head")) is not None:
        # Positive angles turn the nose to the subject's right, lift it, and lean the head to the subject's right.
        turns = [Euler((-pitch, -roll, -yaw), "YXZ").to_quaternion() for yaw, pitch, roll in angles.tolist()]
        bone_rotations[find_head_control(armature).name] = turns

    make_single_user(head)
    head.ostec.expression = head.ostec.neck = False
    armature_from_fit = invert(get_world_matrix(armature)) @ estimate_world_matrix(head)
    bone_channels: Channels = {}
    for bone_name, turns in bone_rotations.items():
        bone_channels |= convert_to_channels(armature.pose.bones[bone_name], armature_from_fit, turns)
    blocks = head.data.shape_keys.key_blocks
    key_channels = {(blocks[key].path_from_id("value"), 0): row for key, row in values.items()}
    write_action(head.data.shape_keys, f"{name} Face", key_channels, start)
    if bone_channels:
        write_action(armature, f"{name} Bones", bone_channels, start)
    return start + len(capture.seconds) - 1


def compute_eye_rotations(
    head: Object, capture: Capture, values: Mapping[str, np.ndarray]
) -> dict[str, list[Quaternion]]:
    """Each eye bone's rotations in fit space. The eyeLook keys turn the eyeballs too, so the bones add the rest."""
    changes, rotations = gaze.measure_look_keys(head), {}
    for eye, side in gaze.SIDES.items():
        if (angles := capture.get_angles(f"{side.lower()}eye")) is None:
            continue
        # Positive angles look to the subject's left, and down.
        yaw, pitch = angles[:, 0], angles[:, 1]
        expected = np.column_stack([np.sin(yaw) * np.cos(pitch), -np.cos(yaw) * np.cos(pitch), -np.sin(pitch)])
        keyed = np.tile(gaze.FORWARD, (len(angles), 1))
        for key in gaze.list_look_keys(head, side):
            if key.name in values and key.name in changes and not key.vertex_group:
                keyed += values[key.name][:, None] * changes[key.name]
        rotations[eye] = [Vector(one).rotation_difference(other) for one, other in zip(keyed, expected, strict=True)]
    return rotations


def convert_to_channels(bone: PoseBone, armature_from_fit: np.ndarray, turns: Sequence[Quaternion]) -> Channels:
    """Express rotations about the axes of fit space in the bone's own axes and rotation mode."""
    axes = to_matrix(get_orthogonal_part(invert(np.array(bone.bone.matrix_local)) @ armature_from_fit))
    local = [(axes @ turn.to_matrix() @ axes.transposed()).to_quaternion() for turn in turns]
    if bone.rotation_mode == "QUATERNION":
        path, rows = "rotation_quaternion", np.array(local)
    elif bone.rotation_mode == "AXIS_ANGLE":
        path, rows = "rotation_axis_angle", np.array([(turn.angle, *turn.axis) for turn in local])
    else:
        path, rows = "rotation_euler", np.array([turn.to_euler(bone.rotation_mode) for turn in local])
    return {(bone.path_from_id(path), index): column for index, column in enumerate(rows.T)}


def write_action(block: ID, name: str, channels: Channels, start: int) -> None:
    """Assign a new action. It has the other channels of the previous one, such as a walk, which stays in the file."""
    data = block.animation_data or block.animation_data_create()
    if previous := data.action:
        previous.use_fake_user = True
    data.action = previous.copy() if previous else bpy.data.actions.new(name)
    data.action.name = name
    for (path, index), values in channels.items():
        curve = ensure_curve(block, path, index)
        points = curve.keyframe_points
        points.clear()
        points.add(len(values))
        write(points, "co", np.column_stack([start + np.arange(len(values)), values]))
        write(points, "interpolation", np.full(len(values), LINEAR))
        curve.update()


def ensure_curve(block: ID, path: str, index: int) -> FCurve:
    action = block.animation_data.action
    if bpy.app.version >= (4, 4):  # actions have slots
        return action.fcurve_ensure_for_datablock(block, path, index=index)
    return action.fcurves.find(path, index=index) or action.fcurves.new(path, index=index)
