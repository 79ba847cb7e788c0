"""A head on the artist's own character."""

import bpy
import numpy as np
import pytest
from mathutils import Matrix
from numpy.testing import assert_allclose

from tests.blender import characters as c
from tests.blender import helpers as h

MAX_GAP = 0.0004  # meters
AVATAR = h.PHOTO.parents[2] / "shared" / "body" / "rigged_avatar.glb"


def read_hair_center(head):
    hair = head.ostec.hair.evaluated_get(bpy.context.evaluated_depsgraph_get())
    return np.array(hair.matrix_world) @ [*h.array(hair.data.position_data, "vector", 3).mean(0), 1]


def test_a_photo_becomes_an_avatar_whose_exported_capture_plays(head_with_hair, tmp_path):
    head, (body, armature) = head_with_hair, c.make_body("mixamo")
    old_positions = h.array(body.data.vertices, "co", 3)
    bpy.ops.ostec.attach_to_body(target="Body")
    assert head.find_armature() == armature and len(head.data.vertices) == 22991
    assert np.array_equal(h.array(body.data.vertices, "co", 3), old_positions)
    assert h.posed(body)[:, 2].max() < 1.58 and bpy.data.objects["Old Eye"].hide_render
    assert h.posed(head)[:, 2].max() == pytest.approx(1.76, abs=0.03)
    assert c.measure_gap(head, body) < MAX_GAP and c.measure_seam_angle(head, body) < 2

    # The body's skin takes the head's tone, the head's neck meets it, and the shirt keeps its color.
    outfit, face = h.pixels(h.base_colour(body)), h.pixels(h.base_colour(head))
    pins = h.array(head.data.attributes["ostec_neck_pin"].data, "value", 1)[:, 0]
    throat = np.flatnonzero((pins == 1) & (h.array(head.data.vertices, "co", 3)[:, 1] < -0.03))
    assert_allclose(outfit[-1, 0], c.CLOTH, atol=0.01)
    assert np.abs(outfit[0, 0] - c.SKIN).max() > 0.1
    assert_allclose(np.median(face[h.texels(head, throat, len(face))], 0), outfit[0, 0], atol=0.01)

    scene, rest, rest_hair = bpy.context.scene, h.posed(head), read_hair_center(head)
    bpy.ops.ostec.import_capture(filepath=c.write_capture(tmp_path / "take.csv"))
    scene.frame_set(25)
    turn = np.array(Matrix.Translation((1, 0, 0)) @ Matrix.Rotation(0.5, 4, "Z") @ Matrix.Translation((-1, 0, 0)))
    assert_allclose(read_hair_center(head), turn @ rest_hair, atol=0.002)
    assert c.measure_gap(head, body) < MAX_GAP
    nose = rest[:, 1].argmin()
    expected = h.posed(head)[nose]
    assert_allclose(expected, (turn @ [*rest[nose], 1])[:3], atol=0.003)

    bpy.ops.ostec.export(filepath=str(tmp_path / "avatar.glb"))
    bpy.ops.wm.read_homefile(use_empty=True)
    bpy.ops.import_scene.gltf(filepath=str(tmp_path / "avatar.glb"))
    meshes = {obj.name: obj for obj in bpy.data.objects if obj.type == "MESH" and obj.find_armature()}
    assert {"portrait", "Body", "portrait Hair Cards"} <= meshes.keys() and "Old Eye" not in meshes
    for frame, position, jaw in ((0, rest[nose], 0), (24, expected, 0.8)):
        bpy.context.scene.frame_set(frame)
        assert np.linalg.norm(h.posed(meshes["portrait"]) - position, axis=1).min() < 0.0005
        assert meshes["portrait"].data.shape_keys.key_blocks["jawOpen"].value == pytest.approx(jaw, abs=1e-3)
    assert h.posed(meshes["Body"])[:, 2].max() < 1.58


@pytest.mark.parametrize(("skeleton", "scale", "ring_count"), [("rigify", 1, 8), ("unreal", 100, len(c.PROFILE))])
def test_other_skeletons_units_and_a_headless_body_and_detaching(
    head, addon, recording_engine, monkeypatch, skeleton, scale, ring_count
):
    projections, submit = recording_engine.read_projections(head), recording_engine.submit
    monkeypatch.undo()
    bpy.ops.ostec.show(expression=False, neck=False)
    free, (body, armature) = h.posed(head), c.make_body(skeleton, scale, ring_count)
    before, groups = h.inventory(), head.vertex_groups.keys()
    bpy.ops.ostec.attach_to_body(target="Skeleton")
    rest = h.posed(head) / scale
    assert_allclose(rest[rest[:, 1].argmin()], (1, -0.115, 1.63), atol=0.035)
    c.turn_bone(armature, c.SKELETONS[skeleton][1], "X", 15)
    c.turn_bone(armature, c.SKELETONS[skeleton][2], "Z", 40)
    head.data.shape_keys.key_blocks["jawOpen"].value = 1
    assert c.measure_gap(head, body) < MAX_GAP * scale
    head.data.shape_keys.key_blocks["jawOpen"].value = 0

    monkeypatch.setattr(addon("client").Worker, "submit", submit)
    assert_allclose(recording_engine.read_projections(head), projections, atol=0.1)
    bpy.ops.ostec.detach()
    assert_allclose(h.posed(head), free, atol=1e-5)
    assert h.inventory() == before and head.vertex_groups.keys() == groups and not head.data.has_custom_normals
    assert [one.type for one in body.modifiers] == ["ARMATURE"] and len(armature.data.bones) == 5
    assert not bpy.data.objects["Old Eye"].hide_render


