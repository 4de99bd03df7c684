import numpy as np
import pytest
from numpy.fft import fft2, fftshift, ifft2, ifftshift
from numpy.testing import assert_allclose

import subnyq as sq

AXES = (-2, -1)


def compute_kspace(images):
    return fftshift(fft2(ifftshift(images, AXES), norm="ortho"), AXES)


def compute_zero_filled(y):
    coils = fftshift(ifft2(ifftshift(y, AXES), norm="ortho"), AXES)
    return np.linalg.norm(coils.reshape(-1, *y.shape[-2:]), axis=0)


def compute_magnitude_psnr(y, op, truth):
    return sq.psnr(np.abs(sq.reconstruct(y, op, effort="fast").image), np.abs(truth))


@pytest.mark.parametrize("shape", [(8, 6), (7, 9)])
def test_forward_is_the_centred_orthonormal_fft(rng, make_maps, shape):
    mask, image, maps = rng.random(shape) < 0.5, rng.standard_normal(shape), make_maps(shape)
    assert_allclose(sq.Fourier(mask)(image), mask * compute_kspace(image), atol=1e-12)
    assert_allclose(
        sq.Fourier(mask, coils=maps)(image), mask * compute_kspace(maps * image), atol=1e-12
    )


@pytest.mark.parametrize("size", [64, 63])
def test_magnitude_and_phase_are_recovered(body, size):
    body = body[:size, :61]
    op = sq.Fourier(sq.make_mask("radial", body.shape, 3))
    actual = sq.reconstruct(op(body), op, effort="fast").image
    assert np.linalg.norm(actual - body) < 0.6 * np.linalg.norm(op.adjoint(op(body)) - body)


def test_units_and_a_constant_phase_change_nothing(body):
    op = sq.Fourier(sq.make_mask("variable-density", body.shape, 3))
    factors = (1, 2000, 1 / 2000, np.exp(2j))
    images = [sq.reconstruct(k * op(body), op, effort="fast").image / k for k in factors]
    assert np.ptp([sq.psnr(np.abs(image), np.abs(body)) for image in images]) < 0.05


def test_a_real_image_needs_only_half_of_kspace(grey):
    mask = np.zeros((64, 64), bool)
    mask[:, :33] = True
    op = sq.Fourier(mask, real=True)
    actual = sq.reconstruct(op(grey), op, effort="fast", noise=0).image
    assert actual.dtype == np.float64
    assert_allclose(actual, grey, atol=0.01)


def test_entries_outside_the_mask_are_ignored(rng):
    op = sq.Fourier(np.eye(4))
    y = rng.standard_normal((4, 4))
    assert_allclose(op.adjoint(y), op.adjoint(y * np.eye(4)))


def test_estimated_maps_match_the_true_ones(body, make_maps):
    maps, mask = make_maps(body.shape), sq.make_mask("cartesian", body.shape, 2)
    y = mask * compute_kspace(maps * body)
    op = sq.Fourier.from_kspace(y)
    assert (op.mask == mask).all()
    agreement = np.abs(np.sum(op.coils.conj() * maps, axis=0))
    assert np.quantile(agreement[body != 0], 0.05) > 0.99
    estimated = compute_magnitude_psnr(y, op, body)
    assert estimated > sq.psnr(compute_zero_filled(y), np.abs(body)) + 8
    assert estimated > 40


def test_anatomy_that_wraps_around_gets_a_second_set_of_maps(body, make_maps):
    coils = make_maps(body.shape, 8) * body
    wrapped = coils[..., 10:54].copy()
    wrapped[..., -10:] += coils[..., :10]
    wrapped[..., :10] += coils[..., 54:]
    mask = np.zeros((64, 44), bool)
    mask[:, ::2] = mask[:, 14:30] = True
    y, truth = mask * compute_kspace(wrapped), np.linalg.norm(wrapped, axis=0)
    op = sq.Fourier.from_kspace(y)
    one_set = sq.Fourier(mask, coils=op.coils)
    assert compute_magnitude_psnr(y, op, truth) > compute_magnitude_psnr(y, one_set, truth) + 3


def test_shapes_that_differ_are_both_named():
    with pytest.raises(ValueError, match=r"\(48, 64\).*\(64, 48\).*\(height, width\)"):
        sq.reconstruct(np.ones((48, 64)), sq.Fourier(np.ones((64, 48))))


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda y: ifftshift(y, AXES), "apply fftshift"),
        (lambda y: y.transpose(1, 2, 0), "coil axis first"),
        (lambda y: y * (np.arange(64) % 2 == 0), "fully sampled centre"),
        (lambda y: np.roll(y, 20, -1), r"offset of \(0, 20\)"),
        (lambda y: y * (-1) ** np.indices((64, 64)).sum(axis=0), "apply ifftshift"),
        (np.zeros_like, "all zero"),
    ],
)
def test_unusable_kspace_is_explained(body, make_maps, corrupt, message):
    with pytest.raises(ValueError, match=message):
        sq.Fourier.from_kspace(corrupt(compute_kspace(make_maps(body.shape) * body)))


def test_a_density_is_not_a_mask():
    with pytest.raises(ValueError, match="zero and one other value"):
        sq.Fourier([[0.5, 1], [0, 1]])


def test_row_mask_and_rounding_error(body):
    rows = sq.make_mask("cartesian", body.shape, 2).T
    assert (sq.Fourier.from_kspace(compute_kspace(body), mask=rows[:, :1]).mask == rows).all()
    y = fft2(ifft2(np.complex64(compute_kspace(body) * rows)))
    assert (sq.Fourier.from_kspace(y).mask == rows).all()
