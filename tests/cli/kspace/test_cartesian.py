"""Cartesian k-space in the layouts of MATLAB, fastMRI and BART."""

from pathlib import Path

import h5py
import nibabel
import numpy as np
import pytest
from numpy.fft import fft2, fftshift, ifft2, ifftshift
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

import subnyq as sq
from subnyq.io.bart import read_cfl, write_cfl
from subnyq.io.images import read_image

COLUMNS = (np.arange(33) % 2 == 0) | (abs(np.arange(33) - 16) < 8)
FASTMRI_HEADER = """<ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD"><encoding>
<encodedSpace><matrixSize><x>40</x><y>33</y><z>1</z></matrixSize></encodedSpace>
<reconSpace><matrixSize><x>20</x><y>21</y><z>1</z></matrixSize>
<fieldOfView_mm><x>10</x><y>21</y><z>3</z></fieldOfView_mm></reconSpace>
</encoding></ismrmrdHeader>"""


@pytest.fixture
def kspace(to_kspace, slices, maps):
    """(slices, coils, height, width)"""
    return to_kspace(slices[:, None] * maps) * COLUMNS


def assert_measurements(solved, expected):
    assert_allclose([y for y, _ in solved], expected, atol=1e-2)


def test_one_coil_keeps_its_phase(subnyq, to_kspace, slices):
    savemat("scan.mat", {"data": to_kspace(slices[0]) * COLUMNS, "pdf": np.ones((40, 33))})
    subnyq("reconstruct scan.mat --kspace --effort fast -o out")
    assert sq.psnr(np.load("out/scan.npy"), slices[0]) > 28


def test_coils_on_the_last_axis(subnyq, slices, kspace):
    savemat("scan.mat", {"DATA": np.moveaxis(kspace[0], 0, -1)})
    subnyq("reconstruct scan.mat --kspace --effort fast --coil-axis -1 -o image.png")
    assert np.corrcoef(read_image("image.png").ravel(), abs(slices[0]).ravel())[0, 1] > 0.98


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1), (1, 0, 2, 3), (2, 3, 1, 0)])
def test_coil_axis_is_inferred_from_the_data(subnyq, solved, kspace, order):
    with h5py.File("scan.h5", "w") as file:
        file["kspace"] = kspace.transpose(order)
    subnyq("reconstruct scan.h5 --kspace -o image.npy")
    assert_measurements(solved, kspace)


def test_slices_are_not_mistaken_for_coils(subnyq, solved, to_kspace, slices):
    np.save("first.npy", to_kspace(slices) * [[[1]], [[0]]])
    assert "2 slices" in subnyq("reconstruct first.npy --kspace -o image.npy").err
    assert_measurements(solved, [to_kspace(slices[0]), np.zeros((40, 33))])
    np.save("last.npy", np.moveaxis(to_kspace(slices), 0, -1))
    subnyq.refuses("reconstruct last.npy --kspace -o other.npy", "(40, 33, 2)", "--slice-axis 2")


def test_surplus_axis_is_merged_into_the_slices(subnyq, solved, kspace):
    scaled = kspace[..., None] * np.float32([1, 2, 3, 4])
    np.save("k.npy", scaled.transpose(2, 3, 1, 0, 4))
    subnyq("reconstruct k.npy --kspace --coil-axis 2 --slice-axis 3 -o image.npy")
    assert_measurements(solved, np.moveaxis(scaled, -1, 1).reshape(8, 3, 40, 33))
    assert np.load("image.npy").shape == (8, 40, 33)


@pytest.mark.parametrize(
    ("part_axis", "options"), [(4, "1 --coil-axis -1"), (0, "2 --coil-axis 4")]
)
def test_real_and_imaginary_parts_on_an_axis(subnyq, solved, kspace, part_axis, options):
    transposed = kspace.transpose(2, 0, 3, 1)
    np.save("k.npy", np.stack([transposed.real, transposed.imag], axis=part_axis))
    subnyq(f"reconstruct k.npy --kspace --slice-axis {options} -o image.npy")
    assert_measurements(solved, kspace)


def test_frames_of_each_slice_are_one_problem(subnyq, solved, to_kspace, slices, maps):
    masks = np.arange(33) % 3 == np.arange(3)[:, None]
    kspace = to_kspace(slices[:, None, None] * maps) * masks[:, None, None]
    np.save("k.npy", kspace)
    subnyq("reconstruct k.npy --kspace --time-axis 1 -o image.nii")
    assert_measurements(solved, kspace)
    frames = solved[1][1].operators
    assert_array_equal([op.mask[0] for op in frames], masks)
    # No frame has a calibration region, but their average has.
    assert np.median(abs(np.vecdot(frames[0].coils, maps, axis=0))[slices[1] != 0]) > 0.99
    assert nibabel.load("image.nii").shape == (40, 33, 2, 3)


