"""The appearance controls, the lashes and the wrinkle map."""

import json
import shutil
from pathlib import Path

import bpy
import numpy as np
import pytest
from bpy.types import Object
from bpy_extras.node_shader_utils import PrincipledBSDFWrapper
from numpy.testing import assert_allclose

from tests.blender import helpers as h

SHAPE = {"jaw_width": 1, "nose_projection": -0.5, "eye_size": 1, "eye_spacing": 1, "skull_width": 1}
TONE, IRIS = (0.2, 0.1, 0.06), (0.05, 0.12, 0.3)


def get_lashes(head: Object) -> Object | None:
    return next((child for child in head.children if child.get("ostec_attachment") == "Eyelashes"), None)


def read_keys(head: Object) -> np.ndarray:
    return np.stack([h.array(key.points, "co", 3) for key in head.data.shape_keys.key_blocks])


def measure_lash_gap(head: Object, result: Path) -> float:
    """The greatest distance from a landmark of an upper lid to the lashes."""
    lids = h.posed(head)[h.landmark_vertices(result)[[37, 38, 43, 44]]]
    return np.linalg.norm(lids[:, None] - h.posed(get_lashes(head)), axis=2).min(1).max()


def render_base_color(material: bpy.types.Material, owner: Object, size: int = 32) -> np.ndarray:
    """The linear base color over the UV tile, on a plane with the custom properties that `owner` has now."""
    material, scene = material.copy(), bpy.data.scenes.new("Tile")
    tree, base_color = material.node_tree, h.shader(material).inputs["Base Color"]
    output = next(node for node in tree.nodes if node.type == "OUTPUT_MATERIAL" and node.is_active_output)
    tree.links.new(base_color.links[0].from_socket, output.inputs["Surface"])
    mesh = bpy.data.meshes.new("Tile")
    mesh.from_pydata([(-1, -1, -1), (1, -1, -1), (1, 1, -1), (-1, 1, -1)], [], [(0, 1, 2, 3)])
    mesh.uv_layers.new(name="UVMap")
    mesh.materials.append(material)
    plane, scene.camera = bpy.data.objects.new("Tile", mesh), bpy.data.objects.new("Tile", bpy.data.cameras.new("Tile"))
    evaluated = owner.evaluated_get(bpy.context.evaluated_depsgraph_get())
    for name in ("ostec_smile_left", "ostec_smile_right"):
        plane[name] = evaluated.get(name, 0.0)
    scene.collection.objects.link(plane)
    scene.camera.data.type, scene.camera.data.ortho_scale = "ORTHO", 2
    scene.render.engine, scene.render.resolution_x, scene.render.resolution_y = "CYCLES", size, size
    scene.cycles.samples, scene.cycles.use_denoising, scene.cycles.filter_width = 1, False, 0.01
    scene.render.image_settings.file_format, scene.render.filepath = "OPEN_EXR", bpy.app.tempdir + "tile.exr"
    bpy.ops.render.render(scene=scene.name, write_still=True)
    bpy.data.batch_remove([plane, scene.camera, scene, material])
    return h.read_picture(bpy.app.tempdir + "tile.exr")


def test_each_slider_moves_its_feature_and_returns_exactly(head: Object, addon) -> None:
    before, offsets = read_keys(head), {}
    for name in addon("scene.sliders").SLIDERS:
        setattr(head.ostec.appearance, name, 1)
        offsets[name] = h.array(head.data.vertices, "co", 3) - before[0]
        setattr(head.ostec.appearance, name, 0)
        assert 0.002 < np.linalg.norm(offsets[name], axis=1).max() < 0.012, name
    assert len(offsets) >= 12
    assert_allclose(read_keys(head), before, atol=1e-6)
    x, y, z = before[0].T
    assert (
        offsets["nose_projection"][y.argmin(), 1] < -0.004 and not offsets["nose_projection"][z < -0.1].round(5).any()
    )
    assert (offsets["jaw_width"][:, 0] * x)[abs(x) > 0.01].min() >= 0


