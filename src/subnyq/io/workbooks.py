"""Spreadsheet workbooks, whose sheets are read like text tables."""

from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

from python_calamine import CalamineWorkbook

from subnyq.io.numpy_files import check_size
from subnyq.io.text_tables import Table, parse_table


def read_workbook(path: Path, selector: str | None) -> Table:
    """`selector` is SHEET, COLUMN or SHEET!COLUMN. The sheet is optional if one has numbers."""
    if is_zipfile(path):
        with ZipFile(path) as archive:
            check_size(sum(member.file_size for member in archive.infolist()), path)
    with CalamineWorkbook.from_path(path) as workbook:
        names, (sheet, _, column) = workbook.sheet_names, (selector or "").partition("!")
        if sheet in names:
            names, selector = [sheet], column or None
        sheets = {
            name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for name in names
        }
    if len(sheets) > 1:
        names = [
            name
            for name, rows in sheets.items()
            if any(type(cell) in (float, int) for row in rows for cell in row)
        ] or names[:1]
    if len(names) > 1:
        raise ValueError(
            f"has numbers in several sheets: {', '.join(names)}; name one, as in "
            f"'{path}:{names[0]}' or '{path}:{names[0]}!COLUMN'"
        )
    return parse_table(list(map(_format_row, sheets[names[0]])), selector, "\t")


def _format_row(row: list[Any]) -> str:
    try:
        return "\t".join(map(float.__repr__, row))
    except TypeError:
        return "\t".join(map(_format_cell, row))


def _format_cell(cell: Any) -> str:
    """Every number gets a decimal point, so that none can be taken for a thousands separator."""
    return (
        repr(float(cell))
        if isinstance(cell, float | int)
        else " ".join(str(cell).replace('"', "").replace("−", "-").split())
    )
