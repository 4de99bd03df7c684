"""Scalar shrinkage functions. Each minimises (z - a)^2 / 2 + penalty(z) for every entry a."""

import numpy as np

from subnyq._validation import Array

_EPSILON = 1e-12


def soft_threshold(a: Array, threshold: Array | float) -> Array:
    """Minimise with the penalty threshold |z|."""
    shrinkage = np.minimum(a, threshold)
    np.maximum(shrinkage, -threshold, out=shrinkage)
    return np.subtract(a, shrinkage, out=shrinkage)


def hard_threshold(a: Array, threshold: float) -> Array:
    """Minimise with the penalty threshold^2 / 2 on any z but zero."""
    return a * (np.abs(a) > threshold)


def reweighted_threshold(a: Array, threshold: float) -> Array:
    """Minimise with the penalty w |z|, with the weight w = threshold^2 / |a|."""
    power = np.square(a)
    np.maximum(power, threshold**2, out=power)
    np.divide(-(threshold**2), power, out=power)
    power += 1
    return np.multiply(power, a, out=power)


def lp_threshold(a: Array, weight: Array | float, p: float) -> Array:
    """Minimise with the penalty weight z^p, with a > 0 and 0 < p < 1, by fixed-point iteration."""
    min_nonzero = (2 * weight * (1 - p)) ** (1 / (2 - p)) + _EPSILON
    threshold = min_nonzero + weight * p * min_nonzero ** (p - 1)
    z = clipped = np.maximum(a, threshold)
    for _ in range(5):
        z = clipped - weight * p * z ** (p - 1)
    return z * (a > threshold)


def compute_laplace_threshold(power: Array, noise: float) -> Array:
    """Return the MAP soft threshold for a Laplacian signal of noisy mean square `power`."""
    return noise**2 / np.sqrt(np.maximum(power - noise**2, (1e-3 * noise) ** 2) / 2)


def compute_convex_threshold(sigma: float) -> float:
    """Return the threshold of a penalty that does not adapt to the signal.

    A fixed penalty implies sigma^2 divided by the signal's scale. That would zero all coefficients
    in the first rounds, so the threshold is bounded by sigma.
    """
    return sigma**2 / (sigma + 0.05)
