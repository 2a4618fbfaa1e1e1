"""Inference of the column roles that `FeatureSettings` leaves unset."""

import re
from dataclasses import replace
from typing import Any

import polars as pl

from qfraud.data import roles
from qfraud.data.columns import find_column, format_values, normalize_name
from qfraud.data.features.settings import FeatureSettings
from qfraud.data.io.table import Table
from qfraud.data.labels import infer_label_column
from qfraud.data.parsing.kinds import infer_kinds
from qfraud.data.parsing.numbers import is_time_of_day
from qfraud.errors import InputError
from qfraud.utils.progress import logger

_ID_SUFFIX = "(id|no|nr|num|number|name|code)?"
_COUNTERPARTIES = "terminal|merchant|counterparty|vendor|supplier|payee|beneficiary|receiver|recipient"
_ENTITY_PATTERN = (
    rf"(customer|cust|client|account|acct|card|cc|user|employee|payer|sender|device){_ID_SUFFIX}"
)
_EVENT_ID_PATTERN = (
    r"(transaction|trans|txn?|event|payment)(id|no|nr|num|number|ref|reference|uuid)|ref(erence)?"
)
_PATTERN_BY_ROLE = {
    "counterparty": rf"({_COUNTERPARTIES})(account)?{_ID_SUFFIX}",
    "currency": r"(transaction|txn?)?(currency|ccy)(code)?",
    "payment_type": r"(transaction|txn?|payment)?type|paymentmethod",
    "location": r"(transaction|txn?|merchant)?(country|city|location)(code)?",
    "latitude": r"lat|latitude",
    "longitude": r"lon|lng|long|longitude",
}
_MIN_DISTINCT_ID_FRACTION = 0.9
_ID_SAMPLE_SIZE = 100_000


def resolve_columns(settings: FeatureSettings, table: Table) -> FeatureSettings:
    """Match the named columns to a table, and infer the others.

    Args:
        settings: The user's settings.
        table: The raw transactions.

    Returns:
        The settings with every column named as in `table`.

    Raises:
        InputError: A named column is absent, there is no time column, or the roles are inconsistent.
    """

    def find_name(role: str, name: str) -> str:
        return find_column(name, table.names, role, table.name)

    columns: dict[str, Any] = {role: find_name(role, name) for role, name in settings.column_by_role.items()}
    entities = [find_name("entities", name) for name in settings.entities]
    unassigned = sorted(
        {*table.names} - {*columns.values(), *entities}, key=lambda name: (normalize_name(name), name)
    )
    for role, pattern in _PATTERN_BY_ROLE.items():
        columns.setdefault(role, next(iter(_filter_names(unassigned, pattern)), None))
    columns["entities"] = entities or _filter_names(unassigned, _ENTITY_PATTERN)
    columns["ids"] = [find_name("ids", name) for name in settings.ids]
    if settings.labels is None:
        columns["label"] = find_name("label", settings.label) if settings.label else infer_label_column(table)
        columns["label_time"] = settings.label_time and find_name("label_time", settings.label_time)
    if "time" not in columns or "amount" not in columns:
        kinds = infer_kinds(table.head, [name for name in table.names if name != columns.get("label_time")])
        columns.setdefault("time", roles.infer_time_column(kinds, table.head))
        columns.setdefault("amount", roles.infer_amount_column(kinds))
    times_of_day = (
        name for name in unassigned if roles.is_named_as_time(name) and is_time_of_day(table.head[name])
    )
    columns.setdefault("time_of_day", next(times_of_day, None))
    if (columns["latitude"] is None) != (columns["longitude"] is None):
        if settings.latitude or settings.longitude:
            raise InputError("Set both `latitude` and `longitude`, or neither.")
        columns["latitude"] = columns["longitude"] = None
    resolved = replace(settings, **columns)
    _check_roles(resolved, table)
    return resolved


def infer_event_id(settings: FeatureSettings, rows: pl.DataFrame) -> str | None:
    """Find the column that identifies a transaction.

    Args:
        settings: Settings whose columns are resolved.
        rows: The raw transactions.

    Returns:
        The first id column whose values are nearly all distinct, preferring `settings.ids` and then names
        such as transaction_id; None if there is none.
    """
    candidates = [
        *settings.ids,
        *_filter_names(rows.columns, _EVENT_ID_PATTERN),
        *filter(roles.is_named_as_id, rows.columns),
    ]
    for name in candidates:
        sample = rows[name].head(_ID_SAMPLE_SIZE)
        is_distinct = sample.n_unique() >= _MIN_DISTINCT_ID_FRACTION * len(sample)
        if is_distinct and name not in settings.key_columns:
            return name
    return None


def _filter_names(names: list[str], pattern: str) -> list[str]:
    """Keep the names whose normalized form matches `pattern`."""
    return [name for name in names if re.fullmatch(pattern, normalize_name(name))]


def _check_roles(settings: FeatureSettings, table: Table) -> None:
    """Raise `InputError` if a required role is unset, and log the optional ones that are."""
    if settings.time is None:
        raise InputError(
            f"Set `time` to the time column of {table.name}: one of {format_values(table.names)}."
        )
    if is_time_of_day(table.head[settings.time]):
        raise InputError(
            f"Column {settings.time!r} holds times of day. Set `time_of_day` to it, and `time` to the dates."
        )
    if settings.home_currency is not None and settings.currency is None:
        raise InputError("`home_currency` requires a currency column. Set `currency`.")
    if not settings.key_columns:
        logger.info("No account, card or customer column was found, so there is no history. Set `entities`.")
    if settings.amount is None:
        logger.info("No amount column was found. Set `amount`.")
