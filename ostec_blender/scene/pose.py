"""The pose in which a photo shows the head: its shape key values and its neck rotation."""

import json
from collections.abc import Mapping, Sequence

import numpy as np
from bpy.types import Object, PropertyGroup
from mathutils import Matrix, Quaternion, Vector

from .blocks import alive
from .fit_space import estimate_world_matrix
from .rig import find_bone
from .transforms import get_orthogonal_part, get_world_matrix, invert, to_matrix


def get_expression(shot: PropertyGroup, strength: float = 1.0) -> dict[str, float]:
    return {name: value * strength for name, value in json.loads(shot.expression).items()}


def set_expression(obj: Object, values: Mapping[str, float], previous: Mapping[str, float] | None = None) -> None:
    """Set shape key values. A key that no longer has its `previous` value was set by the artist, and is skipped."""
    for key in obj.data.shape_keys.key_blocks if obj.data.shape_keys else ():
        if key.name in values and abs(key.value - (previous or {}).get(key.name, key.value)) < 1e-5:
            key.value = values[key.name]


def compute_neck_pose(head: Object, rig: Object, rotation: Sequence[float]) -> dict[str, list[list[float]]]:
    """The `matrix_basis` of each bone that turns the shoulders by the rotation vector and keeps the skull still."""
    chest, skull = find_bone(rig.data.bones, "Chest"), find_bone(rig.data.bones, "Head")
    if chest is None or skull is None:
        return {}
    rig_from_fit = invert(get_world_matrix(rig)) @ estimate_world_matrix(head)
    pivot = Matrix.Translation(to_matrix(rig_from_fit) @ Vector(head.ostec.neck_pivot))
    axes = to_matrix(get_orthogonal_part(rig_from_fit))  # a pose cannot hold shear
    change = pivot @ (axes @ Quaternion(rotation).to_matrix() @ axes.transposed()).to_4x4() @ pivot.inverted()
    return {
        name: np.array(bone.matrix_local.inverted() @ matrix @ bone.matrix_local).tolist()
        for name, bone, matrix in (("Chest", chest, change), ("Head", skull, change.inverted()))
    }


def set_neck(rig: Object, pose: Mapping[str, Sequence], previous: Mapping[str, Sequence] | None = None) -> None:
    """Pose the bones. What the artist has added to the `previous` pose is added to the new one."""
    for name, rows in pose.items():
        bone, basis = (
            next(bone for bone in rig.pose.bones if bone.bone == find_bone(rig.data.bones, name)),
            Matrix(rows),
        )
        if previous and name in previous:
            basis = basis @ Matrix(previous[name]).inverted() @ bone.matrix_basis
        bone.matrix_basis = basis


def show_expression(head: Object, keep_edits: bool = False) -> None:
    record = head.ostec
    values = get_expression(record.shot, float(record.expression))
    previous = json.loads(record.shown_expression)
    set_expression(head, values, previous if keep_edits else None)
    record.shown_expression = json.dumps(previous | values)


def show_neck(head: Object, keep_edits: bool = False) -> None:
    record = head.ostec
    if alive(record.rig):
        pose = compute_neck_pose(head, record.rig, record.shot.neck * record.neck)
        set_neck(record.rig, pose, json.loads(record.shown_neck) if keep_edits else None)
        record.shown_neck = json.dumps(pose)


def update_pose(head: Object) -> None:
    """Follow a new fit or another active photo, and keep what the artist has posed."""
    show_expression(head, keep_edits=True)
    show_neck(head, keep_edits=True)
