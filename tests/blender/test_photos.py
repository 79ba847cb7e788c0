"""A head's photos and masks: replaced, imported, and kept private."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import bpy
import numpy as np
import pytest
from bpy.types import Object

from tests.blender import edits
from tests.blender import helpers as h
from tests.blender.recording import RecordingEngine


def test_another_image_at_the_photos_path_is_refused_until_a_refit(
    head: Object, other_fit: Path, request: pytest.FixtureRequest, tmp_path: Path
) -> None:
    shot, texture = head.ostec.shots[0], h.base_colour(head)
    shot.photo = bpy.data.images.load(str(shutil.copy(h.PHOTO, tmp_path / "portrait.png")))
    shifted = np.roll(h.pixels(shot.photo), 40, axis=1)
    bpy.ops.ostec.paint_mask(position=(5, 5))
    bpy.ops.ostec.pin(landmark=h.CHIN, position=(500, 800))
    h.write_picture(shifted, tmp_path / "portrait.png")
    with pytest.raises(RuntimeError, match=r"no longer the image.*press Refit"):
        bpy.ops.ostec.complete_texture(**h.QUICK)
    assert h.base_colour(head) == texture
    request.getfixturevalue("recording_engine").fit_directory = other_fit
    bpy.ops.ostec.refit()
    assert not shot.pins and not shot.dabs
    np.testing.assert_array_equal(h.pixels(shot.photo), shifted)


def test_a_retouched_photo_is_checked_once_and_used(
    head: Object, recording_engine: RecordingEngine, tmp_path: Path
) -> None:
    (tmp_path / "portrait.jpg").write_bytes(h.PHOTO.read_bytes() + b"retouched")
    head.ostec.shots[0].photo.filepath = str(tmp_path / "portrait.jpg")
    for _ in range(2):
        bpy.ops.ostec.complete_texture()
    assert recording_engine.kinds == ["fit", "complete_scene", "complete_scene"]


def test_refit_measures_a_photo_again_only_if_it_has_changed(
    head: Object, recording_engine: RecordingEngine, tmp_path: Path
) -> None:
    head.ostec.shots[0].photo.filepath = str(shutil.copy(h.PHOTO, tmp_path))
    for _ in range(2):
        bpy.ops.ostec.refit()
    assert recording_engine.kinds == ["upright", "fit", "fit"]
    (tmp_path / h.PHOTO.name).write_bytes(h.PHOTO.read_bytes() + b"retouched")
    bpy.ops.ostec.refit()
    assert recording_engine.kinds[3:] == ["fit", "upright", "fit"]


def test_import_restores_the_mask_and_finds_the_photo(
    result: Path, recording_engine: RecordingEngine, tmp_path: Path
) -> None:
    directory, summary = shutil.copytree(result, tmp_path / "heads" / "portrait"), h.summary_of(result)
    shutil.copy(h.PHOTO, tmp_path)
    (tmp_path / "heads" / h.PHOTO.name).write_text("another file of that name")
    mask = np.full((64, 64), 128)
    mask[:20, :10], mask[40:, 30:] = 0, 255
    h.write_picture(np.dstack([mask / 255] * 3), directory / "mask_0.png")
    summary["files"]["mask_0.png"], summary["photos"][0]["mask_sha256"] = {}, "digest"
    (directory / "result.json").write_text(json.dumps(summary))
    bpy.ops.ostec.import_result(directory=str(directory))
    head = edits.save_and_reopen(bpy.context.object, str(tmp_path / "head.blend"))
    assert bpy.path.abspath(head.ostec.shots[0].photo.filepath) == str(tmp_path / h.PHOTO.name)
    bpy.ops.ostec.paint_mask(position=(8, 8), radius=4, mode="ERASE")
    bpy.ops.ostec.complete_texture()
    mask[0, 0] = 128
    np.testing.assert_array_equal(recording_engine.mask, mask)
    bpy.ops.ostec.clear_marks(tool="MASK")
    bpy.ops.ostec.complete_texture()
    assert recording_engine.mask is None


def test_the_upright_copy_is_temporary_and_is_made_again(
    head: Object, addon: Callable[[str], ModuleType], tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    expected = np.dstack([*np.mgrid[:40, :30] / 40, np.zeros((40, 30))])
    bpy.ops.ostec.add_photo(filepath=str(h.write_turned_jpeg(expected, tmp_path / "turned.jpg")))
    head.ostec.shot.camera = head.ostec.shots[0].camera
    copy = Path(head.ostec.shot.upright.filepath)
    assert not list(Path(os.environ["BLENDER_USER_RESOURCES"], "extensions", ".user").rglob("*.jpg"))
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "head.blend"), compress=False)
    saved = (tmp_path / "head.blend").read_bytes()
    assert head.ostec.shot.upright.filepath == str(copy) and copy.read_bytes()[-100:] not in saved
    assert str(Path(tempfile.gettempdir(), "ostec-")).encode() not in saved
    with monkeypatch.context() as patch:
        patch.setattr(addon("session"), "close", lambda: None)  # the engine stays loaded for the next tests
        addon("ui").unregister()  # as when Blender quits
        addon("ui").register()
    assert not copy.exists()
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "head.blend"))
    bpy.ops.ostec.look()
    shown = bpy.context.object.ostec.shot.camera.data.background_images[0].image
    assert np.abs(h.pixels(shown) - expected).mean() < 0.03


def test_a_saved_file_has_no_part_of_a_temporary_path(result: Path, tmp_path: Path) -> None:
    directory = shutil.copytree(result, tmp_path / ("x" * 60) / "confidential")
    bpy.ops.ostec.import_result(directory=str(directory))
    bpy.data.libraries.write(str(tmp_path / "head.blend"), {bpy.context.scene})
    assert b"confidential" not in (tmp_path / "head.blend").read_bytes()


def test_a_turned_photo_needs_no_writable_user_directory(
    addon: Callable[[str], ModuleType], tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    (tmp_path / "file").touch()  # nothing can be created under it, even by root
    monkeypatch.setattr(addon("session"), "user_folder", lambda: tmp_path / "file" / "ostec")
    bpy.ops.ostec.open_photo(filepath=str(h.write_turned_jpeg(np.zeros((40, 30, 3)), tmp_path / "turned.jpg")))
    assert bpy.context.scene.ostec.draft.upright.size[:] == (30, 40)