def test_keys_eyes_bones_lashes_and_hair_follow_the_sliders(head_with_hair: Object, result_with_hair: Path) -> None:
    head, guides = head_with_hair, head_with_hair.ostec.hair.data.attributes["position"]
    bpy.ops.ostec.show(expression=False, neck=False)
    eyeball, bone = slice(21451, 22221), head.parent.data.bones["Eye.L"].head_local.copy()
    before, points = h.posed(head), h.array(guides.data, "vector", 3)
    bpy.ops.ostec.adjust(**SHAPE)
    after, center = h.posed(head), head.parent.data.bones["Eye.L"].head_local
    assert center.x - bone.x == pytest.approx(0.0025, abs=1e-5)
    assert_allclose(after[eyeball] - center, 1.12 * (before[eyeball] - bone), atol=5e-5)
    roots = h.array(head.ostec.hair.data.attributes["position"].data, "vector", 3)[::200]
    nearest = np.linalg.norm(points[::200, None] - before[:11248], axis=2).argmin(1)
    assert_allclose(roots - points[::200], (after - before)[nearest], atol=0.001)
    assert np.abs(roots - points[::200]).max() > 0.004

    head.ostec.hair.hide_viewport = True
    for name in ("eyeBlinkLeft", "eyeBlinkRight"):
        head.data.shape_keys.key_blocks[name].value = 1
    surface = head.evaluated_get(bpy.context.evaluated_depsgraph_get())
    hits = [surface.ray_cast((center.x, -1, center.z + z), (0, 1, 0))[3] for z in np.arange(-0.01, 0.01, 0.0001)]
    assert {surface.data.polygons[index].material_index for index in hits} == {0}
    assert measure_lash_gap(head, result_with_hair) < 0.001

    bpy.ops.ostec.adjust(reset=True, head_size=0.7)
    assert_allclose(h.array(head.ostec.hair.data.attributes["position"].data, "vector", 3), points, atol=1e-5)
    assert_allclose(h.posed(head)[11000], 0.7 * before[11000], atol=1e-5)
    assert head.ostec.appearance.head_size == pytest.approx(0.7) and head.ostec.appearance.jaw_width == 0


def test_adjustments_survive_texturing_refitting_undo_and_saving(
    head: Object, result: Path, other_fit: Path, recording_engine, tmp_path: Path
) -> None:
    projections = recording_engine.read_projections(head)
    bpy.ops.ostec.adjust(**SHAPE, skin_tone=TONE, head_size=0.8)
    assert_allclose(recording_engine.read_projections(head), projections, atol=0.02)
    recording_engine.fit_directory = other_fit
    bpy.ops.ostec.refit()
    assert measure_lash_gap(head, result) < 0.001
    adjusted = read_keys(head)
    bpy.ops.ed.undo_push()
    bpy.ops.ostec.adjust(reset=True)
    bpy.ops.ed.undo_push()
    bpy.ops.ed.undo()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "adjusted.blend"), compress=False)
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "adjusted.blend"))
    appearance = bpy.data.objects["portrait"].ostec.appearance
    assert {name: getattr(appearance, name) for name in SHAPE} == SHAPE
    assert (*appearance.skin_tone, appearance.head_size) == pytest.approx((*TONE, 0.8))
    bpy.ops.ostec.import_result(directory=str(other_fit))
    bpy.ops.ostec.adjust(**SHAPE)
    for keys in (adjusted, read_keys(appearance.id_data)):
        assert_allclose(keys, read_keys(bpy.context.object), atol=2e-6)


