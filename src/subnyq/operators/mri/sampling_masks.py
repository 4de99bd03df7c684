"""Sampling masks for Cartesian k-space, with zero frequency at `[height // 2, width // 2]`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from subnyq._validation import Array, as_finite, check_choice, check_integer
from subnyq.operators.mri.trajectories import check_acceleration, check_image_shape
from subnyq.operators.random_stream import RandomStream

MASKS = ("radial", "cartesian", "variable-density")

# The fully sampled centre takes this fraction of the samples, up to the size that coil maps need.
_CENTER_FRACTION = 1 / 3
_MAX_CENTER_SIZE = 24


def make_mask(kind: str, shape: Sequence[int], acceleration: float, *, seed: int = 0) -> Array:
    """Return a sampling mask for `Fourier`.

    Parameters
    ----------
    kind : {"radial", "cartesian", "variable-density"}
        Evenly rotated spokes through the centre, trimmed at their outer ends; whole columns, the
        central ones and others at random; or a central square and single entries at random. The
        random samples become sparser away from the centre.
    shape : (height, width)
    acceleration : float
        At least 1. One entry in `acceleration` is sampled, to the nearest entry or column.
    seed : int

    Returns
    -------
    ndarray of bool, of shape `shape`

    Examples
    --------
    >>> float(sq.make_mask("cartesian", (64, 64), acceleration=4).mean())
    0.25
    """
    check_choice("mask", kind, MASKS)
    height, width = check_image_shape(shape)
    check_acceleration(acceleration)
    stream = RandomStream(check_integer("seed", seed))
    rows, columns = np.ogrid[-(height // 2) : (height + 1) // 2, -(width // 2) : (width + 1) // 2]
    if kind == "cartesian":
        selected = _sample_columns(columns[0], max(1, round(width / acceleration)), stream)
        return np.tile(selected, (height, 1))
    count = max(1, round(height * width / acceleration))
    radii = np.hypot(rows / height, columns / width)
    if kind == "radial":
        return _select_smallest(
            np.where(_find_spokes(height, width, count), radii, 1 + radii), count
        )
    center_size = min(_MAX_CENTER_SIZE, int((_CENTER_FRACTION * count) ** 0.5))
    # Priority sampling: an entry's probability is proportional to 1 / key, until it reaches 1.
    keys = stream.uniform(height, width) * (radii + 0.02) ** 2
    is_center = _is_central(rows, center_size) & _is_central(columns, center_size)
    return _select_smallest(np.where(is_center, -1, keys), count)


def to_boolean_mask(mask: ArrayLike) -> Array:
    """Return where `mask` is not zero, after checking that it is binary and not empty."""
    values = as_finite("mask", mask)
    sampled = values != 0
    if not sampled.any():
        raise ValueError("mask keeps no sample")
    if len(levels := np.unique(values[sampled])) > 1:
        raise ValueError(
            f"mask must hold zero and one other value, such as 1 or 255, but has {len(levels)} "
            "nonzero values; it may be a sampling density or weights"
        )
    return sampled


def _sample_columns(offsets: Array, count: int, stream: RandomStream) -> Array:
    """Draw one column from each of equal strata of the density, so that no gap is wide."""
    mask = _is_central(offsets, max(1, min(_MAX_CENTER_SIZE, round(_CENTER_FRACTION * count))))
    candidates, draw_count = np.flatnonzero(~mask), count - int(mask.sum())
    if draw_count:
        ranks = np.arange(draw_count)
        distribution = np.cumsum(1 / (np.abs(offsets[candidates]) / offsets.size + 0.1))
        quantiles = (ranks + stream.uniform(draw_count)) / draw_count
        indices = np.searchsorted(distribution, quantiles * distribution[-1]) - ranks
        # Draws that collide move to the next free column.
        indices = np.clip(np.maximum.accumulate(indices), 0, candidates.size - draw_count) + ranks
        mask[candidates[indices]] = True
    return mask


def _find_spokes(height: int, width: int, sample_count: int) -> Array:
    """Return the fewest spokes that cover `sample_count` entries, by bisection."""
    lower, upper = 0, 4 * max(height, width)
    while upper - lower > 1:
        middle = (lower + upper) // 2
        is_sufficient = np.count_nonzero(_draw_spokes(height, width, middle)) >= sample_count
        lower, upper = (lower, middle) if is_sufficient else (middle, upper)
    return _draw_spokes(height, width, upper)


def _draw_spokes(height: int, width: int, count: int) -> Array:
    mask = np.zeros((height, width), bool)
    for angle in np.pi * np.arange(count) / count:
        direction = np.array([height * np.sin(angle), width * np.cos(angle)])
        steps = np.arange(-(max(height, width) // 2), max(height, width) // 2 + 1)
        indices = np.rint(np.outer(steps, direction / np.abs(direction).max())).astype(np.intp)
        indices += (height // 2, width // 2)
        mask[tuple(indices[((indices >= 0) & (indices < mask.shape)).all(axis=1)].T)] = True
    return mask


def _is_central(offsets: Array, size: int) -> Array:
    return (offsets >= -(size // 2)) & (offsets < (size + 1) // 2)


def _select_smallest(keys: Array, count: int) -> Array:
    mask = np.zeros(keys.shape, bool)
    mask.flat[np.argsort(keys, axis=None, kind="stable")[:count]] = True
    return mask
