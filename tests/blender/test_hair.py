"""The hair: its curves, controls, grooming and exports."""

import json
import os
import re
import shutil
import struct
import tempfile
from importlib.util import find_spec
from pathlib import Path

import bpy
import numpy as np
import pytest
from bpy.types import Object
from mathutils import Euler, Matrix, Quaternion

from tests.blender import edits
from tests.blender import helpers as h
from tests.blender.hair import (
    comb_guides,
    get_evaluated,
    measure_heights,
    read_cards,
    read_guides,
    read_strands,
    transform_points,
)
from tests.blender.recording import RecordingEngine

ROOT_TOLERANCE = 0.002  # meters between a guide's root and the skin
HEAD_ROTATION = Quaternion((0.2, 0.6, 0.1))


@pytest.fixture
def head(rest_head_with_hair: Object) -> Object:
    return rest_head_with_hair


@pytest.fixture
def recording_engine(recording_engine: RecordingEngine, result_with_hair: Path) -> RecordingEngine:
    recording_engine.hair_directory = result_with_hair
    return recording_engine


def read_stored_points(result: Path, name: str) -> np.ndarray:
    """An array of hair.npz as (N, 3) points in Blender's axes."""
    return np.load(result / "hair.npz")[name].reshape(-1, 3)[:, [0, 2, 1]] * [1, -1, 1]


def read_mean_color(hair: Object) -> np.ndarray:
    return h.array(get_evaluated(hair).data.attributes["ostec_color"].data, "color", 4)[:, :3].mean(0, float)


def assert_attached(head: Object, scale: float = 1) -> None:
    """Strands spread over their lock's width, so they are further from the skin than their guides."""
    heights = np.abs(measure_heights(head, read_strands(head.ostec.hair).roots[::5])) / scale
    assert head.ostec.hair.data.surface == head and np.median(heights) < 0.001 and np.quantile(heights, 0.99) < 0.005


def select_chin_points(head: Object, result: Path, points: np.ndarray) -> tuple[int, np.ndarray]:
    """The chin's vertex, and the indices of the `points` that are nearest to it."""
    chin = h.landmark_vertices(result)[h.CHIN]
    distances = np.linalg.norm(points - h.posed(head)[chin], axis=1)
    indices = distances.argsort()[:10]
    assert distances[indices].max() < 0.025, "the example's head must have a beard"
    return chin, indices


def test_hair_is_a_curves_object_on_the_skin_with_a_principled_hair_material(
    head: Object, result_with_hair: Path
) -> None:
    hair, guides = head.ostec.hair, read_guides(head.ostec.hair)
    assert hair.type == "CURVES" and hair.parent == head and hair.data.surface_uv_map in head.data.uv_layers
    np.testing.assert_allclose(guides.points, read_stored_points(result_with_hair, "points"), atol=1e-6)
    assert np.quantile(np.abs(measure_heights(head, guides.roots)), 0.99) < ROOT_TOLERANCE
    assert len(read_strands(hair).roots) > 2 * len(guides.roots)
    assert_attached(head)
    tree = hair.active_material.node_tree
    mix = tree.get_output_node("CYCLES").inputs["Surface"].links[0].from_node
    assert "BSDF_HAIR_PRINCIPLED" in [link.from_node.type for socket in mix.inputs for link in socket.links]
    assert tree.get_output_node("EEVEE").inputs["Surface"].is_linked
    bpy.ops.ostec.style_hair(cards=True)
    np.testing.assert_allclose(read_cards(hair), read_stored_points(result_with_hair, "card_vertices"), atol=2e-5)


