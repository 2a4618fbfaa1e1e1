"""Parsing of dates, timestamps and durations. Timestamps with an offset are converted to UTC."""

import re
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from qfraud.data.parsing.text import clean_cells
from qfraud.errors import InputError

SECONDS_PER_DAY = 86_400.0
DATETIME_DTYPE = pl.Datetime("us")
#: Matches a month such as 2024-01, which parses as its first day.
MONTH_PATTERN = r"^((?:19|20)[0-9]{2})-(0[1-9]|1[0-2])$"

_SECONDS_PER_UNIT = {"s": 1.0, "m": 60.0, "h": 3_600.0, "d": SECONDS_PER_DAY, "w": 7 * SECONDS_PER_DAY}
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_DATE_PATTERN = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?<a>[0-9]{4}|[0-9]{1,2}|[a-z]{3,9})[-/. ] ?(?<b>[0-9]{1,2}|[a-z]{3,9})"
    r"[-/., ]+(?<c>[0-9]{4}|[0-9]{1,2})"
    r"(?:(?:,? at |[-t ,:]+)(?<hour>[01]?[0-9]|2[0-3])[:.](?<minute>[0-5][0-9])"
    r"(?:[:.](?<second>[0-5][0-9](?:[.,][0-9]+)?))? ?(?<meridiem>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?<sign>[-+])(?<zone_hour>[0-9]{1,2}):?(?<zone_minute>[0-9]{2})?)?)?$"
)
_ZONE_OFFSETS = {
    "est": "-05", "edt": "-04", "cst": "-06", "cdt": "-05", "mst": "-07", "mdt": "-06", "pst": "-08",
    "pdt": "-07", "bst": "+01", "cet": "+01", "cest": "+02", "eet": "+02", "eest": "+03", "jst": "+09",
    "sgt": "+08", "hkt": "+08", "aest": "+10", "aedt": "+11", "ist": "+05:30",
}  # fmt: skip
_OFFSET_PATTERN = "|".join([r"(?:utc|gmt)?[-+]\d\d?:?(?:\d\d)?", *_ZONE_OFFSETS])
# JavaScript and Java append the zone's name to its offset.
_ZONE_NAME_PATTERN = r" \(\D+\)|\[\D+\]"
_UTC_OFFSET_PATTERN = (
    rf"(?i)(:\d\d(?:[.,]\d+)?(?: ?[ap]m)?) ?(?:{_OFFSET_PATTERN})(?:{_ZONE_NAME_PATTERN})?\s*$"
)
_NUMERIC_DATE_PATTERN = re.compile(
    r"(\d{4}|\d\d?)([-/.])\d\d?\2\d+(?:([T ])\d\d?:\d\d(:\d\d(\.\d+)?)?(Z| [AP]M|[-+]\d\d:?\d\d)?)?"
)
# Formats that are rewritten before _DATE_PATTERN can match: months, zone names, 31st Jan,
# 20240131T143000, 31jan2024, ctime, CJK dates.
_DATE_REWRITES = {
    MONTH_PATTERN: "$1-$2-01",
    rf"({_ZONE_NAME_PATTERN})$": "",
    r"([0-9])(?:st|nd|rd|th)(,? (?:[a-z]{3}|[0-9]{4}))": "$1$2",
    r"^([0-9]{4})([0-9]{2})([0-9]{2})[t _]([0-9]{2}):?([0-9]{2}):?([0-9]{2})": "$1-$2-$3 $4:$5:$6",
    r"^([0-9]{2})([a-z]{3})([0-9]{2})": "$1 $2 $3",
    r"^[a-z]{3} ([a-z]{3}) +([0-9]+) (.+) ([0-9]{4})$": "$1 $2 $4 $3",
    r"^([0-9]{4})\u5e74([0-9]+)\u6708([0-9]+)\u65e5": "$1-$2-$3",
}
_SERIAL_DATE_RANGE = (10_000, 80_000)  # spreadsheets count days from 1899-12-30
_COMPACT_FORMATS = {1: "%Y%m%d", 10**4: "%Y%m%d%H%M", 10**6: "%Y%m%d%H%M%S"}
_MIN_UNIX_TIME = 1e8


