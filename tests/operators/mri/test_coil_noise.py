"""Whitening and coil compression."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import subnyq as sq
from subnyq.operators.mri.coil_noise import estimate_scan_covariance
from subnyq.operators.mri.virtual_coils import VirtualCoils

MASK = sq.make_mask("cartesian", (64, 64), 2)
MIXING = np.diag([1, 6, 1, 1, 6, 1]) @ (np.eye(6) + 0.4j * np.eye(6, k=1))


def make_noise(rng, mixing):
    return np.tensordot(mixing, rng.standard_normal((len(mixing), 64, 64, 2)) @ [1, 1j], 1) * MASK


def test_data_step_minimises_the_whitened_residual(rng, make_maps):
    covariance, mask = MIXING @ MIXING.conj().T, rng.random((5, 4)) < 0.5
    op = sq.Fourier(mask, coils=make_maps((5, 4)), noise_covariance=7 * covariance)
    matrix = np.array([op(unit.reshape(5, 4)).ravel() for unit in np.eye(20)]).T
    weights = np.kron(np.linalg.inv(covariance / covariance.diagonal().mean()), np.eye(20))
    y = op.check_measurements(np.complex64(rng.standard_normal(op.out_shape)))
    left = matrix.conj().T @ weights
    expected = np.linalg.solve(left @ matrix + 5 * np.eye(20), left @ y.ravel())
    step = op.data_step(y)
    for _ in range(20):
        actual = step(np.zeros((5, 4), np.complex64), 5)
    assert_allclose(actual.ravel(), expected, atol=1e-4)


def test_noisy_channels_are_whitened_by_default(rng, body, make_maps):
    y = sq.Fourier(MASK, coils=make_maps(body.shape))(body) + make_noise(rng, 3 * MIXING)
    results = [
        sq.reconstruct(y, sq.Fourier.from_kspace(y, noise_covariance=covariance), effort="fast")
        for covariance in (None, MIXING @ MIXING.conj().T, np.eye(6))
    ]
    default, true, unwhitened = (sq.psnr(abs(result.image), abs(body)) for result in results)
    assert default > max(true - 0.5, unwhitened + 2)
    assert results[0].noise == pytest.approx(3 * np.linalg.norm(MIXING) / 6**0.5, rel=0.15)


def test_sharp_edges_are_not_mistaken_for_noise(make_maps):
    phantom = np.hypot(*np.mgrid[-1:1:64j, -1:1:64j]) < 0.8
    y = sq.Fourier(MASK, coils=make_maps((64, 64)))(phantom)
    assert sq.Fourier.from_kspace(y).noise_covariance is None


def test_dead_and_duplicated_channels(rng, body, make_maps):
    y = sq.Fourier(MASK, coils=make_maps(body.shape))(body) + make_noise(rng, 3 * np.eye(6))
    y = np.concatenate([y, 0 * y[:1], y[:1]])
    op = sq.Fourier.from_kspace(y)
    image = sq.reconstruct(y, op, effort="fast").image
    expected = np.linalg.norm(make_maps(body.shape)[[0, 1, 2, 3, 4, 5, 0]] * body, axis=0)
    assert sq.psnr(abs(image), expected, peak=255) > 33


def test_compression_discards_only_redundant_coils(rng, make_maps):
    maps = make_maps((32, 32), 32)
    coils = VirtualCoils.fit(maps, None)
    assert len(coils.matrix) <= 12
    assert np.linalg.norm(coils.expand(coils.compress(maps)) - maps) < 0.05 * np.linalg.norm(maps)
    assert len(VirtualCoils.fit(rng.standard_normal((16, 500)), None).matrix) == 16


@pytest.mark.parametrize("covariance", [np.eye(3), -np.eye(2), [[1, 1], [0, 1]], np.zeros((2, 2))])
def test_invalid_covariance_is_rejected(covariance):
    with pytest.raises(ValueError, match="noise_covariance"):
        sq.Fourier(np.ones((4, 4)), coils=np.ones((2, 4, 4)), noise_covariance=covariance)


def test_sampling_error_of_a_short_noise_scan_is_shrunk(rng):
    noise = rng.standard_normal((8, 128, 2)) @ [1, 1j]
    assert np.linalg.cond(estimate_scan_covariance(noise)) < 1.3 < 2 < np.linalg.cond(np.cov(noise))
