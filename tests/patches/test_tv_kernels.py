"""The compiled steps of total variation against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from subnyq.priors.tv import minimize_tv

STEP, RELAX = 0.02, 1.9


def iterate_with_numpy(initial, fit, mixing, bounds):
    x, dual_bounds, dual_gradient = (
        initial.copy(),
        np.zeros_like(initial),
        np.zeros((2, *initial.shape)),
    )
    while True:
        divergence = np.diff(dual_gradient[0], axis=0, prepend=0) + np.diff(
            dual_gradient[1], axis=1, prepend=0
        )
        estimate = fit(x + (divergence @ mixing - dual_bounds) / 9)
        yield estimate, np.sqrt(np.mean((estimate - x) ** 2))
        extrapolated, x = 2 * estimate - x, x + RELAX * (estimate - x)
        z = extrapolated @ mixing
        gradient = np.diff(z, axis=0, append=z[-1:]), np.diff(z, axis=1, append=z[:, -1:])
        unprojected = dual_gradient + np.stack(gradient)
        length = np.sqrt(np.sum(unprojected**2, axis=(0, 3), keepdims=True))
        dual_gradient += RELAX * (
            unprojected * 9 * STEP / np.maximum(length, 9 * STEP) - dual_gradient
        )
        dual_bounds += RELAX * (extrapolated - np.clip(extrapolated + dual_bounds, *bounds))


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 6, 2), (6, 1, 3), (7, 19, 1), (5, 18, 4)])
@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (0.3, 0.6)])
def test_iterates_match_numpy(shape, is_complex, bounds, rng):
    initial, channels = rng.random(shape, np.float32), shape[2]
    mixing = np.eye(channels) - (0 if is_complex or channels == 1 else 2 / 3 / channels)

    def fit(x):
        return (initial + 8 * x) / 9

    compiled = minimize_tv(initial, fit, STEP, is_complex, lambda x: x.clip(*bounds))
    reference = iterate_with_numpy(initial, fit, mixing, bounds)
    for _ in range(8):
        for actual, expected in zip(next(compiled), next(reference), strict=True):
            assert_allclose(actual, expected, atol=1e-5)
