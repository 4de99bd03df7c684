"""The batched eigen-solver against LAPACK."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from subnyq.patches.simd import SIMD_WIDTH
from subnyq.patches.stacks import eigh


def make_symmetric(spectra, rng):
    rotations = np.linalg.qr(rng.standard_normal((*spectra.shape, spectra.shape[-1])))[0]
    return (rotations * spectra[..., None, :]) @ rotations.mT


def assert_matches_lapack(squares):
    squares = squares.astype(np.float32)
    values, vectors = (array.astype(float) for array in eigh(squares))
    scale = np.trace(squares.astype(float), axis1=2, axis2=3)[..., None, None] + 1e-25
    expected = np.linalg.eigvalsh(squares.astype(float))[..., None]
    assert_allclose(np.sort(values, axis=2) / scale, expected / scale, atol=3e-6)
    assert_allclose((vectors * values.mT) @ vectors.mT / scale, squares / scale, atol=3e-6)
    assert np.abs(vectors.mT @ vectors - np.eye(squares.shape[2])).max() < 2e-5


@pytest.mark.parametrize("size", [1, 2, 3, 7, 32, 49])
def test_random_matrices_of_any_scale(size, rng):
    squares = make_symmetric(rng.random((2, SIMD_WIDTH, size)), rng)
    assert_matches_lapack(squares * np.logspace(-15, 15, SIMD_WIDTH)[:, None, None])


def test_ill_conditioned_matrices_in_one_batch(rng):
    size = 12
    spectra = [
        np.zeros(size),
        np.eye(size)[0],
        np.repeat([1.0, 2.0], size // 2),
        np.logspace(0, -14, size),
        1 + 1e-6 * np.arange(size),
    ]
    splitting = np.kron(np.eye(3), make_symmetric(rng.random(4), rng))
    ill_conditioned = [
        *make_symmetric(np.array(spectra), rng),
        np.eye(size),
        np.ones((size, size)),
        splitting,
    ]
    assert_matches_lapack(np.resize(ill_conditioned, (1, SIMD_WIDTH, size, size)))


def test_nan_terminates_and_stays_in_its_lane(rng):
    squares = make_symmetric(rng.random((1, SIMD_WIDTH, 5)), rng).astype(np.float32)
    squares[0, 0] = np.nan
    values = eigh(squares)[0]
    assert np.isnan(values[0, 0]).all()
    assert_allclose(np.sort(values[0, 1:, :, 0]), np.linalg.eigvalsh(squares[0, 1:]), atol=1e-4)


def test_kernels_stay_inside_their_arrays():
    """Without the compiler every index is checked."""
    script = """
import numpy as np, subnyq as sq
image = np.random.default_rng(0).random((7, 6))
assert sq.denoise(image, 0.2, method="rrc", patch=3, members=5, reach=2).std() < image.std()
assert sq.denoise(image, 0.2, method="alsb", patch=2).std() < image.std()
"""
    subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        check=True,
    )