def parse_dates(column: pl.Series, date_order: str) -> pl.Series:
    """Parse a column as datetimes.

    Args:
        column: Strings, temporal values, Unix times or spreadsheet serial dates.
        date_order: One of `DATE_ORDERS`, for dates such as 01/02/2024 and 24-01-31.

    Returns:
        Naive UTC datetimes; null where a cell is missing or not a date.
    """
    if column.dtype == pl.Datetime and column.dtype.time_zone:  # type: ignore[attr-defined]
        column = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if column.dtype in (pl.Date, pl.Datetime, pl.Null):
        return column.cast(DATETIME_DTYPE)
    if column.dtype.is_numeric():
        return _parse_numeric_dates(column.cast(pl.Float64))
    if column.dtype != pl.String:
        column = clean_cells(column)
    if _get_first_value(column).replace(".", "", 1).isdigit():
        datetimes = _parse_numeric_dates(column.cast(pl.Float64, strict=False))
    else:
        datetimes = _parse_uniform_format(column, date_order)
    if datetimes.null_count() == column.null_count():
        return datetimes
    unparsed_indices = (datetimes.is_null() & column.is_not_null()).arg_true()
    text = clean_cells(column.gather(unparsed_indices))
    parsed = _parse_mixed_formats(text, date_order)
    if parsed.has_nulls():
        numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        parsed = parsed.fill_null(_parse_numeric_dates(numbers))
    return datetimes.scatter(unparsed_indices, parsed)


def try_parse_iso_dates(column: pl.Series) -> pl.Series | None:
    """Parse a column in a single year-first format without offsets, which needs no inference (fast path).

    Args:
        column: Input column.

    Returns:
        Naive datetimes, or None if any cell has another format.
    """
    layout = column.dtype == pl.String and _NUMERIC_DATE_PATTERN.fullmatch(_get_first_value(column))
    if not layout or len(layout[1]) != 4 or layout[6] not in (None, "Z"):
        return None
    datetimes = _parse_uniform_format(column, "year-first")
    return datetimes if datetimes.null_count() == column.null_count() else None


def strip_time_zone(column: pl.Series) -> pl.Series | None:
    """Remove the time zone from timestamps, keeping their local time.

    Args:
        column: Datetime or string column.

    Returns:
        The local timestamps, or None if the column has no time zone.
    """
    if isinstance(column.dtype, pl.Datetime):
        return column.dt.replace_time_zone(None) if column.dtype.time_zone else None
    if column.dtype in (pl.Categorical, pl.Enum):
        column = column.cast(pl.String)
    if column.dtype != pl.String or not column.str.contains(_UTC_OFFSET_PATTERN).any():
        return None
    return column.str.replace(_UTC_OFFSET_PATTERN, "$1")


def to_seconds(column: pl.Series) -> pl.Series:
    """Convert a time column to seconds.

    Args:
        column: Datetimes, or numbers that are already seconds.

    Returns:
        Unix times for datetimes; otherwise `column`.
    """
    return column.dt.epoch("us") / 1e6 if column.dtype == pl.Datetime else column


