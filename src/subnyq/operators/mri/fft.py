"""Centred k-space: on an axis of length `n`, zero frequency is at index `n // 2`."""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from subnyq._runtime.threads import choose_thread_count
from subnyq._validation import Array


def to_kspace(image: Array, axes: Sequence[int] = (-2, -1)) -> Array:
    """Return the centred orthonormal FFT over `axes`."""
    shifted, workers = fft.ifftshift(image, axes), choose_thread_count(image.size)
    spectrum = fft.fftn(shifted, axes=axes, norm="ortho", overwrite_x=True, workers=workers)
    return fft.fftshift(spectrum, axes)


def to_image(kspace: Array, axes: Sequence[int] = (-2, -1)) -> Array:
    """Return the inverse of `to_kspace`."""
    shifted, workers = fft.ifftshift(kspace, axes), choose_thread_count(kspace.size)
    image = fft.ifftn(shifted, axes=axes, norm="ortho", overwrite_x=True, workers=workers)
    return fft.fftshift(image, axes)


def get_offsets(size: int) -> Array:
    """Return each index's signed distance from the centre."""
    return np.arange(size) - size // 2


def get_central_slice(size: int, count: int) -> slice:
    """Return the `count` indices nearest to the centre of an axis of length `size`."""
    start = size // 2 - count // 2
    return slice(start, start + count)


def crop_center(array: Array, sizes: Sequence[int], axes: Sequence[int] = (-2, -1)) -> Array:
    """Return a view of the central `sizes` entries along `axes`."""
    region = [slice(None)] * array.ndim
    for size, axis in zip(sizes, axes, strict=True):
        region[axis] = get_central_slice(array.shape[axis], size)
    return array[*region]


def average_frames(kspace: Array, axis: int) -> Array:
    """Return each entry's mean over the frames that sampled it, keeping `axis` at length 1."""
    if kspace.shape[axis] == 1:
        return kspace
    counts = np.count_nonzero(kspace, axis=axis, keepdims=True)
    return kspace.sum(axis=axis, keepdims=True) / np.maximum(counts, 1).astype(np.float32)
