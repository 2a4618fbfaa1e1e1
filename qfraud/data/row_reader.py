"""Low-latency parsing of one row, with the same results as the batch reader."""

import math
import re
from collections.abc import Mapping
from datetime import UTC, date, datetime
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from qfraud.data.columns import format_values, match_names
from qfraud.data.io.cell_parser import CellParser
from qfraud.data.io.table import FrameTable
from qfraud.data.parsing.dates import SECONDS_PER_DAY, to_seconds
from qfraud.data.parsing.numbers import DECIMAL_POINT_PATTERN
from qfraud.data.parsing.text import scalar_to_text
from qfraud.data.schema import ColumnSchema
from qfraud.errors import InputError
from qfraud.utils.frames import is_missing

_INTEGER_PATTERN = r"-?[0-9]+"
_ISO_DATE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[-+]\d\d:\d\d)?)?")


class RowReader:
    """Parses mappings from column name to raw value.

    Numbers, datetimes, ISO dates, Unix times and categories are converted in plain Python. Other spellings
    go through the batch parser as a one-row table.

    Args:
        schema: Roles and kinds of the training columns.
    """

    def __init__(self, schema: ColumnSchema) -> None:
        self._schema = schema
        self._required_columns = frozenset(schema.required_columns)
        self._match_names = lru_cache(maxsize=64)(lambda names: match_names(schema.names, names))
        decimal_patterns = [] if schema.explicit_decimal == "comma" else [DECIMAL_POINT_PATTERN]
        self._plain_number_pattern = re.compile("|".join([_INTEGER_PATTERN, *decimal_patterns]), re.ASCII)

    def match_columns(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """Add the training name of each column that a row names differently.

        Args:
            row: Raw values by column name.

        Returns:
            A copy of `row` with those keys added.
        """
        return {
            **row,
            **{name: row[key] for name, key in self._match_names(tuple(row)).items() if name != key},
        }

    def read_features(self, row: Mapping[str, Any]) -> list[float | str | None]:
        """Parse a row's features.

        Args:
            row: Raw values by column name.

        Returns:
            The values in the order of `schema.features`. Dates are Unix times; a missing number is NaN and a
            missing category is None.

        Raises:
            InputError: A required column is missing or a value cannot be parsed.
        """
        schema = self._schema
        if not self._required_columns <= row.keys():
            row = self.match_columns(row)
            if missing := [name for name in schema.required_columns if name not in row]:
                raise InputError(
                    f"The row lacks columns that the model learned from: {format_values(missing)}."
                )
        values: list[float | str | None] = []
        for name in schema.features:
            if (column := schema.date_differences.get(name)) and schema.time:
                seconds = (
                    self.read_time(schema.time, row[schema.time])[0] - self.read_time(column, row[column])[0]
                )
                values.append(seconds / SECONDS_PER_DAY)
            elif (kind := schema.kinds[name]) == "number":
                values.append(self.read_number(name, row[name]))
            elif kind == "date":
                values.append(self.read_time(name, row[name])[0])
            else:
                values.append(schema.normalizers[name].normalize_value(scalar_to_text(row[name])))
        return values

    def read_number(self, name: str, value: Any) -> float:
        """Parse one value of a numeric column.

        Args:
            name: Column name.
            value: Raw value.

        Returns:
            The number; NaN if it is missing.

        Raises:
            InputError: `value` is not a number.
        """
        if isinstance(value, float | int | Real) or (
            isinstance(value, str) and self._plain_number_pattern.fullmatch(value)
        ):
            return float(value)
        if is_missing(value):
            return math.nan
        parser = self._make_parser(name, value)
        return float(parser.parse_numbers(parser.table.head, name).to_numpy()[0])

    def read_time(self, name: str, value: Any) -> tuple[float, float]:
        """Parse one value of a date column, or of a time column that counts seconds.

        Args:
            name: Column name.
            value: Raw value.

        Returns:
            The seconds in UTC and in the value's own time zone; NaN if it is missing.

        Raises:
            InputError: `value` is not a date.
        """
        if self._schema.kinds.get(name) == "number":
            seconds = self.read_number(name, value)
            return seconds, seconds
        if is_missing(value):
            return math.nan, math.nan
        if isinstance(value, str) and _ISO_DATE_PATTERN.fullmatch(value):
            value = _try_parse_iso_date(value)
        elif isinstance(value, np.datetime64):
            value = value.astype("datetime64[us]").item()
        elif type(value) is date:
            value = datetime(value.year, value.month, value.day)
        elif (unix_time := _try_parse_unix_time(value)) is not None:
            return unix_time, unix_time
        if isinstance(value, datetime):
            local_seconds = value.replace(tzinfo=UTC).timestamp()
            return value.timestamp() if value.tzinfo else local_seconds, local_seconds
        parser = self._make_parser(name, value)
        utc, local = (
            to_seconds(times).to_numpy()[0] for times in parser.parse_times(parser.table.head, name)
        )
        return float(utc), float(local)

    def _make_parser(self, name: str, value: Any) -> CellParser:
        table = FrameTable(pl.LazyFrame({name: [value]}), "The row")
        return CellParser(
            table, self._schema.explicit_decimal, self._schema.explicit_date_order, self._schema
        )


def _try_parse_unix_time(value: Any) -> float | None:
    """Parse Unix seconds or milliseconds, in a range that no other numeric date format uses."""
    if isinstance(value, Real) or (isinstance(value, str) and value.isascii() and value.isdecimal()):
        for scale in (1, 1_000):
            if 1e9 * scale <= float(value) <= 5e9 * scale:
                return round(float(value) * (1e6 / scale)) / 1e6
    return None


def _try_parse_iso_date(text: str) -> datetime | str:
    """Parse an ISO date, or return invalid text for the batch parser to report."""
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return text
