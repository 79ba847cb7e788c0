"""What a result folder becomes in the scene."""

import json
import shutil
import subprocess
import sys

import bpy
import numpy as np
import pytest
from mathutils import Quaternion

from tests.blender import helpers as h
from tests.blender.hair import read_strands


def test_mesh_has_the_results_vertices_quads_and_uvs(head, result):
    arrays = np.load(result / "head.npz")
    x, y, z = arrays["neutral"].T
    np.testing.assert_allclose(h.array(head.data.vertices, "co", 3), np.stack([x, -z, y], 1), atol=1e-7)
    np.testing.assert_array_equal(h.array(head.data.uv_layers.active.data, "uv", 2), arrays["corner_uvs"])
    assert np.mean([polygon.loop_total == 4 for polygon in head.data.polygons]) > 0.97
    assert all(polygon.use_smooth for polygon in head.data.polygons)
    assert not head.data.validate()
    assert 0.25 < head.dimensions.z < 0.4 and head.matrix_world.translation.length == 0


def test_everything_is_in_one_collection(head_with_hair, result_with_hair):
    (collection,) = bpy.context.scene.collection.children
    assert set(collection.all_objects) == set(bpy.data.objects) - {bpy.data.objects["portrait Card Template"]}
    assert sorted(obj.type for obj in collection.objects) == ["ARMATURE", "CAMERA", "CURVES", *["MESH"] * 3]
    assert len(collection.children[0].objects) == len(h.summary_of(result_with_hair)["views"]) > 0


def test_skin_is_packed_in_the_right_colour_spaces(head, result):
    for slot in (0, 1):
        inputs = h.shader(head.material_slots[slot].material).inputs
        images = [h.image_at(inputs[name]) for name in ("Base Color", "Normal", "Roughness")]
        assert [image.colorspace_settings.name for image in images] == ["sRGB", "Non-Color", "Non-Color"]
        assert inputs["Subsurface Weight"].default_value > 0
    for slot, part in enumerate(("face", "head", "mouth", "teeth", "eye_left", "eye_right")):
        assert h.base_colour(head, slot).packed_file.data == (result / f"{part}_color.png").read_bytes()


def test_a_second_head_leaves_the_first_alone(head, result):
    before, colour = h.inventory(), h.base_colour(head)
    bpy.ops.ostec.import_result(directory=str(result))
    assert bpy.context.object != head and h.base_colour(head) == colour != h.base_colour(bpy.context.object)
    assert all(set(names) < set(h.inventory()[kind]) for kind, names in before.items())


def test_random_heads_differ_and_stand_apart_and_a_seed_repeats_one():
    bpy.ops.ostec.sample(size=256)
    bpy.ops.ostec.sample(size=256, count=2)
    bpy.ops.ostec.sample(size=256, seed=1)
    crowd = [bpy.data.objects[name] for name in ("sample_0", "sample_1", "sample_2", "sample_1.001")]
    spans = [(h.posed(head)[:, 0].min(), h.posed(head)[:, 0].max()) for head in crowd]
    assert np.diff(np.ravel(spans)).min() > 0
    colours = [h.pixels(h.base_colour(head)) for head in crowd]
    assert min(np.abs(colours[1] - other).mean() for other in colours[:3:2]) > 0.02
    np.testing.assert_array_equal(colours[1], colours[3])
    assert len(crowd[0].data.shape_keys.key_blocks) == 68
    with pytest.raises(RuntimeError, match="A random head has none"):
        bpy.ops.ostec.complete_texture()


def test_the_armature_gives_the_engines_neck_pose(head, result):
    turn, arrays = Quaternion((0.1, -0.2, 0.7)), np.load(result / "head.npz")
    bpy.ops.ostec.show(neck=False)
    rest = h.posed(head)
    head.ostec.shots[0].neck = turn.to_exponential_map()
    bpy.ops.ostec.show(neck=True)
    pivot = arrays["neck_pivot"][[0, 2, 1]] * [1, -1, 1]
    turned = (rest - pivot) @ np.array(turn.to_matrix()).T + pivot
    np.testing.assert_allclose(h.posed(head), rest + arrays["neck_weights"][:, None] * (turned - rest), atol=2e-6)


def test_the_expression_can_be_switched_off(head, result):
    keys, expression = head.data.shape_keys.key_blocks, h.summary_of(result)["photos"][0]["expression"]
    assert len(keys) == 68 and {"eyeBlinkLeft", "browInnerUp", "jawOpen"} < set(keys.keys())
    assert {key.name: key.value for key in keys[1:]} == pytest.approx(expression, abs=1e-6)
    bpy.ops.ostec.show(expression=False, neck=False)
    np.testing.assert_allclose(h.posed(head), h.array(head.data.vertices, "co", 3), atol=1e-6)
    bpy.ops.ostec.show(expression=True)
    assert {key.name: key.value for key in keys[1:]} == pytest.approx(expression, abs=1e-6)


def test_an_eye_turns_by_its_bone_and_by_its_keys(head):
    bpy.ops.ostec.show(expression=False, neck=False)
    rest, ball = h.posed(head), h.weights(head, "eye_left") > 0
    pupil = np.flatnonzero(ball)[rest[ball, 1].argmin()]
    bone = head.parent.pose.bones["Eye.L"]
    bone.rotation_quaternion = Quaternion((0, 0, 0.5))
    moved = h.posed(head) - rest
    assert np.abs(moved[~ball]).max() < 1e-6 and abs(moved[pupil, 0]) > 0.005
    assert np.linalg.norm(moved[ball].mean(0)) < 0.004  # it turns in its socket
    bone.rotation_quaternion = Quaternion()
    head.data.shape_keys.key_blocks["eyeLookOutLeft"].value = 1
    assert (h.posed(head) - rest)[pupil, 0] > 0.004 and rest[pupil, 0] > 0


