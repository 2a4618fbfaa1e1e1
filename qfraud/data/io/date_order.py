"""Inference of the order of day, month and year from a table's values."""

from collections.abc import Iterable
from functools import cache
from itertools import pairwise
from string import ascii_letters

import numpy as np
import polars as pl

from qfraud.data.columns import DATE_ORDERS, match_names
from qfraud.data.io.table import Table
from qfraud.data.parsing.dates import SECONDS_PER_DAY, parse_dates, to_seconds
from qfraud.errors import InputError

#: Captures a date whose value depends on the date order, such as 01/02/2024, 24-01-31 or 24-Jan-05.
ORDER_DEPENDENT_PATTERN = (
    r"(?i)^[a-z, ='\x22]*(\d\d?[-/. ] ?(?:\d\d?[-/. ] ?\d{4}|(?:\d\d?|[a-z]{3})[-/. ]\d\d?\b))"
)
#: Matches layouts that are not month-first by convention: 01.02.2024 and 01-Feb-24.
DAY_FIRST_LAYOUT_PATTERN = r"^\s*\d\d?(\.|.[a-zA-Z])"
# With the day in the year's position, the dates of a few weeks span decades.
_YEAR_FIRST_SPAN_RATIO = 8
_MAX_DATE_LENGTH = len("01. 02. 2024")

#: Date order -> Unix times of a column's distinct dates in that order.
type Readings = dict[str, np.ndarray]


def find_readings(blocks: Iterable[pl.DataFrame], name: str, expected_order: str | None = None) -> Readings:
    """Find the date orders that are consistent with a column's values.

    Args:
        blocks: Unparsed rows, which are consumed until a single order remains.
        name: Date column.
        expected_order: An order to retain even where the layout of the dates makes it unusual.

    Returns:
        The orders that parse the most distinct dates. Empty if no value depends on the order.
    """
    dates = pl.Series(dtype=pl.String)
    parsed: Readings = {}
    for block in blocks:
        dates = pl.concat([dates, _extract_dates(block[name])]).unique()
        parsed = _parse_in_all_orders(dates)
        if len(_select_readings(dates, parsed, "year-first")) == 1:  # later rows can still show year-first
            break
    return _select_readings(dates, parsed, expected_order)


def _extract_dates(column: pl.Series) -> pl.Series:
    """Return the distinct dates that depend on the order, without their times."""
    return _extract_dates_by_column([column])[0]


def _extract_dates_by_column(columns: list[pl.Series]) -> list[pl.Series]:
    """Apply `_extract_dates` to several columns in one query, because a query has a high fixed cost."""
    cells = pl.concat([column.cast(pl.String).alias("date") for column in columns])
    indices = np.repeat(np.arange(len(columns)), [len(column) for column in columns])
    prefix = pl.col("date").str.strip_chars_start(f"{ascii_letters}, ='\"").str.head(_MAX_DATE_LENGTH)
    rows = pl.LazyFrame({"index": indices, "date": cells}).with_columns(prefix).unique()
    rows = rows.with_columns(pl.col("date").str.extract(ORDER_DEPENDENT_PATTERN)).drop_nulls().unique()
    sorted_indices, dates = rows.sort("index").collect()
    bounds = np.searchsorted(sorted_indices.to_numpy(), np.arange(len(columns) + 1)).tolist()
    return [dates.slice(start, end - start) for start, end in pairwise(bounds)]


def _parse_in_all_orders(dates: pl.Series) -> Readings:
    if dates.str.contains(r"^\d\d?/\d\d?/[12]\d{3}$").all():  # fast path
        return {
            order: to_seconds(dates.str.to_datetime(date_format, time_unit="us", strict=False)).to_numpy()
            for order, date_format in (("day-first", "%d/%m/%Y"), ("month-first", "%m/%d/%Y"))
        }
    return {order: to_seconds(parse_dates(dates, order)).to_numpy() for order in DATE_ORDERS}


