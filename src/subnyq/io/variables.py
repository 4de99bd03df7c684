"""The named arrays of a file, independent of its format."""

import logging
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from subnyq._validation import Array
from subnyq.io.numpy_files import check_indices, check_size

_log = logging.getLogger(__name__)

type Node = Variable | CellArray | dict[str, Node]

_MAX_SPARSE_SIZE = 2**28
_REAL_FIELD = re.compile(r"(?i)r|re|real(_?part)?")
_IMAGINARY_FIELD = re.compile(r"(?i)i|j|im|img|imag(inary)?(_?part)?")
_IMAGINARY_NAME = re.compile(r"(?i)(.*?)(imaginary|imag(?!e)|im(?![a-z]))(.*)")


@dataclass(slots=True)
class Variable:
    """A dense or sparse array that is read only when it is selected.

    If it cannot be read, `unsupported` describes it. An alias repeats the data of another
    variable, so it is selected only by name.
    """

    shape: tuple[int, ...]
    is_complex: bool
    read: Callable[[], Any]
    unsupported: str = ""
    is_alias: bool = False

    def format_type(self) -> str:
        return self.unsupported or "x".join(map(str, self.shape or (1,)))


@dataclass(frozen=True)
class CellArray:
    """A MATLAB cell array or struct array, with `elements` in column-major order."""

    shape: tuple[int, ...]
    elements: list[Node]


def make_unsupported(description: str) -> Variable:
    def raise_error() -> NoReturn:
        raise ValueError(f"the variable is {description}, which is not supported")

    return Variable((), False, raise_error, description)


def wrap_array(array: Any) -> Variable:
    """Return the variable for an array in memory. A sparse one is validated, and becomes CSR."""
    if not isinstance(array, np.ndarray):
        check_indices(array)
        if max(array.shape) > _MAX_SPARSE_SIZE:
            raise ValueError(f"declares a sparse matrix of shape {array.shape}, which is too large")
        array = array.tocsr()
    return Variable(array.shape, array.dtype.kind == "c", lambda: array)


def describe_array(shape: tuple[int, ...], dtype: np.dtype, read: Callable[[], Array]) -> Node:
    """Return the node for a stored array; a compound type is complex, or a set of fields."""
    if dtype.kind in "biufc":
        return Variable(shape, dtype.kind == "c", read)
    if not dtype.names:
        kinds = {"O": "an array of pickled or variable-length objects", "S": "text", "U": "text"}
        return make_unsupported(kinds.get(dtype.kind, f"an array of type {dtype}"))

    def read_field(name: str) -> Array:
        return read()[name]

    def read_complex() -> Array:
        records = read()
        return combine_parts(records[real], records[imaginary])

    if len(dtype.names) == 2 and all(dtype[name].kind in "iuf" for name in dtype.names):
        for real, imaginary in (dtype.names, dtype.names[::-1]):
            if _REAL_FIELD.fullmatch(real) and _IMAGINARY_FIELD.fullmatch(imaginary):
                return Variable(shape, True, read_complex)
    return {
        name: describe_array(shape + dtype[name].shape, dtype[name].base, partial(read_field, name))
        for name in dtype.names
    }


def combine_parts(real: Array, imaginary: Array) -> Array:
    values = real.astype(np.result_type(real.dtype, imaginary.dtype, np.complex64))
    values.imag = imaginary
    return values


def flatten_nodes(nodes: dict[str, Node], path: Path) -> dict[str, Variable]:
    """Name every array as MATLAB does, and add one for each pair of real and imaginary parts."""
    variables = dict(pair for name, node in nodes.items() for pair in _flatten(name, node, path))
    by_lowercase = {name.lower(): name for name in variables}
    for match in filter(None, map(_IMAGINARY_NAME.fullmatch, list(variables))):
        prefix, part, suffix = match.groups()
        real_name = f"{prefix}{'re' if len(part) == 2 else 'real'}{suffix}".lower()
        if real_name not in by_lowercase:
            continue
        parts = {key: variables[key] for key in (by_lowercase[real_name], match.string)}
        real, imaginary = parts.values()
        name = (prefix + suffix).strip("._/") or "complex"
        if real.shape and real.shape == imaginary.shape and name not in variables:
            variables |= {key: replace(part, is_alias=True) for key, part in parts.items()}
            variables[name] = Variable(real.shape, True, partial(_read_parts, parts))
    return variables


def _read_parts(parts: dict[str, Variable]) -> Array:
    _log.info("taking %s and %s as real and imaginary parts", *parts)
    real, imaginary = (part.read() for part in parts.values())
    return combine_parts(real, imaginary) if isinstance(real, np.ndarray) else real + 1j * imaginary


def _flatten(name: str, node: Node, path: Path) -> Iterator[tuple[str, Variable]]:
    if isinstance(node, Variable):
        yield name, node
    elif isinstance(node, dict):
        for field, child in node.items():
            yield from _flatten(f"{name}.{field}".removeprefix("." * (not name)), child, path)
    else:
        by_suffix: dict[str, dict[int, Variable]] = {}
        for index, element in enumerate(node.elements, start=1):
            pairs = (
                [(name, element)]
                if isinstance(element, Variable)
                else _flatten(name, element, path)
            )
            for key, variable in pairs:
                by_suffix.setdefault(key.removeprefix(name), {})[index] = variable
        for suffix, cells in by_suffix.items():
            yield from _stack_cells(name, suffix, node.shape, cells, path)


def _stack_cells(
    name: str, suffix: str, shape: tuple[int, ...], cells: dict[int, Variable], path: Path
) -> Iterator[tuple[str, Variable]]:
    """Equal arrays become one, with the cell axes first. Other cells are named `name{index}`."""
    shapes = [_squeeze_shape(cell_shape) for cell_shape in {cell.shape for cell in cells.values()}]
    if (
        len(cells) < prod(shape)
        or len(set(shapes)) > 1
        or any(c.unsupported for c in cells.values())
    ):
        yield (
            name + suffix,
            make_unsupported("a cell array whose cells differ in size or hold no numbers"),
        )
        yield from ((f"{name}{{{i}}}{suffix}", c) for i, c in cells.items() if not c.unsupported)
        return
    stacked_shape = _squeeze_shape(shape) + shapes[0]

    def read_cells() -> Array:
        check_size(prod(stacked_shape), path)
        order = np.arange(1, len(cells) + 1).reshape(shape, order="F").ravel().tolist()
        arrays = (cells[index].read() for index in order)
        dense = [array if isinstance(array, np.ndarray) else array.toarray() for array in arrays]
        return np.array(dense if len(shapes) == 1 else list(map(np.squeeze, dense))).reshape(
            stacked_shape
        )

    is_complex = any(cell.is_complex for cell in cells.values())
    yield name + suffix, Variable(stacked_shape, is_complex, read_cells)


def _squeeze_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)
