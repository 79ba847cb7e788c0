"""Exports, imported again; and the turntable."""

import os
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


def round_trip(path, **options):
    """The head's mesh, after an export and an import."""
    edits.export_and_import(path, **options)
    return max((obj for obj in bpy.data.objects if obj.type == "MESH"), key=lambda obj: len(obj.data.vertices))


def read_fbx_properties(path: Path, name: bytes) -> list[float]:
    """The values of every property called `name`."""
    from io_scene_fbx import parse_fbx

    waiting, values = [parse_fbx.parse(path)[0]], []
    for element in waiting:
        waiting += element.elems
        values += element.props[4:] if element.id == b"P" and element.props[0] == name else []
    return values


def jaw_drop(obj):
    keys, scale = obj.data.shape_keys.key_blocks, obj.matrix_world.to_scale().x
    return scale * np.linalg.norm(h.array(keys["jawOpen"].data, "co", 3) - h.array(keys[0].data, "co", 3), axis=1).max()


@pytest.mark.parametrize("suffix", ["glb", "fbx", "usdz", "obj", "usdc"])
def test_an_export_comes_back_with_textures_and_keys(head, tmp_path, suffix):
    bpy.ops.ostec.show(neck=False)
    head.modifiers.new("Smooth", "SUBSURF")
    colour, drop, height, name = h.pixels(h.base_colour(head)), jaw_drop(head), head.dimensions.z, head.name
    bpy.ops.ostec.show(tint=True)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "confidential.blend"))
    back = round_trip(tmp_path / "out" / f"a '头' [1].{suffix}")
    materials = {material.name.replace("_", " "): material for material in back.data.materials}
    assert len(materials) == 6 and all(h.base_colour(back, slot).size[0] >= 64 for slot in range(6))
    skin = h.shader(materials[f"{name} face"]).inputs
    np.testing.assert_array_equal(h.pixels(h.image_at(skin["Base Color"])), colour)
    assert h.image_at(skin["Normal"]).size[0] == h.image_at(skin["Roughness"]).size[0] == 512
    assert np.ptp(h.posed(back)[:, 2]) == pytest.approx(height, abs=0.003)
    if suffix != "obj":
        assert len(back.data.shape_keys.key_blocks) == 68 and jaw_drop(back) == pytest.approx(drop, abs=1e-4)
        assert {"Chest", "Neck", "Head"} < set(back.find_armature().data.bones.keys())
    for file in (tmp_path / "moved").rglob("*.*"):
        private = (h.PHOTO.name, "Exif\0", "confidential", tmp_path.name, ".ostec-", tempfile.gettempdir() + os.sep)
        assert not [text for text in private if text.encode() in file.read_bytes()], file.name


def test_keys_go_through_the_crop_and_the_subdivision(head, tmp_path):
    bpy.ops.ostec.show(neck=False, crop=True)
    edits.keep_shape_keys(head, "jawOpen", "eyeBlinkLeft")
    head.modifiers.new("Smooth", "SUBSURF")
    smooth, drop = h.posed(head), jaw_drop(head)
    back = round_trip(tmp_path / "out" / "head.fbx", subdivide=True)
    assert len(back.data.vertices) == len(smooth) > 80_000
    assert back.data.shape_keys.key_blocks.keys()[1:] == ["eyeBlinkLeft", "jawOpen"]
    assert jaw_drop(back) == pytest.approx(drop, abs=1e-3)


@pytest.mark.parametrize(
    ("suffix", "scale_length"), [("fbx", 1), *((suffix, 0.01) for suffix in ("fbx", "glb", "usdc"))]
)
def test_an_export_has_real_size_and_its_rig_inside_the_head(
    result: Path, tmp_path: Path, suffix: str, scale_length: float
) -> None:
    bpy.context.scene.unit_settings.scale_length = scale_length
    bpy.ops.ostec.import_result(directory=str(result))
    head, arrays = bpy.context.object, np.load(result / "head.npz")
    edits.keep_shape_keys(head, "jawOpen")
    bpy.ops.ostec.show(expression=False, neck=False)
    edits.set_origin_to_geometry(head)
    head.location.x += 1 / scale_length
    back = round_trip(tmp_path / "out" / f"head.{suffix}")
    rig = back.find_armature()
    assert np.ptp(h.posed(back)[:, 2]) == pytest.approx(np.ptp(arrays["neutral"][:, 1]), abs=1e-4)
    x, y, z = arrays["eye_centres"][0]
    assert (rig.matrix_world @ rig.data.bones[-2].head_local)[:] == pytest.approx((x + 1, -z, y), abs=1e-4)
    if suffix == "fbx":
        assert (
            np.abs(np.subtract([1, *read_fbx_properties(tmp_path / "moved" / "head.fbx", b"Lcl Scaling")], 1)).max()
            < 1e-4
        )


