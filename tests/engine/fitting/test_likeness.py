"""What the whole fit, networks included, makes of real photos."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ostec.io.photos import read_photo
from ostec.perception.photo import Photo


def average_weights(fit, prefix, index=0):
    return fit.shots[index].expression[fit.rig.model.select_blendshapes(prefix).numpy() > 0].mean()


def test_the_example_is_a_confident_fit_with_a_neutral_face(example_fit):
    assert example_fit.doubt < 0.3 and not example_fit.warnings
    assert_allclose(example_fit.shots[0].camera.angles, 0, atol=10)
    assert max(average_weights(example_fit, name) for name in ("jawOpen", "mouthSmile", "eyeBlink")) < 0.3
    assert np.abs(example_fit.identity).max() < 4


def test_the_three_methods_differ_and_each_lies_on_the_face(
    fit_pixels, measure_shape_distance, measure_nme, portrait, portrait_landmarks
):
    fits = [fit_pixels(portrait, method=method) for method in ("plain", "weighted", "pifr")]
    assert max(measure_nme(one, portrait_landmarks) for one in fits) < 0.015
    for first, second in combinations(fits, 2):
        assert 0.01 < measure_shape_distance(first.rig.neutral, second.rig.neutral) < 3


def test_a_fit_repeats_exactly(fit_photos, example_fit):
    assert_array_equal(fit_photos(example_fit.shots[0].source.photo).vertices(), example_fit.vertices())


def test_a_mirrored_photo_gives_the_mirrored_head(model, measure_shape_distance, fit_pixels, portrait, example_fit):
    found = fit_pixels(portrait[:, ::-1])
    assert_allclose(found.shots[0].camera.angles, np.multiply(example_fit.shots[0].camera.angles, (-1, 1, -1)), atol=2)
    assert (
        measure_shape_distance(found.rig.neutral[model.arrays.mirror_index] * [-1, 1, 1], example_fit.rig.neutral) < 1
    )


def test_a_recorded_focal_length_is_used(fit_pixels, measure_nme, portrait, portrait_landmarks):
    found = fit_pixels(portrait, focal=3000.0)
    assert found.shots[0].camera.focal == pytest.approx(3000, rel=0.15)
    assert measure_nme(found, portrait_landmarks) < 0.02


def test_a_selfie_is_nearer_than_a_portrait(model, fit_pixels, shared):
    fits = [fit_pixels(read_photo(shared / f"photos/selfies/{name}.jpg").pixels) for name in ("15cm", "60cm")]
    near, far = (
        np.linalg.norm(one.shots[0].camera.position - model.arrays.mean[model.arrays.landmarks_68[30]]) for one in fits
    )
    assert near < 0.35 and far > 1.5 * near


@pytest.mark.parametrize(("person", "view", "low", "high"), [(1, 1, -110, -70), (1, 4, 20, 60), (2, 10, 70, 110)])
def test_turned_heads_up_to_full_profile(fit_pixels, london, person, view, low, high):
    found = fit_pixels(london(person, view))
    assert low < found.shots[0].camera.angles[0] < high
    assert len(found.faces) == 1 and not any("doubtful" in warning for warning in found.warnings)


def test_a_smile_goes_into_the_expression_and_leaves_the_person(fit_pixels, measure_shape_distance, london):
    neutral, smiling, other = fit_pixels(london(30, 3)), fit_pixels(london(30, 8)), fit_pixels(london(4, 3))
    assert average_weights(smiling, "mouthSmile") > average_weights(neutral, "mouthSmile") + 0.3
    same = measure_shape_distance(neutral.rig.neutral, smiling.rig.neutral)
    assert same < 0.6 * measure_shape_distance(neutral.rig.neutral, other.rig.neutral)


def test_two_photos_share_a_head_that_lies_on_both(fit_photos, fit_pixels, project_landmarks, london):
    photos = london(30, 8), london(30, 2)
    both = fit_photos(*map(Photo, photos))
    for index, pixels in enumerate(photos):
        assert np.linalg.norm(
            project_landmarks(both, index) - project_landmarks(fit_pixels(pixels)), axis=1
        ).mean() < 0.006 * len(pixels)
    assert average_weights(both, "mouthSmile", 0) > average_weights(both, "mouthSmile", 1) + 0.3
