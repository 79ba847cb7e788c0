"""Texturing the scene as it is now, with the real engine."""

import bpy
import numpy as np
import pytest
from mathutils import Matrix

from tests.blender import helpers as h

GREEN = np.array([0.0, 1.0, 0.0])


def turn_uvs_upside_down(head):
    uvs = h.array(head.data.uv_layers.active.data, "uv", 2)
    head.data.uv_layers.active = head.data.uv_layers.new(name="Again")
    head.data.uv_layers.active.data.foreach_set("uv", np.stack([6 - uvs[:, 0], 1 - uvs[:, 1]], 1).ravel())


def own_mesh(head):
    """The head's skin with other vertices, UVs, origin and scale, and a material of the artist's."""
    bpy.ops.object.duplicate()
    copy = bpy.context.object
    bpy.ops.object.convert(target="MESH")
    own = bpy.data.objects.new("Own", copy.data)
    bpy.data.objects.remove(copy)
    bpy.context.scene.collection.objects.link(own)
    h.activate(own)
    own.modifiers.new("Decimate", "DECIMATE").ratio = 0.3
    bpy.ops.object.convert(target="MESH")
    own.data.materials.clear()
    own.data.materials.append(bpy.data.materials.new("Theirs"))
    uvs = h.array(own.data.uv_layers.active.data, "uv", 2)
    tile = np.floor(uvs[:, :1])
    own.data.uv_layers.active.data.foreach_set(
        "uv", np.hstack([uvs[:, 1:] + tile % 3, uvs[:, :1] % 1 + tile // 3]).ravel()
    )
    own.data.vertices.foreach_set("co", ((h.array(own.data.vertices, "co", 3) - [0, 0, 1]) * [-10, 10, 10]).ravel())
    own.location, own.scale = (0, 0, 1), (-0.1, 0.1, 0.1)
    own.data.flip_normals()
    h.activate(head)
    return own


def push_nose_onto_green_spot(head, result):
    """The nose is sculpted sideways, onto a spot that is drawn on the photo."""
    shot, nose = head.ostec.shots[0], h.weights(head, "nose")
    tip = h.landmark_vertices(result)[h.NOSE_TIP]
    for key in head.data.shape_keys.key_blocks:
        key.data.foreach_set("co", (h.array(key.data, "co", 3) + nose[:, None] * [0.02, -0.01, 0]).astype("f").ravel())
    head.data.update()
    x, y = h.project(h.posed(head)[[tip]], shot.camera, tuple(shot.size))[0].astype(int)
    assert x - h.summary_of(result)["landmarks_68"][h.NOSE_TIP][0] > 40
    photo = h.pixels(shot.photo).copy()
    photo[y - 12 : y + 12, x - 12 : x + 12] = GREEN
    h.fill(shot.photo, photo)
    bpy.ops.ostec.paint_mask(position=(x, y), radius=30, mode="INCLUDE")


def test_a_changed_uv_map_gives_the_same_render(head):
    before = [h.render(head, yaw) for yaw in (0, 100)]
    turn_uvs_upside_down(head)
    h.remove_views(head)
    bpy.ops.ostec.show(expression=False, neck=False)  # the photo's pose is used all the same
    bpy.ops.ostec.complete_texture(**h.QUICK)
    assert not any(key.value for key in head.data.shape_keys.key_blocks[1:])
    bpy.ops.ostec.show(expression=True, neck=True)
    head.data.uv_layers.remove(head.data.uv_layers["UVMap"])
    assert max(h.difference(picture, h.render(head, yaw)) for picture, yaw in zip(before, (0, 100), strict=True)) < 2.5


def test_a_sculpt_a_mask_and_a_moved_view_camera_each_change_their_part_of_the_texture(head, result):
    shot, tip, positions = head.ostec.shots[0], h.landmark_vertices(result)[h.NOSE_TIP], h.posed(head)
    cheeks, size = h.skin_between(head, result, (36, 48), (45, 54)), h.SMALL["size"]
    assert h.seen_map(head)[h.texels(head, cheeks, 512)].tolist() == [1, 1]
    for position in h.project(positions[cheeks[::-1]], shot.camera, tuple(shot.size)):
        bpy.ops.ostec.paint_mask(position=position, radius=40)
    bpy.ops.ostec.paint_mask(position=position, radius=45, mode="ERASE")
    push_nose_onto_green_spot(head, result)
    h.remove_views(head)
    bpy.ops.ostec.add_view(yaw=50)
    bpy.ops.ostec.complete_texture(**h.SMALL)
    texture, (view,) = h.pixels(h.base_colour(head)).copy(), head.ostec.views.objects
    red, green, _ = texture[h.texels(head, [tip], size)][0]
    assert green > red + 0.4, "the nose takes the pixels that it now covers"
    assert h.seen_map(head)[h.texels(head, cheeks, size)].tolist() == [1, 0], "a masked cheek is not seen"
    assert h.project(positions[[tip]], view, (256, 256))[0, 0] > 150

    view.matrix_world = Matrix.Rotation(np.radians(100), 4, "Z") @ view.matrix_world
    bpy.ops.ostec.complete_texture(**h.SMALL)
    change, seen = np.abs(texture - h.pixels(h.base_colour(head))).mean(-1), h.seen_map(head) == 1
    assert change[~seen].mean() > 1 / 255 > np.median(change[seen]), "a view changes only what is invented"


def test_a_fitted_head_with_two_photos_gets_views_and_a_frontal_picture(result, tmp_path):
    covered = h.read_picture(h.PHOTO)[::2, ::2]
    bpy.ops.ostec.fit(filepath=str(h.write_picture(covered, tmp_path / "first.png")))
    head = bpy.context.object
    bpy.ops.ostec.paint_mask(position=(100, 256), radius=140)
    bpy.ops.ostec.add_photo(filepath=str(h.PHOTO))
    with pytest.raises(RuntimeError, match="Press Refit"):
        bpy.ops.ostec.complete_texture()
    bpy.ops.ostec.refit()
    bpy.ops.ostec.complete_texture(frontalize=True, **h.SMALL)
    assert h.seen_map(head)[:, :100].mean() > 0.7 * h.read_picture(result / "face_seen.png")[:, :200].mean()
    assert len(head.ostec.views.objects) == len(h.summary_of(result)["views"])
    assert bpy.context.scene.ostec.frontal.packed_file and h.pixels(bpy.context.scene.ostec.frontal).std() > 0.05
    bpy.ops.ostec.remove_photo()
    assert [shot.name for shot in head.ostec.shots] == ["first.png"]


def test_frontalize_keeps_only_the_picture(head):
    h.remove_views(head)
    before = h.inventory()
    bpy.ops.ostec.frontalize(**h.SMALL)
    frontal = bpy.context.scene.ostec.frontal
    assert h.inventory() == {**before, "images": sorted([*before["images"], frontal.name])}
    assert frontal.size[0] >= 256 and h.pixels(frontal).std() > 0.05


def test_turned_pictures_of_a_photo_are_packed_without_a_head():
    bpy.ops.ostec.frontalize(filepath=str(h.PHOTO), turn=True, **h.SMALL)
    left, right = (bpy.data.images[f"portrait turned_{yaw}"] for yaw in (-30, 30))
    assert not bpy.data.objects and left.packed_file and np.abs(h.pixels(left) - h.pixels(right)).mean() > 0.03


def test_an_own_mesh_is_textured_from_the_photo(head):
    before, colour, own = h.render(head), h.base_colour(head), own_mesh(head)
    head.ostec.own_mesh = own
    h.remove_views(head)
    bpy.ops.ostec.complete_texture(**h.SMALL)
    assert h.difference(before, h.render(own)) < 6
    assert h.base_colour(head) == colour and bpy.data.materials["Theirs"].use_fake_user


def test_textures_and_paint_transfer_to_another_mesh(head):
    painted = h.pixels(h.base_colour(head)).copy()
    painted[200:260, 120:180] = GREEN
    h.fill(h.base_colour(head), painted)
    before, own = h.render(head), own_mesh(head)
    bpy.ops.ostec.transfer(target=own.name, size=512)
    after = h.render(own)
    assert h.difference(before, after) < 4
    assert (after[..., 1] > after[..., 0] + 0.4).sum() == pytest.approx(
        (before[..., 1] > before[..., 0] + 0.4).sum(), 0.2
    )


def test_udim_tiles_survive_saving_and_export(head, tmp_path):
    bpy.ops.ostec.show(neck=False)
    head.ostec.own_mesh = own_mesh(head)
    bpy.ops.ostec.transfer(size=256)
    assert [tile.number for tile in h.base_colour(head.ostec.own_mesh).tiles] == [1001, 1002, 1003, 1011, 1012, 1013]
    before = h.render(head, 120)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "udim.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "udim.blend"))
    assert h.difference(before, h.render(bpy.data.objects["Own"], 120)) < 4
    bpy.ops.ostec.export(filepath=str(tmp_path / "udim.glb"))
    bpy.ops.wm.read_homefile(use_empty=True)
    bpy.ops.import_scene.gltf(filepath=str(tmp_path / "udim.glb"))
    assert h.difference(before, h.render(bpy.data.objects["Own"], 120)) < 4


@pytest.mark.parametrize("what", ["region", "view"])
def test_a_redo_changes_its_part_and_keeps_the_artists_paint(head, result, what):
    for slot in (0, 1):
        h.fill(h.base_colour(head, slot), np.broadcast_to(GREEN, (512, 512, 3)))
    places = h.posed(head)
    ears = np.flatnonzero(h.weights(head, "ears") == 1)
    ears = np.intersect1d(ears, [v for p in head.data.polygons if p.material_index == 0 for v in p.vertices])
    left, right = ears[places[ears, 0] > 0], ears[places[ears, 0] < 0]
    if what == "region":
        bpy.ops.ostec.paint_region()
        with pytest.raises(RuntimeError, match="Nothing is painted"):
            bpy.ops.ostec.redo_region()
        head.vertex_groups["Redo"].add(left.tolist(), 1, "REPLACE")
        h.remove_views(head)
        bpy.ops.ostec.redo_region(**h.SMALL)
    else:
        h.activate(max(head.ostec.views.objects, key=lambda view: view.location.x))
        bpy.ops.ostec.redo_view(**h.SMALL)
    kept = (h.pixels(h.base_colour(head)) == GREEN).all(-1)
    assert kept[h.texels(head, right, 512)].all() and kept[h.texels(head, left, 512)].mean() < 0.7
    assert kept[h.texels(head, h.landmark_vertices(result)[[27]], 512)].all()


def test_a_mesh_without_uvs_gets_a_message(head):
    head.data.uv_layers.remove(head.data.uv_layers[0])
    before = h.inventory()
    with pytest.raises(RuntimeError, match="UV"):
        bpy.ops.ostec.complete_texture(**h.QUICK)
    assert h.inventory() == before
