import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import subnyq as sq
from subnyq.operators.mri.nufft import ToeplitzNormal, estimate_sample_areas


def make_dense_matrix(trajectory, shape):
    positions = np.indices(shape).reshape(2, -1).T - np.array(shape) // 2
    return np.exp(-2j * np.pi * trajectory @ positions.T) / len(positions) ** 0.5


def make_grid(shape):
    return np.moveaxis(np.indices(shape), 0, -1) / shape - np.array(shape) // 2 / shape


@pytest.mark.parametrize("shape", [(8, 6), (7, 9)])
def test_forward_matches_the_definition_and_fourier(rng, make_maps, shape):
    image, maps = rng.standard_normal(shape), make_maps(shape, 5)
    trajectory = rng.uniform(-0.5, 0.5, (4, 3, 2))
    expected = np.inner((maps * image).reshape(5, -1), make_dense_matrix(trajectory, shape))
    for form in (trajectory, trajectory @ [1, 1j]):
        assert_allclose(sq.NonCartesian(form, shape, coils=maps)(image), expected, atol=1e-8)
    on_grid = sq.NonCartesian(make_grid(shape), shape)(image)
    assert_allclose(on_grid, sq.Fourier(np.ones(shape))(image), atol=1e-8)


def test_toeplitz_normal_matches_the_dense_matrix(rng):
    trajectory, weights = rng.uniform(-0.5, 0.5, (50, 2)), rng.random(50)
    matrix, image = make_dense_matrix(trajectory, (13, 6)), np.complex64(rng.random((13, 6)))
    expected = matrix.conj().T @ (weights * (matrix @ image.ravel()))
    assert_allclose(
        ToeplitzNormal(trajectory, weights, (13, 6))(image).ravel(), expected, atol=1e-4
    )


def test_sample_areas_follow_the_geometry():
    assert_allclose(estimate_sample_areas(make_grid((8, 6)).reshape(-1, 2), (8, 6)), 1, atol=1e-3)
    radial = sq.make_trajectory("radial", (64, 64), 1)
    radii = 64 * np.hypot(*radial.reshape(-1, 2).T)
    areas, is_inside = estimate_sample_areas(radial.reshape(-1, 2), (64, 64)), abs(radii - 16) < 12
    assert_allclose(areas[is_inside], (0.5 * np.pi * radii / len(radial))[is_inside], rtol=0.07)


@pytest.mark.parametrize("kind", ["radial", "spiral"])
def test_maps_and_image_from_undersampled_data(body, make_maps, kind):
    trajectory, maps = sq.make_trajectory(kind, body.shape, 3), make_maps(body.shape)
    y = sq.NonCartesian(trajectory, body.shape, coils=maps)(body)
    op = sq.NonCartesian.from_kspace(y, trajectory, body.shape)
    assert np.quantile(abs(np.vecdot(op.coils, maps, axis=0))[body != 0], 0.05) > 0.99
    image = sq.reconstruct(y, op, effort="fast").image
    assert sq.psnr(abs(image), abs(body), peak=255) > 30
    assert np.linalg.norm(op(image) - y) < 0.03 * np.linalg.norm(y)


def test_invalid_arguments_are_explained():
    trajectory = sq.make_trajectory("radial", (16, 16), 2)
    with pytest.raises(ValueError, match="expected cycles per pixel"):
        sq.NonCartesian(16 * trajectory, (16, 16))
    with pytest.raises(ValueError, match=r"expected \(\.\.\., 2\)"):
        sq.NonCartesian(trajectory.T, (16, 16))
    with pytest.raises(ValueError, match="coil axis first"):
        sq.NonCartesian.from_kspace(np.ones((*trajectory.shape[:-1], 4)), trajectory, (16, 16))


def test_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "finufft", None)
    with pytest.raises(ModuleNotFoundError, match=r"subnyq\[mri\]"):
        sq.NonCartesian(np.zeros((3, 2)), (4, 4))(np.ones((4, 4)))
