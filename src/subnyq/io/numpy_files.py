"""NumPy's formats, and the checks that all readers share. Nothing is ever unpickled."""

from math import prod
from pathlib import Path
from typing import IO, Any, Self
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from subnyq._validation import Array, as_finite

MAX_BYTES = 2**33
# Above this size, real data does not reach this compression ratio; a decompression bomb does.
_MAX_UNCHECKED_BYTES = 2**28
_MAX_COMPRESSION_RATIO = 200


def check_size(byte_count: int, file: Path) -> None:
    """Reject an array of `byte_count` bytes that is too large, or too large to be in `file`."""
    if byte_count > MAX_BYTES:
        raise ValueError(
            f"declares {byte_count:,} bytes, which is too large: the limit is {MAX_BYTES:,}"
        )
    if byte_count > _MAX_UNCHECKED_BYTES and byte_count > _MAX_COMPRESSION_RATIO * (
        file_size := file.stat().st_size
    ):
        raise ValueError(
            f"declares {byte_count:,} bytes, which is too large for a file of {file_size:,}; "
            "if that is correct, save it without compression"
        )


def check_finite(name: str, values: Array) -> None:
    """Reject NaN and infinity. Either makes the sum non-finite, which is faster to compute."""
    if values.dtype.kind in "fc" and not np.isfinite(np.einsum("i->", values.ravel("K"))):
        as_finite(name, values)


def check_indices(matrix: Any) -> None:
    """Reject a sparse matrix with an index out of range, which SciPy would use unchecked."""
    if hasattr(matrix, "indptr"):
        matrix.check_format(full_check=True)
        if (matrix.indptr[1:] < matrix.indptr[:-1]).any():  # unchecked if the last one is 0
            raise ValueError("corrupt: the indices of a sparse matrix are out of order")


def describe_npy(stream: IO[bytes], length: int) -> tuple[tuple[int, ...], np.dtype]:
    """Return the shape and dtype of the .npy of `length` bytes in `stream`, if it is complete."""
    if stream.read(len(npy.MAGIC_PREFIX)) != npy.MAGIC_PREFIX:
        raise ValueError("not a NumPy array file")
    stream.seek(0)
    try:
        is_version_1 = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
        shape, _, dtype = read_header(stream)
    except ValueError:
        raise ValueError("truncated or corrupt: the array's header cannot be read") from None
    if not dtype.hasobject and stream.tell() + prod(shape) * dtype.itemsize > length:
        raise ValueError(f"truncated or corrupt: too small for the shape {shape} that it declares")
    return shape, dtype


def read_npy(stream: IO[bytes], length: int, file: Path) -> Array:
    shape, dtype = describe_npy(stream, length)
    if dtype.hasobject:
        raise ValueError("holds pickled Python objects, which are never loaded; save plain arrays")
    check_size(prod(shape) * dtype.itemsize, file)
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


class Archive:
    """An open .npz file."""

    def __init__(self, file: Path) -> None:
        self._file, self._zip = file, ZipFile(file)
        self._members = {
            member.filename.removesuffix(".npy"): member
            for member in self._zip.infolist()
            if member.filename.endswith(".npy")
        }
        self.names = list(self._members)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._zip.close()

    def size(self, name: str) -> int:
        """Return the uncompressed size of a member in bytes."""
        return self._members[name].file_size

    def describe(self, name: str) -> tuple[tuple[int, ...], np.dtype]:
        with self._zip.open(self._members[name]) as stream:
            return describe_npy(stream, self.size(name))

    def read(self, name: str) -> Array:
        with self._zip.open(self._members[name]) as stream:
            return read_npy(stream, self.size(name), self._file)
