"""Refit and Generate Texture after one kind of edit to the scene."""

from pathlib import Path

import bmesh
import bpy
import numpy as np
import pytest
from bpy.types import Object
from mathutils import Euler, Matrix, Quaternion, Vector

from tests.blender import edits
from tests.blender import helpers as h
from tests.blender.recording import RecordingEngine


def refit(head: Object, engine: RecordingEngine, fit_directory: Path) -> None:
    engine.fit_directory = fit_directory
    h.activate(head)
    bpy.ops.ostec.refit()
    assert bpy.context.object == head


def import_head(directory: Path) -> Object:
    bpy.ops.ostec.import_result(directory=str(directory))
    bpy.context.object.ostec.shots[0].photo = bpy.data.images.load(str(h.PHOTO), check_existing=True)
    return bpy.context.object


def read_joints(rig: Object) -> np.ndarray:
    """The world positions of each bone's head and tail."""
    return np.array([[rig.matrix_world @ end for end in (bone.head_local, bone.tail_local)] for bone in rig.data.bones])


def read_key_offsets(head: Object, name: str) -> np.ndarray:
    keys = head.data.shape_keys.key_blocks
    return (h.array(keys[name].data, "co", 3) - h.array(keys[0].data, "co", 3)) @ np.array(head.matrix_world)[:3, :3].T


@pytest.mark.parametrize("scale", [(100, 100, 100), (1.3, 0.9, 1), (-1, 1, 1)], ids=["uniform", "stretch", "mirror"])
def test_refit_follows_applied_transforms(
    head: Object, other_fit: Path, recording_engine: RecordingEngine, scale: tuple[float, ...]
) -> None:
    unapplied, before = import_head(other_fit), recording_engine.read_projections(head)
    for rig in (head.parent, unapplied.parent):
        rig.location, rig.rotation_euler, rig.scale = (1, 2, 3), (0.4, 0, np.pi), scale
    edits.apply_transforms(head, [head.parent, head])
    edits.set_origin_to_geometry(head)
    np.testing.assert_allclose(recording_engine.read_projections(head)[1:, :3000], before[1:, :3000], atol=0.5)
    refit(head, recording_engine, other_fit)
    skull, size = h.weights(head, "shoulders") == 0, max(np.abs(scale))
    projections = [recording_engine.read_projections(obj)[:, skull] for obj in (head, unapplied)]
    np.testing.assert_allclose(*projections, atol=0.1)
    np.testing.assert_allclose(h.posed(head)[skull], h.posed(unapplied)[skull], atol=2e-5 * size)
    np.testing.assert_allclose(read_joints(head.parent), read_joints(unapplied.parent), atol=3e-4 * size)
    offsets = [read_key_offsets(obj, "eyeBlinkLeft") for obj in (head, unapplied)]
    np.testing.assert_allclose(*offsets, atol=2e-6 * size)


def test_a_stretch_in_edit_mode_is_part_of_the_shape(head: Object, recording_engine: RecordingEngine) -> None:
    bpy.ops.object.mode_set(mode="EDIT")
    mesh = bmesh.from_edit_mesh(head.data)
    bmesh.ops.scale(mesh, vec=(1.2, 1, 1), verts=mesh.verts)
    bpy.ops.ostec.complete_texture()
    expected = h.project(h.posed(head)[::500], head.ostec.shots[0].camera, (1024, 1024))
    np.testing.assert_allclose(recording_engine.projections[0, ::500], expected, atol=0.5)


def test_refit_keeps_the_artists_bones_and_pose(
    head: Object, other_fit: Path, recording_engine: RecordingEngine
) -> None:
    rig, unedited = head.parent, import_head(other_fit)
    expected = recording_engine.read_projections(unedited)
    h.activate(rig)
    bpy.ops.object.mode_set(mode="EDIT")
    for name in ("Head", "Eye.L"):
        rig.data.edit_bones[name].translate(Vector((0, 0.01, 0.02)))
    rig.data.edit_bones["Head"].name = "Skull"
    bpy.ops.object.mode_set(mode="OBJECT")
    rig.pose.bones["Skull"].matrix_basis @= (turn := Quaternion((0, 0.5, 0))).to_matrix().to_4x4()
    rig.pose.bones["Neck"].constraints.new("LIMIT_SCALE").use_max_x = True
    head.data.shape_keys.key_blocks["jawOpen"].value = 0.9
    refit(head, recording_engine, other_fit)
    assert rig.data.bones.keys() == ["Chest", "Neck", "Skull", "Eye.L", "Eye.R"]
    offsets = read_joints(rig) - read_joints(unedited.parent)
    np.testing.assert_allclose(offsets[:, 0], np.outer([0, 0, 1, 1, 0], (0, 0.01, 0.02)), atol=3e-4)
    pose = unedited.parent.pose.bones["Head"].rotation_quaternion @ turn
    assert rig.pose.bones["Skull"].rotation_quaternion[:] == pytest.approx(pose[:], abs=1e-5)
    keys = head.data.shape_keys.key_blocks
    assert (keys["jawOpen"].value, keys["mouthSmileLeft"].value) == pytest.approx((0.9, 0.7))
    np.testing.assert_allclose(recording_engine.read_projections(head), expected, atol=0.1)