def test_joint_cine_beats_separate_frames(subnyq, to_kspace, slices):
    frames = slices[0] * np.linspace(1, 1.1, 4)[:, None, None]
    masks = (np.arange(33) % 4 == np.arange(4)[:, None]) | (abs(np.arange(33) - 16) < 2)
    np.save("k.npy", to_kspace(frames) * masks[:, None])
    for axis in ("time", "slice"):
        subnyq(f"reconstruct k.npy --kspace --{axis}-axis 0 --effort fast --noise 0 -o {axis}.npy")
    assert sq.psnr(np.load("time.npy"), frames) > sq.psnr(np.load("slice.npy"), frames) + 2


def test_fastmri_mask_is_applied(subnyq, solved, kspace):
    with h5py.File("scan.h5", "w") as file:
        file.update(kspace=kspace + ~COLUMNS, mask=COLUMNS, reconstruction_rss=np.ones((2, 9, 9)))
        file["ismrmrd_header"] = b"<ismrmrdHeader/>"
    subnyq("reconstruct scan.h5 --kspace -o image.npy")
    assert np.load("image.npy").shape == (2, 40, 33)
    assert all((op.mask == COLUMNS).all() and len(op.coils) == 3 for _, op in solved)


def test_fastmri_is_cropped_to_the_reconstruction_space(subnyq, solved, to_kspace, slices):
    with h5py.File("scan.h5", "w") as file:
        file.update(kspace=to_kspace(slices), ismrmrd_header=FASTMRI_HEADER)
    subnyq("reconstruct scan.h5 --kspace -o image.nii.gz")
    volume = nibabel.load("image.nii.gz")
    assert_allclose(volume.get_fdata(), abs(slices[:, 10:30, 6:27]).transpose(1, 2, 0), atol=1e-2)
    assert volume.header.get_zooms() == (0.5, 1, 3)


def test_voxel_size_is_recorded_only_if_known(subnyq, solved, to_kspace, slices):
    np.save("k.npy", to_kspace(slices[0]))
    subnyq("reconstruct k.npy --kspace -o unknown.nii")
    subnyq("reconstruct k.npy --kspace --voxel-size 0.5,2,4 -o known.nii")
    assert nibabel.load("unknown.nii").header.get_xyzt_units()[0] == "unknown"
    header = nibabel.load("known.nii").header
    assert (header.get_zooms(), header.get_xyzt_units()[0]) == ((0.5, 2, 4), "mm")


@pytest.mark.parametrize("shape", [(40, 33, 1), (1, 40, 33), (40, 1, 33)])
@pytest.mark.parametrize("stack_axis", [5, 10, 13])
def test_bart_result_keeps_the_axes(subnyq, solved, kspace, maps, shape, stack_axis):
    stack_shape = [2 if axis == stack_axis else 1 for axis in range(4, 16)]
    write_cfl(Path("k.cfl"), kspace.transpose(2, 3, 1, 0).reshape(*shape, 3, *stack_shape))
    write_cfl(Path("maps.cfl"), maps.transpose(1, 2, 0).reshape(*shape, 3))
    subnyq("reconstruct k --kspace --maps maps -o image.cfl")
    actual = read_cfl(Path("image.cfl"))
    assert actual.shape == (*shape, 1, *stack_shape)
    expected = sq.Fourier(np.tile(COLUMNS, (40, 1)), coils=maps).adjoint(kspace[1])
    assert_allclose(actual.squeeze()[..., 1], expected, atol=1e-2)


def test_options_override_the_axes_of_a_cfl_file(subnyq, solved, kspace):
    write_cfl(Path("k.cfl"), kspace)
    subnyq("reconstruct k --kspace --slice-axis 0 --coil-axis 1 -o image.npy")
    assert_measurements(solved, kspace)


def test_bart_volume_is_split_along_its_readout(subnyq, solved, to_kspace, slices):
    volume = slices[[0, 1, 0]] * np.reshape([1, 3, 2], (3, 1, 1))
    write_cfl(Path("k.cfl"), to_kspace(volume, (0, 1, 2)))
    subnyq("reconstruct k.cfl --kspace -o image.cfl")
    assert_allclose(read_cfl(Path("image.cfl"))[:, :, :, *[0] * 13], volume, atol=1e-2)


@pytest.mark.parametrize("name", ["plain", "no image shift", "corner", "rolled", "one axis"])
def test_conventions_are_corrected(subnyq, solved, to_kspace, slices, name):
    image = slices[0]
    variants = {
        "plain": fft2(image, norm="ortho"),
        "no image shift": fftshift(fft2(image, norm="ortho")),
        "corner": ifftshift(to_kspace(image)),
        "rolled": np.roll(to_kspace(image), (9, -8), (0, 1)),
        "one axis": to_kspace(fftshift(image, 1)),
    }
    np.save("k.npy", variants[name])
    assert subnyq("reconstruct k.npy --kspace -o image.npy").err
    assert_allclose(np.load("image.npy"), image, atol=1e-2)
    subnyq("reconstruct k.npy --kspace --no-recenter -o unchanged.npy")
    assert_allclose(solved[1][0], variants[name], atol=1e-2)


