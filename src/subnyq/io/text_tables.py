"""Tables of numbers as instruments and spreadsheets save them.

A data row near the end of the file gives the delimiter and the numeric columns. The lines that
match it form the data block, which NumPy parses; the lines above the block name the columns.
"""

import json
import re
import unicodedata
from cmath import isfinite
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import filterfalse, islice
from pathlib import Path

import numpy as np

from subnyq._validation import Array
from subnyq.io import csv_dialect
from subnyq.io.csv_dialect import is_number, split_cells

MAX_TEXT_BYTES = 2**30

_BLANK = re.compile(r"[\s,;|\"\x1a]*|\s*(#|%|//)(?![A-Z/0]+[!?]|N/A).*")
_INVALID = re.compile(r"(?i)[-+]?(nan|inf(inity)?|∞|n/?a|null|err(or)?|ov(er|l)\w+|#\S+|\??)")
_TITLE = re.compile(r"\d+([-/.])\w+\1\d\d|\d+:\d\d|\d ?[x×] ?\d| [A-Za-z]")
_SUMMARY = re.compile(r"((grand )?total|sum|mean|average):?", re.I)
_SI_UNIT = re.compile(r"[pnuμmk]?[VAW]")
_UNIT = re.compile(r"(?i)[(\[].*|in \w+|[pnuμmk]?[VAWs]|[-=#1]+|(sec|volt|amp|watt|seq|val)\w*")
_INDEX_NAME = re.compile(r"(?i)(time(stamp)?|seconds?|index|x-axis|x_value) ?([(\[/_].*)?")
_PLAIN = re.compile(r"([^,\n]+,){9}| *-?\d+\.(\d{4}|\d\d?\b)")  # a start that is unambiguous
_MAX_COLUMNS = 64  # that are inspected at each end of a row


@dataclass(frozen=True)
class Table:
    """Columns named by header or position. `warnings` lists skipped lines that may be data."""

    values: Array
    labels: list[str]
    warnings: list[str]

    @property
    def names(self) -> list[str]:
        return self.labels or list(map(str, range(1, self.values.shape[1] + 1)))

    @property
    def is_index(self) -> bool:
        """Whether every column holds row numbers or times."""
        return all(map(_is_index, self.values.T, self.names, strict=True))

    def format_names(self) -> str:
        return ", ".join(self.names[:12]) + ", ..." * (self.values.shape[1] > 12)


@dataclass
class _Layout:
    """`template` holds the cells of a typical data row, and `columns` its numeric positions."""

    delimiter: str
    template: list[str]
    columns: list[int]

    def split(self, line: str) -> list[str]:
        cells = split_cells(line, self.delimiter)
        return cells + [""] * (len(self.template) - len(cells))

    def is_data(self, line: str) -> bool:
        """A row with an invalid cell counts as data, so that it is reported and not skipped."""
        if _BLANK.fullmatch(line):
            return False
        cells, columns = self.split(line), self.columns[:_MAX_COLUMNS]
        first, *others = (cells[column] for column in columns)
        is_key_value = columns[0] == 1 and cells[0][:1].isalpha() > self.template[0][:1].isalpha()
        if is_key_value or _SUMMARY.fullmatch(cells[0]):
            return False
        if self.delimiter == " " and len(split_cells(line, " ")) != len(self.template):
            return all(map(is_number, filter(None, cells)))
        if is_number(first):
            return not others or self.delimiter in line
        if not cells[0] and others == [str(index) for index in range(len(others))]:
            return False  # the header that pandas writes for unnamed columns
        if columns[0] and _TITLE.match(cells[0]) and len(cells[0]) == len(self.template[0]):
            return self.delimiter in line  # it has a time stamp like the other rows
        is_corrupt = re.match(r"[-+.(]*\d", first) and not _TITLE.search(first)
        has_prefix = others and re.fullmatch(r"([a-z]+ |[<>~])-?\d[\d.]*", first)
        is_invalid = is_corrupt or has_prefix or _INVALID.fullmatch(first)
        return bool(is_invalid and (first.strip("-") or others)) and all(map(is_number, others))


