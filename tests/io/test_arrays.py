from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import h5py
import numpy as np
import pytest
from numpy.lib import format as npy
from scipy import sparse
from scipy.io import savemat

from subnyq.io.arrays import (
    ArraySource,
    list_variables,
    read_array,
    read_dense,
    read_ground_truth,
    to_complex,
)
from subnyq.io.writers import write_array

REAL = np.arange(12.0).reshape(3, 4) ** 2
COMPLEX = REAL + 1j * REAL[::-1]


@pytest.fixture(autouse=True)
def _enter_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_matlab_73(name, **arrays):
    """MATLAB's layout: a 512-byte user block, axes reversed, complex numbers as pairs."""
    with h5py.File(name, "w", userblock_size=512) as root:
        for key, array in arrays.items():
            if sparse.issparse(array):
                item, columns = root.create_group(key), array.tocsc()
                item["data"] = columns.data
                item["ir"], item["jc"] = np.uint64(columns.indices), np.uint64(columns.indptr)
                item.attrs["MATLAB_sparse"] = np.uint64(array.shape[0])
            else:
                pairs = [("real", float), ("imag", float)]
                stored = array.T.copy().view(pairs) if np.iscomplexobj(array) else array.T
                item = root.create_dataset(key, data=stored)
            item.attrs["MATLAB_class"] = np.bytes_("double")
    with Path(name).open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file")


def save_hdf5(name, **arrays):
    with h5py.File(name, "w") as root:
        root.update(arrays)


def save_cfl(name, x):
    Path(name).write_bytes(x.astype("<c8").tobytes("F"))
    Path(name).with_suffix(".hdr").write_text("# Dimensions\n3 4 1 1 \n# Command\nfft\n")


CONTAINERS = {
    "a.npz": np.savez_compressed,
    "v4.mat": lambda name, **arrays: savemat(name, arrays, format="4"),
    "v7.mat": lambda name, **arrays: savemat(name, arrays, do_compression=True),
    "v73.mat": save_matlab_73,
    "a.h5": save_hdf5,
}
FORMATS = {**CONTAINERS, "a.npy": lambda name, x: np.save(name, x), "a.cfl": save_cfl}


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("array", [REAL, COMPLEX], ids=["real", "complex"])
def test_every_format(name, array):
    FORMATS[name](name, x=array)
    np.testing.assert_array_equal(read_dense(name), array)


@pytest.mark.parametrize("name", CONTAINERS)
def test_several_candidates_are_listed(name):
    CONTAINERS[name](name, a=REAL, b=COMPLEX, gain=np.ones((1, 1)))
    with pytest.raises(ValueError, match=rf"several arrays: a \(3x4\), b \(3x4\); .*{name}:a"):
        read_dense(name)
    with pytest.raises(ValueError, match="has no array 'c'; it has a"):
        read_dense(f"{name}:c")
    np.testing.assert_array_equal(read_dense(f"{name}:a"), REAL)
    np.testing.assert_array_equal(read_dense(name, prefer_complex=True), COMPLEX)


def test_matlab_structs_and_text():
    savemat("a.mat", {"run": {"y": REAL, "note": "second try"}, "who": "bench"})
    np.testing.assert_array_equal(read_dense("a.mat"), REAL)
    np.testing.assert_array_equal(read_dense("a.mat:run.y"), REAL)


def test_sparse_matrices_stay_sparse():
    matrix = sparse.csc_array(REAL % 3)
    sparse.save_npz("a.npz", matrix)
    savemat("a.mat", {"x": matrix})
    save_matlab_73("b.mat", x=matrix)
    for name in ("a.npz", "a.mat", "b.mat"):
        np.testing.assert_array_equal(read_array(name).toarray(), REAL % 3)


@pytest.mark.parametrize(("index", "pointers"), [(99, [0, 1, 1]), (0, [0, 99, 0])])
def test_a_sparse_matrix_with_an_index_out_of_range(index, pointers):
    parts = {"data": [1.0], "indices": [index], "indptr": pointers}
    np.savez("a.npz", format="csr", shape=(2, 2), **parts)
    with pytest.raises(ValueError, match="indices"):
        read_array("a.npz")


