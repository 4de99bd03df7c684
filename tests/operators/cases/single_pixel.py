"""Single-pixel and block cameras for test_contract.py."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import subnyq as sq


def _make_normal(shape, is_complex=False, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal(shape)
    return values + 1j * rng.standard_normal(shape) if is_complex else values


CASES = {
    "block matrix": lambda: sq.BlockMatrix((9, 10), _make_normal((6, 16)) > 0),
    "block matrix, F": lambda: sq.BlockMatrix((9, 10, 2), _make_normal((6, 16)), order="F"),
    "block matrix, joint": lambda: sq.BlockMatrix((5, 6, 3), _make_normal((9, 27)), order="F"),
    "block matrix, tall": lambda: sq.BlockMatrix((6, 7), sparse.csr_array(_make_normal((12, 9)))),
    "hadamard": lambda: sq.Hadamard((8, 4), 0.4),
    "hadamard, colour": lambda: sq.Hadamard((4, 8, 3), 0.5, ordering="cake-cutting"),
    "hadamard, cropped": lambda: sq.Hadamard((7, 5), 0.3, fit="crop"),
    "hadamard, stretched": lambda: sq.Hadamard((9, 5, 2), 0.7),
    "hadamard, stretched, rows": lambda: sq.Hadamard(
        (6, 5), ordering="walsh-2d", rows=[29, 3, 3, 8]
    ),
    "hadamard, repeats": lambda: sq.Hadamard((4, 4), rows=[0, 3, 3, 9, 5, 0]),
    "matrix": lambda: sq.Matrix((6, 5), (_make_normal((12, 30)) > 0).astype(np.uint8)),
    "matrix, F, colour": lambda: sq.Matrix((6, 5, 3), _make_normal((12, 30)), order="F"),
    "matrix, joint": lambda: sq.Matrix((4, 3, 3), _make_normal((12, 36))),
    "matrix, tall": lambda: sq.Matrix((4, 5), 1e3 * _make_normal((45, 20))),
    "matrix, low rank": lambda: sq.Matrix(
        (6, 5), _make_normal((14, 6)) @ _make_normal((6, 30), seed=1)
    ),
    "matrix, complex": lambda: sq.Matrix((6, 5), _make_normal((12, 30), True)),
    "matrix, sparse": lambda: sq.Matrix((6, 5), sparse.coo_array(_make_normal((12, 30)).round())),
    "matrix, functions": lambda: sq.Matrix((6, 5), aslinearoperator(_make_normal((12, 30)))),
    "sinusoid": lambda: sq.Sinusoid((6, 8), 0.5),
    "sinusoid, three steps, colour": lambda: sq.Sinusoid((5, 4, 3), phase_count=3),
    "sinusoid, repeats": lambda: sq.Sinusoid(
        (4, 7), frequencies=[(1, 2), (-1, -2), (2, 0), (3, 6), (1, 0), (1, 0)]
    ),
}
ITERATIVE = [
    "hadamard, cropped",
    "hadamard, stretched",
    "hadamard, stretched, rows",
    "matrix, complex",
]
