"""Reader for Excel workbooks."""

import logging
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from itertools import accumulate
from pathlib import Path

import fastexcel
import polars as pl

from qfraud.data.columns import format_values, match_names
from qfraud.data.io.table import ROW_NUMBER, Table, deduplicate_names, find_header_index
from qfraud.errors import InputError
from qfraud.utils.progress import logger

_LAYOUT_ROW_COUNT = 100
# A sheet with this fraction of the columns continues the table.
_MIN_SHARED_COLUMN_FRACTION = 0.75
_FIRST_SERIAL_DATE = datetime(1900, 1, 1)

# Otherwise every empty column prints a warning about its type.
logging.getLogger("fastexcel").addHandler(logging.NullHandler())


class WorkbookTable(Table):
    """The largest sheet of a workbook and all sheets with the same header, read into memory.

    Args:
        path: File to read.
    """

    has_types = False  # a spreadsheet often stores numbers as text by accident

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        try:
            workbook = fastexcel.read_excel(path.read_bytes())
            headers = self._choose_sheets(workbook)
            sheets = [self._read_sheet(workbook, name, *header) for name, header in headers.items()]
        except fastexcel.FastExcelError as error:
            raise InputError(
                f"{path} is not a readable Excel workbook. If it is an archive, unpack it; "
                "if it has a password, save a copy without."
            ) from error
        self._sheet_names = list(headers)
        self._row_offsets = [0, *accumulate(rows[ROW_NUMBER][-1] if len(rows) else 0 for rows in sheets)]
        self._sheets = [
            rows.with_columns(pl.col(ROW_NUMBER) + offset)
            for rows, offset in zip(sheets, self._row_offsets, strict=False)
            if len(rows)
        ]
        self._sheets = [rows for sheet in self._sheets for rows in self._reject_summary_rows([sheet])]

    def iter_blocks(self, names: Sequence[str], float_names: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        if self._sheets:
            yield pl.concat([rows[[*names, ROW_NUMBER]] for rows in self._sheets], how="vertical_relaxed")

    def describe_row(self, row: int) -> str:
        if len(self._sheet_names) == 1:
            return super().describe_row(row)
        index = bisect_left(self._row_offsets, row) - 1
        return f"{self.name}, sheet {self._sheet_names[index]!r}, row {row - self._row_offsets[index]}"

    def _choose_sheets(self, workbook: fastexcel.ExcelReader) -> dict[str, tuple[int, list[int]]]:
        """Set the column names and return the result of `_find_header` for each sheet that has them."""
        sheet_heads = [
            workbook.load_sheet(name, header_row=None, skip_rows=0, n_rows=_LAYOUT_ROW_COUNT, dtypes="string")
            for name in workbook.sheet_names
        ]
        largest = max(
            sheet_heads, key=lambda sheet: (sheet.visible == "visible", sheet.total_height * sheet.width)
        )
        cells = {
            sheet_head.name: sheet_head.to_polars().fill_null("").rows()
            for sheet_head in sheet_heads
            if sheet_head.visible == largest.visible
        }
        header = cells[largest.name][find_header_index(cells[largest.name], self.name)]
        self.names = deduplicate_names(header, self.name)
        self.generated_names = set(self.names) - {cell.strip() for cell in header}
        headers = {name: found for name, rows in cells.items() if (found := self._find_header(name, rows))}
        if len(sheet_heads) > 1:
            logger.info(f"Of the {len(sheet_heads)} sheets in {self.name}, reading {format_values(headers)}.")
        return headers

    def _find_header(self, sheet_name: str, rows: list[tuple[str, ...]]) -> tuple[int, list[int]] | None:
        """Return a sheet's header row index and the index of each column, or None for an unrelated sheet."""
        required_names = [name for name in self.names if not name.startswith("Unnamed: ")]
        for row_index, row in enumerate(rows):
            sheet_names = deduplicate_names(row, self.name)
            matches = match_names(self.names, sheet_names)
            missing = [name for name in required_names if name not in matches]
            if not missing:
                return row_index, [
                    sheet_names.index(matches[name]) if name in matches else -1 for name in self.names
                ]
            if len(missing) <= (1 - _MIN_SHARED_COLUMN_FRACTION) * len(required_names):
                raise InputError(
                    f"{self.name}, sheet {sheet_name!r}, has most columns of the largest sheet but lacks "
                    f"{format_values(missing)}. Add them, or move the sheet to another workbook."
                )
        return None

    def _read_sheet(
        self, workbook: fastexcel.ExcelReader, name: str, header_index: int, column_indices: list[int]
    ) -> pl.DataFrame:
        sheet = workbook.load_sheet(
            name, header_row=None, skip_rows=header_index + 1, schema_sample_rows=None
        )
        columns = sheet.to_polars().get_columns()
        rows = pl.DataFrame(
            {
                column_name: _restore_dtype(columns[index])
                if 0 <= index < len(columns)
                else [None] * sheet.height
                for column_name, index in zip(self.names, column_indices, strict=True)
            }
        )
        if rows.is_empty():
            return rows
        return rows.with_row_index(ROW_NUMBER, header_index + 2).filter(
            ~pl.all_horizontal(pl.exclude(ROW_NUMBER).is_null())
        )


def _restore_dtype(column: pl.Series) -> pl.Series:
    """Restore integers and times of day, which a sheet stores as floats and as datetimes in 1899."""
    if column.dtype.is_float() and ((column == column.round()) & (column.abs() < 2**53)).all():
        return column.cast(pl.Int64)
    if column.dtype == pl.Datetime and (column < _FIRST_SERIAL_DATE).all():
        return column.dt.time()
    return column
