"""Priors as plain denoisers, and plain denoisers as priors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import subnyq as sq
from subnyq.priors.alsb import Alsb
from subnyq.priors.cs_nlr import CsNlr
from subnyq.registry.review import REVIEW

DENOISERS = [name for name in REVIEW if name != "mh"]


@pytest.mark.parametrize("method", DENOISERS)
@pytest.mark.parametrize("kind", ["grey", "colour", "complex"])
def test_noise_is_removed(method, kind, grey, colour, rng):
    clean = (colour if kind == "colour" else grey)[3:38, 14:45].astype(np.float32)
    noise = 25 * rng.standard_normal(clean.shape, np.float32)
    if kind == "complex":
        clean, noise = clean * np.complex64(0.6 + 0.8j), noise + 1j * noise[::-1]
    noisy = clean + noise
    denoised = sq.denoise(noisy, 25, method=method)
    assert (denoised.shape, denoised.dtype) == (clean.shape, clean.dtype)
    assert np.linalg.norm(denoised - clean) < 0.65 * np.linalg.norm(noise)
    assert_array_equal(noisy, clean + noise)


@pytest.mark.parametrize("method", DENOISERS)
@pytest.mark.parametrize("sigma", [1e-3, 1e30])
def test_extreme_levels(method, sigma, grey):
    image = grey[20:32, 20:33]
    denoised = sq.denoise(image, sigma, method=method)
    if sigma < 1:
        assert sq.psnr(denoised, image) > 45
    else:
        assert denoised.std() < image.std()


def test_result_is_equivariant_to_gain_and_offset(grey):
    expected = sq.denoise(grey, 10, method="gsrc")
    assert_allclose(
        (sq.denoise(grey / 2048 - 5, 10 / 2048, method="gsrc") + 5) * 2048, expected, atol=0.1
    )


def test_zero_sigma_or_constant_image_is_unchanged(grey):
    assert_array_equal(sq.denoise(grey, 0, method="nnm"), grey)
    assert_array_equal(sq.denoise(np.full((5, 5), 3, np.uint8), 9, method="nnm"), 3)


def test_a_name_a_class_and_an_instance_agree(grey):
    by_name = sq.denoise(grey, 10, method="cs-nlr", members=12)
    assert_array_equal(sq.denoise(grey, 10, method=CsNlr, members=12), by_name)
    assert_array_equal(sq.denoise(grey, 10, method=CsNlr(members=12)), by_name)


def test_dictionary_state_is_not_shared_between_calls(grey):
    prior = Alsb()
    assert_array_equal(sq.denoise(grey, 10, method=prior), sq.denoise(grey, 10, method=prior))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "mh"}, "needs measurements"),
        ({"method": "bm3d"}, "unknown method"),
        ({"sigma": -1}, "sigma must"),
        ({"image": np.full((4, 4), np.nan)}, "image holds NaN"),
        ({"image": np.zeros(9)}, "shape must"),
        ({"rounds": 3}, "unknown setting"),
    ],
)
def test_invalid_input_is_named(arguments, message, grey):
    with pytest.raises(ValueError, match=message):
        sq.denoise(**{"image": grey, "sigma": 5, "method": "nnm"} | arguments)
