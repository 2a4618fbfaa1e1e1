"""Random coarse grids over the bins of an axis. Averaging steps on different grids smooths the tables."""

import numpy as np

from qfraud.qboost.constants import BIN_COUNT
from qfraud.qboost.pair_tables.axes import TrainingAxes
from qfraud.qboost.pair_tables.tree_builder import GRID_SIZE

_MIN_INTERVAL_COUNT = 3


class GridSampler:
    """Draws maps from bins to at most `GRID_SIZE` ordered intervals.

    Numeric bins keep their order, categories are shuffled, and missing values get an interval at either end.

    Args:
        axes: The training axes.
        generator: Random generator.
    """

    def __init__(self, axes: TrainingAxes, generator: np.random.Generator) -> None:
        self._value_bin_counts = np.array([axis.bin_count - 1 for axis in axes.axes], np.float32)
        self._is_category = np.array([axis.is_category for axis in axes.axes])
        self._has_missing = np.array([axis.missing_bin == 0 for axis in axes.axes])
        self._generator = generator

    def draw_grids(self, axis_indices: np.ndarray) -> np.ndarray:
        """Draw one grid per entry.

        Args:
            axis_indices: Axis indices of any shape.

        Returns:
            The interval of each bin, of shape (*axis_indices.shape, BIN_COUNT).
        """
        generator, axes = self._generator, axis_indices.ravel()
        last_positions = self._value_bin_counts[axes, None] - 1
        positions = np.tile(np.arange(BIN_COUNT - 1, dtype=np.float32), (len(axes), 1))
        shuffled = np.flatnonzero(self._is_category[axes])
        is_unused = positions[shuffled] > last_positions[shuffled]
        positions[shuffled] = (generator.random(is_unused.shape, np.float32) + is_unused).argsort(axis=1)
        interval_counts = generator.integers(_MIN_INTERVAL_COUNT, GRID_SIZE, (len(axes), 1), np.uint8)
        scales = np.minimum(1, (interval_counts - 1) / np.maximum(last_positions, 1))
        offsets = 0.999 * generator.random((len(axes), 1), np.float32)
        intervals = (np.minimum(positions, last_positions) * scales + offsets).astype(np.uint8)
        is_missing_first = self._has_missing[axes] & (generator.random(len(axes)) < 0.5)
        is_missing_last = self._has_missing[axes] & ~is_missing_first
        missing_intervals = (intervals.max(axis=1) + 1) * is_missing_last
        grids = np.column_stack([missing_intervals, intervals + is_missing_first[:, None]])
        return grids.reshape(*axis_indices.shape, BIN_COUNT)
