"""Conversion of a text table's columns to typed columns, for output formats that store types."""

import polars as pl

from qfraud.data import roles
from qfraud.data.io.cell_parser import CellParser
from qfraud.data.parsing.kinds import infer_kinds
from qfraud.data.parsing.numbers import is_time_of_day
from qfraud.errors import InputError

_MAX_EXACT_DIGITS = 15


def restore_dtypes(parser: CellParser, rows: pl.DataFrame) -> pl.DataFrame:
    """Convert string columns to integers, floats and datetimes where that loses no information.

    Ids, codes, times of day, timestamps with differing offsets and columns that do not parse stay strings.

    Args:
        parser: Parser of the source table.
        rows: Unparsed rows of that table, including `ROW_NUMBER`.

    Returns:
        `rows` with the converted columns.
    """
    names = [
        column.name for column in rows if column.dtype == pl.String and not roles.is_named_as_id(column.name)
    ]
    converters = {"number": _convert_numbers, "date": _convert_dates}
    columns = []
    for name, kind in infer_kinds(rows, names).items():
        try:
            columns.append(converters[kind](parser, rows, name) if kind in converters else rows[name])
        except InputError:
            columns.append(rows[name])
    return rows.with_columns(columns)


def _convert_numbers(parser: CellParser, rows: pl.DataFrame, name: str) -> pl.Series:
    column = rows[name]
    if is_time_of_day(column) or column.str.contains(rf"^\d{{{_MAX_EXACT_DIGITS + 1},}}$").any():
        return column
    integers = column.cast(pl.Int64, strict=False)
    return integers if integers.null_count() == column.null_count() else parser.parse_numbers(rows, name)


def _convert_dates(parser: CellParser, rows: pl.DataFrame, name: str) -> pl.Series:
    utc, local = parser.parse_times(rows, name)
    if local is utc:
        return utc
    offsets = (local - utc).dt.total_minutes().drop_nulls().unique()
    if len(offsets) != 1 or offsets[0] % 60:
        return rows[name]
    # The signs of the Etc zones are inverted: Etc/GMT+8 is UTC-8.
    return utc.dt.replace_time_zone("UTC").dt.convert_time_zone(f"Etc/GMT{-offsets[0] // 60:+d}")
