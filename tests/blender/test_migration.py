"""A .blend file that release 0.4.0 saved.

It has the example's head at size 256, cut down to two shape keys. Its origin was set to its geometry, `jawOpen` was
set to 0.25, one dab of mask was painted, and a rotated photo was opened for marking.
"""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import bpy
import numpy as np
import pytest
from bpy.types import Object

from tests.blender import helpers as h
from tests.blender.hair import measure_heights, read_strands
from tests.blender.recording import RecordingEngine


@pytest.fixture
def stored_head(tmp_path: Path) -> Object:
    shutil.copy(h.PHOTO, tmp_path)
    path = shutil.copy(Path(__file__).with_name("data") / "release_0.4.0.blend", tmp_path)
    bpy.ops.wm.open_mainfile(filepath=str(path))
    return bpy.data.objects["portrait"]


def test_the_head_opens_whole_and_can_be_textured_and_refitted(
    stored_head: Object, result: Path, other_fit: Path, recording_engine: RecordingEngine
) -> None:
    shot, keys = stored_head.ostec.shots[0], stored_head.data.shape_keys.key_blocks
    assert all(h.base_colour(stored_head, slot).size[0] >= 64 for slot in range(6)) and len(shot.dabs) == 1
    nose = h.landmark_vertices(result)[27:31]
    expected = json.loads(shot.landmarks)[27:31]
    np.testing.assert_allclose(h.project(h.posed(stored_head)[nose], shot.camera, (1024, 1024)), expected, atol=3)
    np.testing.assert_allclose(recording_engine.read_projections(stored_head)[0, nose], expected, atol=3)
    recording_engine.fit_directory = other_fit
    bpy.ops.ostec.refit()
    assert bpy.context.object == stored_head and keys["jawOpen"].value == 0.25 and len(shot.dabs) == 1
    keys["jawOpen"].value = 0
    bpy.ops.ostec.import_result(directory=str(other_fit))
    for key in bpy.context.object.data.shape_keys.key_blocks:
        key.value = keys[key.name].value if key.name in keys else 0
    np.testing.assert_allclose(h.posed(stored_head), h.posed(bpy.context.object), atol=1e-5)


def test_the_head_opens_without_hair_and_can_be_given_some(stored_head: Object, result_with_hair: Path) -> None:
    """The head's origin was moved and its jaw is open, so the engine's hair is not in the mesh's space or pose."""
    vertices, texture = h.posed(stored_head), h.base_colour(stored_head).packed_file.data
    assert stored_head.ostec.hair is None and not bpy.data.hair_curves
    h.remove_views(stored_head)
    bpy.ops.ostec.grow_hair(**h.QUICK_WITH_HAIR)
    np.testing.assert_array_equal(h.posed(stored_head), vertices)
    assert h.base_colour(stored_head).packed_file.data != texture  # which had the hair painted on the scalp
    strands, expected = read_strands(stored_head.ostec.hair), np.load(result_with_hair / "hair.npz")["points"]
    assert np.median(np.abs(measure_heights(stored_head, strands.roots[::5]))) < 0.001
    assert strands.points[:, 2].max() == pytest.approx(expected[..., 1].max(), abs=0.015)


def test_saving_it_again_drops_its_temporary_paths(stored_head: Object, tmp_path: Path) -> None:
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "again.blend"), compress=False)
    saved = (tmp_path / "again.blend").read_bytes()
    assert b"ostec-" not in saved and b"user_default/ostec/photos" not in saved and b"out/portrait" not in saved


def test_its_copies_of_portraits_are_deleted(
    addon: Callable[[str], ModuleType], monkeypatch: pytest.MonkeyPatch
) -> None:
    directory = addon("session").user_folder() / "photos"
    directory.mkdir(parents=True)
    shutil.copy(h.PHOTO, directory)
    monkeypatch.setattr(addon("session"), "close", lambda: None)  # the engine stays loaded for the next tests
    addon("ui").unregister()
    addon("ui").register()
    assert not directory.exists()


def test_a_head_without_speech_keys_gets_them(head: Object) -> None:
    keys, sizes = head.data.shape_keys.key_blocks, head.ostec.key_sizes
    expected = {key.name: h.array(key.points, "co", 3) for key in keys}
    for key in keys[52:]:
        sizes.remove(sizes.find(key.name))
        head.shape_key_remove(key)
    bpy.ops.ostec.show()
    assert keys.keys() == list(expected) and not any(key.value for key in keys[52:])
    for key in keys[52:]:
        np.testing.assert_allclose(h.array(key.points, "co", 3), expected[key.name], atol=5e-5)


def test_the_head_takes_the_appearance_controls(stored_head: Object) -> None:
    before = h.posed(stored_head)
    assert not stored_head.ostec.appearance.eyelashes
    h.activate(stored_head)
    bpy.ops.ostec.adjust(eyelashes=True, nose_projection=1, iris_color=(0.1, 0.2, 0.3))
    after, (lashes, _) = h.posed(stored_head), [child for child in stored_head.children if child.type == "MESH"]
    assert before[:, 1].min() - after[:, 1].min() == pytest.approx(0.0055, abs=0.001)
    assert np.linalg.norm(h.posed(lashes)[::20, None] - after[:11248], axis=2).min(1).max() < 0.008
    assert "OSTeC Iris Color" in stored_head.material_slots[4].material.node_tree.nodes
