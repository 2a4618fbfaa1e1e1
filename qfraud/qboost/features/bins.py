"""Placement of bin edges: quantiles of numbers, and one bin per category."""

from collections.abc import Sequence

import numpy as np

from qfraud.qboost.constants import BIN_COUNT
from qfraud.qboost.features.expressions import Binned, Column, Expression
from qfraud.qboost.features.program import Program

_VALUE_BIN_COUNT = BIN_COUNT - 1
_MAX_MAGNITUDE = np.finfo(np.float64).max / 4


def fit_bins(
    operand: Expression, values: np.ndarray, is_category: bool = False, keep_missing: bool = False
) -> Binned:
    """Place the bins of an expression.

    Args:
        operand: The expression.
        values: A sample of its values.
        is_category: Whether the values are category codes, in descending order of frequency.
        keep_missing: Whether to reserve bin 0 for missing values even if `values` has none. Otherwise they
            share the bin of the median, or of the most frequent category.

    Returns:
        The binned expression. Rare categories share its last bin.
    """
    sorted_values = np.sort(values)
    present = sorted_values[: np.searchsorted(sorted_values, np.nan)].clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE)
    if is_category:
        edges = np.arange(min(int(present.max(initial=0)), _VALUE_BIN_COUNT - 1)) + 0.5
    else:
        edges = _compute_quantile_edges(present)
    missing_bin = 0
    if len(present) == len(values) and not keep_missing:
        missing_bin = 1 + int(edges.searchsorted(0 if is_category else present[len(present) // 2], "right"))
    return Binned(operand, edges, missing_bin, bool(is_category))


def fit_column_bins(sample: np.ndarray, is_category: np.ndarray, keep_missing: bool = False) -> list[Binned]:
    """Apply `fit_bins` to every column of a matrix.

    Args:
        sample: Encoded rows that determine the edges.
        is_category: Whether each column holds category codes.
        keep_missing: As for `fit_bins`.

    Returns:
        One binned expression per column.
    """
    columns = np.ascontiguousarray(sample.T)
    return [
        fit_bins(Column(index), values, is_category[index], keep_missing)
        for index, values in enumerate(columns)
    ]


def assign_bins(axes: Sequence[Binned], matrix: np.ndarray) -> np.ndarray:
    """Evaluate binned expressions.

    Args:
        axes: The expressions.
        matrix: Encoded rows.

    Returns:
        Bins of shape (axis_count, row_count), as uint8.
    """
    return Program(axes).assign_bins(matrix)


def _compute_quantile_edges(sorted_values: np.ndarray) -> np.ndarray:
    """Compute edges at quantiles, with a frequent value's count capped so that it occupies one bin."""
    starts = np.flatnonzero(sorted_values[1:] > sorted_values[:-1]) + 1
    if len(starts) >= _VALUE_BIN_COUNT:
        counts = np.diff(np.concatenate([[0.0], starts, [len(sorted_values)]]))
        for _ in range(4):
            np.minimum(counts, 2 * counts.sum() / _VALUE_BIN_COUNT, out=counts)
        quantile = ((counts.cumsum() - counts / 2) * (_VALUE_BIN_COUNT / counts.sum())).astype(np.intp)
        starts = starts[quantile[1:] > quantile[:-1]]
    below, above = sorted_values[starts - 1], sorted_values[starts]
    return np.maximum((below + above) / 2, np.nextafter(below, above))
