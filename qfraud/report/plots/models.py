"""Report plots of a model's internals: pair tables and the scores of ensemble members."""

import itertools
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from qfraud.report import plots

if TYPE_CHECKING:
    from qfraud.qboost.pair_tables.tables import PairTable

_MAX_SCATTER_COUNT = 6


def build_pair_table_plots(tables: Iterable[PairTable]) -> list[plots.Plot]:
    """Plot each pair table as a heat map.

    Args:
        tables: The result of `QBoostClassifier.pair_tables`.

    Returns:
        One plot per table.
    """
    return [
        plots.Plot(
            " and ".join(filter(None, [table.row_name, table.column_name])),
            plots.pair_table(table),
            "One of QBoost's leading tables. Red cells raise a row's score, and blue cells lower it.",
        )
        for table in tables
    ]


def build_complementarity_plots(
    scores: Mapping[str, np.ndarray], is_fraud: np.ndarray, thresholds: Mapping[str, float] | None = None
) -> list[plots.Plot]:
    """Plot the scores of each pair of models against each other.

    Args:
        scores: Fraud probabilities by model name.
        is_fraud: Label of each row.
        thresholds: Alert thresholds by model name, as probabilities.

    Returns:
        At most six scatter plots.
    """
    caption = "Frauds far from the diagonal are those that one member detects and the other misses."
    if thresholds is not None:
        caption += " Dotted lines mark where each raises an alert."
    return [
        plots.Plot(
            " against ".join(pair),
            plots.complementarity({name: scores[name] for name in pair}, is_fraud, thresholds),
            caption,
        )
        for pair in itertools.islice(itertools.combinations(scores, 2), _MAX_SCATTER_COUNT)
    ]
