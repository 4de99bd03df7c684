"""Arrays from files of any supported format. A source is `FILE` or `FILE:VARIABLE`."""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any, Self

import numpy as np

from subnyq._validation import Array, check_shape
from subnyq.io.bart import read_cfl
from subnyq.io.filesystem import PathLike, wrap_read_errors
from subnyq.io.images import IMAGE_SUFFIXES, is_dicom, read_image_file
from subnyq.io.matlab import read_mat
from subnyq.io.numpy_files import Archive, check_finite, check_size, read_npy
from subnyq.io.pixels import ImageFile
from subnyq.io.text_tables import Table, read_table
from subnyq.io.variables import (
    Node,
    Variable,
    combine_parts,
    describe_array,
    flatten_nodes,
    wrap_array,
)

_log = logging.getLogger(__name__)

HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")
BINARY_SUFFIXES = (".npy", ".npz", ".mat", ".cfl", *HDF5_SUFFIXES)
INPUT_IMAGE_SUFFIXES = (*IMAGE_SUFFIXES, ".npy")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".asc", ".lvm", *_WORKBOOK_SUFFIXES)

_UNSUPPORTED_SIGNATURES = {
    b"# Created by Octave": "is in Octave's text format, which is not supported; save it with -v7",
    b"\x0e\x03\x13\x01": "is an HDF4 file, which is not supported; convert it with h4toh5",
    b"TDSm": "is a LabVIEW TDMS file, which is not supported; export it as .lvm, .csv or .xlsx",
}


@dataclass(frozen=True)
class ArraySource:
    """A file, and optionally the name of a variable or column in it."""

    file: Path
    variable: str | None = None

    @classmethod
    def parse(cls, text: PathLike | ArraySource) -> Self:
        """The name of an existing file is never split. BART's names may lack their suffix."""
        if isinstance(text, ArraySource):
            return cls(text.file, text.variable)
        name = os.fspath(text)
        if not Path(name).exists():
            if Path(name + ".cfl").exists():
                return cls(Path(name + ".cfl"))
            for index in (index for index, character in enumerate(name) if character == ":"):
                if Path(name[:index]).is_file():
                    return cls(Path(name[:index]), name[index + 1 :] or None)
        return cls(Path(name))

    @property
    def suffix(self) -> str:
        return ".cfl" if self.file.suffix == ".hdr" else self.file.suffix.lower()

    def __str__(self) -> str:
        return f"{self.file}:{self.variable}" if self.variable else str(self.file)


def read_array(source: PathLike | ArraySource, *, prefer_complex: bool = False) -> Any:
    """Read the finite array that `source` names; one that is stored sparse stays sparse.

    Without a variable name the file must hold exactly one array, or with `prefer_complex` exactly
    one complex array.
    """
    content = read_content(source, prefer_complex=prefer_complex)
    return content.values if isinstance(content, Table) else content


def read_dense(source: PathLike | ArraySource, *, prefer_complex: bool = False) -> Array:
    return as_dense(read_array(source, prefer_complex=prefer_complex), source)


def as_dense(array: Any, source: PathLike | ArraySource) -> Array:
    if isinstance(array, np.ndarray):
        return array
    with wrap_read_errors(ArraySource.parse(source).file, "an array") as file:
        check_size(prod(array.shape) * array.dtype.itemsize, file)
    return array.toarray()


def to_complex(array: Array, axis: int | None = None) -> Array:
    """Combine the real and imaginary parts along `axis`, by default the only one of length 2."""
    if np.iscomplexobj(array):
        return array
    axes = (
        [index for index, size in enumerate(array.shape) if size == 2] if axis is None else [axis]
    )
    if len(axes) != 1 or array.shape[axes[0]] != 2:
        raise ValueError(
            f"holds real values of shape {array.shape}, but complex ones are expected; save them "
            "as complex, or with the real and imaginary parts on the only axis of length 2"
        )
    return combine_parts(*np.moveaxis(array, axes[0], 0))


def read_ground_truth(source: ArraySource, *, has_frames: bool = False) -> ImageFile:
    """Read an image to be measured, or with `has_frames` a clip, which gets its frames first.

    A MATLAB array has its frames last. Of several arrays, `orig` is taken, which is the name of
    the ground truth in the public snapshot data sets.
    """
    if source.suffix not in BINARY_SUFFIXES:
        image = read_image_file(source.file)
        if has_frames and not image.has_frames and image.pixels.shape[2:] not in ((), (3,)):
            # Some writers label the pages of any stack as channels.
            return ImageFile(np.moveaxis(image.pixels, 2, 0), True, image.peak)
        return image
    array = as_dense(read_content(source, default_name="orig"), source)
    if has_frames := has_frames and array.ndim > 2:
        array = np.moveaxis(array, -1, 0) if source.suffix == ".mat" else array
    with wrap_read_errors(source.file, "an image"):
        check_shape(array.shape[has_frames:])
    dtype = np.uint8 if array.dtype == bool else array.dtype.name
    return ImageFile(
        array.astype(dtype, copy=False), has_frames, 1 if array.dtype == bool else None
    )


