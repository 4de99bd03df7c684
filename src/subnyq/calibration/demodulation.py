"""Convert the readings of displayed frames, which are never negative, to an operator's `y`."""

from dataclasses import dataclass

import numpy as np

from subnyq._validation import Array
from subnyq.calibration.layout_score import MIN_SAMPLE_COUNT
from subnyq.operators.base import Operator
from subnyq.operators.patterns import Patterns

# Half of a pattern's mirrors see half of the light. A detector's offset raises the ratio.
_MIN_HALF_RATIO, _MAX_HALF_RATIO = 0.3, 0.95


@dataclass(frozen=True)
class Demodulated:
    """One `y` for each frame.

    Attributes
    ----------
    frames : list of ndarray
    pair_sums : list of ndarray, optional
        For complementary frames, the sum of each pair, shaped and scaled like `y`.
    was_unipolar : bool
        Whether patterns of ±1 were displayed as 0 and 1.
    """

    frames: list[Array]
    pair_sums: list[Array] | None = None
    was_unipolar: bool = False


def demodulate(raw_values: Array, op: Operator) -> Demodulated:
    """Convert `raw_values` of shape (frames, blocks, patterns, 1 or 2 signs, channels)."""
    patterns = Patterns(op)
    raw_values = raw_values.reshape(len(raw_values), -1, *raw_values.shape[3:])
    first = raw_values[:, :, 0]
    if raw_values.shape[2] == 1:
        is_unipolar = _is_unipolar(first, patterns)
        values = (2 * first - first[:, :1]) * patterns.peak if is_unipolar else first
        return Demodulated(list(map(patterns.measurements, values)), was_unipolar=is_unipolar)
    values, sums = (
        (first - raw_values[:, :, 1]) * patterns.peak,
        raw_values.sum(axis=2) * patterns.peak,
    )
    if not patterns.paired:  # the second frame is the complement of a non-negative pattern
        block_sums = sums.reshape(
            len(sums), *op.out_shape[: len(op.out_shape) - op.channelwise], -1
        )
        totals = np.broadcast_to(np.median(block_sums, axis=-2, keepdims=True), block_sums.shape)
        values, sums = (values + totals.reshape(sums.shape)) / 2, sums / 2
    is_complementary = patterns.binary and not op.regions and patterns[-1].all() == patterns.paired
    return Demodulated(
        list(map(patterns.measurements, values)),
        list(map(patterns.measurements, sums)) if is_complementary else None,
    )


def _is_unipolar(values: Array, patterns: Patterns) -> bool:
    """Return whether only positive frames were displayed, of which the first is all white."""
    if len(patterns) < MIN_SAMPLE_COUNT or np.iscomplexobj(values) or patterns.op.regions:
        return False
    with np.errstate(all="ignore"):
        ratios = np.median(np.quantile(values, [0.25, 0.75], axis=1) / values[:, 0], axis=1)
    if not np.all((ratios > _MIN_HALF_RATIO) & (ratios < _MAX_HALF_RATIO)):
        return False
    return not np.ptp(patterns[0]) and patterns.paired and patterns.binary
