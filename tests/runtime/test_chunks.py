"""Processing large arrays in chunks changes no result."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import subnyq as sq
from subnyq._runtime import chunks
from subnyq.priors import nonlocal_base
from subnyq.solvers import problem


def force_chunking(monkeypatch):
    monkeypatch.setattr(chunks, "_MAX_UNSPLIT_SIZE", 0)
    monkeypatch.setattr(chunks, "_CHUNK_SIZE", 300)
    monkeypatch.setattr(nonlocal_base, "_TILES_AT_ONCE", 1)
    monkeypatch.setattr(problem, "_MAX_CACHED_VALUES", 0)


def make_smooth_image(shape, rng):
    return rng.standard_normal(shape).cumsum(axis=0).cumsum(axis=1)


@pytest.mark.parametrize("rate", [0.02, 0.2])  # a corner of the spectrum, and all of it
@pytest.mark.parametrize("shape", [(64, 128), (50, 216, 3), (256, 7), (1, 90), (41, 35, 2)])
@pytest.mark.parametrize("operator_class", [sq.Spectral, sq.Hadamard])
def test_chunking_preserves_operator_outputs(monkeypatch, rng, operator_class, shape, rate):
    image, guess = make_smooth_image(shape, rng), make_smooth_image(shape, rng)

    def compute_outputs():
        op = operator_class(shape, rate)
        y = op(image)
        # Reshaping a non-contiguous image copies it, which must not lose the update.
        return y, op.adjoint(y), op.data_step(y)(guess.copy(order="F"), 50.0)

    unchunked = compute_outputs()
    force_chunking(monkeypatch)
    for actual, expected in zip(compute_outputs(), unchunked, strict=True):
        assert_allclose(actual, expected, atol=1e-6 * np.abs(expected).max())


@pytest.mark.parametrize(
    "make_operator",
    [
        lambda: sq.BlockGaussian((70, 50, 3), 0.2),
        lambda: sq.Spectral((70, 50), 0.2),
        lambda: sq.Fourier(np.random.default_rng(0).random((70, 50)) < 0.4),
    ],
)
def test_admm_is_independent_of_chunking_and_thread_count(monkeypatch, rng, make_operator):
    op = make_operator()
    y = op(make_smooth_image(op.shape, rng))

    def reconstruct():
        return sq.reconstruct(
            y, make_operator(), method=lambda x, sigma: 0.9 * x, momentum=0.3, rounds=4
        )

    unchunked = reconstruct()
    force_chunking(monkeypatch)
    chunked = []
    for threads in ("1", "3"):
        monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
        chunked.append(reconstruct())
    assert np.array_equal(chunked[0].image, chunked[1].image)
    assert_allclose(chunked[0].image, unchunked.image, atol=1e-4 * np.abs(unchunked.image).max())
    assert_allclose(chunked[0].residuals, unchunked.residuals, rtol=1e-4)


def test_chunking_preserves_the_default_method(monkeypatch, colour):
    op = sq.BlockGaussian(colour.shape, 0.2)
    unchunked = sq.reconstruct(op(colour), op, rounds=2).image
    force_chunking(monkeypatch)
    assert sq.psnr(sq.reconstruct(op(colour), op, rounds=2).image, unchunked) > 60


def test_initial_estimate_is_recomputed_after_eviction(monkeypatch, grey):
    force_chunking(monkeypatch)
    op = sq.Spectral(grey.shape, 0.2)
    instance = problem.Problem(op(grey), op, noise=5.0)
    evicted = instance.take_initial_estimate()
    assert instance.initial_estimate is not evicted
    assert_allclose(instance.initial_estimate, evicted, atol=1e-4)
