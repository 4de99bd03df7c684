"""The noise level of a capture, from redundancy where there is any, and otherwise from a network.

Every estimate is a continuous function of the measurements, and is proportional to their unit.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files

import numpy as np
from safetensors.numpy import load

from subnyq._validation import Array
from subnyq.calibration.faults import FaultDetector
from subnyq.calibration.holdout import validate_noise_level
from subnyq.calibration.noise_features import SCALE_COUNT, SKEWNESS_INDEX, NoiseFeatures
from subnyq.calibration.projection import Projection
from subnyq.calibration.smooth_fit import SmoothFit, SmoothModel
from subnyq.operators.cgls import norm

# Redundancy counts if this fraction of the noise's power, in this many values, fits no image.
_MIN_SURPLUS_FRACTION, _MIN_SURPLUS_COUNT = 0.06, 48
# Limits on the network's level and on a capture's, relative to the unit of a frame's features.
MAX_RELATIVE_LEVEL, _MAX_CAPTURE_LEVEL = 3.0, 10.0
# The network's level is zero below this, and is unchanged from twice this.
_NEGLIGIBLE_LEVEL = 0.12
# Where the network cannot see the noise, this level is tested even if it predicts less.
_MIN_CANDIDATE_LEVEL = 0.45
# A larger image that is measured by blocks rarely lacks a flat block.
_MAX_BLOCK_HOLDOUT_SIZE = 2**16
# For patterns that are only partly scrambled: the fewest measurements, and the most pixels.
_MIN_HOLDOUT_COUNT, _MAX_HOLDOUT_SIZE = 1200, 2**20
_MIN_IMAGE_SIZE = 12
_MAX_DIFFERENCE_COUNT = 16
# The range of a difference's log bounds, at which it counts fully as noise, and not at all.
_WHITE_SPREADS = (0.3, 0.5)


class NoiseEstimator:
    """Estimates the noise in measurements of one operator, after one projection."""

    def __init__(self, model: SmoothModel, projection: Projection | None = None) -> None:
        self._model, self._projection = model, projection
        self._features = NoiseFeatures(model, projection)
        self._surplus_norm = 0.0
        min_fraction = max(_MIN_SURPLUS_FRACTION, _MIN_SURPLUS_COUNT / model.op.count)
        fit = model.fit(
            self._features.probe,
            projection,
            penalty=0,
            tolerance=0.1,
            min_residual=min_fraction**0.5,
            max_iterations=16,
        )
        if norm(fit.residual) ** 2 >= min_fraction and fit.gradient_ratio <= 0.1:
            self._surplus_norm = fit.scale * norm(fit.residual)

    def estimate_level(
        self, y: Array, fit: SmoothFit, has_random_patterns: bool
    ) -> tuple[float, float]:
        """Return the noise level in corrected measurements `y`, and an upper bound on it."""
        features, unit = self._features.compute_features(fit)
        level = unit * predict_relative_level(features)
        op = self._model.op
        if op.regions and len(op.shape) == len(op.out_shape) == 2 and has_random_patterns:
            # Each block has its own detector, whose noise may grow with the light.
            bright_features, bright_unit = self._features.compute_features(fit, brighter_half=True)
            level = max(level, bright_unit * predict_relative_level(bright_features))
        if has_random_patterns and level > 0:
            # Through random patterns, points on a black ground differ from noise only in skewness.
            is_dark = np.interp(abs(fit.mean) * fit.scale / unit, (0.4, 0.8), (1, 0))
            level *= 1 - is_dark * np.interp(features[SKEWNESS_INDEX], (0.8, 1.4), (0, 1))
        if min(op.shape[op.has_frame_axis :][:2]) < _MIN_IMAGE_SIZE:
            level = 0.0
        if not self._surplus_norm:
            return float(level), _MAX_CAPTURE_LEVEL * unit
        exact = self._model.fit(y, self._projection, penalty=0, tolerance=0.05)
        direct = exact.scale * max(norm(exact.residual) - 1e-5, 0) / self._surplus_norm
        # Before convergence the residual still holds some of the image, and is only a bound.
        weight = np.interp(exact.gradient_ratio, (0.05, 0.15), (1, 0))
        level = float(weight * direct + (1 - weight) * min(level, direct))
        return level, max(level, _MAX_CAPTURE_LEVEL * unit)

    def validate_level(
        self,
        level: float,
        y: Array,
        fit: SmoothFit,
        projection: Projection | None,
        detector: FaultDetector,
    ) -> float:
        """Test `level` on held-out measurements of random or scrambled patterns, unless evident."""
        op = self._model.op
        is_random, is_global = detector.has_random_patterns, detector.has_global_patterns
        if is_random:
            is_testable = is_global or fit.image.size <= _MAX_BLOCK_HOLDOUT_SIZE
        else:
            is_testable = y.size >= _MIN_HOLDOUT_COUNT and fit.image.size <= _MAX_HOLDOUT_SIZE
        if self._surplus_norm or (is_random and not is_testable):
            return level
        unit = self._features.compute_features(fit)[1]
        if not is_random:
            # Scrambled bands whiten a texture, and a false level costs more at higher rates.
            threshold = 0.05 + 0.5 * min(op.effective_rate, 0.7)
            level *= float(np.interp(level / unit, (threshold, threshold + 0.25), (0, 1)))
        if not is_testable or min(op.shape[:2]) < _MIN_IMAGE_SIZE:
            return level
        # With global patterns no flat region shows the noise, so the network is less reliable.
        evident_levels = (0.95, 1.05) if is_global else (0.7, 0.85)
        confidence = float(np.interp(level / unit, evident_levels, (0, 1)))
        candidate = max(level, _MIN_CANDIDATE_LEVEL * unit) if is_random and is_global else level
        if confidence == 1 or not (candidate and fit.image.any()):
            return level
        first_index = 0 if is_random else y.size // 2  # coarse patterns are all needed
        validated = validate_noise_level(y, op, projection, candidate, first_index)
        return confidence * level + (1 - confidence) * validated

    def refine_with_frames(self, level: float, fits: Sequence[SmoothFit]) -> float:
        """Move `level` to that of the differences between frames, where those are white noise."""
        if self._surplus_norm or len(fits) < 2:
            return level
        starts = np.unique(np.linspace(0, len(fits) - 2, _MAX_DIFFERENCE_COUNT).astype(int))
        differences = (_subtract_fits(fits[start], fits[start + 1]) for start in starts)
        log_bounds = [self._features.compute_log_bounds(difference) for difference in differences]
        # Coarser scales of a small image have too few tiles to show whether noise is white.
        finest = np.array(log_bounds)[:, : len(log_bounds[0]) // SCALE_COUNT]
        lower, median, upper = np.quantile(finest, (0.1, 0.5, 0.9), axis=1)
        weights = np.interp(upper - lower, _WHITE_SPREADS, (1, 0))
        total = max(weights.sum(), 1.0)
        return float(weights @ np.exp(median) / total + (1 - weights.sum() / total) * level)


def predict_relative_level(features: Array) -> float:
    """Return the network's noise level, in the unit of `features`."""
    weights, activations = _load_weights(), features
    for layer in range(len(weights) // 2):
        activations = np.maximum(
            weights[f"{layer}.weight"] @ activations + weights[f"{layer}.bias"], 0
        )
    level = min(float(activations[0]), MAX_RELATIVE_LEVEL)
    return level * float(np.clip(level / _NEGLIGIBLE_LEVEL - 1, 0, 1))


@cache
def _load_weights() -> dict[str, Array]:
    tensors = load(files("subnyq.calibration").joinpath("noise_network.safetensors").read_bytes())
    return {name: tensor.astype(np.float32) for name, tensor in tensors.items()}


def _subtract_fits(first: SmoothFit, second: SmoothFit) -> SmoothFit:
    """Return the fit of the difference over sqrt(2), which has one frame's noise level."""
    scale = max(first.scale, second.scale)
    a, b = first.scale / scale, second.scale / scale
    image, residual = a * first.image - b * second.image, a * first.residual - b * second.residual
    return replace(first, image=image, residual=residual, scale=scale / 2**0.5)