@pytest.mark.parametrize("cards", [False, True], ids=["strands", "cards"])
def test_the_beard_follows_the_jaw_and_all_hair_follows_the_head_bone(
    head: Object, result_with_hair: Path, cards: bool
) -> None:
    def read_points() -> np.ndarray:
        return read_cards(head.ostec.hair) if cards else read_strands(head.ostec.hair).roots

    bpy.ops.ostec.style_hair(cards=cards)
    rest, skin = read_points(), h.posed(head)
    (chin, beard_indices), is_scalp = (
        select_chin_points(head, result_with_hair, rest),
        rest[:, 2] > skin[:, 2].max() - 0.04,
    )
    head.data.shape_keys.key_blocks["jawOpen"].value = 1
    offsets, expected = read_points() - rest, (h.posed(head) - skin)[chin]
    assert np.linalg.norm(expected) > 0.02 and np.abs(offsets[is_scalp]).max() < 1e-3
    np.testing.assert_allclose(offsets[beard_indices].mean(0), expected, atol=0.003)
    head.data.shape_keys.key_blocks["jawOpen"].value = 0
    bone = head.parent.pose.bones["Head"]
    bone.rotation_quaternion = HEAD_ROTATION
    posed = read_points()
    expected = transform_points(bone.matrix @ bone.bone.matrix_local.inverted(), rest)
    assert np.abs(posed - expected)[is_scalp].max() < 0.001 < 0.05 < np.abs(posed - rest).max()


def test_hair_stays_attached_with_the_crop_a_subdivision_and_a_new_uv_map(head: Object) -> None:
    head.data.uv_layers.remove(head.data.uv_layers[head.ostec.hair.data.surface_uv_map])
    bpy.ops.ostec.show(crop=True)  # any operator restores the deleted UV map
    head.data.uv_layers["UVMap"].data.foreach_set("uv", np.zeros(2 * len(head.data.loops), "f"))
    head.modifiers.new("Smooth", "SUBSURF")
    head.parent.pose.bones["Head"].rotation_quaternion = HEAD_ROTATION
    assert_attached(head)


def test_length_volume_and_curl_change_the_shape_and_keep_the_roots(head: Object) -> None:
    def measure_shape(**controls: float) -> np.ndarray:
        """The mean length, height above the skin and tortuosity."""
        bpy.ops.ostec.style_hair(reset=True, **controls)
        strands = read_strands(head.ostec.hair)
        lengths, heights = strands.measure_lengths(), measure_heights(head, strands.points[::97])
        assert np.mean(heights < -0.002) < 0.01, controls
        assert_attached(head)
        chords = np.linalg.norm(strands.tips - strands.roots, axis=1)
        return np.array([np.quantile(lengths, 0.98), heights.mean(), lengths.sum() / chords.sum()])

    length, height, tortuosity = measure_shape()
    assert measure_shape(length=0.5)[0] == pytest.approx(0.5 * length, rel=0.2)
    assert measure_shape(length=2)[0] == pytest.approx(2 * length, rel=0.2)
    assert measure_shape(volume=2)[1] == pytest.approx(2 * height, rel=0.25)
    assert measure_shape(curl=-1)[2] < tortuosity < measure_shape(curl=1)[2] - 0.15


def test_density_seed_and_color_change_the_strands_and_reset_restores_them(head: Object) -> None:
    hair, controls = head.ostec.hair, head.ostec.hair_controls
    expected, photo_color = read_strands(hair), read_mean_color(hair)
    controls.density = 0.5
    assert len(read_strands(hair).roots) == pytest.approx(len(expected.roots) / 2, rel=0.03)
    controls.density, controls.seed = 1, 7
    reseeded = read_strands(hair)
    assert len(reseeded.roots) == pytest.approx(len(expected.roots), rel=0.03)
    assert not np.allclose(reseeded.points[:1000], expected.points[:1000], atol=1e-3)
    controls.color = 0.4, 0.05, 0.2, 1
    np.testing.assert_allclose(read_mean_color(hair), (0.4, 0.05, 0.2), rtol=0.15)
    bpy.ops.ostec.style_hair(reset=True)
    np.testing.assert_array_equal(read_strands(hair).points, expected.points)
    np.testing.assert_allclose(read_mean_color(hair), photo_color)


