"""Parsing of formatted numbers: 1,234.50, 1.234,50, (12.00), 12-, $5, 7%."""

import re
from collections.abc import Callable

import polars as pl

from qfraud.data.parsing.text import BOOLEAN_WORDS, clean_cells

#: Matches numbers that are invalid with a decimal comma, such as 0.5, 12.25 and 1234.567.
DECIMAL_POINT_PATTERN = r"^\s*-?(\d*\.(\d{1,2}|\d{4,})|(0|\d{4,})\.\d+)$"

_CURRENCY_SYMBOLS = (
    r"[a-z]{0,3}\p{Sc}|usd|eur|gbp|chf|jpy|cad|aud|cny|inr|sek|nok|dkk|pln|brl|mxn|\u5186|\u5143"
)
# These require a separating space; otherwise the code KR104 would parse as an amount.
_CURRENCY_NAMES = (
    r"aed|ars|bgn|clp|cop|czk|egp|hkd|huf|idr|ils|isk|kes|krw|myr|ngn|nzd|pen|php|pkr|qar|rmb|ron|rub|sar|"
    r"sgd|thb|try|twd|uah|vnd|zar|kr\.?|fr\.|rs\.?|rp|lei|z\u0142|k\u010d|euros?|r|rm|ksh|tl|ft|"
    r"bdt|bhd|crc|dzd|ghs|jod|kwd|kzt|lkr|mad|omr|rsd|tnd|tzs|ugx|uyu|xaf|xof|mur|s/\.?|\u0440\u0443\u0431\.?"
)
_UNIT_PATTERN = (
    rf"^(({_CURRENCY_SYMBOLS}) *|({_CURRENCY_NAMES}) +)| *({_CURRENCY_SYMBOLS}|%)$| ({_CURRENCY_NAMES})$"
)
# Without a space, these are currencies only before an amount with cents: R299.00, but not the code R299.
_ATTACHED_CURRENCY_PATTERN = (
    rf"^(-?)(?:{_CURRENCY_NAMES})(-?\d[\d., ]*[.,]\d\d)$|([.,]\d\d)(?:{_CURRENCY_NAMES})$"
)
_DEBIT_CREDIT_PATTERN = r"^(?:[dc]r\.?|debit|credit) | ?(?:[dc]r\.?|debit|credit)$"
_MIN_GROUPED_COUNT, _MIN_UNGROUPED_COUNT = 10, 5
_NUMBER_PATTERNS = {
    "point": r"^(\d*|[1-9]\d{0,2}([, '\u2019]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?(e[-+]?\d+)?$",
    "comma": r"^(\d*|[1-9]\d{0,2}([. '\u2019]\d{3})+)(,\d*)?(e[-+]?\d+)?$",
}
_ACCOUNTING_ZERO = r"^(\p{Sc} *-|- *\p{Sc})$"
_TIME_OF_DAY = r"^(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap]m)?$"


def parse_numbers(
    column: pl.Series, decimal: str, *, scale_percent: bool = True, negate_credit: Callable[[], bool] = bool
) -> pl.Series:
    """Parse a column as floats.

    Args:
        column: Input column.
        decimal: Decimal mark, "point" or "comma".
        scale_percent: Whether 7% is 0.07 rather than 7.
        negate_credit: Returns whether "CR" marks a negative amount; called only if a cell has that mark.

    Returns:
        Float64 values; null where a cell is missing or not a number.
    """
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        return column.cast(pl.Float64)
    if column.dtype in (pl.Duration, pl.Time):
        return column.cast(pl.Duration("ms")).dt.total_milliseconds() / 1000
    if column.dtype != pl.String:
        column = clean_cells(column)
    text = column if decimal == "point" else _replace_decimal_commas(column)
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() == column.null_count():
        return numbers
    unparsed_indices = (numbers.is_null() & column.is_not_null()).arg_true()
    return numbers.scatter(
        unparsed_indices,
        _parse_formatted(clean_cells(column.gather(unparsed_indices)), decimal, scale_percent, negate_credit),
    )


def count_decimal_votes(column: pl.Series) -> dict[str, int]:
    """Count the cells that parse with exactly one decimal mark.

    Args:
        column: String column.

    Returns:
        The cell count for each decimal mark; empty if the column is not numeric.
    """
    has_mark = column.str.contains("[.,]")
    if not has_mark.any():
        return {}
    marked = column.filter(has_mark)
    point, comma = (parse_numbers(marked, decimal).is_not_null() for decimal in _NUMBER_PATTERNS)
    if (point | comma).sum() < len(marked) / 2:
        return {}  # addresses, versions or prose
    votes = {"point": int((point & ~comma).sum()), "comma": int((comma & ~point).sum())}
    if not any(votes.values()) and len(marked) >= _MIN_GROUPED_COUNT:
        # If every mark precedes three digits and only numbers below 1000 lack one, it separates thousands.
        unmarked = parse_numbers(column.filter(~has_mark).unique(), "point").drop_nulls()
        if len(unmarked) >= _MIN_UNGROUPED_COUNT and (unmarked.abs() < 1_000).all():
            return {"point" if marked.str.contains(",").any() else "comma": len(marked)}
    return votes


