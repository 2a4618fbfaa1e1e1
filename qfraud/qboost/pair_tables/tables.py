"""Fitted pair tables, and the plain description of a model that scoring and the exports share."""

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from qfraud.parallel import map_in_threads, split_range
from qfraud.qboost.constants import BIN_COUNT
from qfraud.qboost.features.bins import assign_bins
from qfraud.qboost.features.expressions import Binned
from qfraud.qboost.features.program import BLOCK_ROW_COUNT, Program
from qfraud.qboost.pair_tables.format_1 import Format1Axes
from qfraud.utils.jit import compile_loop, make_array_type
from qfraud.utils.stored import Stored


@dataclass(frozen=True)
class PairTable:
    """One weighted table, labeled in the input's units.

    Attributes:
        row_name: Name of the first axis.
        column_name: Name of the second axis; empty for a single-axis table.
        row_labels: Bin labels of the first axis.
        column_labels: Bin labels of the second axis.
        values: The contribution of each cell to the log-odds of fraud.
    """

    row_name: str
    column_name: str
    row_labels: list[str]
    column_labels: list[str]
    values: np.ndarray


class WeightedTables:
    """A complete model: its margin is `intercept + sum(cells[t, bin of pairs[t, 0], bin of pairs[t, 1]])`.

    Calling it computes the margins (log-odds of fraud) of encoded rows.

    Args:
        axes: Binned expressions over the input columns.
        pairs: The two indices into `axes` of each table. A single-axis table repeats its index.
        cells: Weighted, calibrated float32 values of shape (table_count, BIN_COUNT, BIN_COUNT).
        intercept: The constant term.
        is_single_precision: Whether the cells are summed in float32, as for a format-1 file, or in float64.
    """

    def __init__(
        self,
        axes: list[Binned],
        pairs: np.ndarray,
        cells: np.ndarray,
        intercept: float,
        is_single_precision: bool,
    ) -> None:
        self.axes, self.pairs, self.cells, self.intercept = axes, pairs, cells, intercept
        self.is_single_precision, self._program = is_single_precision, Program(axes)

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        sums = np.zeros(len(matrix))

        def score_block(rows: slice) -> None:
            bins = self._program.assign_bins(matrix[rows])
            sum_cells(bins, self.pairs, self.cells, self.is_single_precision, sums[rows])

        map_in_threads(score_block, split_range(len(matrix), BLOCK_ROW_COUNT))
        return sums + self.intercept


class PairTables(Stored):
    """`WeakLearners` whose vote is the table cell indexed by the bins of two axes.

    Args:
        axes: Binned expressions over the input columns.
        pairs: The two indices into `axes` of each table.
        tables: Cells of shape (table_count, BIN_COUNT**2).
        first_axis_shares: The share of each table's variation that is due to its first axis.
        column_names: The names of the input columns.
        scale: The multiplier of the weighted vote.
    """

    def __init__(
        self,
        axes: list[Binned],
        pairs: np.ndarray,
        tables: np.ndarray,
        first_axis_shares: np.ndarray,
        column_names: list[str],
        scale: float,
    ) -> None:
        self.axes, self.pairs, self.tables, self.column_names = axes, pairs, tables, column_names
        self.first_axis_shares = first_axis_shares
        self.intercept, self.scale, self.is_single_precision = 0.0, scale, False

    @property
    def names(self) -> list[str]:
        """The axis names of each table."""
        names = [axis.format_name(self.column_names) for axis in self.axes]
        return [names[a] if a == b else f"{names[a]} x {names[b]}" for a, b in self.pairs]

    def compute_votes(self, matrix: np.ndarray) -> np.ndarray:
        """Implement `WeakLearners.compute_votes`."""
        return read_cells(self.tables, *assign_bins(self.axes, matrix)[self.pairs.T]).T.astype(np.float64)

    def compute_column_shares(self) -> np.ndarray:
        """Implement `WeakLearners.compute_column_shares`."""
        axis_shares = np.zeros((len(self.axes), len(self.column_names)))
        for shares, axis in zip(axis_shares, self.axes, strict=True):
            for column, share in axis.compute_column_shares().items():
                shares[column] = share
        first_shares = np.reshape(self.first_axis_shares, (-1, 1))
        return (
            first_shares * axis_shares[self.pairs[:, 0]] + (1 - first_shares) * axis_shares[self.pairs[:, 1]]
        )

    def make_scorer(self, weights: np.ndarray) -> WeightedTables:
        """Implement `WeakLearners.make_scorer`, with only the tables and axes of nonzero weight."""
        indices = np.flatnonzero(weights)
        cells = (self.tables[indices] * (self.scale * weights[indices])[:, None]).astype(np.float32)
        used_axes, pairs = np.unique(self.pairs[indices], return_inverse=True)
        return WeightedTables(
            [self.axes[index] for index in used_axes],
            pairs,
            cells.reshape(-1, BIN_COUNT, BIN_COUNT),
            self.intercept,
            self.is_single_precision,
        )

    def _restore_state(self, state: dict[str, Any]) -> None:
        if isinstance(axes := state["axes"], Format1Axes):
            state = state | {"axes": axes.build_expressions(), "column_names": axes.encoder.names}
        super()._restore_state(state)
        is_valid = (
            self.tables.shape == (len(self.pairs), BIN_COUNT**2)
            and self.pairs.shape[1:] == (2,)
            and 0 <= self.pairs.min() <= self.pairs.max() < len(self.axes)
            and all(isinstance(axis, Binned) for axis in self.axes)
            and all(max(axis.compute_column_shares()) < len(self.column_names) for axis in self.axes)
        )
        if not is_valid:
            raise ValueError("table shapes, axis indices or column indices are invalid")


def read_cells(tables: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Look up each row's cell in each table.

    Args:
        tables: Shape (table_count, BIN_COUNT**2).
        first: The bins on each table's first axis, of shape (table_count, row_count).
        second: The bins on its second axis.

    Returns:
        Votes of shape (table_count, row_count).
    """
    return np.take_along_axis(tables, first.astype(np.intp) * BIN_COUNT + second, axis=1)


@compile_loop(
    make_array_type("uint8", 2),
    make_array_type("int64", 2),
    make_array_type("float32", 3),
    numba.boolean,
    make_array_type("float64", 1, writable=True),
)
def sum_cells(
    bins: np.ndarray, pairs: np.ndarray, cells: np.ndarray, is_single_precision: bool, sums: np.ndarray
) -> None:
    """Add each row's cell of each table to `sums`, in the order of the tables.

    Args:
        bins: Shape (axis_count, row_count).
        pairs: The two axis indices of each table.
        cells: Shape (table_count, BIN_COUNT, BIN_COUNT).
        is_single_precision: Whether to round every partial sum to float32.
        sums: One value per row; updated in place.
    """
    for table in range(pairs.shape[0]):
        first, second = pairs[table, 0], pairs[table, 1]
        for row in range(sums.shape[0]):
            total = sums[row] + cells[table, bins[first, row], bins[second, row]]
            sums[row] = np.float32(total) if is_single_precision else total
