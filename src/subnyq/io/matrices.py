"""Users' patterns from files, and the operators that they can represent."""

from collections.abc import Iterator
from math import isqrt, prod
from pathlib import Path
from typing import Any

import numpy as np

from subnyq._validation import Array
from subnyq.io.arrays import ArraySource, read_array, read_dense
from subnyq.io.filesystem import FileError, PathLike, list_files
from subnyq.io.images import IMAGE_SUFFIXES, get_white_level, read_image
from subnyq.io.numpy_files import MAX_BYTES
from subnyq.operators import Operator, get_operator_class


def read_matrix(source: PathLike) -> Any:
    """Read a matrix, a stack of patterns, or such a stack from a directory of numbered images."""
    if Path(source).is_dir():
        return _read_pattern_directory(Path(source))
    matrix = read_array(source)
    if matrix.ndim not in (2, 3, 4):
        raise FileError(
            f"{ArraySource.parse(source)}: has shape {matrix.shape}, but a matrix needs one row "
            "for each pattern and one column for each pixel"
        )
    return matrix


def read_integers(source: PathLike) -> Array:
    """Read an array of integers, without its axes of length 1."""
    values = np.atleast_1d(read_dense(source).squeeze())
    if np.iscomplexobj(values) or (values != np.rint(values)).any() or abs(values).max() > 2**53:
        raise FileError(f"{source}: holds values that are not integers")
    return values.astype(np.int64)


def read_row_indices(source: PathLike) -> Array:
    """Read a vector of indices, or a mask of 0 and 1 that selects them."""
    indices = read_integers(source)
    if indices.ndim != 1:
        raise FileError(f"{source}: has shape {indices.shape}, but needs one row or column")
    is_mask = len(indices) > 2 and indices.min() >= 0 and indices.max() == 1
    return np.flatnonzero(indices) if is_mask else indices


def list_interpretations(
    matrix: Any, shape: tuple[int, ...] | None, order: str
) -> list[tuple[Any, tuple[int, ...]]]:
    """Return each (rows, image shape) that `matrix` may mean, the documented layout first."""
    if matrix.ndim == 2 and shape is None:
        length = isqrt(matrix.shape[1])
        example = f"{length}x{length}" if length**2 == matrix.shape[1] else "48x64"
        raise ValueError(f"a matrix needs the image's --shape, such as --shape {example}")
    interpretations = list(_iterate_interpretations(matrix, shape, order))
    if not interpretations:
        assert shape is not None
        raise ValueError(
            f"the matrix has shape {matrix.shape}, but an image of shape {shape} needs "
            f"{prod(shape[:2])} columns, one for each pixel, or a square number of them for blocks"
        )
    return interpretations


def build_matrix_operator(rows: Any, shape: tuple[int, ...], order: str) -> Operator:
    """Return a `Matrix` if `rows` has a column for each pixel, and otherwise a `BlockMatrix`."""
    operator_class: Any = get_operator_class(
        "Matrix" if has_full_rows(rows, shape) else "BlockMatrix"
    )
    return operator_class(shape, rows, order=order)


def take_rows(rows: Any, indices: Array | range | None) -> Any:
    """Return the rows of a dense or sparse matrix at `indices`; all of them for None."""
    if indices is None:
        return rows
    if np.min(indices) < 0 or np.max(indices) >= rows.shape[0]:
        raise ValueError(
            f"rows {np.min(indices)} to {np.max(indices)} are requested, counted from 0, but the "
            f"matrix has {rows.shape[0]} patterns"
        )
    return (rows if isinstance(rows, np.ndarray) else rows.tocsr())[np.asarray(indices)]


def _read_pattern_directory(directory: Path) -> Array:
    """White is 1, so that a mirror that is on counts its pixel once."""
    files = list_files(directory, IMAGE_SUFFIXES)
    if not files:
        raise FileError(f"{directory}: holds no images of patterns")
    shape = _read_pattern(files[0]).shape
    if 4 * len(files) * prod(shape) > MAX_BYTES:
        raise FileError(f"{directory}: as a matrix, the images take over {MAX_BYTES:,} bytes")
    stack = np.empty((len(files), *shape), np.float32)
    for pattern, file in zip(stack, files, strict=True):
        if (pixels := _read_pattern(file)).shape != shape:
            raise FileError(f"{file}: has shape {pixels.shape}, but {files[0].name} has {shape}")
        pattern[...] = pixels / get_white_level(pixels.dtype)
    return stack


def _read_pattern(file: Path) -> Array:
    pixels = read_image(file)
    is_gray = pixels.ndim == 3 and (pixels == pixels[..., :1]).all()
    return pixels[..., 0] if is_gray else pixels


def _iterate_interpretations(
    matrix: Any, shape: Any, order: Any
) -> Iterator[tuple[Any, tuple[int, ...]]]:
    if matrix.ndim == 2:
        for rows in (matrix, matrix.T):
            if has_full_rows(rows, shape) or _is_blockwise(rows, shape):
                yield rows, shape
        return
    for stack in (matrix, np.moveaxis(matrix, -1, 0)):  # in MATLAB the patterns' axis is last
        height, width = size = stack.shape[1:3]
        is_block = shape is not None and height == width and prod(size) < prod(shape[:2])
        if shape is None or size == shape[:2] or is_block:
            yield stack.reshape(len(stack), -1, order=order), shape or stack.shape[1:]


def has_full_rows(rows: Any, shape: tuple[int, ...]) -> bool:
    """Return whether each row is a pattern for the full image, and not for a block."""
    return rows.shape[1] in (prod(shape[:2]), prod(shape))


def _is_blockwise(rows: Any, shape: tuple[int, ...]) -> bool:
    columns = rows.shape[1]
    return any(isqrt(columns // count) ** 2 * count == columns for count in (1, prod(shape[2:])))
