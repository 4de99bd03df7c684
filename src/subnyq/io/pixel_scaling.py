"""Conversion of a reconstruction's values to the integer pixels of an image file."""

from math import prod

import numpy as np

from subnyq._validation import Array

# An image on 0..1 rings beyond that range once it is reconstructed: by at most this much,
_MAX_OVERSHOOT = 0.25
# and on average by at most this fraction of its maximum.
_MAX_MEAN_OVERSHOOT = 0.02
# A float image with a lower maximum would be black if 1 were white.
_MIN_WHITE = 0.01
# At each end of its range, a frame has at most this fraction of extreme pixels, or this count.
_EXTREME_FRACTION, _EXTREME_COUNT = 0.001, 8
# A range below this fraction of the full range is rounding error around a constant background.
_ROUNDING_FRACTION = 1e-6


def quantize(image: Array, dtype: str | type[np.integer]) -> Array:
    """Round `image` and clip it to the range of the integer type `dtype`."""
    limits = np.iinfo(dtype)
    highest = np.nextafter(np.float64(limits.max), 0) if limits.bits == 64 else limits.max
    rounded = np.rint(image, dtype=np.float64 if limits.bits > 16 else None)
    return np.clip(rounded, limits.min, highest, out=rounded).astype(dtype)


def to_source_dtype(frames: Array, depth: str | None) -> Array:
    """Convert to the dtype `depth` of the measured image, or stretch over uint16 without one."""
    if depth is None or depth.startswith("complex"):
        return _stretch(frames, np.uint16)
    values = _get_magnitude(frames)
    if depth == "bool":
        return quantize(values * 255, np.uint8)
    if depth.startswith("float"):
        return values.astype(depth, copy=False)
    return quantize(values, depth)


def to_display_pixels(frames: Array, depth: str | None, max_dtype: type[np.integer]) -> Array:
    """Convert `frames`, of shape (frames, height, width[, channels]), to uint8 or `max_dtype`.

    The brightness is kept where `depth` has a white level: 8 or 16 bits, booleans, or floats that
    lie on 0..1. Other values are stretched, with one scale for all frames.
    """
    if depth in ("bool", "uint8", np.dtype(max_dtype).name):
        return to_source_dtype(frames, depth)
    if depth is not None and depth.startswith("float"):
        values = _get_magnitude(frames)
        if _is_on_unit_interval(values):
            return quantize(values * np.iinfo(max_dtype).max, max_dtype)
    return _stretch(frames, np.uint8 if depth is None else max_dtype)


def _get_magnitude(frames: Array) -> Array:
    return np.abs(frames) if np.iscomplexobj(frames) else frames


def _is_on_unit_interval(values: Array) -> bool:
    peak = float(values.max())
    if values.min() < -_MAX_OVERSHOOT or not _MIN_WHITE < peak < 1 + _MAX_OVERSHOOT:
        return False
    return bool(np.abs(values - values.clip(0, 1)).mean() < _MAX_MEAN_OVERSHOOT * peak)


def _stretch(frames: Array, dtype: type[np.integer]) -> Array:
    values = _get_magnitude(frames)
    low, high = _find_display_range(values)
    low = 0.0 if np.iscomplexobj(frames) else low
    fractions = (values - low) / (high - low) if high > low else (values > 0).astype(np.float32)
    fractions *= np.iinfo(dtype).max
    return quantize(fractions, dtype)


def _find_display_range(frames: Array) -> tuple[float, float]:
    """Return the range of the values, without the few that lie far outside the others' range."""
    low, high = float(frames.min()), float(frames.max())
    frame_size = prod(frames.shape[1:])
    count = max(min(_EXTREME_COUNT, frame_size // 100), int(_EXTREME_FRACTION * frame_size))
    count *= len(frames)
    values = np.partition(frames, (count, frames.size - 1 - count), axis=None)
    lowest, highest = values[: count + 1], values[-1 - count :]
    margin = float(highest[0] - lowest[-1]) / 2
    if margin <= _ROUNDING_FRACTION * (high - low):
        return low, high
    return (
        float(lowest[lowest >= lowest[-1] - margin].min()),
        float(highest[highest <= highest[0] + margin].max()),
    )
