"""Live Link Face captures, and eyes that follow a target."""

import bpy
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.blender import characters as c
from tests.blender import helpers as h

ROWS = c.make_capture_rows()


def join_rows(rows, delimiter=",", newline="\n"):
    return newline.join(delimiter.join(row) for row in rows)


def replace_cell(row_index, column, text):
    return [
        [text if (i, j) == (row_index, column) else cell for j, cell in enumerate(row)] for i, row in enumerate(ROWS)
    ]


DECIMAL_COMMAS = [[cell.replace(".", ",") for cell in row] for row in ROWS]
EQUIVALENT_FILES = {
    "spreadsheet": (
        "\ufeff" + join_rows([*DECIMAL_COMMAS[:5], [""] * 9, [], *DECIMAL_COMMAS[5:]], ";", "\r\n")
    ).encode(),
    "quoted": join_rows([[f'"{cell}"' for cell in row] for row in DECIMAL_COMMAS]).encode(),
    "unicode text": join_rows([[*row, ""] for row in ROWS], "\t").encode("utf-16"),
    "separator hint": ("sep=;\n" + join_rows(ROWS, ";")).encode(),
    "other spelling": join_rows(replace_cell(0, 1, "BlendshapeCount")).encode(),
    "untracked and repeated rows": join_rows([*ROWS[:9], [ROWS[9][0], "0"], *ROWS[10:], ROWS[-1]]).encode(),
    "no count": join_rows([[row[0], *row[2:]] for row in ROWS]).encode(),
    "30 frames a second, past midnight": join_rows(
        [ROWS[0]]
        + [[("23:59:59" if i < 10 else "00:00:00") + f":{(i + 20) % 30}", *row[1:]] for i, row in enumerate(ROWS[1:])]
    ).encode(),
    "seconds": join_rows([ROWS[0]] + [[f"0:00:{i / 30:09.6f}", *row[1:]] for i, row in enumerate(ROWS[1:])]).encode(),
}
BAD_FILES = {
    "it is empty": "\n;;\n",
    "no tracked frames": join_rows(ROWS[:1]),
    "first column is 'Frame'": join_rows(replace_cell(0, 0, "Frame")),
    "line 4 has 10 cells": join_rows(replace_cell(3, 4, "0,5")),
    "JawOpen is '#VALUE!' in line 4": join_rows(replace_cell(3, 4, "#VALUE!")),
    "JawOpen is 1236470118 in line 4": join_rows(replace_cell(3, 4, "1236470118")),
    "JawOpen is nan in line 4": join_rows(replace_cell(3, 4, "nan")),
    "timecode in line 4 is '13:04.5'": join_rows(replace_cell(3, 0, "13:04.5")),
    "goes backwards in line 4": join_rows(replace_cell(3, 0, "13:13:01:00")),
    "more than 60 minutes": join_rows(replace_cell(31, 0, "15:13:01:00")),
}


def test_capture_variants_give_the_same_samples_or_name_the_cause(addon, tmp_path):
    read_capture, path = addon("capture").read_capture, tmp_path / "take.csv"
    for name, data in EQUIVALENT_FILES.items():
        path.write_bytes(data)
        capture = read_capture(path).resample(24)
        assert_allclose(capture.channels["jawopen"], np.linspace(0, 0.8, 25), atol=1e-5, err_msg=name)
    for cause, text in BAD_FILES.items():
        path.write_text(text)
        with pytest.raises(addon("client").OstecError, match=cause):
            read_capture(path)


def make_gaze_reader(head, side):
    """Return a function that gives the unit vector from the back of the eyeball to its front."""
    bpy.ops.ostec.show(expression=False, neck=False)
    eyeball = np.flatnonzero(h.weights(head, f"eye_{side}") > 0.5)
    rest = h.posed(head)[eyeball]

    def read_gaze():
        gaze = -np.linalg.lstsq(np.c_[rest, np.ones(len(rest))], h.posed(head)[eyeball], rcond=None)[0][1]
        return gaze / np.linalg.norm(gaze)

    return read_gaze


def test_a_capture_is_keyed_at_the_scene_rate_and_keeps_other_animation(head, tmp_path):
    read_gaze, scene, rig = make_gaze_reader(head, "left"), bpy.context.scene, head.ostec.rig
    rig.pose.bones["Head"].rotation_mode, scene.render.fps, scene.frame_end = "XYZ", 50, 10
    rig.keyframe_insert("location", frame=1)
    previous, before = rig.animation_data.action, h.inventory()
    with pytest.raises(RuntimeError, match="No column of the capture is named after a shape key"):
        bpy.ops.ostec.import_capture(
            filepath=c.write_capture(tmp_path / "bad.csv", [[*row[:2], row[5]] for row in ROWS])
        )
    assert h.inventory() == before and bpy.data.actions[:] == [previous]

    bpy.ops.ostec.import_capture(filepath=c.write_capture(tmp_path / "take.csv"), frame_start=11)
    rig.location.x, keys = 5, head.data.shape_keys.key_blocks
    scene.frame_set(36)
    assert scene.frame_end == 61 and rig.location.x == 0 and previous.use_fake_user
    assert_allclose([keys["jawOpen"].value, keys["eyeBlinkLeft"].value], [0.4, 0.5], atol=1e-5)
    scene.frame_set(61)
    # The head turns 0.5 to the subject's left and the eye 0.3 further, although its key turns it too.
    assert_allclose(read_gaze(), [np.sin(0.8), -np.cos(0.8), 0], atol=0.003)


def test_the_eyes_follow_a_target_and_the_lids_follow_the_eyes(head, result):
    read_gaze, keys = make_gaze_reader(head, "left"), head.data.shape_keys.key_blocks
    rest, upper_lid = h.posed(head), h.landmark_vertices(result)[44]
    center = np.array(head.ostec.rig.data.bones["Eye.L"].head_local)
    bpy.ops.ostec.add_look_target()
    target = bpy.data.objects["portrait Look Target"]
    for direction, names in (((0.3, -1, -0.35), {"OutLeft", "DownLeft"}), ((-0.3, -1, 0.2), {"InLeft", "UpLeft"})):
        target.location = center + direction
        assert_allclose(read_gaze(), direction / np.linalg.norm(direction), atol=0.003)
        assert {key.name[7:] for key in keys if key.name.endswith("Left") and key.value > 0.05} == names
        assert (h.posed(head) - rest)[upper_lid, 2] * np.sign(direction[2]) > 0.0003
    assert all(curve.driver.is_simple_expression for curve in head.data.shape_keys.animation_data.drivers)
    target.location = center + np.array([1, 0.1, 0])
    assert np.degrees(np.arcsin(read_gaze()[0])) == pytest.approx(40, abs=1)
    bpy.ops.ostec.remove_look_target()
    assert_allclose(h.posed(head), rest, atol=1e-6)
    assert not any(key.vertex_group for key in keys)
