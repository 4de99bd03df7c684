import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageSequence

from subnyq.io.images import read_image
from subnyq.io.writers import write_image


@pytest.mark.parametrize(
    ("values", "depth", "expected"),
    [
        ([-3.0, 10.6, 300], "uint8", [0, 11, 255]),
        ([-3.0, 10.6, 300], "uint16", [0, 11, 300]),
        ([-0.01, 0.2, 1.02], "float32", [0, 13107, 65535]),
        ([0.0, 0.1, 0.2], "float64", [0, 6554, 13107]),
        ([-0.2, -0.124, 0.18], "float64", [0, 13107, 65535]),
        ([-0.1, 0.2, 1.1], "bool", [0, 51, 255]),
        ([1e-4, 2e-4, 6e-4], None, [0, 51, 255]),
        ([1j, -2, 3 + 4j], None, [51, 102, 255]),
        ([0.0, 0, 0], None, [0, 0, 0]),
    ],
)
def test_png_keeps_source_brightness_or_is_stretched(tmp_path, values, depth, expected):
    write_image(tmp_path / "a.png", np.array([values]), depth=depth)
    assert_array_equal(read_image(tmp_path / "a.png"), [expected])


def test_extreme_pixels_do_not_change_the_display_range(tmp_path, grey):
    corrupted = grey.copy()
    corrupted[0, :3] = 4e5, -900, 2000
    write_image(tmp_path / "clean.png", grey)
    write_image(tmp_path / "corrupted.png", corrupted)
    actual = read_image(tmp_path / "corrupted.png")
    assert_array_equal(actual[1:], read_image(tmp_path / "clean.png")[1:])
    assert_array_equal(actual[0, :3], [255, 0, 255])


def test_point_sources_on_a_constant_background_keep_their_ratio(tmp_path, rng):
    image = 1e-8 * rng.standard_normal((64, 64))
    image[5, 5], image[9, 9] = 1, 0.2
    write_image(tmp_path / "a.png", image)
    assert_array_equal(read_image(tmp_path / "a.png"), np.rint(255 * image))


@pytest.mark.parametrize(
    ("shape", "depth", "axes"),
    [
        ((3, 5, 6), "float64", "TYX"),
        ((4, 5, 3), "uint8", "TYX"),
        ((2, 5, 6, 3), "uint8", "TYXS"),
        ((2, 5, 6, 3), "uint16", "TCYX"),
        ((2, 5, 6, 4), "float32", "TCYX"),
    ],
)
def test_tiff_stack_has_imagej_frames(tmp_path, rng, shape, depth, axes):
    stack = rng.integers(0, 256, shape).astype(float)
    with pytest.raises(ValueError, match="a PNG cannot hold"):
        write_image(tmp_path / "a.png", stack, stacked=True)
    write_image(tmp_path / "a.tif", stack, depth=depth, stacked=True)
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert (tiff.imagej_metadata["frames"], tiff.series[0].axes) == (len(stack), axes)
        assert_array_equal(tiff.asarray(), np.moveaxis(stack, 3, 1) if "C" in axes else stack)


@pytest.mark.parametrize(("mode", "tolerance"), [("L", 0.5), ("RGB", 4)])
def test_gif_has_one_scale_for_all_frames(tmp_path, grey, colour, mode, tolerance):
    image = grey if mode == "L" else colour
    stack = np.multiply.outer([1, 0.5, 0.25], image - image.min())
    write_image(tmp_path / "a.gif", 1e-3 * stack, stacked=True)
    with Image.open(tmp_path / "a.gif") as gif:
        frames = [np.asarray(frame.convert(mode)) for frame in ImageSequence.Iterator(gif)]
        assert gif.info["loop"] == 0
    assert_allclose(np.abs(frames - stack * 255 / stack.max()).mean(), 0, atol=tolerance)
