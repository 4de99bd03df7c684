"""Walsh functions: the fast Walsh-Hadamard transform, and their values on any number of pixels."""

from functools import cache

import numpy as np
from scipy import linalg

from subnyq._runtime.threads import parallel_map
from subnyq._validation import Array

# The transform takes this many bits of the index at a time, as one small matrix product.
_RADIX_BITS = 4
# A longer signal is split into chunks, which stay in the cache and run in parallel.
_MAX_UNCHUNKED_BITS, _CHUNK_BITS = 18, 16


def get_padded_length(length: int) -> int:
    """Return the smallest power of two that is at least `length`."""
    return 1 << (length - 1).bit_length()


@cache
def get_sequency_rows(size: int) -> Array:
    """Return the rows of Sylvester's matrix with 0, 1, 2, ... sign changes.

    They are the Gray code with its bits reversed. The result is shared; do not modify it.
    """
    rows = np.zeros(1, np.intp)
    while len(rows) < size:
        rows = np.concatenate([2 * rows, 2 * rows[::-1] + 1])
    return rows


def evaluate_walsh(rows: Array, columns: Array) -> Array:
    """Return the entries of Sylvester's matrix at `rows` by `columns`, as int8."""
    return 1 - 2 * (np.bitwise_count(rows[:, None] & columns) & 1).view(np.int8)


def walsh_transform(signal: Array) -> Array:
    """Multiply a signal, whose length is a power of two, by Sylvester's matrix.

    The matrix is a Kronecker product, applied factor by factor. `signal` is overwritten.
    """
    bits = signal.size.bit_length() - 1
    if bits <= _MAX_UNCHUNKED_BITS:
        return _apply_factors(signal, 0)
    table, first_bit = signal.reshape(-1, 1 << _CHUNK_BITS), 2 * _CHUNK_BITS - bits

    def transform_row(row: Array) -> None:
        row[:] = _apply_factors(row, 0)

    def transform_columns(columns: Array) -> None:
        columns[:] = _apply_factors(columns.flatten(), first_bit).reshape(columns.shape)

    parallel_map(transform_row, list(table))
    parallel_map(transform_columns, np.split(table, len(table), axis=1))
    return table.ravel()


def _apply_factors(signal: Array, first_bit: int) -> Array:
    """Apply the Kronecker factors for the bits of the index from `first_bit` up."""
    bits, buffer = signal.size.bit_length() - 1, np.empty_like(signal)
    for bit in range(first_bit, bits, _RADIX_BITS):
        factor = _get_sylvester_matrix(1 << min(_RADIX_BITS, bits - bit), signal.dtype)
        if bit:
            shape = (-1, len(factor), 1 << bit)
            np.matmul(factor, signal.reshape(shape), out=buffer.reshape(shape))
        else:
            np.matmul(signal.reshape(-1, len(factor)), factor, out=buffer.reshape(-1, len(factor)))
        signal, buffer = buffer, signal
    return signal


@cache
def _get_sylvester_matrix(size: int, dtype: np.dtype) -> Array:
    return linalg.hadamard(size, dtype)
