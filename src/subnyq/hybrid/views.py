"""Application of a U-Net to inputs of any size: flipped, padded, and tile by tile.

Arrays are (batch, height, width, channels), in NumPy or, for training, in torch.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from subnyq.hybrid.networks import NetworkFunction
from subnyq.nn.tiling import split_into_tiles

GRID_SIZE = 8  # the networks need multiples of this
# In pixels. Inputs beyond the margin have no effect on a tile.
_TILE_SIZE, _MARGIN = 768, 80


class View:
    """One test-time augmentation, which keeps each tile's recurrent state between calls.

    Each `index` selects other flips and, with `shifts`, another offset from the networks' grid, so
    that their errors differ and average out. `namespace` is numpy or torch.
    """

    def __init__(self, index: int, *, shifts: bool = True, namespace: Any = np) -> None:
        self._namespace = namespace
        self._flip_axes = [axis for axis in (1, 2) if (3 * index) & axis]
        self._is_transposed = bool(index & 4) != bool(index & 1)
        offsets = 3 * index % GRID_SIZE, (5 * index + index // 2) % GRID_SIZE
        self._offsets = offsets if shifts else (0, 0)
        self._states: dict[int, Sequence[Any]] = {}

    def compute_correction(self, network: NetworkFunction, inputs: Any, error: Any) -> Any:
        """Return the network's output, of (batch, height, width, 1)."""
        inputs = self._transpose(self._namespace.flip(inputs, self._flip_axes))
        (top, left), (height, width) = self._offsets, inputs.shape[1:3]
        if (rows := _get_padded_indices(top, height)) is not None:
            inputs = inputs[:, rows]
        if (columns := _get_padded_indices(left, width)) is not None:
            inputs = inputs[:, :, columns]
        output = self._namespace.empty_like(inputs[..., :1])
        grid = [size // GRID_SIZE for size in inputs.shape[1:3]]
        tiles = split_into_tiles(grid, _TILE_SIZE // GRID_SIZE, _MARGIN // GRID_SIZE)
        for number, (core, padded, crop) in enumerate(tile.scale(GRID_SIZE) for tile in tiles):
            state = self._states.pop(number, ())
            correction, *self._states[number] = network(inputs[:, *padded], error, *state)
            output[:, *core] = correction[:, *crop]
        output = self._transpose(output[:, top : top + height, left : left + width])
        return self._namespace.flip(output, self._flip_axes)

    def _transpose(self, array: Any) -> Any:
        return array.swapaxes(1, 2) if self._is_transposed else array


def _get_padded_indices(offset: int, size: int) -> list[int] | None:
    """Return the indices that repeat the edges up to the grid, or None if it needs no padding."""
    padding = -(offset + size) % GRID_SIZE
    return [0] * offset + [*range(size)] + [size - 1] * padding if offset or padding else None
