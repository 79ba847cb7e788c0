"""Moving a head from its own rig to a body's armature, and back."""

from collections.abc import Mapping

import bpy
import numpy as np
from bpy.types import Bone, Object
from mathutils import Matrix, Vector

from ..client import OstecError
from . import gaze, rig
from .blocks import alive, make_single_user
from .character import get_armature, list_bound_meshes, list_head_meshes, list_other_heads
from .fit_space import estimate_world_matrix
from .skeletons import find_eye_bone, find_head_bone
from .transforms import get_scale, get_world_matrix, invert, set_world_matrix, to_matrix
from .weights import read_weights, remove_groups, write_weights

# Custom properties of a bound mesh: the names of its groups for the body's bones; of a head: where it stood before.
BODY_GROUPS, FREE_MATRIX = "ostec_body_groups", "ostec_free_matrix"
STASH_SUFFIX = " (own rig)"  # on vertex groups that the body's bones must not deform


def is_bound(obj: Object) -> bool:
    return BODY_GROUPS in obj


def require_own_rig(head: Object) -> None:
    if not alive(head.ostec.rig) or not all(rig.find_bone(head.ostec.rig.data.bones, name) for name in rig.EYES):
        raise OstecError("no_rig", f"{head.name!r} has lost its rig or its eye bones.", "Undo that, or make it again.")


def get_skin_matrix(armature: Object, bone: Bone) -> np.ndarray:
    """The transform that the bone's pose applies to its vertices, in the armature's space."""
    return np.array(armature.pose.bones[bone.name].matrix @ bone.matrix_local.inverted())


def find_scaled_root(armature: Object) -> Bone | None:
    """The root bone, if its pose scales the whole body, as glTF's importer makes it do for some files."""
    bpy.context.view_layer.update()
    skull = find_head_bone(armature)
    root = [skull, *skull.parent_recursive][-1]
    if abs(get_scale(get_skin_matrix(armature, root)) - 1) < 0.1:
        return None
    if (data := armature.animation_data) and (data.action or data.nla_tracks):
        cause = f"The animation of {armature.name!r} scales the whole body, and hair cannot follow that."
        raise OstecError("scaled_pose", cause, "Import the body again with Guess Original Bind Pose off.")
    return root


def normalize_pose_scale(armature: Object) -> None:
    """Move a scaling pose of the root into the object's transform. The body looks the same."""
    if (root := find_scaled_root(armature)) is None:
        return
    change, world_matrix = get_skin_matrix(armature, root), get_world_matrix(armature)
    for obj in list_bound_meshes(armature):
        if obj.parent != armature:
            set_world_matrix(obj, get_world_matrix(obj), armature)
    for bone in [bone for bone in armature.pose.bones if bone.parent is None]:
        bone.matrix = to_matrix(invert(change)) @ bone.matrix
    armature.matrix_world = to_matrix(world_matrix @ change)
    bpy.context.view_layer.update()


def place_head(head: Object, world_from_fit: np.ndarray) -> None:
    """Move a head that is on its own rig, with that rig, and remember where it stood."""
    current, own_rig = estimate_world_matrix(head), head.ostec.rig
    if FREE_MATRIX not in head:
        head[FREE_MATRIX] = current.ravel().tolist()
    change = world_from_fit @ invert(current)
    head_matrix, rig_matrix = change @ get_world_matrix(head), change @ rig.find_aligned_matrix(head)
    own_rig.parent, own_rig.matrix_basis = None, to_matrix(rig_matrix)
    set_world_matrix(head, head_matrix, own_rig)


def restore_placement(head: Object) -> None:
    if FREE_MATRIX in head:
        place_head(head, np.reshape(head[FREE_MATRIX], (4, 4)))
        del head[FREE_MATRIX]


def bind_head(head: Object, armature: Object, neck_weights: Mapping[str, np.ndarray]) -> None:
    """Skin the head where it stands. `neck_weights` are (V,) by the body's bones; the head bone takes the rest."""
    look_target, own_rig = gaze.get_look_target(head), head.ostec.rig
    gaze.remove_look_target(head)
    make_single_user(armature)
    bone_names = add_eye_bones(head, armature)
    for obj in list_head_meshes(head):
        bind_mesh(obj, own_rig, armature, bone_names, neck_weights if obj == head else {})
    rig_matrix = get_world_matrix(own_rig)
    set_world_matrix(head, get_world_matrix(head), armature)
    set_world_matrix(own_rig, rig_matrix, head)
    own_rig.hide_viewport = True
    rig.align_body_eyes(head)
    if look_target:
        gaze.add_look_target(head, look_target)


