"""Running jobs: which image is sent, and what failure, cancelling, undo and opening a file do."""

import os
import time
from dataclasses import fields

import bpy
import numpy as np
import pytest

from tests.blender import helpers as h


def poll_until(task, condition):
    deadline = time.monotonic() + 60
    while task.poll() and not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def received(fake_engine, result):
    """Runs the big button's operator, and gives the file that reached the engine."""
    fake_engine("copy", result)

    def run(**arguments):
        assert bpy.ops.ostec.complete(**arguments) == {"FINISHED"}
        return result.with_name("received")

    return run


@pytest.fixture
def started(addon):
    """Starts a task as a button does, and polls until the engine is at work."""

    def start(name, subject, **arguments):
        steps = getattr(addon("tasks"), name)(subject, addon("client").Settings(), **arguments)
        task = addon("session").start(steps)
        poll_until(task, lambda: task.job.stage == "Pretending")
        return task

    return start


def test_an_image_empty_wins_over_the_chosen_file(received, tmp_path):
    bpy.ops.ostec.choose_portrait(filepath=str(h.PHOTO))
    assert received().read_bytes() == h.PHOTO.read_bytes()
    other = h.write_picture(np.zeros((8, 8, 3)), tmp_path / "other.png")
    bpy.ops.object.empty_add(type="IMAGE")
    bpy.context.object.data = bpy.data.images.load(str(other))
    assert received().read_bytes() == other.read_bytes()


def test_the_image_editor_sends_its_own_image(received):
    area = bpy.context.window_manager.windows[0].screen.areas[0]
    area.type = "IMAGE_EDITOR"
    area.spaces.active.image = bpy.data.images.load(str(h.PHOTO))
    with bpy.context.temp_override(window=bpy.context.window_manager.windows[0], area=area):
        assert received().read_bytes() == h.PHOTO.read_bytes()


def test_a_packed_image_is_sent_byte_for_byte(received):
    image = bpy.data.images.load(str(h.PHOTO))
    image.pack()
    image.filepath_raw = "//gone.jpg"
    assert received(image=image.name).read_bytes() == h.PHOTO.read_bytes()


def test_an_edited_image_is_sent_as_edited_and_stays_unsaved(received):
    image = bpy.data.images.load(str(h.PHOTO))
    edited = h.pixels(image).copy()
    edited[:100, :300] = (1, 0, 0)
    h.fill(image, edited)
    np.testing.assert_array_equal(h.read_picture(received(image=image.name)), edited)
    assert image.is_dirty and image.packed_file is None and image.filepath == str(h.PHOTO)


def test_float_images_are_sent_in_srgb(received, tmp_path):
    image = bpy.data.images.new("float", 6, 4, float_buffer=True)
    h.fill(image, np.broadcast_to([0.2159, 0.0, 7.0], (4, 6, 3)))
    np.testing.assert_allclose(h.read_picture(received(image="float"))[0, 0] * 255, [128, 0, 255], atol=0.01)
    bpy.context.scene.render.image_settings.file_format = "OPEN_EXR"
    image.save_render(str(tmp_path / "float.exr"))
    sent = received(filepath=str(tmp_path / "float.exr"))
    np.testing.assert_allclose(h.read_picture(sent)[0, 0] * 255, [128, 0, 255], atol=0.01)


def test_a_head_is_one_undo_step(fake_engine, result):
    fake_engine("copy", result)
    bpy.ops.ed.undo_push()
    bpy.ops.ostec.complete("EXEC_DEFAULT", True, filepath=str(h.PHOTO))
    made = h.inventory()
    bpy.ops.ed.undo()
    assert not any(h.inventory().values())
    bpy.ops.ed.redo()
    assert h.inventory() == made and made["meshes"]


def test_a_crash_gives_a_message_and_the_next_job_works(fake_engine, result):
    fake_engine("crash")
    with pytest.raises(RuntimeError, match=r"stopped with status 3.*Try again"):
        bpy.ops.ostec.complete(filepath=str(h.PHOTO))
    assert not any(h.inventory().values())
    fake_engine("copy", result)
    assert bpy.ops.ostec.complete(filepath=str(h.PHOTO)) == {"FINISHED"}


def test_cancel_leaves_the_scene_and_no_files(fake_engine, started, addon):
    fake_engine("slow")
    task = started("new_head", h.PHOTO, textured=True)
    with pytest.raises(RuntimeError, match="busy"):
        bpy.ops.ostec.fit(filepath=str(h.PHOTO))
    scratch = addon("session").worker()._folders[0]
    bpy.ops.ostec.cancel()
    task.wait()
    assert task.error.code == "cancelled" and not any(h.inventory().values()) and not scratch.exists()


