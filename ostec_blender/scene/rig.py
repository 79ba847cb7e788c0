"""The armature."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import bpy
import numpy as np
from bpy.types import Armature, Bone, EditBone, Object
from mathutils import Matrix, Vector

from .blocks import alive, is_head, new_object, selection, temporary
from .character import get_armature, is_attached
from .exporting import skeleton
from .fit_space import estimate_world_matrix
from .result import Result
from .spaces import blender_from_head
from .transforms import get_meters_per_unit, get_world_matrix, invert, to_matrix, transform_points

EYES = skeleton.EYES
ORIGINAL_NAME = "ostec_name"  # a custom property of each bone, by which a renamed bone is found
REST_POSITION = "ostec_rest_position"  # a custom property of a body's eye bone: where it started before it was moved
ALIGNMENT_TOLERANCE = 1e-3  # meters
BoneLayout = dict[str, tuple[str, Vector, Vector]]  # name -> the parent's name, head and tail


def find_bone(bones: bpy.types.bpy_prop_collection, name: str) -> Bone | EditBone | None:
    return next((bone for bone in bones if bone.get(ORIGINAL_NAME) == name), None) or bones.get(name)


@contextmanager
def edit_bones(armature: Armature) -> Iterator[bpy.types.ArmatureEditBones]:
    """Bones can be changed only in Edit mode, which the real rig cannot enter while it is hidden."""
    with temporary() as blocks:
        blocks.append(new_object("Bones", armature, bpy.context.scene.collection))
        with selection(blocks[0]):
            bpy.ops.object.mode_set(mode="EDIT")
            yield armature.edit_bones
            bpy.ops.object.mode_set(mode="OBJECT")


def get_spine_layout(neck_pivot: Sequence[float]) -> BoneLayout:
    pivot, up = Vector(neck_pivot), Vector((0, 0, 1))
    return {
        name: (parent, pivot + start * up, pivot + end * up) for name, (parent, start, end) in skeleton.SPINE.items()
    }


def add_bones(armature: Armature, result: Result, units_per_meter: float) -> None:
    layout = get_spine_layout(result.neck_pivot)
    for name, center in zip(EYES, map(Vector, blender_from_head(result.head["eye_centres"])), strict=True):
        layout[name] = ("Head", center, center + Vector((0, -0.011, 0)))
    with edit_bones(armature) as bones:
        for name, (parent, start, end) in layout.items():
            bone = bones.new(name)
            bone.parent, bone.head, bone.tail = bones.get(parent), start * units_per_meter, end * units_per_meter
            bone[ORIGINAL_NAME] = name


def move_bones(armature: Armature, offsets: Mapping[str, Vector]) -> None:
    with edit_bones(armature) as bones:
        use_mirror_x, armature.use_mirror_x = armature.use_mirror_x, False  # it would copy one eye to the other
        for name, offset in offsets.items():
            if bone := find_bone(bones, name):
                bone.head, bone.tail = bone.head + offset, bone.tail + offset
        armature.use_mirror_x = use_mirror_x
    for head in filter(is_head, bpy.context.scene.objects):
        if alive(head.ostec.rig) and head.ostec.rig.data == armature and is_attached(head):
            align_body_eyes(head)


def align_body_eyes(head: Object) -> None:
    """Move the eye bones in a body's armature, with any of the body's own that they hang from, to the head's eyes."""
    armature, own_bones = get_armature(head), head.ostec.rig.data.bones
    assert armature is not None
    armature_from_rig, offsets = to_matrix(invert(get_world_matrix(armature)) @ get_world_matrix(head.ostec.rig)), {}
    for name in EYES:
        if (own := find_bone(own_bones, name)) and (eye := find_bone(armature.data.bones, name)):
            for bone in [eye, eye.parent] if REST_POSITION in eye.parent else [eye]:
                offsets[bone.name] = armature_from_rig @ own.head_local - bone.head_local
    move_bones(armature.data, offsets)


def is_aligned(head: Object, rig_matrix: np.ndarray) -> bool:
    """Whether most of the spine would lie where the fit put it, if the rig's world matrix were `rig_matrix`."""
    fit_from_rig = invert(estimate_world_matrix(head)) @ rig_matrix
    distances = [
        np.abs(transform_points(fit_from_rig, np.array([bone.head_local, bone.tail_local])) - joints).max()
        for name, (_, *joints) in get_spine_layout(head.ostec.neck_pivot).items()
        if (bone := find_bone(head.ostec.rig.data.bones, name))
    ]
    return bool(distances) and np.median(distances) < ALIGNMENT_TOLERANCE


def find_aligned_matrix(head: Object) -> np.ndarray:
    """The world matrix that puts the rig inside the head, which differs from its own if the mesh was moved alone."""
    as_built = estimate_world_matrix(head) @ Matrix.Scale(get_meters_per_unit(), 4)
    candidates = (get_world_matrix(head.ostec.rig), get_world_matrix(head), as_built)
    return next((matrix for matrix in candidates if is_aligned(head, matrix)), candidates[0])


def bone_weights(result: Result) -> dict[str, np.ndarray]:
    return skeleton.compute_bone_weights(result.regions())


def rest(rig: Object) -> None:
    rig.data.pose_position = "POSE"
    for bone in rig.pose.bones:
        bone.matrix_basis = Matrix()
        for constraint in bone.constraints:
            constraint.enabled = False
