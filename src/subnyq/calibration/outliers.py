"""Tests for single measurements that do not belong to the image."""

from math import prod

import numpy as np

from subnyq._validation import Array
from subnyq.calibration.smooth_fit import SmoothFit, apply_laplacian, sample_noise, to_frames
from subnyq.operators.base import Operator
from subnyq.operators.cgls import norm

_MAD_TO_STD = 1.4826
_THRESHOLD = 6.5  # robust standard deviations of the residual
_SATURATION_THRESHOLD = 5.0
_MIN_RESIDUAL = 0.003  # relative to the norm of the image's measurements
_MIN_STEP_COUNT = 2.5
_MIN_WINDOW, _MAX_WINDOW = 16, 64
# A large outlier also raises other residuals, so each pass takes only those near the largest.
_PEAK_FRACTION = 0.4
# SCPI instruments report an overload as 9.9e37, and "not a number" as 9.91e37.
_OVERLOAD = 1e30
_TINY = 1e-30


def find_overloads(y: Array) -> Array:
    """Return a mask of the values that are an instrument's overload code."""
    is_overload = np.abs(y) >= _OVERLOAD
    if is_overload.any() and np.quantile(np.abs(y), 0.75, method="lower") < 1e-15 * _OVERLOAD:
        return is_overload
    return np.zeros(y.shape, bool)


