"""A warm-started data step for a well-conditioned normal operator."""

from collections.abc import Callable

import numpy as np

from subnyq._validation import Array

# Directions whose Gram eigenvalue is below this fraction of the largest are linearly dependent.
_RANK_TOLERANCE = 1e-5
# For a smaller relative change of the image, the change in its product with N is rounding error.
_MIN_CHANGE = 1e-4
# The iteration ends once the error is bounded by this fraction of the correction.
_TOLERANCE = 0.13


class SubspaceStep:
    """A `DataStep` that solves `(N + damping) x = target + damping * image` in a small subspace.

    The correction `x - image` is the best combination of the previous correction, the change in
    `image` since the previous call, and up to `iteration_count` successive residuals. `N` of the
    first two follows from `N image`, so a call applies `N` at most `iteration_count + 1` times.
    Unlike conjugate gradients from a fixed warm start, it is stable in solvers that use momentum.
    """

    def __init__(
        self, apply_normal: Callable[[Array], Array], target: Array, iteration_count: int
    ) -> None:
        self._apply_normal, self._target = apply_normal, target
        # Real views of the directions and of N times them. The first two carry over between calls.
        size = target.ravel().view(np.float32).size
        self._directions, self._products = np.zeros((2, 2 + iteration_count, size), np.float32)

    def __call__(self, image: Array, damping: float) -> Array:
        image = np.ascontiguousarray(image, self._target.dtype)
        directions, products = self._directions, self._products
        values = image.ravel().view(np.float32)
        product = self._multiply(values) if values.any() else values
        gradient = self._target.ravel().view(np.float32) - product
        directions[1] -= values
        products[1] -= product
        if directions[1] @ directions[1] < _MIN_CHANGE**2 * (values @ values):
            directions[1] = products[1] = 0

        count = len(directions)
        gram, projections, residual = np.zeros((count, count)), np.zeros(count), gradient
        for index, direction in enumerate(directions):
            if index >= 2:
                direction[:] = residual
                products[index] = self._multiply(direction)
            used = slice(index + 1)
            damped = products[index] + np.float32(damping) * direction
            gram[index, used] = gram[used, index] = directions[used] @ damped
            projections[index] = direction @ gradient
            if index >= 1:
                weights = _solve_gram(gram[used, used], projections[used])
                correction, response = weights @ directions[used], weights @ products[used]
                residual = gradient - response - np.float32(damping) * correction
                limit = (_TOLERANCE * damping) ** 2 * (correction @ correction)
                # For an unchanged image, at least one iteration runs, so repeated calls converge.
                if residual @ residual <= limit and gram[index, index]:
                    break

        directions[0], directions[1] = correction, values
        products[0], products[1] = response, product
        values += correction
        return image

    def _multiply(self, values: Array) -> Array:
        image = values.view(self._target.dtype).reshape(self._target.shape)
        return self._apply_normal(image).ravel().view(np.float32)


def _solve_gram(gram: Array, projections: Array) -> Array:
    diagonal = gram.diagonal()
    is_usable = diagonal > 0
    scales = is_usable / np.sqrt(np.where(is_usable, diagonal, 1))
    weights = np.linalg.lstsq(
        gram * np.outer(scales, scales), projections * scales, _RANK_TOLERANCE
    )
    return (weights[0] * scales).astype(np.float32)
