"""Fourier single-pixel imaging, with phase-shifted sinusoids."""

from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from subnyq._runtime.threads import choose_thread_count
from subnyq._validation import Array, as_finite, check_integer, check_rate, check_shape
from subnyq.operators.base import DataStep, Operator
from subnyq.operators.pattern_sample import PatternSample, sample_first_rows
from subnyq.operators.patterns import PatternLevels

# The layout check samples the first, coarse patterns at this many points along each axis at most.
_MAX_SAMPLE_LENGTH = 32


class Sinusoid(Operator):
    """Non-negative phase-shifted sinusoids, as in three-step and four-step Fourier imaging.

    The pattern of frequency (u, v) and step j has, at row r and column c, the value
    ``(1 + cos(2 pi (u r / height + v c / width + j / phase_count))) / 2``. `y` has one value for
    each pattern, with a frequency's steps adjacent, and a last axis of channels if the image has
    one. Applying the operator, and its exact data step, each cost about one FFT.

    Parameters
    ----------
    shape : sequence of int
        (height, width) or (height, width, channels).
    rate : float, optional
        The fraction of the spectrum that is measured, lowest frequencies first. Default: all.
        A frequency gives two real numbers, so there are about
        ``rate * height * width * phase_count / 2`` patterns.
    phase_count : {3, 4}
        The number of steps for each frequency.
    frequencies : array_like of int, of shape (count, 2), optional
        Instead of `rate`: the (u, v) that were displayed, in cycles per image.

    Examples
    --------
    >>> op = Sinusoid((32, 32), rate=0.25, phase_count=3)
    >>> op.frequencies[:3].tolist(), op.out_shape
    ([[0, 0], [0, 1], [1, 0]], (387,))
    """

    pattern_levels = PatternLevels(1.0, is_signed=False, is_binary=False)

    def __init__(
        self,
        shape: Sequence[int],
        rate: float | None = None,
        *,
        phase_count: int = 4,
        frequencies: ArrayLike | None = None,
    ) -> None:
        self.shape = check_shape(shape)
        self.phase_count = check_integer("phase_count", phase_count, minimum=3, maximum=4)
        if frequencies is None:
            rate = 1.0 if rate is None else check_rate(rate)
            self.frequencies = _list_lowest_frequencies(*self.shape[:2], rate=rate)
        elif rate is None:
            self.frequencies = _check_frequencies(frequencies, self.shape[:2])
        else:
            raise ValueError("give rate or frequencies, not both")
        self.out_shape = (len(self.frequencies) * self.phase_count, *self.shape[2:])
        self.channelwise = len(self.shape) == 3

    @cached_property
    def rate(self) -> float:
        """The fraction of the spectrum that is measured; the steps repeat part of it."""
        is_measured = np.zeros(self.shape[:2], bool)
        is_measured[0, 0] = True  # by the sum of the steps of any frequency
        for sign in (1, -1):
            is_measured[*(sign * self.frequencies % self.shape[:2]).T] = True
        return float(is_measured.mean())

    def get_arguments(self) -> dict[str, Any]:
        return {
            "shape": self.shape,
            "phase_count": self.phase_count,
            "frequencies": self.frequencies,
        }

    def take_first(self, count: int) -> Sinusoid:
        """Return the operator for the first `count` patterns, a multiple of `phase_count`."""
        frequencies = self.frequencies[: count // self.phase_count]
        return Sinusoid(self.shape, phase_count=self.phase_count, frequencies=frequencies)

    def get_patterns(self, selection: slice) -> Array:
        return self._evaluate_patterns(selection, self.shape[:2])

    def sample_patterns(self, count: int) -> PatternSample:
        size = [min(length, _MAX_SAMPLE_LENGTH) for length in self.shape[:2]]
        patterns = self._evaluate_patterns(slice(count - count % self.phase_count), size)
        return sample_first_rows((patterns,), self.out_shape)

    def get_layout_alternatives(self, count: int) -> dict[str, PatternSample]:
        sample = self.sample_patterns(count)
        steps = sample.indices.reshape(len(sample.indices), -1, self.phase_count)
        by_phase = np.arange(prod(self.out_shape)).reshape(self.phase_count, -1, len(steps)).T
        indices = {"y grouped by phase step": by_phase[:, : steps.shape[1]]}
        if self.phase_count == 4:
            indices["phases in the order 0, 180, 90, 270"] = steps[..., [0, 2, 1, 3]]
        return {
            name: PatternSample(sample.factors, values.reshape(len(steps), -1))
            for name, values in indices.items()
        }

    def _evaluate_patterns(self, selection: slice, size: Sequence[int]) -> Array:
        frequency, step = np.divmod(range(self.out_shape[0])[selection], self.phase_count)
        vertical, horizontal = (
            np.exp(2j * np.pi * np.outer(cycles, np.arange(length) / length))
            for cycles, length in zip(self.frequencies[frequency].T, size, strict=True)
        )
        vertical *= self._phasors[step, None]
        return (1 + (vertical[:, :, None] * horizontal[:, None]).real) / 2

    def _forward(self, image: Array) -> Array:
        spectrum = self._transform(image)
        u, v, is_mirrored = self._half_plane
        coefficients = spectrum[u, v]
        np.conjugate(coefficients, out=coefficients, where=is_mirrored[:, None])
        phasors = self._phasors.astype(spectrum.dtype)
        y = (coefficients[:, None] * phasors.conj()[:, None]).real + spectrum[0, 0].real
        return (y / 2).reshape(self.out_shape)

    def _adjoint(self, y: Array) -> Array:
        return self._invert(self._compute_adjoint_spectrum(y))

    def data_step(self, y: Array) -> DataStep:
        # A^T A is diagonal in the Fourier basis, because the phasors and their squares sum to 0.
        frequency_count = len(self.frequencies)
        eigenvalues = self._scatter(np.full((frequency_count, 1), self.phase_count / 8))
        eigenvalues[0, 0] += frequency_count * self.phase_count / 4
        eigenvalues = (eigenvalues * prod(self.shape[:2])).astype(y.dtype)
        target = self._compute_adjoint_spectrum(y) * prod(self.shape[:2])
        u, v, _ = np.nonzero(eigenvalues)
        eigenvalues, target = eigenvalues[u, v], target[u, v]

        def step(image: Array, damping: float) -> Array:
            spectrum = self._transform(image)
            spectrum[u, v] = (target + damping * spectrum[u, v]) / (eigenvalues + damping)
            spectrum /= prod(self.shape[:2])
            return self._invert(spectrum)

        return step

    @property
    def _phasors(self) -> Array:
        return np.exp(2j * np.pi * np.arange(self.phase_count) / self.phase_count)

    @cached_property
    def _half_plane(self) -> tuple[Array, Array, Array]:
        """Each frequency's row and column in the real FFT, and whether it is conjugated there."""
        is_mirrored = self.frequencies[:, 1] % self.shape[1] > self.shape[1] // 2
        u, v = (np.where(is_mirrored[:, None], -1, 1) * self.frequencies % self.shape[:2]).T
        return u, v, is_mirrored

    def _scatter(self, coefficients: Array) -> Array:
        """Return the real FFT, over the pixel count, of the sum of Re(coefficient * wave)."""
        height, width = self.shape[:2]
        u, v, is_mirrored = self._half_plane
        halves = np.where(is_mirrored[:, None], coefficients.conj(), coefficients) / 2
        spectrum = np.zeros((height, width // 2 + 1, halves.shape[1]), halves.dtype)
        np.add.at(spectrum, (u, v), halves)
        # These columns of the real FFT hold both a frequency and its mirror image.
        has_mirror = 2 * v % width == 0
        np.add.at(spectrum, (-u[has_mirror], v[has_mirror]), halves[has_mirror].conj())
        return spectrum

    def _compute_adjoint_spectrum(self, y: Array) -> Array:
        steps = y.reshape(len(self.frequencies), self.phase_count, -1)
        phasors = (self._phasors / 2).astype(np.result_type(y, np.complex64))
        spectrum = self._scatter(np.einsum("fjc,j->fc", steps, phasors))
        spectrum[0, 0] += steps.sum(axis=(0, 1), dtype=np.float64) / 2
        return spectrum

    def _transform(self, image: Array) -> Array:
        workers = choose_thread_count(image.size)
        return fft.rfft2(np.atleast_3d(image), axes=(0, 1), workers=workers)

    def _invert(self, spectrum: Array) -> Array:
        workers = choose_thread_count(prod(self.shape))
        image = fft.irfft2(spectrum, self.shape[:2], (0, 1), "forward", True, workers)
        return image.reshape(self.shape)


def _list_lowest_frequencies(height: int, width: int, *, rate: float) -> Array:
    """Return one of each conjugate pair, by radius and then by (u, v), up to `rate`."""
    u, v = np.ogrid[-((height - 1) // 2) : height // 2 + 1, : width // 2 + 1]
    has_mirror = 2 * v % width == 0
    rows, v = np.nonzero(~has_mirror | (u >= 0))
    u = u[rows, 0]
    order = np.argsort((u * width) ** 2 + (v * height) ** 2, kind="stable")
    u, v = u[order], v[order]
    is_real = (2 * u % height == 0) & (2 * v % width == 0)
    count = np.searchsorted(np.cumsum(2 - is_real), round(rate * height * width)) + 1
    return np.stack([u[:count], v[:count]], axis=1, dtype=np.int32)


def _check_frequencies(frequencies: ArrayLike, size: tuple[int, ...]) -> Array:
    values = as_finite("frequencies", frequencies)
    if values.ndim != 2 or values.shape[1] != 2 or not values.size or np.iscomplexobj(values):
        raise ValueError(f"frequencies must be real and of shape (count, 2), got {values.shape}")
    is_invalid = (values != np.round(values)) | (np.abs(values) >= size)
    if is_invalid.any():
        raise ValueError(
            f"frequencies must be integers, in cycles per image, of magnitude below {size}; "
            f"got {values[is_invalid.any(axis=1)][0].tolist()}"
        )
    return values.astype(np.int32)
