"""Small helpers for Blender's data-blocks."""

from collections.abc import Iterator
from contextlib import contextmanager

import bpy
from bpy.types import ID, Collection, Object


def alive(obj: Object | None) -> Object | None:
    """None for a deleted object, which lingers in the file for as long as one of our properties points at it."""
    return obj if obj is not None and obj.users_collection else None


def is_head(obj: Object | None) -> bool:
    return obj is not None and obj.type == "MESH" and obj.ostec.format > 0


def make_single_user(obj: Object) -> None:
    """Give the object its own copy of data that it shares, as a linked duplicate does."""
    if obj.data.users > 1 + obj.data.use_fake_user:
        obj.data = obj.data.copy()


def find(blocks: bpy.types.bpy_prop_collection, uid: int) -> ID | None:
    """Undo invalidates references and users change names, but a session's ids last."""
    return next((block for block in blocks if block.session_uid == uid), None)


def new_object(name: str, data: ID | None, collection: Collection, parent: Object | None = None) -> Object:
    obj = bpy.data.objects.new(name, data)
    obj.parent = parent
    collection.objects.link(obj)
    return obj


def object_mode() -> None:
    """Leave any other mode, whose undo steps would not record what we add."""
    active = bpy.context.view_layer.objects.active
    if active is not None and active.mode != "OBJECT":
        bpy.ops.object.mode_set(mode="OBJECT")


def select_only(*objects: Object) -> None:
    layer = bpy.context.view_layer
    for obj in list(layer.objects.selected):
        obj.select_set(False)
    for obj in objects:
        obj.select_set(True)
    layer.objects.active = objects[0] if objects else None


@contextmanager
def selection(*objects: Object) -> Iterator[None]:
    layer = bpy.context.view_layer
    object_mode()
    active, selected = layer.objects.active, list(layer.objects.selected)
    select_only(*objects)
    try:
        yield
    finally:
        select_only(*selected)
        layer.objects.active = active


@contextmanager
def temporary() -> Iterator[list[ID]]:
    """A list whose data-blocks are removed afterwards."""
    blocks: list[ID] = []
    try:
        yield blocks
    finally:
        bpy.data.batch_remove(blocks)
