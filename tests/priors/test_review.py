"""What must hold for every method of the review."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import aslinearoperator
from skimage import data

import subnyq as sq
from subnyq.registry.review import REVIEW

every_method = pytest.mark.parametrize("method", REVIEW)


@cache
def make_case(name):
    """Return an image, its operator, and the error of the linear estimate."""
    rng = np.random.default_rng(0)
    grey = data.camera()[60:124, 170:236].reshape(32, 2, 33, 2).mean(axis=(1, 3))
    colour = data.coffee()[230:294, 300:364].reshape(32, 2, 32, 2, 3).mean(axis=(1, 3))
    complex_image = grey * np.exp(1j * np.linspace(0, 2, 33))
    image, op = {
        "blocks": lambda: (grey, sq.BlockGaussian(grey.shape, 0.4, block=16)),
        "colour": lambda: (colour, sq.BlockGaussian(colour.shape, 0.3, block=16)),
        "spectral": lambda: (grey, sq.Spectral(grey.shape, 0.5)),
        "complex": lambda: (
            complex_image,
            sq.Fourier(sq.make_mask("variable-density", grey.shape, 2)),
        ),
        "matrix-free": lambda: (
            grey,
            sq.Matrix(grey.shape, aslinearoperator(rng.standard_normal((400, grey.size)))),
        ),
    }[name]()
    linear = sq.reconstruct(op(image), op, method="linear", noise=0).image
    return image, op, np.linalg.norm(linear - image)


def measure_gain_db(name, method, **options):
    image, op, linear_error = make_case(name)
    result = sq.reconstruct(op(image), op, method=method, noise=0, **options)
    assert (result.image.shape, result.image.dtype) == (image.shape, image.dtype)
    return 20 * np.log10(linear_error / np.linalg.norm(result.image - image))


@pytest.mark.parametrize(
    ("name", "method"),
    [
        (name, method)
        for name in ("blocks", "colour", "spectral", "complex")
        for method in REVIEW
        if method != "mh" or name in ("blocks", "colour")
    ],
)
def test_method_exceeds_the_linear_estimate(name, method):
    assert measure_gain_db(name, method) > 1


@pytest.mark.parametrize("method", ["tv", "cs-nlr"])
def test_matrix_free_operator(method):
    assert measure_gain_db("matrix-free", method, effort="fast") > 1


@every_method
@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (2, 3, 3), (13, 5, 2), (6, 7, 5)])
def test_tiny_images_fit_their_measurements(method, shape, rng):
    op = sq.BlockGaussian(shape, 0.6, block=8)
    y = op(rng.random(shape))
    assert_allclose(op(sq.reconstruct(y, op, method=method, noise=0, rounds=2).image), y, atol=1e-4)


@every_method
def test_result_is_bounded_on_sparse_images_and_exact_on_constant_ones(method):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        op = sq.BlockGaussian((32, 32), [0.002, 0.1, 1.0][seed % 3], block=8, seed=seed)
        sparse_image = rng.random(op.shape) < [0.002, 0.5][seed % 2]
        result = sq.reconstruct(op(1e6 * sparse_image), op, method=method, noise=0, rounds=1)
        assert np.abs(result.image).max() < 1e7
    constant = np.full(op.shape, 7.0)
    assert_allclose(
        sq.reconstruct(op(constant), op, method=method, rounds=1).image, constant, rtol=1e-5
    )


@every_method
def test_results_repeat_on_any_number_of_threads_and_from_their_settings(method, grey, monkeypatch):
    op = sq.BlockGaussian((64, 24), 0.3, block=16)
    y = op(grey[:, 20:44])
    monkeypatch.setattr("subnyq._runtime.threads.get_thread_count", lambda: 1)
    first = sq.reconstruct(y, op, method=method, noise=0, rounds=3)
    monkeypatch.setattr("subnyq._runtime.threads.get_thread_count", lambda: 4)
    second = sq.reconstruct(y, op, method=method, noise=0, **first.settings)
    assert_array_equal(second.image, first.image)


@pytest.mark.parametrize("method", ["cs-nlr", "hsse", "alsb", "mh"])
def test_known_noise_is_used(method, rng):
    image, op, _ = make_case("blocks")
    y = op(image) + 15 * rng.standard_normal(op.out_shape)
    known, ignored = (sq.reconstruct(y, op, method=method, noise=s, effort="fast") for s in (15, 0))
    assert sq.psnr(known.image, image) > sq.psnr(ignored.image, image) + 0.3


def test_tensor_exploits_channel_correlation():
    spectra = np.exp(-(((np.linspace(0, 1, 31) - np.array([[0.8], [0.5], [0.2]])) / 0.2) ** 2))
    cube = make_case("colour")[0][:16, :24] @ spectra / 1.3
    op = sq.BlockGaussian(cube.shape, 0.1, block=16)
    tensor, tv = (sq.reconstruct(op(cube), op, method=m, noise=0).image for m in ("tensor", "tv"))
    assert sq.psnr(tensor, cube) > sq.psnr(tv, cube) + 6


@pytest.mark.parametrize(
    ("method", "setting", "value"),
    [
        ("cs-nlr", "weight", 0),
        ("cs-nlr", "members", 1),
        ("gsc-ncr", "p", 1),
        ("tnnm", "rank", 0),
        ("rrc", "width", -1),
        ("hsse", "coupling", float("nan")),
        ("hsse", "patch", 7),
        ("hsse", "mixture", 3),
        ("spl", "wavelet", "nope"),
        ("dl-cs", "sparsity", 0),
        ("csr", "clusters", 0),
        ("mh", "reach", 99),
        ("tv", "weight", -1),
        ("tv", "patch", 4),
    ],
)
def test_invalid_setting_is_named(method, setting, value):
    with pytest.raises(ValueError, match=rf"^{setting} must|unknown .*{setting}"):
        measure_gain_db("blocks", method, **{setting: value})
