import numpy as np
import pytest
from numpy.testing import assert_allclose

import subnyq as sq
from subnyq.solvers.multihypothesis import compute_hypothesis_weights


@pytest.mark.parametrize("row_count", [6, 40])
def test_weights_solve_regularized_least_squares(row_count, rng):
    measured = rng.standard_normal((2, 9, row_count))
    block_measurements, others = measured.sum(axis=0), np.arange(9) != 4
    h = measured[:, others].reshape(-1, row_count).T
    penalty = 0.3 * ((block_measurements - block_measurements[4]) ** 2).sum(axis=1) + 1e-3 * (
        block_measurements**2
    ).sum(axis=1)
    expected = np.linalg.solve(
        h.T @ h + np.diag(np.tile(penalty[others], 2)), h.T @ block_measurements[4]
    )
    weights = compute_hypothesis_weights(measured, 0.3)
    assert_allclose(weights[:, others].ravel(), expected, atol=1e-9)
    assert not weights[:, 4].any()


def test_prediction_improves_on_spl_for_a_periodic_image():
    row, column = np.indices((48, 48))
    image = 128 + 100 * np.tanh(3 * np.sin((row + 2 * column) / 6))
    op = sq.BlockGaussian(image.shape, 0.2, block=16)
    initial, result = (sq.reconstruct(op(image), op, method=m, noise=0) for m in ("spl", "mh"))
    assert sq.psnr(result.image, image) > sq.psnr(initial.image, image) + 1
    assert_allclose(op(result.image), op(image), atol=0.01)


def test_progress_spans_both_phases(grey):
    op, steps = sq.BlockGaussian(grey.shape, 0.2), []
    result = sq.reconstruct(op(grey), op, method="mh", effort="fast", on_step=steps.append)
    assert [step.done for step in steps] == list(range(1, len(result.residuals) + 1))
    assert steps[-1].done == steps[-1].total
    assert_allclose(steps[-1].image, result.image)


def test_non_block_operator_is_rejected(grey):
    op = sq.Spectral(grey.shape, 0.2)
    with pytest.raises(ValueError, match=r"mh needs .* block by block.* got Spectral"):
        sq.reconstruct(op(grey), op, method="mh")


@pytest.mark.parametrize("columns", [49, 147], ids=["each channel", "all channels"])
def test_user_matrix_on_partial_color_blocks(columns, colour, rng):
    image = colour[20:37, 20:43]
    op = sq.BlockMatrix(image.shape, rng.random((columns // 2, columns)) < 0.5, order="F")
    result = sq.reconstruct(op(image), op, method="mh", effort="fast", noise=0)
    assert_allclose(op(result.image), op(image), rtol=1e-3, atol=0.5)
    assert sq.psnr(result.image, image) > 22