def read_table(path: Path, selector: str | None = None) -> Table:
    """Read the comma-separated columns in `selector`, or all but the index and time columns."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise ValueError(f"too large for a text table: the limit is {MAX_TEXT_BYTES:,} bytes")
    content = path.read_bytes()
    text = content.decode(json.detect_encoding(content), errors="replace").rstrip("\0")
    if "\0" in text[:4096]:
        raise ValueError("not a text table, nor a binary file of a supported format")
    if not text.isascii():
        text = re.sub(r"[\u00a0\u202f\u2009](?<=\d.)(?=\d{3}(?!\d))", "", text)
        text = unicodedata.normalize("NFKC", text).replace("−", "-")
    name = text[: (line_end := text.find("\n"))].strip("# \r")
    header = [name] if name.isalpha() and not _INVALID.fullmatch(name) else []
    head = text[line_end if header else 0 : 200].lstrip()
    has_integers = head[:1].isdigit() and "." not in text and "," not in text
    if not selector and (has_integers or _PLAIN.match(head)):
        with suppress(ValueError):  # NumPy reads a file faster than a list of its lines
            delimiter = "," if "," in head else None
            values = np.loadtxt(path, float, None, delimiter, skiprows=len(header), ndmin=2)
            shape = (text.count("\n", 0, -1) + 1 - len(header), len(header) or values.shape[1])
            if values.shape == shape and np.isfinite(values).all():
                table = Table(values, header, [])
                return table if len(values) == 1 else _drop_indices(table)
    return parse_table(text.splitlines(), selector)


def parse_table(lines: list[str], selector: str | None, delimiter: str | None = None) -> Table:
    layout = _detect_layout(lines, delimiter)
    start, stop = _find_block(lines, layout)
    headers = _find_headers(lines[:start], layout)
    # A column that ends early is absent from the template; metadata would follow a label.
    first_rows, end = list(map(layout.split, lines[start : start + 3])), layout.columns[-1] + 1
    while all(end < len(row) and is_number(row[end]) for row in first_rows):
        layout.columns, end = [*layout.columns, end], end + 1
    labels = headers[0] if headers else []
    names = {i: labels[i] if i < len(labels) else str(i + 1) for i in layout.columns}
    columns = _select_columns(selector, headers, names) if selector else layout.columns
    values = _parse_block(lines, slice(start, stop), layout, columns)
    warnings = [
        f"line {index + 1}, {lines[index].strip()[:40]!r}, was taken for a {role}"
        for index, role, pattern in ((start - 1, "header", r"\d"), (stop, "footer", r"\w"))
        if 0 <= index < len(lines) and re.search(pattern, lines[index])
    ]
    gaps = range(start, stop) if len(values) < stop - start else ()
    warnings += [f"line {index + 1} is blank" for index in gaps if _BLANK.fullmatch(lines[index])]
    if len(values) == 1 and layout.columns[0]:
        warnings.append(f"line {stop}, cell 1, {layout.template[0][:40]!r}, was taken for a label")
    table = Table(values, [names[column] for column in columns], warnings)
    is_index_only = not selector and end < len(layout.template) and table.is_index
    if is_index_only and (first_rows[0][end] or any(labels[end : end + 1])):
        raise _make_cell_error(start + 1, end, first_rows[0][end])
    return table if selector else _drop_indices(table)


def _detect_layout(lines: list[str], delimiter: str | None) -> _Layout:
    """Of the last lines, choose one of the kind that has the most numbers, preferably unlabeled."""
    rows, weights = [], []
    for line in filterfalse(_BLANK.fullmatch, reversed(lines)):
        words = re.split(r'[\s,;|"]+', line[:400].lstrip('" '))
        if count := sum(map(is_number, words)):
            rows.append(line)
            weights.append(count * (1 if words[0][:1].isalpha() else 7))
        if len(rows) == 16:
            break
    if not rows:
        raise ValueError("holds no numbers")
    row = rows[weights.index(max(weights, key=lambda weight: weight * weights.count(weight)))]
    delimiter = delimiter or csv_dialect.detect_delimiter(row[:400], lines)
    cells = split_cells(row, delimiter)
    interior = range(_MAX_COLUMNS, len(cells) - _MAX_COLUMNS)
    if columns := [i for i, cell in enumerate(cells) if i in interior or is_number(cell)]:
        return _Layout(delimiter, cells, columns)
    raise _make_cell_error(lines.index(row) + 1, 0, row.strip())


def _find_block(lines: list[str], layout: _Layout) -> tuple[int, int]:
    """Keysight's "x-axis" tables begin and end with times at which nothing was sampled."""
    is_keysight, is_column = lines[0].startswith("x-axis"), len(layout.template) == 1

    def is_data(index: int) -> bool:
        return layout.is_data(lines[index]) and not (is_keysight and lines[index].endswith(","))

    indices = range(len(lines))
    last = next(i for i in reversed(indices) if is_data(i) or (is_column and lines[i].isalnum()))
    return next(filter(is_data, indices)), last + 1


def _find_headers(preamble: list[str], layout: _Layout) -> list[list[str]]:
    """Return the lines that label every numeric column, the one with their names first."""
    headers, is_spaced, width = [], layout.delimiter == " ", len(layout.template)
    for line in filter(str.strip, reversed(preamble)):
        cells = layout.split((re.sub(r" (?=[(\[])", "", line) if is_spaced else line).lstrip("#%"))
        cells[0] = cells[0] or "1"
        if all(cells[i] for i in layout.columns) and not (is_spaced and cells[width:]):
            headers.append(cells)
    if len(headers) > 1 and all(_UNIT.fullmatch(headers[0][column]) for column in layout.columns):
        headers[:2] = headers[1], headers[0]
    return headers


