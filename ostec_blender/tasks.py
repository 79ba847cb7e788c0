"""The work behind each button that needs the engine.

A task reads the scene before its first `yield` and changes it only after its last, so one that fails or is cancelled
changes nothing. In between it holds plain values and ids, never Blender's data, which undo may free at any time.
"""

import shutil
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import bpy
from bpy.types import Image, Object

from . import session
from .client import Job, OstecError, Settings, protocol
from .scene import cameras, heads, importing, materials, reading, refitting
from .scene.blocks import alive, find, object_mode
from .scene.hair import regrowing
from .scene.hair.objects import get_hair
from .scene.images import path_of
from .scene.portraits import Portrait, clear_mask
from .scene.result import Result, read_hairstyle, read_result
from .session import Steps, worker
from .verification import find_replaced

Photo: TypeAlias = Image | Path


@contextmanager
def scratch() -> Iterator[Path]:
    folder = worker().scratch()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def still_there(uid: int) -> Object:
    obj = alive(find(bpy.data.objects, uid))
    if obj is None:
        raise OstecError("deleted", "The mesh was deleted while the engine worked on it.", "Undo that, and try again.")
    return obj


def measure(portraits: Sequence[Portrait]) -> Generator[Job, dict[str, Any], None]:
    for portrait in portraits:
        portrait.measured((yield worker().upright(portrait.file, portrait.folder)))


def attach(portraits: Sequence[Portrait], head: Object) -> None:
    for portrait, shot in zip(portraits, head.ostec.shots, strict=True):
        portrait.attach(shot)
    heads.hang_photos(head)


def draft_of(photo: Photo, folder: Path) -> Portrait:
    """The photo, with the pins and mask that were put on it before it had a head."""
    portrait, draft = Portrait.from_photo(photo, folder / "photo"), bpy.context.scene.ostec.draft
    is_draft = draft.photo is not None and photo in (draft.photo, path_of(draft.photo))
    return portrait.marked(draft) if is_draft else portrait


def place_head(result: Result, portraits: Sequence[Portrait]) -> Object:
    head = heads.build_head(result, portraits[0].name if portraits else result.summary["photos"][0]["name"])
    for portrait, shot in zip(portraits, head.ostec.shots, strict=False):
        portrait.copy_marks(shot)
    if portraits:
        attach(portraits, head)
    if bpy.context.scene.camera is None:
        heads.render_as_photo(head.ostec.shot)
        heads.hang_photos(head)
    return head


def new_head(photo: Photo, settings: Settings, textured: bool) -> Steps:
    with scratch() as folder:
        portrait = draft_of(photo, folder)
        yield from measure([portrait])
        job = worker().complete if textured else worker().fit
        result = read_result(Path((yield job([portrait.message()], settings, folder / "out"))["folder"]))
        place_head(result, [portrait])
        return result.summary["warnings"]


def random_heads(settings: Settings, count: int) -> Steps:
    with scratch() as folder:
        results = []
        for seed in range(settings.seed, settings.seed + count):
            done = yield worker().sample(replace(settings, seed=seed % 2**31), folder)
            results.append(read_result(Path(done["folder"])))
        for result in results:
            place = heads.free_place()
            heads.build_head(result, result.summary["photos"][0]["name"]).ostec.rig.location = place
        bpy.context.scene.ostec.samples += count
        return []


def import_head(directory: Path, photo_directories: Sequence[Path]) -> list[str]:
    """Needs no engine. The new head becomes the active object, and its warnings are returned."""
    result = read_result(directory)
    head = place_head(result, ())
    # A batch puts its results in a directory inside that of its photos.
    importing.link_photos(head, [*photo_directories, directory, *directory.parents[:2]])
    heads.hang_photos(head)
    return importing.restore_masks(head, result)


