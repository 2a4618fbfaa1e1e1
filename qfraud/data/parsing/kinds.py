"""Inference of column kinds: number, date or text."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from qfraud.data.columns import DATE_ORDERS, DECIMAL_MARKS, split_name
from qfraud.data.parsing.dates import parse_dates
from qfraud.data.parsing.numbers import parse_numbers
from qfraud.data.parsing.text import clean_cells

LOW_CARDINALITY = 20
_SAMPLE_SIZE = 2_000
_COLUMN_BATCH_SIZE = 50
_MEASUREMENT_PATTERN = re.compile(r"(\D{0,6})(\d[\d.,]*)(\D{0,6})")
_TIMESTAMP_PATTERN = re.compile(r"(?=.*\b(19|20)\d\d\b)(?=.*\d:\d\d)(?!.*[A-Za-z]{10}).{12,40}")
_MAX_UNIT_COUNT = 3
_CODE_SAMPLE_SIZE = 50_000
_MAX_POISSON_DISPERSION, _MIN_OVERDISPERSED_FRACTION = 10.8, 0.02  # chance exceeds the first in 0.1%
_MONEY_WORDS = {
    "amount", "amt", "balance", "price", "fee", "cost", "total", "limit", "income", "salary", "spend",
}  # fmt: skip
# Common values that the slow parsers would reject. A prefix of three letters can be a currency.
# 2011-12 can be a month, a fiscal year or a code, so only the column's role makes it a date.
_CODE_PATTERN = r"^([a-z]{1,2}|[a-z]{4,})[-_]?[0-9]+$|^[0-9a-f-]{32,}$|^[0-9]{4}-[0-9]{2}$"
_DELIMITED_DATE_PATTERN = r"^[0-9]+[-/][0-9]+[-/]"


def infer_kinds(frame: pl.DataFrame, names: Sequence[str]) -> dict[str, str]:
    """Infer the kind of each column.

    Args:
        frame: Unparsed rows.
        names: Columns to inspect.

    Returns:
        "number", "date", "text", "empty" (all missing) or "other" (nested or binary) by column name.
    """
    kinds = {name: _get_kind_from_dtype(frame[name]) for name in names}
    string_columns = [frame[name] for name, kind in kinds.items() if not kind]
    for start in range(0, len(string_columns), _COLUMN_BATCH_SIZE):
        kinds |= _infer_string_kinds(string_columns[start : start + _COLUMN_BATCH_SIZE])
    # A categorical type declares numbers to be codes, but it is also a compact form of repeated dates.
    categorical_names = (name for name in names if frame[name].dtype in (pl.Categorical, pl.Enum))
    return kinds | {name: "text" for name in categorical_names if kinds[name] == "number"}


def detect_unsupported_format(column: pl.Series, expected_kind: str | None = None) -> str | None:
    """Detect numbers or dates in an unsupported format.

    Args:
        column: Column of kind "text".
        expected_kind: "number" or "date" if the column's name indicates that kind.

    Returns:
        A description of the apparent content, or None.
    """
    cells = column.head(200).drop_nulls().to_list() if column.dtype == pl.String else []
    if len(values := set(cells)) <= max(LOW_CARDINALITY, len(cells) / 2):
        return None
    if expected_kind == "date" or all(map(_TIMESTAMP_PATTERN.fullmatch, values)):
        return "dates"
    matches = [match for value in values if (match := _MEASUREMENT_PATTERN.fullmatch(value))]
    units = {(match[1].strip("- "), match[3]) for match in matches}
    has_units = len(matches) == len(values) and ("", "") not in units and len(units) <= _MAX_UNIT_COUNT
    # An integer after a prefix or before a single letter is a code, such as INV 104 or 12A.
    is_code = not _is_named_as_money(column.name) and all(
        match[2].isdigit() and len(match[3]) <= 1 for match in matches
    )
    return "numbers" if expected_kind == "number" or (has_units and not is_code) else None


def has_digit_codes(column: pl.Series) -> bool:
    """Test whether strings of digits are category codes rather than a quantity.

    Adjacent values of a quantity are about equally frequent, whereas those of codes are unrelated.

    Args:
        column: Unparsed values.

    Returns:
        True if the counts of adjacent values differ far beyond sampling error.
    """
    if column.dtype != pl.String or _is_named_as_money(column.name):
        return False
    values = column.drop_nulls().head(_CODE_SAMPLE_SIZE)
    if (integers := values.cast(pl.UInt64, strict=False)).has_nulls():
        return False
    _, counts = np.unique(integers.to_numpy(), return_counts=True)
    if len(counts) <= LOW_CARDINALITY:
        return False
    # Each term is chi-square with one degree of freedom if both values have the same probability.
    dispersions = np.diff(counts) ** 2 / (counts[1:] + counts[:-1])
    # One default value, such as 0, causes two outliers.
    outlier_count = np.count_nonzero(dispersions > _MAX_POISSON_DISPERSION)
    return bool(outlier_count > max(4, _MIN_OVERDISPERSED_FRACTION * len(counts)))


def _is_named_as_money(name: str) -> bool:
    return not _MONEY_WORDS.isdisjoint(split_name(name)[-1:])


def _get_kind_from_dtype(column: pl.Series) -> str:
    """Return the kind that the dtype determines, or "" for strings."""
    dtype = column.dtype
    if column.null_count() == len(column):
        return "empty"
    if dtype.is_numeric() or dtype in (pl.Duration, pl.Time):
        return "number"
    if dtype in (pl.Date, pl.Datetime):
        return "date"
    return "" if dtype in (pl.String, pl.Categorical, pl.Enum) else "text" if dtype == pl.Boolean else "other"


def _infer_string_kinds(columns: list[pl.Series]) -> dict[str, str]:
    """Infer the kinds of string columns, concatenated because each parse has a high fixed cost."""
    samples = [_sample_value_counts(column) for column in columns]
    values = pl.concat(samples, rechunk=True)
    text = clean_cells(values["text"])
    has_digit, is_code, has_date_layout, has_leading_zero, has_punctuation = (
        text.str.contains(pattern).fill_null(False).to_numpy()
        for pattern in ("[0-9]", _CODE_PATTERN, _DELIMITED_DATE_PATTERN, "^0[0-9]+$", "[^0-9a-z_]")
    )
    is_number, is_date = np.zeros_like(has_digit), np.zeros_like(has_digit)
    for is_parsed, is_candidate, parse, conventions in (
        (is_number, has_digit & ~is_code & ~has_date_layout, parse_numbers, DECIMAL_MARKS),
        (is_date, has_digit & ~is_code, parse_dates, DATE_ORDERS),
    ):
        for convention in conventions:
            if (is_unparsed := is_candidate & ~is_number & ~is_date).any():
                is_parsed[is_unparsed] = parse(text.filter(is_unparsed), convention).is_not_null().to_numpy()
    counts = values["count"].to_numpy() * text.is_not_null().to_numpy()
    statistics = [counts, is_number, is_date, has_leading_zero, has_punctuation]
    split_indices = np.cumsum([len(sample) for sample in samples])[:-1]
    column_statistics = zip(
        columns, *(np.split(statistic, split_indices) for statistic in statistics), strict=True
    )
    return {
        column.name: _choose_kind(column, *values_by_statistic)
        for column, *values_by_statistic in column_statistics
    }


def _sample_value_counts(column: pl.Series) -> pl.DataFrame:
    """Count the values of an evenly spaced sample."""
    non_null = column.drop_nulls().rename("text")
    return non_null.gather_every(len(non_null) // _SAMPLE_SIZE + 1).cast(pl.String).value_counts()


def _choose_kind(
    column: pl.Series,
    count: np.ndarray,
    is_number: np.ndarray,
    is_date: np.ndarray,
    has_leading_zero: np.ndarray,
    has_punctuation: np.ndarray,
) -> str:
    """Choose a column's kind from the count and the parse results of each sampled value."""
    if not count.any():
        return "text" if clean_cells(column.unique()).count() else "empty"
    number_count, other_count = count[is_number].sum(), count[~is_number].sum()
    if number_count <= other_count:
        return "date" if count[is_date].sum() > count.sum() / 2 else "text"
    is_code = has_leading_zero.any() and not has_punctuation.any()
    # An ordinal scale such as 1, 2, 3, "more" repeats its non-numeric levels; a typing error does not.
    is_ordinal = is_number.sum() <= LOW_CARDINALITY and other_count >= max(3, 0.01 * number_count)
    return "text" if is_code or is_ordinal else "number"
