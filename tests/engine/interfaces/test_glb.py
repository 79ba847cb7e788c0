"""head.glb under each preset, read by another library."""

from dataclasses import replace
from io import BytesIO

import numpy as np
import pygltflib
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from ostec import Settings
from ostec.export.transforms import compose_matrix, decompose_matrices
from ostec.geometry.camera import Camera
from ostec.geometry.mesh import TriangleMesh
from ostec.head.face_parts import EYELASHES_FILE
from ostec.head.layout import PARTS
from ostec.io.hair import Hair

DTYPES = {5120: np.int8, 5121: np.uint8, 5122: np.int16, 5123: np.uint16, 5126: np.float32}
WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}


class Glb:
    def __init__(self, data):
        self.byte_count, self.document = len(data), pygltflib.GLTF2.load_from_bytes(data)
        self.meshes = {mesh.name: mesh for mesh in self.document.meshes}

    def read_view(self, index, dtype):
        view = self.document.bufferViews[index]
        assert view.byteOffset % 4 == 0
        return np.frombuffer(self.document.binary_blob()[view.byteOffset : view.byteOffset + view.byteLength], dtype)

    def read(self, index):
        accessor = self.document.accessors[index]
        dtype, width = DTYPES[accessor.componentType], WIDTHS[accessor.type]
        if sparse := accessor.sparse:
            values, rows = (
                np.zeros((accessor.count, width), dtype),
                self.read_view(sparse.indices.bufferView, np.uint16),
            )
            values[rows] = self.read_view(sparse.values.bufferView, dtype).reshape(-1, width)
        else:
            values = self.read_view(accessor.bufferView, dtype).reshape(-1, width)
        if accessor.min:
            assert (accessor.min, accessor.max) == (values.min(0).tolist(), values.max(0).tolist())
        return values / np.float32(np.iinfo(dtype).max) if accessor.normalized else values

    def read_corners(self, primitive, accessor_index):
        return self.read(accessor_index)[self.read(primitive.indices).reshape(-1, 3)]

    def read_file(self, texture):
        image = self.document.images[self.document.textures[texture.index].source]
        return self.read_view(image.bufferView, np.uint8).tobytes()

    def sample_texture(self, texture, uvs):
        pixels = np.asarray(Image.open(BytesIO(self.read_file(texture))))
        columns, rows = (uvs * pixels.shape[1::-1]).astype(int).T
        return pixels[rows, columns]

    def count_triangles(self, name):
        return sum(self.document.accessors[one.indices].count // 3 for one in self.meshes[name].primitives)

    def pose_triangles(self, name, *keys):
        mesh, triangles = self.meshes[name], []
        for one in mesh.primitives:
            targets = [one.targets[mesh.extras["targetNames"].index(key)]["POSITION"] for key in keys]
            triangles.append(sum(self.read_corners(one, index) for index in (one.attributes.POSITION, *targets)))
        return np.concatenate(triangles)


def make_beard(rig):
    """1,250 cards of 12 triangles, a third of them on the chin, whose offsets make a file largest."""
    random, regions = np.random.default_rng(0), rig.model.arrays.regions
    chin = np.flatnonzero((regions["face"] > 0.5) & (rig.neutral[:, 1] < -0.04))
    roots = np.append(random.choice(chin, 400), random.choice(np.flatnonzero(regions["scalp"]), 850))
    rows, sides = np.indices((7, 2)).reshape(2, -1)
    vertices = rig.neutral[roots, None] + 0.005 * np.column_stack([sides, -rows, np.sin(rows)])
    quads = (14 * np.arange(1250)[:, None] + 2 * np.arange(6)).reshape(-1, 1) + np.array([0, 2, 3, 1])
    points = vertices[:, ::2].astype(np.float32)
    strands = points, points, np.zeros(points.shape, np.uint8), np.ones(1250), roots
    normals, uvs = np.tile([0.0, 0, 1], (17_500, 1)), np.tile(np.column_stack([sides, rows / 6]), (1250, 1))
    cards = (
        *(x.astype(np.float32) for x in (vertices.reshape(-1, 3), normals, uvs)),
        quads,
        np.arange(1250).repeat(14),
        np.tile(rows / 6, 1250),
    )
    # Noise stands for the 700 kB that the textures of a real head add.
    atlas = random.integers(0, 256, (256, 768, 4), np.uint8)
    return Hair(*strands, *cards, atlas, np.full((8, 8, 3), 128, np.uint8))


def encode_preset(result, preset):
    eyelashes = np.asarray(Image.open(EYELASHES_FILE))
    textures = {**result.textures, "face_normal": np.full((64, 64, 3), (128, 128, 255), np.uint8)}
    completion = replace(result.completion, textures=textures, hair=make_beard(result.fit.rig), eyelashes=eyelashes)
    return Glb(replace(result, completion=completion, settings=Settings(preset=preset)).files()["head.glb"])


@pytest.fixture(scope="module")
def full(files):
    return Glb(files["head.glb"])


@pytest.fixture(scope="module")
def game(result):
    return encode_preset(result, "game")


@pytest.fixture(scope="module")
def web(result):
    return encode_preset(result, "web")


def test_full_holds_the_neutral_head_its_keys_and_the_same_pngs(result, files, full):
    rig, mesh, topology = result.fit.rig, full.meshes["Head"], result.fit.rig.model.topology
    assert mesh.extras["targetNames"] == list(rig.key_names) and not any(mesh.weights)
    for part, primitive in enumerate(mesh.primitives):
        triangles = topology.triangles[topology.triangle_parts == part]
        assert_array_equal(full.read_corners(primitive, primitive.attributes.POSITION), rig.neutral[triangles])
        u, v = full.read_corners(primitive, primitive.attributes.TEXCOORD_0).T
        assert_allclose(
            np.stack([u + part, 1 - v]).T, topology.triangle_uvs[topology.triangle_parts == part], atol=2e-5
        )
        for target, key in zip(primitive.targets, rig.all_keys, strict=True):
            assert_array_equal(full.read_corners(primitive, target["POSITION"]), key[triangles])
        texture = full.document.materials[primitive.material].pbrMetallicRoughness.baseColorTexture
        assert full.read_file(texture) == files[f"{PARTS[part]}_color.png"]


def test_full_has_tangents_for_its_normal_maps_and_normals_for_its_keys(result, full):
    rig, face = result.fit.rig, full.meshes["Head"].primitives[0]
    normals, tangents = full.read(face.attributes.NORMAL), full.read(face.attributes.TANGENT)
    assert_allclose(np.linalg.norm(tangents[:, :3], axis=1), 1, atol=1e-4)
    assert_allclose((tangents[:, :3] * normals).sum(1), 0, atol=1e-4)
    frontal, bitangents = normals[:, 2] > 0.9, np.cross(normals, tangents[:, :3]) * tangents[:, 3:]
    assert np.median(tangents[frontal, 0]) > 0.9 and np.median(bitangents[frontal, 1]) > 0.9

    jaw, topology = rig.key_names.index("jawOpen"), rig.model.topology
    morphed = sum(full.read_corners(face, index) for index in (face.attributes.NORMAL, face.targets[jaw]["NORMAL"]))
    expected = rig.model.mesh.compute_normals(torch.from_numpy(rig.neutral + rig.keys[jaw])).numpy()
    errors = np.linalg.norm(morphed - expected[topology.triangles[topology.triangle_parts == 0]], axis=2)
    assert np.quantile(errors, 0.999) < 0.025


def test_game_has_three_levels_with_every_key_and_shows_the_first(result, game):
    for role, limits in (("Head", (20_000, 10_000, 5_000)), ("Hair", (12_000, 6_000, 3_000))):
        names = [f"{role}_LOD{index}" for index in range(3)]
        assert all(limit - 20 < game.count_triangles(name) <= limit for name, limit in zip(names, limits, strict=True))
        assert all(game.meshes[name].extras["targetNames"] == list(result.fit.rig.key_names) for name in names)
    nodes = game.document.nodes
    shown = {nodes[index].name: nodes[index] for index in game.document.scenes[0].nodes}
    assert list(shown) == ["Rig", "Head_LOD0", "Hair_LOD0", "Eyelashes", "Tear Line"]
    assert [nodes[index].name for index in shown["Head_LOD0"].extensions["MSFT_lod"]["ids"]] == [
        "Head_LOD1",
        "Head_LOD2",
    ]


def test_baked_normals_bring_the_lowest_level_nearer_to_the_full_head(full, game):
    dense, sparse = full.meshes["Head"].primitives[0], game.meshes["Head_LOD2"].primitives[0]
    uvs, normals, tangents = (
        game.read_corners(sparse, getattr(sparse.attributes, name)).mean(1)
        for name in ("TEXCOORD_0", "NORMAL", "TANGENT")
    )
    nearest = KDTree(full.read_corners(dense, dense.attributes.TEXCOORD_0).mean(1)).query(uvs)[1]
    expected = full.read_corners(dense, dense.attributes.NORMAL).mean(1)[nearest]
    x, y, z = (game.sample_texture(game.document.materials[sparse.material].normalTexture, uvs) / 127.5 - 1).T[
        ..., None
    ]
    baked = x * tangents[:, :3] + y * np.cross(normals, tangents[:, :3]) * tangents[:, 3:] + z * normals
    plain_error, baked_error = (np.median(np.linalg.norm(np.cross(one, expected), axis=1)) for one in (normals, baked))
    assert baked_error < 0.7 * plain_error


def measure_exposure(triangles, interior):
    """The square millimeters of the vertices `interior` that three cameras see."""
    is_interior = torch.from_numpy(KDTree(interior).query(triangles[:, 0], distance_upper_bound=2e-4)[0] < 1)
    vertices = torch.from_numpy(triangles.reshape(-1, 3))
    mesh = TriangleMesh(torch.arange(len(vertices)).view(-1, 3), None, None, len(vertices))
    cameras = (
        Camera.from_orbit(*angles, np.array([0, 0, 0.1]), 0.16, 320) for angles in ((0, 0), (30, 10), (-30, -10))
    )
    fragments = [mesh.rasterize(vertices, camera) for camera in cameras]
    return sum(int((is_interior[one.face_index] & one.covered).sum()) for one in fragments) / 4


@pytest.mark.parametrize("name", ["Head", "Head_LOD0", "Head_LOD1", "Head_LOD2"])
def test_lids_and_lips_close_at_every_level(result, full, game, web, name):
    rig, blinks, glb = result.fit.rig, ("eyeBlinkLeft", "eyeBlinkRight"), web if name == "Head" else game
    regions = rig.model.arrays.regions
    interior = rig.neutral[sum(regions[part] for part in PARTS[2:]) > 0]
    assert measure_exposure(glb.pose_triangles(name), interior) > 500
    expected = measure_exposure(full.pose_triangles("Head", *blinks), interior)
    assert measure_exposure(glb.pose_triangles(name, *blinks), interior) <= expected + 3


def test_web_keeps_its_limits_with_a_full_beard_and_its_colors_in_the_atlas(full, web):
    assert web.byte_count <= 4_000_000 and sum(map(web.count_triangles, web.meshes)) <= 20_000
    assert {name: len(mesh.primitives) for name, mesh in web.meshes.items()} == {"Head": 1, "Hair": 1, "Eyelashes": 1}
    assert (web.pose_triangles("Hair") - web.pose_triangles("Hair", "jawOpen"))[..., 1].max() > 0.02

    def read_colors(glb, primitive):
        texture = glb.document.materials[primitive.material].pbrMetallicRoughness.baseColorTexture
        return glb.sample_texture(texture, glb.read(primitive.attributes.TEXCOORD_0)).astype(int)

    (merged,) = web.meshes["Head"].primitives
    for primitive in full.meshes["Head"].primitives:
        distances, nearest = KDTree(full.read(primitive.attributes.POSITION)).query(
            web.read(merged.attributes.POSITION)
        )
        errors = (read_colors(web, merged) - read_colors(full, primitive)[nearest])[distances == 0]
        assert np.median(np.abs(errors)) <= 4


def test_matrices_decompose_as_scipy_rotations():
    rotations = Rotation.concatenate([Rotation.random(20, 0), Rotation.from_euler("x", [[180]], degrees=True)])
    for rotation, scale in zip(rotations, np.resize([[1, 2, 3], [-2, -1, -4]], (21, 3)), strict=True):
        matrix = np.vstack([np.column_stack([rotation.as_matrix() * scale, [1, 2, 3]]), [0, 0, 0, 1]])
        parts = decompose_matrices(matrix)
        assert abs(parts[1] @ rotation.as_quat()) == pytest.approx(1)
        assert_allclose(compose_matrix(*parts), matrix, atol=1e-12)
