"""A block camera with the user's own matrix."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from math import isqrt, prod
from typing import Any

import numpy as np

from subnyq._validation import Array, check_choice, check_shape
from subnyq.operators.blocks import BlockOperator, BlockRegion, BlockRows, split_axis
from subnyq.operators.matrix_validation import check_matrix, to_dense
from subnyq.operators.pattern_sample import PatternSample
from subnyq.operators.patterns import PatternLevels, find_levels

_MAX_SAMPLE_WINDOWS = 256


class BlockMatrix(BlockOperator):
    """One matrix on each square block of the zero-padded image; `y` is (blocks, rows).

    The padding is known to be zero, so a block at the edge is solved as a smaller problem.

    Parameters
    ----------
    shape : sequence of int
        (height, width) or (height, width, channels).
    matrix : array_like, sparse matrix, or SciPy or PyLops linear operator
        Real, with one row for each pattern. With block² columns it measures the channels
        separately, and `y` is (blocks, rows, channels); with block² × channels columns it measures
        them together.
    order : {"C", "F"}
        Whether pixels within a block, and blocks within the image, run along rows or, as in
        MATLAB, down columns.

    Examples
    --------
    >>> matrix = np.random.default_rng(0).standard_normal((10, 8 * 8))
    >>> BlockMatrix((16, 24), matrix)(np.ones((16, 24))).shape
    (6, 10)
    """

    def __init__(self, shape: Sequence[int], matrix: Any, *, order: str = "C") -> None:
        check_choice("order", order, ("C", "F"))
        self.shape = check_shape(shape)
        self.order: Any = order
        checked = check_matrix(matrix)
        if checked.dtype.kind == "c":
            raise ValueError(f"a block matrix must be real, got {checked.dtype}")
        rows, columns = checked.shape
        self._depth = 1 if isqrt(columns) ** 2 == columns else prod(self.shape[2:])
        self.block = isqrt(columns // self._depth)
        if self.block**2 * self._depth != columns:
            raise ValueError(
                f"matrix has {columns} columns, which is not the pixel count of a square block; "
                "it needs one row for each pattern and one column for each pixel"
            )
        self.matrix = to_dense(checked)
        self.channelwise = len(self.shape) == 3 and self._depth == 1
        self._grid = tuple(-(-length // self.block) for length in self.shape[:2])
        self.out_shape = (prod(self._grid), rows, *(self.shape[2:] if self._depth == 1 else ()))

    def get_arguments(self) -> dict[str, Any]:
        return {"shape": self.shape, "matrix": self.matrix, "order": self.order}

    @property
    def grid_shape(self) -> tuple[int, ...]:
        """The numbers of block rows and block columns."""
        return self._grid

    def get_grayscale_matrix(self) -> Array:
        """Return the matrix for a grayscale block, with its pixels in `order`."""
        patterns = self._get_block_patterns().sum(axis=3)
        return patterns.reshape(len(patterns), -1, order=self.order)

    def take_first(self, count: int) -> BlockMatrix:
        """Return the operator for the first `count` patterns of each block."""
        return BlockMatrix(self.shape, self.matrix[:count], order=self.order)

    @property
    def pattern_levels(self) -> PatternLevels:
        return find_levels(region.rows.matrix for region in self.regions)

    def sample_patterns(self, count: int) -> PatternSample | None:
        """Sample windows of 2×2 full blocks, since one block may have too few patterns."""
        if not (block_count := prod(self._window_shape)):
            return None
        patterns = self._get_block_patterns()[: count // block_count].sum(3, np.float32)
        positions = np.eye(block_count, dtype=np.float32).reshape(-1, *self._window_shape)
        indices = self._list_windows(self._get_indices(), len(patterns))
        return PatternSample((np.kron(positions, patterns),), indices, block_count)

    def get_layout_alternatives(self, count: int) -> dict[str, PatternSample]:
        if self.out_shape[0] == 1 or (sample := self.sample_patterns(count)) is None:
            return {}
        shape = (self.out_shape[1], self.out_shape[0], -1)
        transposed = np.arange(prod(self.out_shape)).reshape(shape).swapaxes(0, 1).ravel()
        return {"y stored as (rows, blocks)": replace(sample, indices=transposed[sample.indices])}

    @property
    def _window_shape(self) -> list[int]:
        return [min(2, length // self.block) for length in self.shape[:2]]

    def _list_windows(self, indices: Array, row_count: int) -> Array:
        """Return the flat indices of the first rows of evenly spaced, disjoint windows."""
        height, width = self._window_shape
        rows, columns = (
            length // self.block // size
            for length, size in zip(self.shape, (height, width), strict=False)
        )
        blocks = indices[: rows * height, : columns * width, :row_count]
        windows = blocks.reshape(rows, height, columns, width, row_count, -1)
        windows = windows.transpose(0, 2, 5, 1, 3, 4).reshape(-1, height * width * row_count)
        return windows[:: -(-len(windows) // _MAX_SAMPLE_WINDOWS)]

    def _get_block_patterns(self) -> Array:
        """Return the matrix as (rows, block, block, channels)."""
        return self.matrix.reshape(-1, self.block, self.block, self._depth, order=self.order)

    def _get_indices(self) -> Array:
        """Return the flat indices of `y` as (block rows, block columns, rows, channels)."""
        indices = np.arange(prod(self.out_shape)).reshape(*self.out_shape[:2], -1)
        return indices[np.arange(len(indices)).reshape(self._grid, order=self.order)]

    def _lay_out(self) -> Iterator[BlockRegion]:
        patterns, indices = self._get_block_patterns(), self._get_indices()
        block, channel_count = self.block, self._depth
        areas = product(*(split_axis(length, block) for length in self.shape[:2]))
        for (rows, height), (columns, width) in areas:
            cropped = patterns[:, :height, :width].reshape(len(patterns), -1)
            block_rows = BlockRows(np.ascontiguousarray(cropped))
            for group in range(indices.shape[-1]):
                yield BlockRegion(
                    rows.start * block,
                    columns.start * block,
                    (height, width),
                    slice(group * channel_count, (group + 1) * channel_count),
                    block_rows,
                    indices[rows, columns, :, group],
                )
