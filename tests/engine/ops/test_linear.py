"""Sparse products, solvers, rotations and weighted statistics, against NumPy and SciPy."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.transform import Rotation

from ostec.ops import linear, statistics


def draw_normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def make_system(size):
    """A positive definite matrix whose unknowns differ in scale by a factor of 10,000."""
    root, scales = draw_normal(size, 3 * size), torch.logspace(-2, 2, size)[:, None]
    return root @ root.T * scales * scales.T, draw_normal(size, 3, seed=1) * scales, scales.numpy()


def test_a_sparse_product_adds_repeated_entries_and_has_empty_rows():
    rows, columns, values = torch.tensor([3, 1, 3, 3, 1]), torch.tensor([0, 2, 0, 1, 1]), draw_normal(5)
    expected = sparse.coo_array((values.numpy(), (rows.numpy(), columns.numpy())), (6, 3)) @ draw_normal(3, 2).numpy()
    assert_allclose(linear.SparseMatrix.from_entries(rows, columns, values, 6) @ draw_normal(3, 2), expected, atol=1e-6)


def test_combining_rows_matches_indexing():
    table, indices, weights = draw_normal(7, 2), torch.arange(60).view(4, 5, 3) % 7, draw_normal(4, 5, 3)
    assert_allclose(
        linear.combine_rows(table, indices, weights), (table[indices] * weights[..., None]).sum(2), atol=1e-6
    )


@pytest.mark.parametrize("iteration_count", [25, 300], ids=["sufficient", "past convergence"])
def test_conjugate_gradients_match_a_direct_solve_in_each_column(iteration_count):
    matrix, rhs, scales = make_system(40)
    rhs[:, 1] = 0
    actual = linear.solve_conjugate_gradients(matrix.matmul, rhs, matrix.diagonal()[:, None], iteration_count)
    assert_allclose(
        actual.numpy() * scales, np.linalg.solve(matrix.double().numpy(), rhs.double().numpy()) * scales, atol=1e-5
    )


def test_a_badly_scaled_system_is_solved_in_float32():
    matrix, rhs, scales = make_system(40)
    expected = np.linalg.solve(matrix.double().numpy(), rhs.double().numpy())
    assert_allclose(linear.solve_positive_definite(matrix, rhs).numpy() * scales, expected * scales, atol=1e-6)


@pytest.mark.parametrize("scale", [0, 1e-5, 0.1, 3])
def test_rotation_vectors_match_scipy(scale):
    vectors = scale * draw_normal(6, 3)
    assert_allclose(
        linear.convert_rotation_vectors(vectors), Rotation.from_rotvec(vectors.numpy()).as_matrix(), atol=1e-6
    )


def test_the_zero_rotation_has_its_generators_as_gradient():
    jacobian = torch.autograd.functional.jacobian(linear.convert_rotation_vectors, torch.zeros(3))
    assert_allclose(jacobian[..., 2], [[0, -1, 0], [1, 0, 0], [0, 0, 0]], atol=1e-6)


def test_the_weighted_mean_matches_numpy_and_is_0_without_weight():
    images, weights = draw_normal(2, 3, 8, 9), draw_normal(1, 1, 8, 9, seed=1).abs()
    expected = np.average(images.numpy(), (2, 3), weights[0, 0].numpy(), keepdims=True)
    assert_allclose(statistics.compute_mean(images, weights), expected, atol=1e-5)
    assert not statistics.compute_mean(images, 0 * weights).any()


def test_weighted_quantiles_match_numpy():
    values, weights, fractions = draw_normal(3, 50), draw_normal(50, seed=1).clamp(min=0), (0.1, 0.5, 0.9)
    expected = np.quantile(values.numpy(), fractions, 1, weights=weights.numpy(), method="inverted_cdf")
    assert_allclose(statistics.compute_quantiles(values, weights, *fractions), expected.T)


def test_a_quantile_band_keeps_the_weights_of_the_middle_keys():
    keys, weights = torch.tensor([5.0, 1, 4, 2, 3]), torch.tensor([2.0, 2, 3, 3, 3])
    assert statistics.select_quantile_band(keys, weights, 0.2, 0.8).tolist() == [0, 0, 3, 3, 3]
