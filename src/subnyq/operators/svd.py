"""The exact data step for a matrix small enough to factorise."""

from dataclasses import dataclass

import numpy as np

from subnyq._validation import Array

# The Gram matrix resolves singular values down to about this fraction of the largest.
_MIN_RELATIVE_SINGULAR_VALUE = 3e-7


@dataclass(frozen=True)
class ThinSVD:
    """A real matrix's thin SVD, `left * singular @ right`, without its null directions.

    `left` is None where the rows were orthogonal already.
    """

    left: Array | None
    singular: Array
    right: Array

    @classmethod
    def from_orthonormal(cls, matrix: Array) -> ThinSVD:
        return cls(None, np.ones(len(matrix)), np.ascontiguousarray(matrix, np.float32))

    @classmethod
    def from_matrix(cls, matrix: Array) -> ThinSVD:
        """Factorise by an eigendecomposition of the smaller Gram matrix."""
        is_wide = matrix.shape[0] <= matrix.shape[1]
        wide = np.asarray(matrix if is_wide else matrix.T, np.float64)
        gram = wide @ wide.T
        if is_wide and np.abs(gram - np.eye(len(gram))).max() < 1e-6:
            return cls.from_orthonormal(matrix)
        eigenvalues, eigenvectors = np.linalg.eigh(gram)
        is_retained = eigenvalues > _MIN_RELATIVE_SINGULAR_VALUE**2 * eigenvalues[-1]
        singular, eigenvectors = np.sqrt(eigenvalues[is_retained]), eigenvectors[:, is_retained]
        projected = (eigenvectors / singular).T @ wide
        left, right = (eigenvectors, projected) if is_wide else (projected.T, eigenvectors.T)
        return cls(left, singular, np.ascontiguousarray(right, np.float32))

    def compute_coefficients(self, y: Array) -> Array:
        """Return the signals' coordinates along `right`, from one row of `y` for each signal."""
        rotated = y if self.left is None else y @ self.left
        return (rotated / self.singular).astype(np.float32)

    def compute_correction(self, signals: Array, coefficients: Array, damping: float) -> Array:
        """Return what the data step adds to each row of `signals`."""
        residual = coefficients - signals @ self.right.T
        if damping:
            residual *= self.singular**2 / (self.singular**2 + damping)
        return residual @ self.right
