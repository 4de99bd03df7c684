"""An operator that allocates measurements according to the power spectrum of natural images."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from scipy import fft

from subnyq._runtime.chunks import map_row_chunks, split_into_chunks
from subnyq._validation import Array, check_integer, check_rate, check_shape
from subnyq.operators.base import DataStep, OrthonormalOperator
from subnyq.operators.random_stream import RandomStream
from subnyq.operators.spectral_design import MAX_WEIGHT, Band, Design, choose_design
from subnyq.operators.truncated_dct import TruncatedDCT

# Coefficients are shuffled within windows of this many, so that gathering them stays in the cache.
_SHUFFLE_WINDOW = 2**16
# A large band is mixed this many coefficients of every column at a time, to save memory.
_MIN_CHUNK_LENGTH = 32


class _Scrambler:
    """Permutes a band's coefficients into columns, randomises their signs, and mixes each column.

    The mixing rows are a random subset of a DCT's. The last may apply to only some columns.
    """

    def __init__(self, band: Band, indices: Array, stream: RandomStream) -> None:
        windows = np.split(indices, range(_SHUFFLE_WINDOW, indices.size, _SHUFFLE_WINDOW))
        shuffled = [window[stream.permutation(window.size)] for window in windows]
        self.indices = np.concatenate(shuffled, dtype=np.int32)
        self.count, self._columns = band.count, band.columns
        self._signs = stream.signs(indices.size)
        rows = stream.permutation(band.length)[: -(-band.count // band.columns)]
        self._rows = fft.idct(np.eye(band.length)[rows], norm="ortho")
        self._chunks = split_into_chunks(band.length, band.size, min_length=_MIN_CHUNK_LENGTH)

    def measure(self, spectrum: Array) -> Array:
        def permute(indices: Array, signs: Array, permuted: Array) -> None:
            np.multiply(spectrum.take(indices), signs, out=permuted)

        mixed = np.zeros((len(self._rows), self._columns), spectrum.dtype)
        for rows, indices, signs in self._iterate_chunks(spectrum.dtype):
            permuted = np.empty(indices.size, spectrum.dtype)
            map_row_chunks(permute, indices, signs, permuted)
            mixed += rows @ permuted.reshape(-1, self._columns)
        return mixed.ravel()[: self.count]

    def apply_adjoint(self, y: Array, spectrum: Array) -> None:
        def scatter(indices: Array, signs: Array, permuted: Array) -> None:
            permuted *= signs
            spectrum[indices.astype(np.intp)] = permuted

        mixed = np.zeros((len(self._rows), self._columns), y.dtype)
        mixed.ravel()[: self.count] = y
        for rows, indices, signs in self._iterate_chunks(y.dtype):
            map_row_chunks(scatter, indices, signs, (rows.T @ mixed).ravel())

    def _iterate_chunks(self, dtype: np.dtype) -> Iterator[tuple[Array, Array, Array]]:
        for chunk in self._chunks:
            selection = slice(chunk.start * self._columns, chunk.stop * self._columns)
            yield (
                self._rows[:, chunk].astype(dtype),
                self.indices[selection],
                self._signs[selection],
            )


class Spectral(OrthonormalOperator):
    """The lowest DCT frequencies directly, and the next bands scrambled and subsampled.

    The rows are orthonormal. A DCT is applied across the channels too, which for colour gives
    luminance and two opponent channels, and all channels share one ranking of frequencies. `y` is
    one-dimensional, with ``max(1, round(rate * prod(shape)))`` values in the units of the image.

    Parameters
    ----------
    shape : tuple of int
        (height, width) or (height, width, channels).
    rate : float
        Measurements per value of the image, in (0, 1].
    seed : int
        Seed of the scrambling.
    design : Design, optional
        The bands, as in another operator's `design`. By default they are tuned to the rate.

    Examples
    --------
    >>> op = sq.Spectral((32, 32, 3), rate=0.125)
    >>> op(np.ones((32, 32, 3))).shape
    (384,)
    """

    def __init__(
        self, shape: Sequence[int], rate: float, *, seed: int = 0, design: Design | None = None
    ) -> None:
        self.shape = check_shape(shape)
        self.seed = check_integer("seed", seed)
        size, channels = prod(self.shape), prod(self.shape[2:])
        count = max(1, round(check_rate(rate) * size))
        self.design = design or choose_design(size, channels, count)
        if self.design.count != count or self.design.span > size:
            raise ValueError(f"{self.design} does not take {count} measurements from {size} values")
        if len(self.design.weights) != channels:
            raise ValueError(
                f"{self.design} does not have one weight for each of {channels} channels"
            )
        self.out_shape = (count,)

    def get_arguments(self) -> dict[str, Any]:
        direct, bands, weights = astuple(self.design)
        design = {"direct": direct, "bands": bands, "weights": weights}
        return {"shape": self.shape, "rate": self.rate, "seed": self.seed, **design}

    @classmethod
    def from_arguments(cls, arguments: dict[str, Any]) -> Spectral:
        bands = tuple(Band(*band) for band in arguments["bands"])
        design = Design(arguments["direct"], bands, tuple(arguments["weights"]))
        return cls(arguments["shape"], arguments["rate"], seed=arguments["seed"], design=design)

    @cached_property
    def _layout(self) -> tuple[TruncatedDCT, Array, list[_Scrambler]]:
        """The transform, the indices of the direct measurements in its output, and the bands."""
        keys = _compute_frequency_keys(self.shape[0], self.shape[1], self.design.weights)
        ends = np.cumsum([self.design.direct, *(band.size for band in self.design.bands)])
        labels = _label_by_rank(keys, ends)
        is_used = np.min(labels, axis=0) < len(ends)
        row_count, column_count = (int(np.count_nonzero(is_used.any(axis))) for axis in (1, 0))
        keys, labels = keys[:, :row_count, :column_count], labels[:, :row_count, :column_count]
        direct = np.flatnonzero(labels == 0)
        direct = direct[np.argsort(keys.flat[direct], kind="stable")]
        del keys
        stream = RandomStream(self.seed)
        bands = [
            _Scrambler(band, np.flatnonzero(labels == label), stream)
            for label, band in enumerate(self.design.bands, 1)
        ]
        return TruncatedDCT(self.shape, row_count, column_count), direct, bands

    def _forward(self, image: Array) -> Array:
        return self._measure_spectrum(self._layout[0].forward(image).ravel())

    def _adjoint(self, y: Array) -> Array:
        image = np.zeros(self.shape, y.dtype)
        self._add_adjoint(y, np.zeros(prod(self._layout[0].out_shape), y.dtype), image)
        return image

    def data_step(self, y: Array) -> DataStep:
        """Return the orthonormal data step, which here needs one spectrum and no second image."""

        def step(image: Array, damping: float) -> Array:
            spectrum = self._layout[0].forward(image).ravel()
            residual = (y - self._measure_spectrum(spectrum)) / (1 + damping)
            map_row_chunks(lambda chunk: chunk.fill(0), spectrum)
            self._add_adjoint(residual, spectrum, image)
            return image

        return step

    def _measure_spectrum(self, spectrum: Array) -> Array:
        _, direct, bands = self._layout
        return np.concatenate([spectrum[direct], *(band.measure(spectrum) for band in bands)])

    def _add_adjoint(self, y: Array, zeros: Array, image: Array) -> None:
        transform, direct, bands = self._layout
        zeros[direct], offset = y[: direct.size], direct.size
        for band in bands:
            band.apply_adjoint(y[offset : offset + band.count], zeros)
            offset += band.count
        transform.add_adjoint(zeros.reshape(transform.out_shape), image)


def _compute_frequency_keys(height: int, width: int, weights: tuple[int, ...]) -> Array:
    """Return weighted squared frequencies, as integers for a platform-independent ranking."""
    assert 2 * (height * width) ** 2 * MAX_WEIGHT < 2**63
    rows, columns = np.arange(height, dtype=np.int64), np.arange(width, dtype=np.int64)
    squared = np.add.outer((rows * width) ** 2, (columns * height) ** 2)
    return np.multiply.outer(np.array(weights, np.int64), squared)


def _label_by_rank(keys: Array, ends: Array) -> Array:
    """Return, for each key, how many of `ends` its rank has reached. The ranking is stable."""
    flat, labels = keys.ravel(), np.zeros(keys.size, np.uint8)
    for end, limit in zip(ends, np.partition(flat, ends - 1)[ends - 1], strict=True):
        is_beyond = flat >= limit
        tie_count = end - (flat.size - np.count_nonzero(is_beyond))
        is_beyond[np.flatnonzero(flat == limit)[:tie_count]] = False
        labels += is_beyond
    return labels.reshape(keys.shape)
