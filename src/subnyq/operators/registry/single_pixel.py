"""Entries of the operators for single-pixel and block cameras."""

from typing import Any

from subnyq._options import OptionSpec
from subnyq._validation import Array
from subnyq.operators.base import Operator
from subnyq.operators.registry.entry import OperatorEntry


def _read_matrix(source: str) -> Any:
    from subnyq.io.matrices import read_matrix

    return read_matrix(source)


def _read_integers(source: str) -> Array:
    from subnyq.io.matrices import read_integers

    return read_integers(source)


def _read_row_indices(source: str) -> Array:
    from subnyq.io.matrices import read_row_indices

    return read_row_indices(source)


def _build_hadamard(
    shape: tuple[int, ...], rate: float | None, *, row_indices: Any = None, **settings: Any
) -> Operator:
    from subnyq.operators.hadamard import Hadamard

    if row_indices is not None:
        settings.setdefault("ordering", "natural")
    return Hadamard(shape, rate, rows=row_indices, **settings)


def _build_matrix(
    shape: tuple[int, ...],
    rate: float | None,
    *,
    matrix: Any = None,
    order: str = "C",
    row_indices: Any = None,
) -> Operator:
    from subnyq.io.matrices import build_matrix_operator, list_interpretations, take_rows

    if matrix is None:
        raise ValueError("the operator 'matrix' needs a matrix")
    rows, _ = list_interpretations(matrix, shape, order)[0]
    if rate is not None:
        row_indices = range(max(1, round(rate * rows.shape[1])))
    return build_matrix_operator(take_rows(rows, row_indices), shape, order)


_MATRIX = OptionSpec(
    "matrix",
    str,
    "your own patterns, as a matrix with one row each, a stack, or a directory of images. "
    "One column for each pixel measures the whole image; a smaller square number, blocks.",
    metavar="FILE[:VARIABLE]",
    is_path=True,
    read=_read_matrix,
)
_ORDER = OptionSpec(
    "order", str, "pixel order, row-major (C, default) or column-major (F, MATLAB).", metavar="C|F"
)
_ROW_INDICES = OptionSpec(
    "row_indices",
    str,
    "the patterns that are displayed, as indices from 0 into the ordering or the matrix.",
    metavar="FILE",
    is_path=True,
    read=_read_row_indices,
)
_ORDERING = OptionSpec(
    "ordering",
    str,
    "zigzag (default), cake-cutting, walsh-2d, sequency or natural (default with --row-indices).",
    metavar="NAME",
)
_FIT = OptionSpec(
    "fit",
    str,
    "for a side that is no power of two, stretch (default) or crop the next power's patterns.",
    metavar="NAME",
)
_PHASE_COUNT = OptionSpec("phase_count", int, "3 or 4 (default) phase steps.", metavar="N")
_FREQUENCIES = OptionSpec(
    "frequencies",
    str,
    "the frequencies that are displayed, as two columns: vertical and horizontal cycles.",
    metavar="FILE",
    is_path=True,
    read=_read_integers,
)

ENTRIES = (
    OperatorEntry(
        "subnyq.operators.hadamard:Hadamard",
        "Walsh-Hadamard patterns on the whole image",
        name="hadamard",
        options=(_ORDERING, _ORDER, _ROW_INDICES, _FIT),
        build=_build_hadamard,
        rate="optional",
        rate_setting="row_indices",
    ),
    OperatorEntry(
        "subnyq.operators.sinusoid:Sinusoid",
        "phase-shifted sinusoids on the whole image",
        name="sinusoid",
        options=(_PHASE_COUNT, _FREQUENCIES),
        rate="optional",
        rate_setting="frequencies",
    ),
    OperatorEntry(
        "subnyq.operators.matrix:Matrix",
        "a given matrix",
        name="matrix",
        options=(_MATRIX, _ORDER, _ROW_INDICES),
        build=_build_matrix,
        rate="optional",
        rate_setting="row_indices",
    ),
    OperatorEntry("subnyq.operators.block_matrix:BlockMatrix", "a given matrix on each block"),
)