def _select_readings(dates: pl.Series, parsed: Readings, expected_order: str | None) -> Readings:
    """Keep the orders that parse the most dates and suit their layout."""
    counts = {order: np.isfinite(seconds).sum() for order, seconds in parsed.items()}
    readings = {order: parsed[order] for order, count in counts.items() if count == max(counts.values()) > 0}
    if {"day-first", "month-first"} <= readings.keys() and dates.str.contains(DAY_FIRST_LAYOUT_PATTERN).all():
        del readings["month-first"]
    if "year-first" in readings and len(readings) > 1:
        spans = {
            order: np.nanmax(seconds) - np.nanmin(seconds) + SECONDS_PER_DAY
            for order, seconds in readings.items()
        }
        year_first_span = spans.pop("year-first")
        if min(spans.values()) >= _YEAR_FIRST_SPAN_RATIO * year_first_span:
            return {"year-first": readings["year-first"]}
        is_usual = expected_order == "year-first" or dates.str.contains(r"^\d\d-\d\d-\d\d$").all()
        if year_first_span > 2 * min(spans.values()) or not is_usual:
            del readings["year-first"]
    return readings


def is_ambiguous(readings: Readings) -> bool:
    """Test whether date orders give different dates.

    Args:
        readings: Result of `find_readings`.

    Returns:
        True if any two readings differ.
    """
    return len({seconds.tobytes() for seconds in readings.values()}) > 1


def check_parts_agree(table: Table, name: str, date_order: str) -> None:
    """Check that every file of a table is consistent with one date order.

    A file whose own dates are ambiguous is rejected if `date_order` puts it inside the period of another
    file while the other order puts it after that period.

    Args:
        table: Table of one or more files.
        name: Date column.
        date_order: Order inferred for the table.

    Raises:
        InputError: Two files differ, or appear to differ, in date order.
    """
    matches = ((part, match_names([name], part.names)) for part in table.iter_parts() if part is not table)
    part_names = {part: match[name] for part, match in matches if match and not part.is_empty()}
    if not part_names:
        return

    @cache
    def read_entire_part(part: Table) -> Readings:
        blocks = part.iter_blocks([part_names[part]])
        dates = pl.concat([_extract_dates(block[part_names[part]]) for block in blocks])
        return _select_readings(dates, _parse_in_all_orders(dates), date_order)

    # The first rows of all files are parsed at once, because a parse has a high fixed cost.
    head_columns = [part.head[part_name] for part, part_name in part_names.items()]
    head_dates = dict(zip(part_names, _extract_dates_by_column(head_columns), strict=True))
    parsed, heads, start_index = _parse_in_all_orders(pl.concat(head_dates.values())), {}, 0
    for part, dates in head_dates.items():
        part_parsed = {
            order: seconds[start_index : start_index + len(dates)] for order, seconds in parsed.items()
        }
        start_index += len(dates)
        if readings := _select_readings(dates, part_parsed, date_order):
            heads[part] = readings
    starts = {
        part: np.nanmin(readings[date_order])
        for part, readings in heads.items()
        if [*readings] == [date_order]
    }

    def is_out_of_sequence(readings: Readings) -> bool:
        if date_order not in readings or not is_ambiguous(readings):
            return False
        earlier_parts = [other for other, start in starts.items() if start < np.nanmin(readings[date_order])]
        if not earlier_parts:
            return False
        previous = read_entire_part(max(earlier_parts, key=starts.__getitem__))
        end = np.nanmax(previous.get(date_order, -np.inf))
        return bool(np.nanmax(readings[date_order]) < end <= max(map(np.nanmin, readings.values())))

    for part, readings in heads.items():
        if date_order not in readings or (
            is_out_of_sequence(readings) and is_out_of_sequence(read_entire_part(part))
        ):
            raise InputError(
                f"Column {name!r} is {date_order} in other files of {table.name}, but its values in "
                f"{part.name} indicate another date order. Write the dates of all files in one order, or set "
                "`date_order` if they are."
            )
