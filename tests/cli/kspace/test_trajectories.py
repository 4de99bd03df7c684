"""Non-Cartesian k-space in arrays, with its trajectory in the forms and units that users have."""

import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.io import savemat

import subnyq as sq
from subnyq.io.bart import read_cfl, write_cfl
from subnyq.io.images import read_image

TRAJECTORY = sq.make_trajectory("radial", (40, 33), 3)  # (21, 80, 2)
COMPLEX = TRAJECTORY @ [1, 1j]
BART = np.pad(TRAJECTORY * (40, 33), ((0, 0), (0, 0), (0, 1))).T  # (3, 80, 21)


@pytest.fixture
def kspace(sample_directly, slices, maps):
    """(coils, spokes, samples)"""
    return sample_directly(slices[0] * maps, TRAJECTORY)


def assert_is_the_scan(problem, image, maps):
    y, op = problem
    expected = sq.NonCartesian(op.trajectory, op.shape, coils=maps)(image)
    assert_allclose(y, expected, atol=1e-4 * abs(y).max())


@pytest.mark.parametrize(
    ("trajectory", "options"),
    [
        (TRAJECTORY, ""),
        (COMPLEX.T, ""),
        (2 * np.pi * np.moveaxis(TRAJECTORY, -1, 0), ""),
        (BART, ""),
        (COMPLEX * np.pi * 2, "--trajectory-unit radians"),
    ],
)
def test_forms_and_units(subnyq, solved, slices, maps, kspace, trajectory, options):
    savemat("scan.mat", {"data": kspace.T, "k": trajectory})
    subnyq(
        f"reconstruct scan.mat --kspace --trajectory scan.mat:k --shape 40x33 {options} -o a.npy"
    )
    assert_is_the_scan(solved[0], slices[0], maps)


def test_bart_frames_and_shape(subnyq, solved, sample_directly, slices, maps):
    image, square_maps = slices[0, 4:36, :32], maps[:, 4:36, :32]
    trajectory = sq.make_trajectory("radial", (32, 32), 2)[:24].reshape(12, 2, 64, 2)
    kspace = sample_directly(image * square_maps, trajectory)
    write_cfl(Path("k.cfl"), kspace.transpose(3, 1, 0, 2).reshape(1, 64, 12, 3, *[1] * 6, 2))
    frequencies = np.pad(32 * trajectory.transpose(3, 2, 0, 1), ((0, 1), (0, 0), (0, 0), (0, 0)))
    write_cfl(Path("t.cfl"), frequencies.reshape(3, 64, 12, *[1] * 7, 2))
    subnyq("reconstruct k --kspace --trajectory t -o image.cfl")
    assert read_cfl(Path("image.cfl")).shape == (32, 32, *[1] * 8, 2, *[1] * 5)
    [(y, op)] = solved
    for problem in zip(y, op.operators, strict=True):
        assert_is_the_scan(problem, image, square_maps)


def test_shape_is_estimated_from_the_data(subnyq, solved, kspace):
    np.savez("a.npz", data=kspace, k=TRAJECTORY)
    assert "--shape" in subnyq("reconstruct a.npz --kspace --trajectory a.npz:k -o image.npy").err
    assert 34 <= len(np.load("image.npy")) <= 48  # the object is 34 pixels high


def test_errors_name_the_cause(subnyq, kspace):
    write_cfl(Path("radial.cfl"), kspace.T[None])
    subnyq.refuses("reconstruct radial --kspace -o image.npy", "--trajectory")
    np.savez(
        "a.npz",
        data=kspace,
        repeated=kspace[[0, 0]],
        k=TRAJECTORY,
        doubled=2 * TRAJECTORY,
        short=TRAJECTORY[1:],
        volume=BART + 1,
    )
    for data, trajectory, *causes in [
        ("data", "doubled", "ambiguous", "--trajectory-unit"),
        ("data", "short", "(3, 21, 80)", "(20, 80)"),
        ("data", "volume", "3-D"),
        ("repeated", "k", "--coil-axis 0", "--slice-axis 0"),
    ]:
        line = f"reconstruct a.npz:{data} --kspace --trajectory a.npz:{trajectory} --shape 40x33"
        subnyq.refuses(f"{line} -o image.npy", *causes)


def test_simulation_round_trip(subnyq, photo):
    subnyq("sense photo.png --operator noncartesian --trajectory spiral --rate 0.5 -o scan.npz")
    subnyq("reconstruct scan.npz --effort fast -o image.png")
    assert sq.psnr(read_image("image.png"), photo) > 27


def test_missing_extra_says_what_to_install(subnyq, monkeypatch, kspace):
    monkeypatch.setitem(sys.modules, "finufft", None)
    np.savez("a.npz", data=kspace[0], k=TRAJECTORY)
    line = "reconstruct a.npz --kspace --trajectory a.npz:k --shape 40x33 -o image.npy"
    subnyq.refuses(line, "subnyq[mri]")
