"""Measurements as an instrument recorded them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from subnyq._validation import Array, as_floating
from subnyq.io.arrays import ArraySource, as_dense, read_content
from subnyq.io.filesystem import FileError
from subnyq.io.text_tables import Table


@dataclass(frozen=True)
class RawMeasurements:
    """A file's numbers, without axes of length 1. `table` is set if they are columns of a table."""

    source: ArraySource
    values: Array
    table: Table | None

    @classmethod
    def read(cls, source: ArraySource) -> Self:
        content = read_content(source)
        table = content if isinstance(content, Table) else None
        if table and table.is_index:
            raise FileError(
                f"{source}: holds only row numbers or times ({table.format_names()}), no readings"
            )
        values = as_floating("readings", table.values if table else as_dense(content, source))
        return cls(source, np.atleast_1d(values.squeeze()), table)

    @property
    def has_columns(self) -> bool:
        """Whether the values are several columns of a table, which need not all be readings."""
        return self.table is not None and self.values.ndim > 1

    @property
    def skipped_lines(self) -> list[str]:
        """Descriptions of the lines of a table that were skipped, and may be lost readings."""
        return self.table.warnings if self.table else []