def refit(head: Object, settings: Settings) -> Steps:
    uid, previous_face = head.session_uid, head.ostec.face
    with scratch() as folder:
        portraits = reading.read_portraits(head, folder)
        pairs = zip(portraits, head.ostec.shots, strict=True)
        unmeasured = [portrait for portrait, shot in pairs if not portrait.reuse_measurement(shot)]
        # Without a digest, the evidence of another image is too weak to discard the artist's pins and mask.
        checked = [portrait for portrait in portraits if portrait.fitted_digest]
        replaced = yield from find_replaced(checked, replace(settings, face=previous_face), folder / "check")
        for portrait in replaced:
            portrait.drop_marks()
        if settings.face != previous_face:
            portraits[0].pins = {}
        yield from measure(unmeasured)
        done = yield worker().fit([portrait.message() for portrait in portraits], settings, folder / "out")
        result, head = read_result(Path(done["folder"])), still_there(uid)
        warnings = [
            f"{portrait.name!r} is another image now. It was fitted without the pins and mask of the earlier one."
            for portrait in replaced
        ] + result.summary["warnings"]
        object_mode()
        previous_neutral = refitting.get_previous_neutral(head, result)
        if len(head.ostec.shots) != len(portraits) or previous_neutral is None:
            place_head(result, portraits)
            return ["The head has new geometry or other photos, so this fit is a new head.", *warnings]
        for index, (portrait, shot) in enumerate(zip(portraits, head.ostec.shots, strict=True)):
            is_replaced = any(portrait is other for other in replaced)
            if is_replaced or (index == 0 and settings.face != previous_face):
                shot.pins.clear()
            if is_replaced:
                clear_mask(shot)
                if shot.photo is not None and shot.photo.source == "FILE" and not shot.photo.is_dirty:
                    shot.photo.reload()
        heads.refit_head(head, result, previous_neutral)
        attach(portraits, head)
        return warnings


def load_preview(head: Object | None) -> Steps:
    """Make the upright copy of the head's active photo, or without a head of the photo that is open for marking."""
    uid = head and head.session_uid
    with scratch() as folder:
        portrait = Portrait.from_shot(head.ostec.shot if head else bpy.context.scene.ostec.draft, folder / "photo")
        yield from measure([portrait])
        for shot in still_there(uid).ostec.shots if uid else [bpy.context.scene.ostec.draft]:
            if shot.photo is not None and shot.photo.session_uid == portrait.image_uid:
                portrait.attach_preview(shot)
        if uid:
            heads.hang_photos(still_there(uid))
        return []


def add_photo(head: Object, photo: Photo) -> Steps:
    uid = head.session_uid
    with scratch() as folder:
        portrait = Portrait.from_photo(photo, folder / "photo")
        yield from measure([portrait])
        record = still_there(uid).ostec
        portrait.attach(record.shots.add())
        record.shot_index = len(record.shots) - 1
        return []


def open_draft(photo: Photo) -> Steps:
    with scratch() as folder:
        portrait = draft_of(photo, folder)
        yield from measure([portrait])
        draft = bpy.context.scene.ostec.draft
        draft.pins.clear()
        clear_mask(draft)
        portrait.attach(draft)
        portrait.copy_marks(draft)
        bpy.context.scene.ostec.photo = draft.photo
        return []


def dress(head: Object, obj: Object, tiles: Sequence[protocol.Tile], uv_map: str) -> None:
    object_mode()
    materials.wear_tiles(obj, tiles, uv_map)
    heads.show_tint(head)
    head.ostec.texture_is_current = True


def complete_scene(
    head: Object, portraits: Sequence[Portrait], scene: protocol.Scene, settings: Settings, folder: Path
) -> Generator[Job, dict[str, Any], dict[str, Any]]:
    """The engine's reply, unless a photo is no longer the image that its camera was fitted to."""
    uid, digests = head.session_uid, [portrait.fitted_digest for portrait in portraits]
    if replaced := (yield from find_replaced(portraits, replace(settings, face=head.ostec.face), folder / "check")):
        cause = f"{replaced[0].name!r} is no longer the image that the head was fitted to."
        raise OstecError("photo_changed", cause, "Put the original file back, or press Refit to use the new one.")
    reply = yield worker().complete_scene(scene, settings, folder / "out")
    for shot, portrait, digest in zip(still_there(uid).ostec.shots, portraits, digests, strict=False):
        if (shot.name, shot.photo_digest) == (portrait.name, digest):  # a retouched photo is checked only once
            shot.photo_digest = portrait.fitted_digest
    return reply