def add_eye_bones(head: Object, armature: Object) -> dict[str, str]:
    """Add bones that point as the head's own do, and return their names by the names of those."""
    armature_from_rig, names = to_matrix(invert(get_world_matrix(armature)) @ get_world_matrix(head.ostec.rig)), {}
    skull = find_head_bone(armature).name
    parents = {name: (eye.name if (eye := find_eye_bone(armature, name)) else skull) for name in rig.EYES}
    with rig.edit_bones(armature.data) as bones:
        for name, parent in parents.items():
            own, bone = rig.find_bone(head.ostec.rig.data.bones, name), bones.new(name)
            assert own is not None  # `require_own_rig` has checked
            bone.head, bone.tail = armature_from_rig @ own.head_local, armature_from_rig @ own.tail_local
            bone.align_roll(armature_from_rig.to_3x3() @ own.matrix_local.col[2].xyz)
            bone.parent, bone[rig.ORIGINAL_NAME], names[own.name] = bones[parent], name, bone.name
            if parent != skull:  # the body's eye animation then turns the new eye about its own center
                bones[parent][rig.REST_POSITION] = bones[parent].head[:]
    bpy.context.view_layer.update()
    return names


def remove_eye_bones(armature: Object) -> None:
    moved = [bone for bone in armature.data.bones if rig.REST_POSITION in bone]
    rig.move_bones(armature.data, {bone.name: Vector(bone[rig.REST_POSITION]) - bone.head_local for bone in moved})
    with rig.edit_bones(armature.data) as bones:
        for bone in list(bones):
            bone.pop(rig.REST_POSITION, None)
            if bone.get(rig.ORIGINAL_NAME) in rig.EYES:
                bones.remove(bone)


def bind_mesh(
    obj: Object, own_rig: Object, armature: Object, eye_names: Mapping[str, str], neck_weights: Mapping[str, np.ndarray]
) -> None:
    make_single_user(obj)
    own_weights, skull = read_weights(obj), find_head_bone(armature).name
    weights = {new: own_weights[old] for old, new in eye_names.items() if old in own_weights} | dict(neck_weights)
    remainder = 1 - np.sum([np.zeros(len(obj.data.vertices)), *weights.values()], 0)
    weights[skull] = weights.get(skull, 0) + remainder * (remainder > 1e-5)
    for group in obj.vertex_groups:
        bone = armature.data.bones.get(group.name)
        if group.name in own_rig.data.bones or (bone and bone.use_deform):
            group.name += STASH_SUFFIX
    for name, values in weights.items():
        write_weights(obj, name, values)
    obj[BODY_GROUPS] = list(weights)
    set_armature(obj, armature)


def unbind_mesh(obj: Object, own_rig: Object | None) -> None:
    remove_groups(obj, list(obj.get(BODY_GROUPS, ())))
    obj.pop(BODY_GROUPS, None)
    for group in obj.vertex_groups:
        group.name = group.name.removesuffix(STASH_SUFFIX)
    set_armature(obj, own_rig)


def set_armature(obj: Object, armature: Object | None) -> None:
    modifier = next((one for one in obj.modifiers if one.type == "ARMATURE"), None)
    (modifier or obj.modifiers.new("Armature", "ARMATURE")).object = armature


def unbind_head(head: Object) -> None:
    """Put the head back on its own rig, where it stands."""
    armature, own_rig, look_target = get_armature(head), head.ostec.rig, gaze.get_look_target(head)
    is_shared = bool(list_other_heads(head))
    gaze.remove_look_target(head)
    head_matrix, rig_matrix = get_world_matrix(head), get_world_matrix(own_rig)
    own_rig.parent, own_rig.matrix_parent_inverse, own_rig.matrix_basis = None, Matrix(), to_matrix(rig_matrix)
    own_rig.hide_viewport = False
    set_world_matrix(head, head_matrix, own_rig)
    for obj in filter(is_bound, {head, *head.children, *list_head_meshes(head)}):
        unbind_mesh(obj, own_rig)
    if armature not in (None, own_rig) and not is_shared:
        remove_eye_bones(armature)
    if look_target:
        gaze.add_look_target(head, look_target)
