"""Conversion of an operator to the JSON and arrays of a measurement file, and back."""

from collections.abc import Iterator
from hashlib import sha256
from typing import Any

import numpy as np

from subnyq._validation import Array
from subnyq.io.numpy_files import Archive, check_indices
from subnyq.operators.base import Operator
from subnyq.operators.registry import OPERATOR_CLASSES, get_operator_class

_CSR_ARRAYS = ("data", "indices", "indptr")


class OperatorEncoder:
    """Encodes an operator as JSON, and collects the arrays that the JSON refers to in `arrays`."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self._keys_by_digest: dict[tuple[Any, ...], str] = {}

    def encode_operator(self, op: Operator, prefix: str = "operator") -> dict[str, Any]:
        name = type(op).__name__
        if name in OPERATOR_CLASSES and type(op) is not get_operator_class(name):
            raise ValueError(f"{op!r} cannot be saved: subnyq has another class named {name}")
        arguments = op.get_arguments().items()
        return {
            "operator": name,
            "arguments": {key: self._encode(value, f"{prefix}.{key}") for key, value in arguments},
        }

    def _encode(self, value: Any, key: str) -> Any:
        if isinstance(value, Operator):
            return {"stored": "operator", **self.encode_operator(value, key)}
        if isinstance(value, list | tuple) and value and isinstance(value[0], Operator):
            # An operator that occurs again is stored as the index of its first occurrence.
            first_indices: dict[int, int] = {}
            items = [
                self._encode(op, f"{key}.{index}")
                if first_indices.setdefault(id(op), index) == index
                else first_indices[id(op)]
                for index, op in enumerate(value)
            ]
            return {"stored": "operators", "items": items}
        if isinstance(value, np.ndarray):
            if key.count(".") > 1:  # nested operators often have equal arrays, such as coil maps
                digest = (value.shape, value.dtype, sha256(value.tobytes()).digest())
                if (first_key := self._keys_by_digest.setdefault(digest, key)) != key:
                    return {"stored": "dense", "key": first_key}
            self.arrays[key] = value
            return {"stored": "dense"}
        if hasattr(value, "tocsr"):
            matrix = value.tocsr()
            self.arrays |= {f"{key}.{name}": getattr(matrix, name) for name in _CSR_ARRAYS}
            return {"stored": "csr", "shape": matrix.shape}
        return value


def decode_operator(header: dict[str, Any], archive: Archive, prefix: str = "operator") -> Operator:
    """Rebuild the operator that `OperatorEncoder.encode_operator` described in `header`."""
    arguments = {
        key: _decode(value, archive, f"{prefix}.{key}")
        for key, value in header["arguments"].items()
    }
    return _find_class(header["operator"]).from_arguments(arguments)


def _decode(value: Any, archive: Archive, key: str) -> Any:
    match value:
        case {"stored": "dense"}:
            return archive.read(value.get("key", key))
        case {"stored": "csr"}:
            from scipy.sparse import csr_array

            arrays = tuple(archive.read(f"{key}.{name}") for name in _CSR_ARRAYS)
            matrix = csr_array(arrays, shape=tuple(value["shape"]))
            check_indices(matrix)
            return matrix
        case {"stored": "operator"}:
            return decode_operator(value, archive, key)
        case {"stored": "operators"}:
            operators: list[Operator] = []
            for index, item in enumerate(value["items"]):
                is_repeat = isinstance(item, int)
                operators.append(
                    operators[item] if is_repeat else _decode(item, archive, f"{key}.{index}")
                )
            return operators
    return value


def _find_class(name: str) -> type[Operator]:
    """Look in the registry, then among the defined subclasses. A file never causes an import."""
    if name in OPERATOR_CLASSES:
        return get_operator_class(name)
    if matches := [cls for cls in _list_subclasses(Operator) if cls.__name__ == name]:
        return matches[-1]  # the latest definition, as in a notebook
    raise ValueError(
        f"unknown operator {name!r}: upgrade subnyq or, if the class is your own, define or "
        "import it before calling subnyq.load"
    )


def _list_subclasses(cls: Any) -> Iterator[type[Operator]]:
    for subclass in cls.__subclasses__():
        yield subclass
        yield from _list_subclasses(subclass)
