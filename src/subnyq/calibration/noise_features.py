"""Statistics that compare a fitted image with the image that noise alone would give.

Noise adds energy to every tile and frequency band of the fitted image. So each quantile of a
band's energy, over the same quantile for noise of unit level, bounds the noise variance from above.
"""

from functools import lru_cache
from math import prod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy import fft

from subnyq._validation import Array
from subnyq.calibration.projection import Projection
from subnyq.calibration.smooth_fit import (
    SmoothFit,
    SmoothModel,
    apply_laplacian,
    sample_noise,
    to_frames,
)
from subnyq.operators.cgls import norm

_TILE_SIZE = 8
SCALE_COUNT = 3
SKEWNESS_INDEX = 171  # in the features
_MAX_TILE_COUNT = 2048
_QUANTILE_EDGES = np.array([0, 0.04, 0.12, 0.3, 0.6, 0.9, 0.98, 1])
_BAND_EDGES = (0.5, 2.5, 4, 5.5, 7.2)  # radial indices of a tile's DCT coefficients
# Coefficients that receive less than this fraction of the largest noise power are not whitened.
_WHITENING_FLOOR = 1e-3
_TINY = 1e-20

_DCT = fft.dct(np.eye(_TILE_SIZE, dtype=np.float32), norm="ortho")
_TILE_DCT = np.kron(_DCT, _DCT)
_BAND_INDICES = np.digitize(np.hypot(*np.indices((_TILE_SIZE, _TILE_SIZE))).ravel(), _BAND_EDGES)
# One column for each band, and one for all bands together. The tile's mean is in none.
_BANDS = np.array(
    [*(k + 1 == _BAND_INDICES for k in range(len(_BAND_EDGES))), _BAND_INDICES > 0], np.float32
)


class NoiseFeatures:
    """The response of one operator's smooth fit to white noise, and features relative to it.

    Attributes
    ----------
    probe : ndarray of shape op.out_shape
        The white noise, of unit level.
    """

    def __init__(self, model: SmoothModel, projection: Projection | None = None) -> None:
        self._op = op = model.op
        self.probe = op.check_measurements(sample_noise(op.out_shape, op.complex_data, seed=0))
        fit = model.fit(self.probe, projection, tolerance=0.05)
        tiles = self._transform_tiles(fit)
        powers = np.array([np.mean(np.abs(coefficients) ** 2, axis=0) for coefficients in tiles])
        floors = _WHITENING_FLOOR * powers.max(axis=1, keepdims=True) + _TINY
        self._whitening = 1 / (powers + floors)
        self._noise_levels = self._compute_log_levels(fit, tiles, use_brightness=False)
        band_powers = powers @ _BANDS.T / _BANDS.sum(axis=1) * fit.scale**2
        height, width = to_frames(fit.image, op).shape[1:3]
        self._context = [
            *np.log(band_powers.ravel() + 1e-6) / 4,
            np.log(min(height * width, 256**2) / 64**2) / 2,
            np.log(min(prod(op.shape) / (height * width), 8)),
            op.complex_data,
            op.complex_image,
            np.log(np.clip(op.effective_rate, 0.01, 1)),
        ]

    def compute_log_bounds(self, fit: SmoothFit, *, brighter_half: bool = False) -> Array:
        """Return the logarithms of upper bounds on the noise level, in the units of `y`."""
        tiles, use_brightness = self._transform_tiles(fit), not self._op.complex_data
        if brighter_half:  # each of those tiles twice, which preserves the count
            orders = (np.argsort(coefficients[:, 0]) for coefficients in tiles)
            tiles = [
                coefficients[order[(len(order) + np.arange(len(order))) // 2]]
                for coefficients, order in zip(tiles, orders, strict=True)
            ]
        return self._compute_log_levels(fit, tiles, use_brightness) - self._noise_levels

    def compute_features(
        self, fit: SmoothFit, *, brighter_half: bool = False
    ) -> tuple[Array, float]:
        """Return dimensionless features, and their unit: the mean of the lowest bounds."""
        log_bounds = self.compute_log_bounds(fit, brighter_half=brighter_half)
        log_unit = np.sort(log_bounds)[: len(log_bounds) // 4].mean()
        # The mean tells an image's own grain, which is a small fraction of it, from noise.
        log_mean = np.log(abs(fit.mean) + _TINY) + np.log(fit.scale) - log_unit
        features: list[ArrayLike] = [
            np.clip(log_bounds - log_unit, -3, 6),
            [np.clip(log_mean, -2, 8) / 2],
        ]
        features += [self._compute_moments(fit), self._context]
        return np.concatenate(features, dtype=np.float32), float(np.exp(log_unit))

    def _compute_moments(self, fit: SmoothFit) -> Array:
        """Return the Laplacian's skewness and kurtosis, which tell point sources from noise."""
        values = apply_laplacian(fit.image, self._op).ravel()
        values = values / (norm(values) / values.size**0.5 + _TINY)
        squares = np.abs(values) ** 2
        return np.arcsinh(
            [4 * abs(squares @ values) / values.size, squares @ squares / values.size - 3]
        )

    def _transform_tiles(self, fit: SmoothFit) -> list[Array]:
        """Return the DCT coefficients of sampled tiles, (tiles, coefficients), at each scale."""
        frames = to_frames(fit.image, self._op)
        channels = np.moveaxis(frames, 3, 1).reshape(-1, *frames.shape[1:3])
        if len(channels) > 1:  # differences between channels or frames hold mostly noise
            channels = fft.dct(channels, axis=0, norm="ortho")
        coefficients = []
        for _ in range(SCALE_COUNT):
            if min(channels.shape[1:]) < _TILE_SIZE:
                padding = [(0, max(_TILE_SIZE - size, 0)) for size in channels.shape[1:]]
                channels = np.pad(channels, [(0, 0), *padding], "symmetric")
            stride = max(3, int((channels.size / _MAX_TILE_COUNT) ** 0.5)) | 1
            tiles = sliding_window_view(channels, (_TILE_SIZE, _TILE_SIZE), (1, 2))
            coefficients.append(tiles[:, ::stride, ::stride].reshape(-1, _TILE_SIZE**2) @ _TILE_DCT)
            rows = channels[:, :-1:2] + channels[:, 1::2]
            channels = (rows[..., :-1:2] + rows[..., 1::2]) / 4
        return coefficients

    def _compute_log_levels(
        self, fit: SmoothFit, tiles: list[Array], use_brightness: bool
    ) -> Array:
        energies = []
        for coefficients, whitening in zip(tiles, self._whitening, strict=True):
            whitened = np.abs(coefficients) ** 2 * whitening
            bands = _BANDS @ whitened.T
            relative = bands[-1]
            if use_brightness:  # a block camera's noise may grow with the block's brightness
                brightness = np.abs(coefficients[:, 0] / _TILE_SIZE + fit.mean) + _TINY
                relative = relative / (0.1 + 0.9 * brightness / brightness.mean())
            for values in (np.vstack([bands, relative]), whitened[:, 1:].mean(axis=0)):
                energies.append(np.sort(values) @ _make_quantile_weights(values.shape[-1]))
        energies.append(np.array([norm(fit.residual), np.abs(fit.image).max()]) ** 2)
        return np.log(np.concatenate(energies, axis=None) + _TINY) / 2 + np.log(fit.scale)


@lru_cache(16)
def _make_quantile_weights(count: int) -> Array:
    """Return the matrix that sums `count` sorted values between the quantile edges."""
    cumulative = np.clip(_QUANTILE_EDGES * count - np.arange(count)[:, None], 0, 1)
    return np.diff(cumulative).astype(np.float32)
