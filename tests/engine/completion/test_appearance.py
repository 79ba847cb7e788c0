"""What belongs to the person stays, and what covers them goes. Each input is drawn onto the example."""

import cv2
import numpy as np
import pytest

from ostec import OstecError

from .texels import FOREHEAD, LEFT_CHEEK, RIGHT_CHEEK, join_tiles, measure_difference

LEFT_EYE, RIGHT_EYE, LIPS = (0.032, 0.036, 0.1), (-0.032, 0.036, 0.1), (0, -0.035, 0.125)


def draw_blotch(x, y):
    noise = cv2.GaussianBlur(np.random.default_rng(0).standard_normal(x.shape), (0, 0), 6)
    return np.hypot(x, y) + 0.0015 * noise / noise.std() < 0.011


def draw_rings(x, y):
    return (np.hypot(x, y) < 0.012) & (np.hypot(x, y) % 0.006 > 0.004)


def draw_square(x, y):
    return np.maximum(abs(x), abs(y)) < 0.009


def read_iris(completion, side):
    texture = completion.textures[f"eye_{side}_color"]
    radius = np.hypot(*np.indices(texture.shape[:2]) / len(texture) - 0.5)
    return texture[(radius > 0.05) & (radius < 0.1)].mean(0)


def select_pupil_disc(view, model, side, radius):
    camera, eyeball = view.buffer.camera, view.buffer.vertices[model.regions[f"eye_{side}"] > 0].numpy()
    (x, y), depth = camera.project(eyeball[eyeball[:, 2].argsort()[-30:]].mean(0))
    rows, columns = np.indices(camera.size[::-1]) + 0.5
    return np.hypot(columns - x, rows - y)[..., None] < radius * camera.focal / depth


@pytest.mark.parametrize(
    ("draw", "position", "gain"),
    [
        pytest.param(draw_blotch, LEFT_CHEEK, (0.75, 0.42, 0.55), id="birthmark"),
        pytest.param(draw_rings, RIGHT_CHEEK, (0.2, 0.3, 0.4), id="tattoo"),
        pytest.param(draw_square, RIGHT_CHEEK, (0.2, 0.9, 0.6), id="face_paint"),
        pytest.param(lambda x, y: np.hypot(x, y) < 0.002, LEFT_CHEEK, (0.45, 0.4, 0.35), id="mole"),
    ],
)
def test_mark_stays_on_its_own_side(complete, edit_view, view, control, pixels, texels, draw, position, gain):
    edited = edit_view(np.where(draw(*texels.measure_offsets(view, position))[..., None], pixels * gain, pixels))
    in_photo = measure_difference(texels.unwrap_photo(edited), texels.unwrap_photo(view))
    in_texture = measure_difference(join_tiles(complete(edited)), join_tiles(control))
    mark = (in_photo > 10) & texels.select_disc(position, 0.02)
    assert in_texture[mark].mean() > 0.7 * in_photo[mark].mean()
    assert in_texture[:, :512][mark[:, :512][:, ::-1]].mean() < 3


def test_lipstick_stays(complete, edit_view, view, pixels, texels):
    x, y = texels.measure_offsets(view, LIPS)
    result = complete(
        edit_view(np.where((np.hypot(x / 0.025, y / 0.009) < 1)[..., None], pixels * (0.4, 0.2, 1.1), pixels))
    )
    _, green, blue = np.median(join_tiles(result)[texels.select_region("lips")], 0)
    assert blue > 2 * green


def test_each_iris_has_its_own_color(complete, edit_view, view, control, pixels, model):
    result = complete(
        edit_view(np.where(select_pupil_disc(view, model, "left", 0.006), pixels * (0.9, 0.5, 0.25), pixels))
    )
    assert measure_difference(read_iris(control, "left"), read_iris(control, "right")) < 2
    assert read_iris(result, "left")[0] > 2 * read_iris(result, "left")[2]
    assert measure_difference(read_iris(result, "right"), read_iris(control, "right")) < 5


def test_red_eye_does_not_color_the_iris(complete, edit_view, view, control, pixels, model):
    pupils = np.logical_or(*(select_pupil_disc(view, model, side, 0.004) for side in ("left", "right")))
    result = complete(edit_view(np.where(pupils, (220, 30, 35), pixels)))
    assert all(measure_difference(read_iris(result, side), read_iris(control, side)) < 10 for side in ("left", "right"))


