"""The fixed first layer of R2CS-Net's measurement, as a plain array."""

import numpy as np
from scipy import fft

from subnyq._validation import Array


def make_block_dct(block: int, channels: int) -> Array:
    """Return the orthonormal DCT of each channel of a block as a matrix (R2CS-Net, equation 7).

    Pixels and coefficients are both ordered as (row, column, channel).
    """
    matrix = fft.dct(np.eye(block), axis=0, norm="ortho")
    return np.kron(np.kron(matrix, matrix), np.eye(channels))