@pytest.mark.parametrize("are_maps_shifted", [False, True])
def test_maps_follow_the_image_shift(subnyq, solved, slices, maps, are_maps_shifted):
    np.save("k.npy", fftshift(fft2(slices[0] * maps, norm="ortho"), (1, 2)).transpose(1, 2, 0))
    np.save("maps.npy", fftshift(maps, (1, 2)) if are_maps_shifted else maps)
    subnyq("reconstruct k.npy --kspace --coil-axis 2 --maps maps.npy -o image.npy")
    assert_allclose(np.load("image.npy"), slices[0], atol=1e-2)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_rounding_error_is_not_a_sample(subnyq, solved, kspace, dtype):
    np.save("k.npy", fft2(ifft2(kspace[0, 0].astype(dtype))))
    subnyq("reconstruct k.npy --kspace -o image.npy")
    assert (solved[0][1].mask == COLUMNS).all()


@pytest.mark.parametrize(
    ("mask_shape", "is_undersampled", "is_rows"),
    [
        ((33, 1), False, True),
        ((1, 33), False, False),
        ((33,), False, False),
        ((33,), True, True),
        ((1, 1, 33, 1), False, True),
    ],
)
def test_line_masks(subnyq, solved, to_kspace, slices, mask_shape, is_undersampled, is_rows):
    expected = np.broadcast_to(COLUMNS[:, None] if is_rows else COLUMNS, (33, 33))
    np.save("k.npy", to_kspace(slices[0, 3:36]) * (expected if is_undersampled else 1))
    np.save("mask.npy", 255 * COLUMNS.reshape(mask_shape))
    subnyq("reconstruct k.npy --kspace --mask mask.npy -o image.npy")
    assert_array_equal(solved[0][1].mask, expected)


def test_mask_from_a_text_file_and_a_real_image(subnyq, solved, to_kspace, slices):
    np.save("k.npy", to_kspace(slices[0]))
    np.savetxt("mask.txt", COLUMNS, "%d")
    subnyq("reconstruct k.npy --kspace --mask mask.txt --real -o image.npy")
    assert (solved[0][1].mask == COLUMNS).all()
    assert np.load("image.npy").dtype == np.float32


def test_noise_scan_gives_the_covariance(subnyq, solved, rng, kspace):
    noise = (rng.standard_normal((500, 3, 2)) @ [1, 1j]) @ [[1, 0.5j, 0], [0, 2, 0], [0, 0, 1]]
    expected = noise.T @ noise.conj() / 500
    np.savez("a.npz", k=kspace[0], samples=noise, covariance=expected, short=noise[:5])
    line = "reconstruct a.npz:k --kspace --coil-axis 0 --force -o image.npy --noise-scan a.npz:"
    for name in ("samples", "covariance"):
        subnyq(line + name)
        assert_allclose(solved[-1][1].noise_covariance, expected, atol=0.05)
    subnyq.refuses(line + "short", "5 samples")


@pytest.mark.parametrize(
    ("options", "causes"),
    [
        ("k --mask a.npz:transposed", ["(33, 40)", "(height, width) = (40, 33)"]),
        ("k --mask a.npz:corner", ["fftshift"]),
        ("unshifted --mask a.npz:centered", ["fftshift"]),
        ("k --mask a.npz:density", ["zero and one other value"]),
        ("k --maps a.npz:maps", ["(40, 33)", "(9, 33)"]),
        ("k --coil-axis 2", ["out of range"]),
        ("k --coil-axis 0 --time-axis 0", ["same axis"]),
        ("k --voxel-size 1,2", ["X,Y,Z"]),
        ("k --shape 8x8", ["--trajectory"]),
        ("magnitudes", ["k-space is complex"]),
        ("zeros", ["all zero"]),
    ],
)
def test_errors_name_the_cause(subnyq, to_kspace, slices, maps, options, causes):
    kspace = to_kspace(slices[0])
    np.savez(
        "a.npz",
        k=kspace,
        magnitudes=abs(kspace),
        unshifted=ifftshift(kspace),
        centered=sq.make_mask("radial", (40, 33), 3),
        zeros=0 * kspace,
        transposed=np.ones((33, 40)),
        corner=ifftshift(sq.make_mask("radial", (40, 33), 3)),
        density=np.linspace(0, 1, 33),
        maps=maps[0, :9],
    )
    subnyq.refuses(f"reconstruct --kspace -o image.png a.npz:{options}", *causes)
