"""Unsupervised scaling of each column to a bounded, signed distance from its median."""

import numpy as np
from scipy.special import ndtri

_MAX_DISCRETE_VALUE_COUNT = 12
_MAX_SCALED_VALUE = 5.0  # Rotation angles are periodic, so an unbounded outlier would alias to the center.
_DISCRETE_SCALE = 0.6  # Below 1, so that a rare category alone is not an anomaly.
_SEGMENTS_PER_SIDE = 128
_TAIL_Z_SCORE = 2.1  # Of the 95% quantile of a side; slightly above the normal value of 1.96.


class OutlierScaler:
    """A piecewise linear, monotonic map for each column.

    Args:
        sample: Encoded rows from which the maps are estimated.
        is_category: Per column, whether it holds category codes.

    Attributes:
        is_discrete: Per column, whether it is categorical or has few distinct numbers.
    """

    def __init__(self, sample: np.ndarray, is_category: np.ndarray) -> None:
        sorted_columns = [np.sort(values[np.isfinite(values)]).clip(-1e100, 1e100) for values in sample.T]
        self.is_discrete = is_category | [
            np.count_nonzero(np.diff(values)) < _MAX_DISCRETE_VALUE_COUNT for values in sorted_columns
        ]
        self._knots = [
            _fit_discrete_knots(values) if is_discrete else _fit_continuous_knots(values)
            for values, is_discrete in zip(sorted_columns, self.is_discrete, strict=True)
        ]

    def transform(self, matrix: np.ndarray) -> np.ndarray:
        """Scale encoded rows.

        Args:
            matrix: Encoded values, of shape (row_count, column_count).

        Returns:
            Scaled values, of shape (column_count, row_count). Missing values stay NaN.
        """
        scaled = np.empty(matrix.shape[::-1], np.float32)
        for scaled_column, values, knots in zip(scaled, matrix.T, self._knots, strict=True):
            scaled_column[:] = np.interp(values, *knots)
            scaled_column[np.isnan(values)] = np.nan
        return scaled


def _fit_discrete_knots(sorted_values: np.ndarray) -> np.ndarray:
    """Map each value to its normal score. Codes ascend with rarity, so rare categories are in the tail."""
    if not len(sorted_values):
        return np.zeros((2, 1))
    values, counts = np.unique(sorted_values, return_counts=True)
    scores = _DISCRETE_SCALE * ndtri((counts.cumsum() - counts / 2) / len(sorted_values))
    return np.array([[values[0] - 1, *values, values[-1] + 1], [scores[0] - 1, *scores, scores[-1] + 1]])


def _fit_continuous_knots(sorted_values: np.ndarray) -> np.ndarray:
    """Map values to distances from the median; on a log scale if non-negative and right-skewed."""
    low, median, high = np.quantile(sorted_values, [0.1, 0.5, 0.9])
    if sorted_values[0] >= 0 and high - median > 2 * (median - low):
        unit = np.quantile(sorted_values[sorted_values > 0], 0.05)
        knots = _fit_two_sided_knots(np.arcsinh(sorted_values / unit))
        return np.array([np.sinh(knots[0].clip(-300, 300)) * unit, knots[1]])
    return _fit_two_sided_knots(sorted_values)


def _fit_two_sided_knots(sorted_values: np.ndarray) -> np.ndarray:
    """Map the distance from the median to a bounded score, separately on each side."""
    median = sorted_values[len(sorted_values) // 2]
    scores = np.linspace(0, _MAX_SCALED_VALUE, _SEGMENTS_PER_SIDE + 1)
    z_scores = scores / (1 - (scores / (1.02 * _MAX_SCALED_VALUE)) ** 4) ** 0.75
    below = _estimate_distances(median - sorted_values[sorted_values < median], z_scores)
    above = _estimate_distances(sorted_values[sorted_values > median] - median, z_scores)
    return np.array([median + np.r_[-below[:0:-1], above], np.r_[-scores[:0:-1], scores]])


def _estimate_distances(distances: np.ndarray, z_scores: np.ndarray) -> np.ndarray:
    """Return the distances from the median that correspond to `z_scores`, on one side of a column.

    The side is modeled as `sinh(tail_weight * z)` of a normal `z`, which is linear for a light tail.
    Without this, a heavy tail would accumulate at the bound of the scale and resemble a cluster.
    """
    scale, tail_distance = np.quantile(distances, [0.68, 0.95]) if len(distances) else (1.0, 1.0)
    weights = np.linspace(0.01, 6, 200)
    tail_weight = np.interp(
        tail_distance / scale, np.sinh(_TAIL_Z_SCORE * weights) / np.sinh(weights), weights
    )
    return scale * np.sinh(tail_weight * z_scores) / np.sinh(tail_weight)