def test_cycles_renders_strands_and_cards_in_the_chosen_color(head: Object, tmp_path: Path) -> None:
    """Cards render black where a ray crosses more of them than the scene has transparent bounces."""
    color = np.array([0.6, 0.45, 0.25])
    for cards in (False, True):
        bpy.ops.ostec.style_hair(color=(*color, 1), cards=cards)
        bpy.ops.ostec.turntable(directory=str(tmp_path), yaws="180", size=48, samples=6)
        pixels = h.read_picture(tmp_path / "yaw_180.png")[8:20, 18:30] ** 2.2
        mean = pixels.mean((0, 1))
        np.testing.assert_allclose(mean / mean.sum(), color / color.sum(), atol=0.06)
        assert 0.4 < mean.sum() / color.sum() < 1.3
    assert all(scene.cycles.transparent_max_bounces >= 128 for scene in bpy.data.scenes)


def test_the_turntable_frames_all_the_hair(head: Object) -> None:
    bpy.ops.ostec.style_hair(volume=3)
    points = read_strands(head.ostec.hair).points
    extremes = points[[*points.argmin(0), *points.argmax(0)]]
    bpy.ops.ostec.turntable(frames=4)
    studio = bpy.data.scenes[f"{head.name} Turntable"]
    studio.view_layers[0].update()  # only then are the world matrices written back to its objects
    for frame in (1, 2, 3):
        studio.frame_set(frame)
        pixels = h.project(extremes, studio.camera, (100, 100))
        assert 0 < pixels.min() < 15 and pixels.max() < 100


def test_strands_and_cards_follow_combed_deleted_and_added_guides(head: Object) -> None:
    hair = head.ostec.hair
    tips = read_strands(hair).tips
    bpy.ops.ostec.style_hair(cards=True)
    cards = read_cards(hair)
    bpy.ops.ostec.groom_hair()
    assert bpy.context.object == hair and hair.mode == "SCULPT_CURVES" and not head.ostec.hair_controls.cards
    comb_guides(hair, (0.01, 0, 0))
    assert (read_strands(hair).tips.mean(0) - tips.mean(0))[0] == pytest.approx(0.009, abs=0.003)
    bpy.ops.ostec.style_hair(cards=True)
    assert (read_cards(hair) - cards)[:, 0].mean() == pytest.approx(0.0045, abs=0.001)

    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.curves.set_selection_domain(domain="CURVE")
    bpy.ops.curves.select_all(action="DESELECT")
    hair.data.attributes[".selection"].data.foreach_set("value", read_guides(hair).roots[:, 0] > 0)
    bpy.ops.curves.delete()
    bpy.ops.object.mode_set(mode="OBJECT")
    assert len(read_cards(hair)) == pytest.approx(len(cards) / 2, rel=0.2)
    bpy.ops.ostec.style_hair(cards=False)
    assert read_strands(hair).roots[:, 0].max() < 0.015

    # The Add brush sets a position and a surface UV, and leaves the other attributes at zero.
    hair.data.add_curves([8])
    root, uvs = hair.data.position_data[0].vector.copy(), hair.data.attributes["surface_uv_coordinate"].data
    for index, point in enumerate(hair.data.position_data[-8:]):
        point.vector = np.add(root, (0.04 * index, 0, 0))
    uvs[-1].vector = uvs[0].vector
    hair.data.update_tag()
    bpy.ops.ostec.style_hair(density=4)
    assert (read_strands(hair).tips[:, 0] > root.x + 0.15).sum() > 1


def test_refit_moves_groomed_hair_with_the_scalp(
    head: Object, other_fit: Path, recording_engine: RecordingEngine
) -> None:
    hair = head.ostec.hair
    comb_guides(hair, (0.01, 0, 0))
    before, recording_engine.fit_directory = read_guides(hair), other_fit
    bpy.ops.ostec.refit()
    after = read_guides(hair)
    assert head.ostec.hair == hair and np.linalg.norm(after.roots - before.roots, axis=1).mean() > 0.004
    np.testing.assert_allclose(after.tips - after.roots, before.tips - before.roots, atol=1e-6)
    assert np.quantile(np.abs(measure_heights(head, after.roots)), 0.99) < ROOT_TOLERANCE
    bpy.ops.ostec.show(expression=True, neck=True)
    assert_attached(head)


