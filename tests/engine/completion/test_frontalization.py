"""Frontalization and the turned set, judged by fitting the images again."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from .texels import LEFT_CHEEK, RIGHT_CHEEK, extract_detail, measure_difference


@pytest.fixture(scope="module")
def turned(complete, view):
    return complete(view, frontalize=True, turn=True)


def test_no_image_is_made_by_default(baseline):
    assert baseline.frontal is None and not baseline.turned


def test_there_is_an_image_every_15_degrees(turned):
    assert list(turned.turned) == list(range(-90, 91, 15))
    assert_array_equal(turned.frontal, turned.turned[0])
    assert all(image.dtype == np.uint8 and image.shape == turned.frontal.shape for image in turned.turned.values())


@pytest.mark.parametrize("yaw", [-75, 30])
def test_turned_image_shows_its_yaw(turned, fit_views, yaw):
    assert fit_views(turned.turned[yaw])[0].buffer.camera.angles[0] == pytest.approx(yaw, abs=10)


def test_frontal_image_keeps_the_photos_detail(turned, fit_views, view, texels):
    frontal, moustache = (
        texels.unwrap_photo(*fit_views(turned.frontal)),
        texels.select_disc((0.012, -0.018, 0.115), 0.008),
    )
    assert extract_detail(frontal)[moustache].std() > 0.5 * extract_detail(texels.unwrap_photo(view))[moustache].std()
    assert (
        measure_difference(frontal[texels.select_disc(LEFT_CHEEK)].mean(0), texels.read_color(turned, LEFT_CHEEK)) < 5
    )


def test_profile_is_turned_to_the_front_with_both_cheeks(complete, fit_views, london, texels):
    result = complete(*fit_views(london(68, 5)), frontalize=True)
    (front,) = fit_views(result.frontal)
    assert not result.turned and not result.warnings and np.abs(front.buffer.camera.angles).max() < 8
    photo = texels.unwrap_photo(front)
    assert measure_difference(*(photo[texels.select_disc(cheek)].mean(0) for cheek in (LEFT_CHEEK, RIGHT_CHEEK))) < 4
