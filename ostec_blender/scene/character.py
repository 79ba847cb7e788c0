"""The objects that belong to a head once it is on the artist's character."""

import bpy
from bpy.types import Object

from .blocks import alive, is_head

INNER_PARTS = "ostec_inner_parts"  # a custom property of a head: the child with its eyes and teeth, after a transfer


def get_armature(obj: Object) -> Object | None:
    """The armature that deforms a mesh. For a head, that is its own rig or its body's."""
    return next((one.object for one in obj.modifiers if one.type == "ARMATURE" and alive(one.object)), None)


def is_attached(head: Object) -> bool:
    return get_armature(head) not in (None, head.ostec.rig)


def get_inner_parts(head: Object) -> Object | None:
    parts = alive(head.get(INNER_PARTS))
    return parts if parts and parts.parent == head else None  # a duplicated head points at its original's


def list_other_heads(head: Object) -> list[Object]:
    """The heads that have the same armature, as a duplicate has."""
    heads = filter(is_head, bpy.context.scene.objects)
    return [other for other in heads if other != head and get_armature(other) == get_armature(head)]


def list_head_meshes(head: Object) -> list[Object]:
    """The head, its skinned children such as the lashes, and its eyes and teeth after a transfer."""
    return [head, *(child for child in head.children if child.type == "MESH" and get_armature(child))]


def list_bound_meshes(armature: Object) -> list[Object]:
    """The scene's meshes that are skinned to `armature` or parented to one of its bones, without those of any head."""
    objects = [obj for obj in bpy.context.scene.objects if obj.type == "MESH"]
    excluded = {mesh for head in filter(is_head, objects) for mesh in list_head_meshes(head)}
    return [
        obj
        for obj in objects
        if obj not in excluded and (get_armature(obj) == armature or (obj.parent == armature and obj.parent_bone))
    ]


def list_body_meshes(head: Object) -> list[Object]:
    """The rendered meshes of the character, other than the head, its children and its Target Mesh."""
    bound = list_bound_meshes(get_armature(head)) if is_attached(head) else []
    return [obj for obj in bound if obj != head.ostec.own_mesh and not obj.hide_render]
