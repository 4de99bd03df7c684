"""CACTI, CASSI and FrameSequence, beyond test_contract.py."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.ndimage import shift
from skimage import data

import subnyq as sq
from subnyq.operators.mask_registration import estimate_dark_level


def test_cacti_sums_masked_frames(rng):
    masks, video = rng.random((2, 3, 4, 5))
    assert_allclose(sq.CACTI(masks)(video), (masks * video).sum(axis=0), rtol=1e-6)


@pytest.mark.parametrize("dispersion", [1, 3])
def test_cassi_shifts_each_masked_band(rng, dispersion):
    mask, cube = rng.random((4, 5)), rng.random((4, 5, 6))
    expected = np.zeros((4, 5 + 5 * dispersion))
    for band in range(6):
        expected[:, dispersion * band :][:, :5] += mask * cube[..., band]
    assert_allclose(sq.CASSI(mask, 6, dispersion=dispersion)(cube), expected, rtol=1e-6)


@pytest.mark.parametrize("damping", [0, 0.3])
@pytest.mark.parametrize(("mask_shape", "dispersion"), [((3, 5), 2), ((2, 7, 4), 3)])
def test_factor_gram_solves_the_dense_system(rng, mask_shape, dispersion, damping):
    mask = rng.random(mask_shape) * (rng.random(mask_shape) < 0.7)
    op = sq.CASSI(mask, 4, dispersion=dispersion)
    matrix = op.to_scipy() @ np.eye(np.prod(op.shape))
    covariance = np.cov(rng.standard_normal((4, 20)))
    gram = matrix @ np.kron(np.eye(matrix.shape[1] // 4), covariance) @ matrix.T
    residual = op.check_measurements(rng.standard_normal(op.out_shape, np.float32))
    solution = op.factor_gram(covariance, damping)(residual).ravel()
    assert_allclose(gram @ solution + damping * solution, residual.ravel(), atol=1e-3)


def test_dead_pixels_may_hold_any_value(rng):
    masks = rng.random((4, 16, 16)) < 0.5
    masks[:, 3, 5] = False
    op = sq.CACTI(masks)
    y = op(np.broadcast_to(np.arange(16.0), op.shape))
    expected = sq.reconstruct(y, op, method="linear").image
    y[3, 5] = 65535
    assert_allclose(sq.reconstruct(y, op, method="linear").image, expected)


@pytest.fixture(params=["cacti", "cassi"])
def camera(request, rng):
    """A function from a mask's shift, in pixels, to its operator; and the ground truth."""
    image = data.camera()[100:300:2, 200:400:2].astype(float)
    masks = np.float32(rng.random((8, 100, 100)) < 0.5)

    def make_operator(offset):
        shifted = shift(masks, (0, offset, 0), order=1, mode="nearest")
        return sq.CACTI(shifted) if request.param == "cacti" else sq.CASSI(shifted[0], 8)

    layers = np.stack([np.roll(image, k, axis=1) for k in range(8)])
    return make_operator, layers if request.param == "cacti" else image[..., None] * np.arange(1, 9)


def test_an_exact_mask_is_not_registered(camera, rng):
    make_operator, truth = camera
    op = make_operator(0)
    assert op.register_mask(op(truth)) is None
    assert op.register_mask(op(truth) + rng.normal(0, 30, op.out_shape)) is None


def test_registration_removes_most_of_the_error_of_a_shifted_mask(camera):
    make_operator, truth = camera
    op, y = make_operator(0), make_operator(0.3)(truth)
    scaled_y, registered, _ = op.register_mask(y)
    error_before = np.std(op(truth) - y) / np.mean(y)
    assert np.std(registered(truth) - scaled_y) / np.mean(scaled_y) < 0.25 * error_before


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sq.CACTI(np.ones((4, 5))), r"\(frames, height, width\), got shape \(4, 5\)"),
        (lambda: sq.CACTI(np.zeros((2, 4, 5))), "zero everywhere"),
        (lambda: sq.CACTI(np.full((2, 4, 5), np.nan)), "NaN"),
        (lambda: sq.CACTI(np.ones((2, 4, 5)))(np.ones((3, 4, 5))), r"\(3, 4, 5\).*\(2, 4, 5\)"),
        (lambda: sq.CASSI(np.ones((4, 5, 3)), 6), r"\(height, width, 6\), got shape \(4, 5, 3\)"),
        (lambda: sq.CASSI(np.ones((4, 5)), 10**6), "band_count"),
        (lambda: sq.FrameSequence([]), "empty"),
        (lambda: sq.FrameSequence(sq.Spectral((8, 8), 0.5)), "one operator for each frame"),
        (
            lambda: sq.FrameSequence(sq.Spectral((8, size), 0.5) for size in (8, 9)),
            r"operators\[1\] has shape \(8, 9\), but operators\[0\] has \(8, 8\)",
        ),
    ],
)
def test_invalid_arguments_are_rejected(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_reconstruct_registers_the_mask_by_default(camera):
    make_operator, truth = camera
    y, options = make_operator(0.3)(truth), {"effort": "fast", "rounds": 6}
    result = sq.reconstruct(y, make_operator(0), **options)
    uncorrected = sq.reconstruct(y, make_operator(0), noise=0, **options)
    assert result.corrections == ("mask registration",)
    assert np.linalg.norm(result.image - truth) < 0.8 * np.linalg.norm(uncorrected.image - truth)


@pytest.mark.parametrize("dark_level", [0, 60])
def test_dark_level_follows_from_the_outer_columns(rng, dark_level):
    op = sq.CASSI(rng.random((100, 100)), 28)
    y = op(data.camera()[:500:5, :500:5, None] * np.ones(28)) + dark_level
    assert estimate_dark_level(y, op(np.ones(op.shape))) == pytest.approx(dark_level, abs=12)
