"""The base color does not depend on the photo's light, exposure or white balance."""

import numpy as np
import pytest
import torch

from ostec.io.photos import read_photo
from ostec.ops.color import decode_srgb, encode_srgb
from ostec.texture.samples import estimate_illuminant_gain, sample_regions

from .texels import FOREHEAD, LEFT_CHEEK, RIGHT_CHEEK, join_tiles, measure_difference


def scale_light(pixels, gain):
    return 255 * encode_srgb(decode_srgb(torch.from_numpy(pixels / 255)) * torch.tensor(gain)).numpy()


def measure_cheek_difference(texels, result, expected):
    return max(
        measure_difference(*(texels.read_color(one, cheek) for one in (result, expected)))
        for cheek in (LEFT_CHEEK, RIGHT_CHEEK)
    )


def test_delighting_keeps_the_skins_tone(control, view, texels):
    skin = texels.select_region("tone")
    assert measure_difference(join_tiles(control)[skin].mean(0), texels.unwrap_photo(view)[skin].mean(0)) < 4


def test_side_light_is_removed_by_the_requested_fraction(complete, edit_view, view, pixels, texels):
    lit = edit_view(
        pixels
        * np.exp(-4 * (texels.measure_offsets(view, LEFT_CHEEK)[0].clip(-0.15, 0.03) + 0.1)).clip(0, 1)[..., None]
    )
    results = [complete(lit, delight=delight) for delight in (0.0, 0.5, 1.0)]
    kept, half, removed = (
        np.log(texels.read_color(one, RIGHT_CHEEK)[1] / texels.read_color(one, LEFT_CHEEK)[1]) for one in results
    )
    assert kept > 0.2 and abs(removed) < 0.06 and half == pytest.approx((kept + removed) / 2, abs=0.03)


def test_hard_shadow_leaves_no_edge(complete, edit_view, view, control, pixels, texels):
    x, y = texels.measure_offsets(view, FOREHEAD)
    result = complete(edit_view(np.where((x + 0.1 * y > 0)[..., None], scale_light(pixels, 0.25), pixels)))
    assert measure_cheek_difference(texels, result, control) < 5
    ratio = (join_tiles(result) / join_tiles(control).clip(1))[texels.select_disc(FOREHEAD, 0.01), 1]
    assert np.ptp(np.quantile(ratio, [0.02, 0.98])) < 0.15  # the photo's step is 0.47


def test_shadow_that_loses_a_channel_leaves_no_stain(complete, edit_view, view, control, pixels, texels):
    x, y = texels.measure_offsets(view, LEFT_CHEEK)
    shadow = np.exp(-((np.hypot(x, y) / 0.03) ** 4))[..., None]
    result = complete(edit_view(pixels + shadow * (pixels * (0.35, 0.2, 0) - pixels)))
    hues = [color / color.mean() for color in (texels.read_color(one, LEFT_CHEEK) for one in (result, control))]
    assert np.abs(hues[0] - hues[1]).max() < 0.1


@pytest.mark.parametrize(
    ("gain", "limit"),
    [
        pytest.param((1.3, 0.8, 0.3), 5, id="tungsten"),
        pytest.param((1.0, 0.6, 0.22), 5, id="tungsten_metered_by_red"),
        pytest.param(0.07, 12, id="low_light"),
        pytest.param(3.5, 12, id="overexposure"),
    ],
)
def test_exposure_and_white_balance_are_corrected(complete, edit_view, control, pixels, texels, gain, limit):
    assert measure_cheek_difference(texels, complete(edit_view(scale_light(pixels, gain))), control) < limit


def test_well_exposed_photos_are_not_corrected(shared, engine, draft, fit_views, model):
    """The composites average people of five ancestries, and no model has trained on them."""
    network = engine.get_models(draft).illuminant
    for path in sorted(shared.glob("photos/composites/*_[ae]*.jpg")):
        samples = sample_regions(model, *fit_views(read_photo(path).pixels))
        assert not estimate_illuminant_gain(samples, network).any(), path.name
