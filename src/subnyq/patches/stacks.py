"""Linear algebra on stacks of small matrices, for priors written in NumPy.

A *stack* is a float32 array (batches, SIMD_WIDTH, rows, columns), so NumPy's functions treat it
as many matrices. In memory the lanes come last, as the kernels require. NumPy's arithmetic
keeps that layout; any other is converted.
"""

from typing import NamedTuple

import numpy as np

from subnyq._validation import Array
from subnyq.patches.algebra import compute_gram, multiply_matrices, pad_size
from subnyq.patches.eigen import diagonalise
from subnyq.patches.gather_scatter import Footprint, gather_patches, scatter_patches
from subnyq.patches.jit import jit_helper, jit_kernel
from subnyq.patches.simd import SIMD_WIDTH, allocate_batches, load, splat, store

# Singular values are clamped to this, so that shrinkage functions can divide by them.
MIN_SINGULAR_VALUE = np.float32(1e-9)


class Decomposition(NamedTuple):
    """X = atoms @ codes: the thin SVD with `atoms` = U and `codes` = S V'.

    `singular` is a column with the norm of each row of `codes`, unordered.
    """

    atoms: Array
    codes: Array
    singular: Array


def decompose(x: Array) -> Decomposition:
    """Compute the thin SVD of each matrix, by an eigendecomposition of its smaller Gram matrix.

    Parameters
    ----------
    x : ndarray of shape (batches, SIMD_WIDTH, rows, columns)

    Returns
    -------
    Decomposition
        `atoms` (..., rows, rank), `codes` (..., rank, columns) and `singular` (..., rank, 1),
        where rank is `min(rows, columns)`.

    Examples
    --------
    >>> x = np.ones((1, SIMD_WIDTH, 2, 3), np.float32)
    >>> atoms, codes, singular = decompose(x)
    >>> np.allclose(atoms @ codes, x)
    True
    """
    if x.shape[2] <= x.shape[3]:
        atoms = eigh(gram(x))[1]
        codes = product(atoms.mT, x)
        return Decomposition(atoms, codes, _compute_row_norms(codes))
    right, scaled, singular = decompose(x.mT)
    scaled /= singular
    right *= singular.mT
    return Decomposition(scaled.mT, right.mT, singular)


def singular_values(x: Array) -> Array:
    """Compute the singular values of each matrix.

    Parameters
    ----------
    x : ndarray of shape (batches, SIMD_WIDTH, rows, columns)

    Returns
    -------
    ndarray of shape (batches, SIMD_WIDTH, min(rows, columns), 1)
        Unordered.

    Examples
    --------
    >>> round(float(singular_values(np.ones((1, SIMD_WIDTH, 2, 2))).max()), 3)
    2.0
    """
    return _clamp_and_sqrt(_diagonalise_stack(gram(x if x.shape[2] <= x.shape[3] else x.mT), 0)[0])


def eigh(square: Array) -> tuple[Array, Array]:
    """Compute the eigendecomposition of each positive semidefinite matrix.

    Parameters
    ----------
    square : ndarray of shape (batches, SIMD_WIDTH, n, n)

    Returns
    -------
    values : ndarray of shape (batches, SIMD_WIDTH, n, 1)
        Unordered.
    vectors : ndarray of shape (batches, SIMD_WIDTH, n, n)
        One eigenvector in each column.

    Examples
    --------
    >>> values, vectors = eigh(np.ones((1, SIMD_WIDTH, 3, 3)))
    >>> round(float(values.max()), 3)
    3.0
    """
    return _diagonalise_stack(square, square.shape[2])


def product(a: Array, b: Array) -> Array:
    """Compute `a @ b`.

    Parameters
    ----------
    a : ndarray of shape (batches, SIMD_WIDTH, rows, inner)
    b : ndarray of shape (batches, SIMD_WIDTH, inner, columns)
        Either may have one batch, which is broadcast.

    Examples
    --------
    >>> product(np.ones((1, SIMD_WIDTH, 2, 3)), np.ones((1, SIMD_WIDTH, 3, 4))).shape[2:]
    (2, 4)
    """
    rows, inner, columns = *a.shape[2:], b.shape[3]
    if inner != b.shape[2] or min(len(a), len(b)) not in (1, max(len(a), len(b))):
        raise ValueError(f"cannot multiply stacks of shapes {a.shape} and {b.shape}")
    out = allocate_batches(max(len(a), len(b)), pad_size(columns), pad_size(rows))
    left, right = allocate_batches(out.shape[1], inner), allocate_batches(inner, out.shape[2])
    _multiply_all(*_get_batches(b), *_get_batches(a), left, right, out)
    return _swap_layout(out)[..., :rows, :columns]


def gram(x: Array) -> Array:
    """Compute `x @ x.mT`.

    Parameters
    ----------
    x : ndarray of shape (batches, SIMD_WIDTH, rows, columns)

    Examples
    --------
    >>> float(gram(np.ones((1, SIMD_WIDTH, 2, 3)))[0, 0, 0, 1])
    3.0
    """
    rows, size = x.shape[2], pad_size(x.shape[2])
    out = allocate_batches(len(x), size, size)
    _gram_all(*_get_batches(x), allocate_batches(x.shape[3], size), out)
    return _swap_layout(out)[..., :rows, :rows]


