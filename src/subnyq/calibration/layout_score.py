"""How well measurements fit a sample of patterns, if the scene is a natural image.

The image is a Gaussian field with an exponential correlation along each axis, so the measurements
of known patterns are jointly Gaussian. The score is their leave-one-out log-likelihood under that
model. It is robust: an offset and a slow drift are free, the residuals follow Student's t, and
gross outliers are replaced at a fixed cost.
"""

from collections.abc import Sequence
from functools import cache, cached_property, lru_cache

import numpy as np
from scipy import fft

from subnyq._validation import Array
from subnyq.operators.pattern_sample import PatternSample

SAMPLE_COUNT = 256
"""The number of patterns on which a layout is judged."""

MIN_SAMPLE_COUNT = 16
"""Fewer patterns give no evidence."""

_CORRELATION_LENGTH = 0.2  # as a fraction of each side
_NOISE_RATIOS = np.array([0.02, 0.2, 2, 20])  # of the noise's variance to a typical measurement's
_MEAN_VARIANCE, _DRIFT_VARIANCE = 1e3, 1e5  # practically unconstrained
_DEGREES_OF_FREEDOM, _UPPER_QUARTILE = 4, 1.344  # of the magnitude of Student's t
_OUTLIER_THRESHOLD, _MAX_OUTLIER_COUNT = 12.0, 6
_OVERLOAD_RATIO = 1e9
_ROUNDING_FRACTION = 1e-6
# A pattern is redundant with about this fraction of its energy outside the earlier ones' span.
_MIN_INDEPENDENT_FRACTION, _MAX_REDUNDANT_FRACTION = 0.05, 0.02
_MARGIN, _RELATIVE_MARGIN = 10.0, 0.02  # in nats
# The structure, in nats, that shows an image. A median of several frames varies less by chance.
_MIN_STRUCTURE, _MIN_MEDIAN_STRUCTURE = 4.0, 10.0
# The best of many layouts can reach more by chance: up to this much more for each pattern.
_CHANCE_STRUCTURE = 0.06
# With fewer values in a frame, a real image can fail to show by chance.
_MIN_REJECTION_SIZE = 128
_MAX_UNIFORM_VARIANCE, _MAX_NOISE_KURTOSIS = 0.2, 10.0
_MAX_FINE_ENERGY_RATIO = 3.0
_MAX_CACHED_BYTES = 2**18


