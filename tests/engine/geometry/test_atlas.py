import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import spsolve

from ostec.geometry.camera import Camera, make_rotation
from ostec.geometry.crop import OrientedCrop
from ostec.geometry.laplacian import Laplacian, solve_screened_poisson
from ostec.geometry.mesh import convert_uv_to_pixels
from ostec.geometry.render import render_mesh
from ostec.geometry.visibility import compute_visibility
from ostec.head.layout import SKIN_VERTEX_COUNT
from ostec.ops.color import quantize_image
from ostec.ops.sampling import sample_image
from ostec.perception.segmentation import BACKGROUND, OCCLUDER, SKIN, CropMaps, SegmentedImage
from ostec.texture.unwrap import PosedView, compute_segmentation_validity, unwrap_view

SIZE = 256
WHOLE_PHOTO = OrientedCrop(np.array([300.0, 350.0]), 720)


@pytest.fixture(scope="module")
def atlas(model):
    return model.get_atlas(SIZE)


@pytest.fixture(scope="module")
def positions(model, atlas):
    return atlas.interpolate_vertex_attributes(model.mean)


@pytest.fixture(scope="module")
def on_skin(model, atlas):
    return ((atlas.on_island > 0) & (model.get_map("skin", SIZE) > 0.999))[0, 0]


@pytest.fixture(scope="module")
def waves(positions):
    """Each channel is a wave along one axis of the head, in which a millimeter is up to 13 levels."""
    return 0.5 + 0.4 * (positions * (2 * np.pi / 0.05) + 1).sin()


def unwrap_render(model, texture, yaw, *classes):
    """Return the unwrapped render of `texture` and its visibility. `classes` are the segmentation's columns."""
    camera = Camera(make_rotation(yaw, 10, -15), np.array([0.01, -0.04, 0.7]), 1300.0, (280, 370), (600, 700))
    image = render_mesh(model.mesh, model.mean, camera, [*texture.chunk(2, 3), *[torch.zeros(1, 3, 4, 4)] * 4], 0, 0)
    stripes = torch.eye(4)[:, None, np.repeat(classes, 60)].expand(1, -1, 60 * len(classes), -1)
    zeros = CropMaps(WHOLE_PHOTO, torch.zeros(1, 1, 1, 1))
    segmented = SegmentedImage(quantize_image(image), CropMaps(WHOLE_PHOTO, stripes), zeros, zeros, zeros)
    unwrapped = unwrap_view(model, PosedView(segmented, compute_visibility(model.mesh, model.mean, camera)), SIZE)
    return unwrapped, (unwrapped.view_cosine * compute_segmentation_validity(model, unwrapped))[0, 0]


def test_a_triangles_texel_holds_its_position_on_the_head(model, positions):
    on_face = model.mesh.parts == 0
    pixels = convert_uv_to_pixels(model.mesh.uvs[on_face].mean(1), SIZE)
    errors = sample_image(positions, pixels[None])[0, :, 0].T - model.mesh.gather_corners(model.mean)[on_face].mean(1)
    assert errors.norm(dim=1).median() < 0.0001  # a texel is about a millimeter


def test_averaging_per_vertex_inverts_interpolation(model, atlas, positions):
    averages = atlas.average_texels_per_vertex(positions, atlas.on_island)[0]
    assert (averages - model.mean).norm(dim=1)[atlas.vertex_texel_counts[:, 0] > 4].median() < 0.0005


def test_a_mirrored_texel_is_the_same_position_on_the_other_side(atlas, positions, on_skin):
    mirrored = atlas.mirror(positions) * torch.tensor([-1, 1, 1])[:, None, None]
    assert (mirrored - positions)[0].norm(dim=0)[on_skin].quantile(0.99) < 0.001


def test_padding_keeps_the_islands_and_fills_each_tile_from_its_own(atlas):
    tiles = torch.tensor([1.0, 2.0]).repeat_interleave(SIZE).expand_as(atlas.on_island)
    assert not atlas.on_island.all()
    assert_array_equal(atlas.pad_islands(tiles * atlas.on_island), tiles)


