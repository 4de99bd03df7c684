"""Measurements of a block camera that records its blocks in any order, each with its position."""

import logging
from dataclasses import replace

import numpy as np

from subnyq._validation import Array
from subnyq.io.filesystem import FileError
from subnyq.io.matrices import read_integers
from subnyq.io.raw_measurements import RawMeasurements

_log = logging.getLogger(__name__)

_MAX_GRID_LENGTH = 4096


class BlockPositions:
    """Each block's column and row, counted from any number.

    Parameters
    ----------
    grid_shape : tuple of int
        The image's numbers of block rows and block columns.
    column_path, row_path : str
        The arrays of positions.
    upward : bool
        Whether rows are counted from the bottom, as on a plot.
    """

    def __init__(
        self, grid_shape: tuple[int, ...], column_path: str, row_path: str, *, upward: bool
    ) -> None:
        self._grid_shape = grid_shape
        columns, rows = _read_positions(column_path), _read_positions(row_path)
        if len(columns) != len(rows):
            raise FileError(
                f"{column_path}: has {len(columns)} positions, but {row_path} has {len(rows)}"
            )
        self._count = len(columns)
        # For each block of the camera's field, the index of its measurements, or -1.
        self._field = np.full((rows.max() + 1, columns.max() + 1), -1)
        rows = rows.max() - rows if upward else rows
        self._field[rows, columns] = np.arange(self._count)
        if (duplicates := np.flatnonzero(self._field[rows, columns] != range(self._count))).size:
            raise FileError(
                f"{column_path}, {row_path}: duplicate block position at index {duplicates[0]}"
            )
        if any(np.less(self._field.shape, grid_shape)):
            raise ValueError(
                "the positions span {}x{} blocks, but --shape needs {}x{}".format(
                    *self._field.shape, *grid_shape
                )
            )

    def sort_blocks(self, raw: RawMeasurements) -> RawMeasurements:
        """Return the blocks in row-major order; of a field larger than the image, the brightest."""
        values, source = raw.values, raw.source
        if values.ndim < 2 or self._count not in values.shape[:2]:
            raise FileError(
                f"{source}: has shape {values.shape}, but needs a row for each of the "
                f"{self._count} positions"
            )
        if len(values) != self._count:
            values = values.swapaxes(0, 1)
        values = np.concatenate([values, np.zeros_like(values[:1])])  # so that index -1 is black
        norms = np.linalg.norm(values.reshape(len(values), -1), axis=1)
        top, left = self._find_brightest_window(norms)
        window = self._field[top:, left:][: self._grid_shape[0], : self._grid_shape[1]]
        if window.shape != self._field.shape:
            _log.info(
                "%s: taking the brightest %dx%d of %dx%d blocks, %d from the top and %d from the "
                "left",
                *(source, *window.shape, *self._field.shape, top, left),
            )
        if missing_count := np.count_nonzero(window < 0):
            _log.info(
                "%s: %d blocks have no readings and are taken as black", source, missing_count
            )
        return replace(raw, values=values[window.ravel()])

    def _find_brightest_window(self, norms: Array) -> tuple[int, ...]:
        sums = np.pad(norms[self._field], (1, 0)).cumsum(0, float).cumsum(1)
        height, width = self._grid_shape
        bands = sums[height:] - sums[:-height]
        windows = bands[:, width:] - bands[:, :-width]
        return tuple(map(int, np.unravel_index(windows.argmax(), windows.shape)))


def _read_positions(source: str) -> Array:
    """Return the positions counted from 0."""
    positions = read_integers(source)
    if positions.ndim != 1:
        raise FileError(f"{source}: needs one row or column of integers, one for each block")
    if np.ptp(positions) >= _MAX_GRID_LENGTH:
        raise FileError(f"{source}: spans more than {_MAX_GRID_LENGTH} blocks")
    return positions - positions.min()