def test_a_blink_covers_the_eye_and_an_open_jaw_shows_teeth_and_a_red_mouth(head):
    def materials_seen():
        surface, places = head.evaluated_get(bpy.context.evaluated_depsgraph_get()), np.arange(-0.1, 0.06, 0.002)
        hits = [surface.ray_cast((x, -1, z), (0, 1, 0)) for x in places[25:] for z in places]
        return {surface.data.polygons[polygon].material_index for hit, _, _, polygon in hits if hit}

    bpy.ops.ostec.show(expression=False, neck=False)
    assert {4, 5} < materials_seen()
    for key in ("eyeBlinkLeft", "jawOpen", "mouthUpperUpLeft"):
        head.data.shape_keys.key_blocks[key].value = 1
    assert materials_seen() - {1} == {0, 2, 3, 5}
    mouth, teeth = (np.median(h.pixels(h.base_colour(head, slot)), (0, 1)) for slot in (2, 3))
    assert mouth[0] > 1.4 * mouth[1] and teeth.min() > 0.5


def test_the_head_bone_leaves_the_shoulders(head, result):
    rest = h.posed(head)
    head.parent.pose.bones["Head"].rotation_quaternion = Quaternion((0, 0.6, 0))
    moved = np.linalg.norm(h.posed(head) - rest, axis=1)
    assert moved[h.landmark_vertices(result)[h.NOSE_TIP]] > 0.05 and moved[rest[:, 2].argmin()] < 1e-3


def test_regions_are_vertex_groups(head, result):
    assert {"face", "scalp", "ears", "neck", "nose", "lips", "teeth"} < set(head.vertex_groups.keys())
    nose = h.landmark_vertices(result)[h.NOSE_TIP]
    assert h.weights(head, "nose")[nose] == 1 and h.weights(head, "scalp")[nose] == 0


def test_the_crop_takes_the_shoulders_and_leaves_the_chin(head, result):
    whole = h.posed(head)
    bpy.ops.ostec.show(crop=True)
    cropped = h.posed(head)
    assert whole[:, 2].min() + 0.03 < cropped[:, 2].min() < whole[h.landmark_vertices(result)[h.CHIN], 2] - 0.01
    bpy.ops.ostec.show(crop=False)
    np.testing.assert_array_equal(h.posed(head), whole)


def test_the_tint_marks_the_back_and_not_the_face(head):
    colour, plain = h.base_colour(head), [h.render(head, yaw) for yaw in (0, 180)]
    bpy.ops.ostec.show(tint=True)
    front, back = ((h.render(head, yaw) - picture)[..., 2] for yaw, picture in zip((0, 180), plain, strict=True))
    assert back[30:60, 35:60].mean() > 0.15 and abs(np.median(front[25:50, 35:60])) < 0.02
    bpy.ops.ostec.show(tint=False)
    assert h.shader(head.active_material).inputs["Base Color"].links[0].from_node.image == colour


def test_a_saved_file_opens_whole_elsewhere_without_the_addon(head_with_hair, tmp_path):
    head = head_with_hair
    expected, expected_strands = h.posed(head), read_strands(head.ostec.hair).points
    (tmp_path / "here").mkdir()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "here" / "head.blend"), compress=False)
    assert h.PHOTO.read_bytes()[2000:2100] not in (tmp_path / "here" / "head.blend").read_bytes()
    moved = shutil.move(tmp_path / "here" / "head.blend", tmp_path / "there.blend")
    script = f"""
import bpy, numpy as np
bpy.ops.wm.read_factory_settings()
assert not hasattr(bpy.types.Object, "ostec")
bpy.ops.wm.open_mainfile(filepath={str(moved)!r})
head = bpy.data.objects[{head.name!r}]
images = [node.image for m in head.data.materials for node in m.node_tree.nodes if node.type == "TEX_IMAGE"]
vertices = [vertex.co for vertex in head.evaluated_get(bpy.context.evaluated_depsgraph_get()).data.vertices]
curves = bpy.data.objects[{head.ostec.hair.name!r}].evaluated_get(bpy.context.evaluated_depsgraph_get()).data
curves.position_data.foreach_get("vector", strands := np.empty(3 * len(curves.points), "f"))
np.savez({str(tmp_path / "found.npz")!r}, sizes=[image.size[0] for image in images], vertices=vertices, strands=strands)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    found = np.load(tmp_path / "found.npz")
    assert len(found["sizes"]) == 12 and found["sizes"].min() >= 64
    np.testing.assert_allclose(found["vertices"], expected, atol=1e-6)
    np.testing.assert_allclose(found["strands"], expected_strands.ravel(), atol=1e-6)


@pytest.mark.parametrize("harm", ["head.npz", "face_color.png", "result.json", "later"])
def test_a_broken_or_later_result_changes_nothing(result, tmp_path, harm):
    folder = shutil.copytree(result, tmp_path / "copy")
    if harm == "later":
        (folder / "result.json").write_text(json.dumps({**h.summary_of(result), "format": 2}))
    else:
        (folder / harm).write_bytes((folder / harm).read_bytes()[:1000])
    with pytest.raises(RuntimeError, match="Update the add-on" if harm == "later" else "not a whole result"):
        bpy.ops.ostec.import_result(directory=str(folder))
    assert not any(h.inventory().values())