def test_barts_pair_by_any_of_its_names():
    save_cfl("a.cfl", COMPLEX)
    for name in ("a", "a.hdr"):
        np.testing.assert_array_equal(read_dense(name), COMPLEX)
    write_array("b.cfl", COMPLEX, name="x")
    assert Path("b.cfl").read_bytes() == Path("a.cfl").read_bytes()
    assert Path("b.hdr").read_text() == "# Dimensions\n3 4" + " 1" * 14 + "\n"
    Path("a.hdr").unlink()
    with pytest.raises(ValueError, match=r"a\.hdr, is missing"):
        read_dense("a.cfl")


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("fraction", [0.05, 0.5, 0.9])
def test_truncated_files(name, fraction):
    FORMATS[name](name, x=COMPLEX)
    content = Path(name).read_bytes()
    Path(name).write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(ValueError, match=f"{name}: .*(truncated|mismatched|Not enough bytes)"):
        read_dense(name)


@pytest.mark.parametrize("name", FORMATS)
def test_nan_is_located(name):
    FORMATS[name](name, x=np.where(REAL == 36, np.nan, REAL))
    with pytest.raises(ValueError, match=r"NaN or infinite.*\(1, 2\)"):
        read_dense(name)


class TouchOnUnpickle:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_nothing_is_unpickled():
    np.save("a.npy", np.array([TouchOnUnpickle(), TouchOnUnpickle()]))
    np.savez("a.npz", x=np.array([TouchOnUnpickle(), TouchOnUnpickle()]))
    for name in ("a.npy", "a.npz"):
        with pytest.raises(ValueError, match="pickled"):
            read_dense(name)
    assert not Path("unpickled").exists()


def test_hdf5_never_reads_other_files():
    REAL.tofile("other.bin")
    with h5py.File("a.h5", "w") as root:
        root.create_dataset("x", (3, 4), float, external=[("other.bin", 0, REAL.nbytes)])
    with pytest.raises(ValueError, match="other files"):
        read_dense("a.h5")


def test_oversized_arrays_are_rejected_before_allocation():
    with Path("a.npy").open("wb") as stream:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        npy.write_array_header_1_0(stream, header)
    with ZipFile("a.npz", "w", ZIP_DEFLATED) as archive:
        archive.write("a.npy")
    for name, size in (("a.h5", 10**6), ("b.h5", 20000)):
        with h5py.File(name, "w") as root:
            root.create_dataset("x", (size, size), float, chunks=(10, 10))
    save_cfl("a.cfl", COMPLEX)
    Path("a.hdr").write_text("# Dimensions\n1000000 1000000\n")
    sparse.save_npz("b.npz", sparse.csr_array((10**5, 10**5)))
    for name in ("a.npy", "a.npz", "a.h5", "b.h5", "a.cfl", "b.npz"):
        with pytest.raises(ValueError, match=r"claim|declare"):
            read_dense(name)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.tdms", b"TDSm\0\0", "LabVIEW TDMS"),
        ("a.hdf", b"\x0e\x03\x13\x01\0", "HDF4"),
        ("a.mat", b"# Created by Octave 9", "save it with -v7"),
        ("a.npy", b"1,2,3", "not a NumPy array file"),
    ],
)
def test_unsupported_formats_are_named(name, content, cause):
    Path(name).write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        read_dense(name)


@pytest.mark.parametrize(
    "fields", [("real", "imaginary"), ("Re", "Im"), ("i", "r"), ("REAL", "IMAG")]
)
@pytest.mark.parametrize("name", ["a.h5", "a.npz", "a.npy"])
def test_complex_compound_types(name, fields):
    records = np.empty(REAL.shape, [(field, "i2") for field in fields])
    for field in fields:
        records[field] = COMPLEX.real if field[0] in "rR" else COMPLEX.imag
    FORMATS[name](name, x=records)
    np.testing.assert_array_equal(read_dense(name), COMPLEX)


