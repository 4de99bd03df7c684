"""The iterative data step, for operators without a closed form."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from subnyq._validation import Array

# Relative to ||A^H y||. A smaller gradient is single-precision rounding error.
_RELATIVE_GRADIENT_FLOOR = 1e-7


class CGLSStep:
    """A `DataStep` by conjugate gradients on the damped least-squares problem (CGLS).

    Each call is warm-started from the previous correction, which in ADMM is the dual variable and
    changes slowly, so calls may be inexact and still converge. A call stops when the last two
    updates together are below `tolerance` times its total update.
    """

    def __init__(
        self,
        forward: Callable[[Array], Array],
        adjoint: Callable[[Array], Array],
        y: Array,
        *,
        tolerance: float = 0.1,
        max_iterations: int = 50,
    ) -> None:
        self._forward, self._adjoint, self._y = forward, adjoint, y
        self._tolerance, self._max_iterations = tolerance, max_iterations
        backprojection = adjoint(y)
        self._correction = np.zeros_like(backprojection)
        self._gradient_floor = _RELATIVE_GRADIENT_FLOOR * norm(backprojection)

    def __call__(self, image: Array, damping: float) -> Array:
        correction, initial = self._correction, self._correction.copy()
        residual = self._y - self._forward(image + correction)
        direction, gradient_norm, update_norm = np.zeros_like(correction), np.inf, np.inf
        for _ in range(self._max_iterations):
            gradient = self._adjoint(residual) - damping * correction
            gradient_norm, previous_norm = norm(gradient), gradient_norm
            if gradient_norm <= self._gradient_floor:
                break
            direction *= (gradient_norm / previous_norm) ** 2
            direction += gradient
            response, direction_norm = self._forward(direction), norm(direction)
            step_size = gradient_norm**2 / (norm(response) ** 2 + damping * direction_norm**2)
            correction += step_size * direction
            residual -= step_size * response
            update_norm, previous_update_norm = step_size * direction_norm, update_norm
            if update_norm + previous_update_norm <= self._tolerance * norm(correction - initial):
                break
        image += correction
        return image


def norm(array: Array) -> float:
    """Return the 2-norm by BLAS, which rescales where squares would overflow float32."""
    return float(linalg.norm(array.ravel(), check_finite=False))
