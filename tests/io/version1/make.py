"""Generator of stored measurement files. A file is never regenerated once it is released.

Each holds the measurements of `make_image(op.shape)`.
"""

from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

import subnyq as sq


def make_image(shape):
    return np.float32(100 + 80 * np.sin(np.arange(np.prod(shape)) ** 1.3 / 40)).reshape(shape)


def make_operators():
    rng = np.random.default_rng(0)
    signs = rng.choice(np.int8([-1, 1]), (20, 64))
    mask = rng.random((9, 12)) < 0.5
    mask[3:6, 5:8] = True
    maps = np.complex64(rng.normal(size=(2, 9, 12)) + 1j * rng.normal(size=(2, 9, 12)))
    learned = {"shape": (9, 12), "matrix": np.linalg.qr(signs[:6].T)[0].T, "model": "r2cs"}
    return {
        "block-gaussian": sq.BlockGaussian((35, 40), 0.1, seed=3),
        "block-gaussian-colour": sq.BlockGaussian((9, 12, 3), 0.3, block=8),
        "block-matrix": sq.BlockMatrix((9, 12), signs, order="F"),
        "matrix": sq.Matrix((8, 8), signs),
        "matrix-sparse": sq.Matrix((8, 8), csr_array(np.float32(signs > 0))),
        "spectral": sq.Spectral((35, 40), 0.1, seed=3),
        "spectral-colour": sq.Spectral((19, 24, 3), 0.2),
        **{
            f"hadamard-{ordering}": sq.Hadamard((9, 16), 0.3, ordering=ordering)
            for ordering in ("zigzag", "natural", "sequency", "cake-cutting")
        },
        "hadamard-rows": sq.Hadamard((8, 8), rows=[0, 5, 63, 17]),
        "fourier": sq.Fourier(mask, real=True),
        "fourier-coils": sq.Fourier(mask, coils=maps),
        "pixel-mask": sq.PixelMask(mask),
        "learned-block": sq.LearnedBlock.from_arguments(learned),
    }


if __name__ == "__main__":
    for name, op in make_operators().items():
        file = Path(__file__).with_name(f"{name}.npz")
        if not file.exists():
            sq.save(file, op(make_image(op.shape)), op, depth="float32")
