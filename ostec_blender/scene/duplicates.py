"""Giving a duplicated head its own cameras, hair and rig. Blender copies the pointers to them, and not the objects."""

import bpy
import numpy as np
from bpy.types import Collection, Object

from . import attachments, cameras, rig
from .blocks import alive, is_head
from .fit_space import estimate_world_matrix
from .hair.objects import get_hair, place_hair, set_surface
from .transforms import get_world_matrix, invert, set_world_matrix, to_matrix


def list_heads() -> list[Object]:
    """All editable heads, except duplicates that serve another head as its Target Mesh."""
    heads = [obj for obj in bpy.data.objects if is_head(obj) and alive(obj) and obj.library is None]
    own_meshes = {head.ostec.own_mesh for head in heads}
    return [head for head in heads if head not in own_meshes]


def copy_object(obj: Object, collection: Collection) -> Object:
    copy = obj.copy()
    copy.data = obj.data.copy()
    collection.objects.link(copy)
    return copy


def get_owner(child: Object) -> Object | None:
    return child.parent if is_head(child.parent) else None


def get_relative_matrix(head: Object, original: Object) -> np.ndarray:
    """The world-space transform that takes `original` to where `head` is."""
    return estimate_world_matrix(head) @ invert(estimate_world_matrix(original))


def copy_child(child: Object, owner: Object, head: Object, collection: Collection) -> Object:
    copy = copy_object(child, collection)
    copy.name = head.name + child.name.removeprefix(owner.name) if child.name.startswith(owner.name) else child.name
    set_world_matrix(copy, get_relative_matrix(head, owner) @ get_world_matrix(child), head)
    return copy


def is_orphan(camera: Object, placement: np.ndarray) -> bool:
    """Whether the camera's parent was deleted. Clear Parent resets the parent inverse, and deletion does not."""
    if camera.parent is not None or camera.constraints:
        return False
    return not camera.matrix_parent_inverse.is_identity or np.allclose(camera.matrix_basis, placement, atol=1e-5)


def separate_cameras(head: Object) -> None:
    """Afterwards neither `head` nor any head that shared a camera with it has a camera of another head."""
    heads, photo_cameras = list_heads(), {shot.camera for shot in head.ostec.shots} - {None}
    for camera in [*filter(alive, photo_cameras), *cameras.view_cameras(head)]:
        if (placement := cameras.get_placement(camera)) is not None and is_orphan(camera, placement):
            cameras.set_placement(camera, head, placement)
    for other in heads:
        if other == head or any(shot.camera in photo_cameras for shot in other.ostec.shots):
            separate_photo_cameras(other)
    if head.ostec.views is not None:
        separate_views([other for other in heads if other.ostec.views == head.ostec.views])


def separate_photo_cameras(head: Object) -> None:
    for shot in head.ostec.shots:
        if alive(shot.camera) and (owner := get_owner(shot.camera)) not in (None, head):
            shot.camera = copy_child(shot.camera, owner, head, head.users_collection[0])


def separate_views(heads: list[Object]) -> None:
    """`heads` share one Views collection, which stays with the first that has a camera in it."""
    if len(heads) < 2:
        return
    shared, views = heads[0].ostec.views, cameras.view_cameras(heads[0])
    original = next((head for head in heads if any(get_owner(view) == head for view in views)), heads[0])
    for head in heads:
        if head == original:
            continue
        cameras.add_views_collection(head)
        own_views = [view for view in views if get_owner(view) == head]
        for view in own_views:  # they were duplicated along with the head
            if view.name in shared.objects:
                shared.objects.unlink(view)
            head.ostec.views.objects.link(view)
        for view in () if own_views else views:
            if get_owner(view) in (None, original):
                copy_child(view, original, head, head.ostec.views)


def separate_hair(head: Object) -> None:
    """Afterwards `head`, and each head that shared its hair, has hair of its own that follows it."""
    hair = get_hair(head)
    if hair is None or hair.library is not None:
        return
    heads = [other for other in list_heads() if other == head or other.ostec.hair == hair]
    if heads and hair.parent is None and not alive(hair.data.surface):  # its own head was deleted
        place_hair(hair, heads[0])
    owner = get_owner(hair) or (hair.data.surface if hair.data.surface in heads else head)
    for other in sorted(heads, key=lambda other: other == owner):
        if other != owner:
            other.ostec.hair = copy_child(hair, owner, other, other.users_collection[0])
        data = other.ostec.hair.data
        if data.surface is None or is_head(data.surface):  # the artist may have attached it to another mesh
            set_surface(other.ostec.hair, other)


def separate_rig(head: Object) -> None:
    """Of the heads that share this head's rig, all but the one that the bones lie in get a copy."""
    armature = alive(head.ostec.rig)
    heads = [other for other in list_heads() if armature is not None and other.ostec.rig == armature]
    if len(heads) < 2:
        return
    original = next((other for other in heads if rig.is_aligned(other, get_world_matrix(armature))), heads[0])
    for other in heads:
        if other == original:
            continue
        copy, world_matrix = copy_object(armature, other.users_collection[0]), get_world_matrix(other)
        copy.name, copy.parent = f"{other.name} Rig", None
        copy.matrix_basis = to_matrix(get_relative_matrix(other, original) @ get_world_matrix(armature))
        bpy.context.view_layer.update()  # gives it a pose
        if other.parent == armature:
            set_world_matrix(other, world_matrix, copy)
        for modifier in (one for obj in (other, *attachments.find_attachments(other)) for one in obj.modifiers):
            if modifier.type == "ARMATURE" and modifier.object == armature:
                modifier.object = copy
        other.ostec.rig = copy
