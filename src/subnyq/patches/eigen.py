"""Eigenvalues and eigenvectors of a batch of symmetric matrices.

Householder reflections make each matrix tridiagonal, and shifted QL sweeps make it diagonal. All
lanes sweep together until the slowest has converged. The shift is explicit: an implicit one is
lost where a matrix splits, which happens at a different row in each lane. Errors are a few
roundings of the trace.
"""

import numpy as np

from subnyq._validation import Array
from subnyq.patches.jit import jit_helper, jit_inline
from subnyq.patches.simd import (
    SIMD_WIDTH,
    Vector,
    count_below,
    load,
    splat,
    sqrt,
    store,
    where_less,
)

# Matrices are scaled to a trace of 1. Squares of entries above this do not underflow.
_EPSILON = 1e-12
_CONVERGED = int(np.float32(2e-7**2).view(np.int32))  # a squared coupling, as an integer key
_MAX_SWEEPS = 30


@jit_helper
def diagonalise(matrix: Array, values: Array, vectors: Array, workspace: Array) -> None:
    """Decompose the positive semidefinite matrix whose lower triangle is given. Overwrites it.

    `values` (n, SIMD_WIDTH) are unordered. Row i of `vectors` belongs to value i; if
    `vectors` has no columns, only the values are computed. `workspace` is (2, n, SIMD_WIDTH).
    """
    size, couplings = len(values), workspace[0]
    trace = splat(1e-30)
    for i in range(size):
        trace += load(matrix, i, i)
    scale = splat(1) / trace
    for i in range(size):
        for j in range(i + 1):
            store(load(matrix, i, j) * scale, matrix, i, j)
    for i in range(size - 1, 0, -1):
        store(_make_reflector(matrix[i], i), couplings, i - 1)
        _reflect_both_sides(matrix, i, workspace[1])
    for i in range(size):
        store(load(matrix, i, i), values, i)
    _multiply_reflectors(matrix, vectors)
    for first in range(size - 1):
        for _ in range(_MAX_SWEEPS):
            coupling = load(couplings, first)
            if count_below(coupling * coupling, _CONVERGED) == SIMD_WIDTH:
                break
            _run_ql_sweep(values, couplings, first, vectors)
    for i in range(size):
        store(load(values, i) * trace, values, i)


@jit_inline
def _copy_sign(sign: Vector, size: Vector) -> Vector:
    return where_less(sign, splat(0), -size, size)


@jit_inline
def _make_reflector(row: Array, length: int) -> Vector:
    """Overwrite `row[:length]` with its Householder vector; return the reflected last entry."""
    power = splat(0)
    for k in range(length):
        power += load(row, k) * load(row, k)
    last = load(row, length - 1)
    norm = _copy_sign(last, sqrt(power))
    store(last + norm, row, length - 1)
    half = power + last * norm
    scale = where_less(half, splat(_EPSILON**2), splat(0), splat(1) / sqrt(half + splat(1e-36)))
    for k in range(length):
        store(load(row, k) * scale, row, k)
    return -norm


@jit_inline
def _reflect_both_sides(matrix: Array, size: int, p: Array) -> None:
    """A becomes H A H in the rows above `size`, as A - u q' - q u'. Row `size` holds u."""
    u = matrix[size]
    for j in range(size):
        u_j = load(u, j)
        total = load(matrix, j, j) * u_j
        for k in range(j):
            entry = load(matrix, j, k)
            total += entry * load(u, k)
            store(load(p, k) + entry * u_j, p, k)
        store(total, p, j)
    projection = splat(0)
    for j in range(size):
        projection += load(p, j) * load(u, j)
    for j in range(size):
        u_j = load(u, j)
        q = load(p, j) - splat(0.5) * projection * u_j
        store(q, p, j)
        for k in range(j + 1):
            store(load(matrix, j, k) - u_j * load(p, k) - q * load(u, k), matrix, j, k)


@jit_inline
def _multiply_reflectors(reflectors: Array, out: Array) -> None:
    size = out.shape[1]
    for i in range(size):
        for j in range(size):
            store(splat(i == j), out, i, j)
    for i in range(1, size):
        for j in range(i):
            projection = splat(0)
            for k in range(i):
                projection += load(out, j, k) * load(reflectors, i, k)
            for k in range(i):
                store(load(out, j, k) - projection * load(reflectors, i, k), out, j, k)


@jit_inline
def _run_ql_sweep(diagonal: Array, couplings: Array, first: int, vectors: Array) -> None:
    """One QL step on the rows from `first` on, with Wilkinson's shift."""
    last = len(diagonal) - 1
    corner, coupling = load(diagonal, first), load(couplings, first)
    gap = splat(0.5) * (load(diagonal, first + 1) - corner)
    root = sqrt(gap * gap + coupling * coupling + splat(_EPSILON**2))
    shift = corner - coupling * coupling / (gap + _copy_sign(gap, root))
    pivot, cosine, sine = load(diagonal, last) - shift, splat(1), splat(0)
    for i in range(last - 1, first - 1, -1):
        coupling = load(couplings, i)
        coupling = where_less(coupling * coupling, splat(_EPSILON**2), splat(_EPSILON), coupling)
        rotated_coupling, rotated_pivot = cosine * coupling, cosine * pivot
        radius = sqrt(pivot * pivot + coupling * coupling)
        store(sine * radius, couplings, i + 1)
        cosine, sine = pivot / radius, coupling / radius
        entry = load(diagonal, i) - shift
        pivot = cosine * entry - sine * rotated_coupling
        store(
            rotated_pivot + sine * (cosine * rotated_coupling + sine * entry) + shift,
            diagonal,
            i + 1,
        )
        for k in range(vectors.shape[1]):
            upper, lower = load(vectors, i, k), load(vectors, i + 1, k)
            store(sine * upper + cosine * lower, vectors, i + 1, k)
            store(cosine * upper - sine * lower, vectors, i, k)
    store(sine * pivot, couplings, first)
    store(cosine * pivot + shift, diagonal, first)
