"""A stub engine encodes each texel's position on the head as its color, so a bake can be checked against geometry."""

from dataclasses import replace
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from ostec.completion.complete import CompletionResult
from ostec.errors import OstecError
from ostec.fitting.fit import FitResult
from ostec.fitting.solver import ViewParameters
from ostec.geometry.camera import Camera, make_rotation
from ostec.geometry.topology import Topology
from ostec.head.layout import PARTS, SKIN_VERTEX_COUNT
from ostec.head.model import load_head_model
from ostec.head.rig import Rig
from ostec.ops.color import upload_image
from ostec.perception.photo import AnnotatedImage, Photo
from ostec.pipeline.scene import Scene, ScenePhoto, complete_scene
from ostec.settings import Settings
from ostec.transfer.baking import transfer_textures
from ostec.transfer.closest import TriangleBvh
from ostec.transfer.regeneration import Regeneration
from ostec.transfer.similarity import Similarity
from ostec.transfer.surface import find_nearest_covered
from ostec.transfer.uv_mesh import UvMesh

MODEL = load_head_model()
MEAN, TOPOLOGY = MODEL.arrays.mean, MODEL.topology
MEAN_MESH = UvMesh.from_topology(TOPOLOGY, MEAN)
CAMERA = Camera.from_orbit(20, 5, np.zeros(3), 0.4, 256)
VIEWS = tuple(Camera.from_orbit(yaw, 0, np.zeros(3), 0.4, 256) for yaw in (0, -60, 60))
SOURCE = AnnotatedImage(Photo(np.zeros((256, 256, 3), np.uint8)))
TRANSFORM = Similarity(40.0, make_rotation(70, 20, 10), np.array([3.0, -2.0, 9.0]))
METERS_PER_LEVEL = 0.0016  # of color
SIZE = 256
FOREIGN_MASK = (np.arange(len(MEAN)) < SKIN_VERTEX_COUNT) & (MEAN[:, 1] > -0.11)


class StubEngine:
    fit_count = segmentation_count = 0

    def get_models(self, settings):
        return SimpleNamespace(head=MODEL, host_head=MODEL, perception=None)

    def segment_image(self, *arguments):
        self.segmentation_count += 1

    def fit_head(self, sources, settings, timer):
        self.fit_count += 1
        rig, view = Rig(MODEL, MODEL.mean, MODEL.blendshapes), ViewParameters.from_camera(MODEL, CAMERA)
        return FitResult(torch.zeros(100), rig, [view], [SimpleNamespace(image=self.segment_image())])

    def complete_head(self, views, settings, timer, cameras):
        buffer = views[0].buffer
        self.vertices, self.camera = buffer.vertices.numpy(), buffer.camera
        mesh, maps = replace(MEAN_MESH, vertices=self.vertices), {}
        for part, slot in zip(PARTS, mesh.slots, strict=True):
            texels = mesh.rasterize_slot(slot, (SIZE, SIZE))
            positions = texels.interpolate(mesh.corners).reshape(-1, 3)[find_nearest_covered(texels.covered)]
            maps[f"{part}_color"] = (positions / METERS_PER_LEVEL + 128).round().clip(0, 255).astype(np.uint8)
            if part in ("face", "head"):
                maps[f"{part}_seen"] = np.uint8(255) * (positions[..., 2] > 0.09)
        uploaded = {name: upload_image(pixels, MODEL.device) for name, pixels in maps.items()}
        return CompletionResult(uploaded, cameras or VIEWS, (), {}, ()), None


def run_scene(topology, vertices, camera=CAMERA, **options):
    engine, scene = StubEngine(), Scene(topology, [ScenePhoto(SOURCE, camera, vertices)], **options)
    with patch("ostec.pipeline.scene.segment_posed_image", engine.segment_image):
        result = complete_scene(engine, scene, Settings(size=SIZE))
    assert engine.segmentation_count == 1
    return engine, replace(result, textures=dict(result.textures))


def measure_position_errors(topology, vertices, textures):
    """Return the millimeters between each texel's position on the mesh and the one that its color encodes."""
    mesh, errors = UvMesh.from_topology(topology, vertices), []
    for slot in mesh.slots:
        texels = mesh.rasterize_slot(slot, (SIZE, SIZE))
        decoded = (textures[slot]["color"] - 128.0) * METERS_PER_LEVEL
        errors.append(np.linalg.norm(decoded - texels.interpolate(mesh.corners), axis=2)[texels.covered])
    return 1000 * np.concatenate(errors)


