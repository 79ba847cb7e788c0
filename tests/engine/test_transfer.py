from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ostec.errors import OstecError
from ostec.geometry.topology import Topology
from ostec.head.layout import SKIN_VERTEX_COUNT
from ostec.transfer.baking import normalize_meshes, transfer_textures
from ostec.transfer.closest import TriangleBvh
from ostec.transfer.slots import Slot
from ostec.transfer.surface import find_nearest_covered
from ostec.transfer.uv_mesh import UvMesh

SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)
FIRST = Slot(0, 1001)
IMAGE = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)


def make_polygons(uvs, outlines=None, materials=None, triangle_corners=None):
    """Flat polygons that face +Z, each with vertices of its own."""
    outlines = [SQUARE] * len(uvs) if outlines is None else outlines
    points = np.concatenate(outlines)
    sizes, parts = np.array([len(outline) for outline in outlines]), np.array(materials or [0] * len(uvs))
    topology = Topology(sizes, parts, np.arange(len(points)), np.concatenate(uvs))
    return UvMesh.from_topology(topology, np.column_stack([points, np.zeros(len(points))]), triangle_corners)


def bake_onto(target, maps=None, size=16, exact=False):
    return dict(transfer_textures(make_polygons([SQUARE]), {FIRST: maps or {"color": IMAGE}}, target, size, exact))


def test_closest_matches_a_dense_search():
    random = np.random.default_rng(1)
    corners = random.normal(size=(61, 1, 3)) + 0.4 * random.normal(size=(61, 3, 3))
    corners[0, 1], corners[1] = corners[0, 0], corners[1, 0]  # a line and a point
    points = 1.5 * random.normal(size=(1, 200, 3))
    grid = np.array([(a, b, 40 - a - b) for a in range(41) for b in range(41 - a)]) / 40
    dense = np.linalg.norm((grid @ corners).reshape(-1, 1, 3) - points, axis=2).min(0)
    found = TriangleBvh(corners).find_closest(points)
    assert_allclose(np.linalg.norm(found.interpolate(corners) - points, axis=2), found.depth, atol=1e-5)
    assert (found.depth[0] <= dense + 1e-5).all() and (found.depth[0] > dense - 0.03).all()


def test_closest_prefers_the_side_that_faces_the_same_way():
    up = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0.0]])
    bvh, point = TriangleBvh(np.stack([up, up[::-1] + np.array([0, 0, 0.003])])), np.array([[[0.2, 0.2, 0.002]]])
    assert bvh.find_closest(point).face_index == 1
    assert bvh.find_closest(point, np.array([[[0, 0, 1]]])).face_index == 0


@pytest.mark.parametrize("exact", [True, False])
def test_rotated_uvs_rotate_the_image_texel_for_texel(exact):
    baked = bake_onto(make_polygons([np.roll(SQUARE, -1, 0) + np.float32([2, 1])]), exact=exact)
    assert list(baked) == [Slot(0, 1013)]
    assert_array_equal(baked[0, 1013]["color"], np.rot90(IMAGE))


def test_an_island_across_two_tiles_is_split_and_read_back():
    wide = make_polygons([SQUARE * (2, 1)])
    halves = {Slot(0, 1001): {"color": IMAGE[:, :8]}, Slot(0, 1002): {"color": IMAGE[:, 8:]}}
    assert_array_equal(dict(transfer_textures(wide, halves, make_polygons([SQUARE]), 16))[FIRST]["color"], IMAGE)
    assert list(bake_onto(wide)) == list(halves)


def test_islands_are_padded_with_their_edge():
    color = bake_onto(make_polygons([SQUARE / 2 + 0.25]), size=32)[FIRST]["color"]
    assert_array_equal(color, np.pad(IMAGE, ((8, 8), (8, 8), (0, 0)), "edge"))


def test_an_island_smaller_than_a_texel_keeps_its_own_colour():
    target = make_polygons([SQUARE / 2, SQUARE / 1000 + 0.88], [SQUARE / 4, SQUARE / 16 + 0.9])
    baked = bake_onto(target, {"roughness": np.repeat(np.uint8([[10, 200]] * 2), 8, 1)})[FIRST]["roughness"]
    assert (baked[12, 3], baked[1, 14]) == (10, 200)


def test_a_much_finer_source_is_averaged():
    noise = np.random.default_rng(2).integers(0, 256, (256, 256), np.uint8)
    assert bake_onto(make_polygons([SQUARE]), {"roughness": noise})[FIRST]["roughness"].std() < 6


