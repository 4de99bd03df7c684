import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import subnyq as sq


@pytest.fixture
def op(grey):
    return sq.BlockGaussian(grey.shape, 0.2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_result_records_method_settings_and_residuals(grey, op, dtype):
    steps, y = [], op(grey.astype(dtype))
    original = y.copy()
    result = sq.reconstruct(y, op, effort="fast", noise=2, rounds=4, on_step=steps.append)
    assert (result.image.shape, result.image.dtype) == (grey.shape, dtype)
    assert (result.method, result.noise, result.settings["rounds"]) == ("adaptive", 2, 4)
    assert [step.done for step in steps] == list(range(1, len(result.residuals) + 1))
    assert sq.psnr(steps[-1].image, grey) > sq.psnr(steps[0].image, grey)
    assert_array_equal(y, original)


def test_result_settings_reproduce_the_image(grey, op):
    first = sq.reconstruct(op(grey), op, effort="fast")
    assert_array_equal(sq.reconstruct(op(grey), op, **first.settings).image, first.image)


def test_bounds_hold(grey, op):
    image = sq.reconstruct(op(grey), op, effort="fast", bounds=(50, None)).image
    assert image.min() == 50


@pytest.mark.parametrize("level", [0, 37.5])
def test_constant_image_is_preserved(op, level):
    assert_allclose(sq.reconstruct(op(np.full(op.shape, level)), op).image, level, atol=1e-6)


def test_frames_equal_single_runs_at_the_common_noise_level(grey, op):
    frames = np.array([op(grey), op(grey.T)])
    for frame, result in zip(frames, sq.reconstruct_many(frames, op, effort="fast"), strict=True):
        assert_array_equal(
            result.image, sq.reconstruct(frame, op, effort="fast", noise=result.noise).image
        )
    frames[1, 5] = np.nan
    with pytest.raises(ValueError, match=r"frame 1 .*y holds NaN"):
        sq.reconstruct_many(frames, op)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"effort": "slow"}, "choose from fast"),
        ({"method": "magic"}, "unknown method"),
        ({"noise": -1}, "noise must be"),
        ({"bounds": (1, 0)}, "lowest below highest"),
        ({"bounds": 3}, r"\(lowest, highest\)"),
        ({"round": 3}, "unknown setting 'round'"),
    ],
)
def test_invalid_options_raise(grey, op, options, message):
    with pytest.raises(ValueError, match=message):
        sq.reconstruct(op(grey), op, **options)


def test_unwrapped_matrix_raises():
    with pytest.raises(ValueError, match=r"wrap a matrix .* in Matrix"):
        sq.reconstruct(np.ones(2), np.ones((2, 4)))
