"""The error of a snapshot camera's mask, estimated from the snapshot.

A real mask is slightly shifted or blurred relative to its calibration. The resulting error is
correlated with shifted copies of the mask, which a scene's detail is not.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from subnyq._validation import Array

_BLOCK_SIZE = 16
_MAX_BLOCK_COUNT = 256
_MAX_LAYER_COUNT = 32
_MAX_FREQUENCY = 3  # of the cosines that model a block's brightness
_MAX_DIM_FRACTION, _MIN_DIM_COUNT = 0.15, 200


class MaskFit(NamedTuple):
    """The result of `fit_mask_error`.

    Attributes
    ----------
    kernel : ndarray of shape (3, 3)
        The mask on the sensor is its calibration correlated with this kernel, whose sum is 1.
    explained_fraction : float
        The fraction of the residual's variance that the kernel explains.
    noise_floor, relative_noise : float
        The residual's standard deviation is `hypot(noise_floor, relative_noise * brightness)`.
    """

    kernel: Array
    explained_fraction: float
    noise_floor: float
    relative_noise: float


def fit_mask_error(y: Array, weights: Array) -> MaskFit | None:
    """Fit a 3 × 3 kernel for the mask; return None if `y` is too small or has no light.

    Each sampled block of `y` is fitted with a constant value for each layer and a smooth
    brightness. The residuals are then regressed on the responses to the 8 shifts of the mask by one
    pixel, with the same coefficients in all blocks. That is one Gauss-Newton step.

    Parameters
    ----------
    y : ndarray of shape (height, width)
    weights : ndarray of shape (layers, height, width)
        The weight of each frame or band in each entry of `y`.
    """
    size, peak = _BLOCK_SIZE, float(np.abs(y).max())
    if min(y.shape) < 3 * size + 2 or not peak:
        return None
    stride = max(size, int((y.size / _MAX_BLOCK_COUNT) ** 0.5))
    blocks = sliding_window_view(y[1:-1, 1:-1], (size, size))[::stride, ::stride]
    values = blocks.reshape(-1, size**2, 1) / np.float64(peak)
    windows = sliding_window_view(weights, (size + 2, size + 2), (1, 2))[:, ::stride, ::stride]
    layer_groups = np.array_split(windows, min(len(windows), _MAX_LAYER_COUNT))
    windows = np.stack([group.sum(axis=0, dtype=float) for group in layer_groups], axis=2)
    windows /= np.abs(windows).max() or 1.0

    def get_layers(top: int, left: int) -> Array:
        return windows[..., top:, left:][..., :size, :size].reshape(len(values), -1, size**2).mT

    layers = get_layers(1, 1)
    design = np.concatenate([layers, layers.mean(axis=2, keepdims=True) * _make_cosines()], axis=2)
    inverse = np.linalg.inv(design.mT @ design + 1e-3 * np.eye(design.shape[2])) @ design.mT
    block_fit = inverse @ values
    residual = values - design @ block_fit
    shifts = [shift for shift in product(range(3), repeat=2) if shift != (1, 1)]
    layer_values = block_fit[:, : layers.shape[2]]
    responses = np.concatenate([get_layers(*shift) @ layer_values for shift in shifts], axis=2)
    responses -= design @ (inverse @ responses)
    # Flat blocks show the error most clearly.
    variances = residual.var(axis=1, keepdims=True)
    scales = np.sqrt(variances + 1e-4 * variances.mean() + 1e-8)
    regressors, target = (responses / scales).reshape(-1, len(shifts)), (residual / scales).ravel()
    coefficients = np.linalg.lstsq(regressors, target)[0]
    kernel = np.insert(coefficients, 4, 1).reshape(3, 3)
    deviations, brightness = np.sqrt(variances.ravel()), np.abs(values).mean(axis=1).ravel()
    is_lit = brightness > 0
    if not is_lit.any() or kernel.sum() < 0.5:
        return None
    # Low quantiles, because the residual of most blocks also holds the scene's detail.
    ratios = deviations[is_lit] / brightness[is_lit]
    return MaskFit(
        kernel / kernel.sum(),
        float((regressors @ coefficients).var() / max(target.var(), 0.01)),
        peak * float(np.quantile(deviations[is_lit], 0.05)),
        float(np.quantile(ratios, 0.25, weights=brightness[is_lit], method="inverted_cdf")),
    )


def estimate_dark_level(y: Array, total_weight: Array) -> float:
    """Extrapolate `y` to zero weight, from the entries that receive the least light.

    Those are the outer columns of a dispersed snapshot. Without enough of them the result is 0.
    """
    is_measured = total_weight > 0
    typical_weight = np.median(total_weight[is_measured])
    is_dim = is_measured & (total_weight < _MAX_DIM_FRACTION * typical_weight)
    if np.count_nonzero(is_dim) < _MIN_DIM_COUNT:
        return 0.0
    design = np.vander(total_weight[is_dim] / typical_weight, 2)
    intercept = np.linalg.lstsq(design, y[is_dim])[0][1]
    return max(0.0, float(min(intercept, np.median(y[is_dim]))))


def _make_cosines() -> Array:
    """Return the lowest cosines on a block, without the constant, as (pixels, cosines)."""
    frequencies = np.arange(_MAX_FREQUENCY + 1)
    cosines = np.cos(np.outer(np.arange(_BLOCK_SIZE) + 0.5, frequencies) * np.pi / _BLOCK_SIZE)
    total = np.add.outer(frequencies, frequencies).ravel()
    return 2 * np.kron(cosines, cosines)[:, (total > 0) & (total <= _MAX_FREQUENCY)]
