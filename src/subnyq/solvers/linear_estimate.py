"""The linear estimate: the smoothest image that fits the measurements."""

from functools import partial
from math import hypot, prod

import numpy as np
from scipy import fft

from subnyq._runtime.chunks import map_row_chunks, split_into_chunks
from subnyq._runtime.threads import parallel_map
from subnyq._validation import Array
from subnyq.operators.base import DataStep, Operator
from subnyq.operators.cgls import norm

# The best tau for training images, relative to their standard deviation.
_TAU_TO_STD_RATIO = 0.8
# The weight of the gradient of differences between channels, relative to that of their mean.
_CHROMA_WEIGHT = 4.0
# The weight of differences between frames; the step is stable up to 1.
_FRAME_WEIGHT = 0.5
_TOLERANCE = 0.008
_MAX_ITERATIONS = 100
# A typical image's power falls with frequency to this exponent, and is lower in its chroma.
_SPECTRAL_EXPONENT, _CHROMA_POWER = 2.5, 0.1
_PROBE_SIZE = 32


def compute_linear_estimate(
    y: Array, op: Operator, step: DataStep, noise: float, *, steps: int | None = None
) -> Array:
    """Minimize ``||A x - y||^2 / noise^2 + ||grad x||^2 / tau^2`` by accelerated proximal gradient.

    That is the estimate of least expected error under a 1 / f^2 power spectrum. It needs only the
    data step, so it serves every operator, and it leaves no block edges.

    Parameters
    ----------
    y : ndarray of shape op.out_shape
        Single-precision measurements of an image without its mean. Their norm determines tau.
    op : Operator
        The measurement operator.
    step : DataStep
        The data step for `y`.
    noise : float
        Standard deviation of the noise, in the units of `y`.
    steps : int, optional
        The exact number of iterations. By default they end when the image stops changing.
    """
    has_channels = prod(op.shape[2 + op.has_frame_axis :]) > 1
    damping = 0.0
    if noise:
        curvature = 8 * (_CHROMA_WEIGHT if has_channels else 1.0)
        tau = _TAU_TO_STD_RATIO * _estimate_image_std(y, op, noise)
        damping = curvature * (noise / tau) ** 2
    image = op.get_initial_guess(y)
    extrapolated, buffer = image, np.empty_like(image)
    for index in range(steps or _MAX_ITERATIONS):
        updated = step(_smooth_image(extrapolated, op.has_frame_axis, buffer), damping)
        buffer = extrapolated if index else np.empty_like(image)
        norms = map_row_chunks(partial(_extrapolate, index / (index + 3)), updated, image)
        image, extrapolated = updated, image
        change_norm, image_norm = (hypot(*values) for values in zip(*norms, strict=True))
        if not steps and change_norm <= _TOLERANCE * image_norm:
            break
    return image


def _estimate_image_std(y: Array, op: Operator, noise: float) -> float:
    """Return the standard deviation of a typical image whose measurements are as large as `y`."""
    height, width, *channels = op.shape[op.has_frame_axis :]
    shape = (min(height, _PROBE_SIZE), min(width, _PROBE_SIZE), prod(channels))
    row, column, channel = np.indices(shape, sparse=True)
    frequency = np.maximum(np.hypot(row / shape[0], column / shape[1]), 1e-9)
    amplitude = np.sqrt(frequency**-_SPECTRAL_EXPONENT * np.where(channel, _CHROMA_POWER, 1.0))
    amplitude[0, 0] = 0
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.int8), shape)
    probe = fft.idctn((amplitude * signs).astype(np.float32), norm="ortho")
    rows, columns = (np.arange(size) * shape[k] // size for k, size in enumerate((height, width)))
    enlarged = probe[rows][:, columns].reshape(height, width, *channels)
    response = norm(op(np.broadcast_to(enlarged, op.shape).copy()))
    count = op.count * (1 + op.complex_data)
    # The noise's energy is known only to within sqrt(2 / count) of itself.
    energy = max(norm(y) ** 2 - count * noise**2, (2 * count) ** 0.5 * noise**2)
    return energy**0.5 / response * float(probe.std()) if response else 1.0


def _extrapolate(momentum: float, updated: Array, image: Array) -> tuple[float, float]:
    """Move `image` past `updated`; return the norms of their difference and of `updated`."""
    change = np.subtract(updated, image, out=image)
    norms = norm(change), norm(updated)
    change *= momentum
    change += updated
    return norms


def _smooth_image(image: Array, has_frame_axis: bool, out: Array) -> Array:
    """Return the gradient step on the roughness, by frames or by chunks of rows; may use `out`."""

    def smooth_frame(index: int) -> None:
        out[index] = _smooth_rows(image[index])

    def smooth_chunk(rows: slice) -> None:
        overlap = min(1, rows.start)
        smoothed = _smooth_rows(image[rows.start - overlap : rows.stop + 1])
        out[rows] = smoothed[overlap : overlap + rows.stop - rows.start]

    if has_frame_axis:
        parallel_map(smooth_frame, range(len(image)))
        difference = _FRAME_WEIGHT / 4 * (out[1:] - out[:-1])
        out[:-1] += difference
        out[1:] -= difference
    elif len(chunks := split_into_chunks(len(image), image.size, min_length=16)) > 1:
        parallel_map(smooth_chunk, chunks)
    else:
        return _smooth_rows(image)
    return out


def _smooth_rows(image: Array) -> Array:
    """Return one gradient step on the squared differences, of the largest stable length."""
    scaled = image / 8
    if (channel_count := prod(image.shape[2:])) > 1:
        mixing = np.eye(channel_count) - (1 - 1 / _CHROMA_WEIGHT) / channel_count
        scaled = scaled.reshape(-1, channel_count) @ mixing.astype(np.float32)
        scaled = scaled.reshape(image.shape)
    smoothed = image.copy()
    difference = scaled[1:] - scaled[:-1]
    smoothed[:-1] += difference
    smoothed[1:] -= difference
    difference = scaled[:, 1:] - scaled[:, :-1]
    smoothed[:, :-1] += difference
    smoothed[:, 1:] -= difference
    return smoothed
