"""Parsing of a table's cells with its own number and date conventions."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain, compress

import polars as pl

from qfraud.data.columns import DATE_ORDERS, DECIMAL_MARKS, match_names
from qfraud.data.io.date_order import (
    DAY_FIRST_LAYOUT_PATTERN,
    ORDER_DEPENDENT_PATTERN,
    Readings,
    check_parts_agree,
    find_readings,
    is_ambiguous,
)
from qfraud.data.io.table import ROW_NUMBER, Table, count_matches, select_columns
from qfraud.data.parsing.conventions import Conventions
from qfraud.data.parsing.dates import parse_dates, strip_time_zone, try_parse_iso_dates
from qfraud.data.parsing.numbers import (
    DECIMAL_POINT_PATTERN,
    count_decimal_votes,
    is_credit_negative,
    parse_numbers,
)
from qfraud.data.parsing.text import clean_cells
from qfraud.errors import InputError

_VOTING_ROW_COUNT = 200


class CellParser:
    """Parses blocks of a table. Conventions are inferred per table, so results are independent of block size.

    An explicit convention takes precedence, then the table's own values, then agreement with training.

    Args:
        table: Source of the blocks.
        decimal: Explicit decimal mark.
        date_order: Explicit date order.
        training: Conventions of the training table, for values that are ambiguous in `table`.
    """

    def __init__(
        self,
        table: Table,
        decimal: str | None = None,
        date_order: str | None = None,
        training: Conventions | None = None,
    ) -> None:
        self.table, self._decimal, self._date_order = table, decimal, date_order
        self._training = training or Conventions()
        self._string_names = [name for name in table.names if table.head[name].dtype == pl.String]
        self._decimal_by_column: dict[str, str] = {}
        self._date_order_by_column: dict[str, str] = {}
        self._evident_date_orders: set[str] = set()

    @property
    def decimal(self) -> str | None:
        """The decimal mark of the columns parsed so far, if they agree."""
        return self._decimal or _get_single_value({*self._decimal_by_column.values()})

    @property
    def date_order(self) -> str | None:
        """The date order of the columns parsed so far, if they agree."""
        return self._date_order or _get_single_value(self._evident_date_orders)

    def select_float_columns(self, names: Sequence[str]) -> list[str]:
        """Select the numeric columns that the table's reader can parse directly, which is much faster.

        Args:
            names: Numeric columns.

        Returns:
            The columns whose first rows are integers or unambiguously use a decimal point.
        """
        names = [name for name in names if self.table.head[name].dtype == pl.String]
        point_counts, mark_counts, other_counts = count_matches(
            select_columns(self.table.head, names), DECIMAL_POINT_PATTERN, r"\.", r"[,%\p{Sc}]"
        )
        has_decimal_point = (point_counts > 0) & (other_counts == 0) & (self._decimal != "comma")
        self._decimal_by_column |= dict.fromkeys(compress(names, has_decimal_point), "point")
        return list(compress(names, has_decimal_point | (mark_counts + other_counts == 0)))

    def try_parse_numbers(self, block: pl.DataFrame, name: str) -> pl.Series:
        """Parse a column as numbers, tolerating other text.

        Args:
            block: Unparsed rows.
            name: Column to parse.

        Returns:
            Float64 values; null where a cell is missing or not a number.

        Raises:
            InputError: The decimal mark is ambiguous.
        """
        return parse_numbers(
            block[name],
            self.infer_decimal(block, name),
            scale_percent=self._training.is_percent_scaled(self._training_names.get(name, name)),
            negate_credit=lambda: is_credit_negative(self.table.head[name]),
        )

    def parse_numbers(self, block: pl.DataFrame, name: str, hint: str = "") -> pl.Series:
        """Parse a numeric column.

        Args:
            block: Unparsed rows.
            name: Column to parse.
            hint: Suffix of the error message.

        Returns:
            Float64 values.

        Raises:
            InputError: A cell is not a number, or its decimal mark is ambiguous.
        """
        if block[name].dtype == pl.Float64:
            return block[name]
        parsed = self.try_parse_numbers(block, name)
        expected = f"a number with `decimal={self._decimal!r}`" if self._decimal else "a number"
        self._check_parsed(block, parsed, expected, hint)
        return parsed

    def parse_dates(self, block: pl.DataFrame, name: str, hint: str = "") -> pl.Series:
        """Parse a date column.

        Args:
            block: Unparsed rows.
            name: Column to parse.
            hint: Suffix of the error message.

        Returns:
            Naive UTC datetimes.

        Raises:
            InputError: A cell is not a date, or its date order is ambiguous.
        """
        if (parsed := try_parse_iso_dates(block[name])) is not None:
            return parsed
        parsed = parse_dates(block[name], self._infer_date_order(block, name)).alias(name)
        date_order = self._date_order or self._date_order_by_column.get(name)
        expected = f"a {date_order} date" if date_order else "a date such as 2024-01-31 14:30"
        self._check_parsed(block, parsed, expected, hint)
        return parsed

    def parse_times(self, block: pl.DataFrame, name: str) -> tuple[pl.Series, pl.Series]:
        """Parse a date column in UTC and in each row's own time zone.

        Args:
            block: Unparsed rows.
            name: Column to parse.

        Returns:
            Naive UTC datetimes and naive local datetimes; the same object if no row has a time zone.

        Raises:
            InputError: A cell is not a date, or its date order is ambiguous.
        """
        if (utc := try_parse_iso_dates(block[name])) is not None:
            return utc, utc
        utc, local = self.parse_dates(block, name), strip_time_zone(block[name])
        return utc, utc if local is None else self.parse_dates(block.with_columns(local), name)

    def infer_decimal(self, block: pl.DataFrame, name: str) -> str:
        """Infer a column's decimal mark from its first rows, the other columns or the training table.

        Args:
            block: Unparsed rows.
            name: Numeric column.

        Returns:
            "point" or "comma".

        Raises:
            InputError: The decimal mark is ambiguous.
        """
        if self._decimal:
            return self._decimal
        # The files of a directory can differ, and a block comes from one file.
        if self._has_parts and (decimal := _vote_on_decimal([block.head(_VOTING_ROW_COUNT)], [name])):
            self._decimal_by_column.setdefault(name, decimal)
            return decimal
        if decimal := self._decimal_by_column.get(name):
            return decimal
        if block[name].dtype != pl.String or not block[name].str.contains("[.,]").any():
            return "point"
        decimal = _vote_on_decimal([self.table.head], [name]) or self._table_decimal
        if not (decimal := decimal or self._resolve_ambiguous_decimal(block, name)):
            return "point"
        self._decimal_by_column[name] = decimal
        return decimal

    def describe_cell(self, block: pl.DataFrame, name: str, row_index: int) -> str:
        """Format a cell's location and value for a message.

        Args:
            block: Unparsed rows.
            name: Column of the cell.
            row_index: Index of the cell in `block`.

        Returns:
            The source, row number, column and value.
        """
        value = block[name][row_index]
        formatted = "no value" if value is None else repr(str(value)[:80])
        return (
            f"{self.table.describe_row(block[ROW_NUMBER][row_index])}: column {name!r} contains {formatted}"
        )

    @cached_property
    def _has_parts(self) -> bool:
        return next(self.table.iter_parts()) is not self.table

    @cached_property
    def _training_names(self) -> dict[str, str]:
        return match_names(self.table.names, list(self._training.quantiles))

    @cached_property
    def _table_decimal(self) -> str | None:
        blocks = chain([self.table.head], self.table.iter_blocks(self._string_names))
        return _get_single_value({*self._decimal_by_column.values()}) or _vote_on_decimal(
            blocks, self._string_names
        )

    def _resolve_ambiguous_decimal(self, block: pl.DataFrame, name: str) -> str | None:
        """Choose a decimal mark for values such as 1.234; return None if both marks give the same values."""
        training, separator = self._training, self.table.separator
        if training.decimal and (
            separator == training.separator or (not separator and training.decimal == "point")
        ):
            return training.decimal
        readings = {decimal: parse_numbers(block[name], decimal) for decimal in DECIMAL_MARKS}
        if not (differs := (readings["point"] != readings["comma"]).fill_null(False)).any():
            return None
        point_count, comma_count = (
            training.count_plausible_numbers(
                self._training_names.get(name, name), values.filter(differs).to_numpy()
            )
            for values in readings.values()
        )
        if point_count != comma_count:
            return "point" if point_count > comma_count else "comma"
        # Spreadsheets use the semicolon separator in locales with a decimal comma.
        if separator == "," or (separator != ";" and not block[name].str.contains(",").any()):
            return "point"
        self._check_unambiguous(block, name, readings, "decimal")
        return None

    def _infer_date_order(self, block: pl.DataFrame, name: str) -> str:
        if date_order := self._date_order or self._date_order_by_column.get(name):
            return date_order
        column = block[name]
        if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
            return DATE_ORDERS[0]
        if not column.cast(pl.String).str.contains(ORDER_DEPENDENT_PATTERN).any():
            return DATE_ORDERS[0]
        blocks = chain([self.table.head], self.table.iter_blocks([name]))
        readings = find_readings(blocks, name, self._training.date_order)
        if is_ambiguous(readings):
            readings = self._narrow_date_orders(readings, name)
            self._check_unambiguous(
                block, name, {order: parse_dates(column, order) for order in readings}, "date_order"
            )
        date_order = next(iter(readings), DATE_ORDERS[0])
        if not is_ambiguous(readings):
            check_parts_agree(self.table, name, date_order)
            self._date_order_by_column[name] = date_order
            # A layout that is day-first by convention says nothing about other layouts.
            is_conventional = (
                date_order == "day-first"
                and column.cast(pl.String).str.contains(DAY_FIRST_LAYOUT_PATTERN).any()
            )
            if len(readings) == 1 and not is_conventional:
                self._evident_date_orders.add(date_order)
        return date_order

    def _narrow_date_orders(self, readings: Readings, name: str) -> Readings:
        """Keep the readings that agree with the table's other date columns, or else with training."""
        other_columns = (
            find_readings([self.table.head], other) for other in self._find_date_columns() if other != name
        )
        evident_orders = [order for other in other_columns if len(other) == 1 for order in other]
        for date_order in (self.date_order, *evident_orders, self._training.date_order):
            if date_order in readings:
                return {date_order: readings[date_order]}
        training_name = self._training_names.get(name, name)
        return {
            order: seconds
            for order, seconds in readings.items()
            if self._training.is_plausible_period(training_name, seconds)
        } or readings

    def _find_date_columns(self) -> Iterable[str]:
        head = select_columns(self.table.head, self._string_names)
        return compress(self._string_names, *count_matches(head, r"^\s*\d\d?[-/]\d\d?[-/]\d\d"))

    def _check_unambiguous(
        self, block: pl.DataFrame, name: str, readings: Mapping[str, pl.Series], parameter: str
    ) -> None:
        (first_option, first), *others = readings.items()
        for option, other in others:
            if len(differing_indices := (first != other).arg_true()):
                index = differing_indices[0]
                raise InputError(
                    f"{self.describe_cell(block, name, index)}, which could be {first[index]} or "
                    f"{other[index]}. Set `{parameter}` to {first_option} or {option}."
                )

    def _check_parsed(self, block: pl.DataFrame, parsed: pl.Series, expected: str, hint: str) -> None:
        if (index := find_unparsed_index(block[parsed.name], parsed)) is not None:
            description = self.describe_cell(block, parsed.name, index)
            raise InputError(f"{description}; expected {expected}. Correct or clear the cell{hint}.")


def find_unparsed_index(column: pl.Series, parsed: pl.Series) -> int | None:
    """Find the first cell that failed to parse and is not a missing value marker.

    Args:
        column: Unparsed cells.
        parsed: Their parsed values.

    Returns:
        The row index, or None.
    """
    if parsed.null_count() <= column.null_count():
        return None
    indices = (parsed.is_null() & column.is_not_null()).arg_true()
    indices = indices.filter(clean_cells(column.gather(indices)).is_not_null())
    return indices[0] if len(indices) else None


def _vote_on_decimal(blocks: Iterable[pl.DataFrame], names: Sequence[str]) -> str | None:
    """Return the majority's decimal mark in the first block that has an unambiguous cell."""
    for block in blocks:
        columns = (block[name] for name in names if block[name].dtype == pl.String)
        if votes := sum((Counter(count_decimal_votes(column)) for column in columns), Counter[str]()):
            return votes.most_common(1)[0][0]
    return None


def _get_single_value(values: set[str]) -> str | None:
    return next(iter(values)) if len(values) == 1 else None
