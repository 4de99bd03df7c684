import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse.linalg import LinearOperator

import subnyq as sq
from subnyq.io.measurements import is_same_operator, read_measurements
from subnyq.operators.registry import OPERATOR_CLASSES

DIRECTORY = Path(__file__).with_name("version1")
FILES = sorted(DIRECTORY.glob("*.npz"))
GENERATOR = runpy.run_path(str(DIRECTORY / "make.py"))
EXAMPLES = GENERATOR["make_operators"]()


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_version_1_file_rebuilds_its_operator(file):
    y, op = sq.load(file)
    np.testing.assert_allclose(op(GENERATOR["make_image"](op.shape)), y, atol=1e-5 * abs(y).max())


def test_every_operator_has_a_stored_file():
    assert {type(sq.load(file)[1]).__name__ for file in FILES} == set(OPERATOR_CLASSES)


@pytest.mark.parametrize("op", EXAMPLES.values(), ids=EXAMPLES)
def test_save_and_load_round_trip(tmp_path, rng, op):
    image = rng.random(op.shape)
    sq.save(tmp_path / "a.npz", op(image), op, noise=0.5, depth="uint16")
    stored = read_measurements(tmp_path / "a.npz")
    np.testing.assert_array_equal(stored.y, op(image), strict=True)
    np.testing.assert_allclose(stored.op(image), stored.y, atol=1e-9)
    assert (stored.noise, stored.depth) == (0.5, "uint16")
    assert [other for other in EXAMPLES.values() if is_same_operator(stored.op, other)] == [op]


def test_numpy_alone_reads_the_file():
    with np.load(DIRECTORY / "block-gaussian.npz", allow_pickle=False) as stored:
        header = json.loads(stored["header"].item())
        assert stored["y"].size == 140
    assert (header["version"], header["operator"]) == (1, "BlockGaussian")
    assert header["arguments"] == {"shape": [35, 40], "rate": 0.1, "block": 32, "seed": 3}


def test_modified_matrix_is_detected(tmp_path):
    with np.load(DIRECTORY / "matrix.npz") as stored:
        arrays = dict(stored)
    arrays["operator.matrix"][7, 9] *= -1
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(ValueError, match="the image would be wrong"):
        sq.load(tmp_path / "a.npz")


def test_flipped_bit_is_detected(tmp_path):
    content = bytearray((DIRECTORY / "spectral.npz").read_bytes())
    content[content.index(sq.load(DIRECTORY / "spectral.npz")[0].tobytes())] ^= 1
    (tmp_path / "a.npz").write_bytes(content)
    with pytest.raises(ValueError, match="corrupt"):
        sq.load(tmp_path / "a.npz")


def test_failed_save_leaves_no_file(tmp_path):
    matrix_free = sq.Matrix((2, 2), LinearOperator((4, 4), lambda x: x, lambda y: y, dtype=float))
    with pytest.raises(ValueError, match="cannot be saved"):
        sq.save(tmp_path / "a.npz", np.ones(4), matrix_free)
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        sq.save(tmp_path / "a.npz", np.ones(3), EXAMPLES["matrix"])
    assert list(tmp_path.iterdir()) == []


def test_an_existing_file_is_replaced_only_on_request(tmp_path):
    file, op = tmp_path / "a.npz", EXAMPLES["matrix"]
    sq.save(file, np.zeros(20), op)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        sq.save(file, np.ones(20), op)
    assert not sq.load(file)[0].any()
    sq.save(file, np.ones(20), op, overwrite=True)
    assert sq.load(file)[0].all()