def select_matrices(matrices: Array, labels: Array) -> Array:
    """Return the stack `matrices[labels]`, for `labels` of shape (batches, SIMD_WIDTH)."""
    table = np.ascontiguousarray(matrices.T, np.float32)
    out = allocate_batches(len(labels), *table.shape[:2])
    for batch, batch_labels in zip(out, labels, strict=True):
        table.take(batch_labels, axis=2, out=batch, mode="clip")
    return _swap_layout(out)


def broadcast_matrix(matrix: Array) -> Array:
    """Return one batch with the same matrix in every lane."""
    return select_matrices(matrix[None], np.zeros((1, SIMD_WIDTH), np.intp))


def gather_stack(flat: Array, starts: Array, footprint: Footprint) -> Array:
    """Return the groups, with a patch in each column."""
    groups = allocate_batches(*starts.shape[:2], len(footprint.row_offsets) * footprint.row_length)
    _gather_all(flat, starts, footprint, groups)
    return _swap_layout(groups)


def scatter_stack(groups: Array, starts: Array, footprint: Footprint, flat: Array) -> None:
    """Add each column to `flat` at its patch's position."""
    _scatter_all(np.ascontiguousarray(_swap_layout(groups), np.float32), starts, footprint, flat)


def _swap_layout(batches: Array) -> Array:
    """Convert batches to a stack, or a stack to batches."""
    return batches.transpose(0, 3, 2, 1)


def _get_batches(stack: Array) -> tuple[Array, bool]:
    """Return contiguous batches of the transposes and False, or of the matrices and True."""
    if stack.ndim != 4 or stack.shape[1] != SIMD_WIDTH:
        raise ValueError(
            f"a stack has shape (batches, {SIMD_WIDTH}, rows, columns), got {stack.shape}"
        )
    is_transposed = stack.strides[2] > stack.strides[3]
    return np.ascontiguousarray(
        _swap_layout(stack.mT if is_transposed else stack), np.float32
    ), is_transposed


def _compute_row_norms(codes: Array) -> Array:
    """Return norms, not eigenvalue roots: small eigenvalues are dominated by rounding error."""
    return _clamp_and_sqrt(np.einsum("...j,...j->...", codes, codes)[..., None])


def _clamp_and_sqrt(powers: Array) -> Array:
    return np.sqrt(np.maximum(powers, MIN_SINGULAR_VALUE**2))


def _diagonalise_stack(square: Array, length: int) -> tuple[Array, Array]:
    count, size = len(square), square.shape[2]
    values, vectors = allocate_batches(count, 1, size), allocate_batches(count, size, length)
    _diagonalise_all(_get_batches(square)[0], allocate_batches(size + 2, size), values, vectors)
    return _swap_layout(values), _swap_layout(vectors)


@jit_helper
def _copy_padded(source: Array, is_transposed: bool, out: Array) -> None:
    """Copy `source` to an aligned buffer, padded with zeros."""
    rows, columns = source.shape[1::-1] if is_transposed else source.shape[:2]
    for i in range(out.shape[0]):
        filled = columns if i < rows else 0
        for j in range(filled):
            store(load(source, j, i) if is_transposed else load(source, i, j), out, i, j)
        for j in range(filled, out.shape[1]):
            store(splat(0), out, i, j)


@jit_kernel
def _multiply_all(
    a: Array, transpose_a: bool, b: Array, transpose_b: bool, left: Array, right: Array, out: Array
) -> None:
    for batch in range(len(out)):
        _copy_padded(a[batch % len(a)], transpose_a, left)
        _copy_padded(b[batch % len(b)], transpose_b, right)
        multiply_matrices(left, right, out[batch])


@jit_kernel
def _gram_all(a: Array, is_transposed: bool, workspace: Array, out: Array) -> None:
    for batch in range(len(out)):
        _copy_padded(a[batch], is_transposed, workspace)
        compute_gram(workspace, out[batch])
        for i in range(out.shape[1]):
            for j in range(i):
                store(load(out, batch, i, j), out, batch, j, i)


@jit_kernel
def _diagonalise_all(squares: Array, workspace: Array, values: Array, vectors: Array) -> None:
    for batch in range(len(squares)):
        for i in range(squares.shape[1]):
            for j in range(i + 1):
                store(load(squares, batch, i, j), workspace, i, j)
        diagonalise(workspace, values[batch, 0], vectors[batch], workspace[-2:])


@jit_kernel
def _gather_all(flat: Array, starts: Array, footprint: Footprint, groups: Array) -> None:
    for batch in range(len(starts)):
        gather_patches(flat, starts[batch], footprint, groups[batch])


@jit_kernel
def _scatter_all(groups: Array, starts: Array, footprint: Footprint, flat: Array) -> None:
    for batch in range(len(starts)):
        scatter_patches(groups[batch], starts[batch], footprint, flat)
