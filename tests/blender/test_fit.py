"""Fitting and correcting the fit, with the real engine."""

import json
import os
import subprocess

import bpy
import numpy as np
import pytest

from tests.blender import helpers as h


def landmarks_on_photo(head, result, shot=0):
    """Where Blender's own camera puts the posed mesh's 68 landmarks."""
    shot = head.ostec.shots[shot]
    return h.project(h.posed(head)[h.landmark_vertices(result)], shot.camera, tuple(shot.size))


def on_canvas(height, width, top, left):
    photo = h.read_picture(h.PHOTO)[::2, ::2]
    canvas = np.full((height, width, 3), 0.6)
    canvas[top : top + len(photo), left : left + len(photo)] = photo
    return canvas


def test_one_click_gives_the_batchs_head_and_packs_no_photo(result_with_hair):
    assert bpy.ops.ostec.complete(filepath=str(h.PHOTO), **h.QUICK_WITH_HAIR) == {"FINISHED"}
    head, result = bpy.context.object, result_with_hair
    assert len(head.ostec.hair.data.curves) == len(np.load(result / "hair.npz")["points"])
    assert h.base_colour(head).packed_file.data == (result / "face_color.png").read_bytes()
    assert np.abs(landmarks_on_photo(head, result) - h.summary_of(result)["landmarks_68"]).max() < 0.5
    photo = bpy.context.scene.camera.data.background_images[0].image
    assert photo.filepath == str(h.PHOTO) and photo.packed_file is None


@pytest.mark.parametrize("shape", [(900, 560, 60, 30), (560, 1000, 20, 420)], ids=["portrait", "landscape"])
def test_the_photo_camera_reprojects_within_half_a_pixel(result, tmp_path, shape):
    bpy.ops.ostec.fit(filepath=str(h.write_picture(on_canvas(*shape), tmp_path / "wide.png")))
    head = bpy.context.object
    fitted = np.array(json.loads(head.ostec.shots[0].landmarks))
    assert tuple(head.ostec.shots[0].size) == shape[1::-1] and h.base_colour(head) is None
    assert np.abs(landmarks_on_photo(head, result) - fitted).max() < 0.5
    expected = np.array(h.summary_of(result)["landmarks_68"]) / 2 + shape[:1:-1]
    assert np.abs(fitted - expected)[17:].mean() < 4


@pytest.mark.parametrize("size", [(300, 500), (500, 300)])
@pytest.mark.parametrize("sensor_fit", ["AUTO", "HORIZONTAL", "VERTICAL"])
def test_any_blender_camera_reads_and_writes_as_blender_projects(head, addon, size, sensor_fit):
    cameras, camera = addon("scene.cameras"), head.ostec.shots[0].camera
    head.parent.location, head.parent.rotation_euler, head.parent.scale = (1, 2, 3), (0.3, 0.2, 1), (2, 2, 2)
    camera.data.sensor_fit, camera.data.shift_x, camera.data.shift_y = sensor_fit, 0.1, -0.2
    bpy.ops.ostec.show(expression=False, neck=False)
    points = h.posed(head)[::2000]
    expected, read = h.project(points, camera, size), cameras.read_camera(camera, head, size)
    x, y, z = h.array(head.data.vertices, "co", 3)[::2000].T
    local = np.stack([x, z, -y], 1) @ np.array(read["rotation"]).T + read["translation"]
    np.testing.assert_allclose(read["focal"] * local[:, :2] / local[:, 2:] + read["centre"], expected, atol=0.05)
    cameras.place_camera(camera, head, read)
    bpy.context.view_layer.update()
    np.testing.assert_allclose(h.project(points, camera, size), expected, atol=0.05)


def test_a_pin_moves_the_fit_and_the_artists_work_stays(head, result):
    keys, back = head.data.shape_keys.key_blocks, int(h.posed(head)[:, 1].argmax())
    for key in keys:
        key.data[back].co.y += 0.05
    keys["jawOpen"].data[back].co.z += 0.03
    head.shape_key_add(name="Mine", from_mix=False).data[back].co.x += 0.02
    sculpted, colour, objects = keys[0].data[back].co.copy(), h.base_colour(head), h.inventory()["objects"]
    target = landmarks_on_photo(head, result)[h.CHIN] + (0, 25)
    bpy.ops.ostec.pin(landmark=h.CHIN, position=target)
    bpy.ops.ostec.refit(quality="standard")
    assert np.hypot(*landmarks_on_photo(head, result)[h.CHIN] - target) < 8
    basis = keys[0].data[back].co
    assert (basis - sculpted).length < 0.02
    assert (keys["Mine"].data[back].co - basis).x == pytest.approx(0.02, abs=1e-5)
    assert (keys["jawOpen"].data[back].co - basis).z == pytest.approx(0.03, abs=0.002)
    assert h.base_colour(head) == colour and h.inventory()["objects"] == objects


