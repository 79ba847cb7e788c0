"""Finding, building and refitting heads. A head is a mesh object whose `ostec` record has a format."""

import itertools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import bpy
import numpy as np
from bpy.types import Context, Image, Object, PropertyGroup
from mathutils import Vector

from ..client import OstecError, protocol
from . import (
    attachments,
    cameras,
    colors,
    duplicates,
    materials,
    mesh,
    migration,
    pose,
    proportions,
    refitting,
    rig,
    wrinkles,
)
from .blocks import alive, is_head, new_object, object_mode, select_only
from .fit_space import estimate_world_matrix
from .hair import guides
from .hair import objects as hair_objects
from .images import is_portrait, pack_texture
from .model_shape import eye_meshes
from .portraits import pins_digest, pins_of, set_pin
from .result import FIRST_TILE, Result
from .spaces import blender_from_head, encode_array
from .transforms import get_meters_per_unit

FORMAT = 1  # of what a head keeps in a .blend file
SPACING = 0.35  # metres between the heads of a crowd


def selected_portrait(context: Context) -> Image | None:
    """The Image Editor's image, the active image empty's, or the one chosen in the panel."""
    active = context.view_layer.objects.active
    shown = context.space_data.image if getattr(context.space_data, "type", "") == "IMAGE_EDITOR" else None
    held = active.data if active is not None and active.type == "EMPTY" else None
    return next((image for image in (shown, held, context.scene.ostec.photo) if is_portrait(image)), None)


def current_head(context: Context) -> Object | None:
    """The head that the active object belongs to, or else the selected portrait's."""
    active, portrait = context.view_layer.objects.active, selected_portrait(context)
    if active is not None and portrait is not None and portrait == active.data:
        active = None
    heads = [obj for obj in context.scene.objects if is_head(obj)]
    shown = portrait is not None and portrait == getattr(context.space_data, "image", None)
    of_portrait = [head for head in heads if any(shot.photo == portrait for shot in head.ostec.shots)]
    if active is not None:
        for head in of_portrait if shown else heads:
            if active in (head, head.ostec.rig, head.ostec.own_mesh) or (active.parent == head and not is_head(active)):
                return head
    candidates = heads if portrait is None else of_portrait
    return max(candidates, key=lambda head: head.session_uid, default=None)


def require_head(context: Context) -> Object:
    """The current head, ready for an operator to work on."""
    head = current_head(context)
    if head is None:
        raise OstecError("no_head", "No head is selected.", "Select one, or make one from a portrait.")
    if head.ostec.format > FORMAT:
        raise OstecError("newer_format", "A later release of OSTeC made this head.", "Update the add-on.")
    migration.upgrade_head(head)
    duplicates.separate_cameras(head)
    duplicates.separate_hair(head)
    attachments.separate_attachments(head)
    hair_objects.repair_attachment(head)
    return head


def surface_of(head: Object) -> Object:
    """The mesh that gets the texture: the artist's own, if one is named."""
    return alive(head.ostec.own_mesh) or head


def current_shot(context: Context) -> PropertyGroup:
    """The photo that pins and brush work on: the head's active one, or one that has no head yet."""
    head = current_head(context)
    return head.ostec.shot if head is not None else context.scene.ostec.draft


def needs_refit(head: Object) -> bool:
    return any(not alive(shot.camera) or shot.fitted_pins != pins_digest(pins_of(shot)) for shot in head.ostec.shots)


def free_place() -> Vector:
    """The first place in a row along X where no head stands."""
    spacing = SPACING / get_meters_per_unit()
    taken = [Vector(estimate_world_matrix(obj)[:3, 3]) for obj in bpy.context.scene.objects if is_head(obj)]
    row = (Vector((spacing * step, 0, 0)) for step in itertools.count())
    return next(place for place in row if all((place - other).length > 0.9 * spacing for other in taken))


def build_head(result: Result, name: str) -> Object:
    """A new collection with the rigged head and its cameras. Blender numbers the name if it is taken."""
    object_mode()
    collection = bpy.data.collections.new(Path(name).stem)
    name, units_per_meter = collection.name, 1 / get_meters_per_unit()
    bpy.context.scene.collection.children.link(collection)
    armature = bpy.data.armatures.new(f"{name} Rig")
    rig.add_bones(armature, result, units_per_meter)
    root = new_object(armature.name, armature, collection)
    bpy.context.view_layer.update()  # gives it a pose
    head = new_object(name, mesh.new_mesh(name, result, units_per_meter), collection, root)
    mesh.add_vertex_groups(head, rig.bone_weights(result) | result.regions())
    mesh.add_shape_keys(head, result, units_per_meter)
    head.modifiers.new("Armature", "ARMATURE").object = root
    for part in result.head["part_names"].tolist():
        head.data.materials.append(materials.new_material(name, part))
    materials.wear_tiles(head, result.tiles(), materials.active_uv_map(head))

    record = head.ostec
    record.format, record.rig = FORMAT, root
    for photo in result.summary["photos"]:
        shot = record.shots.add()
        shot.name = photo["name"]
        for landmark, position in photo["pins"].items():
            set_pin(shot, int(landmark), position)
    record_fit(head, result)
    record.texture_is_current = result.summary["textured"]
    for view in result.summary.get("views") or ():
        cameras.add_view(head, view)
    if result.hairstyle is not None:
        guides.attach_guides(hair_objects.grow_hair(head, result.hairstyle), head)
    wear_details(head, result.tiles(), result.pictures)
    attachments.add_attachments(head)
    keep_pictures(name, result.pictures)
    select_only(head)
    return head