@pytest.mark.parametrize("name", CONTAINERS)
@pytest.mark.parametrize("parts", [("re", "im"), ("k_real", "k_imag"), ("realK", "imagK")])
def test_complex_pairs_of_variables(name, parts):
    CONTAINERS[name](name, **{parts[0]: COMPLEX.real, parts[1]: COMPLEX.imag})
    np.testing.assert_array_equal(read_dense(name), COMPLEX)
    np.testing.assert_array_equal(read_dense(f"{name}:{parts[1]}"), COMPLEX.imag)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_complex_parts_on_any_axis(axis):
    parts = np.stack([COMPLEX.real, COMPLEX.imag], axis)
    np.testing.assert_array_equal(to_complex(parts), COMPLEX)
    for array in (REAL, np.stack([parts, parts])):
        with pytest.raises(ValueError, match="real and imaginary parts on the only axis"):
            to_complex(array)


def test_other_compound_types_expose_their_fields():
    save_hdf5("a.h5", log=np.rec.fromarrays([REAL[0], REAL[1]], names="time,value"))
    np.testing.assert_array_equal(read_dense("a.h5:log.value"), REAL[1])
    with pytest.raises(ValueError, match=r"log.time \(4\), log.value \(4\)"):
        read_dense("a.h5")


def test_hdf5_links():
    save_hdf5("other.h5", secret=REAL)
    with h5py.File("a.h5", "w") as root:
        root["runs/1/y"] = REAL
        root["latest"] = h5py.SoftLink("/runs/1")
        root["runs/relative"] = h5py.SoftLink("1/y")
        root["runs/1/parent"] = h5py.SoftLink("/runs")
        root["loop"], root["dangling"] = h5py.SoftLink("/loop"), h5py.SoftLink("/absent")
        root["external"] = h5py.ExternalLink("other.h5", "/")
        root["indirect"] = h5py.SoftLink("/external/secret")
    for selector in ("", ":latest/y", ":/runs/relative", ":runs/1/y"):
        np.testing.assert_array_equal(read_dense(f"a.h5{selector}"), REAL)
    with pytest.raises(ValueError, match=r"in the other file other\.h5"):
        read_dense("a.h5:indirect")


def test_missing_hdf5_filter_is_named():
    with h5py.File("a.h5", "w") as root:
        dataset = root.create_dataset(
            "x", (4,), float, chunks=(4,), compression=32001, allow_unknown_filter=True
        )
        dataset.id.write_direct_chunk((0,), bytes(16))
    with pytest.raises(ValueError, match="compression filter Blosc, which is not installed"):
        read_dense("a.h5")


def test_matlab_73_cells_structs_and_objects():
    with h5py.File("a.mat", "w", userblock_size=512) as root:

        def add_dataset(name, data, matlab_class):
            root.create_dataset(name, data=data).attrs["MATLAB_class"] = np.bytes_(matlab_class)
            return root[name].ref

        references = [[add_dataset(f"#refs#/{k}", k * REAL.T, "double")] for k in (1, 2)]
        add_dataset("run/frames", np.array(references, h5py.ref_dtype), "cell")
        root["run"].attrs["MATLAB_class"] = np.bytes_("struct")
        add_dataset("label", np.uint32([[0xDD000000, 2, 1, 1, 1, 1]]), "string")
    for selector in ("", ":run.frames"):
        np.testing.assert_array_equal(read_dense(f"a.mat{selector}"), [REAL, 2 * REAL])
    assert list(list_variables("a.mat")) == ["run.frames"]
    with pytest.raises(ValueError, match="MATLAB string object, which is not supported"):
        read_dense("a.mat:label")


def test_clip_gets_its_frames_first():
    clip = np.arange(24.0).reshape(2, 3, 4)
    savemat("a.mat", {"orig": clip.transpose(1, 2, 0), "mask": np.ones((3, 4, 2))})
    np.save("a.npy", clip)
    for name in ("a.mat", "a.npy"):
        image = read_ground_truth(ArraySource.parse(name), has_frames=True)
        assert image.has_frames
        np.testing.assert_array_equal(image.pixels, clip)
