"""Linear algebra on batches of small matrices, whose dimensions are multiples of BLOCK."""

from subnyq._validation import Array
from subnyq.patches.jit import jit_helper, jit_inline
from subnyq.patches.simd import SIMD_WIDTH, Vector, load, splat, store

BLOCK = 4
# Columns of BLOCK accumulators. Four fit the 32 registers of AVX-512; with 16 they would spill.
_ACCUMULATOR_COLUMNS = 4 if SIMD_WIDTH == 16 else 2

Quad = tuple[Vector, Vector, Vector, Vector]


def pad_size(size: int) -> int:
    """Round `size` up to a multiple of BLOCK."""
    return -(-size // BLOCK) * BLOCK


@jit_helper
def subtract_mean(groups: Array, group_size: int, value_count: int) -> None:
    """Subtract the mean patch from `groups[:group_size, :value_count]`."""
    weight = splat(1 / group_size)
    for first in range(0, value_count, BLOCK):
        mean = _make_zeros()
        for patch in range(group_size):
            mean = _add_scaled(mean, weight, _load_row(groups, patch, first))
        for patch in range(group_size):
            centred = _add_scaled(_load_row(groups, patch, first), splat(-1), mean)
            for k, value in enumerate(centred):
                store(value, groups, patch, first + k)


@jit_helper
def multiply_matrices(a: Array, b: Array, out: Array) -> None:
    """Compute out = a @ b. Columns past the last full block are not written."""
    for i in range(0, out.shape[0], BLOCK):
        for j in range(0, out.shape[1] // BLOCK * BLOCK, _ACCUMULATOR_COLUMNS):
            sums = _make_zeros(), _make_zeros(), _make_zeros(), _make_zeros()
            for k in range(b.shape[0]):
                column = load(a, i, k), load(a, i + 1, k), load(a, i + 2, k), load(a, i + 3, k)
                sums = _add_outer_product(sums, column, b, k, j)
            _store_block(sums, out, i, j)


@jit_helper
def compute_gram(a: Array, out: Array) -> None:
    """Compute the lower triangle of out = a.T @ a."""
    for i in range(0, out.shape[0], BLOCK):
        for j in range(0, i + BLOCK, _ACCUMULATOR_COLUMNS):
            sums = _make_zeros(), _make_zeros(), _make_zeros(), _make_zeros()
            for k in range(a.shape[0]):
                sums = _add_outer_product(sums, _load_row(a, k, i), a, k, j)
            _store_block(sums, out, i, j)


@jit_inline
def _make_zeros() -> Quad:
    return splat(0), splat(0), splat(0), splat(0)


@jit_inline
def _load_row(a: Array, i: int, j: int) -> Quad:
    return load(a, i, j), load(a, i, j + 1), load(a, i, j + 2), load(a, i, j + 3)


@jit_inline
def _add_outer_product(
    sums: tuple[Quad, ...], column: Quad, b: Array, k: int, j: int
) -> tuple[Quad, Quad, Quad, Quad]:
    sum0, sum1, sum2, sum3 = sums
    sum0 = _add_scaled(sum0, load(b, k, j), column)
    sum1 = _add_scaled(sum1, load(b, k, j + 1), column)
    if _ACCUMULATOR_COLUMNS == 4:
        sum2 = _add_scaled(sum2, load(b, k, j + 2), column)
        sum3 = _add_scaled(sum3, load(b, k, j + 3), column)
    return sum0, sum1, sum2, sum3


@jit_inline
def _store_block(sums: tuple[Quad, ...], out: Array, i: int, j: int) -> None:
    _store_column(sums[0], out, i, j)
    _store_column(sums[1], out, i, j + 1)
    if _ACCUMULATOR_COLUMNS == 4:
        _store_column(sums[2], out, i, j + 2)
        _store_column(sums[3], out, i, j + 3)


@jit_inline
def _store_column(column: Quad, out: Array, i: int, j: int) -> None:
    store(column[0], out, i, j)
    store(column[1], out, i + 1, j)
    store(column[2], out, i + 2, j)
    store(column[3], out, i + 3, j)


@jit_inline
def _add_scaled(total: Quad, factor: Vector, quad: Quad) -> Quad:
    return (
        total[0] + factor * quad[0],
        total[1] + factor * quad[1],
        total[2] + factor * quad[2],
        total[3] + factor * quad[3],
    )
