"""The block compressive sensing of the literature, with a seeded Gaussian matrix."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np
from scipy import linalg

from subnyq._validation import Array, check_integer, check_rate, check_shape
from subnyq.operators.blocks import BlockOperator, BlockRegion, BlockRows, split_axis
from subnyq.operators.random_stream import RandomStream

MAX_BLOCK_SIZE = 64


class BlockGaussian(BlockOperator):
    """Orthonormal Gaussian rows on each block of the image.

    A block of n pixels gets ``max(1, round(rate * n))`` measurements in each channel. Partial
    blocks at the image's edge have their own smaller matrix, so padding costs no measurements.
    Each channel uses the next rows of one orthogonal matrix, so that correlated channels give
    complementary information. `y` is one-dimensional.

    Parameters
    ----------
    shape : tuple of int
        (height, width) or (height, width, channels).
    rate : float
        Measurements per value of the image, in (0, 1].
    block : int
        Block size in pixels, at most 64.
    seed : int
        Seed of the matrix.

    Notes
    -----
    The matrix for a block of h × w pixels, in row-major order, can be rebuilt without subnyq:

    1. Take 64-bit words from ``numpy.random.PCG64(SeedSequence([seed, h, w])).random_raw``.
    2. Fill the rows in order with ``scipy.special.ndtri(((word >> 12) + 0.5) / 2**52)``.
    3. Orthonormalise the rows by Gram-Schmidt.

    Examples
    --------
    >>> op = sq.BlockGaussian((64, 64), rate=0.25)
    >>> op(np.ones((64, 64))).shape, op.matrix.shape
    ((1024,), (256, 1024))
    """

    def __init__(
        self, shape: Sequence[int], rate: float, *, block: int = 32, seed: int = 0
    ) -> None:
        self.shape = check_shape(shape)
        self.block = check_integer("block", block, minimum=1, maximum=MAX_BLOCK_SIZE)
        self.seed = check_integer("seed", seed)
        self._nominal_rate = check_rate(rate)
        self._channel_count = prod(self.shape[2:])
        self._areas = list(product(*(split_axis(size, self.block) for size in self.shape[:2])))
        count_per_channel = sum(
            (block_rows.stop - block_rows.start)
            * (block_columns.stop - block_columns.start)
            * self._count_rows(height * width)
            for (block_rows, height), (block_columns, width) in self._areas
        )
        self.out_shape = (count_per_channel * self._channel_count,)

    @property
    def matrix(self) -> Array:
        """The matrix of the first block's first channel, with pixels in row-major order."""
        return self.regions[0].rows.matrix

    def get_arguments(self) -> dict[str, Any]:
        return {
            "shape": self.shape,
            "rate": self._nominal_rate,
            "block": self.block,
            "seed": self.seed,
        }

    def _count_rows(self, pixel_count: int) -> int:
        return max(1, round(self._nominal_rate * pixel_count))

    def _lay_out(self) -> Iterator[BlockRegion]:
        offset = 0
        for (block_rows, height), (block_columns, width) in self._areas:
            count = self._count_rows(height * width)
            rows = _make_orthonormal_rows(count * self._channel_count, height, width, self.seed)
            grid = (
                block_rows.stop - block_rows.start,
                block_columns.stop - block_columns.start,
                count,
            )
            for channel in range(self._channel_count):
                channel_rows = rows.take(np.arange(count) + channel * count, axis=0, mode="wrap")
                yield BlockRegion(
                    block_rows.start * self.block,
                    block_columns.start * self.block,
                    (height, width),
                    slice(channel, channel + 1),
                    BlockRows(channel_rows, orthonormal=True),
                    offset + np.arange(prod(grid)).reshape(grid),
                )
                offset += prod(grid)


def _make_orthonormal_rows(count: int, height: int, width: int, seed: int) -> Array:
    """Apply Gram-Schmidt to Gaussian rows, as a QR decomposition with a positive diagonal."""
    pixel_count = height * width
    samples = RandomStream(seed, height, width).normal(min(count, pixel_count), pixel_count)
    basis, upper = linalg.qr(samples.T, mode="economic", overwrite_a=True, check_finite=False)
    return (basis * np.sign(np.diag(upper))).T
