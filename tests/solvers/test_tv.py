"""`tv` against a general-purpose minimiser of the objective in the manual."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import subnyq as sq


def make_gradient_matrices(shape):
    """Forward differences, zero at the far edge, after subtracting 2/3 of the channel mean."""
    height, width, channels = (*shape, 1)[:3]
    mixing = np.eye(channels) - (2 / 3 / channels if channels > 1 else 0)
    vertical, horizontal = (
        np.diff(np.eye(n), axis=0, append=np.eye(n)[-1:]) for n in (height, width)
    )
    pixels = [np.kron(vertical, np.eye(width)), np.kron(np.eye(height), horizontal)]
    return np.array([np.kron(matrix, mixing) for matrix in pixels]), channels


def evaluate_objective(x, a, y, weight, gradients, channels, smoothing=0.0):
    differences, residual = (gradients @ x).reshape(2, -1, channels), a @ x - y
    norms = np.sqrt((differences**2).sum(axis=(0, 2), keepdims=True) + smoothing**2)
    tv_gradient = (differences / (norms + 1e-300)).ravel() @ gradients.reshape(-1, len(x))
    return residual @ residual / 2 + weight * norms.sum(), a.T @ residual + weight * tv_gradient


@pytest.mark.parametrize(
    ("channels", "weight", "bounds"),
    [(1, 3, None), (1, 100, None), (3, 20, None), (1, 20, (60, 150))],
)
def test_a_fixed_weight_gives_the_minimum(channels, weight, bounds, colour, rng):
    image = colour[8:40:4, 16:44:4, :channels].squeeze()
    a = rng.standard_normal((image.size // 2, image.size)) / 3
    y = a @ image.ravel() + rng.standard_normal(len(a))
    terms = (a, y, weight, *make_gradient_matrices(image.shape))
    minimizer = image.ravel()
    for smoothing in (1, 0.03, 0.001):
        limits = bounds and [bounds] * image.size
        minimizer = minimize(
            evaluate_objective, minimizer, (*terms, smoothing), "L-BFGS-B", True, bounds=limits
        ).x
    result = sq.reconstruct(y, sq.Matrix(image.shape, a), method="tv", weight=weight, bounds=bounds)
    actual = evaluate_objective(result.image.ravel(), *terms)[0]
    assert actual == pytest.approx(evaluate_objective(minimizer, *terms)[0], rel=3e-4)
    assert result.settings["weight"] == weight


def test_piecewise_constant_image_is_recovered_exactly():
    image = np.zeros((32, 32))
    image[6:20, 9:25], image[24:, :10] = 200, 90
    op = sq.BlockGaussian(image.shape, 0.3)
    assert_allclose(sq.reconstruct(op(image), op, method="tv", weight=0).image, image, atol=0.2)


def test_the_default_weight_follows_the_noise_in_any_units(grey, rng):
    a = rng.standard_normal((400, 1024))
    image = grey[::2, ::2]
    y = a @ image.ravel() + 500 * rng.standard_normal(len(a))
    scores = [
        sq.psnr(
            sq.reconstruct(
                gain * y, sq.Matrix(image.shape, gain * a), method="tv", noise=gain * s
            ).image,
            image,
        )
        for gain, s in [(1, 0), (1, 500), (1e-3, 500)]
    ]
    assert scores[1] > scores[0] + 0.3
    assert scores[2] == pytest.approx(scores[1], abs=0.05)


def test_video_frames_are_independent(grey):
    frames = np.stack([grey[:16, :16], 255 - grey[30:46, 30:46]])
    op = sq.PixelMask(np.ones((16, 16)))
    video_op = sq.FrameSequence([op, op])
    options = {"method": "tv", "weight": 30, "noise": 0, "calibrate": False}
    expected = [sq.reconstruct(op(frame), op, **options).image for frame in frames]
    assert_allclose(sq.reconstruct(video_op(frames), video_op, **options).image, expected, atol=0.5)
