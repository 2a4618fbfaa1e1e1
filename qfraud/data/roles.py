"""Inference of column roles that the user has not set."""

import re
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from qfraud.data.columns import Columns, find_column, normalize_name, split_name
from qfraud.data.io.table import Table, count_matches, select_columns
from qfraud.data.parsing.dates import MONTH_PATTERN, parse_dates
from qfraud.data.parsing.kinds import LOW_CARDINALITY, infer_kinds
from qfraud.data.parsing.numbers import is_time_of_day, parse_numbers
from qfraud.data.parsing.text import to_text
from qfraud.errors import InputError

_ID_WORDS = {"id", "uuid", "guid", "iban", "pan"}
_SERIAL_WORDS = {"number", "no", "nr", "num", "ref", "reference", "key", "index", "idx", "row", "seq"}
_NUMBER_WORDS = {"number", "no", "nr", "num"}
_ENTITY_PATTERN = re.compile(
    r"(transaction|trans|txn?|customer|cust|client|user|account|acct|card|merchant|terminal|vendor|"
    r"counterparty|device|employee|invoice|order|row)(id)?"
)
_TIME_NAME_PATTERN = re.compile(
    r"(transaction|trans|txn?|event|posting|booking|unix)?(date|time|datetime|timestamp|ts)|epoch|createdat|transactiondt"
)
_PERIOD_NAME_PATTERN = re.compile(
    r"(transaction|trans|txn?|event|elapsed)?(time)?"
    r"(step|period|month|week|days?|hours?|minutes|sec(ond)?s|ms)(number|num|no|index)?"
)
# A column that stays within one cycle of its unit is a time of day or a weekday, not a counter.
_CYCLE_LENGTHS = {"sec": 60, "minute": 60, "hour": 24, "day": 7}
# A calendar field repeats if the table spans several values of a longer unit.
_LONGER_UNITS = {
    "month": {"year"},
    "period": {"year"},
    "week": {"year", "month"},
    "day": {"year", "month", "week"},
}
_PROVENANCE_NAME_PATTERN = re.compile(
    r"(source|input)?file(name|path)|(source|input)(file|sheet)|sheetname|"
    r"(load|export|extract|ingest|import|etl)(ed|ion)?(at|on|date|time|datetime|timestamp|ts)"
)
_AMOUNT_NAME_PATTERN = re.compile(r"(transaction|trans|txn?|payment|purchase)?(amount|amt)(usd|eur|gbp|chf)?")
_OTHER_DATE_WORDS = {
    "birth", "dob", "birthday", "expiry", "expires", "opened", "signup", "since", "registered",
    "registration", "joined", "due", "chargeback",
}  # fmt: skip
_EVENT_WORDS = {"transaction", "trans", "txn", "tx", "event", "purchase", "order", "payment", "claim"}
_DATE_WORDS = {
    "date",
    "datetime",
    "time",
    "timestamp",
    "ts",
    "at",
    "dt",
    "epoch",
    "created",
} | _OTHER_DATE_WORDS
_DURATION_NAME_PATTERN = re.compile(
    r"(time|years|months|weeks|days|hours|min(ute)?s|sec(ond)?s|ms)since(?!epoch)"
)
_ROW_INDEX_PATTERN = re.compile(
    r"unnamed:\d+|indexlevel\d+|level\d|index|idx|(row|line)(index|idx|number|num|nr|no|id)?"
)
_MIN_TIME_COVERAGE = 0.95
# The years 2001 to 2036. A column with any name contains Unix times if it is sorted and within this range.
_RECENT_UNIX_TIME_RANGE = (1e9, 2.1e9)
_MIN_MONOTONIC_ROW_COUNT, _MIN_MONOTONIC_VALUE_COUNT = 50, 5
_PANDAS_INDEX_PREFIXES = ("Unnamed", "__index_level_")
_MAX_CATEGORICAL_ID_COUNT = 10


def resolve_column_names(table: Table, columns: Columns) -> Columns:
    """Resolve the column names in `columns` against a table.

    Args:
        table: Table whose names apply.
        columns: Roles given by the user.

    Returns:
        `columns` with each name spelled as in `table`.

    Raises:
        InputError: A column does not exist or has conflicting roles.
    """

    def find(field: str, name: str) -> str:
        return find_column(name, table.names, field, table.name)

    resolved: dict[str, Any] = {
        field: tuple(dict.fromkeys(find(field, name) for name in getattr(columns, field)))
        for field in ("ids", "drop", "keep", "categories")
    }
    for field in ("amount", "time", "weight", "group", *(["label"] if columns.labels is None else [])):
        if (name := getattr(columns, field)) is not None:
            resolved[field] = find(field, name)
    columns = replace(columns, **resolved)
    if conflicts := [name for name in (*columns.keep, *columns.categories) if name in columns.drop]:
        raise InputError(f"Column {conflicts[0]!r} is in `drop` and also in `keep` or `categories`.")
    if (
        columns.label in (*columns.keep, *columns.categories, columns.amount, columns.time, columns.weight)
        and columns.label
    ):
        raise InputError(f"Column {columns.label!r} is the label, so it can have no other role.")
    return columns


