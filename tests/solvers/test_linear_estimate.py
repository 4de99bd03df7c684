import numpy as np
import pytest

import subnyq as sq
from subnyq.solvers.linear_estimate import compute_linear_estimate


def make_laplacian(size):
    steps, identity = np.diff(np.eye(size), axis=0), np.eye(size)
    return np.kron(steps.T @ steps, identity) + np.kron(identity, steps.T @ steps)


@pytest.mark.parametrize(("steps", "tolerance"), [(400, 0.002), (None, 0.05)])
def test_estimate_matches_dense_constrained_minimum(rng, grey, steps, tolerance):
    image = grey[::4, ::4] - grey.mean()
    matrix = rng.standard_normal((60, 256))
    op = sq.Matrix(image.shape, matrix)
    y = op(image).astype(np.float32)
    system = np.block([[make_laplacian(16), matrix.T], [matrix, np.zeros((60, 60))]])
    expected = np.linalg.solve(system, np.concatenate([np.zeros(256), y]))[:256]
    actual = compute_linear_estimate(y, op, op.data_step(y), 0.0, steps=steps).ravel()
    assert np.linalg.norm(actual - expected) < tolerance * np.linalg.norm(expected)


def test_allowing_for_noise_lowers_the_error(rng, grey):
    image, op = grey - grey.mean(), sq.BlockGaussian(grey.shape, 0.5)
    y = (op(image) + 30 * rng.standard_normal(op.out_shape)).astype(np.float32)
    undamped, damped = (
        compute_linear_estimate(y, op, op.data_step(y), noise) for noise in (0.0, 30.0)
    )
    assert sq.psnr(damped, image) > sq.psnr(undamped, image) + 1