def test_unusable_characters_are_refused_and_change_nothing(head):
    body, armature = c.make_body("unreal", ring_count=3)
    bpy.ops.mesh.primitive_uv_sphere_add()
    bpy.data.objects.remove(bpy.data.objects["Old Eye"])
    before, positions = h.inventory(), h.posed(head)
    for operator, options, cause in (
        ("attach_to_body", {"target": "Nothing"}, "no mesh or armature 'Nothing'"),
        ("attach_to_body", {"target": head.name}, "is a head that OSTeC made"),
        ("attach_to_body", {"target": "Sphere"}, "not bound to an armature"),
        ("attach_to_body", {"target": "Body"}, "no neck"),
        ("transfer_rig", {"target": "Sphere"}, "No face was found"),
        ("detach", {}, "not on a character"),
    ):
        with pytest.raises(RuntimeError, match=cause):
            getattr(bpy.ops.ostec, operator)(**options)
    armature.data.bones["head"].name = "Kopf"
    with pytest.raises(RuntimeError, match="no deforming head bone"):
        bpy.ops.ostec.attach_to_body(target=body.name)
    assert h.inventory() == before and np.array_equal(h.posed(head), positions)


def test_another_topology_gets_the_shape_keys_and_textures(head, result):
    bpy.ops.ostec.show(expression=False, neck=False)
    target = c.make_other_topology(head)
    original, marks = target.data, h.landmark_vertices(result)
    positions = h.posed(target)
    bpy.ops.ostec.transfer_rig(target="Own", size=512)
    keys, parts = head.data.shape_keys.key_blocks, bpy.data.objects["portrait Eyes and Teeth"]
    assert len(target.data.vertices) == len(original.vertices) and head.ostec.own_mesh == target and head.hide_render
    assert target.data.shape_keys.key_blocks.keys() == keys.keys() == parts.data.shape_keys.key_blocks.keys()
    assert len(h.posed(target)) < len(positions)  # its own eyeball is hidden
    head.hide_set(False)
    for values in ({}, {"jawOpen": 0.7, "eyeBlinkLeft": 1}):
        for name, value in values.items():
            keys[name].value = value
        distances = c.measure_distances(target, h.posed(head)[marks]) / 10
        assert distances.mean() < 0.0004 and distances.max() < 0.002
    assert_allclose(h.posed(parts)[-1], h.posed(head)[-1], atol=1e-4)
    assert parts.data.shape_keys.key_blocks["jawOpen"].value == pytest.approx(0.7)
    nose = np.linalg.norm(h.array(target.data.vertices, "co", 3) - h.posed(head)[marks[h.NOSE_TIP]], axis=1).argmin()
    old, new = h.pixels(h.base_colour(head)), h.pixels(h.base_colour(target))
    assert_allclose(new[h.texels(target, [nose], 512)], old[h.texels(head, marks[[h.NOSE_TIP]], 512)], atol=0.06)

    bpy.ops.ostec.detach()
    assert target.data == original and not head.hide_render and head.ostec.own_mesh is None
    assert_allclose(h.posed(target), positions, atol=1e-4)


@pytest.mark.skipif(not AVATAR.is_file(), reason="the evaluation data is not beside the checkout")
def test_an_imported_avatar_whose_pose_scales_it(head):
    bpy.ops.import_scene.gltf(filepath=str(AVATAR))
    body, armature = bpy.data.objects["H_DDS_HighRes"], bpy.data.objects["Reference"]
    feet, eye = h.posed(body).min(0), armature.matrix_world @ armature.pose.bones["LeftEye"].head
    bpy.ops.ostec.attach_to_body(target=body.name)
    assert_allclose(h.posed(body).min(0), feet, atol=1e-4)
    assert_allclose(armature.matrix_world @ armature.pose.bones["Eye.L"].head, eye, atol=0.012)
    c.turn_bone(armature, "Head", "Z", 40)
    bpy.ops.object.duplicate()
    bpy.ops.ostec.detach()  # which must leave the original on the body
    assert c.measure_gap(head, body) < 2 * MAX_GAP and "Eye.L" in armature.data.bones
