"""Coded-aperture spectral imaging."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike

from subnyq._validation import Array, check_integer
from subnyq.operators.cassi_kernels import add_adjoint, add_banded_gram, apply_forward
from subnyq.operators.diagonal_gram import (
    DiagonalGramOperator,
    check_transmittance,
    divide_smoothed,
)

MAX_BAND_COUNT = 2048


class CASSI(DiagonalGramOperator):
    """A camera that masks a spectral cube, shifts each band along the rows and sums the bands.

    Band b adds ``mask * cube[:, :, b]`` to ``y[:, dispersion * b :][:, :width]``. The data step is
    exact, and linear in the cube's size.

    Parameters
    ----------
    mask : array_like of shape (height, width) or (height, width, bands)
        Transmittance of the aperture: binary or grey, in any units, and optionally calibrated for
        each band. Entries of `y` that receive no light are ignored.
    band_count : int
        Number of spectral bands, at most 2048.
    dispersion : int
        Shift between adjacent bands, in pixels.

    Attributes
    ----------
    shape : (height, width, band_count)
    out_shape : (height, width + dispersion * (band_count - 1))

    References
    ----------
    Wagadarikar, John, Willett and Brady, "Single disperser design for coded aperture snapshot
    spectral imaging", Applied Optics 47(10), 2008.

    Examples
    --------
    >>> mask = np.random.default_rng(0).random((32, 32)) < 0.5
    >>> sq.CASSI(mask, 28).out_shape
    (32, 86)
    """

    is_spectral = True

    def __init__(self, mask: ArrayLike, band_count: int, *, dispersion: int = 2) -> None:
        self.band_count = check_integer("band_count", band_count, minimum=1, maximum=MAX_BAND_COUNT)
        self.dispersion = check_integer("dispersion", dispersion, minimum=1, maximum=256)
        if np.ndim(mask) < 2 or np.shape(mask)[2:] not in ((), (self.band_count,)):
            raise ValueError(
                f"mask must be (height, width) or (height, width, {band_count}), "
                f"got shape {np.shape(mask)}"
            )
        self.mask = check_transmittance("mask", mask)
        height, width = self.mask.shape[:2]
        self.shape = height, width, self.band_count
        self.out_shape = height, width + self.dispersion * (self.band_count - 1)
        self._band_masks = np.broadcast_to(np.atleast_3d(self.mask), self.shape)
        self.row_power = self._forward(self._band_masks.copy())

    def _forward(self, image: Array) -> Array:
        y = np.zeros(self.out_shape, image.dtype)
        apply_forward(np.ascontiguousarray(image), self._band_masks, self.dispersion, y)
        return y

    def _add_adjoint(self, y: Array, image: Array) -> None:
        add_adjoint(np.ascontiguousarray(y), self._band_masks, self.dispersion, image)

    def _get_sensor_weights(self) -> Array:
        weights = np.zeros((self.band_count, *self.out_shape), np.float32)
        for band, layer in enumerate(self._view_bands(weights)):
            layer[...] = self._band_masks[..., band]
        return weights

    def _with_sensor_weights(self, weights: Array) -> CASSI:
        mask = np.stack(self._view_bands(weights), axis=2)
        return CASSI(mask, self.band_count, dispersion=self.dispersion)

    def _view_bands(self, layers: Iterable[Array]) -> list[Array]:
        """Return the columns of each band in its layer of the sensor's shape."""
        step, width = self.dispersion, self.shape[1]
        return [layer[:, step * band :][:, :width] for band, layer in enumerate(layers)]

    def get_initial_guess(self, y: Array) -> Array:
        gain = divide_smoothed(y, self._forward(np.ones(self.shape, np.float32)))
        mean_band = np.mean(self._view_bands([gain] * self.band_count), axis=0, dtype=np.float32)
        return mean_band[..., None].repeat(self.band_count, axis=2)

    def factor_gram(self, covariance: Array, damping: float) -> Callable[[Array], Array]:
        """Return a solver for ``(A (I ⊗ covariance) A^T + damping I) u = residual``.

        The matrix is banded, so its Cholesky factor is as large as the cube.

        Parameters
        ----------
        covariance : ndarray of shape (band_count, band_count)
            Positive definite covariance of a pixel's spectrum.
        damping : float
            Variance of the noise, in the units of `covariance`.
        """
        from scipy.linalg import cho_solve_banded, cholesky_banded  # slow to import

        (height, width), step = self.out_shape, self.dispersion
        length = -(-width // step)

        def deinterleave(y: Array) -> Array:
            padded = np.pad(y, ((0, 0), (0, length * step - width)))
            return padded.reshape(height, length, step).swapaxes(1, 2).ravel()

        gram = np.zeros((height, step, length, self.band_count), np.float32)
        add_banded_gram(self._band_masks, np.ascontiguousarray(covariance, np.float32), step, gram)
        band = gram.reshape(-1, self.band_count).T
        band[0] += np.where(deinterleave(self.row_power) > 0, damping, 1.0)
        factor = cholesky_banded(band, overwrite_ab=True, lower=True, check_finite=False), True

        def solve(residual: Array) -> Array:
            u = cho_solve_banded(
                factor, deinterleave(residual), overwrite_b=True, check_finite=False
            )
            return u.reshape(height, step, length).swapaxes(1, 2).reshape(height, -1)[:, :width]

        return solve
