"""Filters quantized to a fifth of their memory, for large images.

The stored matrix is the residual filter minus the identity, with a quantization step for each
group. It is nearly zero for a flat group, so the error is proportional to the retained signal. The
diagonal is larger than the rest, and has a separate step.
"""

from subnyq._validation import Array
from subnyq.patches.inverse import get_packed_index
from subnyq.patches.jit import jit_helper, jit_inline
from subnyq.patches.simd import (
    FIELD_BITS,
    Vector,
    extract_field,
    insert_field,
    load,
    splat,
    store,
    where_less,
)

_FIELDS_PER_WORD = 32 // FIELD_BITS
_LEVELS = 2 ** (FIELD_BITS - 1) - 1
_MIN_PEAK = 1e-10


def count_words(entry_count: int) -> int:
    """Return the words for one filter. The last two hold the step and the diagonal's scale."""
    return -(-entry_count // _FIELDS_PER_WORD) + 2


@jit_helper
def quantize_filters(matrix: Array, size: int, words: Array) -> None:
    """Quantize a batch of lower triangles into `words`. Overwrites `matrix`."""
    last = len(words) - 2
    off_diagonal_peak = diagonal_peak = splat(_MIN_PEAK)
    for i in range(size):
        for j in range(i):
            off_diagonal_peak = _update_peak(
                off_diagonal_peak, load(matrix, get_packed_index(i, j))
            )
        diagonal_peak = _update_peak(diagonal_peak, load(matrix, get_packed_index(i, i)) - splat(1))
    store(off_diagonal_peak * splat(1 / _LEVELS), words, last)
    store(diagonal_peak / off_diagonal_peak, words, last + 1)
    diagonal_scale, inverse_step = (
        off_diagonal_peak / diagonal_peak,
        splat(_LEVELS) / off_diagonal_peak,
    )
    for i in range(size):
        store(
            (load(matrix, get_packed_index(i, i)) - splat(1)) * diagonal_scale,
            matrix,
            get_packed_index(i, i),
        )
    for index in range(last):
        word = splat(0)
        for position in range(min(_FIELDS_PER_WORD, len(matrix) - _FIELDS_PER_WORD * index)):
            word = insert_field(
                word, position, load(matrix, _FIELDS_PER_WORD * index + position) * inverse_step
            )
        store(word, words, index)


@jit_helper
def dequantize_filters(words: Array, size: int, matrix: Array) -> None:
    last = len(words) - 2
    step, diagonal_scale = load(words, last), load(words, last + 1)
    for index in range(last):
        word = load(words, index)
        for position in range(min(_FIELDS_PER_WORD, len(matrix) - _FIELDS_PER_WORD * index)):
            store(extract_field(word, position) * step, matrix, _FIELDS_PER_WORD * index + position)
    for i in range(size):
        store(
            load(matrix, get_packed_index(i, i)) * diagonal_scale + splat(1),
            matrix,
            get_packed_index(i, i),
        )


@jit_inline
def _update_peak(peak: Vector, entry: Vector) -> Vector:
    """Return the maximum of `peak` and the magnitude of `entry`."""
    peak = where_less(peak, entry, entry, peak)
    return where_less(peak, -entry, -entry, peak)
