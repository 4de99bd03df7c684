import numpy as np
import pytest
from skimage import data

import subnyq as sq
from subnyq.calibration.capture import calibrate
from subnyq.calibration.smooth_fit import estimate_gain, sample_noise

SHAPE = (128, 128)


def sample_uniform(*shape):
    return np.random.default_rng(1).random(shape)


class Binning(sq.Operator):
    """A user's operator, of a kind that the network was not trained on."""

    shape, out_shape = SHAPE, (64, 128)

    def _forward(self, image):
        return image[0::2] + image[1::2]

    def _adjoint(self, y):
        return y.repeat(2, axis=0)


OPERATORS = {
    "block gaussian": lambda: sq.BlockGaussian(SHAPE, 0.3, block=16),
    "block mirrors": lambda: sq.BlockMatrix(SHAPE, sample_uniform(80, 256) < 0.5),
    "spectral": lambda: sq.Spectral(SHAPE, 0.3),
    "hadamard": lambda: sq.Hadamard(SHAPE, 0.3),
    "pixels": lambda: sq.PixelMask(sample_uniform(*SHAPE) < 0.5),
    "fourier": lambda: sq.Fourier(sq.make_mask("radial", SHAPE, 2)),
    "subclass": Binning,
}


@pytest.fixture(scope="module")
def truth():
    return data.camera().reshape(128, 4, 128, 4).mean(axis=(1, 3))


def measure(op, image, level, seed=5):
    return op.check_measurements(
        op(image) + level * sample_noise(op.out_shape, op.complex_data, seed)
    )


def estimate_noise(y, op):
    return calibrate([y], op, verify_layout=False)[0].noise


@pytest.mark.parametrize("name", OPERATORS)
def test_level_is_estimated_in_any_unit_and_is_zero_for_clean_data(name, truth):
    op = OPERATORS[name]()
    assert estimate_noise(op(truth), op) == 0
    level = 20 * estimate_gain(op)
    y = measure(op, truth, level)
    assert estimate_noise(y, op) == pytest.approx(level, rel=0.15)
    assert estimate_noise(y / 2000, op) == pytest.approx(estimate_noise(y, op) / 2000, rel=0.01)


def test_estimate_has_no_jump(truth):
    op, levels = sq.Hadamard((64, 64), 0.5), np.linspace(0, 8, 41)
    estimates = [
        estimate_noise(measure(op, truth[::2, ::2], 64 * level), op) / 64 for level in levels
    ]
    assert estimates[-1] == pytest.approx(8, rel=0.2)
    assert np.abs(np.diff(estimates)).max() < 1


@pytest.mark.parametrize("level", [0, 0.5])
@pytest.mark.parametrize("redundancy", ["more rows than pixels", "repeated rows"])
def test_surplus_rows_give_a_level_far_below_the_grain(truth, redundancy, level):
    matrix = sample_uniform(768, 256) < 0.5
    op = sq.Matrix(
        (16, 16), matrix if redundancy.startswith("more") else np.tile(matrix[:96], (4, 1))
    )
    assert estimate_noise(measure(op, truth[::8, ::8], level), op) == pytest.approx(level, rel=0.15)


def test_static_frames_give_the_level_that_a_texture_hides():
    texture, op = data.gravel()[:192:3, :192:3].astype(float), sq.BlockGaussian((64, 64), 0.3)
    frames = [measure(op, texture, 3, seed) for seed in range(4)]
    results = sq.reconstruct_many(frames, op, method="linear")
    assert len({result.noise for result in results}) == 1
    assert results[0].noise == pytest.approx(3, rel=0.1)


def test_motion_is_not_noise(truth):
    op = sq.Hadamard((64, 64), 0.5)
    frames = [op(truth[20:84, shift : shift + 64]) for shift in range(20, 24)]
    assert max(frame.noise for frame in calibrate(frames, op)) < 0.2 * estimate_gain(op)


def test_masked_half_does_not_lower_the_level(truth):
    op = sq.BlockGaussian(SHAPE, 0.6, block=16)
    y = np.ma.array(measure(op, truth, 15), mask=sample_uniform(*op.out_shape) < 0.5)
    assert estimate_noise(y, op) == pytest.approx(15, rel=0.2)


def test_stars_are_not_noise():
    stars, op = 255.0 * (sample_uniform(64, 64) < 0.02), sq.BlockGaussian((64, 64), 0.3)
    assert estimate_noise(op(stars), op) == 0


@pytest.mark.parametrize("is_random", [False, True])
def test_photon_noise_gives_a_blurred_image(truth, rng, is_random):
    image = truth.reshape(32, 4, 32, 4).mean(axis=(1, 3))
    walsh = np.asarray(sq.Patterns(sq.Hadamard((32, 32), 0.5))).reshape(512, -1)
    op = sq.Matrix((32, 32), sample_uniform(512, 1024) < 0.5 if is_random else walsh > 0)
    image *= 1000 / op(image).mean()
    counts = rng.poisson(op(image))
    default, linear = (sq.reconstruct(counts, op, method=method) for method in (None, "linear"))
    assert default.noise == pytest.approx(1000**0.5, rel=0.2)
    assert np.std(default.image - image) < 1.03 * np.std(linear.image - image)


def test_only_a_clearly_noisier_frame_keeps_its_own_level(truth):
    op = sq.Hadamard((64, 64), 0.5)
    levels = 64 * np.array([10] * 7 + [30])
    frames = [measure(op, np.rot90(truth, k)[k : k + 64, 30:94], levels[k], k) for k in range(8)]
    estimates = [frame.noise for frame in calibrate(frames, op, verify_layout=False)]
    assert len(set(estimates[:7])) == 1
    assert estimates == pytest.approx(levels, rel=0.3)


def test_noise_that_grows_with_brightness_is_not_judged_by_dark_blocks(truth):
    op = sq.BlockMatrix(SHAPE, sq.BlockGaussian(SHAPE, 0.3, block=16).matrix)
    levels = truth.reshape(8, 16, 8, 16).mean(axis=(1, 3)).reshape(-1, 1) / 8
    assert estimate_noise(measure(op, truth, levels), op) == pytest.approx(
        np.median(levels), rel=0.3
    )


@pytest.mark.parametrize("level", [0, 500])
def test_fine_detail_behind_global_random_patterns_is_distinguished_from_noise(truth, level):
    op = sq.Matrix((48, 48), sample_uniform(800, 48**2) < 0.5)
    y = measure(op, truth[16:64, 40:88], level)
    assert estimate_noise(y, op) == pytest.approx(level, rel=0.35)
