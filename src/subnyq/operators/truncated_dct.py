"""The low-frequency corner of an image's orthonormal DCT."""

from collections.abc import Callable
from itertools import product
from math import prod

import numpy as np
from scipy import fft

from subnyq._runtime.chunks import split_into_chunks
from subnyq._runtime.threads import choose_thread_count, parallel_map
from subnyq._validation import Array

# Columns are copied out at least this many at a time, which uses whole cache lines.
_MIN_CHUNK_COLUMNS = 64


class TruncatedDCT:
    """A DCT on all axes, from (height, width[, channels]) to (channels, rows, columns).

    A large image is processed in chunks of rows and then of columns, with one intermediate array.
    """

    def __init__(self, shape: tuple[int, ...], row_count: int, column_count: int) -> None:
        self._shape = shape
        channels = prod(shape[2:])
        self.out_shape = (channels, row_count, column_count)
        self._channel_dct = _make_dct_matrix(channels, channels)
        self._row_chunks = split_into_chunks(shape[0], prod(shape), min_length=16)
        self._column_chunks = split_into_chunks(
            column_count, prod(shape), min_length=_MIN_CHUNK_COLUMNS
        )
        self._vertical, self._horizontal = (
            _AxisDCT(shape[0], row_count, -2),
            _AxisDCT(shape[1], column_count, -1),
        )

    def forward(self, image: Array) -> Array:
        if len(self._row_chunks) == 1:
            workers = choose_thread_count(image.size)
            return self._vertical.forward(self._transform_rows(image, workers), workers)
        channels, _, column_count = self.out_shape
        intermediate = np.empty((channels, len(image), column_count), image.dtype)
        spectrum = _reuse_or_allocate(intermediate, self.out_shape)

        def transform_chunk(rows: slice) -> None:
            intermediate[:, rows] = self._transform_rows(image[rows])

        parallel_map(transform_chunk, self._row_chunks)
        self._transform_columns(self._vertical.forward, intermediate, spectrum)
        return spectrum

    def add_adjoint(self, spectrum: Array, image: Array) -> None:
        """Add the inverse DCT of `spectrum` to `image`. It may overwrite `spectrum`."""
        if len(self._row_chunks) == 1:
            workers = choose_thread_count(image.size)
            image += self._invert_rows(self._vertical.adjoint(spectrum, workers), workers)
            return
        channels, _, column_count = self.out_shape
        intermediate = _reuse_or_allocate(spectrum, (channels, len(image), column_count))

        def add_chunk(rows: slice) -> None:
            image[rows] += self._invert_rows(intermediate[:, rows])

        self._transform_columns(self._vertical.adjoint, spectrum, intermediate)
        parallel_map(add_chunk, self._row_chunks)

    def _transform_rows(self, image: Array, workers: int = 1) -> Array:
        channels, sizes = self.out_shape[0], image.shape[:2]
        if channels > 1:
            image = self._channel_dct.astype(image.dtype) @ image.reshape(-1, channels).T
        return self._horizontal.forward(image.reshape(channels, *sizes), workers)

    def _invert_rows(self, intermediate: Array, workers: int = 1) -> Array:
        channels, image = self.out_shape[0], self._horizontal.adjoint(intermediate, workers)
        if channels > 1:
            image = image.reshape(channels, -1).T @ self._channel_dct.astype(image.dtype)
        return image.reshape(-1, *self._shape[1:])

    def _transform_columns(
        self, transform: Callable[[Array, int], Array], source: Array, destination: Array
    ) -> None:
        def transform_chunk(index: tuple[int, slice]) -> None:
            channel, columns = index
            destination[channel, :, columns] = transform(
                np.ascontiguousarray(source[channel, :, columns]), 1
            )

        parallel_map(transform_chunk, list(product(range(len(source)), self._column_chunks)))


def _reuse_or_allocate(array: Array, shape: tuple[int, ...]) -> Array:
    return array if array.shape == shape else np.empty(shape, array.dtype)


class _AxisDCT:
    """The first `count` DCT coefficients along the last axis (-1) or the one before it (-2).

    A matrix product is faster than the FFT on short axes, and on longer ones whose length has a
    large prime factor.
    """

    def __init__(self, length: int, count: int, axis: int) -> None:
        self._length, self._count, self._axis = length, count, axis
        is_fast_length = fft.next_fast_len(length, real=True) == length
        self._matrices: dict[np.dtype, Array] = {}
        if count <= (200 if is_fast_length else 800) and length <= 8192:
            matrix = _make_dct_matrix(length, count)
            self._matrices = {typed.dtype: typed for typed in (matrix, matrix.astype(np.float32))}

    def forward(self, array: Array, workers: int) -> Array:
        if self._matrices:
            matrix = self._matrices[array.dtype]
            return array @ matrix.T if self._axis == -1 else matrix @ array
        spectrum = fft.dct(array, axis=self._axis, norm="ortho", workers=workers)
        return spectrum[..., : self._count] if self._axis == -1 else spectrum[..., : self._count, :]

    def adjoint(self, array: Array, workers: int) -> Array:
        if self._matrices:
            matrix = self._matrices[array.dtype]
            return array @ matrix if self._axis == -1 else matrix.T @ array
        return fft.idct(array, n=self._length, axis=self._axis, norm="ortho", workers=workers)


def _make_dct_matrix(length: int, count: int) -> Array:
    return fft.idct(np.eye(count, length), norm="ortho")
