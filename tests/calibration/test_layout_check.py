import numpy as np
import pytest
from skimage import data

import subnyq as sq
from subnyq.calibration.layout_check import check_layout

BINARY = np.random.default_rng(0).random((400, 40 * 64)) < 0.5
BLOCK = np.random.default_rng(0).standard_normal((16, 64))
OPERATORS = {
    "zigzag": sq.Hadamard((64, 64), 0.1),
    "natural": sq.Hadamard((64, 64), ordering="natural"),
    "stretched": sq.Hadamard((60, 48), 0.3),
    "cropped": sq.Hadamard((60, 48), 0.3, fit="crop"),
    "sinusoid": sq.Sinusoid((64, 64), 0.1),
    "matrix": sq.Matrix((40, 64), BINARY, order="F"),
    "blocks": sq.BlockMatrix((48, 64), BLOCK, order="F"),
}


def measure(name, image):
    op = OPERATORS[name]
    return op(image[: op.shape[0], : op.shape[1]])


@pytest.mark.parametrize("name", OPERATORS)
def test_a_correct_layout_passes_despite_faults(rng, grey, name):
    for image in (grey, data.grass()[:64, :64], np.full((64, 64), 9.0)):
        assert check_layout(measure(name, image), OPERATORS[name]) is None
    y = measure(name, grey)
    y += y.max() * np.linspace(0.5, 0.505, y.size).reshape(y.shape) + rng.normal(size=y.shape)
    y.flat[[7, 30, 50]] = 0, 9.9e37, 3 * y.max()
    assert check_layout(y, OPERATORS[name]) is None


@pytest.mark.parametrize("name", ["zigzag", "sinusoid", "matrix", "blocks"])
def test_shuffled_measurements_show_no_image(rng, grey, name):
    y = measure(name, grey)
    assert "shows no image" in check_layout(
        rng.permuted(y.ravel()).reshape(y.shape), OPERATORS[name]
    )


@pytest.mark.parametrize(
    ("name", "op", "expected"),
    [
        ("zigzag", sq.Hadamard((64, 64), 0.1, ordering="cake-cutting"), "ordering='zigzag'"),
        ("natural", sq.Hadamard((64, 64)), "ordering='natural'"),
        ("cropped", OPERATORS["stretched"], "fit='crop'"),
        ("stretched", OPERATORS["cropped"], "fit='stretch'"),
        ("matrix", sq.Matrix((40, 64), BINARY), "order='F'"),
        ("blocks", sq.BlockMatrix((48, 64), BLOCK), "order='F'"),
    ],
)
def test_the_warning_names_the_argument_that_fits(grey, name, op, expected):
    assert expected in check_layout(measure(name, grey), op)


def test_reordered_measurements_are_named(grey):
    y = measure("blocks", grey)
    assert "(rows, blocks)" in check_layout(y.T.reshape(y.shape), OPERATORS["blocks"])
    y = measure("sinusoid", grey).reshape(-1, 4)
    assert "0, 180, 90" in check_layout(y[:, [0, 2, 1, 3]].ravel(), OPERATORS["sinusoid"])
    assert "by phase step" in check_layout(y.T.ravel(), OPERATORS["sinusoid"])


def test_stripes_are_not_taken_for_another_block_order(rng):
    op = sq.BlockMatrix((80, 120), BLOCK)
    for _ in range(5):
        stripes = rng.normal(size=(80, 1)).cumsum(axis=0) + 0.05 * rng.normal(size=op.shape)
        assert check_layout(op(stripes), op) is None


@pytest.mark.parametrize("noise", [0, 0.3])
def test_simple_synthetic_scenes_pass(rng, noise):
    op, (rows, columns) = sq.Hadamard((32, 32), 0.4), np.indices((32, 32))
    for image in (rows + 0.3 * columns, (rows < 16) & (columns < 16), rows > 21):
        assert check_layout(op(image) + rng.normal(0, noise, op.out_shape), op) is None


def test_a_noisy_uniform_scene_passes(rng):
    op = OPERATORS["zigzag"]
    assert check_layout(op(rng.normal(128, 20, op.shape)), op) is None


def test_a_black_border_is_not_taken_for_cropped_patterns(grey):
    op = sq.Hadamard((60, 60), 0.4)
    assert check_layout(op(np.pad(grey[:48, :48], 6)), op) is None
