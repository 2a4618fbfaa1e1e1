"""Column role options and column name matching."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from qfraud.errors import InputError
from qfraud.utils.validation import check_choice

DATE_ORDERS = ("day-first", "month-first", "year-first")
DECIMAL_MARKS = ("point", "comma")
UNLABELED_POLICIES = ("skip", "legitimate")
DEFAULT_WINDOWS = ("1d", "7d", "30d")
DEFAULT_LABEL_DELAY = "7d"


@dataclass(frozen=True)
class Columns:
    """Explicit column roles and parsing options. Unset roles are inferred from the table.

    Attributes:
        label: Column that marks fraud.
        positive: Label value that means fraud.
        ids: Columns copied to outputs and excluded from the features.
        amount: Transaction amount column; also a feature unless dropped.
        time: Event time column; excluded from the features unless listed in `keep`.
        weight: Sample weight column.
        drop: Columns excluded from the features.
        keep: Columns used as features even if inferred to be ids, monotonic in time or leaks.
        group: Entity column (card, customer, case) whose rows a group split keeps together.
        categories: Columns treated as categorical even if their values are numeric.
        labels: File or data frame with the labels, joined by id.
        unlabelled: "skip" excludes unlabeled rows; "legitimate" labels them as not fraud.
        start: First date or time to read.
        end: Last date (inclusive of that day) or time to read.
        decimal: Decimal mark, "point" or "comma".
        date_order: "day-first", "month-first" or "year-first". Like `decimal`, it overrides inference.
    """

    label: str | None = None
    positive: Any = None
    ids: Sequence[str] = ()
    amount: str | None = None
    time: str | None = None
    weight: str | None = None
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    group: str | None = None
    categories: Sequence[str] = ()
    labels: Any = None
    unlabelled: str = "skip"
    start: Any = None
    end: Any = None
    decimal: str | None = None
    date_order: str | None = None

    def __post_init__(self) -> None:
        check_choice("unlabelled", self.unlabelled, UNLABELED_POLICIES)
        check_choice("decimal", self.decimal, (None, *DECIMAL_MARKS))
        check_choice("date_order", self.date_order, (None, *DATE_ORDERS))
        for field in ("ids", "drop", "keep", "categories"):
            object.__setattr__(self, field, to_name_tuple(getattr(self, field)))


def to_name_tuple(names: str | Iterable[str]) -> tuple[str, ...]:
    """Convert one name or an iterable of names to a tuple.

    Args:
        names: One name or several.

    Returns:
        The names in the given order.
    """
    return (names,) if isinstance(names, str) else tuple(names)


def normalize_name(name: str) -> str:
    """Normalize a column name for matching.

    Args:
        name: Column name.

    Returns:
        The case-folded name without whitespace, underscores, periods and hyphens.
    """
    return re.sub(r"[\s_.\-]+", "", unicodedata.normalize("NFKC", name)).casefold()


def split_name(name: str) -> list[str]:
    """Split a snake case or camel case column name into words.

    Args:
        name: Column name, such as `TX_AMOUNT` or `PolicyNumber`.

    Returns:
        The words in lower case.
    """
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def match_names(expected: Iterable[str], available: Sequence[str]) -> dict[str, str]:
    """Match column names exactly or, where the match is unique, after normalization.

    Args:
        expected: Names to look up.
        available: Names that the table has.

    Returns:
        The available name for each expected name that has a match.
    """
    expected, exact = list(dict.fromkeys(expected)), set(available)
    if exact.issuperset(expected):
        return {name: name for name in expected}
    name_by_key = {normalize_name(name): name for name in available}
    available_counts, expected_counts = (
        Counter(map(normalize_name, available)),
        Counter(map(normalize_name, expected)),
    )
    return {
        name: name if name in exact else name_by_key[key]
        for name in expected
        if available_counts[key := normalize_name(name)] == expected_counts[key] == 1 or name in exact
    }


def find_column(name: str, available: Sequence[str], parameter: str, source: str) -> str:
    """Resolve a column name given by the user.

    Args:
        name: Name to look up.
        available: Names that the table has.
        parameter: Parameter that supplied `name`, for the error message.
        source: Table name, for the error message.

    Returns:
        The name as the table spells it.

    Raises:
        InputError: No column matches.
    """
    if matches := match_names([name], available):
        return matches[name]
    similar_names = difflib.get_close_matches(name, available, n=1)
    suggestion = f"Did you mean {similar_names[0]!r}? " if similar_names else ""
    raise InputError(
        f"{source} has no column {name!r} (`{parameter}`). {suggestion}"
        f"Its columns are {format_values(available)}."
    )


def format_values(values: Iterable[object], max_count: int = 40) -> str:
    """Format values for a message, quoted and with control characters escaped.

    Args:
        values: Values to list.
        max_count: Number of values after which the list is truncated.

    Returns:
        The comma-separated list.
    """
    formatted = [repr(value[:80] if isinstance(value, str) else value) for value in values]
    return ", ".join(formatted[:max_count]) + (
        f" and {len(formatted) - max_count:,} more" if len(formatted) > max_count else ""
    )
