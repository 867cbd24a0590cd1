"""The low-rank inverse, with `numpy.linalg.solve` as the oracle."""

import numpy as np
import pytest

from distfs.engines.kernels.low_rank_inverse import (
    append_row,
    eliminate_variable,
    make_inverse,
    multiply_vector,
    truncate_inverse,
)


def create_linear_system(size):
    """Return a positive definite matrix, its inverse built row by row, and a right-hand side."""
    rng = np.random.default_rng(size)
    factor = rng.normal(size=(size, size + 3))
    matrix = factor @ factor.T
    inverse = make_inverse(size, 2 * size)
    for i in range(size):
        append_row(inverse, matrix[i, : i + 1].copy(), 0.0)
    return matrix, inverse, rng.normal(size=size)


@pytest.mark.parametrize("size", [1, 4, 8, 9, 43])
def test_append_row_builds_the_inverse(size):
    matrix, inverse, vector = create_linear_system(size)
    np.testing.assert_allclose(multiply_vector(inverse, vector), np.linalg.solve(matrix, vector), rtol=1e-8)


@pytest.mark.parametrize("size", [4, 9, 43])
def test_elimination_inverts_the_submatrix_and_truncation_reverts_it(size):
    matrix, inverse, vector = create_linear_system(size)
    original_solution = multiply_vector(inverse, vector)
    solution = original_solution.copy()
    eliminate_variable(inverse, solution, size - 1)
    eliminate_variable(inverse, solution, 0)
    expected = np.r_[0, np.linalg.solve(matrix[1:-1, 1:-1], vector[1:-1]), 0]
    np.testing.assert_allclose(solution, expected, rtol=1e-8)
    np.testing.assert_allclose(multiply_vector(inverse, vector), expected, rtol=1e-8)
    truncate_inverse(inverse, size)
    np.testing.assert_array_equal(multiply_vector(inverse, vector), original_solution)
