"""MAT-files of versions 4 to 7, after MathWorks' "MAT-File Format". Version 7.3 is HDF5.

SciPy's compiled reader for versions 5 to 7 indexes a C array with each element's unchecked type,
so one corrupt byte can crash the process. Here every access is a bounds-checked slice.
"""

import zlib
from collections.abc import Iterator
from itertools import batched
from math import prod
from pathlib import Path
from struct import unpack_from

import numpy as np

from subnyq._validation import Array
from subnyq.io.numpy_files import check_size
from subnyq.io.variables import CellArray, Node, combine_parts, make_unsupported, wrap_array

_DTYPES = dict(zip((1, 2, 3, 4, 5, 6, 7, 9, 12, 13), "bBhHiIfdqQ", strict=True))
_COMPRESSED, _LOGICAL_FLAG, _COMPLEX_FLAG = 15, 0x200, 0x800
_CELL, _STRUCT, _OBJECT, _CHAR, _SPARSE, _FUNCTION, _OPAQUE = 1, 2, 3, 4, 5, 16, 17


def read_mat(path: Path) -> dict[str, Node]:
    content = np.fromfile(path, np.uint8).data
    if 0 in content[:4]:
        from scipy.io import loadmat, whosmat  # its reader for version 4 is pure Python

        check_size(sum(prod(shape) for _, shape, kind in whosmat(path) if kind != "sparse"), path)
        arrays = loadmat(path, spmatrix=False)
        return {
            name: wrap_array(array) for name, array in arrays.items() if array.dtype.kind != "U"
        }
    if content[126:128] not in (b"IM", b"MI"):
        raise ValueError("truncated, corrupt or not a MATLAB file: it has no byte order mark")
    order, nodes, total_size = "<" if content[126:128] == b"IM" else ">", {}, 0
    for kind, payload in _iterate_elements(content[128:], order):
        if kind == _COMPRESSED:
            size = unpack_from(order + "II", zlib.decompressobj().decompress(payload[:4096], 8))[1]
            check_size(total_size := total_size + size, path)
            payload = memoryview(bytearray(zlib.decompressobj().decompress(payload, size + 64)))[8:]
        try:
            name, nodes[name] = _parse_matrix(payload, order)
        except (ValueError, KeyError, StopIteration) as error:
            raise ValueError(f"a variable is truncated or corrupt ({error!r})") from None
    return {name: node for name, node in nodes.items() if name}  # objects' storage has no name


def _iterate_elements(buffer: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    offset = 0
    while offset < len(buffer):
        kind, size = unpack_from(order + "II", buffer, offset)
        start, offset = offset + 8, offset + 8 + size + (-size % 8 if kind != _COMPRESSED else 0)
        if kind >> 16:  # up to 4 bytes of data share the tag's 8
            kind, size, start, offset = kind & 0xFFFF, kind >> 16, start - 4, start
        if start + size > len(buffer):
            raise EOFError(f"an element of {size:,} bytes extends past the end")
        yield kind, buffer[start : start + size]


def _parse_matrix(buffer: memoryview, order: str) -> tuple[str, Node]:
    if not buffer:
        return "", wrap_array(np.empty((0, 0)))
    elements = _iterate_elements(buffer, order)

    def read_numbers() -> Array:
        kind, payload = next(elements)
        return np.frombuffer(payload, order + _DTYPES[kind])

    def read_values() -> Array:
        values = read_numbers()
        return combine_parts(values, read_numbers()) if flags & _COMPLEX_FLAG else values

    def read_text() -> str:
        return str(next(elements)[1], "utf-8", "replace")

    flags = unpack_from(order + "I", next(elements)[1])[0]
    if (kind := flags & 0xFF) == _OPAQUE:
        name, _, class_name = read_text(), read_text(), read_text()
        return name, make_unsupported(f"a MATLAB {class_name} object")
    dimensions, name = next(elements)[1], read_text()
    shape = unpack_from(f"{order}{len(dimensions) // 4}i", dimensions)
    if kind in (_CHAR, _FUNCTION):
        return name, make_unsupported("text" if kind == _CHAR else "a MATLAB function handle")
    if kind == _SPARSE:
        from scipy.sparse import csc_array

        indices, pointers = read_numbers(), read_numbers()
        count = int(pointers[-1])  # MATLAB labels the bytes of logical values as doubles
        values = np.ones(len(indices), bool) if flags & _LOGICAL_FLAG else read_values()
        values = values[:count].astype(values.dtype.name)
        return name, wrap_array(csc_array((values, indices[:count], pointers), shape))
    if kind not in (_CELL, _STRUCT, _OBJECT):
        return name, wrap_array(read_values().reshape(shape, order="F"))
    if kind == _CELL:
        return name, CellArray(shape, [_parse_matrix(element, order)[1] for _, element in elements])
    if kind == _OBJECT:
        read_text()  # the class name
    length, text = int(read_numbers()[0]), read_text()
    fields = [text[i : i + length].partition("\0")[0] for i in range(0, len(text), length or 1)]
    children = (_parse_matrix(element, order)[1] for _, element in elements)
    groups = batched(children, len(fields) or 1, strict=True)
    structs: list[Node] = [dict(zip(fields, group, strict=True)) for group in groups]
    return name, structs[0] if len(structs) == 1 else CellArray(shape, structs)
