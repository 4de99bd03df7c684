import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.linalg import fractional_matrix_power

from subnyq.training.learned_matrix import (
    LearnedMatrix,
    compute_matrix_power,
    compute_second_moments,
)


@pytest.fixture
def walks(rng):
    """Three neighbouring blocks of 6 values each."""
    return rng.standard_normal((4000, 18)).cumsum(axis=1)


@pytest.fixture
def learned(walks):
    matrix = LearnedMatrix(2, 6, span=3, noise=1e-3)
    matrix.set_principal(compute_second_moments(torch.tensor(walks).split(700)))
    return matrix


def test_matrix_power(walks):
    covariance = np.cov(walks.T)
    actual = compute_matrix_power(torch.tensor(covariance), -0.5, 0.0)
    assert_allclose(actual, fractional_matrix_power(covariance, -0.5), atol=1e-5)


@torch.no_grad()
def test_rows_start_as_the_principal_components(learned, walks):
    components = np.linalg.svd(walks[:, 6:12], full_matrices=False)[2][:2]
    assert_allclose(np.abs(learned().numpy() @ components.T), np.eye(2), atol=1e-4)


@torch.no_grad()
def test_the_decoder_is_least_squares_for_any_rows(learned, walks, rng):
    rows = np.linalg.qr(rng.standard_normal((6, 2)))[0].T
    learned.set_rows(torch.tensor(rows))
    assert_allclose(learned(), rows, atol=1e-5)
    y = (walks.reshape(-1, 3, 6) @ rows.T).reshape(-1, 6)
    expected = np.linalg.lstsq(y, walks[:, 6:12])[0]
    assert_allclose(learned.compute_decoder(learned()), expected, atol=1e-3)
    error = walks[:, 6:12] - y @ expected
    assert_allclose(learned.compute_error_covariance(), error.T @ error / len(error), atol=1e-3)


def test_refining_beats_the_principal_components(learned):
    before = learned.compute_error_covariance().trace().item()
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        learned.refine()
    assert learned.compute_error_covariance().trace().item() < 0.995 * before
