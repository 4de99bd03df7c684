"""Video and spectral snapshots through the command."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.io import savemat

import subnyq as sq

FAST = "--effort fast --set rounds=4"


@pytest.fixture
def clip(subnyq, grey, rng):
    """Two exposures of 4 frames, saved as clip.mat with the frames last."""
    video = np.stack([grey[8:32, 10 + frame :][:, :28] for frame in range(8)]).round()
    masks = rng.random((4, 24, 28)) < 0.5
    snapshots = (video.reshape(2, 4, 24, 28) * masks).sum(axis=1)
    arrays = {"orig": video.astype(np.uint8), "mask": masks.astype(np.uint8), "meas": snapshots}
    savemat("clip.mat", {name: np.moveaxis(array, 0, -1) for name, array in arrays.items()})
    return video, masks, snapshots


@pytest.fixture
def cube(subnyq, grey, rng):
    """A cube of 7 bands, with its mask and snapshot in mask.mat and scene.mat."""
    values = grey[8:32, 10:38, None] * np.linspace(0.5, 1, 7)
    mask = rng.random((24, 28), np.float32)
    y = sq.CASSI(mask, 7)(values)
    savemat("mask.mat", {"mask_real": mask})
    savemat("scene.mat", {"meas_real": y})
    return values, mask, y


@pytest.mark.parametrize("arguments", ["clip.mat", "clip.mat:meas --mask clip.mat:mask"])
def test_each_snapshot_of_a_matlab_file_is_solved(subnyq, clip, solved, arguments):
    video, masks, snapshots = clip
    subnyq(f"reconstruct {arguments} --operator cacti -o out.npy")
    assert_array_equal([y for y, _ in solved], snapshots)
    assert_array_equal(solved[0][1].masks, masks)
    assert np.load("out.npy").shape == video.shape


@pytest.mark.parametrize("frame_axis", [0, 2])
def test_numpy_masks_may_have_frames_first_or_last(subnyq, clip, solved, frame_axis):
    _, masks, snapshots = clip
    np.save("masks.npy", np.moveaxis(masks, 0, frame_axis))
    Image.fromarray(snapshots[0].astype(np.uint16)).save("snapshot.png")
    subnyq("reconstruct snapshot.png --operator cacti --mask masks.npy -o out.tif")
    [(y, op)] = solved
    assert_array_equal(y, snapshots[0])
    assert_array_equal(op.masks, masks)
    assert tifffile.imread("out.tif").shape == masks.shape


def test_joint_solves_all_snapshots_as_one_video(subnyq, clip):
    subnyq(f"reconstruct clip.mat --operator cacti --joint {FAST} --noise 0 -o out.npy")
    video, masks, snapshots = clip
    result = np.load("out.npy")
    assert_allclose((result.reshape(2, 4, 24, 28) * masks).sum(axis=1), snapshots, atol=0.05)
    assert sq.psnr(result, video) > 22


def test_a_clip_is_measured_and_written_as_a_gif(subnyq, clip):
    subnyq("sense clip.mat --operator cacti --mask clip.mat -o clip.npz")
    assert_allclose(sq.load("clip.npz")[0], clip[2])
    subnyq(f"reconstruct clip.npz {FAST} -o out.gif")
    with Image.open("out.gif") as gif:
        assert gif.n_frames == 8


def test_mismatched_video_masks_are_rejected_with_both_shapes(subnyq, clip):
    np.save("narrow.npy", clip[1][..., 1:])
    np.save("three.npy", clip[1][1:])
    np.save("snapshot.npy", clip[2][0])
    command = "reconstruct snapshot.npy --operator cacti -o out.gif"
    subnyq.refuses(f"{command} --mask narrow.npy", "(24, 28)", "(4, 24, 27)")
    subnyq.refuses(command, "--mask")
    command = "reconstruct clip.mat --operator cacti -o out.gif"
    subnyq.refuses(f"{command} --mask three.npy", "(3, 24, 28)", "(4, 24, 28)")
    command = "sense clip.mat --operator cacti -o out.npz"
    subnyq.refuses(f"{command} --mask three.npy", "(3, 24, 28)", "(8, 24, 28)")


def test_band_count_follows_from_the_widths(subnyq, cube):
    output = subnyq(f"reconstruct scene.mat --operator cassi --mask mask.mat {FAST} -o out.npy").out
    assert "subspace" in output
    assert sq.psnr(np.load("out.npy"), cube[0]) > 20


def test_a_mask_on_the_sensor_grid_is_unshifted(subnyq, cube, solved):
    _, mask, y = cube
    shifted = np.dstack([np.pad(mask, ((0, 0), (2 * b, 12 - 2 * b))) for b in range(7)])
    savemat("shifted.mat", {"mask_3d_shift": shifted})
    subnyq("reconstruct scene.mat --operator cassi --mask shifted.mat -o out.npy")
    assert_allclose(solved[0][1](cube[0]), y)


@pytest.mark.parametrize(
    ("options", "expected_shape"), [("--bands 8", "(24, 42)"), ("--dispersion 5", "(24, 38)")]
)
def test_mismatched_spectral_masks_are_rejected_with_both_shapes(
    subnyq, cube, options, expected_shape
):
    command = f"reconstruct scene.mat --operator cassi --mask mask.mat {options} -o out.npy"
    subnyq.refuses(command, "(24, 40)", "(24, 28)", expected_shape)


def test_a_cube_is_measured(subnyq, cube):
    np.save("cube.npy", cube[0])
    subnyq("sense cube.npy --operator cassi --mask mask.mat -o cube.npz")
    assert_allclose(sq.load("cube.npz")[0], cube[2], rtol=1e-5)


def test_wavelengths_add_an_srgb_preview(subnyq, cube):
    command = f"reconstruct scene.mat --operator cassi --mask mask.mat {FAST} --wavelengths"
    subnyq(f"{command} 450,650 -o out.npy")
    preview = np.asarray(Image.open("out.png"))
    assert preview.shape == (*np.load("out.npy").shape[:2], 3)
    assert preview[..., 0].mean() > preview[..., 2].mean() + 10  # the spectra rise towards red
    subnyq.refuses(f"{command} 450,650 -o out.tif", "out.png", "exists")
    subnyq.refuses(f"{command} 450,500,650 -o other.png", "3 wavelengths for 7 bands")
