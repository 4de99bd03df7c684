"""BART's arrays: a text .hdr with the dimensions, and a .cfl of complex64 in column-major order."""

from math import prod
from pathlib import Path

import numpy as np

from subnyq._validation import Array
from subnyq.io.filesystem import open_atomic
from subnyq.io.numpy_files import check_size

# The axis numbers of BART's src/misc/mri.h. Axes 0 to 2 are space.
AXIS_COUNT = 16
COIL_AXIS = 3
MAP_AXIS = 4
ECHO_AXIS = 5
COEFFICIENT_AXIS = 6
TIME_AXIS = 10
SECOND_TIME_AXIS = 11
SLICE_AXIS = 13


def read_cfl(file: Path) -> Array:
    """Read the pair that `file` belongs to, as a complex64 array with all 16 of BART's axes."""
    header_path, data_path = file.with_suffix(".hdr"), file.with_suffix(".cfl")
    for path in (header_path, data_path):
        if not path.is_file():
            raise ValueError(f"the other file of the pair, {path.name}, is missing")
    lines = [line.strip() for line in header_path.read_text("utf-8-sig", "replace").splitlines()]
    lines = list(filter(None, lines))
    fields = lines[lines.index("# Dimensions") + 1].split() if "# Dimensions" in lines[:-1] else []
    if not fields or not all(field.isdecimal() for field in fields):
        raise ValueError(f"{header_path.name} has no '# Dimensions' line followed by integers")
    shape = [int(field) for field in fields]
    expected_size, actual_size = 8 * prod(shape), data_path.stat().st_size
    if expected_size != actual_size:
        raise ValueError(
            f"truncated or mismatched: {header_path.name} declares {expected_size:,} bytes, "
            f"but {data_path.name} has {actual_size:,}"
        )
    check_size(expected_size, data_path)
    shape += [1] * (AXIS_COUNT - len(shape))
    return np.fromfile(data_path, "<c8").reshape(shape, order="F")


def write_cfl(file: Path, array: Array, *, overwrite: bool = False) -> None:
    """Write `array` as a pair. The .cfl is published last, so it never exists without its .hdr."""
    shape = [*array.shape, *[1] * (AXIS_COUNT - array.ndim)]
    with (
        open_atomic(file, overwrite=overwrite) as data,
        open_atomic(file.with_suffix(".hdr"), overwrite=overwrite) as header,
    ):
        header.write(f"# Dimensions\n{' '.join(map(str, shape))}\n".encode())
        data.write(array.astype("<c8").tobytes(order="F"))
        data.flush()
