"""demo, sense, reconstruct, info and methods on good input."""

import re
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.io import loadmat
from skimage import data

import subnyq as sq
from subnyq.io.bart import read_cfl
from subnyq.io.images import read_image


def test_demo_prints_its_scores_and_draws_one_image(subnyq, monkeypatch):
    face = data.astronaut()[:144, :288]
    monkeypatch.setattr(data, "astronaut", lambda: face)
    Path("shown").mkdir()
    Path("shown/demo.png").write_text("mine")
    out = subnyq("demo -o shown").out
    linear, ours = map(float, re.findall(r"PSNR ([\d.]+) dB", out))
    assert ours > linear + 3
    assert re.search(r"rate 0\.1\b.* in [\d.]+ s", out, re.S)
    assert Path("shown/demo.png").read_text() == "mine"
    montage = read_image("shown/demo-2.png")
    assert montage.shape[1] > 3 * 288
    np.testing.assert_array_equal(montage[40:100, 8:296], face[:60])


@pytest.mark.parametrize(
    "operator", ["spectral", "gaussian", "hadamard", "sinusoid", "pixels", "fourier"]
)
def test_measurements_stand_alone_and_equal_the_library(subnyq, photo, operator):
    subnyq(f"sense photo.png --rate 0.4 --operator {operator} -o photo.npz")
    Path("photo.png").unlink()
    subnyq("reconstruct photo.npz --effort fast -o back.npy")
    y, op = sq.load("photo.npz")
    np.testing.assert_allclose(y, op(photo), atol=0.05)
    np.testing.assert_array_equal(
        np.load("back.npy"), sq.reconstruct(y, op, effort="fast", noise=0, calibrate=False).image
    )
    assert sq.psnr(abs(np.load("back.npy")), photo) > 21


@pytest.mark.parametrize(
    ("dtype", "white", "suffix"),
    [("uint8", 100, ".png"), ("uint16", 4000, ".png"), ("float32", 0.3, ".tif")],
)
def test_a_image_keeps_its_depth_and_brightness(subnyq, photo, dtype, white, suffix):
    pixels = (photo * (white / 255)).astype(dtype)
    tifffile.imwrite("dim.tif", pixels)
    subnyq("sense dim.tif --rate 0.5 -o dim.npz")
    subnyq("reconstruct dim.npz --effort fast -o out/")
    back = read_image(f"out/dim{suffix}")
    assert back.dtype == dtype
    assert sq.psnr(back, pixels, white) > 30


def test_colour_bars_are_reconstructed_in_their_own_colours(subnyq):
    bars = np.broadcast_to(np.eye(3, dtype=np.uint8).repeat(22, 0)[:64] * 255, (64, 64, 3))
    Image.fromarray(bars).save("bars.png")
    subnyq("sense bars.png --rate 0.3 -o bars.npz")
    subnyq("reconstruct bars.npz -o back.png")
    assert sq.psnr(read_image("back.png"), bars) > 35


def test_array_formats_hold_the_same_values(subnyq, photo):
    subnyq("sense photo.png --rate 0.3 -o photo.npz")
    for suffix in ("npy", "mat", "cfl", "tif"):
        subnyq(f"reconstruct photo.npz --effort fast -o back.{suffix}")
    exact = np.load("back.npy")
    np.testing.assert_array_equal(loadmat("back.mat")["image"], exact)
    np.testing.assert_array_equal(read_cfl(Path("back.cfl")).squeeze(), exact)
    np.testing.assert_array_equal(tifffile.imread("back.tif"), np.rint(exact).clip(0, 255))


def test_a_seed_fixes_the_readings_and_their_noise(subnyq, photo):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        subnyq(f"sense photo.png --rate 1 --noise 5 --seed {seed} -o {name}.npz")
    (y, op), (same, _), (other, _) = (sq.load(f"{name}.npz") for name in "abc")
    assert np.array_equal(y, same)
    assert not np.array_equal(y, other)
    assert np.std(y - op(photo)) == pytest.approx(5, rel=0.1)


def test_the_files_noise_is_used_unless_another_is_given(subnyq, photo):
    subnyq("sense photo.png --rate 0.5 --noise 5 -o photo.npz")
    assert "noise 5," in subnyq("reconstruct photo.npz --effort fast -o a.png").out
    assert "noise 2," in subnyq("reconstruct photo.npz --effort fast --noise 2 -o b.png").out


def test_sense_records_that_it_added_no_noise(subnyq, rng):
    texture = np.uint8(rng.integers(0, 256, (32, 32)))
    Image.fromarray(texture).save("texture.png")
    subnyq("sense texture.png --rate 1 -o texture.npz")
    assert "noise 0," in subnyq("reconstruct texture.npz --effort fast -o back.png").out
    np.testing.assert_array_equal(read_image("back.png"), texture)


def test_a_boolean_image_is_written_as_black_and_white(subnyq, photo):
    np.save("mask.npy", photo > 128)
    subnyq("sense mask.npy --rate 1 -o mask.npz")
    subnyq("reconstruct mask.npz --effort fast -o out/")
    np.testing.assert_array_equal(read_image("out/mask.png"), 255 * (photo > 128))


def test_bounds_hold(subnyq, photo):
    subnyq("sense photo.png --rate 0.3 -o photo.npz")
    subnyq("reconstruct photo.npz --effort fast --bounds 50,150 -o back.npy")
    back = np.load("back.npy")
    assert (back.min(), back.max()) == pytest.approx((50, 150), abs=0.01)


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (3, 2), (20, 20)])
@pytest.mark.parametrize("level", [0, 77])
def test_flat_tiny_and_thin_images_are_reconstructed(subnyq, shape, level):
    Image.fromarray(np.full(shape, level, np.uint8)).save("flat.png")
    subnyq("sense flat.png --rate 0.1 -o flat.npz")
    subnyq("reconstruct flat.npz -o back.png")
    np.testing.assert_array_equal(read_image("back.png"), np.full(shape, level))


def test_info_describes_each_kind_of_file(subnyq, photo):
    subnyq("sense photo.png --rate 0.25 --operator gaussian --seed 7 -o photo.npz")
    np.savez("two.npz", left=np.ones((3, 4)), right=np.ones(5, complex))
    Path("log.csv").write_text("low,high\n1.5,4\n0.5,2\n")
    out = re.sub(" +", " ", subnyq("info photo.npz photo.png two.npz log.csv").out)
    lines = ["operator BlockGaussian", "shape 32x40", "readings 320", "rate 0.25", "seed 7"]
    lines += ["type uint8", "left 3x4, real", "right 5, complex", "columns low, high", "mean 2"]
    assert [line for line in lines if line not in out] == []


def test_methods_lists_every_method_with_its_source(subnyq):
    out = subnyq("methods").out
    assert re.findall(r"^\S+", out, re.M) == list(sq.methods())
    assert out.count("  [") == len(sq.methods())


def test_a_learned_matrix_without_its_weights_names_the_fallback_method(subnyq, solved):
    file = Path(__file__).parents[1] / "io/version1/learned-block.npz"
    assert (
        "using adaptive; for r2cs, give its --weights" in subnyq(f"reconstruct '{file}' -o a").err
    )
