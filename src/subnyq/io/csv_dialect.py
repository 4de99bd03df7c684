"""The delimiter and the number format of a text table."""

import csv
import logging
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise

_log = logging.getLogger(__name__)

_UNSIGNED = r"(?!\d\d?\.\d\d?\.\d\d)(?:\d[\d.,]*|[.,]\d+)(?:[eE][-+]?\d+)?"
_NUMBER = re.compile(rf"[-+]?{_UNSIGNED}|\(?(?:[-+]?{_UNSIGNED})?[-+]?{_UNSIGNED}[ij]\)?")
_DIGIT_PAIR = re.compile(r"([-+]?\d+),(\d+(?:[eE][-+]?\d+)?)")
# Numbers in which the key is a thousands separator.
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+(?:[{other}]\d+)?")
    for mark, other in (",.", ".,")
}
# A tenth of all fractions start with 0, so this many rows without one hold no fractions.
_MIN_INTEGER_PAIRS = 50


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def split_cells(line: str, delimiter: str) -> list[str]:
    """Return the cells without quotes or padding. A space delimiter matches any whitespace."""
    if '"' not in line:
        return line.split() if delimiter == " " else list(map(str.strip, line.split(delimiter)))
    rows = csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True)
    return list(map(str.strip, next(rows)))


def detect_delimiter(row: str, lines: list[str]) -> str:
    """Return the delimiter of `row`, a data row among `lines`; a tab for a single column."""
    unquoted = re.sub(r'"[^"]*"', "0", row)
    for delimiter in ";|\t":
        if delimiter in unquoted and ",\t" not in unquoted:
            return " " if delimiter == "\t" and re.search(r"\S\t\t+ *\d", row) else delimiter
    words = unquoted.split()
    if "," not in unquoted:
        return " " if len(words) > 1 else "\t"
    if len(words) > 1:
        return " " if all(_DIGIT_PAIR.fullmatch(word) for word in words if "," in word) else ","
    is_ambiguous = any(
        pattern.fullmatch(row.strip()) for pattern in (_DIGIT_PAIR, *_GROUPED.values())
    )
    return "\t" if is_ambiguous and _is_single_column(lines) else ","


def _is_single_column(lines: list[str]) -> bool:
    """Return whether the commas in lines like "12,5", "1,234.5" or "1.234,5" are within numbers."""
    skipped = max(0, len(lines) - 4 * _MIN_INTEGER_PAIRS)
    tail = dict(enumerate(map(str.strip, lines[skipped:]), start=skipped + 1))
    rows = {n: row for n, row in tail.items() if re.fullmatch(r"[-+]?\d[\d.]*,[-+\d.,eE]+", row)}
    if any("." in row for row in rows.values()):
        is_english = all(map(_GROUPED[","].fullmatch, rows.values()))
        is_german = all(_GROUPED["."].fullmatch(row) for row in rows.values() if "." in row)
        if not is_english and not is_german:
            return False
        firsts = [float(row.partition(",")[0].replace(".", "")) for row in rows.values()]
        return len(firsts) < 4 or any(a >= b for a, b in pairwise(firsts))
    heads, tails = zip(*(row.split(",", 1) for row in rows.values()), strict=True)
    is_counter = len(heads) > 3 and all(float(b) - float(a) == 1 for a, b in pairwise(heads))
    if is_counter or set(heads + tails) == {"0", "1"} or any(part[0] in "+-" for part in tails):
        return False
    first = min(rows)
    is_fraction = any(re.fullmatch(r"0\d+|.*[eE,].*", part) for part in tails)
    has_integer = any(key > first and row.lstrip("-").isdigit() for key, row in tail.items())
    if is_fraction or has_integer or set(heads) <= {"0", "-0"} or max(map(len, tails)) == 1:
        return True
    if len(rows) >= _MIN_INTEGER_PAIRS or tail.get(first - 1, "").count(",") == 1:
        return False
    raise ValueError(
        f"line {first}: {rows[first]!r} may be one number with a decimal comma or two numbers; "
        "save the table with decimal points, or with semicolons between columns"
    )


def detect_decimal_mark(cells: Iterable[tuple[int, int, str]], delimiter: str) -> str:
    """Return "." or "," from the first unambiguous one of (line number, column, cell)."""
    ambiguous, marked_columns, integer_columns = None, set(), set()
    for line_number, column, cell in cells:
        for mark, other in (",.", ".,"):
            if mark not in cell or not is_number(cell):
                continue
            if not _GROUPED[mark].fullmatch(cell):
                if other not in cell:
                    return mark
            elif other in cell or cell.count(mark) > 1:
                return other
            else:
                ambiguous = ambiguous or (line_number, cell, mark)
                marked_columns.add(column)
        if cell.lstrip("+-").isdigit():
            integer_columns.add(column)
    line_number, cell, mark = ambiguous or (0, "", ".")
    if not ambiguous or (mark, delimiter) in ((".", ","), (",", ";")):
        return mark
    name = "point" if mark == "." else "comma"
    if mark == delimiter or marked_columns & integer_columns:
        raise ValueError(
            f"line {line_number}: the {name} in {cell!r} may mark decimals or thousands; save the "
            "table without thousands separators, or with as many decimals in every cell"
        )
    if mark == "," or delimiter == ";":  # the choice affects only the scale of whole columns
        _log.info("line %d: the %s in %s is taken as a decimal %s", line_number, name, cell, name)
    return mark


def parse_number(cell: str, decimal_mark: str) -> complex:
    """Return the value of `cell`, or NaN if it is not a number."""
    separator = "." if decimal_mark == "," else ","
    if is_number(cell) and (separator not in cell or _GROUPED[separator].fullmatch(cell)):
        text = cell.replace(separator, "").replace(",", ".").replace("i", "j")
        with suppress(ValueError):
            return complex(text) if "j" in text else float(text)
    return float("nan")
