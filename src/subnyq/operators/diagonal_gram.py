"""Operators whose rows have disjoint supports, as in a camera that sums coded pixels."""

from abc import abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from subnyq._validation import Array, as_finite
from subnyq.operators.base import DataStep, Operator
from subnyq.operators.mask_registration import estimate_dark_level, fit_mask_error
from subnyq.operators.subset import Subset

# With exact masks a kernel explains under 0.006 of the residual, and in real captures over 0.06.
_MIN_EXPLAINED_FRACTION = 0.025
_REGISTRATION_STEP_COUNT = 2


class DiagonalGramOperator(Operator):
    """An operator with A A^T = diag(row_power), whose data step is one forward and one adjoint.

    Entries of `y` with zero `row_power`, such as dead pixels, are not measurements.
    """

    row_power: Array

    @abstractmethod
    def _add_adjoint(self, y: Array, image: Array) -> None:
        """Add A^T y to `image`, in place."""

    @abstractmethod
    def _get_sensor_weights(self) -> Array:
        """Return the weight of each frame or band in each entry of `y`, as (layers, *out_shape)."""

    @abstractmethod
    def _with_sensor_weights(self, weights: Array) -> Operator:
        """Return an operator of the same geometry, given a result of `_get_sensor_weights`."""

    def _adjoint(self, y: Array) -> Array:
        image = np.zeros(self.shape, y.dtype)
        self._add_adjoint(y, image)
        return image

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.row_power))

    def get_measurement_indices(self) -> Array:
        return np.flatnonzero(self.row_power)

    def check_measurements(self, y: ArrayLike) -> Array:
        # A dead pixel may hold any value, which must not affect the scale or the noise estimate.
        return super().check_measurements(y) * (self.row_power > 0)

    def exclude_measurements(self, indices: ArrayLike) -> Operator:
        return _DiagonalGramSubset(self, indices)

    def register_mask(self, y: Array) -> tuple[Array, Operator, float] | None:
        """Correct a shift or blur of the mask of up to a pixel, if `y` shows one.

        The sensor's dark level is then subtracted. The remaining error is proportional to the
        light, so each entry of `y` and its row are divided by its relative noise level.

        Returns
        -------
        (y, operator, noise) or None
            An equivalent problem for the same image, with white noise of this standard deviation.
        """
        from scipy.ndimage import correlate, gaussian_filter  # slow to import

        weights = self._get_sensor_weights()
        fit = fit_mask_error(y, weights)
        if fit is None or fit.explained_fraction < _MIN_EXPLAINED_FRACTION:
            return None
        is_measured = self.row_power > 0
        y = (y - estimate_dark_level(y, weights.sum(axis=0))) * is_measured
        for _ in range(_REGISTRATION_STEP_COUNT):
            weights = correlate(weights, fit.kernel, mode="nearest", axes=(1, 2)) * is_measured
            fit = fit_mask_error(y, weights) or fit
        brightness = gaussian_filter(np.abs(y), 2.0)
        levels = np.hypot(fit.noise_floor, fit.relative_noise * brightness)
        levels = np.maximum(levels, 0.1 * levels.mean())
        noise = float(np.sqrt(np.mean(levels**2)))
        scales = noise / levels
        return y * scales, self._with_sensor_weights(weights * scales), noise

    def data_step(self, y: Array) -> DataStep:
        return self._make_data_step(y, self.row_power > 0)

    def _make_data_step(self, y: Array, is_included: Array) -> DataStep:
        row_power = np.where(is_included, self.row_power, np.inf).astype(y.dtype)

        def step(image: Array, damping: float) -> Array:
            self._add_adjoint((y - self._forward(image)) / (row_power + float(damping)), image)
            return image

        return step


class _DiagonalGramSubset(Subset):
    """A subset of disjoint rows is disjoint, so the data step stays exact."""

    parent: DiagonalGramOperator

    def get_initial_guess(self, y: Array) -> Array:
        return self.parent.get_initial_guess(y)

    def data_step(self, y: Array) -> DataStep:
        return self.parent._make_data_step(y, self._is_included)


def check_transmittance(name: str, mask: ArrayLike) -> Array:
    """Return a copy of a coded aperture in single precision, or raise ValueError."""
    values = as_finite(name, mask)
    if np.iscomplexobj(values):
        raise ValueError(f"{name} must be real, got {values.dtype}")
    if not values.any():
        raise ValueError(f"{name} is zero everywhere, so nothing is measured")
    if not 1e-15 < (peak := np.abs(values).max()) < 1e15:
        raise ValueError(f"the peak of {name} must be between 1e-15 and 1e15, got {peak:.3g}")
    return np.array(values, np.float32, order="C")


def divide_smoothed(numerator: Array, denominator: Array) -> Array:
    """Return the local least-squares gain from `denominator` to `numerator`, two 2-D arrays."""
    from scipy.ndimage import gaussian_filter  # slow to import

    power = gaussian_filter(denominator * denominator, 1.0)
    return gaussian_filter(numerator * denominator, 1.0) / (power + 1e-6 * power.max() + 1e-36)
