"""A separable assignment of pixels to the cells of a grid."""

import numpy as np
from scipy import sparse

from subnyq._runtime.chunks import map_row_chunks
from subnyq._validation import Array


class PixelGrid:
    """Pixel (i, j) belongs to cell (`rows[i]`, `columns[j]`) of a grid of `shape`.

    A cell may hold any number of pixels, or none.
    """

    def __init__(self, rows: Array, columns: Array, shape: tuple[int, ...]) -> None:
        self._rows, self._columns, self.shape = rows, columns, shape
        self._is_identity = all(
            map(np.array_equal, (rows, columns), map(np.arange, shape), strict=True)
        )
        widths = np.bincount(columns, minlength=shape[1])
        self._cell_width = 0 if np.ptp(widths) else int(widths[0])  # equal cells are summed faster
        if not self._is_identity:
            self._row_sums, self._column_sums = map(
                _make_sum_matrix, (rows, columns), shape, strict=True
            )

    def count_pixels(self) -> Array:
        """Return the number of pixels in each cell."""
        heights = np.bincount(self._rows, minlength=self.shape[0]).astype(np.float32)
        return np.outer(
            heights, np.bincount(self._columns, minlength=self.shape[1]).astype(np.float32)
        )

    def sum_cells(self, pixels: Array) -> Array:
        """Return a new array with the sum of each cell's pixels."""
        if self._is_identity:
            return pixels.copy()

        def sum_columns(rows: Array, cells: Array) -> None:
            if not self._cell_width:
                cells[...] = (self._column_sums @ rows.T).T
                return
            cells[...] = rows[:, :: self._cell_width]
            for offset in range(1, self._cell_width):
                cells += rows[:, offset :: self._cell_width]

        cells = np.empty(self.shape, pixels.dtype)
        map_row_chunks(sum_columns, self._row_sums @ pixels, cells)
        return cells

    def add_cells(self, cells: Array, pixels: Array) -> None:
        """Add each cell's value to its pixels, in place. This is the adjoint of `sum_cells`."""

        def add_rows(rows: Array, chunk: Array) -> None:
            chunk += cells[rows].take(self._columns, axis=1)

        if self._is_identity:
            pixels += cells
        else:
            map_row_chunks(add_rows, self._rows, pixels)


def _make_sum_matrix(cells: Array, cell_count: int) -> sparse.csr_array:
    starts = np.searchsorted(cells, np.arange(cell_count + 1))
    return sparse.csr_array((np.ones(len(cells), np.float32), np.arange(len(cells)), starts))
