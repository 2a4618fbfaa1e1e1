"""Metrics of a scored test set by the values of one column."""

from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from qfraud.data import Dataset
from qfraud.data.columns import find_column
from qfraud.evaluation.experiment import ScoredDataset
from qfraud.evaluation.metrics import compute_metrics
from qfraud.evaluation.reasons import format_value

_MAX_SEGMENT_COUNT = 20
_QUANTILE_LEVELS = (0.25, 0.5, 0.75)


def get_segment_column(dataset: Dataset, name: str) -> pl.Series:
    """Get a feature or an id column.

    Args:
        dataset: Any rows.
        name: The column's name.

    Returns:
        The column.

    Raises:
        InputError: `name` is neither a feature nor an id.
    """
    columns = {column.name: column for column in (*dataset.ids, *dataset.features)}
    return columns[find_column(name, list(columns), "segment", "The list of features and ids")]


def compute_segment_metrics(scored: ScoredDataset, name: str) -> dict[str, Any]:
    """Compute metrics for each value of a column, at the model's threshold.

    A numeric column with more than 20 values is divided at its quartiles. Of any other column, the values
    beyond the 20 most frequent form one segment.

    Args:
        scored: The scored test set.
        name: A feature or an id column.

    Returns:
        The "segments" object of the JSON output: the "column", and "values" with each segment's "value",
        "rows", "positives" and "metrics".

    Raises:
        InputError: `name` is neither a feature nor an id.
    """
    dataset, values = scored.dataset, []
    column = get_segment_column(dataset, name)
    for label, mask in _find_segments(column.alias("value")).items():
        if (weight := dataset.weight[mask]).any():
            is_fraud, amount = (
                dataset.is_fraud[mask],
                None if dataset.amount is None else dataset.amount[mask],
            )
            metrics = compute_metrics(is_fraud, scored.score[mask], scored.threshold, weight, amount)
            values.append(
                {
                    "value": label,
                    "rows": int(mask.sum()),
                    "positives": int(is_fraud.sum()),
                    "metrics": metrics,
                }
            )
    return {"column": column.name, "values": values}


def _find_segments(column: pl.Series) -> dict[str, np.ndarray]:
    """Return the row mask of each segment of a series named "value", by label."""
    column = column.fill_nan(None) if column.dtype.is_float() else column
    counts = column.drop_nulls().value_counts().sort("count", "value", descending=[True, False])
    if column.dtype.is_float() and len(counts) > _MAX_SEGMENT_COUNT:
        numbers = column.to_numpy()
        edges = np.unique(np.nanquantile(numbers, _QUANTILE_LEVELS, method="lower")).tolist()
        texts = [format_value(edge) for edge in edges]
        labels = [f"≤ {texts[0]}", *(f"{low} to {high}" for low, high in pairwise(texts)), f"> {texts[-1]}"]
        bin_indices = np.where(np.isnan(numbers), -1, np.searchsorted(edges, numbers))
        masks = {label: bin_indices == index for index, label in enumerate(labels)}
    else:
        frequent = counts["value"].head(_MAX_SEGMENT_COUNT).sort()
        masks = {format_value(value): column.eq_missing(value).to_numpy() for value in frequent}
        masks["(other)"] = (~column.is_in(frequent.implode())).fill_null(False).to_numpy()
    return masks | {"(missing)": column.is_null().to_numpy()}