def _select_columns(selector: str, headers: list[list[str]], names: dict[int, str]) -> list[int]:
    """Match names exactly, then without case, spaces and units, then as positions from 1."""
    normalize = partial(re.sub, r"[(\[,].*|\s", "")
    columns = []
    for name in [selector] if selector in names.values() else selector.split(","):
        matches = (
            [i for i in names if names[i] == name]
            or [i for i in names if normalize(names[i]).lower() == normalize(name).lower()]
            or [i for i in names if str(i + 1) == name]
            or [i for i in names if any(row[i : i + 1] == [name] for row in headers)]
        )
        if len(matches) != 1:
            listed = ", ".join(f"{names[i]} (column {i + 1})" for i in islice(names, 12))
            raise ValueError(f"has no single column {name!r}; it has {listed}")
        columns += matches
    return columns


def _parse_block(lines: list[str], block: slice, layout: _Layout, columns: list[int]) -> Array:
    rows, delimiter, template = lines[block], layout.delimiter, layout.template

    def iterate_rows() -> Iterator[tuple[int, list[str]]]:
        """Skip blank lines, and the header lines that a logger repeats for each segment."""
        labels = {layout.split(line)[0] for line in lines[: block.start]}
        for line_number, row in enumerate(rows, block.start + 1):
            cells = layout.split(row)
            if not _BLANK.fullmatch(row) and (cells[0] not in labels or layout.is_data(row)):
                yield line_number, cells

    def detect_mark() -> str:
        """If all rows have equally many marks, the later ones add no evidence about them."""
        text, period = "\n".join(rows), len(rows) if len(rows) > 1 else len(columns)
        limit = None if text.count(".") % period or text.count(",") % period else 64
        cells = ((n, i * (len(rows) > 1), row[i]) for n, row in iterate_rows() for i in columns)
        return csv_dialect.detect_decimal_mark(islice(cells, limit), delimiter)

    is_plain = delimiter == "," or _PLAIN.match(template[columns[0]].replace(",", "."))
    mark = ("," if "," in template[columns[0]] else ".") if is_plain else detect_mark()
    units = [i for i, cell in enumerate(template[:_MAX_COLUMNS]) if _SI_UNIT.fullmatch(cell)]
    with suppress(ValueError):
        if not units and np.isfinite(values := _load_rows(rows, layout, columns, mark)).all():
            return values
    parsed, end, mark = [], layout.columns[-1] + 1, detect_mark() if delimiter == "," else mark
    for line_number, row in iterate_rows():
        parsed.append([csv_dialect.parse_number(row[column], mark) for column in columns])
        if invalid := [i for i, x in zip(columns, parsed[-1], strict=True) if not isfinite(x)]:
            raise _make_cell_error(line_number, invalid[0], row[invalid[0]])
        if any(row[i] != template[i] for i in units) or any(map(is_number, row[end : end + 1])):
            text = lines[line_number - 1].strip()[:40]
            raise ValueError(f"line {line_number}, {text!r}, differs in its units or cell count")
    return np.array(parsed)


def _load_rows(rows: list[str], layout: _Layout, columns: list[int], decimal_mark: str) -> Array:
    dtype = complex if re.search(r"\d[ij]", layout.template[columns[0]]) else float
    if decimal_mark == "," or dtype is complex:
        replacements = str.maketrans("i,.", "j.," if decimal_mark == "," else "j,.")
        rows = "\n".join(rows).translate(replacements).split("\n")
    delimiter = layout.delimiter.strip(" ") or None
    load = partial(np.loadtxt, rows, delimiter=delimiter, comments=None, quotechar='"')
    if columns == list(range(len(layout.template))):
        return load(dtype, ndmin=2)
    # Unlike `usecols`, a field for every cell makes NumPy check the length of each row.
    types = dict.fromkeys(map(str, range(len(layout.template))), "U1")
    records = load(list((types | dict.fromkeys(map(str, columns), dtype)).items()), ndmin=1)
    return np.stack([records[str(i)] for i in columns], axis=1)  # type: ignore[call-overload]


def _make_cell_error(line: int, column: int, cell: str) -> ValueError:
    return ValueError(f"line {line}, cell {column + 1}: {cell[:40]!r} is not a finite number")


def _is_counter(values: Array) -> bool:
    return len(values) >= 4 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _is_index(values: Array, name: str = "") -> bool:
    """Times may repeat, since instruments round them."""
    is_sorted = len(values) >= 12 and (values.real[1:] >= values.real[:-1]).all()
    is_rising = is_sorted and np.count_nonzero(np.diff(values)) >= 4
    return bool(is_rising or _INDEX_NAME.fullmatch(name) or _is_counter(values))


def _drop_indices(table: Table) -> Table:
    """Remove the columns of row numbers or times, and such a first row above a few others."""
    values, names = table.values, table.names
    if len(values) > 1 and (_is_counter if len(values) > 5 else _is_index)(values[0]):
        values = values[1:]
    inspected = range(len(names) if len(names) <= 16 else 2)
    indices = [column for column in inspected if _is_index(values[:, column], names[column])]
    if len(indices) == len(names):
        indices = indices[:1] if len(names) > 1 and _is_counter(values[:, 0]) else []
    if indices:
        values, names = np.delete(values, indices, axis=1), np.delete(names, indices).tolist()
    return Table(values, names, table.warnings)