def test_refitting_a_head_with_other_topology_makes_a_new_one(head, recording_engine):
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.primitive_cube_add()
    bpy.ops.ostec.refit()
    assert bpy.context.object != head and len(head.data.vertices) == len(bpy.context.object.data.vertices) + 8


def test_another_face_of_a_group_can_be_chosen(result, tmp_path):
    group = on_canvas(560, 1000, 20, 20)
    group[100:442, 600:942] = h.read_picture(h.PHOTO)[::3, ::-3]
    bpy.ops.ostec.fit(filepath=str(h.write_picture(group, tmp_path / "group.png")))
    head = bpy.context.object
    assert len(json.loads(head.ostec.faces)) == 2 and landmarks_on_photo(head, result)[:, 0].max() < 532
    bpy.ops.ostec.refit(face=1)
    bpy.ops.ostec.refit()
    assert landmarks_on_photo(head, result)[:, 0].min() > 600


def test_a_face_that_was_not_found_starts_from_pins(result, tmp_path):
    blank = h.write_picture(np.full((256, 256, 3), 0.5), tmp_path / "blank.png")
    with pytest.raises(RuntimeError, match=r"(?i)no face"):
        bpy.ops.ostec.fit(filepath=str(blank))
    assert not any(h.inventory().values())
    bpy.ops.ostec.open_photo(filepath=str(blank))
    truth, pinned = np.array(h.summary_of(result)["landmarks_68"]) / 4, [8, 30, 36, 45, 48]
    for landmark in pinned:
        bpy.ops.ostec.pin(landmark=landmark, position=truth[landmark])
    bpy.ops.ostec.fit()
    assert np.abs(landmarks_on_photo(bpy.context.object, result) - truth)[pinned].max() < 3
    assert len(bpy.context.object.ostec.shots[0].pins) == 5


def test_a_phones_turned_photo_is_shown_upright(result, tmp_path):
    path = h.write_turned_jpeg(on_canvas(700, 560, 100, 20), tmp_path / "手机 [1].JPG")
    bpy.ops.ostec.fit(filepath=str(path))
    shown = bpy.context.scene.camera.data.background_images[0].image
    assert np.abs(h.pixels(shown) - on_canvas(700, 560, 100, 20)).mean() < 0.03 and shown.packed_file is None


def test_a_heic_photo_that_blender_cannot_open_is_fitted_and_shown(result, tmp_path):
    script = "import sys, pillow_heif, PIL.Image as I; pillow_heif.from_pillow(I.open(sys.argv[1])).save(sys.argv[2])"
    subprocess.run([os.environ["OSTEC_PYTHON"], "-c", script, h.PHOTO, tmp_path / "IMG_1.HEIC"], check=True)
    bpy.ops.ostec.choose_portrait(filepath=str(tmp_path / "IMG_1.HEIC"))
    bpy.ops.ostec.fit()
    bpy.ops.ostec.pin(landmark=h.CHIN, position=h.summary_of(result)["landmarks_68"][h.CHIN])  # reuses that fit
    bpy.ops.ostec.refit()
    assert np.abs(landmarks_on_photo(bpy.context.object, result) - h.summary_of(result)["landmarks_68"]).mean() < 3
    shown = bpy.context.scene.camera.data.background_images[0].image
    assert np.abs(h.pixels(shown) - h.read_picture(h.PHOTO)).mean() < 0.02


def test_missing_and_corrupt_photos_give_one_line(tmp_path):
    (tmp_path / "corrupt.jpg").write_bytes(h.PHOTO.read_bytes()[:100])
    for name in ("missing.jpg", "corrupt.jpg"):
        with pytest.raises(RuntimeError, match=name) as failure:
            bpy.ops.ostec.complete(filepath=str(tmp_path / name))
        assert len(str(failure.value).strip().splitlines()) == 1
    assert not any(h.inventory().values())