def test_stored_root_triangles_equal_a_search_and_are_not_used_once_stale(head: Object, addon) -> None:
    guides, hair, positions = addon("scene.hair.guides"), head.ostec.hair, h.array(head.data.vertices, "co", 3)
    stored, found = (
        guides.read_attached_roots(hair.data, head.data),
        guides.locate_roots(hair, head, head.data, positions),
    )
    np.testing.assert_allclose(stored.interpolate_vertices(positions), found.interpolate_vertices(positions), atol=1e-5)
    uvs = hair.data.attributes["surface_uv_coordinate"].data
    uvs[0].vector = uvs[-1].vector
    assert guides.read_attached_roots(hair.data, head.data) is None


def test_an_operator_that_changes_nothing_evaluates_nothing(head: Object, addon) -> None:
    updates = []
    bpy.app.handlers.depsgraph_update_post.append(lambda _, graph: updates.extend(one.id.name for one in graph.updates))
    try:
        addon("scene.heads").require_head(bpy.context)
        bpy.context.view_layer.update()
    finally:
        bpy.app.handlers.depsgraph_update_post.pop()
    assert not updates


def test_complete_texture_keeps_groomed_hair_and_regrow_replaces_it(
    head: Object, other_fit: Path, recording_engine: RecordingEngine
) -> None:
    hair, inventory, recording_engine.fit_directory = head.ostec.hair, h.inventory(), other_fit
    bpy.ops.ostec.style_hair(length=0.7, color=(0.4, 0.1, 0.1, 1))
    edits.set_origin_to_geometry(head)
    bpy.ops.ostec.refit()
    previous_data = hair.data.session_uid
    bpy.ops.ostec.complete_texture()
    assert hair.data.session_uid != previous_data  # neither a control nor a refit counts as grooming
    grown = read_guides(hair).points
    comb_guides(hair, (0.001, 0, 0))
    combed = read_guides(hair).points
    for setting in ("auto", "none"):
        bpy.ops.ostec.complete_texture(hair=setting)
        np.testing.assert_array_equal(read_guides(hair).points, combed)
    bpy.ops.ostec.grow_hair()
    np.testing.assert_allclose(read_guides(hair).points, grown, atol=1e-6)
    controls = head.ostec.hair_controls
    assert (controls.length, *controls.color) == pytest.approx((0.7, 0.4, 0.1, 0.1, 1)) and h.inventory() == inventory


def test_the_setting_none_removes_ungroomed_hair(head: Object, recording_engine: RecordingEngine) -> None:
    bpy.context.scene.ostec.settings.hair = "none"
    bpy.ops.ostec.complete_texture()
    assert head.ostec.hair is None and not bpy.data.hair_curves
    assert not [name for names in h.inventory().values() for name in names if "hair" in name or "Card" in name]
    with pytest.raises(RuntimeError, match="Press Grow Hair"):
        bpy.ops.ostec.groom_hair()
    bpy.ops.ostec.grow_hair()
    assert len(read_strands(head.ostec.hair).roots) > 1000


@pytest.mark.parametrize("selection", ["head", "hierarchy", "linked hierarchy"])
def test_a_duplicated_head_gets_its_own_hair(head: Object, selection: str) -> None:
    expected, color = read_strands(head.ostec.hair).points, head.ostec.hair.active_material.diffuse_color[:]
    others = [] if selection == "head" else [head.parent, *head.children]
    copy = edits.duplicate(head, others, linked=selection.startswith("linked"))
    copy.location.x = 0.5
    bpy.ops.ostec.style_hair(length=0.5, color=(1, 0, 0, 1))
    assert copy.ostec.hair.data != head.ostec.hair.data and copy.ostec.hair.parent == copy
    assert sum(obj.type == "CURVES" for obj in bpy.data.objects) == 2
    comb_guides(copy.ostec.hair, (0, 0, 0.01))
    assert_attached(copy)
    np.testing.assert_allclose(read_strands(head.ostec.hair).points, expected, atol=1e-6)
    assert head.ostec.hair.active_material.diffuse_color[:] == color


