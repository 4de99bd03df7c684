"""Reconstruction of videos and spectral cubes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from skimage import data

import subnyq as sq
from subnyq.priors.base import Prior


@pytest.fixture(scope="module")
def video():
    """A pan of 2 pixels a frame."""
    return np.stack([data.camera()[130:170, 230 + 2 * k :][:, :40] for k in range(6)]).astype(float)


def make_cube(band_count):
    """A colour image, with a smooth spectrum for each of its channels."""
    positions = np.linspace(0, 1, band_count) - np.array([[0.9], [0.5], [0.1]])
    return data.astronaut()[100:196:3, 160:304:3] @ np.exp(-((positions / 0.3) ** 2))


def compute_score(truth, op, **options):
    return sq.psnr(sq.reconstruct(op(truth), op, noise=0, effort="fast", **options).image, truth)


@pytest.mark.parametrize("method", ["adaptive", "cs-nlr"])
def test_matching_across_frames_improves_a_coded_exposure(video, rng, method):
    op = sq.CACTI(rng.random(video.shape) < 0.5)
    separate = compute_score(video, op, method=method, frame_radius=0, rounds=10)
    assert compute_score(video, op, method=method, rounds=10) > separate + 2


def test_mask_units_do_not_matter(video, rng):
    masks = rng.random(video.shape) ** 2
    scores = [compute_score(video, sq.CACTI(gain * masks), rounds=4) for gain in (1, 115)]
    assert scores[0] == pytest.approx(scores[1], abs=0.1)


@pytest.mark.parametrize("is_complex", [False, True])
def test_joint_reconstruction_exceeds_separate_frames(video, rng, is_complex):
    if is_complex:
        video = video * np.exp(1j * np.linspace(0, 1, 40))
        masks = rng.random(video.shape) < 0.2
        masks[:, 18:23, 18:23] = True
        operators = list(map(sq.Fourier, masks))
    else:
        operators = [sq.BlockGaussian((40, 40), 0.15, seed=seed) for seed in range(6)]
    op = sq.FrameSequence(operators)
    y, options = op(video), {"noise": 0, "effort": "fast", "method": "adaptive"}
    separate = [sq.reconstruct(*pair, **options).image for pair in zip(y, operators, strict=True)]
    joint = sq.reconstruct(y, op, **options).image
    assert np.linalg.norm(joint - video) < 0.7 * np.linalg.norm(separate - video)


def test_a_prior_for_still_images_sees_one_frame_at_a_time(video):
    shapes = set()

    class Recorder(Prior):
        def denoiser(self, context):
            shapes.add(context.estimate.shape)
            return np.copy

    compute_score(video, sq.FrameSequence([sq.Spectral((40, 40), 0.2)] * 6), method=Recorder)
    assert shapes == {(40, 40, 1)}


@pytest.mark.parametrize("shape", [(1, 9, 9), (2, 1, 1), (3, 2, 30), (40, 6, 6)])
def test_tiny_and_long_videos_fit_their_measurements(rng, shape):
    op = sq.CACTI(rng.uniform(0.1, 1, shape))
    y = op(rng.random(shape))
    assert_allclose(op(sq.reconstruct(y, op, noise=0, rounds=2).image), y, atol=1e-4)


@pytest.mark.parametrize(("band_count", "dispersion"), [(5, 3), (28, 2), (70, 1)])
def test_subspace_is_the_default_for_cassi_and_exceeds_gap_tv(rng, band_count, dispersion):
    cube = make_cube(band_count)
    op = sq.CASSI(rng.random(cube.shape[:2]) < 0.5, band_count, dispersion=dispersion)
    result = sq.reconstruct(op(cube), op, noise=0, effort="fast")
    assert result.method == "subspace"
    assert_allclose(op(result.image), op(cube), atol=0.05)
    assert sq.psnr(result.image, cube) > compute_score(cube, op, method="gap-tv") + 2


def test_subspace_solves_with_other_operators(rng):
    cube = make_cube(16)
    op = sq.PixelMask(rng.random(cube.shape) < 0.15)
    baseline = compute_score(cube, op, method="linear")
    assert compute_score(cube, op, method="subspace") > baseline + 3


def test_subspace_respects_the_noise_level(rng):
    cube = make_cube(12)
    op = sq.CASSI(rng.random(cube.shape[:2]) < 0.5, 12)
    y = op(cube) + rng.normal(0, 40, op.out_shape)
    scores = [sq.psnr(sq.reconstruct(y, op, noise=level).image, cube) for level in (40, 0)]
    assert scores[0] > scores[1] + 1


def test_gap_tv_follows_the_published_iteration(video, rng):
    from skimage.restoration import denoise_tv_chambolle

    masks = rng.uniform(0.1, 1, video.shape)
    op = sq.CACTI(masks)
    y = op(video)
    x = sq.reconstruct(y, op, method="linear", noise=0).image
    weight, accumulated = 0.1 * np.ptp(x), y.copy()
    for _ in range(4):
        accumulated += y - op(x)
        x = x + masks * (accumulated - op(x)) / (masks**2).sum(axis=0)
        x = denoise_tv_chambolle(x, weight, max_num_iter=5, channel_axis=0)
    x += masks * (y - op(x)) / (masks**2).sum(axis=0)
    actual = sq.reconstruct(y, op, method="gap-tv", noise=0, rounds=4, weight=0.1).image
    assert_allclose(actual, x, atol=0.05)