def read_content(
    source: PathLike | ArraySource, *, prefer_complex: bool = False, default_name: str | None = None
) -> Any:
    """Like `read_array`, but return a `Table` for a table, unless the source is `FILE:all`.

    The variable `default_name` is read if it exists and `source` names none.
    """
    source = ArraySource.parse(source)
    with wrap_read_errors(source.file, "a file of arrays"):
        file_format = _detect_format(source)
        if file_format in ("text", "workbook"):
            return _read_table(source, file_format)
        with _open_variables(source, file_format, source.variable) as variables:
            if source.variable is None and default_name in variables:
                source = replace(source, variable=default_name)
            array = variables[_select_variable(variables, source, prefer_complex)].read()
        check_finite(
            source.variable or "the array", array if isinstance(array, np.ndarray) else array.data
        )
        if not prod(array.shape):
            raise ValueError(f"the array is empty: its shape is {array.shape}")
        return array


def list_variables(source: PathLike | ArraySource) -> dict[str, Variable] | None:
    """Return the file's numeric variables, or None if its format has no named arrays."""
    source = ArraySource.parse(source)
    with wrap_read_errors(source.file, "a file of arrays"):
        if (file_format := _detect_format(source)) not in ("hdf5", "npz", "mat"):
            return None
        with _open_variables(source, file_format) as variables:
            return {
                name: variable for name, variable in variables.items() if not variable.unsupported
            }


def _detect_format(source: ArraySource) -> str:
    if source.suffix in (".cfl", ".npy"):
        return source.suffix[1:]
    with source.file.open("rb") as stream:
        header = stream.read(4100)
    for signature, message in _UNSUPPORTED_SIGNATURES.items():
        if header.startswith(signature):
            raise ValueError(message)
    is_zip, is_binary = header.startswith(b"PK\3\4"), b"\0" in header
    if any(header.startswith(b"\x89HDF", offset) for offset in (0, 512, 1024, 2048, 4096)):
        return "hdf5"
    if source.suffix in _WORKBOOK_SUFFIXES and (is_zip or header.startswith(b"\xd0\xcf")):
        return "workbook"  # LabVIEW and others also give these suffixes to text
    if is_zip or source.suffix == ".npz":
        return "npz"
    if (source.suffix == ".mat" and is_binary) or header.startswith(b"MATLAB "):
        return "mat"  # `save -ascii` writes a text table
    if source.suffix in IMAGE_SUFFIXES or is_dicom(header):
        return "image"
    return "hdf5" if source.suffix in HDF5_SUFFIXES else "text"


@contextmanager
def _open_variables(
    source: ArraySource, file_format: str, selector: str | None = None
) -> Iterator[dict[str, Variable]]:
    """The single array of a format without names has the name ""."""
    file = source.file
    if file_format == "hdf5":
        from subnyq.io.hdf5 import open_hdf5

        with open_hdf5(file, selector and selector.lstrip("/")) as nodes:
            yield flatten_nodes(nodes, file)
    elif file_format == "npz":
        with Archive(file) as archive:
            yield flatten_nodes(_describe_archive(archive, file), file)
    elif file_format == "mat":
        yield flatten_nodes(read_mat(file), file)
    else:
        array = _read_single(file, file_format)
        yield flatten_nodes({"": describe_array(array.shape, array.dtype, lambda: array)}, file)


def _describe_archive(archive: Archive, file: Path) -> dict[str, Node]:
    nodes = {
        name: describe_array(*archive.describe(name), partial(archive.read, name))
        for name in archive.names
    }
    if not {"format", "shape", "data"} <= set(nodes):
        return nodes
    from scipy import sparse

    check_size(sum(map(archive.size, archive.names)), file)
    return {"matrix": wrap_array(sparse.load_npz(file))}


def _read_single(file: Path, file_format: str) -> Array:
    if file_format == "npy":
        with file.open("rb") as stream:
            return read_npy(stream, file.stat().st_size, file)
    if file_format == "cfl":
        array = read_cfl(file).squeeze()
        return array if array.imag.any() else array.real  # the format has no real type
    return read_image_file(file).pixels


def _read_table(source: ArraySource, file_format: str) -> Table | Array:
    selector = source.variable or ""
    if is_all := selector.rpartition("!")[2] == "all":
        selector = selector.removesuffix("all")
    if file_format == "workbook":
        from subnyq.io.workbooks import read_workbook

        table = read_workbook(source.file, selector)
    else:
        table = read_table(source.file, selector)
    return table.values if is_all else table


def _select_variable(
    variables: dict[str, Variable], source: ArraySource, prefer_complex: bool
) -> str:
    def format_variables(names: Iterable[str]) -> str:
        items = [f"{name} ({variables[name].format_type()})" for name in names]
        return ", ".join(items[:20]) + (", ..." if len(items) > 20 else "") or "none"

    if "" in variables:
        if source.variable:
            raise ValueError(f"holds one array without a name; omit ':{source.variable}'")
        return ""
    if source.variable is not None:
        if (name := source.variable.lstrip("/")) not in variables:
            raise ValueError(f"has no array {name!r}; it has {format_variables(variables)}")
        return name
    candidates = [
        name
        for name, variable in variables.items()
        if prod(variable.shape) > 1 and not variable.is_alias
    ]
    if prefer_complex and len(candidates) > 1:
        if source.suffix in HDF5_SUFFIXES and "kspace" in candidates:
            return "kspace"
        if len(complex_names := [name for name in candidates if variables[name].is_complex]) == 1:
            _log.info("%s: taking %s, its only complex array", source, complex_names[0])
            return complex_names[0]
    if not candidates:
        raise ValueError(f"holds no array of numbers; it has {format_variables(variables)}")
    if len(candidates) > 1:
        raise ValueError(
            f"holds several arrays: {format_variables(candidates)}; name one, "
            f"as in {source}:{candidates[0]}"
        )
    return candidates[0]
