import numpy as np
import pytest
from numpy.testing import assert_allclose

import subnyq as sq

BINARY_MATRIX = np.random.default_rng(0).random((9, 24)) < 0.5
CASES = {
    "hadamard": lambda: sq.Hadamard((32, 32), 0.25),
    "hadamard, colour": lambda: sq.Hadamard((6, 8, 3), 0.25),
    "hadamard, stretched": lambda: sq.Hadamard((6, 5), 0.5),
    "sinusoid": lambda: sq.Sinusoid((6, 5, 3), 0.5, phase_count=3),
    "block matrix": lambda: sq.BlockMatrix((5, 7), 2.0 * BINARY_MATRIX[:, :16] - 1),
    "spectral": lambda: sq.Spectral((8, 9), 0.25),
    "spectral, colour": lambda: sq.Spectral((8, 9, 3), 0.25),
    "blocks": lambda: sq.BlockGaussian((8, 9), 0.25, block=4),
    "binary matrix": lambda: sq.Matrix((4, 6), BINARY_MATRIX, order="F"),
    "pixels": lambda: sq.PixelMask(BINARY_MATRIX),
    "fourier, real": lambda: sq.Fourier(BINARY_MATRIX, real=True),
}


@pytest.fixture(params=CASES)
def op(request):
    return CASES[request.param]()


def _measure(stack, image):
    return np.tensordot(stack, image, stack.ndim - 1)


def test_sums_of_patterns_times_the_image_are_the_measurements(op, rng):
    patterns, image = sq.Patterns(op), rng.random(op.shape)
    assert_allclose(
        patterns.measurements(_measure(np.asarray(patterns), image)), op(image), atol=1e-5
    )


def test_readings_of_frames_are_converted(op, rng):
    patterns, image = sq.Patterns(op), rng.random(op.shape)
    frames = np.array(list(patterns.frames()))
    assert (len(frames), frames.min(), frames.max()) == (patterns.frame_count, 0, pytest.approx(1))
    assert patterns.binary == np.isin(frames, (0, 1)).all()
    assert_allclose(patterns.measurements(_measure(frames, image)), op(image), atol=1e-5)


def test_pairs_may_be_two_columns_or_two_rows_and_cancel_stray_light(rng):
    op = sq.Hadamard((8, 8), 0.5)
    patterns, image = sq.Patterns(op), rng.random(op.shape)
    table = _measure(np.array(list(patterns.frames())), image).reshape(-1, 2) + 7
    assert_allclose(patterns.measurements(table), op(image), atol=1e-9)
    assert_allclose(patterns.measurements(table.T), op(image), atol=1e-9)


def test_patterns_without_negative_values_need_no_pairs():
    assert sq.Patterns(CASES["binary matrix"]()).frame_count == len(BINARY_MATRIX)


def test_a_wrong_count_names_the_expected_counts():
    with pytest.raises(ValueError, match=r"33 readings.*needs 32, one for each pattern, or 64"):
        sq.Patterns(sq.Hadamard((8, 8), 0.5)).measurements(np.ones(33))


def test_complex_patterns_cannot_be_displayed():
    with pytest.raises(ValueError, match="complex patterns"):
        next(sq.Patterns(sq.Fourier(BINARY_MATRIX)).frames())
