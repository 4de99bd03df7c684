"""What block operators share: areas of equal blocks, each measured by one matrix."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from subnyq._runtime.threads import limit_blas_threads, parallel_map
from subnyq._validation import Array
from subnyq.operators.base import DataStep, Operator
from subnyq.operators.svd import ThinSVD

# A band of this many values fits the cache, and amortises its dispatch to a thread.
_BAND_VALUES = 2**16


class BlockRows:
    """A matrix on row-major (height, width, channels) blocks, factorised on first use."""

    def __init__(self, matrix: Array, *, orthonormal: bool = False) -> None:
        self.matrix = matrix
        self._orthonormal = orthonormal

    @cached_property
    def _single_precision_matrix(self) -> Array:
        return self.matrix.astype(np.float32, copy=False)

    def get_matrix(self, dtype: np.dtype) -> Array:
        """Return the matrix in the precision of `dtype`."""
        is_single = dtype == np.float32
        return self._single_precision_matrix if is_single else self.matrix.astype(dtype, copy=False)

    @cached_property
    def factors(self) -> ThinSVD:
        return (ThinSVD.from_orthonormal if self._orthonormal else ThinSVD.from_matrix)(self.matrix)


@dataclass(frozen=True)
class BlockRegion:
    """A rectangle of equal blocks, in some of the image's channels.

    `indices[i, j]` holds the flat indices into `y` of the measurements of block (i, j).
    """

    top: int
    left: int
    block: tuple[int, int]
    channels: slice
    rows: BlockRows
    indices: Array

    def view(self, image: Array) -> Array:
        """Return a view of the region as (block rows, block columns, height, width, channels)."""
        (row_count, column_count), (height, width) = self.indices.shape[:2], self.block
        area = np.atleast_3d(image)[
            self.top : self.top + row_count * height,
            self.left : self.left + column_count * width,
            self.channels,
        ]
        return area.reshape(row_count, height, column_count, width, -1).swapaxes(1, 2)

    def get_blocks(self, image: Array) -> Array:
        """Return the region's flattened blocks, one in each row."""
        return self.view(image).reshape(-1, self.rows.matrix.shape[1])

    def get_measurements(self, y: Array) -> Array:
        """Return the region's measurements, one block in each row."""
        return y.reshape(-1)[self.indices].reshape(-1, self.indices.shape[2])

    def split_into_bands(self) -> Iterator[BlockRegion]:
        """Split the region into bands of block rows."""
        row_count, column_count = self.indices.shape[:2]
        count = min(
            row_count, -(-row_count * column_count * self.rows.matrix.shape[1] // _BAND_VALUES)
        )
        top = self.top
        for indices in np.array_split(self.indices, count):
            yield BlockRegion(top, self.left, self.block, self.channels, self.rows, indices)
            top += len(indices) * self.block[0]


def split_axis(length: int, block: int) -> list[tuple[slice, int]]:
    """Return the block indices and the size of the full blocks, and then of the partial one."""
    full_count, remainder = divmod(length, block)
    candidates = [(slice(0, full_count), block), (slice(full_count, full_count + 1), remainder)]
    return [(indices, size) for indices, size in candidates if size and indices.stop]


class BlockOperator(Operator):
    """Measures each block on its own. A subclass lays out `regions` that tile the image."""

    block: int

    @cached_property
    def regions(self) -> list[BlockRegion]:  # type: ignore[override]
        return [band for region in self._lay_out() for band in region.split_into_bands()]

    def _lay_out(self) -> Iterator[BlockRegion]:
        raise NotImplementedError

    @limit_blas_threads()  # idle BLAS threads would spin during a following reconstruction
    def _forward(self, image: Array) -> Array:
        y = np.empty(self.out_shape, image.dtype)
        for region in self.regions:
            matrix = region.rows.get_matrix(image.dtype)
            y.reshape(-1)[region.indices.ravel()] = (region.get_blocks(image) @ matrix.T).ravel()
        return y

    def _adjoint(self, y: Array) -> Array:
        image = np.empty(self.shape, y.dtype)
        y = np.ascontiguousarray(y)
        for region in self.regions:
            view = region.view(image)
            matrix = region.rows.get_matrix(y.dtype)
            view[...] = (region.get_measurements(y) @ matrix).reshape(view.shape)
        return image

    def data_step(self, y: Array) -> DataStep:
        y = np.ascontiguousarray(y)
        targets = [
            (region, region.rows.factors.compute_coefficients(region.get_measurements(y)))
            for region in self.regions
        ]

        def step(image: Array, damping: float) -> Array:
            def correct_region(target: tuple[BlockRegion, Array]) -> None:
                region, coefficients = target
                change = region.rows.factors.compute_correction(
                    region.get_blocks(image), coefficients, damping
                )
                view = region.view(image)
                view += change.reshape(view.shape)

            parallel_map(correct_region, targets)
            return image

        return step
