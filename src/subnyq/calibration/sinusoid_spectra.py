"""Fourier single-pixel measurements that are stored by frequency, or as complex coefficients."""

from math import prod, sqrt

import numpy as np

from subnyq._validation import Array
from subnyq.operators.base import Operator


def flatten_spectrum(values: Array, shape: tuple[int, ...]) -> tuple[Array, Array] | None:
    """Return the measured frequencies, lowest first, and their values; None for another layout.

    `values` is a complex (height, width) array, or a real one with a first or last axis of 3 or 4
    phase steps. It is centred or not, and zero where it was not measured.
    """
    if np.iscomplexobj(values):
        steps = values[..., None]
    else:
        steps = values if values.shape[:2] == shape else np.moveaxis(values, 0, -1)
        if steps.shape[-1] not in (3, 4):
            return None
    if steps.shape[:-1] != shape or len(shape) != 2 or not steps.any():
        return None
    amplitudes = np.abs(values) if np.iscomplexobj(values) else np.ptp(steps, axis=2)
    center = np.array(shape) // 2
    origin = center * (amplitudes[*center] > amplitudes[0, 0])
    positions = np.argwhere(steps.any(axis=2))
    frequencies = (positions - origin + center) % shape - center
    order = np.argsort(np.sum((frequencies / shape) ** 2, axis=1), kind="stable")
    frequencies, steps = frequencies[order], steps[*positions[order].T]
    if steps.shape[1] == 4:  # a real coefficient needs only the steps of 0 and 180 degrees
        is_real = ~np.any(2 * frequencies % shape, axis=1)
        is_skipped = (steps == 0) & (is_real & (np.count_nonzero(steps, axis=1) <= 2))[:, None]
        is_skipped[:, 0] = False
        is_skipped[is_skipped.all(axis=1, where=np.arange(4) > 0), 1] = False
        steps = np.where(is_skipped, steps.sum(axis=1, keepdims=True) / 2, steps)
    return frequencies, steps.squeeze(axis=1) if np.iscomplexobj(values) else steps


def to_kspace(
    coefficients: Array, frequencies: Array, shape: tuple[int, ...]
) -> tuple[Array, Operator]:
    """Return the `y` and the `Fourier` operator for these entries of ``fft2(image)``."""
    from subnyq.operators.mri.fourier import Fourier

    center = np.array(shape) // 2
    indices = tuple(((frequencies + center) % shape).T)
    kspace, mask = np.zeros(shape, coefficients.dtype), np.zeros(shape, bool)
    shifts = np.exp(2j * np.pi * (frequencies @ (center / shape)))
    kspace[indices], mask[indices] = coefficients * shifts / sqrt(prod(shape)), True
    return kspace, Fourier(mask, real=True)
