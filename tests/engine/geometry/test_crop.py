import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from ostec.geometry.crop import OrientedCrop, crop_image
from ostec.ops.color import download_image, upload_image
from ostec.ops.sampling import make_pixel_grid

CPU = torch.device("cpu")
NOISE = np.random.default_rng(0).integers(0, 256, (30, 50, 3), np.uint8)


def crop_pixels(pixels, crop, size):
    return download_image(crop_image(upload_image(pixels, CPU), crop, size))


@pytest.mark.parametrize("convert", [np.array, torch.tensor])
def test_a_clockwise_quarter_turn_has_its_top_left_corner_at_the_top_right(convert):
    crop, points = OrientedCrop(np.array([30.0, 12.0]), 20, np.pi / 2), convert([[0, 0], [1, 0], [0.25, 1]])
    pixels = convert([[40.0, 2], [40, 22], [20, 7]])
    assert_allclose(crop.to_image(points), pixels)
    assert_allclose(crop.from_image(pixels), points, atol=1e-12 if convert is np.array else 1e-7)


@pytest.mark.parametrize("quarters", range(4))
def test_a_crop_on_whole_pixels_is_those_pixels(quarters):
    cropped = crop_pixels(NOISE, OrientedCrop(np.array([30.0, 12.0]), 20, quarters * np.pi / 2), 20)
    assert_array_equal(cropped, np.rot90(NOISE[2:22, 20:40], quarters))


@pytest.mark.parametrize(("side", "roll"), [(20, 0.4), (150, -2.0), (333, 0.9)])
def test_a_crop_shows_the_coordinates_that_to_image_returns(side, roll):
    # A float image keeps the coordinates exact, where bytes would round them.
    coordinates = make_pixel_grid(520, 700, CPU).permute(2, 0, 1)[None] / 4
    crop, centers = OrientedCrop(np.array([401.3, 250.8]), side, roll), make_pixel_grid(48, 48, CPU) / 48
    errors = 4 * 255 * crop_image(coordinates, crop, 48)[0].permute(1, 2, 0) - crop.to_image(centers)
    pixel = max(1, side / 48)
    assert errors.mean((0, 1)).abs().max() < 0.02 * pixel
    assert errors[2:-2, 2:-2].abs().max() < 0.15 * pixel


def test_a_reduced_crop_does_not_alias():
    stripes = np.tile(np.uint8([0, 255]), (400, 300))
    assert np.abs(crop_pixels(stripes, OrientedCrop(np.array([300.0, 200.0]), 310, 0.2), 32) - 127.5).max() < 20


def test_what_lies_outside_the_image_is_black():
    cropped = crop_pixels(NOISE, OrientedCrop(np.array([50.0, 0.0]), 20), 20)
    assert_array_equal(cropped[10:, :10], NOISE[:10, 40:])
    assert not cropped[:10].any() and not cropped[:, 10:].any()
    assert not crop_pixels(NOISE, OrientedCrop(np.array([-500.0, 900.0]), 100), 8).any()