def parse_duration(duration: str | float) -> float:
    """Parse a duration.

    Args:
        duration: Seconds, or a string such as "45s", "30m", "12h", "7d" or "2w".

    Returns:
        The duration in seconds.

    Raises:
        InputError: `duration` is negative or malformed.
    """
    if not isinstance(duration, str):
        if not 0 <= duration < float("inf"):
            raise InputError(f"A duration must be a non-negative number of seconds; got {duration!r}.")
        return float(duration)
    if duration.strip() == "0":
        return 0.0
    if not (parts := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", duration.strip())):
        raise InputError(
            f"{duration!r} is not a duration. Write a number and a unit: 45s, 30m, 12h, 7d or 2w."
        )
    return float(parts[1]) * _SECONDS_PER_UNIT[parts[2]]


def parse_time_bound(timestamp: Any, *, end: bool = False, has_dates: bool = True) -> float:
    """Parse a period bound.

    Args:
        timestamp: Year-first date or time, such as 2024-01-31 or 20240131, or a number of seconds.
        end: Interpret a date without a time as the last instant of that day.
        has_dates: Whether the time column contains dates. Otherwise every number is seconds.

    Returns:
        The time in seconds.

    Raises:
        InputError: `timestamp` is neither a number nor a complete year-first date.
    """
    text = str(timestamp).strip()
    is_compact_date = has_dates and re.fullmatch(r"(19|20)\d\d((0[1-9]|1[0-2])(\d\d(\d{4}|\d{6})?)?)?", text)
    is_number = not is_compact_date and re.fullmatch(r"-?\d+(\.\d*)?", text)
    if is_number and not (has_dates and float(text) >= _MIN_UNIX_TIME):
        return float(text)
    seconds = to_seconds(parse_dates(pl.Series([text]), "day-first")).item()
    if seconds is None or not text[:4].isdigit() or re.match(MONTH_PATTERN, text):
        raise InputError(f"{text!r} is not a date. Write it as 2024-01-31 or '2024-01-31 14:30'.")
    is_entire_day = len(text) == 8 if text.isdigit() else not is_number and ":" not in text
    return seconds + (SECONDS_PER_DAY - 1e-6 if end and is_entire_day else 0.0)


def select_period(
    time: np.ndarray, start: Any, end: Any, *, has_dates: bool = True, local_time: np.ndarray | None = None
) -> np.ndarray:
    """Select the rows of a period.

    Args:
        time: Event times in seconds.
        start: Inclusive lower bound, or None.
        end: Inclusive upper bound, or None.
        has_dates: Whether `time` is Unix time.
        local_time: Event times in each row's own time zone, for bounds without an offset.

    Returns:
        A boolean mask.

    Raises:
        InputError: A bound is malformed, or no row is in the period.
    """
    is_in_period = np.isfinite(time)
    for bound, compare in ((start, np.greater_equal), (end, np.less_equal)):
        if bound is not None:
            is_absolute = re.search(rf"{_UTC_OFFSET_PATTERN}|\dZ$", str(bound))
            seconds = parse_time_bound(bound, end=compare is np.less_equal, has_dates=has_dates)
            is_in_period &= compare(time if is_absolute or local_time is None else local_time, seconds)
    if not is_in_period.any():
        period = f"from {start or 'the start'} to {end or 'the end'}"
        raise InputError(f"No row is in the period {period}. {describe_time_range(time)}")
    return is_in_period


def describe_time_range(time: np.ndarray) -> str:
    """Describe the range of a time column for a message.

    Args:
        time: Event times in seconds.

    Returns:
        A sentence with the minimum and maximum.
    """
    bounds = [np.nanmin(time), np.nanmax(time)]
    first, last = (
        np.datetime64(int(end), "s") if bounds[0] >= _MIN_UNIX_TIME else f"{end:g}" for end in bounds
    )
    return f"The time column ranges from {first} to {last}."


def _get_first_value(text: pl.Series) -> str:
    if text.null_count() == len(text):
        return ""
    return text[text.is_not_null().arg_max() or 0] if text[0] is None else text[0]


def _parse_uniform_format(text: pl.Series, date_order: str) -> pl.Series:
    """Parse the cells that have the numeric format of the first non-null cell (fast path)."""
    layout = _NUMERIC_DATE_PATTERN.fullmatch(_get_first_value(text))
    if not layout or (date_order == "year-first" and len(layout[1]) != 4):
        return pl.repeat(None, len(text), dtype=DATETIME_DTYPE, eager=True)
    first_field, separator, time_separator, seconds, fraction, suffix = layout.groups("")
    fields = "Ymd" if len(first_field) == 4 else "dmY" if date_order == "day-first" else "mdY"
    date_format = separator.join(f"%{field}" for field in fields)
    if time_separator:
        hour, suffix = ("%I", " %p") if suffix.endswith("M") else ("%H", "%#z" if len(suffix) > 1 else suffix)
        date_format += f"{time_separator}{hour}:%M{':%S' * bool(seconds)}{'%.f' * bool(fraction)}{suffix}"
    datetimes = text.str.to_datetime(date_format, time_unit="us", strict=False, cache=False, time_zone=None)
    if datetimes.dtype != DATETIME_DTYPE:
        datetimes = datetimes.dt.replace_time_zone(None)
    is_short_year = datetimes < datetime(1000, 1, 1)  # %Y also accepts the 24 of 31-01-24
    return datetimes.set(is_short_year.fill_null(False), None) if is_short_year.any() else datetimes


def _parse_mixed_formats(text: pl.Series, date_order: str) -> pl.Series:
    """Parse normalized strings in any supported date format."""

    def parse_integer(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False)

    def parse_month_name(name: str) -> pl.Expr:
        return pl.col(name).str.slice(0, 3).replace_strict(_MONTHS, range(1, 13), default=None)

    a, b, c = parse_integer("a"), parse_integer("b"), parse_integer("c")
    has_full_year_first = pl.col("a").str.contains(r"^\d{4}$")
    year_first = has_full_year_first | (a.is_not_null() & pl.lit(date_order == "year-first"))
    day_first = b.is_null() | (a.is_not_null() & pl.lit(date_order == "day-first"))
    year = pl.when(year_first).then(a).otherwise(c)
    is_full_year = has_full_year_first | (year >= 100)
    year = pl.when(is_full_year).then(year).when(year < 69).then(year + 2000).otherwise(year + 1900)
    year = year.cast(pl.String).str.zfill(4)
    month = (
        pl.when(year_first | day_first)
        .then(b.fill_null(parse_month_name("b")))
        .otherwise(a.fill_null(parse_month_name("a")))
    )
    day = pl.when(year_first).then(c).when(day_first).then(a).otherwise(b)
    date = pl.format("{}-{}-{}", year, month, day).str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)
    meridiem = pl.col("meridiem")
    hour = (
        pl.when(meridiem.is_null())
        .then(parse_integer("hour"))
        .otherwise(parse_integer("hour") % 12 + 12 * (meridiem == "pm"))
    )
    offset_minutes = (parse_integer("zone_hour") * 60 + parse_integer("zone_minute").fill_null(0)) * (
        1 - 2 * (pl.col("sign") == "-").cast(pl.Int64)
    )
    minutes = (hour * 60 + parse_integer("minute")).fill_null(0) - offset_minutes.fill_null(0)
    second = pl.col("second").str.replace(",", ".", literal=True).cast(pl.Float64).fill_null(0)
    microseconds = minutes * 60_000_000 + (second * 1e6).round().cast(pl.Int64)
    for pattern, replacement in _DATE_REWRITES.items():
        text = text.str.replace(pattern, replacement)
    for zone in set(text.str.extract(r" ([a-z]{2,3}t)$").unique()) & _ZONE_OFFSETS.keys():
        text = text.str.replace(f" {zone}$", _ZONE_OFFSETS[zone])
    parts = text.str.extract_groups(_DATE_PATTERN).struct.unnest()
    return parts.select((date.dt.epoch("us") + microseconds).cast(DATETIME_DTYPE)).to_series()