def test_opening_another_file_ends_the_job(fake_engine, started, addon):
    fake_engine("slow")
    task = started("new_head", h.PHOTO, textured=True)
    bpy.ops.wm.read_homefile(use_empty=True)
    assert not task.poll() and not addon("session").busy() and not any(h.inventory().values())


def test_deleting_the_head_during_a_job_does_no_harm(head, fake_engine, started, result):
    fake_engine("copy", result)
    task = started("texture", head)
    bpy.ops.object.delete()
    before = h.inventory()
    task.wait()
    assert task.error.code == "deleted" and h.inventory() == before


def test_a_job_finds_its_head_after_undo_and_renaming(head, fake_engine, started, result):
    fake_engine("copy", result)
    name = head.name
    bpy.ops.ed.undo_push()
    head.location.x = 1
    bpy.ops.ed.undo_push()
    task = started("texture", head)
    bpy.ops.ed.undo()
    bpy.data.objects[name].name = "Renamed"
    task.wait()
    assert task.error is None
    assert h.base_colour(bpy.data.objects["Renamed"]).packed_file.data == (result / "head_color.png").read_bytes()


def test_a_job_ends_well_while_another_mesh_is_being_edited(fake_engine, started, result):
    fake_engine("copy", result)
    task = started("new_head", h.PHOTO, textured=True)
    bpy.ops.mesh.primitive_cube_add()
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.subdivide()
    task.wait()
    assert bpy.context.object.ostec.format == 1 and len(bpy.data.meshes["Cube"].vertices) == 26


def test_texturing_again_keeps_a_painted_texture_and_drops_a_plain_one(head, fake_engine, result):
    fake_engine("copy", result)
    before = h.inventory()
    bpy.ops.ostec.complete_texture()
    assert h.inventory() == before
    painted = h.base_colour(head)
    h.fill(painted, np.broadcast_to([0.0, 1.0, 0.0], h.pixels(painted).shape))
    bpy.ops.ostec.complete_texture()
    assert h.base_colour(head) != painted and painted.use_fake_user and not painted.is_dirty
    painted.reload()
    assert h.pixels(painted)[5, 5].tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("operator", "remedy"),
    [
        ("complete", "Choose one"),
        ("complete_texture", "Select one"),
        ("export", "Select one"),
        ("pin", "Select a head"),
    ],
)
def test_operators_say_what_is_missing(operator, remedy):
    with pytest.raises(RuntimeError, match=remedy):
        getattr(bpy.ops.ostec, operator)()


def test_with_no_engine_the_remedy_is_to_install(fake_engine, monkeypatch):
    monkeypatch.delenv("OSTEC_PYTHON")
    with pytest.raises(RuntimeError, match="Press Install Engine"):
        bpy.ops.ostec.complete(filepath=str(h.PHOTO))
    assert not bpy.app.online_access
    with pytest.raises(RuntimeError, match=r"(?i)online"):
        bpy.ops.ostec.install()


def test_a_named_python_is_checked_and_then_used(addon, fake_engine, monkeypatch, request):
    session, python = addon("session"), os.environ["OSTEC_PYTHON"]
    monkeypatch.delenv("OSTEC_PYTHON")
    request.addfinalizer(lambda: setattr(session.preferences(), "python", ""))
    session.preferences().python = python
    assert session.engine_status() == "missing"
    assert bpy.ops.ostec.install() == {"FINISHED"} and session.task.job.result["summary"].startswith("Ready")
    assert session.engine_status() == "ready" and session.worker().interpreter == python


def test_every_setting_is_a_property_with_its_default(addon):
    settings, stored = addon("client").Settings, bpy.data.scenes.new("Default").ostec.settings
    read = addon("scene.properties").settings_from
    assert read(stored, None, ()) == settings()
    assert {field.name for field in fields(settings)} <= set(bpy.ops.ostec.complete.get_rna_type().properties.keys())
    stored.delight = 0.7
    assert read(stored, None, ()).delight == 0.7


def test_the_big_button_leads_through_the_steps(addon, fake_engine, result, monkeypatch):
    status = addon("ui.status")

    def button():
        return status.next_action(status.read_status(bpy.context)).name

    monkeypatch.delenv("OSTEC_PYTHON")
    assert button() == "INSTALL"
    fake_engine("copy", result)
    assert button() == "CHOOSE_PORTRAIT"
    bpy.ops.ostec.choose_portrait(filepath=str(h.PHOTO))
    assert button() == "MAKE_HEAD"
    bpy.ops.ostec.complete()
    assert button() == "EXPORT"
    bpy.ops.ostec.paint_mask(position=(5, 5))
    assert button() == "COMPLETE_TEXTURE"
    bpy.ops.ostec.pin(landmark=30, position=(5, 5))
    assert button() == "REFIT"
    bpy.ops.ostec.choose_portrait(filepath=str(result / "preview.jpg"))
    assert button() == "MAKE_HEAD"
