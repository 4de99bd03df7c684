"""A single-pixel camera, or any other instrument, with the user's own patterns."""

from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from subnyq._validation import Array, as_finite, check_choice, check_shape
from subnyq.operators.base import DataStep, Operator, check_adjoint
from subnyq.operators.matrix_validation import check_matrix, is_linear_operator, to_dense
from subnyq.operators.pattern_sample import PatternSample, sample_first_rows
from subnyq.operators.svd import ThinSVD

# Factorising costs about (shorter side)² × longer side. Beyond these limits iterating is faster;
# it is expensive for a dense matrix and cheap for the other kinds.
_MAX_DENSE_COST = 2048**2 * 4096
_MAX_OTHER_COST = 1024**2 * 4096
# The layout check is skipped where its sample of a sparse matrix would have more values.
_MAX_SAMPLE_SIZE = 2**25


class Matrix(Operator):
    """``y = matrix @ image.ravel(order)``: each row of the matrix is a pattern.

    The data step is exact where a factorisation is cheap, and iterative otherwise.

    Parameters
    ----------
    shape : sequence of int
        (height, width) or (height, width, channels).
    matrix : array_like, sparse matrix, or SciPy or PyLops linear operator
        Of any scale, rank and number of rows. With one column for each pixel it measures the
        channels separately, and `y` is (rows, channels); with one column for each value it
        measures them together. A complex matrix takes complex images.
    order : {"C", "F"}
        Whether the pixels run along rows or, as in MATLAB, down columns.

    Examples
    --------
    >>> patterns = np.random.default_rng(0).random((100, 16 * 24)) < 0.5
    >>> Matrix((16, 24), patterns)(np.ones((16, 24))).shape
    (100,)
    """

    def __init__(self, shape: Sequence[int], matrix: Any, *, order: str = "C") -> None:
        check_choice("order", order, ("C", "F"))
        self.shape, self.matrix = check_shape(shape), check_matrix(matrix)
        self.order: Any = order
        rows, columns = self.matrix.shape
        valid_counts = sorted({prod(self.shape[:2]), prod(self.shape)})
        if columns not in valid_counts:
            raise ValueError(
                f"matrix has shape {self.matrix.shape}, but an image of shape {self.shape} needs "
                f"{' or '.join(map(str, valid_counts))} columns, one for each pixel"
                + ("; transpose it" if rows in valid_counts else "")
            )
        self.channelwise = columns < prod(self.shape)
        self.out_shape = (rows, self.shape[2]) if self.channelwise else (rows,)
        self.complex_image = self.complex_data = self.matrix.dtype.kind == "c"

    def get_arguments(self) -> dict[str, Any]:
        if is_linear_operator(self.matrix):
            raise ValueError(f"{self!r} is only a pair of functions, and cannot be saved")
        return {"shape": self.shape, "matrix": self.matrix, "order": self.order}

    def take_first(self, count: int) -> Matrix:
        """Return the operator for the first `count` patterns."""
        return Matrix(self.shape, self.matrix[:count], order=self.order)

    def get_patterns(self, selection: slice) -> Array | None:
        if is_linear_operator(self.matrix):
            return None
        return self._reshape_rows(to_dense(self.matrix[selection]), self.order)

    def sample_patterns(self, count: int) -> PatternSample | None:
        return self._sample_rows(count, self.order)

    def get_layout_alternatives(self, count: int) -> dict[str, PatternSample]:
        order = "F" if self.order == "C" else "C"
        is_square = self.shape[0] == self.shape[1]  # the other order only transposes the image
        sample = None if is_square else self._sample_rows(count, order)
        return {} if sample is None else {f"order={order!r}": sample}

    def _sample_rows(self, count: int, order: str) -> PatternSample | None:
        is_dense = isinstance(self.matrix, np.ndarray)
        is_too_large = not is_dense and count * self.matrix.shape[1] > _MAX_SAMPLE_SIZE
        if self.complex_data or is_linear_operator(self.matrix) or is_too_large:
            return None
        rows = self.matrix[:count] if is_dense else self.matrix[:count].toarray()
        patterns = self._reshape_rows(rows, order)
        grayscale = patterns if patterns.ndim == 3 else patterns.sum(axis=3)
        return sample_first_rows((grayscale,), self.out_shape)

    def _reshape_rows(self, rows: Array, order: Any) -> Array:
        shape = self.shape[:2] if self.channelwise else self.shape
        return rows.reshape(len(rows), *shape, order=order)

    def _forward(self, image: Array) -> Array:
        return self._apply(self._to_columns(image), adjoint=False).reshape(self.out_shape)

    def _adjoint(self, y: Array) -> Array:
        return self._to_image(self._apply(y.reshape(len(y), -1), adjoint=True))

    def data_step(self, y: Array) -> DataStep:
        factors = self.factors
        if factors is None:
            return super().data_step(y)
        coefficients = factors.compute_coefficients(y.reshape(len(y), -1).T)

        def step(image: Array, damping: float) -> Array:
            signals = self._to_columns(image).T
            image += self._to_image(factors.compute_correction(signals, coefficients, damping).T)
            return image

        return step

    @cached_property
    def factors(self) -> ThinSVD | None:
        """The matrix's factorisation, or None where iterating is cheaper."""
        shorter, longer = sorted(self.matrix.shape)
        max_cost = _MAX_DENSE_COST if isinstance(self.matrix, np.ndarray) else _MAX_OTHER_COST
        if self.complex_data or max(shorter, 256) ** 2 * longer > max_cost:
            return None
        if is_linear_operator(self.matrix):
            check_adjoint(self, tolerance=0.02)
        return ThinSVD.from_matrix(to_dense(self.matrix))

    @cached_property
    def _single_precision_matrix(self) -> Any:
        return self.matrix.astype(np.complex64 if self.complex_data else np.float32, copy=False)

    def _to_columns(self, image: Array) -> Array:
        return image.reshape(self.matrix.shape[1], -1, order=self.order)

    def _to_image(self, columns: Array) -> Array:
        return np.ascontiguousarray(columns.reshape(self.shape, order=self.order))

    def _apply(self, columns: Array, *, adjoint: bool) -> Array:
        if is_linear_operator(self.matrix):
            function = self.matrix.rmatvec if adjoint else self.matrix.matvec
            # Users' functions get double precision, and a copy that they may overwrite.
            double = np.result_type(columns, np.float64)
            product = np.stack(
                [np.array(function(column.astype(double))) for column in columns.T], 1
            )
            if np.iscomplexobj(product) and not self.complex_data:
                raise ValueError("the linear operator gives complex values, but its dtype is real")
            return as_finite("the linear operator's result", product).astype(columns.dtype)
        matrix = self._single_precision_matrix if columns.real.dtype == np.float32 else self.matrix
        return (matrix.T @ columns.conj()).conj() if adjoint else matrix @ columns
