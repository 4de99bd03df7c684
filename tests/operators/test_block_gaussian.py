import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtri

import subnyq as sq


@pytest.mark.parametrize(("rate", "rows"), [(0.01, 11), (0.04, 44), (0.17, 185), (0.25, 272)])
def test_any_rate_gives_orthonormal_rows(rate, rows):
    matrix = sq.BlockGaussian((66, 66), rate, block=33).matrix
    assert matrix.shape == (rows, 1089)
    assert_allclose(matrix @ matrix.T, np.eye(rows), atol=1e-10)


def test_documented_procedure_rebuilds_the_matrix(rng):
    words = np.random.PCG64(np.random.SeedSequence([7, 8, 8])).random_raw(16 * 64)
    rows = ndtri(((words >> 12) + 0.5) / 2**52).reshape(16, 64)
    for index, row in enumerate(rows):
        row -= rows[:index].T @ (rows[:index] @ row)
        row /= np.linalg.norm(row)
    image = rng.random((8, 16))
    y = sq.BlockGaussian(image.shape, 0.25, block=8, seed=7)(image)
    assert_allclose(y[16:], rows @ image[:, 8:].ravel(), atol=1e-10)


@pytest.mark.parametrize("size", [96, 100])
def test_edge_blocks_cost_no_padding(size):
    op = sq.BlockGaussian((size, size), 0.1)
    assert op(np.ones((size, size))).size / size**2 == op.rate == pytest.approx(0.1, abs=0.001)


def test_channels_get_different_rows(rng):
    y = sq.BlockGaussian((8, 8, 3), 0.25, block=8)(rng.random((8, 8, 1)).repeat(3, axis=2))
    assert len(set(y.round(8))) == 48


@pytest.mark.parametrize("rate", [0, -0.1, 1.01, np.nan, "0.1", None])
@pytest.mark.parametrize("operator_class", [sq.BlockGaussian, sq.Spectral])
def test_invalid_rate_is_named(operator_class, rate):
    with pytest.raises(ValueError, match="rate must be above 0 and at most 1"):
        operator_class((8, 8), rate)


@pytest.mark.parametrize("shape", [(8,), (0, 4), (4.5, 4), (2, 2, 2, 2), (10**6, 10**6)])
@pytest.mark.parametrize("operator_class", [sq.BlockGaussian, sq.Spectral])
def test_invalid_shape_is_named(operator_class, shape):
    with pytest.raises(ValueError, match="shape"):
        operator_class(shape, 0.1)
