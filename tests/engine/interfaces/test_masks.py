import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from ostec import OstecError, Settings
from ostec.batch import find_jobs
from ostec.pipeline.jobs import Source

LABELS = np.eye(4, dtype=np.uint8)


@pytest.mark.parametrize("mask", [LABELS, LABELS[..., None] * np.array([128, 0, 0], np.uint8)])
def test_a_mask_of_two_labels_is_read_as_0_and_255(small, mask):
    source = Source(small, mask)
    assert_array_equal(source.read().mask, LABELS * 255)
    assert_array_equal(source.portable().read().mask, LABELS * 255)


def test_a_map_of_many_labels_is_refused_as_a_mask(small, tmp_path):
    Image.fromarray(np.arange(16, dtype=np.uint8).reshape(4, 4)).save(tmp_path / "parts.png")
    with pytest.raises(OstecError, match=r"The mask 'parts\.png' has no white"):
        Source(small, tmp_path / "parts.png").read()


def test_a_mask_of_another_aspect_ratio_is_refused_with_both_sizes(small):
    with pytest.raises(OstecError, match="30 x 50 pixels, and its photo is 128 x 128"):
        Source(small, np.full((50, 30), 255, np.uint8)).read()


@pytest.mark.parametrize("mask_shape", [(64, 64), (64, 85)])
def test_the_mask_of_an_anamorphic_photo_may_have_the_stored_or_the_displayed_shape(photo, mask_shape):
    portrait = Source(photo("ada.png", dpi=(72, 96)), np.full(mask_shape, 255, np.uint8)).read()
    assert (portrait.photo.pixels.shape[:2], portrait.mask.shape) == ((128, 171), mask_shape)


def test_two_masks_for_one_photo_are_refused_unless_one_is_a_project_file(photo, tmp_path):
    path, mask = photo("ada.png"), photo("masks/ada.png")
    mask.with_suffix(".xcf").write_bytes(b"gimp xcf ")
    assert find_jobs([path], Settings(), mask=mask.parent)[0].sources[0].mask == mask
    photo("masks/ada.jpg")
    with pytest.raises(OstecError, match="both match"):
        find_jobs([path], Settings(), mask=mask.parent)