def test_an_edited_texture_survives_later_exports(head: Object, tmp_path: Path) -> None:
    edits.keep_shape_keys(head, "jawOpen")
    bpy.ops.ostec.export(filepath=str(tmp_path / "head.obj"))
    (edited,), (replaced,) = (tmp_path.glob(f"textures/*_{part}_color.png") for part in ("face", "teeth"))
    original = edited.read_bytes()
    edited.write_bytes(b"edited")
    h.fill(h.base_colour(head, 3), np.zeros_like(h.pixels(h.base_colour(head, 3))))
    bpy.ops.ostec.export(filepath=str(tmp_path / "head.usdc"))
    assert edited.read_bytes() == b"edited" and h.read_picture(replaced).any()
    file_count = len(list(tmp_path.rglob("*")))
    bpy.ops.ostec.export(filepath=str(tmp_path / "head.obj"))
    assert edited.read_bytes() == original and not h.read_picture(replaced).any()
    assert [path.read_bytes() for path in tmp_path.rglob("*.kept-*")] == [b"edited"]
    assert len(list(tmp_path.rglob("*"))) == file_count + 1


def test_an_export_keeps_other_uv_maps_after_the_textured_one(head: Object, tmp_path: Path) -> None:
    edits.keep_shape_keys(head, "jawOpen")
    expected = h.array(head.data.uv_layers[0].data, "uv", 2)
    head.data.uv_layers[0].name = "Lightmap"
    head.data.uv_layers.new(name="UVMap")
    head.data.uv_layers["Lightmap"].data.foreach_set("uv", (expected / 8).ravel())
    layers = round_trip(tmp_path / "out" / "head.fbx").data.uv_layers
    assert layers.keys() == ["UVMap", "Lightmap"]
    np.testing.assert_allclose([h.array(layer.data, "uv", 2) for layer in layers], [expected, expected / 8], atol=1e-6)


