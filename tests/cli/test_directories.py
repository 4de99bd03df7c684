from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

import subnyq as sq


def list_names(directory):
    return sorted(file.name for file in Path(directory).glob("[!.]*"))


def test_each_result_is_named_after_its_input(subnyq, image_directory, solved):
    Path("in/notes.txt").touch()
    subnyq("sense in --rate 0.3 -o measured")
    subnyq("reconstruct measured -o back")
    subnyq("reconstruct measured/1.npz measured/4.npz --format npy -o exact")
    assert list_names("back") == [f"{index}.png" for index in range(6)]
    assert list_names("exact") == ["1.npy", "4.npy"]
    y, op = sq.load("measured/4.npz")
    np.testing.assert_array_equal(np.load("exact/4.npy"), op.adjoint(y))


def test_files_with_one_operator_prepare_it_once(subnyq, image_directory, solved):
    subnyq("sense in --rate 0.3 -o measured")
    subnyq("sense in/5.png --rate 0.3 --seed 1 --force -o measured")
    subnyq("reconstruct measured -o back")
    assert [op is solved[0][1] for _, op in solved] == [True] * 5 + [False]


def test_a_bad_file_is_named_and_stops_no_other(subnyq, image_directory):
    Path("in/2.png").write_text("not an image")
    outcome = subnyq.attempt("sense in absent.png --rate 0.3 -o measured")
    assert outcome.status == 1
    first, second, last = outcome.err.splitlines()
    assert ("in/2.png" in first, "absent.png" in second) == (True, True)
    assert last == "subnyq: 2 of 7 inputs failed"
    assert list_names("measured") == [f"{index}.npz" for index in (0, 1, 3, 4, 5)]


def test_a_corrupt_matlab_file_stops_no_other(subnyq, solved):
    for name in "abc":
        savemat(f"{name}.mat", {"y": np.arange(16.0) ** 2})
    with Path("b.mat").open("r+b") as stream:
        stream.seek(-16 * 8 - 8, 2)  # the type of the numbers
        stream.write(bytes(4))
    outcome = subnyq.attempt(
        "reconstruct a.mat b.mat c.mat --operator hadamard --shape 4x4 -o back"
    )
    assert outcome.err.startswith("subnyq: b.mat: ")
    assert (outcome.status, list_names("back")) == (1, ["a.png", "c.png"])


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["a.png", "a.tif"], ["a-png", "a-tif"]),
        (["x/a.png", "y/a.png"], ["x-a", "y-a"]),
        (["x/a.png", "y/A.png"], ["x-a", "y-A"]),
        (["a.png", "a.tif", "a-png.bmp"], ["a-png-2", "a-tif", "a-png"]),
        (["a.1.png", "a.2.png"], ["a.1", "a.2"]),
    ],
)
@pytest.mark.parametrize("direction", [1, -1])
def test_inputs_with_one_stem_never_overwrite_each_other(subnyq, files, expected, direction):
    for width, file in enumerate(map(Path, files), start=4):
        file.parent.mkdir(exist_ok=True)
        Image.new("L", (width, 4)).save(file)
    subnyq(f"sense {' '.join(files[::direction])} --rate 0.5 --force -o out")
    for width, name in enumerate(expected, start=4):
        assert sq.load(f"out/{name}.npz")[1].shape == (4, width)


def test_several_inputs_need_a_nonempty_directory(subnyq, image_directory):
    subnyq.refuses("sense in --rate 0.3 -o all.npz", "the output is a directory")
    subnyq.refuses("reconstruct in -o out", "holds no file ending in .npz")