def test_hair_keeps_its_shape_after_applied_transforms_and_reopening(head: Object, tmp_path: Path) -> None:
    bpy.ops.ostec.style_hair(length=1.3, volume=1.5, curl=0.5, cards=True)
    expected = read_cards(head.ostec.hair)
    matrix = Matrix.LocRotScale((1, 2, 3), Euler((0.4, 0, 2)), (3, 3, 3))
    edits.transform_object(head.parent, matrix)
    edits.apply_transforms(head, [head.parent, head])
    edits.set_origin_to_geometry(head)
    head = edits.save_and_reopen(head, str(tmp_path / "head.blend"))
    errors = np.abs(transform_points(matrix.inverted(), read_cards(head.ostec.hair)) - expected)
    assert np.quantile(errors, 0.99) < 0.001


def test_hair_has_its_real_size_in_a_centimeter_scene(head: Object, result_with_hair: Path) -> None:
    bpy.ops.ostec.style_hair(curl=0.5)
    expected = read_strands(head.ostec.hair)
    expected_radius = h.array(get_evaluated(head.ostec.hair).data.attributes["radius"].data, "value", 1).max()
    bpy.ops.wm.read_homefile(use_empty=True)
    bpy.context.scene.unit_settings.scale_length = 0.01
    bpy.ops.ostec.import_result(directory=str(result_with_hair))
    bpy.ops.ostec.show(expression=False, neck=False)
    bpy.ops.ostec.style_hair(curl=0.5)
    hair = bpy.context.object.ostec.hair
    lengths = read_strands(hair).measure_lengths()
    assert (len(lengths), lengths.mean()) == pytest.approx(
        (len(expected.roots), 100 * expected.measure_lengths().mean()), rel=0.01
    )
    radius = h.array(get_evaluated(hair).data.attributes["radius"].data, "value", 1).max()
    assert radius * hair.matrix_world.median_scale == pytest.approx(100 * expected_radius, rel=0.01)
    assert_attached(bpy.context.object, scale=100)


def export_and_import(head: Object, path: Path, **options: bool) -> None:
    """The scene is saved under a private name first, which no exported file may hold."""
    edits.keep_shape_keys(head, "jawOpen")
    bpy.ops.wm.save_as_mainfile(filepath=str(path.parents[1] / "confidential.blend"), compress=False)
    private = ("confidential", h.PHOTO.name, path.parents[1].name, "ostec-", tempfile.gettempdir() + os.sep)
    for file in edits.export_and_import(path, **options).parent.rglob("*.*"):
        content = file.read_bytes()
        assert not [text for text in private if text.encode() in content], file.name


def find_imported(object_type: str) -> list[Object]:
    return [obj for obj in bpy.data.objects if obj.type == object_type and "Hair" in obj.name]


