"""Inference and parsing of labels, in the table or in a separate file."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import polars as pl

from qfraud.data.columns import find_column, format_values, match_names, normalize_name, split_name
from qfraud.data.io.cell_parser import CellParser
from qfraud.data.io.table import Table
from qfraud.data.parsing.text import (
    BOOLEAN_LETTERS,
    count_values,
    map_text,
    normalize_value,
    normalize_values,
    to_text,
)
from qfraud.data.roles import is_named_as_id
from qfraud.data.sources import open_table
from qfraud.errors import InputError
from qfraud.utils.progress import logger

_FRAUD_NAMES = ("isfraud", "fraud", "isfraudulent", "fraudulent")
_GENERIC_NAMES = ("class", "label", "target", "y")
_NON_LABEL_WORDS = {
    "rate", "score", "streak", "count", "scenario", "type", "reason", "date", "amount", "prior", "previous",
    "prev", "past", "history", "predicted", "alert", "rule", "check",
}  # fmt: skip
# A column is named as an outcome if it has one of these words, and otherwise only qualifiers.
_OUTCOME_WORDS = {"fraud", "fraudulent", "chargeback", "charged", "disputed", "dispute", "scam", "laundering"}
_QUALIFIER_WORDS = {
    "is", "was", "has", "back", "flag", "ind", "indicator", "label", "confirmed", "reported", "bool", "found",
    "status", "yn", "tx", "txn", "transaction",
}  # fmt: skip
# In a column with such a name, 1 marks the rows that are not fraud.
_LEGITIMATE_NAME_PATTERN = re.compile(
    r"(is|was)?(no[nt]?fraud(ulent)?|legit(imate)?|genuine|approved|valid|good)"
)
# Above this fraction of the rows, 1 is not taken as fraud even in a column that is named as the label.
_MAX_FRAUD_FRACTION = 0.6
_UNLABELED_MARKERS = ["?", "unknown", "pending", "unlabelled", "unlabeled"]
_FRAUD_WORDS = {"fraud", "fraudulent", "chargeback", "suspicious", "anomaly", "bad"}


def infer_label_column(table: Table) -> str | None:
    """Infer the label column from the column names.

    Args:
        table: Table to inspect.

    Returns:
        The name, or None if there is no unique candidate.
    """
    candidates = _find_label_candidates(table)
    return candidates[0] if len(candidates) == 1 else None


def _find_label_candidates(table: Table) -> list[str]:
    """List the columns that are equally likely to be the label."""
    head = table.head
    candidates = [name for name in table.names if _is_named_as_label(name)]
    if len(candidates) > 1:
        candidates = [name for name in candidates if len(_get_labels(head[name])) <= 2]
    conventional = [name for name in candidates if normalize_name(name) in (*_FRAUD_NAMES, *_GENERIC_NAMES)]
    if any(normalize_name(name) in _FRAUD_NAMES for name in conventional):
        return [name for name in conventional if not _is_attribute(head[name])]
    if len(candidates := conventional or candidates) != 1:
        return candidates
    label = head[candidates[0]]
    if _is_named_as_outcome(label.name):
        return candidates
    # Any other name is evidence of the label only if no column that is named as an outcome contradicts it.
    others = [head[name] for name in table.names if name != label.name]
    alternatives = [
        other for other in others if _is_named_as_outcome(other.name) and len(_get_labels(other)) <= 2
    ]
    if not alternatives and _is_attribute(label):
        alternatives = [other for other in others if _get_labels(other) in ({"0"}, {"0", "1"})]
    return [label.name, *(other.name for other in alternatives if not _implies(other, label))]


def _get_labels(column: pl.Series) -> set[str]:
    is_scalar = not column.dtype.is_nested() and column.dtype not in (pl.Binary, pl.Object)
    return set(normalize_labels(column).drop_nulls()) if is_scalar else set()


def _is_attribute(column: pl.Series) -> bool:
    """Test whether a column named `class` has words unrelated to fraud, such as economy and business."""
    labels = _get_labels(column) if normalize_name(column.name) == "class" else set()
    return any(len(label) > 1 and label.isalpha() for label in labels) and _FRAUD_WORDS.isdisjoint(labels)


def _implies(outcome: pl.Series, label: pl.Series) -> bool:
    """Test whether almost all rows with a positive `outcome` have a positive `label`, as with a leak."""
    is_positive = (normalize_labels(label) == "1").fill_null(False)
    overlap = is_positive.filter((normalize_labels(outcome) == "1").fill_null(False))
    return 0 < overlap.sum() >= 0.9 * len(overlap) and is_positive.sum() <= len(label) / 2


def _is_named_as_label(name: str) -> bool:
    words = split_name(name)
    is_conventional = normalize_name(name) in (*_FRAUD_NAMES, *_GENERIC_NAMES)
    return is_conventional or ("fraud" in words and _NON_LABEL_WORDS.isdisjoint(words))


def _is_named_as_outcome(name: str) -> bool:
    words = set(split_name(name))
    return not words.isdisjoint(_OUTCOME_WORDS) and words <= _OUTCOME_WORDS | _QUALIFIER_WORDS


def require_label_column(table: Table, label: str | None) -> str:
    """Resolve or infer the label column.

    Args:
        table: Table that must contain the labels.
        label: Name given by the user, or None to infer it.

    Returns:
        The name as the table spells it.

    Raises:
        InputError: The column does not exist or cannot be inferred.
    """
    if label is not None:
        return find_column(label, table.names, "label", table.name)
    candidates = _find_label_candidates(table)
    if len(candidates) > 1:
        raise InputError(
            f"The label column of {table.name} could be any of {format_values(candidates)}. Set `label`."
        )
    if not candidates:
        raise InputError(
            f"Set `label` to the label column of {table.name}: one of {format_values(table.names)}."
        )
    return candidates[0]


def normalize_labels(column: pl.Series) -> pl.Series:
    """Normalize labels so that 1, 1.0, yes and TRUE are equal.

    Args:
        column: Label column.

    Returns:
        Strings; null for unlabeled rows.
    """
    return map_text(column, _normalize_label)


def _normalize_label(label: str | None) -> str | None:
    normalized = normalize_value(label)
    if normalized is None or normalized in _UNLABELED_MARKERS:
        return None
    # F means false beside T, but fraud beside N or L, so it is resolved against the other label.
    return normalized if normalized == "f" else BOOLEAN_LETTERS.get(normalized, normalized)


def _resolve_label(label: str | None, *, is_boolean: bool) -> str | None:
    normalized = _normalize_label(label)
    return "0" if normalized == "f" and is_boolean else normalized


def learn_labels(column: pl.Series, positive: Any, *, rest_is_legitimate: bool) -> tuple[str, str | None]:
    """Determine the positive and the negative label.

    Args:
        column: Label column.
        positive: Fraud label given by the user, or None to infer it.
        rest_is_legitimate: Whether unlabeled rows count as legitimate.

    Returns:
        The normalized positive label, and the negative label if it occurs.

    Raises:
        InputError: There are more than two labels, or the positive label is absent or ambiguous.
    """
    values = count_values(column).sort("count", descending=True)
    texts = to_text(values["text"]).to_list()
    is_boolean = "1" in map(_normalize_label, texts)
    counts, spellings = Counter[str](), dict[str, str]()
    for text, count in zip(texts, values["count"], strict=True):
        if (label := _resolve_label(text, is_boolean=is_boolean)) is not None:
            counts[label] += count
            spellings.setdefault(label, text)
    labels = sorted(counts, key=lambda label: (counts[label], label))
    formatted = format_values((spellings[label] for label in reversed(labels)), 8)
    if len(labels) > 2:
        record_number = (to_text(column) == spellings[labels[0]]).arg_true()[0] + 1
        raise InputError(
            f"The label column {column.name!r} has {len(labels):,} distinct values: {formatted}. "
            f"Record {record_number:,} has the rarest. Expected one value for fraud and one for the rest; "
            "leave the cell empty where a row has no label yet."
        )
    if positive is not None:
        positive_label = _resolve_label(str(positive), is_boolean=is_boolean)
        if positive_label is None or (positive_label not in labels and len(labels) == 2):
            raise InputError(
                f"`positive={str(positive)!r}` is not a value of column {column.name!r}: {formatted}."
            )
    elif set(labels) <= {"0", "1"}:
        positive_label = "1"
        _check_positive_fraction(column, counts, rest_is_legitimate)
    elif fraud_words := [label for label in labels if label in _FRAUD_WORDS]:
        positive_label = fraud_words[0]
    elif len(labels) == 2 and counts[labels[0]] > counts.total() * (1 - _MAX_FRAUD_FRACTION):
        raise InputError(
            f"The labels {formatted} are about equally frequent. Set `positive` to the fraud label."
        )
    else:
        positive_label = labels[0] if len(labels) == 2 or rest_is_legitimate else "1"
    return positive_label, next((label for label in labels if label != positive_label), None)


def _check_positive_fraction(column: pl.Series, counts: Counter[str], rest_is_legitimate: bool) -> None:
    """Reject 1 as the default fraud label of a column such as `approved`, in which it is usual."""
    if not (counts["0"] or rest_is_legitimate):
        return
    fraction = counts["1"] / (len(column) if rest_is_legitimate else counts.total())
    if _LEGITIMATE_NAME_PATTERN.fullmatch(normalize_name(column.name)):
        max_fraction = 0.0
    elif _is_named_as_label(column.name) or _is_named_as_outcome(column.name):
        max_fraction = _MAX_FRAUD_FRACTION
    else:
        max_fraction = 0.5
    if fraction > max_fraction:
        raise InputError(
            f"Column {column.name!r} is 1 or true in {fraction:.0%} of the rows, so that is unlikely to mean "
            "fraud. Set `positive` to the fraud label."
        )


def read_labels(
    parser: CellParser, block: pl.DataFrame, name: str, positive_label: str, negative_label: str | None
) -> pl.Series:
    """Parse a label column.

    Args:
        parser: Parser of the table, for the error message.
        block: Unparsed rows.
        name: Label column.
        positive_label: Normalized fraud label.
        negative_label: Normalized legitimate label, or None to accept any one other value.

    Returns:
        True for fraud, False for legitimate and null for unlabeled rows.

    Raises:
        InputError: A cell contains a third label.
    """
    column = block[name] if block[name].dtype.is_numeric() else to_text(block[name])
    unique_values = column.unique(maintain_order=True)
    is_boolean = "f" not in (positive_label, negative_label)
    normalized = [_resolve_label(text, is_boolean=is_boolean) for text in to_text(unique_values)]
    negative_label = negative_label or next(
        (label for label in normalized if label not in (positive_label, None)), None
    )

    def has_label(*labels: str | None) -> pl.Series:
        return column.is_in(
            unique_values.filter([label in labels for label in normalized]).implode(), nulls_equal=True
        )

    if not {*normalized} <= {positive_label, negative_label, None}:
        unknown_indices = (~has_label(positive_label, negative_label, None)).arg_true()
        raise InputError(
            f"{parser.describe_cell(block, name, unknown_indices[0])}, but the labels are "
            f"{positive_label!r} for fraud and {negative_label!r}."
        )
    return (
        has_label(positive_label).set(has_label(None), None)
        if None in normalized
        else has_label(positive_label)
    )


class LabelFile:
    """Labels in a separate table. A table with only id columns lists the frauds.

    Args:
        source: Path or data frame with the labels.
        rows: Table to label.
        label: Label column of `source`, or None to infer it.
        ids: Join columns; inferred if empty.

    Attributes:
        table: The opened `source`.
        label: Label column, or None for a list of ids.
        on: Join column names, mapped from `rows` to `table`.

    Raises:
        InputError: The join columns or the label column cannot be inferred.
    """

    def __init__(self, source: Any, rows: Table, label: str | None, ids: Sequence[str]) -> None:
        self.table = open_table(source)
        shared_names = match_names(rows.names, self.table.names)
        self.label = (
            find_column(label, self.table.names, "label", self.table.name)
            if label
            else infer_label_column(self.table)
        )
        shared_names = {
            name: label_file_name
            for name, label_file_name in shared_names.items()
            if label_file_name != self.label
        }
        ids = ids or [name for name in shared_names if is_named_as_id(name)]
        self.on = {
            name: label_file_name for name, label_file_name in shared_names.items() if name in ids
        } or shared_names
        if not self.on or (len(self.on) > 1 and not set(self.on) <= set(ids)):
            raise InputError(
                f"Set `ids` to the column that joins {self.table.name} to {rows.name}. It must be in both; "
                f"they share {format_values(shared_names) or 'none'}."
            )
        if self.label is None and len(self.table.names) > len(self.on):
            raise InputError(
                f"Set `label` to the label column of {self.table.name}: {format_values(self.table.names)}. "
                "If the file lists frauds only, it must contain only the id column."
            )

    def join_labels(self, rows: pl.DataFrame, *, check: bool = True) -> pl.Series:
        """Look up the label of each row.

        Args:
            rows: Rows with the join columns.
            check: Report ids of the label table that match no row.

        Returns:
            The label text; null where the label table has none.

        Raises:
            InputError: An id has two different labels, or `check` is set and no id matches.
        """
        label_rows = self.table.read_all()
        on = [f"key {index}" for index in range(len(self.on))]

        def build_keys(frame: pl.DataFrame, names: Any) -> pl.DataFrame:
            return pl.DataFrame(
                {
                    key_name: normalize_values(frame[name], is_id=True)
                    for key_name, name in zip(on, names, strict=True)
                }
            )

        text = to_text(label_rows[self.label]) if self.label else pl.repeat("1", len(label_rows), eager=True)
        labels = (
            build_keys(label_rows, self.on.values())
            .with_columns(text=text, label=normalize_labels(text))
            .drop_nulls()
        )
        labels = labels.unique([*on, "label"], maintain_order=True)
        if len(conflicts := labels.filter(labels[on].is_duplicated())):
            raise InputError(
                f"{self.table.name} gives id {format_values(conflicts[on].row(0))} two different labels."
            )
        row_keys = build_keys(rows, self.on)
        if check and (unmatched_count := len(labels.join(row_keys, on=on, how="anti"))):
            if unmatched_count == len(labels):
                raise InputError(
                    f"No id of {self.table.name}, such as {format_values(labels[on].row(0))}, is among "
                    f"the rows, whose first is {format_values(row_keys.row(0))}. Use one id format."
                )
            logger.warning(
                f"{unmatched_count:,} of the {len(labels):,} ids in {self.table.name} match no row."
            )
        return row_keys.join(labels, on=on, how="left", maintain_order="left")["text"].alias(
            self.label or "label"
        )
