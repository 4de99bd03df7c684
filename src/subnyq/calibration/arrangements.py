"""The common ways to store raw measurements in an array, as far as its shape allows them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, permutations, product
from math import isqrt, prod
from operator import mul

import numpy as np

from subnyq._validation import Array
from subnyq.calibration.layout_score import MIN_SAMPLE_COUNT, replace_overloads

# The order in which the axes of `Arrangement.values` are nested in the stored values.
_INTERLEAVED, _GROUPED, _BY_PATTERN = (0, 1, 2, 3, 4), (0, 1, 3, 2, 4), (0, 2, 3, 1, 4)
# The reading of an all-white pattern exceeds most others by this ratio. As the scene changes, it
# keeps at least this fraction of its value in the first frame.
_MIN_PEAK_RATIO, _MIN_RELATIVE_PEAK = 4.0, 0.4


@dataclass(frozen=True)
class FrameFormat:
    """The raw measurements of one frame.

    Attributes
    ----------
    block_count, channel_count : int
    group_size : int
        The number of readings that belong together: a pair of signs, or the steps of a phase.
    length : int
        The number of such groups for each block, or their maximum if `min_length` is set.
    min_length : int, optional
        Set if the number of groups follows from the number of readings.
    is_truncated : bool
        Whether only the first `min_length` groups are used, so that any more may follow.
    can_repeat : bool
        Whether one frame's readings may be periodic, so that a period does not show frames.
    spectrum_shape : tuple of int, optional
        The shape of a matrix that holds all readings of a frame.
    """

    block_count: int
    group_size: int
    channel_count: int
    length: int
    min_length: int | None = None
    is_truncated: bool = False
    can_repeat: bool = False
    spectrum_shape: tuple[int, ...] | None = None


@dataclass(frozen=True, eq=False)
class Arrangement:
    """`values` has the shape (frames, blocks, length, group size, channels).

    `description` is empty for the documented layout. A shifted arrangement drops a reading, or
    fills in one that is missing.
    """

    values: Array
    description: str = ""
    is_shifted: bool = False


def list_arrangements(values: Array, frame: FrameFormat) -> list[Arrangement]:
    """Return the distinct arrangements of `values` into such frames, the most common first."""
    arrangements = list(_iterate_reshapes(values, frame))
    if values.ndim > 1 and frame.spectrum_shape and frame.length == prod(frame.spectrum_shape):
        for axis in range(values.ndim - 1):
            if values.shape[axis : axis + 2] == frame.spectrum_shape:
                merged = values.reshape(*values.shape[:axis], -1, *values.shape[axis + 2 :])
                arrangements += _iterate_reshapes(merged, replace(frame, min_length=None))
    if values.ndim == 1 and frame.block_count == frame.channel_count == 1:
        arrangements += _iterate_shifts(values, frame)
    if frame.group_size == 4:
        arrangements += [
            replace(
                other,
                values=other.values[:, :, :, [0, 2, 1, 3]],
                description=", ".join(filter(None, [other.description, "phases 0, 180, 90, 270"])),
            )
            for other in arrangements
        ]
    return arrangements


def _iterate_reshapes(values: Array, frame: FrameFormat) -> Iterator[Arrangement]:
    """Yield the views in which each stored axis holds whole axes of the arrangement."""
    if values.ndim > len(_INTERLEAVED):
        return
    grouped = (
        "positive frames, then negative" if frame.group_size == 2 else "one phase after another"
    )
    nestings = {_INTERLEAVED: "", _GROUPED: grouped, _BY_PATTERN: "transposed"}
    seen = set()
    for length, nesting, axes in product(
        _list_lengths(values, frame), nestings, permutations(range(values.ndim))
    ):
        shape = (-1, frame.block_count, length, frame.group_size, frame.channel_count)
        frame_count, remainder = divmod(values.size, -prod(shape))
        nested_shape = [frame_count, *(shape[axis] for axis in nesting[1:])]
        stored = values.transpose(axes)
        if remainder or not {*accumulate(stored.shape, mul)} <= {*accumulate(nested_shape, mul)}:
            continue
        if frame_count > 1 and length != frame.length and length < MIN_SAMPLE_COUNT:
            continue
        view = stored.reshape(nested_shape).transpose(np.argsort(nesting))
        key = tuple(
            (size, step * (size > 1)) for size, step in zip(view.shape, view.strides, strict=True)
        )
        if key not in seen:
            seen.add(key)
            yield Arrangement(view, nestings[nesting])


def _list_lengths(values: Array, frame: FrameFormat) -> list[int]:
    if frame.min_length is None:
        return [frame.length]
    block_size = frame.block_count * frame.group_size
    if values.ndim == 1:
        is_simple = frame.block_count == frame.channel_count == 1 and not frame.can_repeat
        period = _find_period(values, frame.group_size) if is_simple else None
        lengths = [] if period else [frame.length]
        sizes, divisors = [period or values.size], [block_size * frame.channel_count]
    else:
        lengths, sizes = [frame.length], list(values.shape[::-1])
        divisors = [1, frame.group_size, frame.block_count, block_size]
    lengths += [size // divisor for size in sizes for divisor in divisors if size % divisor == 0]
    return [
        length
        for length in dict.fromkeys(lengths)
        if length >= frame.min_length and (frame.is_truncated or length <= frame.length)
    ]


def _find_period(values: Array, group_size: int) -> int | None:
    """Return the length of the frames if each starts with the peak of an all-white pattern."""
    if np.iscomplexobj(values) or values.size % group_size:
        return None
    centered = replace_overloads(values)
    centered -= np.median(centered)
    if abs(centered[0]) <= _MIN_PEAK_RATIO * np.quantile(np.abs(centered), 0.75):
        return None
    count = values.size // group_size
    divisors = [divisor for divisor in range(1, isqrt(count) + 1) if count % divisor == 0]
    for length in sorted({*divisors, *(count // divisor for divisor in divisors)} - {count}):
        period = length * group_size
        is_peak = centered[period::period] / centered[0] > _MIN_RELATIVE_PEAK
        if length >= MIN_SAMPLE_COUNT and is_peak.mean() > 0.75:
            return period
    return None


def _iterate_shifts(values: Array, frame: FrameFormat) -> Iterator[Arrangement]:
    """Yield the arrangements of a vector that starts one reading early or late."""
    missing = np.full(1, np.nan, values.dtype)
    shifts = [("without the first reading", values[1:])]
    if frame.group_size == 2:
        shifts += [
            ("without the first reading", np.r_[values[1:], missing]),
            ("without the last reading", values[:-1]),
            ("with the first reading missing", np.r_[missing, values[:-1]]),
            ("with the first reading missing", np.r_[missing, values]),
        ]
    for description, shifted in shifts:
        if shifted.size <= frame.group_size or shifted.size % frame.group_size:
            continue
        if frame.group_size == 2:  # the two readings of a pair add up to the total light
            pairs = shifted.reshape(-1, 2)
            for index, sign in np.argwhere(np.isnan(pairs)):
                pairs[index, sign] = np.nanmedian(pairs.sum(axis=1)) - pairs[index, 1 - sign]
        for arrangement in _iterate_reshapes(shifted, frame):
            if not arrangement.description:
                yield Arrangement(arrangement.values, description, is_shifted=True)