def find_outlier_candidates(
    y: Array, fit: SmoothFit, ignored_indices: Array, block_length: int
) -> Array:
    """Return the flat indices of the largest spikes in the residual, or of saturated values.

    The residual's scale is estimated in windows within `block_length` consecutive measurements,
    which see the same part of the image and therefore the same contrast.
    """
    residual = fit.residual
    window = min(_MAX_WINDOW, block_length // 2, residual.size // 2)
    if window < _MIN_WINDOW:
        return ignored_indices[:0]
    magnitudes = np.abs(residual.ravel())
    windows = magnitudes[: magnitudes.size // window * window].reshape(-1, window)
    medians = np.partition(windows, window // 2)[:, window // 2]
    medians = np.r_[medians[0], medians, medians[-1], medians[-1]]
    scales = _MAD_TO_STD * np.maximum(np.maximum(medians[:-2], medians[2:]), medians[1:-1])
    scales = scales.repeat(window)[: magnitudes.size] + _TINY
    scores = residual.ravel() / scales
    scores[ignored_indices] = 0
    if block_length >= y.size // 4:  # a dark or white block also repeats an extreme value
        saturated = np.setdiff1d(_find_saturated(y, scores), ignored_indices, assume_unique=True)
        if len(saturated):
            return saturated
    is_spike = (np.abs(scores) > _THRESHOLD) & (magnitudes > _MIN_RESIDUAL)
    if is_spike.any():
        # A coarsely quantized detector repeats one value, so that every step looks like a spike.
        is_spike &= magnitudes > _MIN_STEP_COUNT * _get_quantization_step(y) / fit.scale
    peak = magnitudes.max(where=is_spike, initial=0)
    return np.flatnonzero(is_spike & (magnitudes > _PEAK_FRACTION * peak))


def find_inconsistent(y: Array, op: Operator) -> Array:
    """Return the flat indices of the spikes in the least-squares residual, which no image explains.

    It applies only if most measurements are redundant, as the steps of a sinusoid are.
    """

    def compute_residual(values: Array) -> Array:
        image = op.data_step(values)(np.zeros(op.shape, values.dtype), 0.0)
        residual = (values - op(image)).ravel()
        return np.abs(residual - np.median(residual))

    if op.rate * prod(op.shape) > 0.75 * op.count:
        return np.empty(0, np.intp)
    probe = sample_noise(y.shape, is_complex=False, seed=0)
    if np.median(compute_residual(probe)) < 0.15:  # only some measurements are redundant
        return np.empty(0, np.intp)
    residual = compute_residual(y)
    limit = max(_THRESHOLD * _MAD_TO_STD * np.median(residual), 1e-4 * np.median(np.abs(y)))
    return np.flatnonzero(residual > max(limit, _MIN_STEP_COUNT * _get_quantization_step(y)))


def _get_quantization_step(y: Array) -> float:
    return float(np.diff(np.unique(y)).min(initial=np.ptp(y)))


def _find_saturated(y: Array, scores: Array) -> Array:
    """Return the flat indices of the values that were clipped to the extremes of `y`.

    Such a value repeats far more often than any other, or the fit predicts values beyond it.
    """
    for sign, limit in ((1, y.max()), (-1, y.min())):
        if (count := len(indices := np.flatnonzero(y == limit))) < 2 or not scores[indices].any():
            continue
        other_count = np.unique_counts(y[y != limit]).counts.max(initial=1)
        is_exceeded = -sign * scores[indices].sum() > _SATURATION_THRESHOLD * count**0.5
        if is_exceeded or count > 2 * other_count:
            return indices
    return np.empty(0, np.intp)


def confirm_outliers(indices: Array, before: SmoothFit, after: SmoothFit, op: Operator) -> Array:
    """Return which of the measurements at `indices` are outliers, given fits with and without them.

    An edge or a texture can also make one transform coefficient large. But an outlier adds its
    pattern to the whole image, so the fit `before` must contain it in the flat regions too.
    """
    image, change = _split_image(before, after)
    powers = np.minimum(*(_pool(_compute_gradient_power(x, op)) for x in (before.image, image)))
    weights = 1 / (powers / (powers.mean() + _TINY) + 0.02)
    fitted, expected = (
        op(apply_laplacian(x, op, weights)).flat[indices] for x in (before.image, change)
    )
    # A residual that another outlier caused disappears with it.
    errors = (after.nuisance.flat[indices] - before.nuisance.flat[indices]) / before.scale
    return (fitted * expected > 0.7 * expected**2) & (errors / before.residual.flat[indices] > 0.7)


def compute_flattening(before: SmoothFit, after: SmoothFit, op: Operator) -> float:
    """Return the mean decrease in the logarithm of the image gradient, from `before` to `after`."""
    images = (before.image, _split_image(before, after)[0])
    old, new = (np.sqrt(_compute_gradient_power(x, op)) for x in images)
    floor = 0.1 * norm(old) / old.size**0.5 + _TINY
    return float(np.mean(np.log((old + floor) / (new + floor))))


def may_be_test_chart(
    before: SmoothFit, after: SmoothFit, op: Operator, outlier_count: int
) -> bool:
    """Return whether a test chart, rather than outliers, can explain the change between two fits.

    Bars, aligned rectangles, checkerboards and ramps consist of a few Hadamard or cosine patterns.
    """
    image, change = _split_image(before, after)
    mean = after.mean * after.scale / before.scale
    if image.std() <= 1e-5 * min(abs(mean), change.std()) or not image.any():
        return True
    negative_before, negative_after = (
        np.maximum(-np.copysign(1, mean) * x - abs(mean), 0).mean() for x in (before.image, image)
    )
    if negative_before > max(0.08 * abs(mean), 3 * negative_after):
        return False  # light intensity is not negative
    if outlier_count > 4 + 0.015 * op.count:
        return True
    frames = to_frames(change, op)
    weaker, stronger = sorted(norm(np.diff(frames, axis=axis)) for axis in (1, 2))
    edges = _compute_gradient_power(change, op)
    is_one_dimensional = weaker < 0.2 * stronger
    has_few_edges = np.sqrt(edges).mean() ** 2 < 0.3 * edges.mean()
    is_coarse = stronger * min(frames.shape[1:3]) < 4 * np.pi * norm(change)  # under two periods
    return bool(
        is_one_dimensional or has_few_edges or is_coarse or image.std() < 0.15 * change.std()
    )


def _split_image(before: SmoothFit, after: SmoothFit) -> tuple[Array, Array]:
    """Return the image of `after`, and the rest of the image of `before`, in the latter's unit."""
    image = after.scale / before.scale * after.image
    return image, before.image - image


def _compute_gradient_power(image: Array, op: Operator) -> Array:
    frames = to_frames(image, op)
    power = np.zeros_like(frames)
    power[:, 1:] = np.diff(frames, axis=1) ** 2
    power[:, :, 1:] += np.diff(frames, axis=2) ** 2
    return power


def _pool(power: Array) -> Array:
    """Return the sum over each pixel's 5x5 neighborhood, with wraparound."""
    for axis in (1, 2):
        power = np.sum([np.roll(power, shift, axis) for shift in range(-2, 3)], axis=0)
    return power
