"""Solve with the Gram matrix of some rows of a Kronecker product."""

from math import log10, sqrt

import numpy as np
from scipy import linalg

from subnyq._validation import Array

_TOLERANCE = 0.02
_MAX_ITERATIONS = 20


class SeparableGram:
    """A A^T, where the rows of A are the rows of `kron(vertical, horizontal)` with a count above 0.

    Parameters
    ----------
    vertical, horizontal : ndarray of shape (rows, height) and (columns, width)
        Patterns of ±1 with full row rank, coarsest first.
    counts : ndarray of shape (rows, columns)
        How often each product was measured.

    Notes
    -----
    With the Cholesky factors L and M of the two small Gram matrices, kron(L, M) is triangular.
    If every measured product's coarser products were measured too, its submatrix is therefore the
    Cholesky factor of A A^T. That gives an exact inverse without damping, and a preconditioner
    for conjugate gradients otherwise.
    """

    def __init__(self, vertical: Array, horizontal: Array, counts: Array) -> None:
        self._grams = [(rows @ rows.T).astype(np.float64) for rows in (vertical, horizontal)]
        self._pixel_count = vertical.shape[1] * horizontal.shape[1]
        self._is_measured = counts > 0
        self._inverse_counts = self._is_measured / np.maximum(counts, 1)
        self._cached_factors: tuple[float, list[Array]] = (-1.0, [])

    def solve(self, residual: Array, damping: float, initial: Array) -> Array:
        """Solve (A A^T + damping / counts) w = residual, starting from `initial`.

        A call reduces the error of `initial` about fifty-fold, so repeated calls converge.
        """
        left, right = self._get_inverse_factors(damping)
        mask, (vertical, horizontal) = self._is_measured, self._grams

        def multiply(w: Array) -> Array:
            return mask * (vertical @ w @ horizontal) + damping * self._inverse_counts * w

        solution, residual = initial.copy(), residual - multiply(initial)
        direction, previous_energy, target = np.zeros_like(solution), np.inf, None
        for _ in range(_MAX_ITERATIONS):
            whitened = mask * (left @ residual @ right.T)
            energy = float(np.vdot(whitened, whitened))
            target = _TOLERANCE**2 * energy if target is None else target
            if energy <= target:
                break
            direction = mask * (left.T @ whitened @ right) + energy / previous_energy * direction
            response = multiply(direction)
            step_size = energy / np.vdot(direction, response)
            solution += step_size * direction
            residual -= step_size * response
            previous_energy = energy
        return solution

    def _get_inverse_factors(self, damping: float) -> list[Array]:
        """Shift both Gram matrices so that their product gains about `damping` on its diagonal."""
        shift = sqrt(1 + damping / self._pixel_count) - 1
        shift = 10 ** (round(2 * log10(shift)) / 2) if shift else 0.0  # so that few are computed
        cached_shift, factors = self._cached_factors
        if shift != cached_shift:
            shifted = (gram + shift * np.diag(gram.diagonal()) for gram in self._grams)
            lower_factors = (linalg.cholesky(gram, lower=True) for gram in shifted)
            factors = [linalg.lapack.dtrtri(factor, lower=True)[0] for factor in lower_factors]
            self._cached_factors = shift, factors
        return factors
