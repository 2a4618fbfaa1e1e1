"""Axis-aligned boxes in the scaled feature space."""

from dataclasses import dataclass

import numpy as np

_MAX_GATHERED_FRACTION = 0.002


@dataclass(frozen=True)
class Box:
    """A closed interval in each of several scaled columns. A missing value is outside every interval.

    Attributes:
        columns: Column index of each interval.
        low: Lower bound of each interval.
        high: Upper bound of each interval.
    """

    columns: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def select_intervals(self, selection: np.ndarray | list[int]) -> Box:
        """Return the box that has only some of the intervals.

        Args:
            selection: Indices or boolean mask of the intervals to keep.

        Returns:
            A new box.
        """
        return Box(self.columns[selection], self.low[selection], self.high[selection])

    def test_intervals(self, scaled: np.ndarray, row_indices: np.ndarray) -> np.ndarray:
        """Test some rows against each interval.

        Args:
            scaled: Scaled values, of shape (column_count, row_count).
            row_indices: Rows to test.

        Returns:
            Boolean array of shape (interval_count, len(row_indices)); True inside the interval.
        """
        values = scaled[np.ix_(self.columns, row_indices)]
        return (values >= self.low[:, None]) & (values <= self.high[:, None])

    def count_violations(self, scaled: np.ndarray) -> np.ndarray:
        """Count the intervals that each row is outside of.

        Args:
            scaled: Scaled values, of shape (column_count, row_count).

        Returns:
            One count per row.
        """
        violation_counts = np.full(scaled.shape[1], len(self.columns), np.int16)
        for column, low, high in zip(self.columns, self.low, self.high, strict=True):
            violation_counts -= (scaled[column] >= low) & (scaled[column] <= high)
        return violation_counts

    def find_rows(self, scaled: np.ndarray) -> np.ndarray:
        """Find the rows inside all intervals.

        Args:
            scaled: Scaled values, of shape (column_count, row_count).

        Returns:
            Row indices in ascending order.
        """
        # Scanning whole columns is faster than gathering rows, until few rows remain.
        is_inside = np.ones(scaled.shape[1], bool)
        for column, low, high in zip(self.columns, self.low, self.high, strict=True):
            is_inside &= (scaled[column] >= low) & (scaled[column] <= high)
            if np.count_nonzero(is_inside) < _MAX_GATHERED_FRACTION * len(is_inside):
                rows = np.flatnonzero(is_inside)
                return rows[self.test_intervals(scaled, rows).all(axis=0)]
        return np.flatnonzero(is_inside)
