"""Patterns out, and an instrument's readings back in."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.io import loadmat, savemat

import subnyq as sq
from subnyq.io.images import read_image


@pytest.fixture
def image(grey):
    return grey[16:24, 20:32]


@pytest.fixture
def matrix(subnyq, rng):
    """For that image; saved as m.npy."""
    np.save("m.npy", matrix := rng.choice([-1.0, 1.0], (40, 96)))
    return matrix


def assert_measured(solved, *images, count=None):
    """Each frame's operator explains its readings by the true image."""
    for (y, op), image in zip(solved, images, strict=True):
        np.testing.assert_allclose(op(image), y, atol=1e-4 * abs(y).max())
        assert count in (None, op.count)


def measure_frames(directory, image, suffix="png"):
    """Return a detector's reading of each frame."""
    frames = map(read_image, sorted(Path(directory).glob(f"frame-*.{suffix}")))
    return np.array([np.sum(frame / np.iinfo(frame.dtype).max * image) for frame in frames])


def test_a_single_pixel_camera_gives_the_simulated_image(subnyq, grey):
    image = grey[::2, ::2]
    out = subnyq("patterns --operator hadamard --shape 32x32 --rate 0.25 -o frames").out
    assert "256 patterns of 32x32, as 512 frames" in out
    np.savetxt(
        "readings.csv", measure_frames("frames", image) + 40, header="volts"
    )  # with a dark current
    subnyq("reconstruct readings.csv --patterns frames --effort fast -o back.npy")
    op = sq.Hadamard((32, 32), 0.25)
    expected = sq.reconstruct(op(image), op, effort="fast", noise=0).image
    np.testing.assert_allclose(np.load("back.npy"), expected, atol=1e-4 * 255)


@pytest.mark.parametrize(
    "operator", ["spectral", "gaussian", "sinusoid", "pixels", "fourier --real"]
)
def test_frames_of_any_operator(subnyq, solved, image, operator):
    subnyq(f"patterns --operator {operator} --shape 8x12 --rate 0.3 -o frames")
    np.save("readings.npy", measure_frames("frames", image))
    subnyq("reconstruct readings.npy --patterns frames -o back.npy")
    assert_measured(solved, image)


def test_patterns_as_an_array(subnyq, solved, image):
    options = "--operator gaussian --block 4 --shape 8x12 --rate 0.25 --seed 5"
    for suffix in ("npy", "mat"):
        subnyq(f"patterns {options} -o p.{suffix}")
    np.testing.assert_array_equal(loadmat("p.mat")["patterns"], np.load("p.npy"))
    np.save("y.npy", np.tensordot(np.load("p.npy"), image))
    subnyq(f"reconstruct y.npy {options} -o a.npy")
    subnyq("reconstruct y.npy --matrix p.mat -o b.npy")
    assert_measured(solved, image, image, count=24)


def test_one_bit_frames_on_several_mirrors_a_pixel(subnyq, image):
    subnyq("patterns --operator hadamard --shape 8x12 --rate 0.1 --format bmp --scale 3 -o frames")
    assert Image.open("frames/frame-00001.bmp").mode == "1"
    raw_values = measure_frames("frames", np.kron(image, np.ones((3, 3)) / 9), "bmp")
    np.testing.assert_allclose(raw_values[::2] - raw_values[1::2], sq.Hadamard((8, 12), 0.1)(image))


def test_a_new_set_of_frames_leaves_none_of_the_old(subnyq):
    line = "patterns --operator hadamard --shape 4x4 -o frames"
    subnyq(line)
    Path("frames/notes.txt").touch()
    subnyq.refuses(f"{line} --rate 0.25", "--force")
    subnyq(f"{line} --rate 0.25 --force")
    assert len(list(Path("frames").iterdir())) == 8 + 2


def test_patterns_past_the_limit(subnyq):
    subnyq.refuses("patterns --operator hadamard --shape 1024x1024 -o p.npy", "the limit is")
    subnyq.refuses("patterns --operator hadamard --shape 1024x1024 -o p", "more than")


def test_hadamard_patterns_shown_as_0_and_1(subnyq, solved, image):
    op = sq.Hadamard((8, 12), 0.5)
    np.save("y.npy", np.tensordot(np.array(sq.Patterns(op)) > 0, image))
    line = "reconstruct y.npy --operator hadamard --shape 8x12 --rate 0.5 -o a.npy"
    assert "taken as 0 and 1" in subnyq(line).err
    assert_measured(solved, image)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("transposed", [False, True])
def test_a_matrix_in_either_order_and_transposed(subnyq, solved, image, matrix, order, transposed):
    y = matrix @ image.ravel(order)
    savemat("run.mat", {"Phi": matrix.T if transposed else matrix, "y": y})
    subnyq(f"reconstruct run.mat:y --matrix run.mat:Phi --shape 8x12 --order {order} -o a.npy")
    assert_measured(solved, image)


def test_patterns_from_a_stack_or_a_directory(subnyq, solved, image, matrix):
    stack = matrix.reshape(40, 8, 12) > 0
    np.save("y.npy", np.tensordot(stack, image))
    savemat("stack.mat", {"P": np.moveaxis(stack, 0, -1)})
    Path("own").mkdir()
    for number, pattern in enumerate(stack):
        Image.fromarray(pattern).save(f"own/{number}.bmp")
    subnyq("reconstruct y.npy --matrix stack.mat -o a.npy")
    subnyq("reconstruct y.npy --matrix own -o b.npy")
    assert_measured(solved, image, image)


