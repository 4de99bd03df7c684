"""ISMRMRD files, written by the format's own library."""

import warnings

import nibabel
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import subnyq as sq

with warnings.catch_warnings(record=True):  # the import replaces the warning filters
    import ismrmrd

COMMAND = "reconstruct scan.h5 --kspace -o"
SPACE = """<{0}><matrixSize><x>{1}</x><y>{2}</y><z>{3}</z></matrixSize>
<fieldOfView_mm><x>{4}</x><y>{5}</y><z>{6}</z></fieldOfView_mm></{0}>"""
SIZE = (40, 33, 1, 80, 99, 5)  # the matrix, and the field of view


def make_readout(samples, line=0, flag=None, *, trajectory=None, counters=(), **fields):
    fields = {"center_sample": np.shape(samples)[-1] // 2, **fields}
    trajectory = None if trajectory is None else np.float32(trajectory)
    readout = ismrmrd.Acquisition.from_array(
        np.atleast_2d(samples).astype("F"), trajectory, **fields
    )
    for name, value in {"kspace_encode_step_1": line, **dict(counters)}.items():
        setattr(readout.idx, name, value)
    if flag:
        readout.set_flag(getattr(ismrmrd, f"ACQ_IS_{flag}"))
    return readout


def make_lines(kspace, lines=range(33), flag=None, **fields):
    return [make_readout(kspace[..., line], line, flag, **fields) for line in lines]


def write_scan(readouts, encoded=SIZE, recon=SIZE, *, center=16, kind="cartesian", mode="other"):
    header = f"""<ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD"><encoding>
    {SPACE.format("encodedSpace", *encoded)}{SPACE.format("reconSpace", *recon)}
    <encodingLimits><kspace_encoding_step_1><center>{center}</center></kspace_encoding_step_1>
    </encodingLimits><trajectory>{kind}</trajectory>
    <parallelImaging><calibrationMode>{mode}</calibrationMode></parallelImaging>
    </encoding></ismrmrdHeader>"""
    with ismrmrd.File("scan.h5", "w") as file:
        file["dataset"].acquisitions = readouts
    with ismrmrd.Dataset("scan.h5") as dataset:
        dataset.write_xml_header(header)


def test_embedded_calibration_noise_and_navigators(subnyq, rng, to_kspace, slices, maps):
    kspace = to_kspace(slices[0] * maps)
    noise = make_readout(rng.standard_normal((3, 200, 2)) @ [1, 1j], flag="NOISE_MEASUREMENT")
    navigator = make_readout(1e4 * np.ones((3, 40)), 16, "NAVIGATION_DATA")
    calibration = make_lines(kspace, range(9, 25, 2), "PARALLEL_CALIBRATION")
    write_scan([noise, navigator, *make_lines(kspace, range(0, 33, 2)), *calibration])
    subnyq(f"{COMMAND} image.nii --effort fast")
    volume = nibabel.load("image.nii")
    assert sq.psnr(volume.get_fdata()[..., 0], abs(slices[0]), peak=255) > 33
    assert volume.header.get_zooms() == (2, 3, 5)


def test_noise_readouts_give_the_covariance(subnyq, solved, rng, to_kspace, slices, maps):
    noise = rng.standard_normal((3, 200, 2)) @ [1, 1j] * [[1], [5], [1]]
    readout = make_readout(noise, flag="NOISE_MEASUREMENT")
    write_scan([readout, *make_lines(to_kspace(slices[0] * maps))])
    subnyq(f"{COMMAND} image.npy")
    assert_allclose(solved[0][1].noise_covariance, noise @ noise.conj().T / 200, atol=0.1)


@pytest.mark.parametrize("first_line", [8, 0])
def test_separate_calibration_gives_only_maps(subnyq, solved, to_kspace, slices, maps, first_line):
    kspace, reference = to_kspace(slices[:, None] * maps)
    calibration = [
        make_readout(reference[:, 8:32, 8 + index], first_line + index, "PARALLEL_CALIBRATION")
        for index in range(16)
    ]
    write_scan([*calibration, *make_lines(kspace, range(0, 33, 2))], mode="separate")
    subnyq(f"{COMMAND} image.npy")
    [(y, op)] = solved
    assert_allclose(y, kspace * (np.arange(33) % 2 == 0))
    assert np.median(abs(np.vecdot(op.coils, maps, axis=0))[slices[0] != 0]) > 0.99


def test_oversampling_is_cropped(subnyq, solved, to_kspace, slices):
    write_scan(make_lines(to_kspace(slices[0])), recon=(20, 27, 1, 40, 81, 5))
    subnyq(f"{COMMAND} image.npy")
    assert solved[0][1].shape == (20, 33)
    assert_allclose(np.load("image.npy"), slices[0, 10:30, 3:30], atol=1e-2)


def test_partial_fourier_and_reduced_resolution(subnyq, solved, to_kspace, slices):
    kspace = to_kspace(slices[0])
    samples = np.pad(kspace[12:], ((2, 1), (0, 0)), constant_values=999)
    fields = {"center_sample": 10, "discard_pre": 2, "discard_post": 1}
    readouts = [make_readout(samples[:, 10 + line], line, **fields) for line in range(19)]
    write_scan(readouts, encoded=(40, 25, 1, 80, 99, 5), center=6)
    subnyq(f"{COMMAND} image.npy")
    expected = np.zeros_like(kspace)
    expected[12:, 10:29] = kspace[12:, 10:29]
    assert_array_equal(solved[0][0], expected)


def test_averages_and_reversed_readouts(subnyq, solved, to_kspace, slices):
    kspace = to_kspace(slices[0])
    reversed_lines = make_lines(3 * kspace[::-1], flag="REVERSE", counters={"average": 1})
    write_scan([*make_lines(kspace), *reversed_lines])
    subnyq(f"{COMMAND} image.npy")
    assert_allclose(np.load("image.npy"), 2 * slices[0], atol=1e-2)


def test_slices_repetitions_and_geometry(subnyq, solved, to_kspace, slices):
    directions = {"read_dir": (0, 1, 0), "phase_dir": (0, 0, 1), "slice_dir": (1, 0, 0)}
    images = slices[[0, 1, 0]][:, None] * np.arange(1, 7).reshape(3, 2, 1, 1)
    readouts = []
    for number, index in enumerate([0, 2, 1]):  # interleaved
        for repetition in range(2):
            readouts += make_lines(
                to_kspace(images[index, repetition]),
                counters={"slice": number, "repetition": repetition},
                position=(10 + 7 * index, 20, 30),
                **directions,
            )
    write_scan(readouts)
    subnyq(f"{COMMAND} image.nii")
    volume = nibabel.load("image.nii")
    assert [op.has_frame_axis for _, op in solved] == [True] * 3
    assert_allclose(volume.get_fdata(), abs(images).transpose(2, 3, 0, 1), atol=1e-2)
    assert volume.header.get_zooms()[:3] == (2, 3, 7)
    assert nibabel.aff2axcodes(volume.affine) == ("P", "S", "L")
    assert_allclose(volume.affine @ [20, 16, 2, 1], [-24, -20, 30, 1])


def test_volume(subnyq, solved, to_kspace, slices):
    volume = np.moveaxis(slices[[0, 1, 0, 1]], 0, -1) * [1, 2, 3, 4]
    kspace = to_kspace(volume, (0, 1, 2))
    partitions = [
        make_lines(kspace[..., z], counters={"kspace_encode_step_2": z}) for z in range(4)
    ]
    readouts = [readout for partition in partitions for readout in partition]
    write_scan(readouts, (40, 33, 4, 80, 99, 20), (20, 33, 2, 40, 99, 10))
    subnyq(f"{COMMAND} image.nii")
    assert_allclose(nibabel.load("image.nii").get_fdata(), abs(volume[10:30, :, 1:3]), atol=1e-2)


@pytest.mark.parametrize("scale", [1, 2 * np.pi, 32, 64])
def test_radial_frames_with_oversampling(subnyq, solved, sample_directly, slices, scale):
    image, trajectory = slices[0, 4:36, :32], sq.make_trajectory("radial", (32, 32), 10)
    readouts = [
        make_readout(samples, n, trajectory=scale * spoke, counters={"repetition": n % 2})
        for n, (samples, spoke) in enumerate(
            zip(sample_directly(image, trajectory), trajectory, strict=True)
        )
    ]
    write_scan(readouts, (64, 32, 1, 64, 32, 5), (32, 32, 1, 32, 32, 5), center=0, kind="radial")
    subnyq(f"{COMMAND} image.npy")
    assert np.load("image.npy").shape == (2, 32, 32)
    [(y, op)] = solved
    assert_allclose(y, 1.5 * op(np.stack([np.pad(image, 8)] * 2)), atol=1e-4 * abs(y).max())


def test_stack_of_stars(subnyq, solved, to_kspace, sample_directly, slices):
    images, trajectory = slices[:, 4:36, :32], sq.make_trajectory("radial", (32, 32), 10)
    kspace = to_kspace(sample_directly(images, trajectory), (0,))
    readouts = [
        make_readout(kspace[z, n], n, trajectory=spoke, counters={"kspace_encode_step_2": z})
        for n, spoke in enumerate(trajectory)
        for z in range(2)
    ]
    write_scan(readouts, *[(32, 32, 2, 32, 32, 10)] * 2, kind="radial")
    subnyq(f"{COMMAND} image.npy")
    for (y, op), image in zip(solved, images, strict=True):
        assert_allclose(y, op(image), atol=1e-4 * abs(y).max())


@pytest.mark.parametrize(
    ("header", "options", "cause"),
    [
        ({"kind": "epi"}, "", "EPI"),
        ({"kind": "spiral"}, "", "--trajectory"),
        ({"center": 2}, "", "kspace_encode_step_1"),
        ({"encoded": (20, *SIZE[1:])}, "", "oversampling"),
        ({"recon": ("many", *SIZE[1:])}, "", "header is invalid"),
        ({}, "--coil-axis 0", "omit --coil-axis"),
    ],
)
def test_errors_name_the_cause(subnyq, to_kspace, slices, header, options, cause):
    write_scan(make_lines(to_kspace(slices[0])), **header)
    subnyq.refuses(f"{COMMAND} image.npy {options}", cause)
