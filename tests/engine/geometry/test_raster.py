import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import Delaunay

from ostec.geometry.camera import Camera
from ostec.geometry.raster import interpolate_face_attributes, rasterize_compiled, rasterize_tensors
from ostec.geometry.topology import Topology

WEDGE = np.array([[[1.0, 1.0], [7.0, 1.0], [1.0, 4.0]]])


def convert_to_tensor(values):
    return torch.tensor(np.array(values), dtype=torch.float32)


@pytest.fixture(params=[rasterize_compiled, rasterize_tensors], ids=["compiled", "tensors"])
def rasterize(request):
    def run(corners, depths, size):
        depths = np.ones(corners.shape[:2]) if depths is None else depths
        return request.param(convert_to_tensor(corners), convert_to_tensor(depths), size)

    return run


def format_faces(fragments):
    return ["".join("." if index < 0 else str(index) for index in row) for row in fragments.face_index.tolist()]


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 1, 0]])
def test_a_triangle_of_either_winding_covers_hand_computed_pixels(rasterize, order):
    fragments = rasterize(WEDGE[:, order], None, (8, 5))
    assert format_faces(fragments) == ["........", ".00000..", ".000....", ".0......", "........"]
    # The centre (3.5, 1.5) is 2.5 of 6 along one edge, and 0.5 of 3 along the other.
    assert_allclose(fragments.barycentrics[1, 3], np.array([5, 5, 2])[order] / 12, atol=1e-6)


def test_weights_and_depth_are_corrected_for_perspective(rasterize):
    fragments = rasterize(WEDGE, np.array([[1.0, 5.0, 2.0]]), (8, 5))
    # 5/12, 5/12 and 2/12 over the depths are 5/12, 1/12 and 1/12.
    assert_allclose(fragments.barycentrics[1, 3], [5 / 7, 1 / 7, 1 / 7], atol=1e-6)
    assert fragments.depth[1, 3] == pytest.approx(12 / 7)
    values = interpolate_face_attributes(fragments, convert_to_tensor([[[7, 0], [14, 0], [0, 21]]]))
    assert_allclose(values[1, 3], [7, 3], atol=1e-5)
    assert not values[~fragments.covered].any() and fragments.depth[~fragments.covered].isinf().all()


@pytest.mark.parametrize(("depths", "nearer"), [((1.0, 2.0), 0), ((2.0, 1.0), 1)])
def test_the_nearer_triangle_wins_in_either_order(rasterize, depths, nearer):
    fragments = rasterize(WEDGE.repeat(2, 0), np.repeat(depths, 3).reshape(2, 3), (8, 5))
    assert set(fragments.face_index[fragments.covered].tolist()) == {nearer}


@pytest.mark.parametrize(
    ("corners", "depths"),
    [
        (WEDGE, [1, 1, -1]),
        (WEDGE, [0, 1, 1]),
        (WEDGE + 20, [1, 1, 1]),
        (WEDGE - 20, [1, 1, 1]),
        (WEDGE * [1, 0] + 0.5, [1, 1, 1]),
        (WEDGE * [1, np.nan], [1, 1, 1]),
        (WEDGE * [np.inf, 1], [1, 1, 1]),
    ],
)
def test_triangles_behind_the_camera_outside_the_frame_or_without_area_draw_nothing(rasterize, corners, depths):
    assert not rasterize(corners, np.array([depths]), (8, 5)).covered.any()


def test_shared_edges_through_pixel_centres_leave_no_crack(rasterize):
    centres = np.random.default_rng(0).integers(0, (61, 37), (200, 2)) + 0.5
    points = np.vstack([centres, [[0, 0], [61, 0], [0, 37], [61, 37]]])
    assert rasterize(points[Delaunay(points).simplices], None, (61, 37)).covered.all()


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_casting_a_ray_through_each_pixel(rasterize, seed):
    random, count = np.random.default_rng(seed), 40
    corners = random.uniform((-1, -0.7, 1.5), (1, 0.7, 2.5), (count, 1, 3)) + random.uniform(-0.5, 0.5, (count, 3, 3))
    camera = Camera(np.eye(3), np.zeros(3), 40.0, (21.0, 17.0), (47, 29))
    fragments = rasterize(*camera.project(corners), camera.size)

    y, x = np.mgrid[:29, :47] + 0.5
    rays = np.dstack([(x - 21) / 40, (y - 17) / 40, np.ones_like(x)])
    amounts = np.einsum("hwi,tij->hwtj", rays, np.linalg.inv(corners))  # of each corner, to make up the ray
    depths = np.where((amounts >= 0).all(3), 1 / amounts.sum(3), np.inf)
    hit, nearest = np.isfinite(depths).any(2), depths.argmin(2)
    assert 0.3 < hit.mean() < 0.95
    assert_array_equal(fragments.face_index, np.where(hit, nearest, -1))
    assert_allclose(fragments.depth, depths.min(2), rtol=1e-4)
    assert_allclose(
        interpolate_face_attributes(fragments, convert_to_tensor(corners))[hit],
        rays[hit] * depths.min(2)[hit, None],
        atol=1e-4,
    )


@pytest.mark.parametrize(("yaw", "span"), [(0, 0.4), (70, 0.3), (-20, 0.05)])
def test_both_back_ends_draw_the_same_head(model, yaw, span):
    camera = Camera.from_orbit(yaw, 10, np.array([0.003, 0.01, 0.05]), span, 200).crop(0, 20, 1, (200, 150))
    arguments = *map(model.mesh.gather_corners, camera.project(model.mean)), camera.size
    actual, expected = rasterize_tensors(*arguments), rasterize_compiled(*arguments)
    is_same = actual.face_index == expected.face_index
    assert expected.covered.float().mean() > 0.25
    assert is_same.float().mean() > 0.9995  # a pixel on a shared edge may go to either triangle
    assert_allclose(actual.depth, expected.depth, atol=1e-5)
    assert_allclose(actual.barycentrics[is_same], expected.barycentrics[is_same], atol=1e-3)


def test_polygons_become_fans_that_keep_their_part():
    topology = Topology(np.array([4, 3, 5]), np.array([2, 0, 1]), np.arange(12) + 10, np.zeros((12, 2)))
    fans = [[10, 11, 12], [10, 12, 13], [14, 15, 16], [17, 18, 19], [17, 19, 20], [17, 20, 21]]
    assert topology.triangles.tolist() == fans
    assert topology.triangle_parts.tolist() == [2, 2, 0, 1, 1, 1]
