"""The noise of a coil array: its covariance between coils, and its level.

Noise has the same power at every frequency, whereas the signal decays. So a combination of coils
whose power is equal in the outermost samples and near the centre holds noise alone.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from subnyq._validation import Array, as_finite

# The outer band holds this fraction of the samples.
_OUTER_FRACTION = 1 / 6
MIN_SAMPLES_PER_COIL = 5
_MAX_BAND_SAMPLES = 2**14
# The inner band's limits, relative to the outer band's radius.
_INNER_BAND = (0.06, 0.3)
# A combination is all signal if its inner-to-outer power ratio is half of the largest in the data,
# held to this range. Below the range, signal and noise are indistinguishable.
_SIGNAL_RATIO_RANGE = (2.0, 20.0)
# A covariance is estimated only if some combination has this fraction of noise.
_MIN_NOISE_FRACTION = 0.75
# With fewer coils, even the weakest combination may hold much signal.
_MIN_REDUNDANT_COILS = 4
# Relative to the median eigenvalue. Dead or linearly dependent channels are not amplified past it.
_MIN_EIGENVALUE = 0.02


def check_noise_covariance(covariance: ArrayLike, coil_count: int) -> Array:
    """Return `covariance` as complex128, after checking that it is one for `coil_count` coils."""
    matrix = as_finite("noise_covariance", covariance).astype(np.complex128)
    if matrix.shape != (coil_count, coil_count):
        raise ValueError(
            f"noise_covariance has shape {matrix.shape}, expected {(coil_count, coil_count)} "
            f"for {coil_count} coils"
        )
    if not is_covariance(matrix):
        raise ValueError("noise_covariance must be Hermitian, positive semidefinite and not zero")
    return matrix


def is_covariance(matrix: Array) -> bool:
    """Return whether a square matrix is Hermitian, positive semidefinite and not zero."""
    tolerance = 1e-4 * np.abs(matrix).max()
    is_hermitian = np.abs(matrix - matrix.conj().T).max() < tolerance
    return bool(is_hermitian and np.linalg.eigvalsh(matrix)[0] > -tolerance)


def compute_covariance(samples: Array) -> Array:
    """Return the mean of `n n^H` over the columns `n` of a (coils, samples) array."""
    values = samples.astype(np.complex128)
    return values @ values.conj().T / values.shape[1]


def estimate_scan_covariance(samples: Array) -> Array:
    """Estimate the covariance from a noise scan of shape (coils, samples).

    Sampling error adds about `coils / samples` to the variance of the log eigenvalues. They are
    shrunk accordingly, since whitening by that error would leave some combinations too noisy.
    """
    variances, basis = np.linalg.eigh(compute_covariance(samples))
    logarithms = np.log(np.maximum(variances, 1e-12 * variances[-1]))
    error = len(samples) / samples.shape[1]
    shrunk = np.exp((1 - error / max(logarithms.var(), error)) * (logarithms - logarithms.mean()))
    return (basis * (shrunk * variances.sum() / shrunk.sum())) @ basis.conj().T


def compute_whitening_matrix(covariance: Array | None, coil_count: int) -> Array:
    """Return the inverse square root of `covariance`, scaled to preserve the mean noise power."""
    if covariance is None:
        return np.eye(coil_count, dtype=np.complex128)
    variances, basis = np.linalg.eigh(covariance)
    typical = np.median(variances[variances > 1e-6 * variances[-1]])
    variances = np.maximum(variances, _MIN_EIGENVALUE * typical)
    return (basis * np.sqrt(variances.mean() / variances)) @ basis.conj().T


def resolve_noise_covariance(
    provided: ArrayLike | None, samples: Array, radii: Array
) -> Array | None:
    """Return the `provided` covariance after checking it, or else an estimate from the samples."""
    if provided is None:
        return estimate_noise_covariance(samples, radii)
    return check_noise_covariance(provided, len(samples))


def estimate_noise_covariance(samples: Array, radii: Array) -> Array | None:
    """Estimate the noise covariance, with a mean variance of 1, from the k-space itself.

    Combinations of coils in which the signal hides the noise get a typical variance.

    Parameters
    ----------
    samples : ndarray of shape (coils, samples)
    radii : ndarray of shape (samples,)
        Each sample's distance from zero frequency.

    Returns
    -------
    ndarray of shape (coils, coils), or None if there are too few samples or no visible noise.
    """
    if (bands := _compute_band_covariances(samples, radii)) is None:
        return None
    outer, inner, _ = bands
    variances = np.linalg.eigvalsh(outer)
    variances = variances[variances > 1e-9 * variances[-1]]
    typical = min(variances[(len(variances) - 1) // 2], 2 * variances[0])
    outer = outer + 1e-6 * typical * np.eye(len(outer))
    ratios, combinations = linalg.eigh(inner, outer)
    fractions = _compute_noise_fractions(ratios)
    is_noisy = fractions[len(outer) - len(variances)] >= _MIN_NOISE_FRACTION
    if not is_noisy or ratios[-1] < _SIGNAL_RATIO_RANGE[0]:
        return None
    components = outer @ combinations  # `outer` is the sum of their outer products
    noise = (components * fractions) @ components.conj().T
    powers, basis = np.linalg.eigh(outer - noise)
    covariance = noise + (basis * np.minimum(powers, typical)) @ basis.conj().T
    return covariance / covariance.diagonal().real.mean()


def estimate_noise_level(samples: Array, radii: Array, covariance: Array | None) -> float | None:
    """Estimate the standard deviation of each part of the noise, as an RMS over the coils.

    It is measured in the combinations of whitened coils that hold the least signal. Returns None
    if there are too few samples, or too few coils for any combination to be free of signal.
    """
    if (bands := _compute_band_covariances(samples, radii)) is None:
        return None
    whitening = compute_whitening_matrix(covariance, len(samples))
    outer, inner = (whitening @ band @ whitening.conj().T for band in bands[:2])
    # Ranked in the inner band, so that the choice does not favour low noise in the outer one.
    inner_power, basis = np.linalg.eigh(inner)
    outer_power = np.sum(basis.conj() * (outer @ basis), axis=0).real
    independent = np.flatnonzero(outer_power > 1e-9 * outer_power.max())
    fractions = _compute_noise_fractions(inner_power[independent] / outer_power[independent])
    # Without a covariance, equal powers in both bands may also be those of a sparse image.
    is_used = (fractions > 0.95) & (covariance is not None)
    if len(independent) < _MIN_REDUNDANT_COILS and not is_used.any():
        return None
    is_used[: max(1, len(independent) // 4)] = True
    return float(bands[2] * np.sqrt(outer_power[independent[is_used]].mean() / 2))


def _compute_noise_fractions(power_ratios: Array) -> Array:
    signal_ratio = np.clip(power_ratios.max() / 2, *_SIGNAL_RATIO_RANGE)
    return np.interp(power_ratios, (1, signal_ratio), (1, 0))


def _compute_band_covariances(samples: Array, radii: Array) -> tuple[Array, Array, float] | None:
    """Return the covariances of the outer and inner bands of `samples / scale`, and the scale."""
    outer = np.flatnonzero(radii >= np.quantile(radii, 1 - _OUTER_FRACTION))
    lower, upper = np.multiply(_INNER_BAND, np.median(radii[outer]))
    inner = np.flatnonzero((radii > lower) & (radii < upper))
    if min(len(outer), len(inner)) < MIN_SAMPLES_PER_COIL * len(samples):
        return None
    outer, inner = (band[:: 1 + len(band) // _MAX_BAND_SAMPLES] for band in (outer, inner))
    if not (scale := float(np.abs(samples[:, outer]).max())):
        return None
    # These weights keep the few lowest frequencies from dominating, and preserve the noise power.
    weights = radii[inner] / np.sqrt(np.mean(radii[inner] ** 2))
    bands = samples[:, outer] / scale, samples[:, inner] / scale * weights
    return compute_covariance(bands[0]), compute_covariance(bands[1]), scale
