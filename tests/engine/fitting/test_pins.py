import numpy as np
import pytest

from ostec import OstecError
from ostec.geometry.camera import Camera, make_rotation

BLANK = np.full((240, 280, 3), 140, np.uint8)


def make_pins(points, indices):
    return {index: tuple(points[index]) for index in indices}


@pytest.mark.parametrize(
    ("angles", "indices", "tolerance"),
    [
        ((0, 0, 0), (36, 45, 8), 0.05),
        ((30, 0, 120), (36, 45, 30, 48, 54, 8), 0.03),
        ((-85, 0, 0), (45, 27, 30, 54, 8, 16), 0.04),
    ],
)
def test_pins_alone_place_a_head_and_the_fit_is_called_doubtful(
    model, fit_pixels, project_landmarks, measure_nme, angles, indices, tolerance
):
    camera = Camera(make_rotation(*angles), np.array([0.01, 0, 1.0]), 750.0, (140, 120), (280, 240))
    expected = camera.project(model.arrays.mean[model.arrays.landmarks_68])[0]
    found = fit_pixels(BLANK, make_pins(expected, indices))
    assert np.linalg.norm(project_landmarks(found) - expected, axis=1)[list(indices)].max() < 1
    assert measure_nme(found, expected) < tolerance
    assert found.doubt == 1 and any("doubtful" in warning for warning in found.warnings)


@pytest.mark.parametrize(
    "pins", [{36: (100, 100), 45: (170, 100)}, dict.fromkeys((36, 45, 8), (100, 100))], ids=["two", "on one spot"]
)
def test_pins_that_cannot_place_a_head_leave_the_error(fit_pixels, pins):
    with pytest.raises(OstecError) as caught:
        fit_pixels(BLANK, pins)
    assert caught.value.code == "no_face"


@pytest.mark.parametrize("method", ["weighted", "pifr"])
def test_pins_on_one_line_still_give_a_head(fit_pixels, project_landmarks, method):
    pins = {27: (140, 80), 30: (140, 105), 8: (140, 170)}
    found = fit_pixels(BLANK, pins, method=method)
    assert np.abs(project_landmarks(found)[list(pins)] - list(pins.values())).max() < 2
    assert np.abs(found.identity).max() < 4


@pytest.mark.parametrize(
    ("index", "shift", "method"), [(30, (7, 0), "weighted"), (8, (0, 10), "plain"), (54, (6, -5), "pifr")]
)
def test_a_pin_takes_its_landmark_along_and_leaves_the_eyes(
    fit_pixels, project_landmarks, portrait, portrait_landmarks, index, shift, method
):
    pin = portrait_landmarks[index] + shift
    found = project_landmarks(fit_pixels(portrait, {index: tuple(pin)}, method=method))
    assert np.linalg.norm(found[index] - pin) < 1.5
    assert np.linalg.norm(found - portrait_landmarks, axis=1)[36:48].mean() < 1.5
