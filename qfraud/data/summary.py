"""Summary of a table's contents and inferred roles."""

from typing import Any

import numpy as np
import polars as pl

from qfraud.data import roles
from qfraud.data.columns import Columns
from qfraud.data.dataset import Dataset
from qfraud.data.leaks import find_leaks
from qfraud.data.loader import read_dataset
from qfraud.data.sources import open_table


def check_data(source: Any = None, columns: Columns | None = None) -> dict[str, Any]:
    """Summarize roles, missing values, duplicate rows and suspected leaks.

    Args:
        source: Any source that `load_dataset` accepts.
        columns: Explicit roles and parsing options.

    Returns:
        A JSON-serializable summary.

    Raises:
        InputError: The table cannot be read.
    """
    table, columns = open_table(source), columns or Columns()
    dataset = read_dataset(table, columns)
    schema, kept = dataset.schema, roles.resolve_column_names(table, columns).keep
    has_labels = dataset.is_fraud is not None
    return {
        "data": {
            "rows": dataset.source_row_count,
            "positives": dataset.source_fraud_count,
            "features": schema.features,
        },
        "rows_used": len(dataset),
        "label": schema.label,
        "positive": schema.positive if has_labels else None,
        "unlabelled": int((~dataset.is_labeled).sum()),
        "repeats": int((dataset.duplicate_of != np.arange(len(dataset))).sum()),
        "period": _format_period(dataset),
        "columns": [_summarize_column(dataset, name) for name in schema.names],
        "leaks": [
            {
                "column": leak.column,
                "mistakes": leak.error_count,
                "rows": leak.row_count,
                "stops_training": leak.is_certain and leak.column not in map(str.strip, kept),
            }
            for leak in (find_leaks(dataset) if has_labels else [])
        ],
    }


def _summarize_column(dataset: Dataset, name: str) -> dict[str, Any]:
    schema = dataset.schema
    name_by_role = {
        "label": schema.label,
        "time": schema.time,
        "amount": schema.amount,
        "weight": schema.weight,
    }
    column_roles = ["feature"] * (name in schema.features) + ["id"] * (name in schema.ids)
    column_roles += [
        role for role, role_name in (name_by_role | {"group": schema.group}).items() if role_name == name
    ]
    values = _get_column_values(dataset, name)
    return {
        "name": name,
        "roles": column_roles,
        "kind": schema.kinds.get(name),
        "missing": None if values is None else values.null_count(),
        "distinct": None if values is None else values.drop_nulls().n_unique(),
        "not_learned_because": schema.unused.get(name),
    }


def _get_column_values(dataset: Dataset, name: str) -> pl.Series | None:
    schema = dataset.schema
    if name == schema.label:
        return pl.Series(np.where(dataset.is_labeled, dataset.is_fraud, np.nan), nan_to_null=True)
    arrays = {schema.time: dataset.time, schema.amount: dataset.amount, schema.weight: dataset.weight}
    column = dataset.features.get_column(name, default=dataset.ids.get_column(name, default=None))
    if column is None and name in arrays:
        column = pl.Series(arrays[name])
    if column is None:
        return None
    return column.alias("").fill_nan(None) if column.dtype.is_float() else column.alias("")


def _format_period(dataset: Dataset) -> list[str] | None:
    if dataset.time is None or np.isnan(dataset.time).all():
        return None
    bounds = (np.nanmin(dataset.time), np.nanmax(dataset.time))
    if dataset.schema.has_dates:
        return [str(np.datetime64(int(end), "s")).replace("T", " ") for end in bounds]
    return [f"{end:.15g}" for end in bounds]