def test_spectacle_frames_go_and_the_lids_behind_them_stay(complete, edit_view, view, control, pixels, texels):
    offsets = [texels.measure_offsets(view, eye) for eye in (LEFT_EYE, RIGHT_EYE)]
    radius = np.minimum(*(np.hypot(x / 0.027, (y - 0.005) / 0.018) for x, y in offsets))
    edited = edit_view(np.where((abs(radius - 1) < 0.05)[..., None], 25, pixels))
    result, is_seen = complete(edited), join_tiles(control, "seen") > 0
    frame = (measure_difference(texels.unwrap_photo(edited), texels.unwrap_photo(view)) > 30) & is_seen
    assert np.median(measure_difference(join_tiles(result), join_tiles(control))[frame]) < 5
    assert np.mean(join_tiles(result, "seen")[frame] > 0) < 0.1
    assert np.mean(join_tiles(result, "seen")[texels.select_region("eyelids") & is_seen] > 0) > 0.7
    assert not result.warnings


def test_surgical_mask_is_inpainted_and_named(complete, edit_view, view, control, pixels, texels):
    x, y = texels.measure_offsets(view, LIPS)
    result = complete(edit_view(np.where((np.hypot(x / 0.08, y / 0.06) < 1)[..., None], (130, 175, 205), pixels)))
    red, _, blue = join_tiles(result)[texels.select_region("face")].T
    assert np.mean(blue > red) < 0.002
    brows = texels.select_region("brows") & (join_tiles(control, "seen") > 0)
    assert np.mean(join_tiles(result, "seen")[brows] > 0) > 0.9
    assert [warning.split(": ")[1] for warning in result.warnings] == ["nose, mouth."]


def test_features_outside_the_frame_are_named(complete, fit_views, view, pixels, texels):
    below_nose = int(np.abs(texels.measure_offsets(view, (0, -0.018, 0.12))[1][:, 0]).argmin())
    assert [warning.split(": ")[1] for warning in complete(*fit_views(pixels[:below_nose])).warnings] == ["mouth."]


def test_fringe_does_not_become_brows(complete, edit_view, view, control, pixels, texels):
    x, y = texels.measure_offsets(view, (0, 0.068, 0.11))
    strands = cv2.resize(np.random.default_rng(0).uniform(0.5, 1.5, (8, 300)), x.shape[::-1])
    fringe = (y < 0.004 * (strands - 1)) & (y > -0.06) & (abs(x) < 0.07)
    result = complete(edit_view(np.where(fringe[..., None], strands[..., None] * (85, 65, 50), pixels)))
    assert measure_difference(*(texels.read_color(one, FOREHEAD, 0.006) for one in (result, control))) < 12
    assert not join_tiles(result, "seen")[texels.select_disc(FOREHEAD, 0.004)].any()


@pytest.mark.parametrize("background", [128, 255])
def test_mask_of_any_resolution_excludes_only_its_black(complete, edit_view, view, control, texels, background):
    mask = np.where(texels.draw_disc(view, LEFT_CHEEK, 0.015), 0, background).astype(np.uint8)[::3, ::3]
    result = complete(edit_view(mask=mask))
    seen, differences = join_tiles(result, "seen"), measure_difference(join_tiles(result), join_tiles(control))
    assert not seen[texels.select_disc(LEFT_CHEEK, 0.01)].any() and seen[texels.select_disc(RIGHT_CHEEK, 0.01)].all()
    assert all(np.quantile(differences[texels.select_region(name)], 0.9) < 5 for name in ("scalp", "neck", "face"))


def test_white_in_a_mask_keeps_what_would_be_rejected(complete, edit_view, view, pixels, texels):
    x, y = texels.measure_offsets(view, FOREHEAD)
    band = (abs(y) < 0.012) & (abs(x) < 0.1)
    image = np.where(band[..., None], (30, 60, 200), pixels)
    rejected, kept = (complete(edit_view(image, mask)) for mask in (None, np.where(band, 255, 128).astype(np.uint8)))
    (red, _, blue), (kept_red, _, kept_blue) = (texels.read_color(one, FOREHEAD, 0.005) for one in (rejected, kept))
    assert red > blue and kept_blue > 2 * kept_red


def test_mask_that_leaves_no_skin_gives_a_clear_error(complete, edit_view):
    with pytest.raises(OstecError, match="no bare skin"):
        complete(edit_view(mask=np.zeros((4, 4), np.uint8)))


def test_grey_photo_stays_grey(complete, edit_view, pixels):
    result = complete(edit_view(pixels.mean(2, keepdims=True).repeat(3, 2)), cameras=None)
    assert max(np.ptp(texture, axis=2).max() for name, texture in result.textures.items() if "color" in name) <= 2
