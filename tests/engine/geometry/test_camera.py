import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from ostec.geometry.camera import Camera, make_rotation
from ostec.geometry.mesh import convert_uv_to_pixels

# Half a metre before the face and off to one side, with a principal point that is not the middle.
CAMERA = Camera(np.diag([1.0, -1.0, -1.0]), np.array([0.02, -0.01, 0.5]), 200.0, (70.0, 40.0), (160, 90))
POINTS = np.array([[0.0, 0.0, 0.0], [0.08, 0.03, 0.1], [-0.12, -0.07, -0.3]])
NOSE, CROWN = np.array([0.0, 0.0, 0.1]), np.array([0.0, 0.1, 0.0])


def test_points_land_on_hand_computed_pixels():
    pixels, depths = CAMERA.project(POINTS)
    # In camera space they are (0.02, -0.01, 0.5), (0.1, -0.04, 0.4) and (-0.1, 0.06, 0.8).
    assert_allclose(pixels, [[78, 36], [120, 20], [45, 55]])
    assert_allclose(depths, [0.5, 0.4, 0.8])
    assert_allclose(CAMERA.position, [-0.02, -0.01, 0.5])


def test_tensors_are_projected_like_arrays():
    for actual, expected in zip(CAMERA.project(torch.from_numpy(POINTS).float()), CAMERA.project(POINTS), strict=True):
        assert_allclose(actual, expected, rtol=1e-6)


def test_a_crop_moves_and_magnifies_the_pixels():
    cropped = CAMERA.crop(40, 10, 2.5, (210, 120))
    assert_allclose(cropped.project(POINTS)[0], [[95, 65], [200, 25], [12.5, 112.5]])
    assert cropped.size == (210, 120)


@pytest.mark.parametrize(
    ("angles", "point", "expected"),
    [
        ((0, 0, 0), CROWN, (0, -0.1, 0)),
        ((90, 0, 0), NOSE, (0.1, 0, 0)),  # to the image's right
        ((0, 90, 0), NOSE, (0, -0.1, 0)),  # up
        ((0, 0, 90), CROWN, (0.1, 0, 0)),  # clockwise
    ],
)
def test_angles_turn_the_way_that_the_conventions_say(angles, point, expected):
    assert_allclose(make_rotation(*angles) @ point, expected, atol=1e-12)


@pytest.mark.parametrize("angles", [(25, -10, 7), (90, 12, -20), (-90, 0, 0), (-115, 30, 170)])
def test_angles_come_back_even_in_profile(angles):
    camera = Camera(make_rotation(*angles), np.array([0, 0, 1.0]), 100, (50, 40), (100, 80))
    assert_allclose(camera.angles, angles, atol=1e-6)


def test_a_head_at_the_frames_edge_that_faces_the_lens_has_no_yaw():
    camera = Camera(make_rotation(-45, 0, 0), np.array([1.0, 0, 1.0]), 100, (150, 40), (300, 80))
    assert_allclose(camera.position, [0, 0, np.sqrt(2)], atol=1e-12)
    assert_allclose(camera.angles, 0, atol=1e-6)


def test_an_orbit_centres_its_target_and_shows_its_span():
    target = np.array([0.01, 0.02, 0.03])
    camera = Camera.from_orbit(90, 0, target, 0.4, 200)
    assert_allclose(camera.project(target + np.array([[0, 0, 0], [0, 0.1, 0.2]]))[0], [[100, 100], [200, 50]])


def test_a_textures_top_row_is_v_1_and_tiles_lie_side_by_side():
    assert_allclose(convert_uv_to_pixels(torch.tensor([[0, 1], [0.25, 0.125], [1.5, 0]]), 8), [[0, 0], [2, 7], [12, 8]])
