"""HDF5 files, including MATLAB's version 7.3. Data in other files is never read."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from subnyq._validation import Array
from subnyq.io.numpy_files import check_size
from subnyq.io.variables import (
    CellArray,
    Node,
    Variable,
    describe_array,
    make_unsupported,
    wrap_array,
)

_MATLAB_NUMERIC = ("double", "single", "logical", "int", "uint")
# Links can form cycles, so a group is listed under at most this many names.
_MAX_GROUP_VISITS = 4
_FILTER_NAMES = {
    307: "bzip2",
    32001: "Blosc",
    32004: "LZ4",
    32008: "bitshuffle",
    32015: "Zstandard",
}


@contextmanager
def open_hdf5(path: Path, selector: str | None = None) -> Iterator[dict[str, Node]]:
    """Yield the nodes by their paths; with a `selector` that names a dataset, only that one."""
    with h5py.File(path, "r") as root:
        reader = _Reader(root, path)
        item = _open_item(root, selector) if selector else None
        if selector and isinstance(item, h5py.Dataset):
            yield {selector: reader.describe_item(item)}
        else:
            yield dict(reader.walk_group(root, ""))


def _open_item(group: Any, name: str) -> Any:
    """Follow soft links one step at a time, so that no external link is resolved on the way."""
    parts = name.split("/")
    for _ in range(256):
        if not parts:
            return group
        if not (part := parts.pop(0)):
            group = group.file
            continue
        link = group.get(part, getlink=True) if isinstance(group, h5py.Group) else None
        if isinstance(link, h5py.SoftLink):
            parts[:0] = link.path.rstrip("/").split("/")
        elif isinstance(link, h5py.HardLink):
            group = group[part]
        else:
            return link
    return None


class _Reader:
    def __init__(self, root: Any, path: Path) -> None:
        self._root, self._path = root, path
        self._visits: Counter[Any] = Counter([root.id] * _MAX_GROUP_VISITS)

    def walk_group(self, group: Any, prefix: str) -> Iterator[tuple[str, Node]]:
        if "xml" in group and "data" in group:
            yield (
                prefix + "data",
                make_unsupported("ISMRMRD raw data (reconstruct it with --kspace)"),
            )
            return
        for name in (name for name in group if not name.startswith("#")):  # MATLAB's storage
            item = _open_item(group, name)
            if not isinstance(item, h5py.Group) or "MATLAB_class" in item.attrs:
                yield prefix + name, self.describe_item(item)
            elif self._count_visit(item) <= _MAX_GROUP_VISITS:
                yield from self.walk_group(item, f"{prefix}{name}/")

    def describe_item(self, item: Any) -> Node:
        if isinstance(item, h5py.ExternalLink):
            return make_unsupported(f"a link to {item.path} in the other file {item.filename}")
        if not isinstance(item, h5py.Group | h5py.Dataset):
            return make_unsupported("a link without a target")
        matlab_class = item.attrs.get("MATLAB_class", "")
        matlab_class = matlab_class.decode() if isinstance(matlab_class, bytes) else matlab_class
        if matlab_class not in ("", "cell", "struct") and not matlab_class.startswith(
            _MATLAB_NUMERIC
        ):
            return make_unsupported(
                "text" if matlab_class == "char" else f"a MATLAB {matlab_class} object"
            )
        if isinstance(item, h5py.Group):
            if "MATLAB_sparse" in item.attrs:
                return self._describe_sparse(item)
            return {name: self.describe_item(_open_item(item, name)) for name in item}
        shape, dtype = item.shape, item.dtype
        if shape is None or (len(shape) == 1 and "MATLAB_empty" in item.attrs):
            return wrap_array(np.empty((0, 0)))
        if h5py.check_ref_dtype(dtype) is h5py.Reference:
            targets = (
                self._root[reference] if reference else None
                for reference in self._read_dataset(item).flat
            )
            return CellArray(shape[::-1], [self.describe_item(target) for target in targets])
        if h5py.check_string_dtype(dtype):
            return make_unsupported("text")
        read = partial(self._read_dataset, item, transpose=bool(matlab_class))
        node = describe_array(
            shape[::-1] if matlab_class else shape + dtype.shape, dtype.base, read
        )
        is_alias = isinstance(node, Variable) and not matlab_class and self._count_visit(item) > 1
        return replace(node, is_alias=True) if isinstance(node, Variable) and is_alias else node

    def _count_visit(self, item: Any) -> int:
        self._visits[item.id] += 1
        return self._visits[item.id]

    def _describe_sparse(self, group: Any) -> Variable:
        from scipy.sparse import csc_array

        shape = (int(group.attrs["MATLAB_sparse"]), len(group["jc"]) - 1)
        if "data" not in group:  # all zeros
            return wrap_array(csc_array(shape))
        values = self.describe_item(_open_item(group, "data"))
        assert isinstance(values, Variable)

        def read_sparse() -> Any:
            indices = (self._read_dataset(_open_item(group, name)) for name in ("ir", "jc"))
            return wrap_array(csc_array((values.read(), *indices), shape=shape)).read()

        return Variable(shape, values.is_complex, read_sparse)

    def _read_dataset(self, dataset: Any, *, transpose: bool = False) -> Array:
        properties = dataset.id.get_create_plist()
        if properties.get_external_count() or properties.get_layout() == h5py.h5d.VIRTUAL:
            raise ValueError(f"{dataset.name} is stored in other files, which are not read")
        check_size(prod(dataset.shape) * dataset.dtype.itemsize, self._path)
        try:
            values = np.asarray(dataset[()])
        except OSError:
            for code, *_ in map(properties.get_filter, range(properties.get_nfilters())):
                if not h5py.h5z.filter_avail(code):
                    raise ValueError(
                        f"{dataset.name} needs the HDF5 compression filter "
                        f"{_FILTER_NAMES.get(code, code)}, which is not installed; set "
                        "HDF5_PLUGIN_PATH to a directory that has it, or save the file with gzip"
                    ) from None
            raise
        return values.T if transpose else values