class LayoutModel:
    """The covariance of the measurements of a `PatternSample`.

    Its methods take `values` of shape (frames, windows, patterns).
    """

    def __init__(self, factors: Sequence[Array], block_count: int = 1) -> None:
        self.count, self._block_count = len(factors[0]), block_count
        self._spectra = [
            fft.dctn(factor.astype(np.float32), axes=(1, 2), norm="ortho", overwrite_x=True)
            for factor in factors
        ]

    def measure_evidence(self, values: Array) -> float:
        """Return the log-likelihood ratio, in nats, of a natural image to independent values."""
        if self.count < MIN_SAMPLE_COUNT:
            return 0.0
        values = _normalize(values)
        windows = values.reshape(-1, self.count)
        windows = windows[_is_informative(windows)]
        # The baseline of a block is then the same in whichever window a layout puts it.
        blocks = windows.reshape(-1, self.count // self._block_count)
        baseline = _score_windows(blocks, _get_independent_precision(blocks.shape[1]))
        return float(_score_windows(windows, self._precisions).sum() - baseline.sum())

    def measure_structure(self, values: Array) -> Array:
        """Return each frame's log-likelihood ratio of a natural image to independent pixels.

        Unlike `measure_evidence`, it ignores what the image's mean explains, unless the patterns
        are redundant: they then predict each other, whatever the image.
        """
        if self.count < MIN_SAMPLE_COUNT or self._white_precisions is None:
            return np.array([self.measure_evidence(frame[None]) for frame in values])
        windows = _normalize(values).reshape(-1, self.count)
        ratios = _score_windows(windows, self._precisions)
        ratios -= _score_windows(windows, self._white_precisions)
        return np.where(_is_informative(windows), ratios, 0).reshape(len(values), -1).sum(axis=1)

    def measure_fine_energy(self, values: Array) -> float:
        """Return the energy of `values` on the finer patterns, for which an image has little."""
        variances = _center_variances(self._covariance)
        variances += _MEAN_VARIANCE * (self._flat_response - np.median(self._flat_response)) ** 2
        weights = 1 / (1 + variances / (np.median(variances) or 1.0))
        values = replace_overloads(values)
        return float(np.sum(weights * (values - np.median(values, axis=-1, keepdims=True)) ** 2))

    def has_image(self, values: Array, *, is_clear: bool = False) -> bool:
        """Return whether the measurements show an image; with `is_clear`, by a wide margin."""
        threshold = _MIN_STRUCTURE if len(values) < 3 else _MIN_MEDIAN_STRUCTURE
        threshold += is_clear * _CHANCE_STRUCTURE * min(self.count, SAMPLE_COUNT)
        return bool(np.median(self.measure_structure(values)) >= threshold)

    def lacks_image(self, values: Array) -> bool:
        """Return whether there are enough measurements to show an image, and they show none."""
        if self.count < MIN_SAMPLE_COUNT or values[0].size < _MIN_REJECTION_SIZE:
            return False
        is_informative = bool(_is_informative(_normalize(values).reshape(-1, self.count)).any())
        return is_informative and not self.has_image(values) and not self._is_uniform(values)

    def _is_uniform(self, values: Array) -> bool:
        """Return whether a constant image with weak noise or fine texture explains `values`."""
        windows = _normalize(values).reshape(-1, self.count).T
        basis = np.c_[self._flat_response / np.abs(self._flat_response).max(), np.ones(self.count)]
        squares = (windows - basis @ np.linalg.lstsq(basis, windows)[0]) ** 2
        variance = squares.mean()
        is_gaussian = np.mean(squares**2) < _MAX_NOISE_KURTOSIS * variance**2
        is_weak = variance < _MAX_UNIFORM_VARIANCE * windows.var(axis=0).mean()
        return bool(variance < 1 or (is_weak and is_gaussian))

    @cached_property
    def _flat_response(self) -> Array:
        """The measurements of a constant image of 1."""
        sums = [spectra[:, 0, 0] * np.sqrt(spectra[0].size) for spectra in self._spectra]
        return np.prod(sums, axis=0, dtype=np.float64) + np.finfo(float).tiny

    @cached_property
    def _covariance(self) -> Array:
        return self._compute_covariance(_CORRELATION_LENGTH)

    @cached_property
    def _precisions(self) -> Array:
        return _compute_precisions(self._covariance, self._flat_response)

    @cached_property
    def _white_precisions(self) -> Array | None:
        """The precisions for independent pixels, or None if the patterns are redundant."""
        gram = self._compute_covariance(0.0)
        threshold = _MIN_INDEPENDENT_FRACTION * (np.median(_center_variances(gram)) or 1.0)
        pivots = np.linalg.cholesky(gram + threshold / 2 * np.eye(self.count)).diagonal()
        if np.mean(pivots**2 < 2 * threshold) > _MAX_REDUNDANT_FRACTION:
            return None
        return _compute_precisions(gram, self._flat_response)

    def _compute_covariance(self, correlation_length: float) -> Array:
        covariance = np.ones((self.count, self.count))
        for spectra in self._spectra:
            powers = (_compute_power(size, correlation_length) for size in spectra.shape[1:])
            weighted = (spectra * np.sqrt(np.outer(*powers))).reshape(self.count, -1)
            covariance *= weighted @ weighted.T
        return covariance


def get_model(sample: PatternSample) -> LayoutModel:
    """Return the model of `sample`. Those of small samples are cached."""
    if sum(factor.nbytes for factor in sample.factors) > _MAX_CACHED_BYTES:
        return LayoutModel(sample.factors, sample.block_count)
    key = tuple((factor.tobytes(), factor.dtype, factor.shape) for factor in sample.factors)
    return _get_cached_model(key, sample.block_count)


def is_clearly_higher(evidence: float, other: float) -> bool:
    """Return whether one layout's evidence exceeds another's by more than chance explains."""
    return evidence > other + _MARGIN + _RELATIVE_MARGIN * abs(other)


def is_much_rougher(fine_energy: float, other: float) -> bool:
    """Return whether one layout's `measure_fine_energy` rules it out against another's.

    The evidence treats a few large values as outliers, but in a simple scene they are the image.
    """
    return fine_energy > _MAX_FINE_ENERGY_RATIO * other


def replace_overloads(values: Array) -> Array:
    """Return `values` in double precision, with codes such as 9.9e37 replaced by the median."""
    values = values.astype(np.float64)
    magnitudes = np.abs(values)
    rank = int(0.9 * (values.size - 1))
    limit = _OVERLOAD_RATIO * np.partition(magnitudes, rank, axis=None)[rank]
    if 0 < limit < magnitudes.max():
        values[magnitudes > limit] = np.median(values)
    return values


@lru_cache(maxsize=12)
def _get_cached_model(key: tuple, block_count: int) -> LayoutModel:
    factors = [np.frombuffer(data, dtype).reshape(shape) for data, dtype, shape in key]
    return LayoutModel(factors, block_count)


def _normalize(values: Array) -> Array:
    """Return `values` in units of their rounding error."""
    values = replace_overloads(values)
    return values / (np.abs(values).max() or 1.0) / _ROUNDING_FRACTION


def _is_informative(windows: Array) -> Array:
    """Return False for normalised windows that are mostly one value, as for a synthetic scene."""
    deviations = np.abs(windows - np.median(windows, axis=1, keepdims=True))
    return np.mean(deviations > 1, axis=1) > 1 / 3


def _compute_power(size: int, correlation_length: float) -> Array:
    """Return the power spectrum, by DCT frequency, of a unit-variance exponential correlation."""
    power = 1 / (1 + (np.pi * correlation_length * np.arange(size)) ** 2)
    return power / power.mean()


def _center_variances(covariance: Array) -> Array:
    """Return the variance of each measurement's difference from the mean measurement."""
    return np.abs(covariance.diagonal() - 2 * covariance.mean(axis=0) + covariance.mean())


def _compute_precisions(covariance: Array, flat_response: Array) -> Array:
    """Return the inverse covariance of the measurements for each ratio of noise to signal."""
    unit = np.median(_center_variances(covariance)) or 1.0
    drift = _get_drift_basis(len(covariance))
    nuisance = np.outer(flat_response, flat_response * (_MEAN_VARIANCE / unit))
    nuisance += _DRIFT_VARIANCE * len(drift) * drift @ drift.T
    ratios = _NOISE_RATIOS[:, None, None]
    signal_and_noise = (covariance / unit + ratios * np.eye(len(drift))) / (1 + ratios)
    return np.linalg.inv(signal_and_noise + nuisance)


@cache
def _get_drift_basis(count: int) -> Array:
    """Return orthonormal polynomials in the acquisition index, of degree 2 at most."""
    return np.linalg.qr(np.vander(np.linspace(-1, 1, count), min(3, count // 8)))[0]


def _get_independent_precision(count: int) -> Array:
    drift = _get_drift_basis(count)
    return (np.eye(count) - drift @ drift.T)[None]


def _score_windows(windows: Array, precisions: Array) -> Array:
    """Return each normalised window's log-likelihood under the best of `precisions`."""
    middle, quartile = windows.shape[1] // 2, windows.shape[1] * 3 // 4
    windows = windows - np.partition(windows, middle)[:, middle, None] * (middle >= 4)
    roots = np.sqrt(np.diagonal(precisions, axis1=1, axis2=2))[:, None]
    gradients = windows @ precisions  # over the diagonal, these are the leave-one-out residuals
    outlier_counts = np.zeros(gradients.shape[:2])
    for remaining in range(_MAX_OUTLIER_COUNT, -1, -1):
        residuals = np.abs(gradients / roots)
        scales = np.partition(residuals, quartile)[..., quartile] / _UPPER_QUARTILE + 1
        model, window = np.nonzero(residuals.max(axis=2) > _OUTLIER_THRESHOLD * scales)
        if not remaining or not model.size:
            break
        index = residuals[model, window].argmax(axis=1)
        errors = gradients[model, window, index] / precisions[model, index, index]
        gradients[model, window] -= errors[:, None] * precisions[model, index]
        outlier_counts[model, window] += 1
    scores = np.log(roots / scales[..., None]) - _compute_cost(residuals / scales[..., None])
    return np.max(scores.sum(axis=2) - outlier_counts * _compute_cost(_OUTLIER_THRESHOLD), axis=0)


def _compute_cost(residual: Array | float) -> Array:
    """Return the negative log-density of Student's t, without its constant."""
    return (_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(residual**2 / _DEGREES_OF_FREEDOM)
