"""Raw measurements in the common layouts reach the solver as the operator's `y`."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose
from PIL import Image
from scipy.io import savemat

import subnyq as sq

HADAMARD = "--operator hadamard --shape 32x32"
SINUSOID = "--operator sinusoid --shape 32x32"


@pytest.fixture
def image(grey):
    return grey.reshape(32, 2, 32, 2).mean(axis=(1, 3))


@pytest.fixture
def video(image):
    return np.stack([np.roll(image, shift, axis=1) for shift in range(4)])


@pytest.fixture
def arrange(subnyq, solved):
    """Run the command on `readings`, check that they are those of `images`, and return stderr."""

    def run(raw_values, options, *images, count=None):
        solved.clear()
        name = (
            raw_values if isinstance(raw_values, str) else np.save("y.npy", raw_values) or "y.npy"
        )
        line = f"reconstruct {name} {options} --no-calibrate --noise 0 --force -o out.npy"
        notices = subnyq(line).err
        for (y, op), image in zip(solved, images, strict=True):
            assert_allclose(y, op(image), atol=1e-6 * np.abs(y).max())
            assert count in (None, op.count)
        assert "warning" not in notices
        return notices

    return run


def measure_pairs(op, image):
    """Return the readings as (patterns, 2), with stray light."""
    return np.tensordot(list(sq.Patterns(op).frames()), image).reshape(-1, 2) + 50


PAIR_LAYOUTS = {
    "interleaved": (np.ravel, ""),
    "columns": (np.asarray, ""),
    "rows": (np.transpose, ""),
    "halves": (lambda pairs: pairs.T.ravel(), "positive frames, then negative"),
    "extra first": (lambda pairs: np.r_[0, pairs.ravel()], "without the first reading"),
    "late": (lambda pairs: np.roll(pairs.ravel(), 1), "without the first reading"),
    "early": (lambda pairs: np.roll(pairs.ravel(), -1), "the first reading missing"),
}


@pytest.mark.parametrize("rate", ["", "--rate 0.25"])
@pytest.mark.parametrize("layout", PAIR_LAYOUTS)
def test_pairs(arrange, image, layout, rate):
    store, expected = PAIR_LAYOUTS[layout]
    raw_values = store(measure_pairs(sq.Hadamard((32, 32), 0.25), image))
    assert expected in arrange(raw_values, f"{HADAMARD} {rate}", image, count=256)


@pytest.mark.parametrize("operator", ["spectral", "gaussian"])
def test_pairs_in_halves_of_other_operators(arrange, image, operator):
    op = (sq.Spectral if operator == "spectral" else sq.BlockGaussian)((32, 32), 0.25)
    options = f"--operator {operator} --shape 32x32"
    arrange(measure_pairs(op, image).T.ravel(), f"{options} --rate 0.25", image)
    arrange(op(image), options, image, count=256)


def test_complements_of_a_binary_matrix_are_pairs(arrange, rng, image):
    np.save("m.npy", matrix := rng.random((300, 1024)) < 0.5)
    raw_values = np.stack([matrix, ~matrix], axis=1) @ image.ravel()
    arrange(raw_values.ravel(), "--matrix m.npy --shape 32x32", image)


def test_stated_pairs_that_do_not_fit_are_refused(subnyq, image):
    op = sq.Hadamard((32, 32), 0.25)
    np.savez("y.npz", pairs=measure_pairs(op, image).ravel(), single=op(image))
    subnyq.refuses(f"reconstruct y.npz:pairs {HADAMARD} --no-pairs -o a.npy", "with --pairs")
    subnyq.refuses(f"reconstruct y.npz:single {HADAMARD} --pairs -o a.npy", "with --no-pairs")


@pytest.mark.parametrize("is_signed", [False, True])
@pytest.mark.parametrize("store", [np.asarray, np.transpose, np.ravel])
def test_two_frames_are_not_a_pair(arrange, video, store, is_signed):
    patterns = np.asarray(sq.Patterns(sq.Hadamard((32, 32), 0.25)))
    raw_values = np.tensordot(video[:2], patterns if is_signed else patterns > 0, ((1, 2), (1, 2)))
    arrange(store(raw_values), f"{HADAMARD} --rate 0.25", *video[:2])


def test_a_second_column_is_subtracted_only_if_it_is_the_negative_frame(
    subnyq, arrange, rng, image
):
    pairs = measure_pairs(sq.Hadamard((32, 32), 0.25), image)
    times = np.arange(256) * 1e-3
    options = {"delimiter": ",", "header": "TIME,CH1,CH2", "comments": ""}
    np.savetxt("y.csv", np.c_[times, pairs], **options)
    arrange("y.csv", HADAMARD, image)
    for other in (21 + rng.normal(0, 0.1, 256), 0.01 * pairs[:, 0], rng.normal(1e5, 1e4, 256)):
        np.savetxt("y.csv", np.c_[times, pairs[:, 0], other], **options)
        subnyq.refuses(f"reconstruct y.csv {HADAMARD} -o a.npy", "CH1, CH2", "y.csv:CH1")
    subnyq.refuses(f"reconstruct y.csv:TIME {HADAMARD} -o a.npy", "row numbers or times")


@pytest.mark.parametrize("ordering", ["cake-cutting", "walsh-2d", "sequency", "natural"])
def test_an_open_ordering_is_taken_and_a_stated_one_is_refused(subnyq, arrange, image, ordering):
    raw_values = sq.Hadamard((32, 32), 0.4, ordering=ordering)(image)
    assert f"--ordering {ordering}" in arrange(raw_values, HADAMARD, image)
    line = f"reconstruct y.npy {HADAMARD} --ordering zigzag --method linear -o a.npy"
    subnyq.refuses(line, f"with --ordering {ordering}")
    assert subnyq(f"{line} --no-layout-check").err == ""


def test_an_open_pixel_order_is_taken_and_a_stated_one_is_refused(subnyq, arrange, rng, grey):
    image = grey[:24, :40]
    np.save("m.npy", matrix := rng.random((300, image.size)) < 0.5)
    options = "--matrix m.npy --shape 24x40"
    assert "--order F" in arrange(matrix @ image.ravel("F"), options, image)
    subnyq.refuses(f"reconstruct y.npy {options} --order C -o a.npy", "with --order F")


def test_transposed_blocks(arrange, rng, grey):
    np.save("m.npy", matrix := rng.normal(size=(16, 256)))
    y, options = sq.BlockMatrix((64, 64), matrix)(grey), "--matrix m.npy --shape 64x64"
    assert arrange(y, options, grey) == ""
    assert "transposed" in arrange(y.T, options, grey)
    assert "transposed" in arrange(y.T.ravel(), options, grey)


def test_an_open_block_order_is_taken_and_a_stated_one_is_refused(subnyq, arrange, rng, grey):
    np.save("m.npy", matrix := rng.normal(size=(16, 64)))
    image, options = grey[:48], "--matrix m.npy --shape 48x64"
    y = sq.BlockMatrix(image.shape, matrix)(image).reshape(6, 8, 16)
    assert "blocks, but not" in arrange(y.swapaxes(0, 1).ravel(), options, image)
    assert "--order F" in arrange(
        sq.BlockMatrix(image.shape, matrix, order="F")(image), options, image
    )
    subnyq.refuses(f"reconstruct y.npy {options} --order C -o a.npy", "with --order F")


def test_readings_that_show_no_image_get_a_warning(subnyq, rng, image):
    np.save("y.npy", rng.permutation(sq.Hadamard((32, 32), 0.4)(image)))
    assert "no common layout" in subnyq(f"reconstruct y.npy {HADAMARD} -o a.npy").err


@pytest.mark.parametrize(("rate", "has_pairs"), [(1, False), (0.25, False), (0.3, True)])
def test_several_frames_in_one_vector(arrange, video, rate, has_pairs):
    op = sq.Hadamard((32, 32), rate)
    frames = [measure_pairs(op, frame) if has_pairs else op(frame) for frame in video]
    arrange(np.ravel(frames), HADAMARD, *video, count=op.count)


def test_surplus_patterns_are_not_taken_for_frames(subnyq, arrange, image):
    arrange(sq.Hadamard((32, 32))(image), f"{HADAMARD} --rate 0.25 --rows 256", image, count=256)
    subnyq.refuses(f"reconstruct y.npy {HADAMARD} --rate 0.25 -o a.npy", "--rows 256")


def test_a_spectrum_stored_as_a_matrix(arrange, image):
    raw_values = sq.Hadamard((32, 32), ordering="walsh-2d")(image).reshape(32, 32)
    arrange(raw_values, f"{HADAMARD} --ordering walsh-2d", image)


@pytest.mark.parametrize("kind", ["from 0", "from 1", "mask"])
def test_row_indices(arrange, video, kind):
    is_displayed = np.add(*np.divmod(np.arange(1024), 32)) <= 30
    rows = np.flatnonzero(is_displayed)
    np.savetxt("rows.txt", {"from 0": rows, "from 1": rows + 1, "mask": is_displayed}[kind], "%d")
    cells = np.empty((1, 4), object)
    cells[0] = list(map(sq.Hadamard((32, 32), ordering="walsh-2d", rows=rows), video))
    savemat("y.mat", {"measall": cells})
    assert "walsh-2d" in arrange("y.mat", f"{HADAMARD} --row-indices rows.txt", *video)


def test_cropped_patterns_get_an_upgrade_step(subnyq, arrange, grey):
    image, options = grey[:48, :40], "--operator hadamard --shape 48x40"
    assert arrange(sq.Hadamard((48, 40), 0.3)(image), options, image) == ""
    for rate in (0.3, None):
        arrange(sq.Hadamard((48, 40), rate, fit="crop")(image), f"{options} --fit crop", image)
        subnyq.refuses(f"reconstruct y.npy {options} -o a.npy", "give --fit crop")


@pytest.mark.parametrize("phase_count", [3, 4])
@pytest.mark.parametrize("store", [np.ravel, np.asarray, np.transpose, lambda y: y.T.ravel()])
def test_phase_steps(arrange, image, store, phase_count):
    op = sq.Sinusoid((32, 32), 0.21, phase_count=phase_count)
    arrange(store(op(image).reshape(-1, phase_count)), SINUSOID, image, count=op.count)


@pytest.mark.parametrize("is_centered", [False, True])
def test_phase_steps_stored_by_frequency(arrange, image, is_centered):
    op, spectrum = sq.Sinusoid((32, 32), 0.3), np.zeros((32, 32, 4))
    spectrum[*-op.frequencies.T] = sq.Sinusoid((32, 32), frequencies=-op.frequencies)(
        image
    ).reshape(-1, 4)
    spectrum = spectrum[..., [0, 2, 1, 3]]
    spectrum[0, 0, 2:] = 0  # the real coefficient's other steps were not displayed
    stored = np.fft.fftshift(spectrum, (0, 1)) if is_centered else spectrum
    assert "0, 180, 90, 270" in arrange(stored, SINUSOID, image, count=op.count)


def test_complex_coefficients(arrange, image):
    frequencies = sq.Sinusoid((31, 32), 0.3).frequencies
    image, options = image[:31], "--operator sinusoid --shape 31x32"
    spectrum = np.fft.fft2(image)
    coefficients = spectrum[*frequencies.T]
    arrange(np.fft.fftshift(spectrum), options, image)
    arrange(coefficients, options, image)
    np.savetxt("path.txt", frequencies[::-1], "%d")
    parts = np.c_[coefficients.real, coefficients.imag][::-1]
    arrange(parts, f"{options} --frequencies path.txt", image)


@pytest.mark.parametrize(
    "options",
    [
        "--operator hadamard --ordering walsh-2d --order F --row-indices rows.txt",
        "--operator hadamard --fit crop --rate 0.3",
        "--operator sinusoid --phase-count 3 --rate 0.3",
        "--matrix m.npy --row-indices rows.txt",
    ],
)
def test_the_subcommands_take_the_same_operator_options(subnyq, arrange, rng, grey, options):
    np.save("image.npy", image := grey[:12, :16])
    np.save("m.npy", rng.normal(size=(100, image.size)))
    np.savetxt("rows.txt", range(0, 80, 2), "%d")
    subnyq(f"sense image.npy {options} -o y.npz")
    subnyq(f"patterns {options} --shape 12x16 -o p.npy")
    raw_values = np.tensordot(np.load("p.npy"), image)
    assert_allclose(sq.load("y.npz")[0], raw_values, atol=1e-6)
    arrange(raw_values, f"{options} --shape 12x16", image)


def test_a_faulty_capture_gives_a_video(subnyq, rng, video):
    patterns = np.asarray(sq.Patterns(sq.Hadamard((32, 32), 0.5))) > 0
    volts = -1e-5 * np.tensordot(video, patterns, ((1, 2), (1, 2))) - 0.2
    volts += rng.normal(0, 2e-4, volts.shape)
    volts[1, 300] = 9.9e37
    np.savetxt("y.csv", volts.ravel(), header="volts", comments="")
    line = f"reconstruct y.csv {HADAMARD} --effort fast"
    [report] = subnyq(f"{line} -o a.npy").out.splitlines()
    assert all(text in report for text in ("4 frames of 32x32", "offset", "1 outlier", "inverted"))
    assert sq.psnr(1e5 * np.load("a.npy"), video) > 27
    subnyq(f"{line} --joint -o b.gif")
    subnyq(f"{line} --method linear -o out/")
    with Image.open("b.gif") as gif:
        assert gif.n_frames == 4
    assert tifffile.imread(Path("out/y.tif")).shape == video.shape
