"""The operators that `hybrid` is trained for.

`Hadamard`, pixel masks, whole-image matrices, learned matrices and coils are left out on purpose:
they show how it does on what it has never seen.
"""

from collections.abc import Callable
from functools import lru_cache
from math import prod
from statistics import NormalDist

import numpy as np
from scipy import fft

from subnyq._validation import Array
from subnyq.io.images import to_grayscale
from subnyq.io.measurements import load
from subnyq.operators.base import Operator
from subnyq.operators.block_gaussian import BlockGaussian
from subnyq.operators.block_matrix import BlockMatrix
from subnyq.operators.blocks import BlockOperator
from subnyq.operators.hadamard import Hadamard
from subnyq.operators.latent import get_latent_model
from subnyq.operators.mri.fourier import Fourier
from subnyq.operators.mri.sampling_masks import MASKS, make_mask
from subnyq.operators.spectral import Spectral

_Shape = tuple[int, int]


def _make_gaussian(shape: _Shape, rate: float, seed: int) -> Operator:
    block = int(np.random.default_rng(seed).triangular(14, 33, 42))
    if seed % 3 == 0:
        return BlockGaussian(shape, rate, block=block, seed=seed)
    return BlockMatrix(shape, BlockGaussian((block, block), rate, block=block, seed=seed).matrix)


def _make_spectral(shape: _Shape, rate: float, seed: int) -> Operator:
    return Spectral(shape, rate, seed=seed)


def _make_color(shape: _Shape, rate: float, seed: int) -> Operator:
    return (Spectral if seed % 3 else BlockGaussian)((*shape, 3), 0.6 * rate, seed=seed)


def _make_kspace_mask(shape: _Shape, rate: float, seed: int) -> Array:
    pattern = MASKS[seed % len(MASKS)]
    fraction = min(0.45, 0.07 + rate * (1.2 if pattern == "cartesian" else 0.8))
    return make_mask(pattern, shape, 1 / fraction, seed=seed)


def _make_real_fourier(shape: _Shape, rate: float, seed: int) -> Operator:
    return Fourier(_make_kspace_mask(shape, rate, seed), real=True)


def _make_complex_fourier(shape: _Shape, rate: float, seed: int) -> Operator:
    return Fourier(_make_kspace_mask(shape, rate, seed))


def _make_low_pass(shape: _Shape, rate: float, seed: int) -> Operator:
    """Each block's lowest square waves, or cosines, and nothing finer."""
    if seed % 3:
        ordering = "cake-cutting" if seed % 3 == 2 and seed % 2 else "zigzag"
        patterns = Hadamard((16, 16), rate, ordering=ordering).to_scipy()
        return BlockMatrix(shape, (patterns @ np.eye(256)) / 16)
    block = int(np.random.default_rng(seed).integers(8, 33))
    cosines = fft.dct(np.eye(block), axis=0, norm="ortho")
    lowest = np.argsort(np.hypot(*np.indices((block, block))), axis=None)
    return BlockMatrix(shape, np.kron(cosines, cosines)[lowest[: 1 + int(rate * block**2)]])


def _make_sparse(shape: _Shape, rate: float, seed: int) -> Operator:
    """Each measurement mixes two to five pixels of its block."""
    rng = np.random.default_rng(seed)
    block = int(rng.integers(10, 33))
    matrix = np.zeros((round(min(0.5, 0.05 + rate) * block**2), block**2))
    indices = rng.integers(block**2, size=(len(matrix), 2 + seed % 4))
    np.put_along_axis(matrix, indices, rng.standard_normal(indices.shape), axis=1)
    return BlockMatrix(shape, matrix / np.linalg.norm(matrix, axis=1, keepdims=True))


_COUNTS: dict[Callable[[_Shape, float, int], Operator], int] = {
    _make_gaussian: 28,
    _make_spectral: 19,
    _make_color: 5,
    _make_real_fourier: 9,
    _make_complex_fourier: 6,
    _make_low_pass: 7,
    _make_sparse: 6,
}
# Each kind's rates are spread evenly over a log-normal distribution.
_OPERATORS = [
    (make_operator, 0.14 * np.exp(NormalDist(0, 0.7).inv_cdf((rank + 0.5) / count)))
    for make_operator, count in _COUNTS.items()
    for rank in range(count)
]
OPERATOR_COUNT = len(_OPERATORS)


@lru_cache(OPERATOR_COUNT)
def make_training_operator(index: int, size: int, seed: int) -> Operator:
    """Return operator `index` of the mix, for square crops."""
    make_operator, rate = _OPERATORS[index]
    return make_operator((size, size), min(rate, 0.6), index + OPERATOR_COUNT * seed)


def make_validation_operator(image: Array, index: int) -> Operator:
    return (BlockGaussian, Spectral)[index % 2](image.shape[:2], 0.1)


def load_instrument(path: str, size: int) -> Operator:
    """Return the operator in a measurement file; one that works by blocks, for about `size`."""
    op = load(path)[1]
    if not isinstance(op, BlockOperator):
        return get_latent_model(op).operator
    size = max(1, size // op.block) * op.block
    return op.from_arguments(op.get_arguments() | {"shape": (size, size, *op.shape[2:])})


def fit_image(op: Operator, image: Array) -> Array:
    """Crop or mirror an image of (height, width, 1 or 3) to the shape that `op` takes."""
    (height, width), channels = op.shape[:2], prod(op.shape[2:])
    padding = np.maximum(0, np.subtract((height, width), image.shape[:2]))
    image = np.pad(image, [(0, padding[0]), (0, padding[1]), (0, 0)], "symmetric")
    if image.shape[2] == 3 != channels:
        image = to_grayscale(image)[..., None]
    image = np.broadcast_to(image[:height, :width], (height, width, channels))
    return image.reshape(op.shape).astype(np.complex64 if op.complex_image else np.float32)
