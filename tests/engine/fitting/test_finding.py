"""Faces are found wherever they are, and nowhere else."""

from functools import partial

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

from ostec import OstecError
from ostec.geometry.crop import crop_image
from ostec.io.photos import read_photo
from ostec.ops.color import upload_image
from ostec.perception.heatmaps import suppress_secondary_peaks
from ostec.perception.landmarks import Landmarks, make_head_crop
from ostec.perception.photo import Photo
from ostec.perception.search import ACCEPT_THRESHOLD

GREY = (150, 155, 155)


def place_on_canvas(image, points, size, middle, zoom=1.0, roll=0.0):
    """A square image and points in it, placed on a grey canvas and turned clockwise."""
    side = round(len(image) * zoom)
    small = cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)
    matrix = cv2.getRotationMatrix2D((side / 2 - 0.5,) * 2, -roll, 1)
    matrix[:, 2] += np.subtract(middle, side / 2)
    points = (points * side / len(image) - 0.5) @ matrix[:, :2].T + matrix[:, 2] + 0.5
    return cv2.warpAffine(small, matrix, size, borderValue=GREY), points


@pytest.mark.parametrize("roll", [25, 45, 90, 135, 180, -110, -60])
def test_a_head_rolled_by_any_angle(fit_pixels, measure_nme, portrait, portrait_landmarks, example_fit, roll):
    image, expected = place_on_canvas(portrait, portrait_landmarks, (640, 600), (320, 300), roll=roll)
    found = fit_pixels(image)
    assert measure_nme(found, expected) < 0.02
    turn = np.subtract(found.shots[0].camera.angles, example_fit.shots[0].camera.angles) - (0, 0, roll)
    assert_allclose((turn + 180) % 360 - 180, 0, atol=5)
    assert (len(found.faces), found.warnings) == (1, ())


@pytest.mark.parametrize(
    ("left", "top", "right", "bottom"),
    [(130, 120, 370, 410), (155, 175, 345, 365), (200, 0, 512, 512)],
    ids=["hairline to chin", "brows to lips", "one eye cut"],
)
def test_a_tight_crop(fit_pixels, measure_nme, portrait, portrait_landmarks, left, top, right, bottom):
    assert measure_nme(fit_pixels(portrait[top:bottom, left:right]), portrait_landmarks - (left, top)) < 0.04


@pytest.mark.parametrize(
    ("size", "middle", "zoom"), [((4000, 3000), (3300, 700), 0.8), ((1200, 1600), (250, 1300), 0.3)]
)
def test_a_small_face_in_a_large_photo(fit_pixels, measure_nme, portrait, portrait_landmarks, size, middle, zoom):
    image, expected = place_on_canvas(portrait, portrait_landmarks, size, middle, zoom)
    found = fit_pixels(image)
    assert measure_nme(found, expected) < 0.03
    assert len(found.faces) == 1
    assert any("pixels across" in warning for warning in found.warnings) == (zoom < 0.5)


@pytest.fixture(scope="module")
def trio(portrait, portrait_landmarks):
    """A photo of three, and their landmarks from the largest down."""
    panels = [place_on_canvas(portrait, portrait_landmarks, (400, 520), (200, 260), zoom) for zoom in (0.75, 1.0, 0.55)]
    return np.hstack([image for image, _ in panels]), [panels[at][1] + (400 * at, 0) for at in (1, 0, 2)]


@pytest.mark.parametrize(("face", "words"), [(0, "the largest"), (2, "face 2")])
def test_of_several_faces_the_setting_chooses_and_a_warning_says_so(fit_pixels, measure_nme, trio, face, words):
    image, expected = trio
    found = fit_pixels(image, face=face)
    assert measure_nme(found, expected[face]) < 0.03
    assert_allclose(found.faces, [[*points.min(0), *points.max(0)] for points in expected], atol=15)
    assert any("3 faces" in warning and words in warning for warning in found.warnings)


def test_a_face_that_is_not_there_is_refused_with_the_count(fit_pixels, portrait):
    with pytest.raises(OstecError, match="no face 1 in the photo: 1 found") as caught:
        fit_pixels(portrait[::2, ::2], face=1)
    assert caught.value.code == "no_such_face"


def test_pins_on_another_face_choose_it(fit_pixels, measure_nme, trio):
    image, expected = trio
    assert (
        measure_nme(fit_pixels(image, {index: tuple(expected[1][index]) for index in (36, 45, 57)}), expected[1]) < 0.03
    )


