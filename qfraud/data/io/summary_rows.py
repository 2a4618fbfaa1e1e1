"""Detection of totals, subtotals and closing comments, which would otherwise be read as transactions."""

import re
from collections.abc import Callable

import numpy as np
import polars as pl

from qfraud.data.parsing.numbers import parse_numbers
from qfraud.errors import InputError

_TOTAL_WORDS = r"((grand|sub|sous)[- ]?)?totals?|(zwischen|gesamt)?sum(me)?|gesamt"
_TOTAL_PREFIX_PATTERN = rf"(?i)^ *({_TOTAL_WORDS})([: ]|$)"
_TOTAL_PATTERN = rf"{_TOTAL_PREFIX_PATTERN}|\s({_TOTAL_WORDS})[:\s]*$"
_MAX_CANDIDATE_COUNT = 20
_MAX_COLUMN_COUNT = 50
_MIN_TERM_COUNT = 2
# A value that exceeds the sum of this many rows is the total of a run that began in an earlier block.
_MIN_PARTIAL_SUM_LENGTH = 100


def check_totals(rows: pl.DataFrame, describe_row: Callable[[int], str], *, is_first_block: bool) -> None:
    """Check that no row is a total or subtotal.

    The candidates are rows that start with a word such as "Total" or lack most of the text fields that other
    rows have. They are totals if most of them have both properties or equal the sum of the preceding rows.

    Args:
        rows: A block's data columns.
        describe_row: Formats the location of the row at an index of `rows`.
        is_first_block: Whether `rows` starts the table, so that a total has all its terms in it.

    Raises:
        InputError: The block contains totals.
    """
    if len(rows) <= _MIN_TERM_COUNT or not rows.width:
        return
    columns = [rows.to_series(index) for index in range(min(rows.width, _MAX_COLUMN_COUNT))]
    is_incomplete = _find_incomplete_rows(columns)
    is_candidate = is_incomplete | _match_text(columns[0], _TOTAL_PREFIX_PATTERN)
    if not len(indices := np.flatnonzero(is_candidate)[:_MAX_CANDIDATE_COUNT]):
        return
    has_word = np.any([_match_text(column.gather(indices), _TOTAL_PATTERN) for column in columns], axis=0)
    is_total = (has_word & is_incomplete[indices]) | _match_sums(columns, indices, is_first_block)
    if is_total.mean() > 0.5:
        raise InputError(f"{describe_row(int(indices[is_total][0]))}, is a row of totals. Delete such rows.")


def check_footer(rows: pl.DataFrame, describe_row: Callable[[int], str]) -> None:
    """Check that a table's last row is a record.

    Args:
        rows: The last block's data columns.
        describe_row: Formats the location of the row at an index of `rows`.

    Raises:
        InputError: The last row's only text is "Total" or a comment.
    """
    cells = rows.row(-1)
    word_indices = [
        index
        for index, cell in enumerate(cells)
        if isinstance(cell, str) and any(map(str.isalpha, cell.replace("e", "")))
    ]
    if word_indices not in ([0], [1]) or len(rows) < 2:
        return
    column, location = rows.to_series(word_indices[0]).cast(pl.String), describe_row(len(rows) - 1)
    text = column[-1].strip()
    if re.fullmatch(f"(?i)({_TOTAL_WORDS}):?", text) and (column == column[-1]).sum() == 1:
        raise InputError(f"{location}, is a row of totals ({text!r}). Delete that row.")
    is_alone = len(cells) > 2 and sum(cell is not None for cell in cells) == 1
    if is_alone and text.count(" ") > 1 and column.str.contains(" ", literal=True).sum() == 1:
        raise InputError(f"{location}, contains only a comment ({text[:80]!r}). Delete that row.")


def _match_text(column: pl.Series, pattern: str) -> np.ndarray:
    if column.dtype != pl.String:
        return np.zeros(len(column), dtype=bool)
    matches = column.str.contains(pattern)
    return (matches.fill_null(False) if matches.has_nulls() else matches).to_numpy()


def _find_incomplete_rows(columns: list[pl.Series]) -> np.ndarray:
    """Find the rows that lack the first field, or half of the text fields, among mostly filled columns."""
    row_count = len(columns[0])
    is_incomplete = np.zeros(row_count, dtype=bool)
    filled = [column for column in columns if column.null_count() <= row_count / 2]
    if not any(column.has_nulls() for column in filled):
        return is_incomplete
    if texts := [column for column in filled if not _is_numeric(column)]:
        null_counts = sum(column.is_null().to_numpy() for column in texts)
        is_incomplete |= null_counts >= max(1, (len(texts) - 1) / 2)
    return is_incomplete | columns[0].is_null().to_numpy() if filled[0] is columns[0] else is_incomplete


def _is_numeric(column: pl.Series) -> bool:
    if column.dtype != pl.String:
        return column.dtype.is_numeric()
    first_value = column[column.is_not_null().arg_max() or 0] or ""
    return bool(re.fullmatch(r"[^\w]*\d[\d.,' ]*(e[-+]?\d+)?[^\w]*", first_value))


def _match_sums(columns: list[pl.Series], indices: np.ndarray, is_first_block: bool) -> np.ndarray:
    """Test whether each candidate's numbers are mostly sums of the rows since the previous candidate."""
    match_counts, number_counts = np.zeros(len(indices)), np.zeros(len(indices))
    for column in filter(_is_numeric, columns):
        column = column.head(int(indices[-1]) + 1)
        readings = (parse_numbers(column, decimal) for decimal in ("point", "comma"))
        values = np.nan_to_num(max(readings, key=pl.Series.count).to_numpy(), posinf=0, neginf=0)
        totals, terms = values[indices], values.copy()
        terms[indices] = 0
        running_sums = np.cumsum(terms)[indices]
        term_counts = np.diff(np.cumsum(terms != 0)[indices], prepend=0)
        is_sum = np.isclose(totals, np.diff(running_sums, prepend=0)) & (term_counts >= _MIN_TERM_COUNT)
        is_sum |= np.isclose(totals, running_sums) & (np.cumsum(term_counts) >= _MIN_TERM_COUNT)
        if not is_first_block and (terms >= 0).all():
            is_sum |= (totals > running_sums) & (term_counts >= _MIN_PARTIAL_SUM_LENGTH)
        match_counts += is_sum & (totals != 0)
        number_counts += totals != 0
    return (match_counts > 0) & (match_counts >= number_counts / 2)