def test_the_screened_poisson_solve_extrapolates_without_overshoot_and_decays(model):
    laplacian, x = model.skin_laplacian, model.mean[:SKIN_VERTEX_COUNT, :1]
    is_known = x.abs() > 0.05
    field = solve_screened_poisson(laplacian, x.sign(), is_known.float(), 0.002, iteration_count=200)
    assert field.abs().max() < 1 + 1e-5
    assert_allclose(field[x.abs() > 0.07], x.sign()[x.abs() > 0.07], atol=0.01)
    assert np.corrcoef(field[~is_known].numpy(), x[~is_known].numpy())[0, 1] > 0.9
    decayed = solve_screened_poisson(laplacian, torch.ones_like(x), is_known.float(), 0.002, 0.005)
    assert decayed[model.landmarks_68[30]] < 0.01


def test_the_laplacian_of_a_right_triangle_has_hand_computed_weights():
    laplacian = Laplacian.from_triangles(torch.tensor([[0.0, 0, 0], [2, 0, 0], [0, 1, 0]]), torch.tensor([[0, 1, 2]]))
    # Each edge has half the cotangent of the opposite angle, and the right angle's 0 is clamped.
    assert_allclose(laplacian.adjacency @ torch.eye(3), [[0, 0.25, 1], [0.25, 0, 1e-3], [1, 1e-3, 0]], atol=1e-6)
    assert_allclose(laplacian.areas, 1 / 3, atol=1e-6)


@pytest.mark.parametrize(
    ("smoothing_length", "decay_length", "options", "tolerance"),
    [(0.003, 0.03, {}, 0.01), (0.04, 100, {"iteration_count": 200}, 0.002)],
    ids=["texture", "registration"],
)
def test_the_screened_poisson_solve_agrees_with_a_direct_solve(
    model, smoothing_length, decay_length, options, tolerance
):
    laplacian, points = model.skin_laplacian, model.mean[:SKIN_VERTEX_COUNT]
    values, weights = (40 * points).sin(), (points[:, 2:] > 0.05).float()
    actual = solve_screened_poisson(laplacian, values, weights, smoothing_length, decay_length, **options)

    matrix, areas = laplacian.adjacency, laplacian.areas.double().numpy()
    rows = np.append(matrix.row_starts.numpy(), len(matrix.values))
    adjacency = sparse.csr_array((matrix.values.double().numpy(), matrix.columns.numpy(), rows))
    data_weights = areas * weights.numpy() / smoothing_length**2
    system = sparse.diags_array(adjacency.sum(1) + (data_weights + areas / decay_length**2)[:, 0]) - adjacency
    expected = spsolve(system.tocsc(), data_weights * values.numpy())
    assert np.abs(actual.numpy() - expected).mean() < tolerance * np.abs(expected).mean()


@pytest.mark.parametrize("yaw", [0, 40, -90])
def test_unwrapping_a_render_recovers_its_texture(model, positions, on_skin, waves, yaw):
    unwrapped, visibility = unwrap_render(model, waves, yaw, SKIN)
    observed = on_skin & (visibility > 0.3)
    errors = 255 * (unwrapped.color - waves)[0].abs().amax(0)[observed]
    assert observed.sum() > 0.2 * on_skin.sum()
    assert errors.median() < 1.5  # an offset of half a pixel gives 3
    assert errors.quantile(0.99) < 13
    behind = torch.tensordot(torch.tensor(make_rotation(yaw, 10, 0)[2]).float(), positions[0], 1) > 0.06
    assert not visibility[behind & (positions[0, 1] > -0.03)].any()
    assert not visibility[model.get_map("mouth_socket", SIZE)[0, 0] > 0.99].any()


def test_only_texels_that_are_segmented_as_skin_are_valid(model, waves):
    unwrapped, visibility = unwrap_render(model, waves, 0, BACKGROUND, BACKGROUND, SKIN, OCCLUDER, OCCLUDER)
    x = unwrapped.pixels[..., 0][visibility > 0]
    assert (x.min().item(), x.max().item()) == pytest.approx((228, 372), abs=3)