def refit_head(head: Object, result: Result, previous_neutral: np.ndarray) -> None:
    duplicates.separate_rig(head)
    with hair_objects.pause_hair(head), proportions.suspend_values(head):
        with hair_objects.follow_scalp(head):
            refitting.deform_head(head, result, previous_neutral)
        record_fit(head, result)
    attachments.update_attachments(head)
    head.ostec.texture_is_current = False


def set_proportions(head: Object, values: Mapping[str, float]) -> None:
    """A duplicate gets its own rig, hair and lashes first."""
    if not proportions.find_shape_obstacle(head):
        separate_children(head)
        proportions.set_values(head, values)


def set_size(head: Object, size: float) -> None:
    separate_children(head)
    duplicates.separate_cameras(head)
    proportions.set_size(head, size)


def set_eyelashes(head: Object, is_shown: bool) -> None:
    object_mode()
    (attachments.add_attachments if is_shown else attachments.remove_attachments)(head)


def separate_children(head: Object) -> None:
    duplicates.separate_rig(head)
    duplicates.separate_hair(head)
    attachments.separate_attachments(head)


def wear_details(head: Object, tiles: Sequence[protocol.Tile], pictures: Mapping[str, protocol.File]) -> None:
    """Take the lashes' texture and the wrinkle map from a whole set of textures, after `materials.wear_tiles`."""
    if path := pictures.get(eye_meshes.TEXTURE_NAME):
        attachments.set_eyelash_texture(head, Path(path))
    if surface_of(head) == head:
        paths = [tile["maps"].get("wrinkles") for tile in tiles if (tile["material"], tile["tile"]) == (0, FIRST_TILE)]
        wrinkles.set_wrinkles(head, Path(paths[0]) if paths and paths[0] else None)


def record_fit(head: Object, result: Result) -> None:
    record, summary = head.ostec, result.summary
    record.face, record.faces = summary["settings"]["face"], json.dumps(summary["faces"])
    record.neutral, record.neck_pivot = encode_array(result.neutral), result.neck_pivot
    for shot, photo in zip(record.shots, summary["photos"], strict=True):
        shot.size, shot.fitted_pins = photo["camera"]["size"], pins_digest(photo["pins"])
        shot.expression, shot.landmarks = json.dumps(photo["expression"]), json.dumps(photo["landmarks_68"])
        shot.neck, shot.photo_digest = blender_from_head(np.array(photo["neck"])), photo["sha256"]
        camera = alive(shot.camera) or cameras.new_camera(f"{head.name} Photo", head.users_collection[0], head)
        cameras.place_camera(camera, head, photo["camera"])
        shot.camera = camera  # only now, because fit space depends on the photo cameras
    pose.update_pose(head)


def show_tint(head: Object) -> None:
    """And the chosen colors, whose nodes also depend on the textures."""
    colors.show_colors(head)
    for obj in {head, surface_of(head)}:
        for slot in obj.material_slots:
            materials.set_tint(slot.material, head.ostec.tint)


def hang_photos(head: Object) -> None:
    for shot in head.ostec.shots:
        if alive(shot.camera):
            # An imported head's photo has no upright copy yet, and must not be shown sideways meanwhile.
            is_upright = shot.is_measured or (shot.photo is not None and shot.photo.size[:] == shot.size[:])
            cameras.hang_photo(shot.camera, shot.upright or (shot.photo if is_upright else None), shot.size)


def render_as_photo(shot: PropertyGroup) -> None:
    scene = bpy.context.scene
    scene.camera, (scene.render.resolution_x, scene.render.resolution_y) = shot.camera, shot.size
    scene.render.pixel_aspect_x = scene.render.pixel_aspect_y = 1


def keep_pictures(name: str, pictures: Mapping[str, protocol.File]) -> None:
    """Pack those that show the person from the front or turned."""
    for kind, path in pictures.items():
        if kind.startswith(("frontal", "turned_")):
            image = pack_texture(f"{name} {kind}", {FIRST_TILE: Path(path)}, colour=True)
            image.use_fake_user = True
            if kind == "frontal":
                bpy.context.scene.ostec.frontal = image
