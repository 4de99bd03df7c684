import numpy as np
import pytest
from numpy.testing import assert_allclose

import subnyq as sq
from subnyq.solvers.problem import Problem


@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1e30, 0), (0.01, 5000)])
def test_problem_is_invariant_to_units(grey, scale, offset):
    op = sq.BlockGaussian(grey.shape, 0.2)
    plain = Problem(op(grey), op, noise=3)
    other = Problem(op(scale * grey + offset), op, noise=3 * scale)
    assert np.ptp(plain.initial_estimate) == pytest.approx(1)
    assert other.noise == pytest.approx(plain.noise, rel=1e-3)
    assert_allclose(other.initial_estimate, plain.initial_estimate, atol=1e-3)
    restored = (other.to_user_units(other.initial_estimate) - offset) / scale
    assert_allclose(restored, plain.to_user_units(plain.initial_estimate), atol=0.1)


def test_without_noise_the_data_step_fits_the_measurements(rng, grey):
    op = sq.Hadamard(grey.shape, 0.2)
    problem = Problem(op(grey), op)
    image = problem.data_step(rng.random(problem.initial_estimate.shape, np.float32), 0.1)
    assert_allclose(op(problem.to_user_units(image)), op(grey), atol=1)


def test_offset_is_zero_if_the_mean_is_not_measured(grey):
    op = sq.Hadamard(grey.shape, rows=np.arange(1, 800))
    assert Problem(op(grey), op).offset == 0


@pytest.mark.parametrize("effort", ["fast", "balanced"])
@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_true_noise_level_maximizes_psnr(rng, grey, rate, effort):
    op = sq.BlockGaussian(grey.shape, rate)
    y = op(grey) + 10 * rng.standard_normal(op.out_shape)
    true, *others = (
        sq.psnr(sq.reconstruct(y, op, noise=noise, effort=effort).image, grey)
        for noise in (10, 0, 6, 16)
    )
    assert true > max(others) - 0.2
