"""A block camera whose matrix was trained together with a network."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from subnyq._validation import Array, check_choice, check_rate, check_shape
from subnyq.operators.block_dct import make_block_dct
from subnyq.operators.block_matrix import BlockMatrix
from subnyq.operators.blocks import BlockRegion, BlockRows
from subnyq.weights import Weights, WeightsLike, matches_rate, resolve_weights
from subnyq.weights.shipped import BLOCKS, find_shipped, list_shipped_files, load_shipped


class LearnedBlock(BlockMatrix):
    """A network's trained, orthonormal rows on each block; `y` is (blocks, rows).

    Blocks are 8×8 (32×32 for `csnet`) and span the three channels of a colour image. Grey weights
    measure each channel alone, and `y` is then (blocks, rows, channels). A partial block at the
    edge is filled by repeating its last row and column, so the network sees no false edge there.

    Parameters
    ----------
    shape : sequence of int
        (height, width) or (height, width, channels).
    rate : float
        Measurements per value. It must be a rate that the weights were trained for.
    model : {"r2cs", "rcs", "random-rcs", "r2cs-lstm", "csnet"}
        The network that the matrix belongs to.
    weights : path, optional
        A file from `subnyq train`, in place of the shipped weights.

    Examples
    --------
    >>> sq.LearnedBlock((64, 64, 3), 0.1).out_shape
    (64, 19)
    """

    def __init__(
        self,
        shape: Sequence[int],
        rate: float,
        *,
        model: str = "r2cs",
        weights: WeightsLike | None = None,
    ) -> None:
        check_choice("model", model, BLOCKS)
        channels, rate = prod(check_shape(shape)[2:]), check_rate(rate)
        resolved = (
            find_shipped(model, channels, rate)
            if weights is None
            else resolve_weights(weights, model)
        )
        matrix = _get_pixel_matrix(resolved)
        rows, size = matrix.shape
        if size != BLOCKS[model] ** 2 and channels != 3:
            raise ValueError(f"the weights are for colour images, but shape is {tuple(shape)}")
        if not matches_rate(rows, size, rate):
            raise ValueError(f"the weights are for rate {rows / size:.3g}, not {rate:g}")
        super().__init__(shape, matrix)
        self.model, self.weights = model, resolved

    @cached_property
    def weights(self) -> Weights | None:
        """The weights that go with the matrix; for a loaded file, the shipped ones if any do."""
        files = list_shipped_files(self.model, self._depth).values()
        return next(filter(self._was_trained_with, map(load_shipped, files)), None)

    @property
    def trained_model(self) -> str:  # type: ignore[override]
        return self.model

    @property
    def has_trained_weights(self) -> bool:  # type: ignore[override]
        return self.weights is not None

    def resolve_weights(self, provided: WeightsLike | None = None) -> Weights:
        """Return the weights that decode these measurements: `provided`, or else `weights`."""
        weights = self.weights if provided is None else resolve_weights(provided, self.model)
        if weights is None or not self._was_trained_with(weights):
            subject = "the shipped weights" if provided is None else "these weights"
            raise ValueError(
                f"{subject} were not trained with the matrix that took the measurements; give that "
                "matrix's weights (--weights, or weights=), or use the method adaptive"
            )
        return weights

    def measure_dct(self, coefficients: ArrayLike) -> Array:
        """Compute `op(image)` from the image's block DCT.

        Parameters
        ----------
        coefficients : array_like
            The image's shape, rounded up to whole blocks. Each block of each channel holds its
            orthonormal DCT-II, with the DC term at the top left.

        Returns
        -------
        ndarray of shape `out_shape`
        """
        padded_shape = (*(count * self.block for count in self._grid), *self.shape[2:])
        checked = self._check_array("coefficients", coefficients, padded_shape, False)
        return BlockMatrix(padded_shape, self.matrix @ make_block_dct(self.block, self._depth).T)(
            checked
        )

    def get_arguments(self) -> dict[str, Any]:
        return {"shape": self.shape, "matrix": self.matrix, "model": self.model}

    @classmethod
    def from_arguments(cls, arguments: dict[str, Any]) -> LearnedBlock:
        """From the stored matrix alone, whichever weights this release has."""
        op = cls.__new__(cls)
        BlockMatrix.__init__(op, arguments["shape"], arguments["matrix"])
        check_choice("model", arguments["model"], BLOCKS)
        op.model = arguments["model"]
        return op

    def _was_trained_with(self, weights: Weights) -> bool:
        matrix = _get_pixel_matrix(weights)
        return matrix.shape == self.matrix.shape and np.allclose(matrix, self.matrix, 0, 1e-6)

    def _lay_out(self) -> Iterator[BlockRegion]:
        rows, block = len(self.matrix), self.block
        patterns = self.matrix.reshape(rows, block, block, -1)
        for region in super()._lay_out():
            height, width = region.block
            summed = np.add.reduceat(patterns, np.arange(height), axis=1)
            summed = np.add.reduceat(summed, np.arange(width), axis=2)
            yield replace(region, rows=BlockRows(summed.reshape(rows, -1)))


def _get_pixel_matrix(weights: Weights) -> Array:
    """Return the rows on a block's pixels. R2CS-Net stores rows on its DCT coefficients."""
    block, matrix = BLOCKS[weights.model], weights.tensors.get("matrix")
    if matrix is None or matrix.shape[1:] not in ((block**2,), (3 * block**2,)):
        raise ValueError(f"the weights hold no matrix for blocks of {block}x{block} pixels")
    if weights.model == "csnet":
        return matrix.astype(np.float64)
    return matrix @ make_block_dct(block, matrix.shape[1] // block**2)
