import numpy as np
import pytest
from skimage import data

import subnyq as sq
from subnyq.hybrid.networks import read_weights
from subnyq.training.loop import train
from subnyq.training.models import recipe_for

IMAGES = [data.camera()[top : top + 72, 200:272] for top in range(60, 420, 90)]


def test_a_denoiser_learns_and_then_starts_a_hybrid(tmp_path, grey):
    config = recipe_for("hybrid-denoiser", steps=40, batch=2, crop=32)
    denoiser = train(config, IMAGES, tmp_path / "denoiser")
    assert denoiser.training["scores"][-1][1] > 20 * np.log10(255 / 15) + 1
    config = recipe_for("hybrid", steps=2, batch=1, crop=32)
    hybrid = train(config, IMAGES, tmp_path / "hybrid", start=tmp_path / "denoiser")
    assert all(np.array_equal(hybrid.tensors[k], v) for k, v in denoiser.tensors.items())
    op = sq.Spectral(grey.shape, 0.3)
    outputs = sq.reconstruct(op(grey), op, method="hybrid", weights=tmp_path / "hybrid").image
    assert sq.psnr(outputs, grey) > sq.psnr(op.adjoint(op(grey)), grey)


@pytest.mark.parametrize(
    ("op", "crop"),
    [
        (sq.Hadamard((32, 16), 0.2), 32),
        (sq.Fourier(sq.make_mask("cartesian", (24, 40), 2)), 40),
        (sq.BlockGaussian((600, 800, 3), 0.1, block=24), 24),
    ],
    ids=repr,
)
def test_fine_tuning_for_an_instrument_moves_only_the_refiner(tmp_path, op, crop):
    sq.save(tmp_path / "y.npz", op(np.zeros(op.shape)), op)
    provided = {"instrument": str(tmp_path / "y.npz"), "steps": 2, "batch": 1}
    config = recipe_for("hybrid", **provided, crop=crop if hasattr(op, "block") else None)
    assert config.crop == crop
    tuned, shipped = train(config, IMAGES, tmp_path / "tuned"), read_weights(None)
    changed = {k for k, v in shipped.tensors.items() if not np.array_equal(tuned.tensors[k], v)}
    assert {name.partition(".")[0] for name in changed} == {"refiner"}