@pytest.mark.parametrize(
    ("uvs", "slope"),
    [(SQUARE, (40, 10)), (np.roll(SQUARE, -1, 0), (-10, 40)), (SQUARE * (-1, 1) + (1, 0), (-40, 10))],
    ids=["same", "u runs along -y", "u runs along -x"],
)
def test_normals_keep_their_direction_in_space(uvs, slope):
    normal = bake_onto(make_polygons([uvs]), {"normal": np.full((4, 4, 3), (168, 138, 248), np.uint8)})[FIRST]["normal"]
    assert_array_equal(np.unique(normal.reshape(-1, 3), axis=0), [[128 + slope[0], 128 + slope[1], 248]])


def test_materials_that_share_a_tile_get_a_texture_each():
    target = make_polygons([SQUARE, SQUARE], [SQUARE * (0.5, 1), SQUARE * (0.5, 1) + (0.5, 0)], [0, 3])
    ramp = np.tile(np.arange(0, 256, 16, np.uint8), (16, 1))
    baked = bake_onto(target, {"roughness": ramp})
    assert baked[0, 1001]["roughness"].max() < 128 < baked[3, 1001]["roughness"].mean()
    assert not target.check_uvs()


def test_a_concave_polygon_and_faces_without_area():
    notched = np.array([[1, 0], [1, 1], [0, 1], [0.75, 0.75]], np.float32)  # a fan would cover the notch
    degenerate = np.full((3, 2), 0.5, np.float32)
    target = make_polygons(
        [notched, degenerate], [notched, degenerate], triangle_corners=np.array([[0, 1, 3], [1, 2, 3], [4, 5, 6]])
    )
    covered = target.rasterize_slot(FIRST, (16, 16)).covered
    assert covered.mean() == pytest.approx(0.25, abs=0.02) and not target.check_uvs()
    assert_array_equal(bake_onto(target)[FIRST]["color"][covered], IMAGE[covered])


def test_stacked_islands_work_with_a_warning():
    (warning,) = make_polygons([SQUARE, SQUARE[::-1]]).check_uvs()
    assert "overlap on 100%" in warning


@pytest.mark.parametrize(
    ("uvs", "code"),
    [
        ([SQUARE * 0], "no_uvs"),
        ([SQUARE] * 5000, "overlapping_uvs"),
        ([SQUARE - 1], "bad_uvs"),
        ([SQUARE * (10, 100)], "too_many_tiles"),
    ],
)
def test_unusable_uvs_are_refused(uvs, code):
    with pytest.raises(OstecError) as raised:
        bake_onto(make_polygons(uvs), size=4096)
    assert raised.value.code == code


def test_meshes_that_lie_apart_are_refused():
    with pytest.raises(OstecError, match="not in the same place"):
        normalize_meshes(make_polygons([SQUARE]), make_polygons([SQUARE[:3]], [SQUARE[:3] + 5]))


SKIN, SOCKET, MOUTH, EYEBALL = 0, 80, 160, 240  # gray levels that label the source's surfaces
HEAD_SIZE = 256


def select_triangles(mesh, mask):
    """Return the masked triangles with vertices of their own, as an exporter that splits seams writes them."""
    topology, count = mesh.topology, mask.sum()
    uvs = topology.triangle_uvs[mask].reshape(-1, 2)
    split = Topology(np.full(count, 3), topology.polygon_parts[mask], np.arange(3 * count), uvs)
    return UvMesh.from_topology(split, mesh.corners[mask].reshape(-1, 3))


def label_surfaces(head):
    parts, is_inner = head.topology.polygon_parts, head.topology.triangles.max(1) >= SKIN_VERTEX_COUNT
    return np.select([parts >= 4, parts >= 2, is_inner], [EYEBALL, MOUTH, SOCKET], SKIN).astype(np.uint8)


def bake_head(head, target):
    """Bake `head`, whose color encodes its positions and whose roughness labels its surfaces, onto `target`.

    Returns each covered texel's triangle, position, label, and the position on `head` that it was read from.
    """
    labels, textures, columns = label_surfaces(head), {}, []
    for slot in head.slots:
        texels = head.rasterize_slot(slot, (HEAD_SIZE, HEAD_SIZE))
        nearest = find_nearest_covered(texels.covered)
        color = (texels.interpolate(head.corners).reshape(-1, 3)[nearest] * 1000 + (128, 128, 64)).round().clip(0, 255)
        textures[slot] = {"color": color.astype(np.uint8), "roughness": labels[texels.face_index.ravel()[nearest]]}
    for slot, maps in transfer_textures(head, textures, target, HEAD_SIZE):
        texels = target.rasterize_slot(slot, (HEAD_SIZE, HEAD_SIZE))
        origins = (maps["color"] - np.array([128, 128, 64])) / 1000
        fields = texels.face_index, texels.interpolate(target.corners), maps["roughness"], origins
        columns.append([field[texels.covered] for field in fields])
    return map(np.concatenate, zip(*columns, strict=True))


