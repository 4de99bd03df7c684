from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from skimage import data, transform

import subnyq as sq
from subnyq.hybrid.networks import read_weights
from subnyq.weights import Weights


def reconstruct_image(image, op, method="hybrid", **options):
    return sq.reconstruct(op(image), op, method=method, **options).image


@pytest.fixture
def photograph():
    return transform.downscale_local_mean(data.camera()[40:328, 120:408], 3)


@pytest.mark.parametrize("operator_class", [sq.BlockGaussian, sq.Spectral, sq.Hadamard])
def test_result_fits_the_measurements_and_beats_adaptive(photograph, operator_class):
    op = operator_class(photograph.shape, 0.15)
    actual = reconstruct_image(photograph, op)
    assert_allclose(op(actual), op(photograph), atol=1e-5 * np.abs(op(photograph)).max())
    baseline = reconstruct_image(photograph, op, "adaptive")
    assert sq.psnr(actual, photograph) > sq.psnr(baseline, photograph) + 0.1


@pytest.mark.parametrize("operator_class", [sq.BlockGaussian, sq.Spectral])
def test_repeating_structure_is_above_adaptive(operator_class):
    image = data.brick()[:256:2, :256:2].astype(float)
    op = operator_class(image.shape, 0.1)
    hybrid, baseline = (reconstruct_image(image, op, m, noise=0) for m in ("hybrid", "adaptive"))
    assert sq.psnr(hybrid, image) > sq.psnr(baseline, image) + 0.1


def test_colour_of_an_odd_size(colour):
    image = colour[:61, :50]
    op = sq.Spectral(image.shape, 0.1)
    assert sq.psnr(reconstruct_image(image, op), image) > sq.psnr(
        reconstruct_image(image, op, "adaptive"), image
    )


def test_a_complex_image_keeps_its_phase(photograph):
    image = photograph * np.exp(1j * np.linspace(0, 4, len(photograph)))
    op = sq.Fourier(sq.make_mask("radial", image.shape, 4))
    hybrid, baseline = (
        np.abs(reconstruct_image(image, op, name) - image) for name in ("hybrid", "adaptive")
    )
    assert np.linalg.norm(hybrid) < np.linalg.norm(baseline)


def test_noisy_measurements_are_fitted_to_within_their_noise(photograph, rng):
    op = sq.BlockGaussian(photograph.shape, 0.3)
    y = op(photograph) + rng.normal(0, 10, op.out_shape)
    hybrid, baseline = (sq.reconstruct(y, op, method=name).image for name in ("hybrid", "adaptive"))
    assert 3 < np.std(op(hybrid) - y) < 11
    assert sq.psnr(hybrid, photograph) > sq.psnr(baseline, photograph)


def test_units_and_offset_do_not_matter(grey):
    op = sq.Spectral(grey.shape, 0.2)
    rescaled = (reconstruct_image(grey / 2000 + 3, op, effort="fast") - 3) * 2000
    expected = reconstruct_image(grey, op, effort="fast")
    assert sq.psnr(rescaled, grey) == pytest.approx(sq.psnr(expected, grey), abs=0.05)


@pytest.mark.parametrize("shape", [(1, 1), (2, 40), (9, 7, 5)])
@pytest.mark.parametrize("slope", [0, 1])
def test_flat_and_tiny_images(shape, slope):
    image = 50.0 + slope * np.indices(shape).sum(axis=0)
    assert (
        np.abs(reconstruct_image(image, sq.Spectral(shape, 0.5), effort="fast") - image).mean()
        < 0.5
    )


def test_a_phantom_comes_back_almost_exactly():
    phantom = 255 * transform.resize(data.shepp_logan_phantom(), (128, 128), order=0)
    assert sq.psnr(reconstruct_image(phantom, sq.BlockGaussian(phantom.shape, 0.25)), phantom) > 45


@pytest.mark.parametrize("default_dtype", [torch.float32, torch.float64])
def test_torch_matches_onnx_runtime_and_keeps_its_state(grey, default_dtype):
    op, weights = sq.Spectral(grey.shape, 0.2), replace(read_weights(None))
    state = torch.get_rng_state()
    torch.set_default_dtype(default_dtype)
    try:
        actual = reconstruct_image(grey, op, effort="fast", weights=weights, device="cpu:0")
    finally:
        torch.set_default_dtype(torch.float32)
    assert sq.psnr(actual, reconstruct_image(grey, op, effort="fast")) > 45
    assert torch.equal(torch.get_rng_state(), state)


def test_runs_are_deterministic(grey):
    op = sq.Spectral(grey.shape, 0.2)
    assert np.array_equal(*(reconstruct_image(grey, op, effort="fast") for _ in range(2)))


def test_as_a_denoiser_it_beats_adaptive(photograph, rng):
    noisy = photograph + rng.normal(0, 15, photograph.shape)
    hybrid, baseline = (sq.denoise(noisy, 15, method=name) for name in ("hybrid", "adaptive"))
    assert sq.psnr(hybrid, photograph) > sq.psnr(baseline, photograph) + 0.3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"device": "abacus"}, "cannot use device 'abacus'"),
        ({"weights": "missing.safetensors"}, "no weights file"),
        ({"weights": Weights("r2cs", {}, {}, {})}, "do not fit"),
        ({"stages": 99}, "stages must be"),
        ({"view": 1}, "unknown setting 'view'.*views"),
    ],
)
def test_invalid_settings_are_named(grey, options, cause):
    with pytest.raises(ValueError, match=cause):
        reconstruct_image(grey, sq.Spectral(grey.shape, 0.2), **options)
