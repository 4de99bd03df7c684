"""Detection of a detector's offset, slow drift and outliers.

The residual of a smooth fit is close to white for measurements of an image. An offset or a drift
leaves a trend in it along the acquisition order, and an outlier leaves a spike.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np
from scipy import fft

from subnyq._validation import Array
from subnyq.calibration.outliers import (
    compute_flattening,
    confirm_outliers,
    find_inconsistent,
    find_outlier_candidates,
    may_be_test_chart,
)
from subnyq.calibration.projection import Projection
from subnyq.calibration.smooth_fit import SmoothFit, SmoothModel
from subnyq.operators.cgls import norm

# With fewer pixels in a pattern, a fault is indistinguishable from a point or an edge.
_MIN_PATTERN_PIXELS = 100
_MIN_MEASUREMENTS = 48
# The pattern that stands for all: not the constant one, and before any scrambled ones.
_PROBE_INDEX = 7
_MAX_ITERATIONS = 16
_MAX_OUTLIER_FRACTION = 0.1
_MAX_READMISSION_COUNT = 24
# The result of `compute_flattening` that the first outliers must reach, and later ones.
_MIN_FIRST_FLATTENING, _MIN_FLATTENING = 0.15, 0.04
# The numbers of trend components to try. The first component is the offset.
_TREND_ORDERS = (1, 2, 8, 11, 14, 18, 24, 32)
_MAX_TREND_VALUES = 2**23
# A trend must explain this much of the residual, in variances: at first, and once it is known.
_DETECTION_THRESHOLD, _REFINEMENT_THRESHOLD = 40.0, 10.0
_COST_PER_COMPONENT = 3.0
# A weaker trend is harmless: relative to the residual's energy, and to that of the image.
_MIN_TREND_FRACTION, _MIN_TREND_POWER = 0.01, 1e-4


@dataclass(frozen=True)
class Faults:
    """A hypothesis on the faults in `y`, and the smooth fit of `y` under its projection."""

    y: Array
    projection: Projection
    trend_order: int
    fit: SmoothFit
    divided_drift: float = 0.0  # the range of the drift that a division has removed from `y`

    @property
    def is_empty(self) -> bool:
        return not (self.trend_order or len(self.projection.excluded_indices))


class FaultDetector:
    """Finds faults in the measurements of one operator, which are in acquisition order."""

    def __init__(self, model: SmoothModel) -> None:
        self._model, op = model, model.op
        self._channel_count = op.out_shape[-1] if op.channelwise else 1
        self._length = prod(op.out_shape) // self._channel_count
        self._pattern_pixels = self._pattern_sum = 0.0
        self.has_nonnegative_patterns = self.has_random_patterns = self.has_binary_patterns = False
        if not (op.complex_data or op.has_frame_axis or self._length < _MIN_MEASUREMENTS):
            impulse = np.zeros(op.out_shape, np.float32)
            impulse.flat[self._channel_count * _PROBE_INDEX] = 1
            pattern = op.adjoint(impulse) / model.gain
            self._pattern_sum = float(np.abs(pattern).sum())
            self._pattern_pixels = (self._pattern_sum / (norm(pattern) or 1.0)) ** 2
            self.has_nonnegative_patterns = bool(pattern.min() >= -1e-4 * pattern.max())
            self.has_binary_patterns = (
                self._pattern_sum > 0.99 * self._pattern_pixels * np.abs(pattern).max()
            )
            spectrum = np.abs(fft.dctn(pattern, axes=(0, 1), norm="ortho"))
            spectrum = spectrum[..., pattern.any(axis=(0, 1))] if pattern.ndim == 3 else spectrum
            # No image resembles a pattern whose spectrum is broad.
            is_broad = np.median(spectrum) * spectrum.size**0.5 > 0.3 * norm(spectrum)
            self.has_random_patterns = bool(is_broad) and self.is_applicable

    @property
    def is_applicable(self) -> bool:
        """Whether faults are distinguishable from the image in this operator's measurements."""
        pixel_count = prod(self._model.op.shape[:2])
        return bool(self._pattern_pixels >= min(_MIN_PATTERN_PIXELS, pixel_count / 4))

    @property
    def has_global_patterns(self) -> bool:
        """Whether a pattern covers much of the image."""
        return 8 * self._pattern_pixels >= prod(self._model.op.shape[:2])

    def find_faults(self, y: Array, excluded_indices: Array) -> Faults:
        """Add outliers and trend components to the projection until the residual shows none."""
        faults = self.fit_faults(y, excluded_indices, 0)
        is_constant = abs(faults.fit.mean) * y.size**0.5 > 1e6  # the rest is rounding error
        if is_constant or not self.is_applicable:
            return faults
        inconsistent = find_inconsistent(y, self._model.op)
        for _ in range(_MAX_ITERATIONS):
            is_first = len(faults.projection.excluded_indices) == len(excluded_indices)
            # The trend comes first: under 0/1 Hadamard patterns an offset resembles one outlier.
            if (trend_order := self._choose_trend_order(faults)) > faults.trend_order:
                faults = self.fit_faults(y, faults.projection.excluded_indices, trend_order)
            elif (extended := self._add_outliers(y, faults, is_first, inconsistent)) is not None:
                faults = extended
            else:
                break
        certain = np.intersect1d(faults.projection.excluded_indices, inconsistent)
        excluded_indices = np.union1d(excluded_indices, certain)
        outlier_count = len(faults.projection.excluded_indices) - len(excluded_indices)
        if outlier_count and not self.has_random_patterns:
            baseline = self.fit_faults(y, excluded_indices, faults.trend_order)
            if may_be_test_chart(baseline.fit, faults.fit, self._model.op, outlier_count):
                faults = baseline
            else:
                faults = self._readmit_measurements(y, faults, excluded_indices)
        if faults.trend_order > 1 and self.has_nonnegative_patterns:
            return self._divide_by_gain(faults)
        return faults

    def estimate_pair_sum(self, y: Array, is_excluded: Array) -> float:
        """Return the sum that two complementary frames would measure without an offset."""
        fit = self.fit_faults(np.where(is_excluded, 0, y), np.flatnonzero(is_excluded), 0).fit
        return fit.mean * fit.scale * self._pattern_sum

    def remove_faults(self, faults: Faults) -> tuple[Array, list[str], tuple[str, ...]]:
        """Return the corrected measurements, a phrase for each trend correction, and warnings."""
        if faults.is_empty:
            return faults.y, [], ()
        fit, model, corrections = faults.fit, self._model, []
        y = faults.y - fit.nuisance
        warnings: tuple[str, ...] = ()
        if faults.trend_order:
            trend = self._compute_trend(faults)
            offset, drift = trend.mean(), max(np.ptp(trend, axis=0).max(), faults.divided_drift)
            corrections += [f"offset {offset:.3g}"] * bool(abs(offset) > drift)
            corrections += [f"drift {drift:.3g}"] * (faults.trend_order > 1)
        visible_norm = norm(faults.projection(model.constant_response))
        if visible_norm < 1e-4 * norm(model.constant_response) and not model.op.complex_data:
            y -= fit.scale * fit.image.min() * model.constant_response
            warnings = (
                "the measurement of the image's mean was excluded, so the darkest region is taken "
                "to be zero",
            )
        return y.astype(faults.y.dtype), corrections, warnings

    def _compute_trend(self, faults: Faults) -> Array:
        """Return the fitted offset and drift, of shape (measurements, channels)."""
        projection = faults.projection
        trend = projection.fit_coefficients(faults.fit.nuisance) @ projection.components
        return trend.reshape(self._length, -1)

    def _divide_by_gain(self, faults: Faults) -> Faults:
        """Treat the drift as a change of the illumination, if the image then fits better."""
        fit, trend = faults.fit, self._compute_trend(faults)
        offset, drift = trend.mean(axis=0), np.ptp(trend, axis=0).max()
        level = (faults.y - fit.nuisance).reshape(trend.shape).mean(axis=0)
        if (drift >= 0.7 * np.abs(level)).any():
            return faults
        y = (faults.y.reshape(trend.shape) - offset) / (1 + (trend - offset) / level) + offset
        y = y.reshape(faults.y.shape).astype(faults.y.dtype)
        trial = self.fit_faults(y, faults.projection.excluded_indices, faults.trend_order)
        is_better = trial.fit.scale * norm(trial.fit.residual) < fit.scale * norm(fit.residual)
        return replace(trial, divided_drift=drift) if is_better else faults

    def _readmit_measurements(self, y: Array, faults: Faults, known_indices: Array) -> Faults:
        """Test each of a few outliers alone: one in a coarse pattern implicates its harmonics."""
        indices = np.setdiff1d(faults.projection.excluded_indices, known_indices)
        if not 1 < len(indices) <= _MAX_READMISSION_COUNT:
            return faults
        trend = self._compute_trend(faults).ravel()
        errors = np.abs(faults.fit.nuisance.ravel() - trend)[indices]
        # The largest errors need no test.
        for index in indices[np.argsort(errors)][: np.count_nonzero(errors < 0.3 * errors.max())]:
            others = np.setdiff1d(faults.projection.excluded_indices, index)
            trial = self.fit_faults(y, others, faults.trend_order)
            if compute_flattening(trial.fit, faults.fit, self._model.op) < _MIN_FLATTENING / 2:
                faults = trial
        return faults

    def _add_outliers(
        self, y: Array, faults: Faults, is_first: bool, inconsistent: Array
    ) -> Faults | None:
        """Return `faults` with the most evident further outliers, or None if there are none.

        A candidate among the indices `inconsistent` needs no confirmation from the image.
        """
        op, excluded_indices = self._model.op, faults.projection.excluded_indices
        block_length = int(self._pattern_pixels * op.rate)
        candidates = find_outlier_candidates(y, faults.fit, excluded_indices, block_length)
        if not 0 < len(candidates) <= _MAX_OUTLIER_FRACTION * y.size:
            return None
        if len(certain := np.intersect1d(candidates, inconsistent)):
            return self.fit_faults(y, np.union1d(excluded_indices, certain), faults.trend_order)
        trial = self.fit_faults(y, np.union1d(excluded_indices, candidates), faults.trend_order)
        if self.has_random_patterns:
            return trial
        flattening = compute_flattening(faults.fit, trial.fit, op)
        if flattening < (_MIN_FIRST_FLATTENING if is_first else _MIN_FLATTENING):
            return None
        is_confirmed = confirm_outliers(candidates, faults.fit, trial.fit, op)
        if is_confirmed.all() or not is_confirmed.any():
            return trial if is_confirmed.any() else None
        excluded_indices = np.union1d(excluded_indices, candidates[is_confirmed])
        return self.fit_faults(y, excluded_indices, faults.trend_order)

    def fit_faults(self, y: Array, excluded_indices: Array, trend_order: int) -> Faults:
        """Fit an image to `y` without `excluded_indices` and the first `trend_order` components."""
        trend: Array = np.empty((0, self._length))
        if trend_order:
            has_offset = self._measure_offset_visibility(excluded_indices) > 0
            trend = self._trend[0 if has_offset else 1 : trend_order]
        if self._channel_count > 1:
            trend = np.kron(trend, np.eye(self._channel_count))
        projection = Projection(excluded_indices, trend)
        is_trivial = not (trend_order or len(excluded_indices))
        fit = self._model.fit(y, None if is_trivial else projection)
        return Faults(y, projection, trend_order, fit)

    def _measure_offset_visibility(self, excluded_indices: Array) -> float:
        """Return the norm of the part of a unit offset that no change of the image's mean explains.

        It is small for 0/1 patterns, and zero if every pattern has the same sum.
        """
        ones, exclusion = np.ones(self._model.op.out_shape), None
        if len(excluded_indices):
            exclusion = Projection(excluded_indices, np.empty((0, ones.size)))
        visibility = norm(self._model.add_mean(exclusion)(ones)) / norm(ones)
        return visibility if visibility > 1e-4 else 0.0

    @cached_property
    def _trend(self) -> Array:
        """Polynomials of increasing degree in the acquisition index, as orthonormal rows."""
        affordable = max(_MAX_TREND_VALUES // (self._length * self._channel_count**2), 1)
        count = min(_TREND_ORDERS[-1], affordable, int(1.2 * self._length**0.5))
        rows = np.polynomial.legendre.legvander(np.linspace(-1, 1, self._length), count - 1).T
        return np.linalg.inv(np.linalg.cholesky(rows @ rows.T)) @ rows

    def _choose_trend_order(self, faults: Faults) -> int:
        """Return the next larger order if the residual has a trend, or else the current order."""
        residual = faults.fit.residual.reshape(self._length, -1).astype(np.float64)
        if not (faults.trend_order or self.has_random_patterns):
            # A feature in the image's corner also gives a trend, but only in the coarse patterns.
            residual[: self._length // 3] = 0
        scores = self._trend @ residual
        errors = (residual - self._trend.T @ scores) ** 2
        variances = (
            np.maximum(self._trend**2 @ errors, errors.mean())
            + _MIN_TREND_POWER / _DETECTION_THRESHOLD
        )
        scores[0] /= self._measure_offset_visibility(faults.projection.excluded_indices) or np.inf
        gains = np.sum(scores**2 / variances, axis=1)[faults.trend_order :]
        gains = np.cumsum(gains - _COST_PER_COMPONENT * self._channel_count)
        threshold = max(
            _REFINEMENT_THRESHOLD if faults.trend_order else _DETECTION_THRESHOLD,
            _MIN_TREND_FRACTION * residual.size,
        )
        if gains.max(initial=0) < threshold:
            return faults.trend_order
        required = faults.trend_order + 1 + int(np.argmax(gains >= 0.5 * gains.max()))
        return min(next(order for order in _TREND_ORDERS if order >= required), len(self._trend))