@pytest.mark.parametrize(("suffix", "scale_length"), [("glb", 0.01), ("fbx", 1), ("usdc", 1), ("obj", 1)])
def test_an_export_holds_the_styled_cards_skinned_to_the_rig(
    request: pytest.FixtureRequest, result_with_hair: Path, tmp_path: Path, suffix: str, scale_length: float
) -> None:
    if scale_length == 1:
        head = request.getfixturevalue("head")
    else:
        bpy.context.scene.unit_settings.scale_length = scale_length
        bpy.ops.ostec.import_result(directory=str(result_with_hair))
        head = bpy.context.object
    bpy.ops.ostec.style_hair(volume=1.3, color=(0.4, 0.05, 0.02, 1), cards=True)
    bpy.ops.ostec.show(expression=False, neck=False)
    expected, jaw = read_cards(head.ostec.hair) * scale_length, head.data.shape_keys.key_blocks["jawOpen"]
    jaw.value = 1
    expected_drop = (expected - read_cards(head.ostec.hair) * scale_length)[:, 2].max()
    jaw.value = 0
    export_and_import(head, tmp_path / "out" / f"head.{suffix}")

    (cards,) = find_imported("MESH")
    rest = h.posed(cards)
    assert 1000 < sum(polygon.loop_total - 2 for polygon in cards.data.polygons) <= 15_000
    np.testing.assert_allclose(np.quantile(rest, (0, 0.5, 1), 0), np.quantile(expected, (0, 0.5, 1), 0), atol=3e-4)
    inputs = h.shader(cards.active_material).inputs
    assert cards.active_material.name.replace("_", " ") == f"{h.PHOTO.stem} hair"
    atlas = h.pixels(h.image_at(inputs["Base Color"]), 4).reshape(-1, 4)
    red, green, _ = (atlas[atlas[:, 3] > 0.5, :3] ** 2.2).mean(0)
    assert 0.2 < np.mean(atlas[:, 3] > 0.5) < 0.9 and red == pytest.approx(0.4, abs=0.15) and green < 0.1
    assert h.image_at(inputs["Alpha"]).size[0] == h.image_at(inputs["Normal"]).size[0] >= 256
    if suffix == "obj":
        return
    (jaw,) = cards.data.shape_keys.key_blocks[1:]
    assert re.fullmatch(r"jawOpen\d" if suffix == "usdc" and not find_spec("pxr") else "jawOpen", jaw.name)
    jaw.value = 1
    assert (rest - h.posed(cards))[:, 2].max() == pytest.approx(expected_drop, abs=0.004)
    jaw.value = 0
    rig, is_scalp = cards.find_armature(), rest[:, 2] > rest[:, 2].max() - 0.05
    bone = rig.pose.bones["Head"]
    bone.rotation_mode, bone.rotation_quaternion = "QUATERNION", HEAD_ROTATION
    posed = h.posed(cards)
    matrix = rig.matrix_world @ bone.matrix @ (rig.matrix_world @ bone.bone.matrix_local).inverted()
    np.testing.assert_allclose(posed[is_scalp], transform_points(matrix, rest[is_scalp]), atol=0.001)
    if suffix == "glb":
        content = (tmp_path / "moved" / "head.glb").read_bytes()
        document = json.loads(content[20 : 20 + struct.unpack_from("<I", content, 12)[0]])
        (material,) = (material for material in document["materials"] if "hair" in material["name"])
        assert material["alphaMode"] == "MASK" and material["doubleSided"] and len(document["skins"]) == 1


@pytest.mark.parametrize("suffix", ["usdc", "abc"])
def test_usd_and_alembic_hold_the_strands(head: Object, tmp_path: Path, suffix: str) -> None:
    bpy.ops.ostec.style_hair(density=0.2, length=0.8)
    viewport = read_strands(head.ostec.hair)
    export_and_import(head, tmp_path / "out" / f"head.{suffix}", strands=True, cards=False)
    (imported,) = find_imported("CURVES")
    strands = read_strands(imported)
    assert not find_imported("MESH") and len(strands.roots) == pytest.approx(len(viewport.roots) / 0.3, rel=0.05)
    assert strands.measure_lengths().mean() == pytest.approx(viewport.measure_lengths().mean(), rel=0.05)
    skin = max((obj for obj in bpy.data.objects if obj.type == "MESH"), key=lambda obj: len(obj.data.vertices))
    assert np.median(np.abs(measure_heights(skin, strands.roots[::5]))) < 0.001
    assert 5e-5 < h.array(imported.data.attributes["radius"].data, "value", 1).max() < 2e-4


def test_a_result_with_incomplete_hair_changes_nothing(result_with_hair: Path, tmp_path: Path) -> None:
    directory = shutil.copytree(result_with_hair, tmp_path / "copy")
    arrays = dict(np.load(result_with_hair / "hair.npz"))
    del arrays["card_uvs"]
    np.savez(directory / "hair.npz", **arrays)
    with pytest.raises(RuntimeError, match="not a whole result"):
        bpy.ops.ostec.import_result(directory=str(directory))
    assert not any(h.inventory().values())


def test_a_head_whose_hair_was_deleted_exports_without_it(head: Object, tmp_path: Path) -> None:
    h.activate(head.ostec.hair)
    bpy.ops.object.delete()
    bpy.ops.ostec.export(filepath=str(tmp_path / "head.glb"))
    content = (tmp_path / "head.glb").read_bytes()
    assert b'"jawOpen"' in content and b"Hair Cards" not in content