def is_named_as_id(name: str) -> bool:
    """Test whether a name denotes an id.

    Args:
        name: Column name.

    Returns:
        True for names such as `CUSTOMER_ID` or `transactionId`.
    """
    words = split_name(name)
    if words[:1] == ["id"] and len(words) == 2 and words[1].isalpha():
        return True
    return bool(words) and (
        words[-1] in _ID_WORDS or bool(words[-1].endswith("id") and _is_entity_name(name))
    )


def is_id_column(column: pl.Series) -> bool:
    """Test whether a column is named as an id and its values are not measurements.

    Args:
        column: Column to inspect.

    Returns:
        False for fractional numbers, whatever the name.
    """
    return is_named_as_id(column.name) and not _has_fractions(column)


def is_named_as_row_index(name: str) -> bool:
    """Test whether a name denotes the row's position in an exported table.

    Args:
        name: Column name.

    Returns:
        True for names such as `Unnamed: 0`, `index` or `row_number`.
    """
    return bool(_ROW_INDEX_PATTERN.fullmatch(normalize_name(name)))


def is_named_as_provenance(name: str) -> bool:
    """Test whether a name denotes the export that a row came from, rather than a property of the row.

    Args:
        name: Column name.

    Returns:
        True for names such as `source_file` or `exported_at`.
    """
    return bool(_PROVENANCE_NAME_PATTERN.fullmatch(normalize_name(name)))


def find_provenance_columns(frame: pl.DataFrame, names: list[str]) -> list[str]:
    """Find the columns that describe the export that a row came from.

    Args:
        frame: Unparsed rows.
        names: Candidate columns.

    Returns:
        The columns with such a name, except durations such as the `load_time` of a page.
    """
    return [
        name
        for name, kind in infer_kinds(frame, list(filter(is_named_as_provenance, names))).items()
        if not (kind == "number" and normalize_name(name).endswith("time"))
        or encodes_dates(parse_numbers(frame[name], "point"))
    ]


def is_named_as_date(name: str) -> bool:
    """Test whether a name can denote a point in time.

    Args:
        name: Column name.

    Returns:
        True for names such as `signup_time` or `created_at`, but not for `spend_to_date` or
        `days_since_update`.
    """
    words = split_name(name)
    if _DURATION_NAME_PATTERN.search(normalize_name(name)):
        return False
    return not _DATE_WORDS.isdisjoint(words) and "to" not in words


def _has_fractions(column: pl.Series) -> bool:
    if not (column.dtype.is_float() or column.dtype == pl.String):
        return False
    values = column.head(50).cast(pl.Float64, strict=False).to_numpy()
    return bool((abs(np.modf(values)[0]) > 0).mean() > (0 if column.dtype.is_float() else 0.5))


def _is_entity_name(name: str) -> bool:
    return bool(_ENTITY_PATTERN.fullmatch(normalize_name(name)))


def is_named_as_time(name: str) -> bool:
    """Test whether a name denotes the event time.

    Args:
        name: Column name.

    Returns:
        True for names such as `TX_DATETIME`.
    """
    return bool(_TIME_NAME_PATTERN.fullmatch(normalize_name(name)))


def find_plain_number_columns(head: pl.DataFrame, names: list[str]) -> list[str]:
    """Find numeric string columns that cannot be ids or codes, so that their text need not be kept.

    Args:
        head: First rows of the table.
        names: Candidate columns.

    Returns:
        The columns that can be parsed while reading.
    """
    texts = select_columns(
        head, [column.name for column in select_columns(head, names) if column.dtype == pl.String]
    )
    counts = count_matches(texts, r"^\s*-?[\d.,]+([eE][-+]?\d+)?$", r"^\s*\d+$", r"^\s*(0\d+|\d{12,})$")
    return [
        column.name
        for column, number_count, integer_count, code_count in zip(texts, *counts, strict=True)
        if number_count > column.count() / 2
        and not code_count
        and (integer_count < column.count() or column.n_unique() <= 0.9 * integer_count)
    ]


