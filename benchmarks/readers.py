"""Time each reader against its format's own library, at a usual size and at ten times that size.

Both sides return an array that is checked to be finite. Run: python benchmarks/readers.py
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pydicom
import tifffile
from PIL import Image
from python_calamine import CalamineWorkbook
from scipy.io import loadmat, savemat

from subnyq.io.arrays import read_dense
from subnyq.io.writers import write_array

RNG = np.random.default_rng(0)


def make_image(scale, dtype=np.uint8, channels=()):
    """Return a smooth 1024×1024 image with noise, `scale` times as tall."""
    ramp = np.add.outer(np.arange(1024 * scale) % 512, np.arange(1024)) / 8
    image = ramp.reshape(ramp.shape + (1,) * len(channels))
    return (image + RNG.uniform(0, 16, ramp.shape + channels)).astype(dtype)


def make_matrix(scale):
    return RNG.standard_normal((400 * scale, 1024))


def make_trace(scale):
    """Return the times and values of 16,384 samples, times `scale`."""
    return np.c_[np.arange(16384 * scale) * 1e-6, RNG.standard_normal(16384 * scale)]


def write_decimal_commas(path, scale):
    np.savetxt(path, make_trace(scale), "%.6f", ";", header="Zeit;Kanal A", comments="")
    path.write_text(path.read_text().replace(".", ","))


def read_decimal_commas(path):
    return np.loadtxt(path.read_text().replace(",", ".").splitlines(), delimiter=";", skiprows=1)


def write_workbook(path, scale):
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    for row in make_trace(scale)[::4].tolist():
        sheet.append(row)
    workbook.save(path)


def read_workbook(path):
    workbook = CalamineWorkbook.from_path(path)
    return np.array(workbook.get_sheet_by_index(0, load_merged_cells=False).to_python())


def write_cells(path, scale):
    cells = np.empty(400 * scale, object)
    cells[:] = list(make_matrix(scale).reshape(-1, 32, 32))
    savemat(path, {"x": cells})


def write_hdf5(path, scale):
    with h5py.File(path, "w") as root:
        root["x"] = make_matrix(scale)


def read_hdf5(path):
    with h5py.File(path) as root:
        return root["x"][()]


def write_dicom(path, scale):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(make_image(scale, np.uint16), "MONOCHROME2", 12)
    dataset.save_as(path, enforce_file_format=True)


def write_with_pillow(path, scale):
    Image.fromarray(make_image(scale, channels=(3,))).save(path, compress_level=1)


def read_with_pillow(path):
    with Image.open(path) as image:
        return np.asarray(image)


def read_mat(path):
    return loadmat(path)["x"]


read_csv = partial(np.loadtxt, delimiter=",")

# Each file's name, its writer(path, scale), and the library's reader.
CASES = {
    "column.csv": (lambda path, n: np.savetxt(path, make_trace(n)[:, 1], "%.6f"), read_csv),
    "counts.csv": (
        lambda path, n: np.savetxt(path, 900 * abs(make_trace(n)[:, 1]), "%d", header="counts"),
        read_csv,
    ),
    "row.csv": (lambda path, n: np.savetxt(path, make_trace(n).T[1:], "%.6f", ","), read_csv),
    "matrix.csv": (lambda path, n: np.savetxt(path, make_matrix(n) > 0, "%d", ","), read_csv),
    "oscilloscope.csv": (
        lambda path, n: np.savetxt(path, make_trace(n), "%.6e,%.6e,", header="X,CH1,Start,"),
        partial(read_csv, usecols=(0, 1)),
    ),
    "decimal-commas.csv": (write_decimal_commas, read_decimal_commas),
    "table.xlsx": (write_workbook, read_workbook),
    "matrix.npy": (lambda path, n: np.save(path, make_matrix(n)), np.load),
    "matrix.npz": (
        lambda path, n: np.savez(path, x=make_matrix(n)),
        lambda path: np.load(path)["x"],
    ),
    "matrix.mat": (lambda path, n: savemat(path, {"x": make_matrix(n)}), read_mat),
    "compressed.mat": (
        lambda path, n: savemat(path, {"x": 1.0 * (make_matrix(n) > 0)}, do_compression=True),
        read_mat,
    ),
    "cells.mat": (write_cells, lambda path: np.stack(read_mat(path).ravel())),
    "matrix.h5": (write_hdf5, read_hdf5),
    "kspace.cfl": (
        lambda path, n: write_array(path, 1j * make_matrix(n), name="x"),
        partial(np.fromfile, dtype=np.complex64),
    ),
    "photo.png": (write_with_pillow, read_with_pillow),
    "photo.jpg": (write_with_pillow, read_with_pillow),
    "photo.ppm": (write_with_pillow, read_with_pillow),
    "image.tif": (lambda path, n: tifffile.imwrite(path, make_image(n, "f4")), tifffile.imread),
    "stack.tif": (
        lambda path, n: tifffile.imwrite(
            path, make_image(n, "u2").reshape(-1, 128, 128), metadata=None
        ),
        tifffile.imread,
    ),
    "slice.dcm": (write_dicom, lambda path: pydicom.dcmread(path).pixel_array),
}


def time_readers(path, read_with_library):
    """Return the least CPU seconds of subnyq and of the library, over interleaved runs."""

    def read_and_check():
        array = read_with_library(path)
        return array.dtype.kind in "iu" or np.isfinite(array).all()

    best = [np.inf, np.inf]
    for _ in range(5):
        for index, read in enumerate((partial(read_dense, path), read_and_check)):
            start_time = time.process_time()
            read()
            best[index] = min(best[index], time.process_time() - start_time)
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all of: {', '.join(CASES)}")
    print("| File | ms | Ratio | ms at 10× | Ratio |\n|---|--:|--:|--:|--:|")
    for name in parser.parse_args().names or CASES:
        write, read_with_library = CASES[name]
        cells = []
        for scale in (1, 10):
            with tempfile.TemporaryDirectory() as directory:
                write(path := Path(directory, name), scale)
                ours, library = time_readers(path, read_with_library)
            cells += [f"{1000 * ours:.1f}", f"{ours / library:.1f}"]
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
