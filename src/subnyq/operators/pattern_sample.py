"""A few of an operator's patterns, from which the layout check predicts their measurements."""

from dataclasses import dataclass
from math import prod

import numpy as np

from subnyq._validation import Array


@dataclass(frozen=True, eq=False)
class PatternSample:
    """Patterns on a region of the image, and the entries of `y` that they produce.

    Attributes
    ----------
    factors : tuple of ndarray, each of shape (count, height or 1, width or 1)
        The patterns are the broadcast product of the factors, so separable ones stay small.
    indices : ndarray of shape (windows, count)
        Flat indices into `y`. There is one window for each channel or region of the image that
        the same patterns measure.
    block_count : int
        The number of separately measured blocks in a window, each with an equal run of patterns.
    control : PatternSample, optional
        For a layout alternative that some scenes mimic, a layout that fits about as well as the
        operator's own if the alternative is true. Clearly beating it rules the alternative out.
    """

    factors: tuple[Array, ...]
    indices: Array
    block_count: int = 1
    control: PatternSample | None = None


def sample_first_rows(factors: tuple[Array, ...], out_shape: tuple[int, ...]) -> PatternSample:
    """Return the sample of the first rows of a `y` of shape (patterns[, channels])."""
    channel_count = prod(out_shape[1:])
    indices = np.arange(len(factors[0]) * channel_count).reshape(-1, channel_count)
    return PatternSample(factors, indices.T)
