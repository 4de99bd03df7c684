"""Drift, outliers and noise, read from the sums of complementary frames.

A pattern and its complement together see the whole scene, so their sum does not depend on the
pattern. It has the noise of their difference, and follows the illumination.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from subnyq._validation import Array

MIN_PAIR_COUNT = 32
_WINDOW = 31
_OUTLIER_THRESHOLD = 6.0  # standard deviations
# Smaller relative changes of the sum are negligible.
_MIN_RELATIVE_CHANGE = 1e-3
# The moving median follows a drift to within this fraction of its range.
_TREND_ERROR = 0.3


@dataclass(frozen=True)
class PairEvidence:
    """`trend` is the sum without noise and outliers, or None if it is constant."""

    noise: float
    is_outlier: Array
    trend: Array | None

    def compute_gain(self, level: float | Array) -> Array | None:
        """Return the relative illumination, given the sum's `level` without the detector's offset.

        None means that the drift is not a plausible change of the illumination.
        """
        assert self.trend is not None
        center = np.median(self.trend, axis=0)
        if self.trend.shape[1] > 1 or abs(level) < 0.1 * abs(center[0]):
            level = center  # the measurements do not determine the offset
        if (np.ptp(self.trend, axis=0) >= 0.7 * np.abs(level)).any():
            return None
        return 1 + (self.trend - center) / level


def analyze_pair_sums(sums: Array, is_masked: Array) -> PairEvidence:
    """Analyze `sums` of shape (pairs, channels), in acquisition order, without masked entries."""
    sums = np.where(is_masked, np.median(sums[~is_masked]), sums).astype(np.float64)
    padded = np.pad(sums, [(_WINDOW // 2,) * 2, (0, 0)], "reflect")
    # The moving median at every eighth pair, interpolated: the illumination changes slowly.
    knots = np.unique(np.r_[0 : len(sums) : 8, len(sums) - 1])
    medians = np.median(sliding_window_view(padded, _WINDOW, axis=0)[knots], axis=-1)
    trend = np.column_stack(
        [np.interp(np.arange(len(sums)), knots, column) for column in medians.T]
    )
    level, drift = np.abs(np.median(trend, axis=0)), np.ptp(trend, axis=0)
    deviations = np.abs(sums - trend)
    # The upper decile is not zero for a coarsely quantized detector, as the median may be.
    scale = np.quantile(deviations[~is_masked], 0.9) / 1.645
    threshold = np.maximum(_MIN_RELATIVE_CHANGE * level, _TREND_ERROR * drift)
    is_outlier = (deviations > np.maximum(threshold, _OUTLIER_THRESHOLD * scale)) & ~is_masked

    is_valid = ~(is_outlier | is_masked)
    curvature = np.diff(np.where(is_valid, sums, 0), 2, axis=0)
    curvature = np.abs(curvature[is_valid[2:] & is_valid[1:-1] & is_valid[:-2]])
    if curvature.size:  # outliers too small to exclude must not raise the level
        curvature = np.minimum(curvature, 2.5 * np.quantile(curvature, 0.9))
    noise = float(np.sqrt(np.sum(curvature**2) / (6 * max(curvature.size, 1))))
    has_drift = (drift > np.maximum(2 * noise, _MIN_RELATIVE_CHANGE * level)).any()
    return PairEvidence(
        max(noise - 1e-6 * level.max(), 0.0), is_outlier, trend if has_drift else None
    )
