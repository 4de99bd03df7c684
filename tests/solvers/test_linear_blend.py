import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

import subnyq as sq
from subnyq.solvers.linear_blend import LinearBlend
from subnyq.solvers.problem import Problem


@pytest.mark.parametrize("operator_class", [sq.BlockGaussian, sq.Spectral])
def test_default_is_as_good_as_linear_on_gaussian_texture(operator_class, rng):
    texture = ndimage.gaussian_filter(rng.standard_normal((96, 96)), 1.2)
    texture = 128 + 30 * texture / texture.std()
    op = operator_class(texture.shape, 0.06)
    default, linear = (
        sq.psnr(sq.reconstruct(op(texture), op, method=method, noise=0).image, texture)
        for method in ("adaptive", "linear")
    )
    assert default > linear - 0.2


def test_true_edges_are_not_blended(grey):
    op = sq.BlockGaussian(grey.shape, 0.2)
    problem = Problem(op(grey), op)
    truth = problem.to_solver_layout((grey - problem.offset) / problem.scale)
    assert_array_equal(LinearBlend(problem)(truth.copy()), truth)
