"""Users' matrices: dense, sparse, or matrix-free linear operators."""

from math import prod
from typing import Any

import numpy as np

from subnyq._validation import Array, as_finite, as_floating

_MAX_DENSE_ENTRIES = 2**29


def is_linear_operator(matrix: Any) -> bool:
    """Return whether `matrix` is matrix-free, like a SciPy or PyLops linear operator."""
    return hasattr(matrix, "matvec")


def check_matrix(matrix: Any) -> Any:
    """Return a validated copy, dense in its own dtype or CSR, or a `LinearOperator`."""
    from scipy import sparse  # slow to import, and most operators do not need it

    if is_linear_operator(matrix):
        return _check_linear_operator(matrix)
    if sparse.issparse(matrix):
        checked = sparse.csr_array(matrix, copy=True)
        checked.check_format()
        values = checked.data = as_finite("matrix", checked.data)
    else:
        values = checked = np.array(matrix, order="C")
        if checked.dtype.kind not in "biu":  # integer patterns would take up to 8 times the memory
            values = checked = as_finite("matrix", checked)
    if checked.ndim != 2:
        raise ValueError(
            f"matrix needs one row a pattern and one column a pixel, got shape {checked.shape}"
        )
    if not values.any():
        raise ValueError("matrix is all zero")
    return checked


def _check_linear_operator(matrix: Any) -> Any:
    from scipy.sparse.linalg import aslinearoperator

    operator = aslinearoperator(matrix)
    try:
        operator.rmatvec(np.ones(operator.shape[0], np.result_type(operator.dtype, np.float32)))
    except NotImplementedError:
        raise ValueError("the linear operator needs its adjoint too: give it rmatvec") from None
    return operator


def to_dense(matrix: Any) -> Array:
    """Convert a validated matrix to a float array; a linear operator is applied to unit vectors."""
    rows, columns = matrix.shape
    if prod(matrix.shape) > _MAX_DENSE_ENTRIES:
        raise ValueError(
            f"a {rows}×{columns} matrix exceeds the limit of {_MAX_DENSE_ENTRIES:,} entries"
        )
    if is_linear_operator(matrix):
        is_wide = rows < columns
        apply, size = (matrix.rmatvec, rows) if is_wide else (matrix.matvec, columns)
        responses = np.stack([np.array(apply(np.eye(1, size, k)[0])) for k in range(size)])
        return as_finite("matrix", responses.conj() if is_wide else responses.T)
    return as_floating("matrix", matrix if isinstance(matrix, np.ndarray) else matrix.toarray())