def get_id_reason(column: pl.Series, kind: str) -> str | None:
    """Detect an id column.

    Args:
        column: Column to inspect.
        kind: Its inferred kind.

    Returns:
        The reason to treat it as an id, or None.
    """
    name = column.name
    if is_id_column(column):
        # Low-cardinality columns such as has_id and channel_id are categories, not row or entity ids.
        is_categorical = (
            not _is_entity_name(name)
            and len(column) >= 100
            and column.n_unique() <= _MAX_CATEGORICAL_ID_COUNT
        )
        return None if is_categorical else "it is named as an id"
    if kind not in ("number", "text") or column.dtype == pl.Boolean or is_time_of_day(column):
        return None
    if kind == "number":
        return _get_numeric_id_reason(column)
    non_null_count = column.count()
    is_distinct = (
        non_null_count > max(LOW_CARDINALITY, len(column) / 2) and column.n_unique() > 0.9 * non_null_count
    )
    return "nearly every row has its own value" if is_distinct else None


def _get_numeric_id_reason(column: pl.Series) -> str | None:
    """Return the reason to treat a numeric column as an id, or None."""
    if _has_fractions(column):
        return None
    digits = to_text(column.head(1_000)).drop_nulls().str.strip_chars(' \t="')
    if not len(digits) or not digits.str.contains("^[0-9]+$").all():
        return None
    words = split_name(column.name) or [""]
    # An exported index repeats where tables were concatenated.
    is_exported_index = column.name.startswith(_PANDAS_INDEX_PREFIXES)
    if is_exported_index and digits.n_unique() > LOW_CARDINALITY:
        return "it numbers the rows"
    # A `price_index` is a measurement, unlike a `row_index` or a `customer_index`.
    is_measurement = (
        words[-1] == "index"
        and len(words) > 1
        and not (_is_entity_name(words[-2]) or is_named_as_row_index(column.name))
    )
    is_serial = (words[-1] in _SERIAL_WORDS and not is_measurement) or is_exported_index
    is_numbered = words[-1] in _NUMBER_WORDS or _is_entity_name(column.name)
    lengths = digits.str.len_bytes().to_numpy()
    if lengths.min() >= (4 if is_numbered else 6 if is_serial else 12) and (
        is_serial or np.ptp(lengths) <= 7
    ):
        return "it contains long integers"
    if digits.n_unique() <= 0.9 * len(digits) or len(column) < (3 if is_serial else LOW_CARDINALITY):
        return None
    values = parse_numbers(column, "point").drop_nulls().to_numpy()
    steps = np.diff(np.sort(values))
    if (count := np.count_nonzero(steps) + 1) <= 0.9 * len(values):
        return None
    is_dense = np.count_nonzero(steps == 1) >= (0.5 if count > 200 else 0.9) * (count - 1)
    is_increasing = count > 200 and (np.diff(values) > 0).all()
    return "it numbers the rows" if is_serial or is_dense or is_increasing else None


def infer_time_column(kinds: dict[str, str], frame: pl.DataFrame) -> str | None:
    """Infer the event time column.

    Args:
        kinds: Kind of each candidate column.
        frame: Unparsed rows.

    Returns:
        The column name, or None.
    """
    date_names = [
        name
        for name, kind in kinds.items()
        if kind == "date"
        and _OTHER_DATE_WORDS.isdisjoint(split_name(name))
        and (is_named_as_time(name) or frame[name].count() >= _MIN_TIME_COVERAGE * len(frame))
    ]
    if date_names:
        return max(
            date_names,
            key=lambda name: (is_named_as_time(name), not _EVENT_WORDS.isdisjoint(split_name(name))),
        )
    numeric_names = [name for name, kind in kinds.items() if kind == "number"]
    candidates = chain(
        (name for name in numeric_names if is_named_as_time(name) and not _is_hour_of_day(frame[name])),
        (name for name in numeric_names if _is_time_counter(frame, name)),
    )
    return next((name for name in candidates if not is_time_of_day(frame[name])), None)


def find_month_column(kinds: dict[str, str], frame: pl.DataFrame) -> str | None:
    """Find a column of months such as 2024-01, which orders the rows if no other column does.

    Args:
        kinds: Kind of each candidate column.
        frame: Unparsed rows.

    Returns:
        The name of a text column that is named as a time or period and has several months, or None.
    """
    for name, kind in kinds.items():
        is_period = _PERIOD_NAME_PATTERN.fullmatch(normalize_name(name).removeprefix("year"))
        if kind == "text" and (is_period or is_named_as_time(name)):
            months = to_text(frame[name]).drop_nulls().unique()
            if len(months) >= _MIN_MONOTONIC_VALUE_COUNT and months.str.contains(MONTH_PATTERN).all():
                return name
    return None