def test_a_run_that_stopped_early(subnyq, solved, image, matrix):
    np.savetxt("y.txt", matrix[:30] @ image.ravel())
    line = "reconstruct y.txt --matrix m.npy --shape 8x12 -o a.npy"
    subnyq.refuses(line, "30 readings", "40 patterns", "--rows 30")
    subnyq.refuses(f"{line} --rows 35", "30 readings", "--rows is 35")
    subnyq(f"{line} --rows 25 --no-pairs")
    assert_measured(solved, image, count=25)


@pytest.mark.parametrize(("index", "cell"), [(9, ""), (0, "about 3.5")])
def test_a_lost_reading_is_named_by_its_line(subnyq, solved, image, matrix, index, cell):
    cells = [str(value) for value in matrix @ image.ravel()]
    cells[index] = cell
    Path("y.txt").write_text("\n".join(cells))
    line = "reconstruct y.txt --matrix m.npy --shape 8x12 -o a.npy"
    subnyq.refuses(line, f"line {index + 1}")
    subnyq.refuses(f"{line} --rows 20", f"line {index + 1}")
    Path("y.txt").write_text("\n".join(cells[:30]))
    assert f"line {index + 1}" in subnyq(f"{line} --rows 20").err


def test_columns_of_a_table(subnyq, solved, image, matrix):
    images = image, image[::-1]
    columns = [np.arange(40), *(matrix @ value.ravel() for value in images)]
    np.savetxt("y.csv", np.transpose(columns), delimiter=";", header="n;am;pm", comments="")
    options = "--matrix m.npy --shape 8x12"
    subnyq.refuses(f"reconstruct y.csv {options} -o a.npy", "am, pm", "y.csv:am")
    subnyq.refuses(f"reconstruct y.csv:n {options} -o a.npy", "only row numbers")
    subnyq(f"reconstruct y.csv:pm {options} -o a.npy")
    subnyq(f"reconstruct y.csv:all {options} -o b.npy")
    assert_measured(solved, images[1], *images)
    assert np.load("b.npy").shape == (2, 8, 12)
    assert solved[1][1] is solved[2][1]


def test_pairs_in_two_columns(subnyq, solved, image, matrix):
    np.save("y.npy", np.transpose([(matrix == sign) @ image.ravel() for sign in (1, -1)]))
    line = "reconstruct y.npy --matrix m.npy --shape 8x12 -o a.npy"
    subnyq(line)
    assert_measured(solved, image)


@pytest.mark.parametrize(
    ("options", "cause"),
    [("", "--shape"), ("--shape 8by12", "HEIGHTxWIDTH"), ("--shape 8x13", "needs 104 columns")],
)
def test_a_shape_that_does_not_fit(subnyq, matrix, options, cause):
    np.save("y.npy", np.ones(40))
    subnyq.refuses(f"reconstruct y.npy --matrix m.npy {options} -o a.npy", cause)


@pytest.mark.parametrize("layout", [np.asarray, np.transpose, np.ravel])
def test_a_block_camera(subnyq, solved, image, rng, layout):
    np.save("m.npy", matrix := rng.normal(size=(7, 16)))
    blocks = [image[y : y + 4, x : x + 4].ravel() for y in (0, 4) for x in (0, 4, 8)]
    np.save("y.npy", layout(blocks @ matrix.T))
    subnyq("reconstruct y.npy --matrix m.npy --shape 8x12 --rows 5 -o a.npy")
    assert_measured(solved, image, count=30)


@pytest.mark.parametrize(("order", "direction"), [("C", "down"), ("F", "up")])
def test_blocks_recorded_with_their_positions(subnyq, solved, image, rng, order, direction):
    np.save("m.npy", matrix := rng.normal(size=(7, 16)))
    field = np.pad(image, ((4, 8), (8, 0)), constant_values=1)
    positions = rng.permutation(list(np.ndindex(5, 5))[1:])
    blocks = [field[y : y + 4, x : x + 4].ravel(order) for y, x in 4 * positions]
    np.save("y.npy", blocks @ matrix.T)
    np.savez("at.npz", x=positions[:, 1] + 1, down=positions[:, 0], up=5 - positions[:, 0])
    line = f"reconstruct y.npy --matrix m.npy --order {order} --across at.npz:x"
    subnyq.refuses(f"{line} --shape 8x12 -o a.npy", "--down or --up")
    subnyq.refuses(f"{line} --shape 8x12 --up at.npz:x -o a.npy", "duplicate block position")
    line += f" --{direction} at.npz:{direction}"
    subnyq.refuses(f"{line} --shape 8x24 -o a.npy", "span 5x5 blocks")
    assert "brightest 2x3 of 5x5" in subnyq(f"{line} --shape 8x12 -o a.npy").err
    assert "1 blocks have no readings" in subnyq(f"{line} --shape 20x20 -o b.npy").err
    field[:4, :4] = 0
    assert_measured(solved, image, field)
