import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.io import savemat

import subnyq as sq


def solve_adjoint(y, op, gain=1):
    return gain * op.adjoint(y)


def compute_psnr(image, truth):
    return 10 * np.log10(255**2 / np.mean((image.clip(0, 255) - np.float64(truth)) ** 2))


@pytest.fixture
def pixels(grey):
    return np.rint(grey[:32, :32] * (255 / grey[:32, :32].max())).astype(np.uint8)


def test_rows_hold_the_scores_and_display_names(pixels, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    methods = {"Half": (solve_adjoint, {"gain": 0.5}), "Linear": "linear"}
    rows = sq.compare({"crop": pixels}, methods, [0.25, 0.5], operator="gaussian", block=16)
    assert [(row["image"], row["method"], row["rate"]) for row in rows] == [
        ("crop", label, rate) for label in methods for rate in (0.25, 0.5)
    ]
    op = sq.BlockGaussian(pixels.shape, 0.25, block=16)
    assert rows[0]["psnr"] == pytest.approx(compute_psnr(op.adjoint(op(pixels)) / 2, pixels))
    assert not any(tmp_path.iterdir())


def test_paths_and_arrays_score_alike(pixels, tmp_path):
    Image.fromarray(pixels).save(tmp_path / "a.png")
    arguments = (pixels, [pixels], tmp_path, [tmp_path / "a.png"], {"b": tmp_path / "a.png"})
    rows = [row for images in arguments for row in sq.compare(images, solve_adjoint, 0.25)]
    assert [row["image"] for row in rows] == ["0", "0", "a", "a", "b"]
    assert len({row["psnr"] for row in rows}) == 1


def test_failed_trial_warns_and_invalid_image_raises(pixels):
    with pytest.warns(RuntimeWarning, match="failed on 0: ZeroDivisionError"):
        [row] = sq.compare(pixels, lambda y, op: 1 / 0, 0.25)
    assert (row["psnr"], row["error"]) == (None, "ZeroDivisionError: division by zero")
    with pytest.raises(ValueError, match="image '0': is complex"):
        sq.compare(1j * pixels, "linear", 0.25)


@pytest.mark.parametrize(
    ("dtype", "peak"),
    [
        ("int64", 255),
        ("uint16", 255),
        ("float64", 255),
        ("uint16", 1023),
        ("uint16", 4095),
        ("int32", 65535),
        ("float32", 1),
        ("float64", 1e-3),
        ("float32", 731.5),
    ],
)
def test_score_does_not_depend_on_dtype_or_units(pixels, dtype, peak):
    [expected] = sq.compare(pixels, solve_adjoint, 0.1)
    scaled = pixels / 255 * peak
    [row] = sq.compare(
        (scaled if peak != 255 and "float" in dtype else np.rint(scaled)).astype(dtype),
        solve_adjoint,
        0.1,
    )
    assert (row["psnr"], row["peak"]) == pytest.approx((expected["psnr"], peak), rel=2e-3)


@pytest.mark.parametrize(
    ("low", "high", "peak"), [(0, 0.9, 1), (0, 200.5, 255), (0, 99.5, 99.5), (-0.4, 0.5, 0.9)]
)
def test_peak_of_floats(low, high, peak):
    [row] = sq.compare(np.linspace(low, high, 256).reshape(16, 16), solve_adjoint, 0.5)
    assert row["peak"] == pytest.approx(peak)


def test_declared_and_given_peaks(pixels, tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", pixels.astype(np.uint16), bitspersample=12)
    [declared], [provided] = (
        sq.compare(path, solve_adjoint, 0.1, peak=peak) for peak in (None, 255)
    )
    assert declared["psnr"] - provided["psnr"] == pytest.approx(20 * np.log10(4095 / 255), abs=1e-3)
    with pytest.raises(ValueError, match="exceed the peak 100"):
        sq.compare(path, solve_adjoint, 0.1, peak=100)


def test_clip_and_cube_score_the_mean_of_their_frames_and_bands(pixels):
    clip = np.stack([pixels, pixels // 2, pixels // 4, pixels // 8])
    halve = (solve_adjoint, {"gain": 0.5})
    expected = np.mean([compute_psnr(frame / 2, frame) for frame in clip])
    for image, video in ((clip, True), (clip.transpose(1, 2, 0), False)):
        [row] = sq.compare(image, halve, 1, operator="pixels", video=video)
        assert row["psnr"] == pytest.approx(expected)


def test_black_frame_does_not_make_the_mean_infinite(pixels):
    [row] = sq.compare(np.stack([pixels, 0 * pixels]), solve_adjoint, 0.1, video=True)
    assert row["psnr"] == pytest.approx(sq.compare(pixels, solve_adjoint, 0.1)[0]["psnr"])


def test_matlab_clip_is_measured_in_consecutive_snapshots(pixels, tmp_path, rng):
    clip = np.stack([np.roll(pixels, index, 1) // (1 + index) for index in range(7)])
    masks = rng.integers(0, 2, (3, 32, 32))
    arrays = {"orig": 1.0 * clip.transpose(1, 2, 0), "mask": masks.transpose(1, 2, 0)}
    savemat(path := tmp_path / "scene.mat", arrays)
    [row] = sq.compare(path, solve_adjoint, operator="cacti", mask=f"{path}:mask")
    estimates = [masks * (masks * clip[start : start + 3]).sum(axis=0) for start in (0, 3)]
    expected = np.mean(
        [compute_psnr(*pair) for pair in zip(np.concatenate(estimates), clip[:6], strict=True)]
    )
    assert row["psnr"] == pytest.approx(expected)
    with pytest.raises(ValueError, match=r"has 2 frames .* one snapshot needs 3"):
        sq.compare(clip[:2], solve_adjoint, operator="cacti", mask=masks)


def test_cube_from_a_directory_or_a_stack_of_bands(pixels, tmp_path, rng):
    cube, mask = np.dstack([pixels, pixels // 2, pixels // 4]), rng.integers(0, 2, (32, 32))
    savemat(tmp_path / "a.mat", {"cube": cube})
    tifffile.imwrite(tmp_path / "b.tif", cube.transpose(2, 0, 1), photometric="minisblack")
    op = sq.CASSI(mask, 3)
    estimate = op.adjoint(op(cube))
    expected = np.mean([compute_psnr(estimate[..., band], cube[..., band]) for band in range(3)])
    rows = sq.compare(tmp_path, solve_adjoint, operator="cassi", mask=mask)
    assert [row["psnr"] for row in rows] == pytest.approx([expected] * 2)


def test_joint_method_gets_the_whole_clip(pixels):
    shapes = set()

    def record_shape(y, op):
        shapes.add(op.shape)
        return op.adjoint(y)

    methods = {"separate": record_shape, "joint": (record_shape, {"joint": True})}
    separate, joint = sq.compare(np.stack([pixels, pixels.T]), methods, 0.25, noise=5, video=True)
    assert shapes == {(32, 32), (2, 32, 32)}
    assert joint["psnr"] == pytest.approx(separate["psnr"])
