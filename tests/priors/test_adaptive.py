"""The default method, as users call it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from skimage import data, transform

import subnyq as sq
from subnyq.patches import tiles
from subnyq.priors import adaptive


def measure_and_reconstruct(image, op, **options):
    return sq.reconstruct(op(image), op, **options).image


def compute_dense_linear_estimate(image, op):
    """The linear estimate from dense matrices: least squared gradient, given the measurements."""
    matrix = np.array([op(unit.reshape(op.shape)) for unit in np.eye(image.size)]).T
    steps = np.diff(np.eye(len(image)), axis=0)
    laplacian, identity = steps.T @ steps, np.eye(len(image))
    gain = np.linalg.solve(
        np.kron(laplacian, identity) + np.kron(identity, laplacian + 1e-6 * identity), matrix.T
    )
    return (gain @ np.linalg.solve(matrix @ gain, op(image))).reshape(image.shape)


@pytest.mark.parametrize("operator_class", [sq.BlockGaussian, sq.Spectral])
@pytest.mark.parametrize("effort", ["fast", "balanced", "best"])
def test_result_fits_the_measurements_and_exceeds_the_linear_estimate(grey, operator_class, effort):
    image = grey[8:48, 12:52]
    op = operator_class(image.shape, 0.3)
    actual = measure_and_reconstruct(image, op, effort=effort, noise=0)
    assert_allclose(op(actual), op(image), atol=0.01)
    assert sq.psnr(actual, image) > sq.psnr(compute_dense_linear_estimate(image, op), image) + 1


@pytest.mark.parametrize(("factor", "offset"), [(2000, 0), (1 / 2000, 0), (1e-30, 0), (1, 1e4)])
def test_units_and_offset_do_not_matter(grey, factor, offset):
    op = sq.Spectral(grey.shape, 0.2)
    rescaled = (measure_and_reconstruct(factor * grey + offset, op) - offset) / factor
    assert sq.psnr(rescaled, grey) == pytest.approx(
        sq.psnr(measure_and_reconstruct(grey, op), grey), abs=0.05
    )


def test_dtype_does_not_matter(grey):
    op, image = sq.Spectral(grey.shape, 0.2), grey.round()
    actual = [
        measure_and_reconstruct(image.astype(dtype), op)
        for dtype in (np.uint8, np.float32, np.float64)
    ]
    assert [item.dtype for item in actual] == [np.float64, np.float32, np.float64]
    assert np.ptp([sq.psnr(item, image) for item in actual]) < 0.05


def test_threads_and_global_random_state_have_no_effect(colour, monkeypatch):
    before, actual = np.random.get_state(), []  # noqa: NPY002
    for count in ("1", "4"):
        monkeypatch.setenv("NUMBA_NUM_THREADS", count)
        actual.append(
            measure_and_reconstruct(colour, sq.BlockGaussian(colour.shape, 0.2), effort="fast")
        )
    assert np.array_equal(*actual)
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002


@pytest.mark.parametrize("operator_class", [sq.BlockGaussian, sq.Spectral])
def test_tiles_leave_no_seams(monkeypatch, operator_class):
    image = data.camera()[100:220, 200:320]
    op = operator_class(image.shape, 0.2)
    default = measure_and_reconstruct(image, op, noise=0, rounds=2)
    monkeypatch.setattr(tiles, "_TILE_SIZE", 24)
    difference = np.abs(measure_and_reconstruct(image, op, noise=0, rounds=2) - default)
    assert 0 < difference.max() < 1  # sums are taken in another order


def test_colour_is_better_jointly(colour):
    op, grayscale_op = (sq.BlockGaussian(shape, 0.15) for shape in (colour.shape, colour.shape[:2]))
    separate = np.dstack(
        [measure_and_reconstruct(colour[..., channel], grayscale_op) for channel in range(3)]
    )
    assert sq.psnr(measure_and_reconstruct(colour, op), colour) > sq.psnr(separate, colour) + 1.5


def test_colour_bars_keep_their_colours():
    bars = np.tile(255.0 * np.eye(3)[np.arange(64) // 22], (64, 1, 1))
    assert np.abs(measure_and_reconstruct(bars, sq.Spectral(bars.shape, 0.3)) - bars).mean() < 3


@pytest.mark.parametrize("operator_class", [sq.BlockGaussian, sq.Spectral])
def test_a_phantom_is_recovered_almost_exactly(operator_class):
    phantom = 255 * transform.resize(data.shepp_logan_phantom(), (128, 128), order=0)
    assert (
        sq.psnr(measure_and_reconstruct(phantom, operator_class(phantom.shape, 0.25)), phantom) > 45
    )


@pytest.mark.parametrize("operator_class", [sq.BlockGaussian, sq.Spectral])
def test_a_bright_spot_barely_affects_other_pixels(operator_class):
    image = transform.downscale_local_mean(data.camera(), 4)
    spotted, rest = image.copy(), np.ones(image.shape, bool)
    spotted[40:42, 90:92], rest[34:48, 84:98] = 25500, False
    op = operator_class(image.shape, 0.25)
    without_spot, with_spot = (
        sq.psnr(measure_and_reconstruct(item, op)[rest], image[rest]) for item in (image, spotted)
    )
    assert with_spot > without_spot - 3


def make_star_field(rng, count):
    sky = np.zeros((64, 64))
    sky.flat[rng.choice(sky.size, count, replace=False)] = rng.uniform(100, 255, count)
    return sky


@pytest.mark.parametrize("operator_class", [sq.BlockGaussian, sq.Spectral])
def test_points_on_black_are_recovered(operator_class, rng):
    sky = make_star_field(rng, 12)
    assert sq.psnr(measure_and_reconstruct(sky, operator_class(sky.shape, 0.25)), sky) > 45


def test_bounds_hold_and_help(rng):
    sky = make_star_field(rng, 50)
    op = sq.Spectral(sky.shape, 0.1)
    bounded = measure_and_reconstruct(sky, op, bounds=(0, None))
    assert bounded.min() >= 0
    assert sq.psnr(bounded, sky) > sq.psnr(measure_and_reconstruct(sky, op).clip(0), sky) + 10


@pytest.mark.parametrize("level", [0, 77.7, -3e8])
@pytest.mark.parametrize("operator_class", [sq.BlockGaussian, sq.Spectral])
def test_a_flat_image_stays_flat(operator_class, level):
    flat = np.full((33, 34), float(level))
    assert_allclose(measure_and_reconstruct(flat, operator_class(flat.shape, 0.1)), flat, rtol=1e-6)


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (1, 200), (150, 2, 3), (20, 20), (33, 34, 1)])
@pytest.mark.parametrize("operator_class", [sq.BlockGaussian, sq.Spectral])
def test_tiny_and_thin_images(operator_class, shape):
    ramp = 50 + 100 * np.indices(shape)[:2].sum(axis=0) / sum(shape[:2])
    actual = measure_and_reconstruct(ramp, operator_class(shape, 0.5))
    assert actual.shape == shape
    assert np.abs(actual - ramp).mean() < 5 + 50 / ramp.size


def test_quality_rises_with_the_rate_to_exact(grey):
    rates = (0.01, 0.05, 0.2, 0.5, 0.9, 1)
    scores = [
        sq.psnr(measure_and_reconstruct(grey, sq.Spectral(grey.shape, rate)), grey)
        for rate in rates
    ]
    assert (np.diff(scores) > 2).all()
    assert scores[-1] > 90


def test_a_given_noise_is_respected(grey, rng):
    op = sq.BlockGaussian(grey.shape, 0.4)
    y = op(grey) + rng.normal(0, 15, op.out_shape)
    with_noise, without_noise = (sq.reconstruct(y, op, noise=noise).image for noise in (15, 0))
    assert 5 < np.std(op(with_noise) - y) < 18
    assert sq.psnr(with_noise, grey) > sq.psnr(without_noise, grey) + 1


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_the_quantized_filters_of_large_images_lose_little(monkeypatch, rate):
    images = [data.camera()[100:196, 200:296], data.astronaut()[60:156, 160:256]]

    def reconstruct_all():
        return [
            measure_and_reconstruct(image, sq.Spectral(image.shape, rate), noise=0)
            for image in images
        ]

    default = reconstruct_all()
    monkeypatch.setattr(adaptive, "_MAX_FILTER_BYTES", 0)
    for image, exact, quantized in zip(images, default, reconstruct_all(), strict=True):
        assert not np.array_equal(quantized, exact)
        assert sq.psnr(quantized, image) > sq.psnr(exact, image) - 0.15


def test_settings_are_reported_replaced_and_checked(grey):
    op = sq.Spectral(grey.shape, 0.2)
    first = sq.reconstruct(op(grey), op, rounds=3, patch=5)
    assert (first.settings["rounds"], first.settings["patch"]) == (3, 5)
    assert np.array_equal(measure_and_reconstruct(grey, op, **first.settings), first.image)
    with pytest.raises(ValueError, match=r"unknown setting 'pach'.*patch"):
        measure_and_reconstruct(grey, op, pach=5)
    with pytest.raises(ValueError, match="patch must be an integer"):
        measure_and_reconstruct(grey, op, patch=0)


def test_as_a_denoiser_it_exceeds_nonlocal_means(grey, rng):
    from skimage.restoration import denoise_nl_means

    noisy = grey + rng.normal(0, 20, grey.shape)
    baseline = max(sq.psnr(denoise_nl_means(noisy, 5, h=h, sigma=20), grey) for h in (8, 12, 16))
    assert sq.psnr(sq.denoise(noisy, 20), grey) > baseline + 0.3
