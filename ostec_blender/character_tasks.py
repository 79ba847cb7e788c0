"""The tasks that put a head on the artist's character. As in `tasks`, the scene changes only after the last `yield`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import bpy
import numpy as np
from bpy.types import Material, Object

from .client import OstecError
from .scene import attaching, binding, bodies, body_materials, duplicates, heads, retargeting, skeletons
from .scene.blocks import find, object_mode, select_only
from .scene.character import get_armature, get_inner_parts
from .scene.fit_space import estimate_world_matrix
from .scene.hair.objects import get_hair
from .scene.spaces import convert_matrix
from .scene.transforms import get_orthogonal_part, get_world_matrix, invert
from .session import Steps, worker
from .tasks import require_textures, scratch, still_there


def attach_to_body(head: Object, target: Object, align: bool, seam_offset: float, match_skin: bool) -> Steps:
    armature = bodies.find_body_armature(target)
    if armature is None:
        remedy = "Give it an Armature modifier, or use Transfer Rig."
        raise OstecError("no_armature", f"{target.name!r} is not bound to an armature.", remedy)
    meshes = prepare_inputs(head, armature, armature)
    if any(body_materials.ORIGINAL in obj for obj in meshes):
        raise OstecError("bad_target", f"{armature.name!r} has a transferred face.", "Press Detach first.")
    space = skeletons.estimate_head_frame(armature) if align else get_rest_matrix(head, armature)
    uids, armature_from_space = (head.session_uid, armature.session_uid), invert(get_world_matrix(armature)) @ space
    with scratch() as directory:
        body = bodies.write_body(meshes, space, directory, bodies.list_skull_bones(armature))
        source = attaching.write_head(head, directory, bake_colors=True)
        done = yield worker().attach(source, body.message, directory / "out", align, seam_offset, match_skin)
        (head, armature), (meshes, materials) = map(still_there, uids), find_body(body)
        with np.load(done["arrays"]) as file:
            arrays = dict(file)
        warnings = list_warnings(head)
        with suspend_hair(head):
            release_head(head, armature)
            binding.normalize_pose_scale(armature)
            world_from_space = get_world_matrix(armature) @ armature_from_space
            binding.place_head(head, world_from_space @ convert_matrix(arrays["matrix"]))
            attaching.join_head(head, armature, meshes, body, arrays)
            attaching.blend_textures(head, done["textures"])
            body_materials.tint_materials(meshes, materials, done["tinted"])
        select_only(head)
        return warnings


def transfer_rig(head: Object, target: Object, size: int) -> Steps:
    require_textures(head)
    armature = bodies.find_body_armature(target)
    meshes, anchor = prepare_inputs(head, target, armature), armature or target
    retargeting.check_target(meshes)
    space = get_world_matrix(anchor)
    space[:3, :3] = get_orthogonal_part(space) * np.sign(np.linalg.det(space))  # keeps a stretch, which the eye sees
    hint = invert(space) @ (get_rest_matrix(head, armature) if armature else estimate_world_matrix(head))
    uids, anchor_from_space = (head.session_uid, anchor.session_uid), invert(get_world_matrix(anchor)) @ space
    with scratch() as directory:
        body = bodies.write_body(meshes, space, directory)
        source = attaching.write_head(head, directory, bake_colors=False)
        source["fields"], key_names = directory / "fields.npy", retargeting.write_fields(head, directory / "fields.npy")
        matrix = convert_matrix(hint, inverse=True).tolist()
        done = yield worker().transfer_rig(source, body.message, matrix, size, directory / "out")
        (head, anchor), (meshes, materials) = map(still_there, uids), find_body(body)
        with np.load(done["arrays"]) as file:
            arrays = dict(file)
        armature = anchor if anchor.type == "ARMATURE" else None
        warnings = list_warnings(head) if armature else []
        with suspend_hair(head):
            release_head(head, armature, keep_shape=head.ostec.own_mesh in meshes)
            if armature:
                binding.normalize_pose_scale(armature)
            binding.place_head(head, get_world_matrix(anchor) @ anchor_from_space @ convert_matrix(arrays["matrix"]))
            target = retargeting.reshape_meshes(head, meshes, body, arrays, key_names)
            retargeting.wear_textures(meshes, materials, done["textures"])
            body_materials.tint_materials(meshes, materials, done["tinted"])
            retargeting.separate_inner_parts(head, armature)
        head.ostec.own_mesh, head.ostec.texture_is_current = target, True
        heads.show_tint(head)
        select_only(target)
        return warnings


def detach_head(head: Object) -> None:
    """Take back Attach to Body or Transfer Rig."""
    if not (binding.is_bound(head) or get_inner_parts(head)):
        raise OstecError("not_attached", f"{head.name!r} is not on a character.", "Select a head that is.")
    binding.require_own_rig(head)
    with suspend_hair(head):
        release_head(head, None)
        binding.restore_placement(head)


@contextmanager
def suspend_hair(head: Object) -> Iterator[None]:
    """Each edit of a bone would evaluate the strands again, which takes most of the time."""
    shown = [hair for hair in [get_hair(head)] if hair and not hair.hide_viewport]
    for hair in shown:
        hair.hide_viewport = True
    try:
        yield
    finally:
        for hair in shown:
            hair.hide_viewport = False


def prepare_inputs(head: Object, target: Object, armature: Object | None) -> list[Object]:
    """Check the head and the character, and return the character's meshes."""
    binding.require_own_rig(head)
    object_mode()
    meshes = bodies.list_skinned_meshes(armature) if armature else [target]
    bodies.check_meshes(meshes, armature or target)
    if armature:
        binding.find_scaled_root(armature)
    return meshes


def get_rest_matrix(head: Object, armature: Object) -> np.ndarray:
    """The world matrix of fit space at which the body's rest pose has the head, if its pose has it where it is now."""
    if get_armature(head) == armature:
        return estimate_world_matrix(head)
    world_matrix = get_world_matrix(armature)
    pose = binding.get_skin_matrix(armature, skeletons.find_head_bone(armature))
    return world_matrix @ invert(world_matrix @ pose) @ estimate_world_matrix(head)


def find_body(body: bodies.BodyFiles) -> tuple[list[Object], Sequence[Material | None]]:
    materials = [uid and find(bpy.data.materials, uid) for uid in body.material_ids]
    return [still_there(uid) for uid in body.mesh_ids], materials


def release_head(head: Object, armature: Object | None, keep_shape: bool = False) -> None:
    """Put the head on its own rig in the rest pose, and send back any other head that is on `armature`."""
    object_mode()
    duplicates.separate_rig(head)
    for other in duplicates.list_heads():
        if armature and other != head and get_armature(other) == armature:
            detach_head(other)
    retargeting.restore_target(head, keep_shape)
    attaching.detach_head(head)
    head.ostec.expression = head.ostec.neck = head.ostec.crop = False


def list_warnings(head: Object) -> list[str]:
    data = head.ostec.rig.animation_data
    is_lost = data and data.action and not binding.is_bound(head)
    return (
        ["The animation of the head's own bones does not move the body. Import the capture again."] if is_lost else []
    )
