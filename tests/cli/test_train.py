from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import subnyq as sq

TRAIN = "train in --steps 3 --batch 1 --crop 24 -o my.safetensors"


@pytest.fixture
def image_directory(subnyq, colour):
    Path("in").mkdir()
    for index in range(3):
        Image.fromarray(np.uint8(colour[5 * index :][:43, :50])).save(f"in/{index}.png")


def compute_score(file):
    return sq.psnr(*(np.asarray(Image.open(path)) for path in (file, "in/0.png")))


def test_shipped_weights_need_no_options(subnyq, image_directory):
    subnyq("sense in/0.png --operator r2cs --rate 0.3 -o y.npz")
    assert "r2cs" in subnyq("reconstruct y.npz -o back.png").out
    assert compute_score("back.png") > 30


def test_trained_weights_measure_and_decode(subnyq, image_directory):
    result = subnyq(f"{TRAIN} --rate 0.04 --colour")
    assert "after 3 steps on 2 images" in result.out
    assert "100%  step 3  validation" in result.err
    subnyq("sense in/0.png --operator r2cs --rate 0.04 --weights my.safetensors -o y.npz")
    assert "r2cs" in subnyq("reconstruct y.npz --weights my.safetensors -o back.png").out
    assert compute_score("back.png") > 18
    subnyq.refuses(TRAIN, "already exists", "--force")
    subnyq.refuses("reconstruct y.npz --method r2cs -o other.png", "--weights")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train nowhere -o w", "no such directory"),
        ("train in -o w", "112x112"),
        (f"{TRAIN} --minutes 1", "not both"),
        (f"{TRAIN} --model resnet", "csnet"),
        (f"{TRAIN} --crop 26", "multiple of 8"),
        (f"{TRAIN} --device abacus", "abacus"),
        (f"{TRAIN} --start in/0.png", "safetensors"),
        ("sense in/0.png --operator r2cs --rate 0.15 -o y.npz", "subnyq train"),
    ],
)
def test_invalid_options_are_rejected(line, cause, subnyq, image_directory):
    subnyq.refuses(line, cause)
