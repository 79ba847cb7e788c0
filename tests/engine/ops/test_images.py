"""Sampling, filters and color encodings, against SciPy or hand-computed values."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from ostec.ops import color, filters, sampling
from ostec.ops.arrays import convert_like, smoothstep

CPU = torch.device("cpu")
NOISE = torch.rand(1, 2, 37, 53, generator=torch.Generator().manual_seed(0))


def test_samples_have_the_first_pixels_center_at_one_half():
    image, pixels = (
        torch.tensor([[[[0.0, 10, 20], [100, 110, 120]]]]),
        torch.tensor([[[0.5, 0.5], [2.5, 0.5], [1, 1], [-4, 9]]]),
    )
    assert_allclose(sampling.sample_image(image, pixels)[0, 0], [[0, 20, 55, 100]], atol=1e-5)
    assert_allclose(sampling.sample_image(image, pixels, padding="zeros")[0, 0], [[0, 20, 55, 0]], atol=1e-5)


@pytest.mark.parametrize("thread_count", [1, 2, 4, 5])
def test_sampling_the_pixel_grid_returns_the_image_for_any_thread_count(monkeypatch, thread_count):
    monkeypatch.setattr(torch, "get_num_threads", lambda: thread_count)
    assert_allclose(sampling.sample_image(NOISE, sampling.make_pixel_grid(36, 53, CPU)), NOISE[:, :, :36], atol=1e-5)


def test_a_reduction_by_a_whole_factor_is_a_box_filter():
    expected = NOISE[..., :36, :51].reshape(1, 2, 12, 3, 17, 3).mean((3, 5))
    assert_allclose(sampling.resize_image(NOISE[..., :36, :51], 12, 17), expected, atol=1e-6)


@pytest.mark.parametrize("size", [(7, 11), (12, 20), (60, 90)])
def test_resizing_keeps_coordinates(size):
    ramp = sampling.make_pixel_grid(24, 40, CPU) / torch.tensor([40, 24])
    expected = sampling.make_pixel_grid(*size, CPU) / torch.tensor(size[::-1])
    actual = sampling.resize_image(ramp.permute(2, 0, 1)[None], *size)[0].permute(1, 2, 0)
    assert_allclose(actual[2:-2, 2:-2], expected[2:-2, 2:-2], atol=0.002)


def test_rows_are_interpolated_as_by_numpy():
    x, known_x = torch.linspace(-1, 5, 25), torch.tensor([0, 0.5, 2, 4])
    expected = [np.interp(x, known_x, column) for column in NOISE[0, 0, :2, :4]]
    assert_allclose(sampling.interpolate_rows(x, known_x, NOISE[0, 0, :2, :4].T).T, expected, atol=1e-6)


@pytest.mark.parametrize("threshold", [0.5, 0.995])
def test_the_nearest_valid_element_is_valid_and_valid_elements_are_their_own(threshold):
    valid = NOISE[0, 0] > threshold
    index = sampling.find_nearest_valid(valid)
    assert valid.flatten()[index].all()
    assert_array_equal(index[valid], valid.flatten().nonzero()[:, 0])


def test_the_nearest_valid_element_of_a_row_is_the_closer_one():
    valid = torch.tensor([[False, True, False, False, False, False, True, False]])
    assert sampling.find_nearest_valid(valid).tolist() == [[1, 1, 1, 1, 6, 6, 6, 6]]


@pytest.mark.parametrize("sigma", [0.6, 1, 2.5])
def test_a_narrow_blur_matches_scipy(sigma):
    expected = ndimage.gaussian_filter(NOISE.numpy(), sigma, mode="nearest", axes=(2, 3))
    assert_allclose(filters.blur_image(NOISE, sigma), expected, atol=0.005)


@pytest.mark.parametrize("sigma", [3, 7, 12])
def test_a_wide_blur_has_the_given_deviation(sigma):
    step = (torch.arange(160) >= 77).float().expand(1, 1, 24, -1)
    expected = ndimage.gaussian_filter1d(step.numpy(), sigma, mode="nearest")
    assert_allclose(filters.blur_image(step, sigma), expected, atol=0.025)


@pytest.mark.parametrize("radius", [0, 1, 2, 5, 40])
def test_morphology_matches_scipy(radius):
    size = 1, 1, 2 * radius + 1, 2 * radius + 1
    assert_array_equal(filters.dilate_image(NOISE, radius), ndimage.maximum_filter(NOISE, size, mode="nearest"))
    assert_array_equal(filters.erode_image(NOISE, radius), ndimage.minimum_filter(NOISE, size, mode="nearest"))


def test_the_local_mean_ignores_pixels_without_weight():
    weights = (NOISE[:, :1] > 0.5).float()
    assert_allclose(filters.compute_local_mean(torch.where(weights > 0, 0.3, 9.0), weights, 2), 0.3, atol=1e-4)


def test_inpainting_keeps_known_pixels_and_stays_within_their_range():
    weights = torch.zeros_like(NOISE[:, :1])
    weights[..., 5:12, 30:45] = 1
    filled = filters.inpaint_image((1 + NOISE).where(weights > 0, -9), weights)
    assert_array_equal(filled * weights, (1 + NOISE) * weights)
    assert 1 <= filled.min() < filled.max() <= 2


def test_color_encodings_have_their_standard_values_and_invert():
    values = torch.linspace(0, 1, 101)
    assert_allclose(color.decode_srgb(torch.tensor([0.02, 0.5, 1])), [0.001548, 0.214041, 1], atol=1e-6)
    assert_allclose(color.encode_srgb(color.decode_srgb(values)), values, atol=1e-6)
    assert_allclose(color.decode_log(color.encode_log(values)), values, atol=1e-6)
    assert_allclose(color.compute_luma(torch.eye(3)[..., None, None]).flatten(), [0.299, 0.587, 0.114])


def test_quantization_rounds_and_clips():
    assert color.quantize_image(torch.tensor([-1, 0.4, 0.6, 254.6, 300]) / 255).tolist() == [0, 0, 1, 255, 255]


@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 3)])
def test_an_uploaded_image_downloads_unchanged(shape):
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)[:, ::-1]
    image = color.upload_image(pixels, CPU)
    assert image.shape[2:] == (5, 7)
    assert_array_equal(color.download_image(image), pixels)
    assert_array_equal(color.download_image(image / 255), pixels)


@pytest.mark.parametrize("like", [np.zeros(1, np.float32), torch.zeros(1)], ids=["array", "tensor"])
def test_smoothstep_ascends_or_descends_in_the_type_of_its_input(like):
    values = convert_like([0, 1, 1.5, 2, 3, 4], like)
    assert smoothstep(1, 3, values).dtype == like.dtype
    assert_allclose(smoothstep(1, 3, values), [0, 0, 0.15625, 0.5, 1, 1])
    assert_allclose(smoothstep(3, 1, values), [1, 1, 0.84375, 0.5, 0, 0])


@pytest.mark.parametrize("factor", [2, 3, 4, 8])
def test_resizing_by_a_whole_factor_equals_the_kernels_of_pytorch(factor):
    image = torch.rand(2, 3, 24 * factor, 96 * factor, generator=torch.Generator().manual_seed(0))
    reduced = torch.nn.functional.avg_pool2d(image, factor)
    assert_allclose(sampling.resize_image(image, 24, 96), reduced, atol=1e-6)
    enlarged = torch.nn.functional.interpolate(reduced, scale_factor=factor, mode="bilinear")
    assert_allclose(sampling.resize_image(reduced, *image.shape[2:]), enlarged, atol=1e-5)
    assert_allclose(
        sampling.enlarge_rows(reduced, slice(5, 20), factor), enlarged[:, :, 5 * factor : 20 * factor], atol=1e-5
    )


def test_the_srgb_curves_equal_their_piecewise_definition():
    levels = np.linspace(-0.1, 1.2, 400)
    linear = np.where(levels <= 0.04045, levels / 12.92, ((np.abs(levels) + 0.055) / 1.055) ** 2.4)
    assert_allclose(color.decode_srgb(torch.from_numpy(levels).float()), linear, atol=1e-6)
    assert_allclose(color.encode_srgb(torch.from_numpy(linear).float()), levels, atol=1e-6)
