"""Each fault gets one line that names it, a non-zero status, and no output."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile


@pytest.fixture
def measured(subnyq, photo):
    subnyq("sense photo.png --rate 0.25 -o photo.npz")
    with np.load("photo.npz") as stored:
        return stored["y"], json.loads(stored["header"].item())


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("sense photo.png --rate 0", "rate must be above 0 and at most 1"),
        ("sense photo.png --rate 10", "0.1 means 10%"),
        ("sense photo.png --rate nan", "rate must be"),
        ("sense photo.png --rate ten", "Invalid value for '--rate'"),
        ("sense photo.png", "needs a rate"),
        ("sense photo.png --rate 0.1 --operator magic", "unknown operator 'magic'; choose from"),
        ("sense photo.png --rate 0.1 --noise -1", "noise must be"),
        ("sense photo.png --rate 0.1 --seed -1", "seed must be"),
        ("sense photo.png --rate 0.1 --block 8", "block is a setting of gaussian"),
        ("sense absent.png --rate 0.1", "absent.png: no such file"),
        ("sense photo.npz --rate 0.1", "photo.npz"),
        ("reconstruct photo.npz --method magic", "unknown method 'magic'; choose from adaptive"),
        ("reconstruct photo.npz --effort heroic", "choose from fast, balanced, best"),
        ("reconstruct photo.npz --noise inf", "noise must be"),
        ("reconstruct photo.npz --bounds 9,1", "lowest below highest"),
        ("reconstruct photo.npz --bounds 9", "--bounds must be LOW,HIGH"),
        ("reconstruct photo.npz --set colour=3", "unknown setting 'colour'"),
        ("reconstruct photo.npz --set colour", "NAME=VALUE"),
        ("reconstruct photo.npz --format jpg", "unknown format 'jpg'"),
        ("reconstruct photo.npz --coil-axis 0", "--coil-axis goes with --kspace"),
        ("reconstruct photo.npz --kspace --matrix m.npy", "not both"),
        ("reconstruct photo.npz --force --resume", "not both"),
        ("reconstruct photo.npz --speed 3", "--speed"),
        ("reconstruct photo.png", "photo.png: not a measurement file"),
        ("rebuild photo.npz", "rebuild"),
    ],
)
def test_bad_options(subnyq, measured, line, cause):
    subnyq.refuses(f"{line} -o out", cause)


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("photo.png", "already exists; to replace it give --force"),
        ("back.jpg", "cannot write .jpg"),
        ("photo.png/back.png", "photo.png: is a file, not a directory"),
        ("back.png --format npy", "its suffix picks the format"),
    ],
)
def test_bad_outputs(subnyq, measured, output, cause):
    subnyq.refuses(f"reconstruct photo.npz -o {output}", cause)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_values_that_are_not_finite(subnyq, measured, value):
    y, header = measured
    y[3] = value
    np.savez("bad.npz", y=y, header=json.dumps(header))
    subnyq.refuses("reconstruct bad.npz -o out.png", "bad.npz", "NaN or infinite", "(3,)")
    tifffile.imwrite("bad.tif", np.full((8, 8), value, np.float32))
    subnyq.refuses("sense bad.tif --rate 0.5 -o out.npz", "bad.tif", "NaN or infinite")


@pytest.mark.parametrize("subcommand", ["reconstruct -o out.png", "info"])
@pytest.mark.parametrize(
    ("changes", "arguments", "cause"),
    [
        ({"version": 2}, {}, "format version 2"),
        ({"format": "other"}, {}, "another format"),
        ({"operator": "os.system"}, {}, "unknown operator"),
        ({"depth": "object"}, {}, "unknown depth"),
        ({}, {"shape": [10**6, 10**6]}, "too large"),
        ({}, {"seed": 1}, "the image would be wrong"),
        ({"arguments": 5}, {}, "corrupt"),
    ],
)
def test_changed_headers(subnyq, measured, subcommand, changes, arguments, cause):
    y, header = measured
    header["arguments"] |= arguments
    np.savez("bad.npz", y=y, header=json.dumps(header | changes))
    subnyq.refuses(f"{subcommand} bad.npz", "bad.npz", cause)


def test_a_wrong_shape_is_reported_with_the_expected_one(subnyq, measured):
    y, header = measured
    np.savez("bad.npz", y=y[:-1], header=json.dumps(header))
    subnyq.refuses("reconstruct bad.npz -o out.png", "(319,)", "(320,)")


@pytest.mark.parametrize("fraction", [0, 0.1, 0.5, 0.9])
def test_truncated_files(subnyq, measured, fraction):
    for name, subcommand in (("photo.npz", "reconstruct"), ("photo.png", "sense --rate 0.1")):
        content = Path(name).read_bytes()
        Path(name).write_bytes(content[: int(fraction * len(content))])
        subnyq.refuses(f"{subcommand} {name} -o out", name, "truncated" if fraction else "empty")


def test_foreign_arrays_get_a_hint(subnyq):
    np.save("plain.npy", np.ones(9))
    np.savez("plain.npz", np.ones(9))
    for name in ("plain.npy", "plain.npz"):
        subnyq.refuses(f"reconstruct {name} -o out.png", "not a measurement file", "--matrix")


def test_a_missing_extra_says_what_to_install(subnyq, measured, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    line = "reconstruct photo.npz -o out.png --scheduler tcp://127.0.0.1:0"
    subnyq.refuses(line, "pip install 'subnyq[dask]'")


def test_control_characters_in_names_are_escaped(subnyq):
    subnyq.refuses("info 'a\x1b[2J\nb.png'", r"a\x1b[2J")
