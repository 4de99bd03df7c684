"""The products of `CASSI`, in one pass over a cube with the bands last."""

import numpy as np

from subnyq._validation import Array
from subnyq.patches.jit import jit_kernel


@jit_kernel
def apply_forward(cube: Array, masks: Array, dispersion: int, y: Array) -> None:
    """Add the masked and shifted bands of `cube` to `y`."""
    height, width, band_count = cube.shape
    for row in range(height):
        for column in range(width):
            for band in range(band_count):
                index = np.uintp(column + dispersion * band)
                y[row, index] += masks[row, column, band] * cube[row, column, band]


@jit_kernel
def add_adjoint(y: Array, masks: Array, dispersion: int, cube: Array) -> None:
    """Add the adjoint of `apply_forward` at `y` to `cube`."""
    height, width, band_count = cube.shape
    for row in range(height):
        for column in range(width):
            for band in range(band_count):
                index = np.uintp(column + dispersion * band)
                cube[row, column, band] += masks[row, column, band] * y[row, index]


@jit_kernel
def add_banded_gram(masks: Array, covariance: Array, dispersion: int, gram: Array) -> None:
    """Add the lower band of A (I ⊗ covariance) A^T to `gram`.

    Two entries of `y` are coupled only if they are in one row and a multiple of `dispersion` apart.
    So `gram[row, column % dispersion, column // dispersion, k]` couples `y[row, column]` with
    `y[row, column + k * dispersion]`.
    """
    height, width, band_count = masks.shape
    transmittance = np.empty(band_count, np.float32)
    for row in range(height):
        for column in range(width):
            transmittance[:] = masks[row, column]
            for band in range(band_count):
                entries = gram[row, column % dispersion, column // dispersion + band]
                others, weights = transmittance[band:], covariance[band, band:]
                for k in range(band_count - band):
                    entries[k] += transmittance[band] * others[k] * weights[k]
