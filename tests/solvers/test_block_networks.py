import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import subnyq as sq
from subnyq.nn import devices
from subnyq.nn.block_torch import load_block_network


def reconstruct_image(image, method="r2cs", rate=0.1, **options):
    op = sq.LearnedBlock(image.shape, rate, model=method.removesuffix("-gd"))
    return sq.reconstruct(op(image), op, method=method, **options)


def compute_gain(image, model, rate=0.1):
    """Over the least-norm image, in dB."""
    op = sq.LearnedBlock(image.shape, rate, model=model)
    baseline = op.adjoint(op(image - image.mean())) + image.mean()
    return sq.psnr(reconstruct_image(image, model, rate).image, image) - sq.psnr(baseline, image)


@pytest.mark.parametrize(
    ("model", "rate"),
    [
        *(("r2cs", rate) for rate in (0.02, 0.05, 0.1, 0.2, 0.3)),
        *((model, 0.1) for model in ("rcs", "r2cs-lstm", "random-rcs")),
    ],
)
def test_shipped_colour_weights_beat_the_adjoint(model, rate, colour):
    assert compute_gain(colour, model, rate) > 1.5


@pytest.mark.parametrize("model", ["r2cs", "csnet"])
def test_shipped_grey_weights_beat_the_adjoint(model, grey):
    assert compute_gain(grey, model) > 1


@pytest.mark.parametrize("shape", [(1, 1), (5, 3, 3), (20, 20, 1), (33, 34, 3), (17, 9, 2)])
@pytest.mark.parametrize("method", ["r2cs", "csnet"])
def test_any_size_returns_without_border_artifacts(shape, method):
    rows, columns = np.indices(shape)[:2]
    ramp = 150.0 + rows - columns
    assert_allclose(reconstruct_image(ramp, method).image, ramp, atol=4)


def test_bars_keep_their_colours():
    bars = np.tile(255 * np.eye(3).repeat([21, 22, 21], axis=0), (64, 1, 1))
    centers = reconstruct_image(bars, rate=0.3).image[:, [10, 32, 54]].mean(axis=0)
    assert_allclose(centers, 255 * np.eye(3), atol=5)


@pytest.mark.parametrize("method", ["r2cs", "r2cs-lstm", "rcs-gd"])
@pytest.mark.parametrize("level", [0.0, 200.0])
def test_a_flat_image_stays_flat(method, level):
    assert_allclose(reconstruct_image(np.full((9, 16, 3), level), method).image, level, atol=1e-3)


@pytest.mark.parametrize(("factor", "offset"), [(2000, 0), (1 / 2000, 0), (1, 5000)])
def test_units_do_not_matter(factor, offset, colour):
    changed = reconstruct_image(factor * colour + offset).image
    assert_allclose((changed - offset) / factor, reconstruct_image(colour).image, atol=0.05)


def test_a_known_noise_level_helps(colour, rng):
    op = sq.LearnedBlock(colour.shape, 0.1)
    y = op(colour) + rng.normal(0, 20, op.out_shape)
    known, unknown = (sq.reconstruct(y, op, method="r2cs", noise=s).image for s in (20, 0))
    assert sq.psnr(known, colour) > sq.psnr(unknown, colour) + 0.05


@pytest.mark.parametrize("method", ["r2cs", "r2cs-lstm"])
def test_on_step_gives_the_estimate_of_each_recurrent_step(method, colour):
    steps = []
    result = reconstruct_image(colour, method, on_step=steps.append)
    assert [(step.done, step.total) for step in steps] == [(n, 20) for n in range(1, 21)]
    assert_array_equal(steps[-1].image, result.image)
    assert sq.psnr(steps[0].image, colour) < sq.psnr(result.image, colour) - 1


def test_refitting_brings_the_image_to_its_measurements(colour):
    op = sq.LearnedBlock(colour.shape, 0.1)
    baseline, refitted = (
        reconstruct_image(colour, refit=refit).image - colour for refit in (False, True)
    )
    assert np.linalg.norm(op(refitted)) < 0.06 * np.linalg.norm(op(baseline))
    assert np.linalg.norm(refitted) < np.linalg.norm(baseline)


def test_unstated_noise_is_not_amplified_in_partial_blocks(colour, rng):
    image = colour[:33, :34]
    op = sq.LearnedBlock(image.shape, 0.3)
    y = op(image) + rng.normal(0, 2, op.out_shape)
    error = sq.reconstruct(y, op, method="r2cs", noise=0).image - image
    assert error[32:].std() < 1.5 * error[:32].std()


def test_gradient_descent_lowers_the_residual(colour):
    image = colour[:32, :32]
    op = sq.LearnedBlock(image.shape, 0.1, model="rcs")
    before, after = (reconstruct_image(image, method) for method in ("rcs", "rcs-gd"))
    residuals = [np.sqrt(np.mean(op(result.image - image) ** 2)) for result in (before, after)]
    assert len(after.residuals) == 20
    assert after.residuals[0] == pytest.approx(residuals[0], rel=0.01)
    assert residuals[1] < residuals[0] / 2


def test_runs_repeat_and_leave_torch_state_alone(colour):
    load_block_network.cache_clear()
    state = torch.get_rng_state()
    assert_array_equal(*(reconstruct_image(colour, device="cpu:0").image for _ in range(2)))
    assert_array_equal(torch.get_rng_state(), state)


def test_other_priors_decode_the_learned_matrix(colour):
    op = sq.LearnedBlock(colour.shape, 0.1)
    y = op(colour)
    for method in ("adaptive", "tv"):
        image = sq.reconstruct(y, op, method=method).image
        assert sq.psnr(image, colour) > sq.psnr(op.adjoint(y), colour) + 0.5


@pytest.mark.parametrize(
    ("make", "options", "cause"),
    [
        (sq.BlockGaussian, {"method": "r2cs"}, "--operator r2cs.*not BlockGaussian"),
        (sq.LearnedBlock, {"method": "rcs-gd"}, "--operator rcs.*not the matrix of r2cs"),
        (sq.LearnedBlock, {"method": "r2cs", "device": "abacus"}, "cannot use device 'abacus'"),
        (sq.LearnedBlock, {"method": "r2cs", "steps": 3}, "steps"),
    ],
)
def test_invalid_settings_are_rejected(make, options, cause, colour):
    op = make(colour.shape, 0.1)
    with pytest.raises(ValueError, match=cause):
        sq.reconstruct(op(colour), op, **options)


def test_missing_torch_says_what_to_install(colour, monkeypatch):
    monkeypatch.setattr(devices, "find_spec", lambda name: None)
    with pytest.raises(ModuleNotFoundError, match=r"subnyq\[torch\]"):
        reconstruct_image(colour, "rcs-gd")
