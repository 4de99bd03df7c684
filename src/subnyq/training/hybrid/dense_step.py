"""Any operator's data step as two matrix products, which a GPU does for many crops at once."""

from collections.abc import Callable

import torch
from torch import Tensor

# The rows come in half precision, which hides weaker directions than this fraction of the power.
_MIN_RELATIVE_POWER = 1e-4


def compute_singular_basis(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return the right singular vectors, flattened, and the squared singular values."""
    matrix = rows.flatten(1).float()
    powers, left = torch.linalg.eigh(matrix @ matrix.T)
    is_significant = powers > _MIN_RELATIVE_POWER * powers[-1]
    return (
        (left[:, is_significant] / powers[is_significant].sqrt()).T @ matrix
    ).bfloat16(), powers[is_significant]


def make_dense_step(
    right: Tensor, powers: Tensor, damping: Tensor, image: Tensor, stepped: Tensor
) -> Callable[[Tensor], Tensor]:
    """Return the data step for a batch, given that it takes `image` to `stepped`.

    Only the difference from `image` is multiplied by the matrix, so half precision is enough.
    """
    weights = (powers / (powers + damping[:, None])).bfloat16()

    def step(inputs: Tensor) -> Tensor:
        change = inputs - image
        measured = (change.flatten(1).bfloat16() @ right.T) * weights
        return stepped + change - (measured @ right).reshape(change.shape)

    return step