def crop_mesh(topology, vertex_mask, vertices):
    """Return the polygons whose vertices all lie in `vertex_mask`, with the vertices renumbered."""
    starts = topology.polygon_sizes.cumsum() - topology.polygon_sizes
    polygons = np.logical_and.reduceat(vertex_mask[topology.corner_vertices], starts)
    corners = polygons.repeat(topology.polygon_sizes)
    used, indices = np.unique(topology.corner_vertices[corners], return_inverse=True)
    sizes, parts = topology.polygon_sizes[polygons], topology.polygon_parts[polygons]
    return Topology(sizes, parts, indices, topology.corner_uvs[corners]), vertices[used]


def sculpt_nose():
    nose = np.exp(-np.sum((MEAN - MEAN[MODEL.arrays.landmarks_68[30]]) ** 2, 1) / 0.015**2)
    return MEAN + nose[:, None] * np.float32([0.004, 0, 0.02])


def repack_uvs():
    """All six parts in one material, transposed and scaled into two UDIM tiles."""
    parts = TOPOLOGY.polygon_parts.repeat(TOPOLOGY.polygon_sizes).astype(int)
    corners = np.array([(0, 1), (1, 0), (1.5, 0), (1, 0.5), (1.5, 0.5), (1.75, 0.5)])[parts]
    scales = np.array([1, 0.5, 0.5, 0.5, 0.25, 0.25])[parts, None]
    uvs = (TOPOLOGY.corner_uvs % 1)[:, ::-1] * scales + corners
    return replace(TOPOLOGY, polygon_parts=TOPOLOGY.polygon_parts * 0, corner_uvs=uvs)


@cache
def make_foreign_mesh():
    """Another person's skin with a lower mouth, cropped at the neck, with UVs and vertex indices of its own."""
    shape = MODEL.compute_neutral(torch.from_numpy(np.random.default_rng(3).normal(size=100) * 0.7).float()).numpy()
    shape[:, 1] -= 0.006 * np.exp(-(np.sum((MEAN - MEAN[MODEL.arrays.landmarks_68[66]]) ** 2, 1) ** 2) / 0.04**4)
    return crop_mesh(repack_uvs(), FOREIGN_MASK, shape)


def test_our_sculpted_head_passes_straight_through():
    engine, result = run_scene(TOPOLOGY, sculpt_nose())
    assert_array_equal(engine.vertices, sculpt_nose())
    assert_array_equal(engine.camera.translation, CAMERA.translation)
    assert list(result.textures) == [(part, 1001 + part) for part in range(6)]
    assert not engine.fit_count and not result.warnings


def test_our_head_unwrapped_again_is_baked_across():
    _, result = run_scene(repack_uvs(), sculpt_nose())
    assert list(result.textures) == [(0, 1002), (0, 1011)] and "seen" in result.textures[0, 1002]
    assert np.quantile(measure_position_errors(repack_uvs(), sculpt_nose(), result.textures), 0.99) < 2


def test_our_head_moved_and_scaled_is_transformed_back_with_its_cameras():
    camera, *views = map(TRANSFORM.transform_camera, (CAMERA, *VIEWS))
    engine, result = run_scene(TOPOLOGY, TRANSFORM.transform_points(MEAN), camera, views=views)
    assert_allclose(engine.vertices, MEAN, atol=1e-5)
    assert_allclose(engine.camera.project(MEAN)[0], CAMERA.project(MEAN)[0], atol=0.01)
    assert_allclose(result.views[1].position, views[1].position, atol=1e-3)


def test_our_head_under_a_mirrored_scale():
    vertices = sculpt_nose() * np.float32([-1, 1, 1])
    engine, result = run_scene(TOPOLOGY, vertices)
    assert not UvMesh.from_topology(TOPOLOGY, engine.vertices).mirrored
    assert np.quantile(measure_position_errors(TOPOLOGY, vertices, result.textures), 0.99) < 2


def test_our_head_cropped_and_triangulated_is_recognized_by_its_uvs():
    cropped, vertices = crop_mesh(TOPOLOGY, MEAN[:, 1] > -0.11, sculpt_nose())
    triangulated = Topology(
        np.full(len(cropped.triangles), 3),
        cropped.triangle_parts,
        cropped.triangles.ravel(),
        cropped.triangle_uvs.reshape(-1, 2),
    )
    engine, result = run_scene(triangulated, vertices)
    above = MEAN[:, 1] > -0.1
    assert_allclose(engine.vertices[above], sculpt_nose()[above], atol=2e-4)
    assert not engine.fit_count
    assert np.quantile(measure_position_errors(triangulated, vertices, result.textures), 0.99) < 2


