"""The inverse of a batch of complex symmetric matrices, by the sweep operator.

A complex entry is two neighbouring vectors, real part first. A symmetric matrix is its lower
triangle, in row-major order: an array (n (n + 1) / 2, 2, SIMD_WIDTH).
"""

from subnyq._validation import Array
from subnyq.patches.algebra import BLOCK
from subnyq.patches.jit import jit_helper, jit_inline
from subnyq.patches.simd import Vector, load, splat, store

Complex = tuple[Vector, Vector]


@jit_inline
def get_packed_index(i: int, j: int) -> int:
    """Return the index of entry (i, j) in the lower triangle of a symmetric matrix."""
    row = max(i, j)
    return (row * (row + 1) >> 1) + min(i, j)


@jit_helper
def negate_inverse(matrix: Array, pivot_columns: Array, swept_columns: Array) -> None:
    """Replace `matrix` by minus its inverse. The buffers are (BLOCK n, 2, SIMD_WIDTH).

    There is no pivoting, which is safe when the imaginary part is definite. BLOCK columns are swept
    together, so that the rest of the matrix passes through the registers once for all of them.
    """
    size = len(pivot_columns) // BLOCK
    for first in range(0, size, BLOCK):
        for i in range(size):
            for k in range(BLOCK):
                _store_complex(
                    _load_complex(matrix, get_packed_index(i, first + k)),
                    pivot_columns,
                    BLOCK * i + k,
                )
        _sweep_columns(pivot_columns, first, swept_columns)
        for i in range(size):
            if not first <= i < first + BLOCK:
                row = _load_row(swept_columns, i)
                _update_row(
                    matrix, get_packed_index(i, 0), row, pivot_columns, 0, min(i + 1, first)
                )
                _update_row(
                    matrix, get_packed_index(i, 0), row, pivot_columns, first + BLOCK, i + 1
                )
            for k in range(BLOCK):
                _store_complex(
                    _load_complex(swept_columns, BLOCK * i + k),
                    matrix,
                    get_packed_index(i, first + k),
                )


@jit_inline
def _update_row(
    matrix: Array, start: int, row: tuple[Complex, ...], columns: Array, begin: int, end: int
) -> None:
    for j in range(begin, end):
        _store_complex(
            _subtract_dot(_load_complex(matrix, start + j), row, _load_row(columns, j)),
            matrix,
            start + j,
        )


@jit_inline
def _sweep_columns(pivot_columns: Array, first: int, swept_columns: Array) -> None:
    """The pivot block P becomes -inverse(P), and the other rows R become R @ inverse(P)."""
    corner, zero = BLOCK * first, (splat(0), splat(0))
    for k in range(BLOCK * BLOCK):
        _store_complex(_load_complex(pivot_columns, corner + k), swept_columns, corner + k)
    for k in range(BLOCK):
        real, imaginary = _load_complex(swept_columns, corner + (BLOCK + 1) * k)
        scale = splat(1) / (real * real + imaginary * imaginary)
        minus_reciprocal = (-real * scale, imaginary * scale)
        for i in range(BLOCK):
            if i != k:
                factor = _subtract_product(
                    zero, _load_complex(swept_columns, corner + BLOCK * i + k), minus_reciprocal
                )
                for j in range(BLOCK):
                    index, pivot = (
                        corner + BLOCK * i + j,
                        _load_complex(swept_columns, corner + BLOCK * k + j),
                    )
                    _store_complex(
                        _subtract_product(_load_complex(swept_columns, index), factor, pivot),
                        swept_columns,
                        index,
                    )
                _store_complex(factor, swept_columns, corner + BLOCK * i + k)
        for j in range(BLOCK):
            _store_complex(
                _load_complex(swept_columns, corner + BLOCK * j + k),
                swept_columns,
                corner + BLOCK * k + j,
            )
        _store_complex(minus_reciprocal, swept_columns, corner + (BLOCK + 1) * k)
    for k in range(BLOCK):
        column = _load_row(swept_columns, first + k)
        for i in range(len(pivot_columns) // BLOCK):
            if not first <= i < first + BLOCK:
                _store_complex(
                    _subtract_dot(zero, column, _load_row(pivot_columns, i)),
                    swept_columns,
                    BLOCK * i + k,
                )


@jit_inline
def _load_complex(array: Array, index: int) -> Complex:
    return load(array, index, 0), load(array, index, 1)


@jit_inline
def _store_complex(value: Complex, array: Array, index: int) -> None:
    store(value[0], array, index, 0)
    store(value[1], array, index, 1)


@jit_inline
def _load_row(columns: Array, i: int) -> tuple[Complex, ...]:
    index = BLOCK * i
    return (
        _load_complex(columns, index),
        _load_complex(columns, index + 1),
        _load_complex(columns, index + 2),
        _load_complex(columns, index + 3),
    )


@jit_inline
def _subtract_product(total: Complex, a: Complex, b: Complex) -> Complex:
    return total[0] - a[0] * b[0] + a[1] * b[1], total[1] - a[0] * b[1] - a[1] * b[0]


@jit_inline
def _subtract_dot(total: Complex, a: tuple[Complex, ...], b: tuple[Complex, ...]) -> Complex:
    total = _subtract_product(_subtract_product(total, a[0], b[0]), a[1], b[1])
    return _subtract_product(_subtract_product(total, a[2], b[2]), a[3], b[3])