def displace_around(model, landmarks, offset, radius=0.03):
    """Return (V, 3) offsets that are `offset` at the mean of `landmarks` and fall off over `radius` meters."""
    mean = model.arrays.mean
    distances = np.linalg.norm(mean - mean[model.arrays.landmarks_68[landmarks]].mean(0), axis=1, keepdims=True)
    return np.exp(-((distances / radius) ** 4)) * np.float32(offset)


@pytest.fixture(scope="module")
def head(model):
    return UvMesh.from_topology(model.topology, model.arrays.mean)


@pytest.mark.parametrize("has_parts", [False, True], ids=["skin alone", "with eyeballs, mouth and a visor"])
def test_sunken_skin_takes_only_skin_and_inner_parts_keep_their_own(model, head, has_parts):
    offsets = sum(displace_around(model, indices, (0, 0, -0.008)) for indices in ([36, 39], [42, 45], [8, 57]))
    mask = (label_surfaces(head) == SKIN) | has_parts
    target = select_triangles(replace(head, vertices=head.vertices + offsets), mask)
    expected = label_surfaces(head)[mask]
    if has_parts:
        visor = np.float32([[-0.15, -0.1, 0.14], [0.15, -0.1, 0.14], [0, 0.25, 0.14]])
        topology = target.topology
        extra = [3], [6], len(target.vertices) + np.arange(3), SQUARE[:3] / 8
        fields = topology.polygon_sizes, topology.polygon_parts, topology.corner_vertices, topology.corner_uvs
        joined = Topology(*map(np.concatenate, zip(fields, extra, strict=True)))
        target, expected = UvMesh.from_topology(joined, np.vstack([target.vertices, visor])), np.append(expected, SKIN)
    triangles, _, labels, _ = bake_head(head, target)
    is_skin = expected[triangles] == SKIN
    assert labels[is_skin].max() <= SOCKET
    for label in np.unique(expected):  # the skin's hidden margin inside the lips and lids may take the socket's color
        assert np.mean(labels[expected[triangles] == label] == label) > 0.97


def test_an_eyeball_that_is_a_mesh_of_its_own_takes_the_eyeball_centered(head):
    offset = np.float32([0.003, 0, 0.004])
    eyeball = select_triangles(replace(head, vertices=head.vertices + offset), head.topology.polygon_parts == 4)
    _, positions, labels, origins = bake_head(head, eyeball)
    assert (labels == EYEBALL).all()
    assert np.linalg.norm(positions - offset - origins, axis=1).mean() < 0.001


def test_lips_lids_and_brows_follow_the_targets_own(model, head):
    offsets = displace_around(model, [48, 54], (0, -0.007, 0), 0.045)
    offsets += displace_around(model, [36, 39], (0, 0.004, 0), 0.04)
    triangles, _, _, origins = bake_head(head, replace(head, vertices=head.vertices + offsets))
    errors = np.linalg.norm(origins - head.corners[triangles].mean(1), axis=1)
    for name in ("lips", "eyelids", "brows"):
        in_region = model.arrays.regions[name][head.topology.triangles[triangles]].min(1) > 0.5
        assert np.quantile(errors[in_region], 0.9) < 0.0025, name


def test_a_body_beyond_the_sources_edge_takes_one_color_and_hair_above_it_does_not():
    ramp = np.tile(np.arange(0, 256, 16, np.uint8), (16, 1))
    source = make_polygons([SQUARE], [SQUARE * 0.3])
    target = make_polygons([SQUARE] * 2, [SQUARE * 0.3 - (0, 1), SQUARE * 0.1 + 0.1], [0, 1])
    target = replace(target, vertices=target.vertices + np.float32([0, 0, 0.05]))
    baked = dict(transfer_textures(source, {FIRST: {"roughness": ramp}}, target, 16))
    assert_allclose(baked[0, 1001]["roughness"], np.median(ramp), atol=1)
    assert np.ptp(baked[1, 1001]["roughness"]) > 70