def measure_distance(points: np.ndarray, reference: np.ndarray) -> float:
    """The largest distance from a sample of `points` to the nearest of `reference`."""
    sample = points[:: 1 + len(points) // 200]
    return max(np.linalg.norm(reference - point, axis=1).min() for point in sample)


@pytest.mark.parametrize(("suffix", "preset"), [("glb", "FULL"), ("fbx", "GAME"), ("usdc", "FULL")])
def test_an_export_keeps_keyframes_and_props(head: Object, tmp_path: Path, suffix: str, preset: str) -> None:
    edits.keep_shape_keys(head, "jawOpen")
    scene, rig, name = bpy.context.scene, head.ostec.rig, head.name
    rig.scale, rig.rotation_euler.z = (1.5, 1.5, 1.5), 0.4
    bpy.ops.mesh.primitive_monkey_add(size=0.1)
    prop, bone, jaw = bpy.context.object, rig.pose.bones["Head"], head.data.shape_keys.key_blocks["jawOpen"]
    prop.name = prop.data.name = "Spectacles"
    prop.parent, prop.parent_type, prop.parent_bone, bone.rotation_mode = rig, "BONE", "Head", "XYZ"
    for frame, value in ((5, 0), (8, 1)):
        jaw.value, bone.rotation_euler.y, rig.location.z = value, 0.6 * value, 0.2 * value
        for owner, path in ((jaw, "value"), (bone, "rotation_euler"), (rig, "location")):
            owner.keyframe_insert(path, frame=frame)
    scene.frame_set(8)
    expected = {name: h.posed(head), "Spectacles": h.posed(prop)}
    scene.frame_set(6)
    h.activate(head)
    moved = edits.export_and_import(tmp_path / "out" / f"head.{suffix}", preset=preset)

    start, end = max((action.frame_range[:] for action in bpy.data.actions), key=max)
    assert end - start == pytest.approx(3)
    bpy.context.scene.frame_set(round(end))
    levels = [f"{name}_LOD{index}" for index in range(3)] if preset == "GAME" else [name]
    for obj in (bpy.data.objects[one] for one in (*levels, "Spectacles")):
        assert measure_distance(h.posed(obj), expected[obj.name.partition("_LOD")[0]]) < 3e-4
    if preset == "GAME":
        assert [len(bpy.data.objects[one].data.polygons) for one in levels] == pytest.approx([20e3, 10e3, 5e3], abs=2)
        assert read_fbx_properties(moved, b"UnitScaleFactor") == [pytest.approx(1)]
        assert np.abs(np.subtract([1, *read_fbx_properties(moved, b"Lcl Scaling")], 1)).max() < 1e-4


def test_a_web_export_takes_a_decimated_painted_head_with_two_uv_maps(head: Object, tmp_path: Path) -> None:
    edits.keep_shape_keys(head, "jawOpen")
    h.fill(h.base_colour(head), np.broadcast_to((0.1, 0.8, 0.2), (512, 512, 3)))
    head.data.shape_keys.key_blocks["jawOpen"].value = 0.5
    head.shape_key_add(name="Sculpt", from_mix=False).value = 1
    head.data.uv_layers.new(name="Lightmap")
    head.modifiers.new("Decimate", "DECIMATE").ratio = 0.3
    drop, name = jaw_drop(head), head.name
    with pytest.raises(RuntimeError, match="WEB cannot be written as FBX"):
        bpy.ops.ostec.export(filepath=str(tmp_path / "head.fbx"), preset="WEB")
    back = round_trip(tmp_path / "out" / "head.glb", preset="WEB")
    assert back.name == name and len(back.data.materials) == 1 and len(back.data.uv_layers) == 2
    assert sum(len(obj.data.polygons) for obj in back.find_armature().children) < 13_000
    assert {key.name: key.value for key in back.data.shape_keys.key_blocks[1:]} == {"jawOpen": 0, "Sculpt": 1}
    assert jaw_drop(back) == pytest.approx(drop, abs=1e-3)
    np.testing.assert_allclose(h.pixels(h.base_colour(back))[512, 512], (0.1, 0.8, 0.2), atol=0.02)


def test_the_commands_glb_has_the_bones_and_weights_of_the_add_on(head: Object, result: Path) -> None:
    bpy.ops.ostec.show(expression=False, neck=False)
    bpy.ops.import_scene.gltf(filepath=str(result / "head.glb"))
    imported = bpy.data.objects["Head"]
    for rig in (head.find_armature(), imported.find_armature()):
        assert rig.pose.bones.keys() == ["Chest", "Neck", "Head", "Eye.L", "Eye.R"]
        for bone in rig.pose.bones:
            bone.rotation_mode, bone.rotation_euler = "XYZ", (0.1, 0.3, -0.2)
    assert measure_distance(h.posed(imported), h.posed(head)) < 3e-4


def test_an_obj_takes_the_artists_own_image_along(head: Object, tmp_path: Path) -> None:
    (tmp_path / "confidential").mkdir()
    tree, inputs = head.data.materials[3].node_tree, h.shader(head.data.materials[3]).inputs
    node = tree.nodes.new("ShaderNodeTexImage")
    node.image = bpy.data.images.load(str(h.write_picture(np.ones((8, 8, 3)), tmp_path / "confidential" / "gold.png")))
    tree.links.new(node.outputs["Color"], inputs["Base Color"])
    round_trip(tmp_path / "out" / "head.obj")
    assert "confidential" not in (tmp_path / "moved" / "head.mtl").read_text()
    teeth = next(material for material in bpy.data.materials if material.name.endswith("teeth"))
    assert h.image_at(h.shader(teeth).inputs["Base Color"]).size[:] == (8, 8)


def test_exports_are_staged_with_ordinary_permissions(
    head: Object, tmp_path: Path, addon: Callable[[str], ModuleType], monkeypatch: pytest.MonkeyPatch
) -> None:
    """On Windows, a directory of mode 0o700 gives its files an owner-only ACL."""
    monkeypatch.setattr(
        addon("scene.export"),
        "run_exporter",
        lambda _, path: Path(path).write_text(oct(Path(path).parent.stat().st_mode)),
    )
    bpy.ops.ostec.export(filepath=str(tmp_path / "out" / "head.obj"))
    assert (tmp_path / "out" / "head.obj").read_text() == oct((tmp_path / "out").stat().st_mode)


def test_a_failed_export_spoils_no_earlier_one(head, tmp_path, addon, monkeypatch):
    def fill_the_disk(kind, path):
        with open(path, "w") as file:
            file.write("half")
        raise OSError(28, "No space left on device")

    (tmp_path / "head.obj").write_text("earlier")
    before = h.inventory()
    monkeypatch.setattr(addon("scene.export"), "run_exporter", fill_the_disk)
    with pytest.raises(RuntimeError, match="free space"):
        bpy.ops.ostec.export(filepath=str(tmp_path / "head.obj"))
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("head.obj", "earlier")]
    assert h.inventory() == before and bpy.context.object == head


def test_the_turntable_shows_true_colours_from_each_side(head, result, tmp_path):
    scene, objects = bpy.context.scene, set(bpy.context.scene.objects)
    bpy.ops.ostec.turntable(directory=str(tmp_path), frames=4, size=96, samples=4)
    assert set(scene.objects) == objects and scene.world is None
    studio = bpy.data.scenes[f"{head.name} Turntable"]
    bpy.context.window.scene = studio
    front, right, _, left = (h.read_picture(path) for path in sorted(tmp_path.iterdir()))
    places, marks = h.posed(head), h.landmark_vertices(result)
    vertices = h.skin_between(head, result, (36, 48), (45, 54), (27, 28))
    columns, rows = h.project(places[vertices], studio.camera, (96, 96)).astype(int).T
    texture = h.pixels(h.base_colour(head))[h.texels(head, vertices, 512)]
    np.testing.assert_allclose(front[rows, columns].mean(0), texture.mean(0), atol=0.08)
    outlines = [np.abs(view - view[0, 0]).max(-1) > 0.08 for view in (right, left, left[:, ::-1])]
    assert (outlines[0] != outlines[2]).sum() < (outlines[0] != outlines[1]).sum() / 2
    studio.frame_set(2)
    assert h.project(places[marks[[h.NOSE_TIP]]], studio.camera, (96, 96))[0, 0] > 65
