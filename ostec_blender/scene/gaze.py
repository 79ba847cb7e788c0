"""Eyes that follow a target, and lids that follow the eyes. Constraints and drivers do it, without the add-on."""

from collections.abc import Iterator
from math import radians

import bpy
import numpy as np
from bpy.types import Constraint, Object, PoseBone, ShapeKey
from mathutils import Vector

from ..client import OstecError
from .blocks import alive, make_single_user, new_object
from .character import get_armature, list_head_meshes
from .fit_space import estimate_mesh_matrix, estimate_world_matrix, read_basis
from .rig import EYES, find_bone
from .spaces import read
from .transforms import get_scale, get_world_matrix, invert, to_matrix
from .weights import read_weights, remove_groups, write_weights

SIDES = {"Eye.L": "Left", "Eye.R": "Right"}
FORWARD = np.array([0.0, -1.0, 0.0])  # in fit space
TRACK, LIMIT = "OSTeC Look At", "OSTeC Look Limit"
LIDS_ONLY = "Lids Only"  # the vertex group that keeps the eyeLook keys from turning the eyeballs a second time
MAX_PITCH, MAX_YAW = radians(30), radians(40)
TARGET_DISTANCE = 0.5  # meters in front of the eyes


def require_eye_bones(head: Object) -> tuple[Object, dict[str, PoseBone]]:
    armature = get_armature(head)
    bones = {name: bone for name in EYES if armature and (bone := find_bone(armature.data.bones, name))}
    if armature is None or len(bones) < len(EYES):
        cause = f"{head.name!r} has no armature with the bones {' and '.join(EYES)}."
        raise OstecError("no_rig", cause, "Restore its Armature modifier and those bones.")
    return armature, {name: armature.pose.bones[bone.name] for name, bone in bones.items()}


def list_look_keys(obj: Object, side: str = "") -> list[ShapeKey]:
    keys = obj.data.shape_keys.key_blocks if obj.data.shape_keys else ()
    return [key for key in keys if key.name.startswith("eyeLook") and key.name.endswith(side)]


def measure_look_keys(head: Object) -> dict[str, np.ndarray]:
    """How each eyeLook key at 1 changes its eye's unit gaze vector, in fit space."""
    weights, basis, changes = read_weights(head), read_basis(head.data), {}
    fit_from_mesh = invert(estimate_mesh_matrix(head))[:3, :3]
    for bone, side in SIDES.items():
        eyeball = np.flatnonzero(weights.get(EYES[bone], np.zeros(0)) > 0.5)
        rows = np.column_stack([basis[eyeball] @ fit_from_mesh.T, np.ones(len(eyeball))])
        for key in list_look_keys(head, side) if len(eyeball) else ():
            offsets = (read(key.points, "co", 3) - basis)[eyeball] @ fit_from_mesh.T
            changes[key.name] = FORWARD @ np.linalg.lstsq(rows, offsets, rcond=None)[0][:3]
    return changes


def get_track_constraint(head: Object) -> Constraint | None:
    armature = get_armature(head)
    bone = find_bone(armature.data.bones, "Eye.L") if armature else None
    return armature.pose.bones[bone.name].constraints.get(TRACK) if armature and bone else None


def get_look_target(head: Object) -> Object | None:
    constraint = get_track_constraint(head)
    return alive(constraint.target) if constraint else None


def add_look_target(head: Object, target: Object | None = None) -> Object:
    """Make the eyes follow `target`, or a new empty in front of them, and return it."""
    armature, bones = require_eye_bones(head)
    if target and target in (armature, *list_head_meshes(head)):
        raise OstecError("bad_target", f"The eyes cannot look at {target.name!r} itself.", "Name another object.")
    target = target or get_look_target(head) or new_target(head, armature, list(bones.values()))
    remove_look_target(head)
    changes, armature_from_fit = (
        measure_look_keys(head),
        invert(get_world_matrix(armature)) @ estimate_world_matrix(head),
    )
    for name, bone in bones.items():
        constrain_eye(bone, target)
        bone_from_fit = (invert(np.array(bone.bone.matrix_local)) @ armature_from_fit)[:3, :3]
        for key in list_look_keys(head, SIDES[name]):
            if key.name in changes:
                drive_lid(key, armature, bone, bone_from_fit @ (FORWARD + changes[key.name]))
    for obj, eyeballs in find_eyeballs(head, [bone.name for bone in bones.values()]):
        write_weights(obj, LIDS_ONLY, 1 - eyeballs)
        for key in list_look_keys(obj):
            key.vertex_group = LIDS_ONLY
    return target


