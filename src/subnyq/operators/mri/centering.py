"""Tests of Cartesian k-space against the conventions of `Fourier`.

Each function takes k-space of shape (batch, *grid), where the batch holds coils or slices.
"""

import numpy as np
from scipy import fft

from subnyq._validation import Array
from subnyq.operators.mri.fft import get_central_slice, get_offsets

# Candidate levels of rounding error, relative to the RMS of the k-space.
_ROUNDING_LEVELS = 10 ** np.arange(-2.5, -5.1, -0.5)
_MIN_PEAK_ENERGY_RATIO = 30
_MAX_BATCH_SIZE = 32
_CROSS_SECTION_SIZE = 32
# A band of the image is background below this fraction of the mean energy and of the other band's.
_BACKGROUND_ENERGY = 0.1
_MIN_SEAM_RATIO = 6


def find_samples(magnitudes: Array) -> Array:
    """Return which entries were sampled: those that are neither zero nor rounding error.

    Rounding error is a cluster of tiny magnitudes with a gap above it.
    """
    values = magnitudes[magnitudes > 0]
    if values.size:
        rms = values.max() * np.sqrt(np.mean((values / values.max()) ** 2))
        values = values[values <= 3 * rms * _ROUNDING_LEVELS[0]]
        for threshold in rms * _ROUNDING_LEVELS:
            below, near = (np.count_nonzero(values <= k * threshold) for k in (1, 3))
            if below > 0.02 * magnitudes.size and near - below <= 0.002 * below:
                return magnitudes > threshold
    return magnitudes > 0


def is_non_cartesian(kspace: Array) -> bool:
    """Return whether the lines along an axis of 2-D `kspace` all pass through zero frequency."""
    energy = _compute_energy(kspace)
    rows, columns = (line[line > 0] / line.max() for line in (energy.sum(1), energy.sum(0)))
    return any(
        len(readouts) >= 4 and np.quantile(readouts, 0.1) > 0.1 and np.median(samples) < 0.01
        for readouts, samples in ((rows, columns), (columns, rows))
    )


def find_dc_offsets(kspace: Array) -> tuple[int, ...]:
    """Return the offset of zero frequency from the centre on each axis, or 0 if it is small."""
    energy, offsets = _compute_energy(kspace), []
    for axis, size in enumerate(energy.shape):
        profile = np.moveaxis(energy, axis, 0).reshape(size, -1).sum(axis=1)
        peak = int(profile.argmax())
        central_energy = profile[get_central_slice(size, min(size, 3))].max()
        is_far = abs(peak - size // 2) > max(2, size / 32)
        if not is_far or profile[peak] < _MIN_PEAK_ENERGY_RATIO * central_energy:
            peak = size // 2
        elif min(peak, size - peak) <= 2:  # an unshifted FFT, of an image with some linear phase
            peak = 0
        offsets.append(peak - size // 2)
    return tuple(offsets)


def find_shifted_axes(kspace: Array, *, default: bool = False) -> tuple[int, ...]:
    """Return the grid axes on which the image is shifted by half its field of view.

    That is the effect of a missing `ifftshift` of the image. The background, or the discontinuity
    between opposite edges, is then in the middle. An axis with no evidence of its own follows the
    other axes, or else `default`.
    """
    kspace = kspace[:: -(-len(kspace) // _MAX_BATCH_SIZE)]
    evidence = [_get_shift_evidence(kspace, axis) for axis in range(kspace.ndim - 1)]
    fallback = sum(evidence) > 0 if any(evidence) else default
    return tuple(axis for axis, sign in enumerate(evidence) if (sign > 0 if sign else fallback))


def shift_image(kspace: Array, axes: tuple[int, ...]) -> Array:
    """Return the k-space of the image after `ifftshift` along `axes` of `kspace`."""
    for axis in axes:
        size = kspace.shape[axis]
        ramp = np.exp(2j * np.pi * get_offsets(size) * (size // 2) / size).astype(kspace.dtype)
        kspace = np.moveaxis(np.moveaxis(kspace, axis, -1) * ramp, -1, axis)
    return kspace


def _compute_energy(kspace: Array) -> Array:
    magnitudes = np.abs(kspace).max(axis=0)
    return (magnitudes / magnitudes.max()).astype(np.float64) ** 2


def _get_shift_evidence(kspace: Array, axis: int) -> int:
    """Return 1 if the image is shifted along the grid axis, -1 if it is not, and 0 if unclear."""
    lines = np.moveaxis(kspace, axis + 1, -1)
    size = lines.shape[-1]
    section = (get_central_slice(n, min(n, _CROSS_SECTION_SIZE)) for n in lines.shape[1:-1])
    lines = lines[:, *section].astype(np.complex128)
    # Only the frequencies below the first gap are used, so that the profile has no aliasing.
    distances = np.abs(get_offsets(size))
    gaps = distances[~lines.reshape(-1, size).any(axis=0)]
    bandwidth = gaps.min(initial=size // 2)
    if bandwidth < 3:
        return 0
    lines *= np.cos(np.pi / 2 * np.minimum(distances / bandwidth, 1)) ** 2 / np.abs(lines).max()
    image = np.linalg.norm(fft.ifftn(lines, axes=range(1, lines.ndim)), axis=0).reshape(-1, size)
    # Without the shifts of a centred transform, index 0 is the middle of the image.
    steps = np.sum((image - np.roll(image, 1, axis=1)) ** 2, axis=0)
    middle, edge = steps[:2].max(), steps[size // 2 : size // 2 + 2].max()
    has_seam = max(middle, edge) == steps.max() > _MIN_SEAM_RATIO * min(middle, edge)
    if has_seam and edge > middle:
        return -1
    energy = np.sum(image**2, axis=0)
    middle, edge = energy[0], energy[size // 2]
    if min(middle, edge) < _BACKGROUND_ENERGY * min(max(middle, edge), energy.mean()):
        return 1 if middle < edge else -1
    return int(has_seam and 8 * bandwidth >= size)