def texture(head: Object, settings: Settings, regrow: bool = False) -> Steps:
    """Replace the textures, and the hair unless it is groomed. `regrow` replaces the hair in any case."""
    surface = heads.surface_of(head)
    uids, uv_map = (head.session_uid, surface.session_uid), materials.active_uv_map(surface)
    with scratch() as folder:
        portraits = reading.read_portraits(head, folder)
        scene = reading.write_scene(head, portraits, uv_map, folder)
        done = yield from complete_scene(head, portraits, scene, settings, folder)
        head, surface = map(still_there, uids)
        hairstyle = read_hairstyle(done["hair"]) if done.get("hair") else None
        if regrow and hairstyle is None:
            raise OstecError("no_hair", "The photo shows no hair.", "Press Generate Texture for a bare scalp.")
        if not (regrow and get_hair(head) and materials.is_textured(surface)):
            dress(head, surface, done["textures"], uv_map)
            heads.wear_details(head, done["textures"], done["pictures"])
            if not cameras.view_cameras(head):
                for view in done["views"]:
                    cameras.add_view(head, view)
        regrowing.replace_hair(head, hairstyle, keep_groomed=not regrow)
        heads.keep_pictures(head.name, done["pictures"])
        return done["warnings"]


def require_textures(obj: Object) -> None:
    if not materials.is_textured(obj) or not obj.data.uv_layers:
        raise OstecError("no_texture", f"{obj.name!r} has no texture yet.", "Press Generate Texture first.")


def redo(head: Object, settings: Settings, view: Object | None, group: str) -> Steps:
    """Texture again what one view rules, or else what is painted in a vertex group."""
    surface = heads.surface_of(head)
    require_textures(surface)
    uids, uv_map = (head.session_uid, surface.session_uid), materials.textured_uv_map(surface)
    with scratch() as folder:
        portraits = reading.read_portraits(head, folder)
        scene = reading.write_scene(head, portraits, uv_map, folder, group if view is None else "")
        scene["redo"] = {"textures": materials.write_tiles(surface, folder)}
        if view is None:
            scene["redo"]["weights"] = folder / "weights.npy"
        else:
            scene["redo"]["view"] = cameras.view_cameras(head).index(view)
        done = yield from complete_scene(
            head, portraits, scene, replace(settings, frontalize=False, turn=False), folder
        )
        head, surface = map(still_there, uids)
        # All the tiles of one image must be packed together, and the engine returns only those that changed.
        changed = {(tile["material"], kind) for tile in done["textures"] for kind in tile["maps"]}
        kept: list[protocol.Tile] = [
            {**tile, "maps": {kind: path for kind, path in tile["maps"].items() if (tile["material"], kind) in changed}}
            for tile in scene["redo"]["textures"]
        ]
        dress(head, surface, kept + done["textures"], uv_map)
        head.ostec.redos += 1
        return done["warnings"]


def transfer(head: Object, target: Object, size: int) -> Steps:
    require_textures(head)
    uids, uv_map = (head.session_uid, target.session_uid), materials.active_uv_map(target)
    with scratch() as folder:
        reading.write_mesh(head, head, materials.textured_uv_map(head), folder / "source.npz")
        reading.write_mesh(target, head, uv_map, folder / "target.npz")
        tiles = materials.write_tiles(head, folder)
        done = yield worker().transfer(folder / "source.npz", tiles, folder / "target.npz", size, folder / "out")
        head, target = map(still_there, uids)
        dress(head, target, done["textures"], uv_map)
        return done["warnings"]


def frontalize(source: Object | Photo, settings: Settings) -> Steps:
    """Only the pictures are kept. A head brings its corrected fit; a photo is fitted first."""
    settings, name = replace(settings, frontalize=True), Path(source.name).stem
    with scratch() as folder:
        if isinstance(source, Object):
            portraits = reading.read_portraits(source, folder)
            scene = reading.write_scene(source, portraits, materials.active_uv_map(heads.surface_of(source)), folder)
            done = yield from complete_scene(source, portraits, scene, settings, folder)
            pictures, warnings = done["pictures"], done["warnings"]
        else:
            done = yield worker().complete([draft_of(source, folder).message()], settings, folder / "out")
            result = read_result(Path(done["folder"]))
            pictures, warnings = result.pictures, result.summary["warnings"]
        heads.keep_pictures(name, pictures)
        return warnings


def batch(paths: Sequence[Path], settings: Settings, out: Path, shard: tuple[int, int]) -> Steps:
    done = yield worker().batch(paths, settings, out, shard)
    bpy.context.scene.ostec.report = done["report"]
    return done["failures"]


def install() -> Steps:
    session.stop_worker()  # Windows cannot replace the files of a running program
    named, installer = session.named_python(), session.installer()
    yield installer.check(named) if named else installer.install(online=bpy.app.online_access)
    return []