def _is_hour_of_day(column: pl.Series) -> bool:
    """Test whether a column has unsorted numbers that span the hours of a day."""
    values = parse_numbers(column.head(1_000), "point").drop_nulls().to_numpy()
    if not (len(values) and 0 <= values.min() <= 1 and 23 <= values.max() <= 24):
        return False
    steps = np.diff(values)
    return bool((steps > 0).any() and (steps < 0).any())


def _is_time_counter(frame: pl.DataFrame, name: str) -> bool:
    """Test whether the rows are sorted by a column of Unix times or of period numbers, such as `step`."""
    column, (low, high) = frame.get_column(name).drop_nulls(), _RECENT_UNIX_TIME_RANGE
    if len(column) < max(_MIN_MONOTONIC_ROW_COUNT, _MIN_TIME_COVERAGE * len(frame)):
        return False
    first_value = str(column[0]).removesuffix(".0")
    is_unix_time = first_value.isdecimal() and any(
        low <= int(first_value) / scale <= high for scale in (1, 1_000)
    )
    if not (is_unix_time or _PERIOD_NAME_PATTERN.fullmatch(normalize_name(column.name))):
        return False
    if _is_named_as_serial(column.name):
        return False
    values = parse_numbers(column, "point").to_numpy()
    steps = np.diff(values)
    is_sorted = (steps >= 0).all() or (steps <= 0).all()
    if is_unix_time and abs(steps).max() <= 1:  # consecutive ten-digit ids
        return False
    if not is_sorted or np.count_nonzero(steps) + 1 < _MIN_MONOTONIC_VALUE_COUNT:
        return False
    return not _is_cyclic(frame, name, values.max())


def _is_cyclic(frame: pl.DataFrame, name: str, maximum: float) -> bool:
    """Test whether a sorted column is a recurring calendar field, whose order is not that of the events."""
    if any(unit in name.lower() and maximum <= length for unit, length in _CYCLE_LENGTHS.items()):
        return True
    longer_units = {
        other for unit, others in _LONGER_UNITS.items() if unit in name.lower() for other in others
    }
    return any(
        not longer_units.isdisjoint(words := split_name(other.name))
        and {*words} <= longer_units | _EVENT_WORDS
        and other.n_unique() < other.rle_id().n_unique()
        for other in frame
    )


def _is_named_as_serial(name: str) -> bool:
    is_numbered = not _SERIAL_WORDS.isdisjoint(split_name(name)[-1:])
    is_period = _PERIOD_NAME_PATTERN.fullmatch(normalize_name(name))
    return is_named_as_id(name) or _is_entity_name(name) or (is_numbered and not is_period)


def infer_amount_column(kinds: dict[str, str]) -> str | None:
    """Infer the transaction amount column from the names.

    Args:
        kinds: Kind of each candidate column.

    Returns:
        The column name, or None.
    """
    numbers = (name for name, kind in kinds.items() if kind == "number")
    return next((name for name in numbers if _AMOUNT_NAME_PATTERN.fullmatch("".join(split_name(name)))), None)


def encodes_dates(numbers: pl.Series) -> bool:
    """Test whether a numeric time column encodes dates.

    Args:
        numbers: Parsed time column.

    Returns:
        True for Unix times, and for serial or compact dates in a column named as a date.
    """
    sample = numbers.drop_nulls().gather_every(len(numbers) // 1_000 + 1)
    has_date_name = re.search("date|timestamp|createdat|dob", normalize_name(numbers.name))
    if sample.is_empty() or (not has_date_name and (sample < 1e8).any()):
        return False
    return not parse_dates(sample, "day-first").has_nulls()


def find_monotonic_columns(features: pl.DataFrame, time: np.ndarray) -> list[str]:
    """Find features that never decrease with time, such as a day number. Later rows are outside their range.

    Args:
        features: Parsed features.
        time: Event times in seconds.

    Returns:
        The column names.
    """
    indices = np.flatnonzero(~np.isnan(time))
    if len(indices) < _MIN_MONOTONIC_ROW_COUNT or np.ptp(time[indices]) == 0:
        return []

    def find_non_decreasing(names: list[str], indices: np.ndarray) -> list[str]:
        ordered = select_columns(features, names)[indices[np.argsort(time[indices], kind="stable")]]
        steps = {column.name: np.diff(column.to_physical().to_numpy()) for column in ordered}
        return [
            name
            for name, step in steps.items()
            if (step >= 0).all() and np.count_nonzero(step) + 1 >= _MIN_MONOTONIC_VALUE_COUNT
        ]

    names = [column.name for column in features if column.dtype != pl.String]
    with np.errstate(invalid="ignore"):  # inf - inf
        for step in (len(indices) // 500 + 1, 1):  # a sample first, which excludes almost every column
            names = find_non_decreasing(names, indices[::step]) if names else []
    return names
