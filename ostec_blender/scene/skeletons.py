"""Finding the head, the eyes and the axes of a humanoid armature, by the names of Mixamo, Rigify and Unreal."""

import re
from collections.abc import Iterable

import numpy as np
from bpy.types import Bone, Object

from ..client import OstecError
from .rig import ORIGINAL_NAME
from .transforms import get_world_matrix

# Bone names after `normalize_name`. Rigify's metarig and deform bones call the head "spine.006".
HEAD_NAMES = ("head", "spine006")
EYE_NAMES = {"Eye.L": ("lefteye", "eyel", "facialleye"), "Eye.R": ("righteye", "eyer", "facialreye")}
SIDE_PAIRS = (
    ("leftarm", "rightarm"),
    ("upperarml", "upperarmr"),
    ("leftshoulder", "rightshoulder"),
    ("shoulderl", "shoulderr"),
    ("claviclel", "clavicler"),
)
PREFIX = re.compile(r"^(.*:|mixamorig\d*_?|def-)")


def normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", PREFIX.sub("", name.lower()))


def find_named_bone(bones: Iterable[Bone], names: Iterable[str]) -> Bone | None:
    by_name = {normalize_name(bone.get(ORIGINAL_NAME, bone.name)): bone for bone in reversed(list(bones))}
    return next((by_name[name] for name in names if name in by_name), None)


def find_head_bone(armature: Object) -> Bone:
    """The bone that deforms the skull."""
    bone = find_named_bone([bone for bone in armature.data.bones if bone.use_deform], HEAD_NAMES)
    if bone is None:
        cause = f"The armature {armature.name!r} has no deforming head bone."
        raise OstecError("no_head_bone", cause, 'Name it as Mixamo, Rigify or Unreal does, such as "Head".')
    return bone


def find_head_control(armature: Object) -> Bone:
    """The bone that an animator turns. In a generated Rigify rig it drives the deforming one through constraints."""
    return find_named_bone(armature.data.bones, HEAD_NAMES[:1]) or find_head_bone(armature)


def find_eye_bone(armature: Object, eye: str) -> Bone | None:
    """The body's own bone for `eye`, a key of EYE_NAMES, if it is a child of the head that no constraint moves."""
    children = [bone for bone in find_head_bone(armature).children if not (bone.use_connect or ORIGINAL_NAME in bone)]
    return find_named_bone([one for one in children if not armature.pose.bones[one.name].constraints], EYE_NAMES[eye])


def estimate_head_frame(armature: Object) -> np.ndarray:
    """The 4 x 4 world matrix at the head joint in the rest pose, with X to the character's left and Z up."""
    bones, skull = armature.data.bones, find_head_bone(armature)
    pairs = ([find_named_bone(bones, [name]) for name in pair] for pair in SIDE_PAIRS)
    left, right = next((pair for pair in pairs if all(pair)), (None, None))
    if left is None or right is None:
        cause = f"The armature {armature.name!r} has no arm or shoulder bones, which tell where it faces."
        raise OstecError("no_side_bones", cause, "Name them as Mixamo, Rigify or Unreal does.")
    matrix = get_world_matrix(armature)
    across = np.array(left.head_local - right.head_local)
    # A neck leans forward, but a character is modeled along one of its armature's axes.
    spine = np.array(skull.head_local - (left.head_local + right.head_local) / 2)
    up = matrix[:3, np.abs(spine).argmax()] * np.sign(spine[np.abs(spine).argmax()])
    back = np.cross(up, matrix[:3, :3] @ across)
    frame = np.eye(4)
    frame[:3, :3] = np.column_stack([axis / np.linalg.norm(axis) for axis in (np.cross(back, up), back, up)])
    frame[:3, 3] = (matrix @ [*skull.head_local, 1])[:3]
    return frame
