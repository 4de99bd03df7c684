"""A smooth image fitted to measurements, using only the operator and its adjoint."""

from dataclasses import dataclass
from math import prod

import numpy as np

from subnyq._validation import Array
from subnyq.calibration.projection import Projection
from subnyq.operators.base import Operator
from subnyq.operators.cgls import norm

# An operator whose response to a constant image has less relative power does not measure the mean.
_MIN_MEAN_GAIN = 1e-5
# The squared gradient at which single precision ends the iteration, for a target of unit norm.
_ROUNDING_LIMIT = 1e-13


@dataclass(frozen=True)
class SmoothFit:
    """The decomposition `y = scale * (op(image + mean) / gain + residual) + nuisance`.

    Attributes
    ----------
    image : ndarray of shape op.shape
        The fitted image without its mean, in single precision.
    mean : float
        The image's mean, or its magnitude for complex data; 0 if the mean is not measured.
    residual : ndarray of shape op.out_shape
        Each entry is proportional to the error in predicting that measurement from the others.
    nuisance : ndarray of shape op.out_shape
        The part of `y` that the projection removed.
    scale : float
        The norm of the projected `y`, without the mean's contribution.
    gradient_ratio : float
        The norm of the objective's gradient over that of `residual`; 0 at convergence.
    """

    image: Array
    mean: float
    residual: Array
    nuisance: Array
    scale: float
    gradient_ratio: float


class SmoothModel:
    """Least squares with a penalty on the image gradient, for one operator.

    Attributes
    ----------
    gain : float
        The result of `estimate_gain`.
    constant_response : ndarray of shape op.out_shape
        `op(ones) / gain`, or zeros if the operator does not measure the mean.
    """

    def __init__(self, op: Operator) -> None:
        self.op = op
        self.gain = estimate_gain(op)
        self.constant_response = op(np.ones(op.shape)) / self.gain
        if norm(self.constant_response) ** 2 <= _MIN_MEAN_GAIN * prod(op.shape):
            self.constant_response = np.zeros_like(self.constant_response)
        self._mean_projection = Projection(np.empty(0, int), self.constant_response.reshape(1, -1))

    def add_mean(self, projection: Projection | None) -> Projection:
        """Return `projection` with the response to the image's mean as its first component."""
        if projection is None:
            return self._mean_projection
        components = np.vstack([self._mean_projection.components, projection.components])
        return Projection(projection.excluded_indices, components)

    def fit(
        self,
        y: Array,
        projection: Projection | None = None,
        *,
        penalty: float = 0.25,
        tolerance: float = 0.01,
        min_residual: float = 0.0,
        max_iterations: int = 30,
    ) -> SmoothFit:
        """Minimize `||projection(op(x) / gain - y)||^2 + penalty ||grad x||^2` over x.

        Conjugate gradients run until `gradient_ratio` is below `tolerance`, or the residual's
        norm is below the fraction `min_residual` of its initial value.
        """
        op, project = self.op, self.add_mean(projection)
        y = y.astype(np.result_type(y, np.float64), copy=False)
        target = project(y)
        scale = norm(target) or 1.0
        residual: Array = (target / scale).astype(np.complex64 if op.complex_data else np.float32)
        image: Array = np.zeros(op.shape, np.complex64 if op.complex_image else np.float32)
        direction, penalty_gradient = np.zeros_like(image), np.zeros_like(image)
        gradient_power, residual_power = np.inf, 1.0
        for _ in range(max_iterations):
            gradient = op.adjoint(residual) / self.gain
            gradient -= penalty_gradient
            gradient_power, previous_power = _dot(gradient, gradient), gradient_power
            residual_power = _dot(residual, residual)
            is_converged = gradient_power <= max(tolerance**2 * residual_power, _ROUNDING_LIMIT)
            if is_converged or residual_power < min_residual**2:
                break
            direction *= gradient_power / previous_power
            direction += gradient
            response = project(op(direction) / self.gain)
            laplacian = apply_laplacian(direction, op)
            curvature = _dot(response, response) + penalty * _dot(direction, laplacian)
            step = gradient_power / (curvature or np.inf)
            image += step * direction
            penalty_gradient += (step * penalty) * laplacian
            residual -= step * response
        image -= image.mean()
        nuisance = y - scale * (op(image) / self.gain + residual).astype(y.dtype)
        mean = project.fit_coefficients(nuisance)[0]
        nuisance -= mean * self.constant_response
        mean = float(abs(mean) if op.complex_data else mean) / scale
        gradient_ratio = (gradient_power / (residual_power or 1.0)) ** 0.5
        return SmoothFit(image, mean, residual, nuisance, scale, gradient_ratio)


def estimate_gain(op: Operator) -> float:
    """Return the root mean square of the nonzero singular values of `op`, the mean's excepted."""
    probe = sample_noise(op.shape, op.complex_image, seed=1)
    probe -= probe.mean()
    return norm(op(probe)) / (norm(probe) or 1.0) / min(op.effective_rate, 1) ** 0.5 or 1.0


def to_frames(image: Array, op: Operator) -> Array:
    """Return a view of `image` of shape (frames, height, width, channels)."""
    frames = image if op.has_frame_axis else image[None]
    return frames.reshape(*frames.shape[:3], -1)


def apply_laplacian(image: Array, op: Operator, weights: Array | None = None) -> Array:
    """Return the gradient of half the weighted squared differences between adjacent pixels."""
    frames = to_frames(image, op)
    vertical, horizontal = frames[:, 1:] - frames[:, :-1], frames[:, :, 1:] - frames[:, :, :-1]
    if weights is not None:
        vertical *= weights[:, 1:]
        horizontal *= weights[:, :, 1:]
    laplacian = np.zeros_like(frames)
    laplacian[:, 1:] = vertical
    laplacian[:, :-1] -= vertical
    laplacian[:, :, 1:] += horizontal
    laplacian[:, :, :-1] -= horizontal
    return laplacian.reshape(image.shape)


def sample_noise(shape: tuple[int, ...], is_complex: bool, seed: int) -> Array:
    """Return single-precision Gaussian noise of unit variance in each real part."""
    # A dedicated stream, so that a simulation with a small seed does not draw the same values.
    rng = np.random.default_rng([seed, 0x5EED])
    noise = rng.standard_normal((*shape, 1 + is_complex), np.float32)
    return (noise.view(np.complex64) if is_complex else noise)[..., 0]


def _dot(a: Array, b: Array) -> float:
    return float(np.vdot(a, b).real)
