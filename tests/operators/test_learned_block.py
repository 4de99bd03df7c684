import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import fft

import subnyq as sq
from subnyq.registry import choose_default_method

STORED = Path(__file__).parent / "stored"
TINY = STORED / "tiny-r2cs.safetensors"  # grey, at rate 0.1


def split(image, size=8):
    """Whole blocks, the cut ones filled from their edge: (down, across, row, column, channel)."""
    image = np.atleast_3d(image)
    image = np.pad(image, [(0, -n % size) for n in image.shape[:2]] + [(0, 0)], "edge")
    return image.reshape(len(image) // size, size, -1, size, image.shape[2]).swapaxes(1, 2)


def block_dct(image):
    spectra = fft.dctn(split(image), axes=(2, 3), norm="ortho").swapaxes(1, 2)
    return spectra.reshape(8 * len(spectra), -1, *image.shape[2:])


@pytest.mark.parametrize(("rate", "rows"), [(0.02, 4), (0.05, 10), (0.1, 19), (0.2, 39), (0.3, 58)])
def test_it_is_equations_6_and_8_with_orthonormal_rows(rate, rows, colour):
    image = colour[:21, :33]
    op = sq.LearnedBlock(image.shape, rate)
    spectra = fft.dctn(split(image), axes=(2, 3), norm="ortho").reshape(15, 192)
    assert_allclose(op(image), spectra @ op.weights.tensors["matrix"].T, atol=1e-6)
    assert_allclose(op.matrix @ op.matrix.T, np.eye(rows), atol=1e-5)
    assert op.rate == 15 * rows / image.size


@pytest.mark.parametrize(
    ("shape", "model"), [((13, 9, 3), "r2cs"), ((9, 17), "r2cs"), ((33, 20, 3), "csnet")]
)
def test_adjoint_and_data_step(shape, model, rng):
    op = sq.LearnedBlock(shape, 0.1, model=model)
    sq.check_adjoint(op)
    y = op(rng.random(shape))
    assert_allclose(op(op.data_step(y)(rng.random(shape), 0.0)), y, atol=2e-3 * np.abs(y).max())


def test_grey_weights_measure_each_channel_alone(colour):
    y = sq.LearnedBlock(colour.shape, 0.1, weights=TINY)(colour)
    assert_allclose(y[..., 1], sq.LearnedBlock((64, 64), 0.1, weights=TINY)(colour[..., 1]))


@pytest.mark.parametrize("channels", [slice(None), 1])
def test_block_dct_data_gives_the_same_picture(channels, colour):
    image = colour[:29, :40, channels]
    op = sq.LearnedBlock(image.shape, 0.1)
    measured = op(image), op.measure_dct(block_dct(image))
    first, second = (sq.reconstruct(y, op, method="r2cs").image for y in measured)
    assert_allclose(first, second, atol=0.01)


@pytest.mark.parametrize(
    ("shape", "rate", "options", "cause"),
    [
        ((8, 8, 3), 0.15, {}, r"colour at 0.02, 0.05, 0.1, 0.2, 0.3\. .*subnyq train.*--rate 0.15"),
        ((8, 8), 0.3, {}, "no grey weights for rate 0.3; it has grey at 0.1;"),
        ((8, 8), 0.1, {"model": "resnet"}, "r2cs-lstm"),
        ((8, 8), 0.3, {"weights": TINY}, "for rate 0.0938, not 0.3"),
        ((8, 8), 0.1, {"weights": TINY, "model": "rcs"}, "for r2cs, not for rcs"),
        ((8, 8), 0.1, {"weights": STORED / "none"}, "no weights file"),
    ],
)
def test_refusals(shape, rate, options, cause):
    with pytest.raises(ValueError, match=cause):
        sq.LearnedBlock(shape, rate, **options)


def test_colour_weights_refuse_a_grey_image():
    with pytest.raises(ValueError, match="for colour images"):
        sq.LearnedBlock((8, 8), 0.1, weights=sq.LearnedBlock((8, 8, 3), 0.1).weights)


def test_a_file_finds_its_shipped_network(colour, tmp_path):
    op = sq.LearnedBlock(colour.shape, 0.1, model="rcs")
    sq.save(tmp_path / "y.npz", op(colour), op)
    _, loaded = sq.load(tmp_path / "y.npz")
    assert choose_default_method(loaded) == "rcs"
    assert loaded.weights is op.weights


def test_a_version_1_file_decodes_though_its_weights_are_not_shipped(grey):
    y, op = sq.load(STORED / "learned_block.npz")
    truth = grey[:37, :45]
    assert_allclose(op(truth), y, atol=0.01)
    assert choose_default_method(op) == "adaptive"
    assert sq.psnr(sq.reconstruct(y, op).image, truth) > 25.5
    with pytest.raises(ValueError, match=r"shipped weights were not trained .* adaptive"):
        sq.reconstruct(y, op, method="r2cs")
    image = sq.reconstruct(y, op, method="r2cs", weights=TINY, noise=0, refit=False).image
    assert sq.psnr(image, truth) == pytest.approx(25.203, abs=0.03)


def test_measuring_needs_no_torch():
    code = (
        "import sys, numpy as np, subnyq as sq;"
        "sq.LearnedBlock((9, 9, 3), 0.1)(np.ones((9, 9, 3)));"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
