"""The order of a block camera's pixels and blocks, from the continuity across the blocks' edges."""

from collections.abc import Sequence

import numpy as np

from subnyq._validation import Array
from subnyq.calibration.layout_score import replace_overloads
from subnyq.operators.block_matrix import BlockMatrix

type BlockOrder = tuple[str, str]
"""The order of the pixels within a block, and of the blocks within the image: "C" or "F"."""

_MAX_ROW_COUNT, _MAX_FRAME_COUNT = 64, 4
_CORRELATION_LENGTH = 1.0  # in blocks
_NOISE_RATIO = 0.01
_MIN_Z_SCORE, _MIN_BLOCK_COUNT = 3.0, 16  # of full blocks


def list_orders(op: BlockMatrix) -> list[BlockOrder]:
    """Return the orders that give distinct images, that of `op` first."""
    other = "F" if op.order == "C" else "C"
    orders = [(op.order, op.order), (op.order, other), (other, other), (other, op.order)]
    return orders[:2] if op.shape[0] == op.shape[1] else orders  # the others only transpose it


def describe_order(order: BlockOrder, op: BlockMatrix, template: str) -> str:
    """Return how `order` differs from that of `op`. `template` formats the argument's value."""
    parts = [template.format(order[0])] if order[0] != op.order else []
    parts += [f"the blocks, but not their pixels, in order {order[1]}"] * (order[0] != order[1])
    return ", ".join(parts)


def find_block_order(frames: Array, op: BlockMatrix, orders: Sequence[BlockOrder]) -> BlockOrder:
    """Return the first of `orders`, unless the image is clearly more continuous in another.

    `frames` is a stack of `y`, with the blocks in the recorded order.
    """
    grid_shape, matrix = op.grid_shape, op.get_grayscale_matrix()
    if (op.shape[0] // op.block) * (op.shape[1] // op.block) < _MIN_BLOCK_COUNT:
        return orders[0]
    values = np.atleast_3d(np.moveaxis(frames[:_MAX_FRAME_COUNT, :, :_MAX_ROW_COUNT], 0, -1))
    values = replace_overloads(values.reshape(*values.shape[:2], -1)).swapaxes(1, 2)
    values -= np.median(values, axis=0)  # which also removes a detector's offset
    edges = np.tensordot(
        values / (np.abs(values).max() or 1), _fit_edges(matrix[:_MAX_ROW_COUNT]), 1
    )
    default, *others = (_measure_mismatches(edges, grid_shape, order) for order in orders)
    gains = [default - other for other in others]
    # Each edge counts for two blocks, which halves the number of independent values.
    z_scores = [gain.mean() / (gain.std() + 1e-9) * np.sqrt(gain.size / 2) for gain in gains]
    candidates = [index for index, z_score in enumerate(z_scores) if z_score > _MIN_Z_SCORE]
    return orders[1 + max(candidates, key=lambda index: gains[index].mean(), default=-1)]


def _fit_edges(matrix: Array) -> Array:
    """Return the linear estimator of a row-major block's edges: top, bottom, left and right."""
    size = round(matrix.shape[1] ** 0.5)
    distances = np.abs(np.subtract.outer(range(size), range(size))) / size
    kernel = np.exp(-distances / _CORRELATION_LENGTH)
    smoothed = kernel @ matrix.reshape(-1, size, size) @ kernel
    gram = smoothed.reshape(matrix.shape) @ matrix.T
    variance = np.median(gram.diagonal() - 2 * gram.mean(axis=0) + gram.mean()) or gram.max() or 1
    edges = np.stack([smoothed[:, 0], smoothed[:, -1], smoothed[..., 0], smoothed[..., -1]], axis=1)
    regularized = gram + _NOISE_RATIO * variance * np.eye(len(gram))
    return np.linalg.solve(regularized, edges.reshape(len(gram), -1)).reshape(edges.shape)


def _measure_mismatches(edges: Array, grid_shape: Sequence[int], order: BlockOrder) -> Array:
    """Return, for each recorded block, the mean log of the squared steps to its neighbours."""
    top, bottom, left, right = np.roll(np.moveaxis(edges, 2, 0), 2 * (order[0] == "F"), axis=0)
    indices = np.arange(len(edges)).reshape(grid_shape, order="F" if order[1] == "F" else "C")
    first = np.r_[indices[:-1].ravel(), indices[:, :-1].ravel()]
    second = np.r_[indices[1:].ravel(), indices[:, 1:].ravel()]
    vertical_count = indices[1:].size
    steps = np.concatenate(
        [
            bottom[first[:vertical_count]] - top[second[:vertical_count]],
            right[first[vertical_count:]] - left[second[vertical_count:]],
        ]
    )
    energies = np.mean(steps**2, axis=(1, 2))
    logs = np.log(energies + 1e-3 * np.mean(edges**2) + np.finfo(float).tiny)
    blocks = np.r_[first, second]
    return np.bincount(blocks, np.tile(logs, 2)) / np.bincount(blocks)