@pytest.mark.parametrize("transform", [Similarity(), TRANSFORM], ids=["in place", "transformed"])
def test_a_foreign_mesh_is_registered(transform):
    topology, vertices = make_foreign_mesh()
    with patch("ostec.pipeline.scene.transfer_textures", wraps=transfer_textures) as bake:
        engine, result = run_scene(topology, transform.transform_points(vertices), transform.transform_camera(CAMERA))
    # The engine works on the fitted head, and the mesh is scaled about the camera to that head's size.
    assert engine.fit_count == 1 and np.linalg.norm(CAMERA.position - engine.camera.position) < 0.001
    registered, _, target = bake.call_args.args[:3]
    assert np.quantile(TriangleBvh(registered.corners).find_closest(target.vertices[None]).depth, 0.98) < 0.002
    for name in ("lips", "eyelids", "brows"):  # each takes the texture of the same region of the model
        region = crop_mesh(repack_uvs(), FOREIGN_MASK & (MODEL.arrays.regions[name] > 0.5), engine.vertices)
        assert measure_position_errors(*region, result.textures).mean() < 2.5, name
    cosines = np.sum(registered.normals * MEAN_MESH.normals, 2)
    assert (cosines < 0).mean() < 0.005  # a few in the folds of the ears and lips


def test_a_mesh_that_is_not_lined_up_is_refused():
    topology, vertices = make_foreign_mesh()
    with pytest.raises(OstecError, match="not lined up"):
        run_scene(topology, vertices + np.float32([0.15, 0, 0]))


@pytest.fixture(scope="module")
def black_textures():
    return {slot: {"color": np.zeros((300, 300, 3), np.uint8)} for slot in MEAN_MESH.slots}


def compute_texel_positions(slot):
    texels = MEAN_MESH.rasterize_slot(slot, (300, 300))
    return texels.interpolate(MEAN_MESH.corners), texels.covered


def test_a_region_is_regenerated_with_a_feathered_edge_and_the_rest_kept(black_textures):
    cheek = MEAN[np.linalg.norm(MEAN[:SKIN_VERTEX_COUNT] - [0.06, 0.0, 0.09], axis=1).argmin()]
    weights = (np.linalg.norm(MEAN - cheek, axis=1) < 0.02) & (np.arange(len(MEAN)) < SKIN_VERTEX_COUNT)
    _, result = run_scene(TOPOLOGY, MEAN, regeneration=Regeneration(black_textures, weights=weights.astype(np.float32)))
    ((slot, maps),) = result.textures.items()
    positions, covered = compute_texel_positions(slot)
    alpha = (maps["color"][..., 0] / (positions[..., 0] / METERS_PER_LEVEL + 128))[covered]
    distance = np.linalg.norm(positions - cheek, axis=2)[covered]
    assert list(maps) == ["color"] and not alpha[distance > 0.027].any()
    assert alpha[distance < 0.01].min() > 0.98 and np.mean((alpha[alpha > 0] > 0.2) & (alpha[alpha > 0] < 0.8)) > 0.1


def test_a_view_is_regenerated_only_where_it_faces_best_and_the_photo_did_not_see(black_textures):
    _, result = run_scene(TOPOLOGY, MEAN, views=VIEWS, regeneration=Regeneration(black_textures, view=1))
    assert list(result.textures) == [(0, 1001), (1, 1002)]
    positions, covered = compute_texel_positions(slot := next(iter(result.textures)))
    x, _, z = positions[covered & result.textures[slot]["color"].any(2)].T
    assert np.mean(x * VIEWS[1].position[0] > 0) > 0.95 and len(x) > 5000 and z.max() < 0.093


@pytest.mark.parametrize("selection", [{"view": 3}, {"weights": np.zeros(len(MEAN))}])
def test_an_empty_regeneration_is_refused(black_textures, selection):
    with pytest.raises(OstecError) as raised:
        run_scene(TOPOLOGY, MEAN, views=VIEWS, regeneration=Regeneration(black_textures, **selection))
    assert raised.value.code == "nothing_to_redo"