def new_target(head: Object, armature: Object, bones: list[PoseBone]) -> Object:
    bpy.context.view_layer.update()
    units_per_meter, world_matrix = get_scale(estimate_world_matrix(head)), to_matrix(get_world_matrix(armature))
    center = world_matrix @ ((bones[0].head + bones[1].head) / 2)
    forward = (world_matrix.to_3x3() @ (bones[0].y_axis + bones[1].y_axis)).normalized()
    target = new_object(f"{head.name} Look Target", None, head.users_collection[0])
    target.empty_display_type, target.empty_display_size = "SPHERE", 0.02 * units_per_meter
    target.location = center + Vector(forward) * TARGET_DISTANCE * units_per_meter
    return target


def constrain_eye(bone: PoseBone, target: Object) -> None:
    track = bone.constraints.new("DAMPED_TRACK")
    track.name, track.target, track.track_axis = TRACK, target, "TRACK_Y"
    limit = bone.constraints.new("LIMIT_ROTATION")
    limit.name, limit.owner_space, limit.euler_order = LIMIT, "LOCAL", "YXZ"
    limit.use_limit_x, limit.min_x, limit.max_x = True, -MAX_PITCH, MAX_PITCH
    limit.use_limit_z, limit.min_z, limit.max_z = True, -MAX_YAW, MAX_YAW
    limit.use_limit_y = True


def drive_lid(key: ShapeKey, armature: Object, bone: PoseBone, gaze: np.ndarray) -> None:
    """Drive `key` to 1 as the bone turns to `gaze`, the direction in its rest space in which that key looks."""
    angles = {"ROT_X": np.arctan2(gaze[2], gaze[1]), "ROT_Z": np.arctan2(-gaze[0], gaze[1])}
    channel = max(angles, key=lambda name: abs(angles[name]))
    driver = key.driver_add("value").driver
    variable = driver.variables.new()
    variable.name, variable.type = "angle", "TRANSFORMS"
    source = variable.targets[0]
    source.id, source.bone_target, source.transform_space = armature, bone.name, "LOCAL_SPACE"
    source.transform_type, source.rotation_mode = channel, "YXZ"
    driver.expression = f"clamp(angle / {angles[channel]:.4f})"  # a simple expression, which needs no Python


def find_eyeballs(head: Object, bone_names: list[str]) -> Iterator[tuple[Object, np.ndarray]]:
    """Yield each of the head's meshes that the eye bones deform, with its (V,) weights for them."""
    for obj in list_head_meshes(head):
        if names := [name for name in bone_names if name in obj.vertex_groups]:
            make_single_user(obj)
            weights = read_weights(obj)
            yield obj, np.sum([weights[name] for name in names], 0).clip(0, 1)


def unmask_look_keys(obj: Object) -> None:
    for key in list_look_keys(obj):
        if key.vertex_group == LIDS_ONLY:
            key.vertex_group = ""
    remove_groups(obj, [LIDS_ONLY])


def remove_look_target(head: Object) -> None:
    """Remove the constraints and drivers. The target object stays."""
    for key in list_look_keys(head):
        if key.vertex_group == LIDS_ONLY:
            key.driver_remove("value")
            key.value = 0
    for obj in list_head_meshes(head):
        unmask_look_keys(obj)
    armature = get_armature(head)
    for bone in armature.pose.bones if armature else ():
        for name in (TRACK, LIMIT):
            if name in bone.constraints:
                bone.constraints.remove(bone.constraints[name])
