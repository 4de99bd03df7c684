"""Each shrinkage function against a search over a fine grid."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import laplace, norm

from subnyq.priors.shrinkage import (
    compute_laplace_threshold,
    hard_threshold,
    lp_threshold,
    reweighted_threshold,
    soft_threshold,
)

A = np.linspace(-4.03, 3.98, 60)
GRID = np.arange(-5000, 5001)[:, None] / 1000


def minimize_on_grid(penalty, a=A):
    return GRID[np.argmin((GRID - a) ** 2 / 2 + penalty, axis=0), 0]


def test_soft_threshold():
    assert_allclose(soft_threshold(A, 0.7), minimize_on_grid(0.7 * abs(GRID)), atol=1e-3)


def test_hard_threshold():
    assert_allclose(hard_threshold(A, 1.3), minimize_on_grid(1.3**2 / 2 * (GRID != 0)), atol=1e-3)


def test_reweighted_threshold():
    assert_allclose(
        reweighted_threshold(A, 1.3), minimize_on_grid(1.3**2 / abs(A) * abs(GRID)), atol=1e-3
    )


@pytest.mark.parametrize("p", [0.2, 0.5, 0.9])
def test_lp_threshold(p):
    assert_allclose(
        lp_threshold(abs(A), 0.8, p), minimize_on_grid(0.8 * abs(GRID) ** p, abs(A)), atol=5e-3
    )


def test_laplace_threshold_gives_the_map_estimate():
    noise, signal = 0.8, laplace(scale=1.1)
    log_posterior = norm(scale=noise).logpdf(GRID - A) + signal.logpdf(GRID)
    threshold = compute_laplace_threshold(np.array(signal.var() + noise**2), noise)
    assert_allclose(soft_threshold(A, threshold), GRID[log_posterior.argmax(axis=0), 0], atol=1e-3)