def _parse_numeric_dates(numbers: pl.Series) -> pl.Series:
    """Parse serial dates, compact dates and Unix times in any unit, distinguished by magnitude."""
    value = pl.col("value")
    digits = value.cast(pl.Int64, strict=False).cast(pl.String)
    # 99991231 conventionally means "no end date".
    is_open_ended = value == 99_991_231
    compact = [
        pl.when(value.is_between(19_000_101 * scale, 21_000_101 * scale)).then(
            digits.str.to_datetime(date_format, time_unit="us", strict=False).dt.epoch("us")
        )
        for scale, date_format in _COMPACT_FORMATS.items()
        if numbers.is_between(19_000_101 * scale, 21_000_101 * scale).any()
    ]
    microseconds = pl.coalesce(
        pl.when(value.is_between(*_SERIAL_DATE_RANGE)).then(
            ((value - 25_569) * SECONDS_PER_DAY * 1e3).round() * 1e3
        ),
        pl.when(is_open_ended).then(pl.lit(datetime(9999, 12, 31)).dt.epoch("us")),
        *compact,
        *(
            pl.when(value.is_between(_MIN_UNIX_TIME * scale, 5e9 * scale)).then(value * (1e6 / scale))
            for scale in (1e0, 1e3, 1e6, 1e9)
        ),
    )
    return (
        pl.DataFrame({"value": numbers})
        .select(microseconds.round().cast(pl.Int64).cast(DATETIME_DTYPE))
        .to_series()
    )
