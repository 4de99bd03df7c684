import numpy as np
import pylops
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import subnyq as sq
from subnyq.operators import matrix as matrix_module
from subnyq.operators.svd import ThinSVD


@pytest.fixture
def small_image(grey):
    return grey.reshape(32, 2, 32, 2).mean(axis=(1, 3))


def _compute_psnr(small_image, matrix):
    op = sq.Matrix(small_image.shape, matrix)
    return sq.psnr(sq.reconstruct(op(small_image), op, effort="fast", noise=0).image, small_image)


@pytest.mark.parametrize("order", ["C", "F"])
def test_forward_is_the_product_with_the_flattened_image(rng, order):
    matrix, image = rng.standard_normal((7, 12)), rng.standard_normal((3, 4, 2))
    op = sq.Matrix(image.shape, matrix, order=order)
    for channel in range(2):
        assert_allclose(op(image)[:, channel], matrix @ image[..., channel].ravel(order))


def test_only_the_span_of_the_patterns_matters(rng, small_image):
    patterns = rng.random((400, 1024)) < 0.5
    basis = np.linalg.qr(patterns.T.astype(float))[0].T
    mixing = np.linalg.qr(rng.standard_normal((400, 400)))[0] * np.geomspace(1, 1e-3, 400)
    expected = _compute_psnr(small_image, basis)
    assert expected > 23
    for matrix in (patterns, 1e6 * patterns, mixing @ basis, np.vstack([patterns, patterns[:50]])):
        assert _compute_psnr(small_image, matrix) == pytest.approx(expected, abs=0.5)


def test_more_rows_than_pixels_give_the_exact_image(rng, small_image):
    assert _compute_psnr(small_image[:16, :16], rng.random((400, 256)) < 0.5) > 80


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array, aslinearoperator])
def test_iterating_is_as_good_as_factorising(rng, small_image, monkeypatch, kind):
    patterns = (rng.random((400, 1024)) < 0.5).astype(float)
    exact = _compute_psnr(small_image, patterns)
    monkeypatch.setattr(matrix_module, "_MAX_DENSE_COST", 0)
    monkeypatch.setattr(matrix_module, "_MAX_OTHER_COST", 0)
    assert _compute_psnr(small_image, kind(patterns)) > exact - 0.5


def test_a_pylops_operator_equals_its_dense_matrix(rng, small_image):
    restriction = pylops.Restriction(1024, np.sort(rng.choice(1024, 500, replace=False)))
    assert _compute_psnr(small_image, restriction) == pytest.approx(
        _compute_psnr(small_image, restriction.todense()), abs=0.01
    )


def test_many_frames_share_one_factorisation(rng, monkeypatch):
    calls, factorize = [], ThinSVD.from_matrix
    monkeypatch.setattr(ThinSVD, "from_matrix", lambda matrix: calls.append(1) or factorize(matrix))
    op = sq.Matrix((8, 8), rng.standard_normal((30, 64)))
    sq.reconstruct_many(rng.standard_normal((3, 30)), op, effort="fast", noise=0)
    assert len(calls) == 1


def test_a_wrong_adjoint_is_rejected(rng):
    matrix = rng.standard_normal((20, 64))
    doubled = LinearOperator(matrix.shape, matrix.dot, lambda y: 2 * matrix.T @ y)
    with pytest.raises(ValueError, match=r"adjoint .* does not match"):
        sq.reconstruct(rng.standard_normal(20), sq.Matrix((8, 8), doubled))


def test_later_changes_to_the_users_array_do_not_reach_it():
    matrix = np.ones((2, 4))
    op = sq.Matrix((2, 2), matrix)
    matrix[:] = 0
    assert_allclose(op(np.ones((2, 2))), [4, 4])


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.ones((12, 5)), "12 columns, one for each pixel; transpose it"),
        (np.ones(12), "one row a pattern"),
        (np.zeros((5, 12)), "all zero"),
        (np.full((5, 12), np.nan), "NaN"),
        (LinearOperator((5, 12), lambda x: x[:5]), "needs its adjoint"),
    ],
)
def test_bad_matrices_are_rejected(matrix, message):
    with pytest.raises(ValueError, match=message):
        sq.Matrix((3, 4), matrix)