def is_credit_negative(column: pl.Series) -> bool:
    """Test whether "CR" marks the negative amounts of a column, as on a card statement.

    Args:
        column: First rows of a numeric column.

    Returns:
        True if some amounts have no mark and none has "DR". Otherwise "DR" marks the negative amounts.
    """
    text = clean_cells(column)
    has_unmarked_amount = (text.str.contains("[1-9]") & ~text.str.contains(_DEBIT_CREDIT_PATTERN)).any()
    return bool(has_unmarked_amount and not text.str.contains("dr|debit").any())


def is_time_of_day(column: pl.Series) -> bool:
    """Test whether a column contains times of day, which parse as seconds since midnight.

    Args:
        column: Input column.

    Returns:
        True for a Time column or strings such as 14:30.
    """
    if column.dtype != pl.String:
        return column.dtype == pl.Time
    first_values = column.slice(column.is_not_null().arg_max() or 0, 20).drop_nulls()
    return any(re.match(r"\s*\d\d?:\d\d", cell) for cell in first_values.to_list())


def _replace_decimal_commas(text: pl.Series) -> pl.Series:
    """Replace decimal commas by points, and make cells that contain a point unparsable."""
    return text.str.replace(".", "!", literal=True).str.replace(",", ".", literal=True)


def _parse_formatted(
    text: pl.Series, decimal: str, scale_percent: bool, negate_credit: Callable[[], bool]
) -> pl.Series:
    """Parse numbers with units, thousands separators or accounting signs."""
    cell = pl.col("cell")
    has_credit_mark = text.str.contains(r"^cr\b|cr\.?$|credit").any()
    negative_mark = "cr" if has_credit_mark and negate_credit() else "dr|debit"
    has_negative_mark = (
        cell.str.extract(f"({_DEBIT_CREDIT_PATTERN})").str.contains(negative_mark).fill_null(False)
    )
    without_unit = (
        cell.str.replace(_DEBIT_CREDIT_PATTERN, "")
        .str.replace(_ATTACHED_CURRENCY_PATTERN, "$1$2$3")
        .str.replace_all(_UNIT_PATTERN, "")
    )
    digits = (
        cell.str.replace(r"^\((.*)\)$", "$1")
        .str.replace(r"^[-+] ?|[-+]$", "")
        .str.replace_all(_UNIT_PATTERN, "")
    )
    grouping = r"[, '\u2019]" if decimal == "point" else r"[. '\u2019]"
    # An exponent gives the float nearest to the decimal value, which a division may miss.
    exponent = pl.when("is_percent").then(pl.lit("e-2")).otherwise(pl.lit(""))
    plain = cell.str.replace_all(grouping, "").str.replace(",", ".", literal=True)
    magnitude = (plain + exponent).cast(pl.Float64, strict=False)
    is_number = cell.str.contains(_NUMBER_PATTERNS[decimal]) | cell.is_in(["inf", "infinity"])
    cells = text.replace(BOOLEAN_WORDS).str.replace("[\u2212\u2013]", "-")
    numbers = (
        pl.LazyFrame({"cell": cells.str.replace(_ACCOUNTING_ZERO, "0")})
        .select(
            cell=without_unit,
            is_negative=has_negative_mark,
            is_percent=cell.str.contains("%") & scale_percent,
        )
        .with_columns(cell=digits, is_negative=pl.col("is_negative") | cell.str.contains(r"^-|-$|^\(.*\)$"))
        .select(pl.when(is_number).then(pl.when("is_negative").then(-magnitude).otherwise(magnitude)))
        .collect()
        .to_series()
    )
    return numbers.fill_null(_parse_time_of_day(text)) if text.str.contains(":").any() else numbers


def _parse_time_of_day(text: pl.Series) -> pl.Series:
    """Parse times of day as seconds since midnight."""
    hour, minute, second, meridiem = text.str.extract_groups(_TIME_OF_DAY).struct.unnest()
    hours = hour.cast(pl.Float64)
    hours = hours.zip_with(meridiem.is_null(), hours % 12 + 12 * (meridiem == "pm").cast(pl.Float64))
    return hours * 3600 + minute.cast(pl.Float64) * 60 + second.cast(pl.Float64).fill_null(0)