def test_refit_keeps_a_cropped_subdivided_and_triangulated_mesh(
    head: Object, other_fit: Path, recording_engine: RecordingEngine
) -> None:
    unedited, kept = import_head(other_fit), h.weights(head, "shoulders") < 0.5
    h.activate(head)
    bpy.ops.object.mode_set(mode="EDIT")
    mesh = bmesh.from_edit_mesh(head.data)
    edge = next(iter(mesh.edges))
    ends = [vertex.index for vertex in edge.verts]
    bmesh.ops.subdivide_edges(mesh, edges=[edge], cuts=1)
    mesh.verts.ensure_lookup_table()
    bmesh.ops.delete(mesh, geom=[mesh.verts[index] for index in np.flatnonzero(~kept)])
    bmesh.ops.triangulate(mesh, faces=mesh.faces[:100])
    bpy.ops.object.mode_set(mode="OBJECT")
    refit(head, recording_engine, other_fit)
    vertices, expected = (h.array(obj.data.shape_keys.key_blocks[0].data, "co", 3) for obj in (head, unedited))
    np.testing.assert_allclose(vertices[:-1], expected[kept], atol=1e-6)
    np.testing.assert_allclose(vertices[-1], expected[ends].mean(0), atol=5e-4)


@pytest.mark.parametrize(("linked", "refitted_index"), [(False, 0), (True, 1)], ids=["original", "linked duplicate"])
def test_refitting_one_of_two_duplicates_leaves_the_other(
    head: Object, other_fit: Path, recording_engine: RecordingEngine, linked: bool, refitted_index: int
) -> None:
    expected, pair = recording_engine.read_projections(head), [head, edits.duplicate(head, linked=linked)]
    pair[1].location.x = 0.5
    refitted, other = pair.pop(refitted_index), pair[0]
    skull, vertices, joints = h.weights(other, "shoulders") == 0, h.posed(other), read_joints(head.parent)
    refit(refitted, recording_engine, other_fit)
    np.testing.assert_allclose(h.posed(other)[skull], vertices[skull], atol=1e-6)
    np.testing.assert_allclose(read_joints(other.parent), joints + np.array(other.location), atol=1e-6)
    np.testing.assert_allclose(recording_engine.read_projections(other), expected, atol=0.1)
    assert not set(other.ostec.views.objects) & set(refitted.ostec.views.objects)


def test_a_duplicate_outlives_its_original(head: Object, recording_engine: RecordingEngine) -> None:
    expected, copy = recording_engine.read_projections(head), edits.duplicate(head)
    copy.location.x = 0.5
    h.activate(head)
    bpy.ops.object.delete()
    np.testing.assert_allclose(recording_engine.read_projections(copy), expected, atol=0.1)


def test_disabled_cameras_follow_the_head(head: Object, recording_engine: RecordingEngine) -> None:
    expected = recording_engine.read_projections(head)
    head.ostec.shots[0].camera.hide_viewport = head.ostec.views.hide_viewport = True
    bpy.context.scene.camera = None
    bpy.context.view_layer.update()
    head.parent.location.x = 1
    np.testing.assert_allclose(recording_engine.read_projections(head), expected, atol=0.1)


def test_a_head_has_its_real_size_in_a_centimeter_scene(
    head: Object, result: Path, recording_engine: RecordingEngine
) -> None:
    vertices, joints, expected = h.posed(head), read_joints(head.parent), recording_engine.read_projections(head)
    bpy.context.scene.unit_settings.scale_length = 0.01
    large = import_head(result)
    refit(large, recording_engine, result)
    np.testing.assert_allclose(h.posed(large), 100 * vertices, atol=1e-3)
    np.testing.assert_allclose(read_joints(large.parent), 100 * joints, atol=1e-3)
    np.testing.assert_allclose(recording_engine.read_projections(large), expected, atol=0.1)
    assert large.matrix_world.is_identity
    assert h.shader(large.active_material).inputs["Subsurface Scale"].default_value == pytest.approx(0.3)


def test_new_cameras_face_a_head_with_applied_transforms(head: Object, result: Path) -> None:
    def project_landmarks() -> np.ndarray:
        bpy.ops.ostec.add_view(yaw=30)
        bpy.ops.ostec.turntable()
        studio = max(bpy.data.scenes, key=lambda scene: scene.session_uid)
        studio.view_layers[0].update()
        points = h.posed(head)[h.landmark_vertices(result)]
        return np.stack([h.project(points, camera, (256, 256)) for camera in (head.children[-1], studio.camera)])

    bpy.ops.ostec.show(neck=False)
    expected = project_landmarks()
    edits.transform_object(head.parent, Matrix.LocRotScale((1, 2, 3), Euler((0, 0, 2)), (3, 3, 3)))
    edits.apply_transforms(head, [head.parent, head])
    np.testing.assert_allclose(project_landmarks(), expected, atol=0.1)
