"""Edits that an artist makes to a head, through Blender's own operators."""

import random
import shutil
from collections.abc import Iterable
from pathlib import Path

import bpy
from bpy.types import Object
from mathutils import Euler, Matrix, Vector

from tests.blender import helpers as h

IMPORTERS = {".glb": bpy.ops.import_scene.gltf, ".fbx": bpy.ops.import_scene.fbx, ".obj": bpy.ops.wm.obj_import}
IMPORTERS |= {".usdz": bpy.ops.wm.usd_import, ".usdc": bpy.ops.wm.usd_import, ".abc": bpy.ops.wm.alembic_import}


def select(objects: Iterable[Object], active: Object) -> None:
    bpy.ops.object.select_all(action="DESELECT")
    for obj in objects:
        obj.select_set(True)
    bpy.context.view_layer.objects.active = active


def draw_similarity(generator: random.Random) -> Matrix:
    location = Vector([generator.uniform(-1, 1) for _ in range(3)])
    rotation = Euler([generator.uniform(-3, 3) for _ in range(3)])
    return Matrix.LocRotScale(location, rotation, [2 ** generator.uniform(-1, 1)] * 3)


def transform_object(obj: Object, matrix: Matrix) -> None:
    bpy.context.view_layer.update()
    obj.matrix_world = matrix @ obj.matrix_world
    bpy.context.view_layer.update()


def set_origin_to_geometry(head: Object) -> None:
    select([head], head)
    bpy.ops.object.origin_set(type="ORIGIN_GEOMETRY")


def apply_transforms(head: Object, objects: Iterable[Object]) -> None:
    for obj in objects:
        select([obj], obj)
        bpy.ops.object.transform_apply()
    select([head], head)


def duplicate(head: Object, others: Iterable[Object] = (), linked: bool = False) -> Object:
    select([head, *others], head)
    bpy.ops.object.duplicate(linked=linked)
    return bpy.context.object


def save_and_reopen(head: Object, filepath: str) -> Object:
    name = head.name
    bpy.ops.wm.save_as_mainfile(filepath=filepath, compress=False)
    bpy.ops.wm.open_mainfile(filepath=filepath)
    return bpy.data.objects[name]


def keep_shape_keys(head: Object, *names: str) -> None:
    """Exporting and importing all 51 takes seconds."""
    for key in head.data.shape_keys.key_blocks[1:]:
        if key.name not in names:
            head.shape_key_remove(key)


def export_and_import(path: Path, **options: bool) -> Path:
    """Export, rename the directory to "moved", and import into an empty file. Returns the moved file."""
    before = h.inventory()
    bpy.ops.ostec.export(filepath=str(path), **options)
    assert h.inventory() == before
    moved = shutil.move(path.parent, path.parent.with_name("moved")) / path.name
    bpy.ops.wm.read_homefile(use_empty=True)
    IMPORTERS[path.suffix](filepath=str(moved))
    assert not bpy.data.cameras
    return moved
