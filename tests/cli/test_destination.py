"""--force never replaces an input, and --resume never keeps a result of other inputs or options."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from subnyq.io.bart import write_cfl


@pytest.mark.parametrize(
    "line",
    [
        "reconstruct y.npy --matrix m.npy --shape 4x4 -o y.npy",
        "reconstruct y.npy --matrix m.npy --shape 4x4 -o m.npy",
        "reconstruct y.npy --matrix m.npy --shape 4x4 -o link.npy",
        "reconstruct y.npy --matrix own -o own/1.png",
        "reconstruct y.npy --operator hadamard --shape 4x4 --row-indices rows.npy -o rows.npy",
        "reconstruct y.hdr --matrix m.npy --shape 4x4 -o y.cfl",
        "reconstruct y.npy --matrix m.npy --shape 4x4 --weights rows.npy -o rows.npy",
        "reconstruct y.npy --matrix m.npy --shape 4x4 --set mixture=rows.npy -o rows.npy",
        "sense own/1.png --matrix m.npz -o m.npz",
        "patterns --matrix frames --shape 4x4 -o frames",
        "patterns frames/operator.npz -o frames",
        "patterns --matrix m.npy --shape 4x4 -o m.npy",
    ],
)
def test_force_does_not_replace_an_input(subnyq, line):
    np.save("y.npy", np.ones(16))
    write_cfl(Path("y.cfl"), np.ones(16))
    np.save("m.npy", np.eye(16))
    np.savez("m.npz", np.eye(16))
    np.save("rows.npy", np.arange(16))
    Path("link.npy").symlink_to("m.npy")
    subnyq("patterns --matrix m.npy --shape 4x4 -o frames")
    Path("own").mkdir()
    for index, pattern in enumerate(np.eye(16, dtype=bool)):
        Image.fromarray(pattern.reshape(4, 4)).save(f"own/{index}.png")
    subnyq.refuses(f"{line} --force", "is one of the inputs")


def test_resume_solves_only_what_is_missing(subnyq, image_directory, solved):
    subnyq("sense in --rate 0.3 -o measured")
    subnyq("reconstruct measured/0.npz measured/3.npz -o back")
    Path("back/0.png").write_text("edited")
    shutil.copytree("measured", "moved")
    assert "skipped 2 of 6" in subnyq("reconstruct moved -o back --resume").err
    assert (len(solved), len(list(Path("back").glob("*.png")))) == (6, 6)
    assert Path("back/0.png").read_text() == "edited"


@pytest.mark.parametrize("output", ["out/", "out.npz"])
def test_resume_refuses_other_options_and_inputs(subnyq, photo, rng, output):
    np.save("mask.npy", rng.random(photo.shape) < 0.5)
    line = f"sense photo.png --operator pixels --mask mask.npy -o {output}"
    subnyq(line)
    subnyq(f"{line} --resume")
    assert "skipped 1 of 1" in subnyq(f"{line} --resume").err
    subnyq.refuses(f"{line} --noise 1 --resume", "other options")
    np.save("mask.npy", rng.random(photo.shape) < 0.5)
    subnyq.refuses(f"{line} --resume", "other options")
    subnyq(f"{line} --force")
    assert "skipped 1 of 1" in subnyq(f"{line} --resume").err
    Image.fromarray(photo[::-1]).save("photo.png")
    subnyq.refuses(f"{line} --resume", "another input")


@pytest.mark.parametrize("suffix", ["png", "mat", "cfl"])
def test_resume_compares_a_result_that_has_no_record(subnyq, photo, suffix):
    subnyq("sense photo.png --rate 0.3 -o photo.npz")
    line = f"reconstruct photo.npz --method linear -o a.{suffix}"
    subnyq(line)
    subnyq.refuses(f"{line} --noise 30 --resume", "other options")
    subnyq(f"{line} --resume")