def test_colors_show_in_the_material_and_in_an_export_and_leave_a_duplicate_alone(head: Object, tmp_path: Path) -> None:
    photo_tone, packed = head.ostec.appearance.skin_tone[:], h.base_colour(head).packed_file.data
    bpy.ops.object.duplicate()
    copy = bpy.context.object
    bpy.ops.ostec.adjust(skin_tone=TONE, iris_color=IRIS, jaw_width=1)
    assert head.ostec.appearance.jaw_width == 0 and get_lashes(copy) not in (None, get_lashes(head))
    assert h.shader(head.material_slots[0].material).inputs["Base Color"].links[0].from_node.type == "TEX_IMAGE"
    face, eye = (render_base_color(copy.material_slots[slot].material, copy, 128) for slot in (0, 4))
    radius = np.hypot(*np.indices((128, 128)) / 128 - 0.496)
    assert_allclose(np.median(face[43:64, 32:96], (0, 1)), TONE, rtol=0.06)
    assert_allclose(eye[(radius > 0.06) & (radius < 0.085)].mean(0), IRIS, rtol=0.3)
    assert eye[radius < 0.02].max() < 0.02 and eye[(radius > 0.16) & (radius < 0.2)].min() > 0.15

    bpy.ops.ostec.export(filepath=str(tmp_path / "head.obj"))
    for rendered, part in ((face, "face"), (eye, "eye_left")):
        exported = h.read_picture(next(tmp_path.glob(f"textures/*_{part}_color.png")))
        step = len(exported) // 128
        assert np.abs(exported[step // 2 :: step, step // 2 :: step] ** 2.2 - rendered).mean() < 0.012
    bpy.ops.ostec.adjust(reset=True)
    assert copy.ostec.appearance.skin_tone[:] == photo_tone and h.base_colour(copy).packed_file.data == packed


def test_sliders_are_refused_for_a_target_mesh(head: Object) -> None:
    bpy.ops.mesh.primitive_cube_add()
    head.ostec.own_mesh = bpy.context.object
    with pytest.raises(RuntimeError, match="do not shape a Target Mesh"):
        bpy.ops.ostec.adjust(jaw_width=1, skin_tone=TONE)
    assert head.ostec.appearance.jaw_width == 0 and head.ostec.appearance.skin_tone[:] != pytest.approx(TONE)


def test_a_result_without_speech_keys_gets_them_and_its_wrinkles_follow_the_smile(result: Path, tmp_path: Path) -> None:
    directory = Path(shutil.copytree(result, tmp_path / "earlier"))
    summary, arrays = h.summary_of(result), dict(np.load(result / "head.npz"))
    start = arrays["key_starts"][51]
    np.savez(
        directory / "head.npz",
        **arrays | {"key_names": arrays["key_names"][:51], "key_starts": arrays["key_starts"][:52]},
    )
    h.write_picture(np.full((8, 8, 3), 64 / 255), directory / "face_wrinkles.png")
    summary["files"] = {name: {} for name in (*summary["files"], "face_wrinkles.png") if "eyelashes" not in name}
    (directory / "result.json").write_text(json.dumps(summary))
    bpy.ops.ostec.import_result(directory=str(directory))
    head = bpy.context.object
    keys, tongue_out = read_keys(head), slice(start, arrays["key_starts"][52])
    assert head.data.shape_keys.key_blocks.keys()[1:] == arrays["key_names"].tolist()
    offsets = (keys[52] - keys[0])[arrays["key_vertices"][tongue_out]][:, [0, 2, 1]] * [1, 1, -1]
    assert_allclose(offsets, arrays["key_offsets"][tongue_out] * arrays["key_step"], atol=3e-5)
    assert h.base_colour(get_lashes(head)).size[0] == 512

    material = head.material_slots[0].material
    bpy.ops.ostec.show(expression=False)
    plain = render_base_color(material, head)
    head.data.shape_keys.key_blocks["mouthSmileLeft"].value = 1
    ratio = render_base_color(material, head).mean((0, 2)) / plain.mean((0, 2))
    assert_allclose(ratio[[4, 12, 20, 28]], (1, 1, 0.5, 0.5), atol=0.01)
    (bump,) = [node for node in material.node_tree.nodes if node.type == "BUMP"]
    assert bump.inputs["Height"].is_linked and bump.outputs[0].is_linked
    assert h.image_at(h.shader(material).inputs["Normal"]).name.endswith("normal")  # as the glTF exporter finds it
    assert all(curve.driver.type == "AVERAGE" for curve in head.animation_data.drivers)
    wrapper = PrincipledBSDFWrapper(material)  # as the FBX and OBJ exporters read it
    assert wrapper.base_color_texture.image == h.base_colour(head) and wrapper.normalmap_texture.image is not None


def test_regrown_hair_follows_the_sliders(head: Object, result_with_hair: Path, recording_engine) -> None:
    def grow_hair() -> np.ndarray:
        bpy.ops.ostec.grow_hair()
        return h.array(head.ostec.hair.data.attributes["position"].data, "vector", 3)

    recording_engine.hair_directory = result_with_hair
    plain = grow_hair()
    bpy.ops.ostec.adjust(skull_width=1)
    expected = h.array(head.ostec.hair.data.attributes["position"].data, "vector", 3)
    assert np.abs(expected - plain).max() > 0.004
    assert_allclose(grow_hair(), expected, atol=1e-4)
