"""Explanations of clusters and outliers, in the table's column names and values."""

from typing import TypedDict

import numpy as np
import polars as pl

from qfraud.audit.boxes import Box
from qfraud.audit.clusters import AnomalyCluster
from qfraud.audit.scaled_dataset import ScaledDataset
from qfraud.evaluation.reasons import format_value

REASON_COUNT = 3
_MAX_TRAIT_COUNT = 5
_MAX_TRAIT_MASS = 0.2
_MIN_TRAIT_COVERAGE = 0.75
# Two intervals are redundant if the other rows in them overlap by more than this, plus the tolerance.
_MAX_JACCARD_INDEX = 0.4
_OVERLAP_TOLERANCE = 5


class Trait(TypedDict):
    """A column that distinguishes a cluster.

    Attributes:
        column: Column name.
        values: The cluster's value or range of values, as text.
        share: Fraction of the cluster's rows that have these values.
        share_of_all: Fraction of all rows that have them.
    """

    column: str
    values: str
    share: float
    share_of_all: float


def describe_cluster(cluster: AnomalyCluster, dataset: ScaledDataset, features: pl.DataFrame) -> list[Trait]:
    """List the columns that define a cluster, then other columns in which it is atypical.

    Args:
        cluster: The cluster.
        dataset: The scaled rows.
        features: The unscaled feature columns.

    Returns:
        One trait per column.
    """
    values = dataset.scaled[:, cluster.row_indices]
    columns = np.arange(len(values))
    # argsort puts NaN last, so both bounds are quantiles of the non-missing values.
    order, finite_counts = values.argsort(axis=1), np.maximum(np.isfinite(values).sum(axis=1), 1)
    trim_counts = np.where(dataset.is_discrete, finite_counts // 2, finite_counts // 20)
    bound_indices = order[columns, [trim_counts, np.maximum(finite_counts - 1 - trim_counts, trim_counts)]]
    box = Box(columns, *values[columns, bound_indices])
    masses = dataset.estimate_masses(box)
    coverage = box.test_intervals(dataset.scaled, cluster.row_indices).mean(axis=1)
    other_rows = np.setdiff1d(np.arange(dataset.sample.shape[1]), cluster.row_indices)
    is_inside = box.test_intervals(dataset.scaled, other_rows)
    selected = cluster.box.columns.tolist()
    for column in np.argsort(masses, kind="stable").tolist():
        is_atypical = masses[column] < _MAX_TRAIT_MASS and coverage[column] >= _MIN_TRAIT_COVERAGE
        if is_atypical and column not in selected and len(selected) < _MAX_TRAIT_COUNT:
            intersections = (is_inside[selected] & is_inside[column]).sum(axis=1)
            unions = (is_inside[selected] | is_inside[column]).sum(axis=1)
            if (intersections <= _MAX_JACCARD_INDEX * unions + _OVERLAP_TOLERANCE).all():
                selected.append(column)
    bound_rows = dataset.table_indices[cluster.row_indices[bound_indices]]
    traits = []
    for column in selected:
        low, high = (format_value(features.item(row, column)) for row in bound_rows[:, column].tolist())
        traits.append(
            Trait(
                column=features.columns[column],
                values=low if low == high else f"{low} to {high}",
                share=float(coverage[column]),
                share_of_all=float(masses[column]),
            )
        )
    return traits


def find_extreme_columns(dataset: ScaledDataset, table_indices: np.ndarray) -> list[list[int]]:
    """Find the columns in which each row is farthest from the median.

    Args:
        dataset: The scaled rows.
        table_indices: Row indices in the table.

    Returns:
        Per row, `REASON_COUNT` column indices by descending distance.
    """
    distances = np.nan_to_num(np.abs(dataset.scaled[:, dataset.shuffled_indices[table_indices]].T))
    return np.argsort(-distances, axis=1, kind="stable")[:, :REASON_COUNT].tolist()