@pytest.mark.parametrize(("zoom", "left", "top"), [(0.8, 150, 10), (0.6, -130, 40), (0.7, 140, -50)])
def test_a_face_close_by_does_not_pull_the_fit(fit_pixels, measure_nme, portrait, portrait_landmarks, zoom, left, top):
    image, _ = place_on_canvas(portrait, portrait_landmarks, (800, 600), (400 + 1.3 * left, 300 + top), zoom)
    front, expected = place_on_canvas(portrait, portrait_landmarks, (800, 600), (400, 300))
    head = cv2.ellipse(np.zeros((600, 800), np.uint8), (395, 280), (125, 200), 0, 0, 360, 1, -1) > 0
    image[head] = front[head]
    assert measure_nme(fit_pixels(image), expected) < 0.03


def test_a_single_faces_heatmaps_are_unchanged(model, engine, draft, example_fit):
    network, (shot,) = engine.get_models(draft).perception.landmarker, example_fit.shots
    image = upload_image(shot.source.photo.pixels, model.device)
    crops = crop_image(image, make_head_crop(shot.camera, network.span), network.size)
    assert (network(crops, partial(suppress_secondary_peaks, model, network.vertices))[0] == network(crops)[0]).all()


def test_a_real_group(fit_pixels, shared):
    found = fit_pixels(read_photo(shared / "photos/hard/group.jpg").pixels)
    middles, sides = (found.faces[:, :2] + found.faces[:, 2:]) / 2, found.faces[:, 3] - found.faces[:, 1]
    gaps = np.linalg.norm(middles[:, None] - middles, axis=2)[np.triu_indices(len(middles), 1)]
    assert len(middles) > 1 and gaps.min() > sides.min() / 2
    assert sides[0] > 0.85 * sides.max()


def draw_landscape():
    random = np.random.default_rng(0)
    image = np.linspace((110, 160, 230), (230, 200, 170), 360)[:, None].repeat(540, 1).astype(np.uint8)
    for _ in range(250):
        color = random.permutation([(60, 90, 40), (200, 150, 120), (90, 60, 40), (20, 25, 20)])[0] + random.normal(
            0, 12, 3
        )
        center, axes = random.integers((0, 120), (540, 360)).tolist(), random.integers(3, 45, 2).tolist()
        cv2.ellipse(image, center, axes, random.uniform(0, 180), 0, 360, color.tolist(), -1)
    return cv2.GaussianBlur(image, (0, 0), 1)


def draw_noise(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


FACELESS = {
    "wall": lambda portrait: np.full((200, 300, 3), (210, 180, 140), np.uint8),
    "black": lambda portrait: np.zeros((200, 200, 3), np.uint8),
    "noise": lambda portrait: draw_noise(280, 280),
    "landscape": lambda portrait: draw_landscape(),
    "jacket": lambda portrait: portrait[410:],
    "one pixel": lambda portrait: draw_noise(1, 1),
    "one row": lambda portrait: draw_noise(1, 5000),
    "thin column": lambda portrait: draw_noise(2500, 3),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FACELESS)
def test_a_photo_without_a_face_gives_one_clear_error(fit_pixels, portrait, name):
    with pytest.raises(OstecError, match=r"^No face .* pins on it\.$") as caught:
        fit_pixels(FACELESS[name](portrait))
    assert caught.value.code == "no_face"


def test_among_several_photos_the_error_names_the_one_without_a_face(fit_photos, portrait):
    with pytest.raises(OstecError, match="photo 2"):
        fit_photos(Photo(portrait), Photo(draw_noise(8, 8)))


def test_points_that_lie_on_two_faces_are_uncertain_however_confident_the_network_is(model, engine, draft):
    vertices = engine.get_models(draft).perception.landmarker.vertices
    points = model.arrays.mean[vertices]
    pixels, sigmas = 1000 * points[:, :2] * [1, -1], np.ones(len(points))
    torn = pixels + np.outer(np.abs(points[:, 0]) > 0.03, [40, 0])
    assert Landmarks(model, vertices, pixels, sigmas, 1000).uncertainty == pytest.approx(0.001)
    assert Landmarks(model, vertices, torn, sigmas, 1000).uncertainty > ACCEPT_THRESHOLD
