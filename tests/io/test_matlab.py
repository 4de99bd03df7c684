import struct
import zlib
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from scipy import io, sparse

from subnyq.io.arrays import list_variables, read_array, read_dense

SCIPY_SAMPLES = Path(io.__file__).parent / "matlab/tests/data"
ARRAY = np.arange(12.0).reshape(3, 4)


def encode_mat(value):
    stream = BytesIO()
    io.savemat(stream, {"x": value})
    return stream.getvalue()


def compress_mat(content):
    payload = zlib.compress(content[128:])
    return content[:128] + struct.pack("=II", 15, len(payload)) + payload


def make_cells(shape, make_element):
    cells = np.empty(shape, object)
    for index in np.ndindex(shape):
        cells[index] = make_element(*index)
    return cells


@pytest.mark.parametrize("encode", [bytes, compress_mat])
def test_corrupt_tags_raise_instead_of_crashing(encode, tmp_path):
    fields = {"y": np.eye(2), "z": 1j, "s": sparse.eye_array(2), "c": np.array([1, "a"], object)}
    valid, path, error_count = encode_mat(fields), tmp_path / "a.mat", 0
    for offset in range(128, len(valid), 4):
        for word in (0, 14, 0x806, 0x1E_0005):
            path.write_bytes(encode(valid[:offset] + struct.pack("=I", word) + valid[offset + 4 :]))
            try:
                read_array(f"{path}:x.y")
            except ValueError:
                error_count += 1
    assert error_count > 100


def test_checksum_reveals_corrupt_compressed_values(tmp_path, rng):
    content = bytearray(compress_mat(encode_mat(rng.integers(0, 256, 1000, np.uint8))))
    content[600] ^= 1
    (tmp_path / "a.mat").write_bytes(content)
    with pytest.raises(ValueError, match="corrupt"):
        read_array(tmp_path / "a.mat")


def test_files_written_by_matlab_match_scipy():
    """SciPy ships every class of variable, from several releases and in both byte orders."""
    patterns = ("test*_[4-7].[1-5]*_*.mat", "*functions.mat", "logical_sparse.mat")
    paths = [path for pattern in patterns for path in SCIPY_SAMPLES.glob(pattern)]
    if not paths:
        pytest.skip("this SciPy was packaged without its tests")
    for path in (path for path in paths if "hdf5" not in path.name):
        variables = list_variables(path)
        for name, expected in io.loadmat(path, spmatrix=False).items():
            if sparse.issparse(expected):
                np.testing.assert_array_equal(variables[name].read().toarray(), expected.toarray())
            elif name[0] != "_" and expected.dtype.kind in "iufc":
                np.testing.assert_array_equal(variables[name].read(), expected)


@pytest.mark.parametrize("shape", [(1, 5), (5, 1), (2, 3)])
@pytest.mark.parametrize("element", [ARRAY, ARRAY.reshape(12, 1), 1j * ARRAY])
def test_cell_array_of_equal_arrays_is_stacked(tmp_path, shape, element):
    io.savemat(tmp_path / "a.mat", {"x": make_cells(shape, lambda i, j: element + 10 * i + j)})
    expected = [[element + 10 * i + j for j in range(shape[1])] for i in range(shape[0])]
    np.testing.assert_array_equal(read_dense(tmp_path / "a.mat"), np.squeeze(expected))


def test_unequal_cells_are_selected_by_index(tmp_path):
    io.savemat(path := tmp_path / "a.mat", {"x": make_cells((1, 2), lambda _, j: ARRAY[j:])})
    np.testing.assert_array_equal(read_dense(f"{path}:x{{2}}"), ARRAY[1:])
    with pytest.raises(ValueError, match="cell array whose cells differ in size"):
        read_dense(f"{path}:x")


def test_struct_array_fields_are_stacked(tmp_path):
    structs = np.array([(ARRAY, "a"), (-ARRAY, "b")], [("y", object), ("note", object)])
    io.savemat(path := tmp_path / "a.mat", {"run": structs})
    np.testing.assert_array_equal(read_dense(f"{path}:run.y"), [ARRAY, -ARRAY])


def test_string_object_is_skipped_and_named(tmp_path):
    def pack_element(kind, payload):
        return struct.pack("=II", kind, len(payload)) + payload + bytes(-len(payload) % 8)

    names = b"".join(pack_element(1, name) for name in (b"label", b"MCOS", b"string"))
    opaque = pack_element(6, struct.pack("=II", 17, 0)) + names + encode_mat(np.uint32(1))[128:]
    (path := tmp_path / "a.mat").write_bytes(encode_mat(ARRAY) + pack_element(14, opaque))
    np.testing.assert_array_equal(read_dense(path), ARRAY)
    with pytest.raises(ValueError, match="MATLAB string object, which is not supported"):
        read_dense(f"{path}:label")
