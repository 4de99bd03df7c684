"""An operator's patterns, for an instrument to display, and the conversion of its measurements."""

from collections.abc import Iterator
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from subnyq._validation import Array, as_finite
from subnyq.operators.base import Operator

_CHUNK_VALUES = 2**21
# Fast transforms leave about this fraction of the largest value where a pattern is zero.
_ROUNDING_FRACTION = 1e-9


class PatternLevels(NamedTuple):
    """The largest magnitude of the patterns, and whether any is negative or none is between."""

    peak: float
    is_signed: bool
    is_binary: bool


class Patterns:
    """The sequence of an operator's patterns: measurement i is ``sum(pattern[i] * image)``.

    Where the same patterns measure every channel they are (height, width), and a measurement has
    one value for each channel. A complex measurement of a real image is two real patterns, real
    part first. A mirror device cannot display negative values, so `frames` splits signed patterns
    into pairs.

    Parameters
    ----------
    op : Operator
        Its patterns come from its adjoint, unless it has the shortcuts ``get_patterns(selection)``
        and ``pattern_levels``.

    Examples
    --------
    >>> patterns = Patterns(sq.Hadamard((8, 8), rate=0.25))
    >>> np.asarray(patterns).shape, patterns.frame_count
    ((16, 8, 8), 32)
    >>> patterns.measurements([frame.sum() for frame in patterns.frames()])[:2]
    array([64.,  0.])
    """

    def __init__(self, op: Operator) -> None:
        self.op = op
        self.shape = op.shape[:2] if op.channelwise else op.shape
        self._channels = op.shape[2:] if op.channelwise else ()
        self._indices = op.get_measurement_indices().reshape(-1, prod(self._channels))
        self._parts = (1, 1j) if op.complex_data and not op.complex_image else (1,)

    def __len__(self) -> int:
        return len(self._indices) * len(self._parts)

    def __getitem__(self, index: int) -> Array:
        start = range(len(self))[index]
        return self.get_stack(slice(start, start + 1))[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.concatenate(list(self.iterate_chunks()), dtype=dtype)

    def get_stack(self, selection: slice) -> Array:
        """Return a new array of the selected patterns, of shape ``(count, *shape)``."""
        stack = getattr(self.op, "get_patterns", lambda _: None)(selection)
        if stack is None:
            return np.stack([self._apply_adjoint(index) for index in range(len(self))[selection]])
        return np.array(stack, order="C")

    def iterate_chunks(self) -> Iterator[Array]:
        """Yield all patterns in order, as stacks of a few megabytes."""
        size = max(1, _CHUNK_VALUES // prod(self.shape))
        for start in range(0, len(self), size):
            yield self.get_stack(slice(start, start + size))

    @property
    def peak(self) -> float:
        """The magnitude that a frame displays as 1."""
        return self._levels.peak

    @property
    def paired(self) -> bool:
        """Whether each pattern takes two frames."""
        return self._levels.is_signed

    @property
    def binary(self) -> bool:
        """Whether frames hold only 0 and 1."""
        return self._levels.is_binary

    @property
    def frame_count(self) -> int:
        """The number of frames that `frames` yields."""
        return len(self) * (1 + self.paired)

    def frames(self) -> Iterator[Array]:
        """Yield what the device displays, on 0..1: each pattern, or its two signs in turn."""
        signs = (1, -1) if self.paired else (1,)
        for chunk in self.iterate_chunks():
            for pattern in chunk:
                for sign in signs:
                    frame = np.clip(pattern * (sign / self.peak), 0, 1)
                    yield np.round(frame) if self.binary else frame

    def measurements(self, readings: ArrayLike) -> Array:
        """Convert raw measurements to the operator's `y`.

        Parameters
        ----------
        readings : array_like
            One value for each pattern or for each frame, in the order of display. Pairs may also
            be two columns or two rows, positive first. Channels are on the last axis.

        Returns
        -------
        y : ndarray of shape `op.out_shape`
        """
        values = as_finite("readings", readings)
        count, remainder = divmod(values.size, prod(self._channels))
        if remainder or (self._channels and values.shape[-1:] != self._channels):
            raise ValueError(
                f"readings have shape {values.shape}, but need a last axis of "
                f"{self._channels[0]} channels"
            )
        if count != len(self):
            values = self._subtract_pairs(values, count)
        values = values.reshape(len(self._indices), len(self._parts), -1)
        if len(self._parts) == 2:
            values = values[:, 0] + 1j * values[:, 1]
        y = np.zeros(self.op.out_shape, values.dtype)
        y.flat[self._indices.ravel()] = values.ravel()
        return self.op.check_measurements(y)

    def _apply_adjoint(self, index: int) -> Array:
        measurement, part = divmod(index, len(self._parts))
        unit = np.zeros(self.op.out_shape, complex if self.op.complex_data else float)
        unit.flat[self._indices[measurement, 0]] = self._parts[part]
        pattern = self.op.adjoint(unit).conj()
        return pattern[..., 0] if self.op.channelwise else pattern

    def _subtract_pairs(self, values: Array, count: int) -> Array:
        if count != self.frame_count:
            pairs = f", or {self.frame_count} for their pairs of frames" if self.paired else ""
            raise ValueError(
                f"there are {count} readings, but {self.op!r} needs {len(self)}, "
                f"one for each pattern{pairs}"
            )
        if values.shape[:2] == (2, len(self)) and len(self) > 2:
            values = values.swapaxes(0, 1)
        positive, negative = values.reshape(len(self), 2, -1).swapaxes(0, 1)
        return (positive - negative) * self.peak

    @cached_property
    def _levels(self) -> PatternLevels:
        if self.op.complex_image:
            raise ValueError(f"{self.op!r} has complex patterns, which no frame can display")
        return getattr(self.op, "pattern_levels", None) or find_levels(self.iterate_chunks())


def find_levels(chunks: Iterator[Array]) -> PatternLevels:
    """Return the levels of the patterns in `chunks`."""
    peak, minimum, smallest_magnitude = 0.0, 0.0, np.inf
    for chunk in chunks:
        magnitudes = np.abs(chunk)
        peak, minimum = max(peak, float(magnitudes.max())), min(minimum, float(chunk.min()))
        is_nonzero = magnitudes > _ROUNDING_FRACTION * peak
        smallest_magnitude = magnitudes.min(where=is_nonzero, initial=smallest_magnitude)
    is_binary = bool(smallest_magnitude > (1 - 1e-6) * peak)
    return PatternLevels(peak, minimum < -_ROUNDING_FRACTION * peak, is_binary)
