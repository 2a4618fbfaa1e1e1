"""The tables in training, and the sampling of candidate pairs."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from qfraud.qboost.constants import BIN_COUNT, FOLD_COUNT
from qfraud.qboost.pair_tables.tree_builder import add_tables, allocate_lanes

_REUSED_FRACTION, _REUSED_FRACTION_AT_CAPACITY = 0.5, 0.7
_MAX_WEAK_AXIS_COUNT, _EXPLORATION_STAGE_COUNT = 16, 6
_CELL_BINS = np.indices((BIN_COUNT, BIN_COUNT), np.uint8).reshape(2, -1)
_CELL_AXES = np.array([[0, 1]])
_IDENTITY_GRIDS = np.tile(np.arange(BIN_COUNT, dtype=np.uint8), (1, 2, 1))


class Steps(NamedTuple):
    """Boosting steps: trees on coarse grids, scaled by the learning rate.

    Attributes:
        pairs: The two axis indices of each step.
        grids: Its two grids.
        values: Its grid cells in each lane.
        gains: Its deviance reduction in each lane; zero, like the cells, in a lane that did not select it.
    """

    pairs: np.ndarray
    grids: np.ndarray
    values: np.ndarray
    gains: np.ndarray

    def take(self, indices: np.ndarray) -> Steps:
        """Select steps.

        Args:
            indices: Step indices or a mask.

        Returns:
            The selected steps.
        """
        return Steps(*(array[indices] for array in self))


class FoldTable:
    """The table of one pair of axes in every fold model.

    Args:
        pair: The two axis indices.

    Attributes:
        pairs: `pair` as an array of shape (1, 2), as the compiled loops take it.
        is_trained: Whether each fold model has a step in this table.
        total_gain: The deviance reduction of all its steps.
        recent_gain: Its gain when it was last a candidate, relative to the mean of that round.
    """

    def __init__(self, pair: tuple[int, int]) -> None:
        self.pair, self.pairs, self.is_trained = pair, np.array([pair]), np.zeros(FOLD_COUNT, bool)
        self.total_gain = self.recent_gain = 0.0

    @cached_property
    def cells(self) -> np.ndarray:
        """Shape (1, BIN_COUNT, BIN_COUNT, FOLD_COUNT). A table that is evicted at once has none."""
        return allocate_lanes(1, BIN_COUNT, BIN_COUNT)


class PairPool:
    """Holds the tables of highest total gain.

    Args:
        axes: Sorted indices of the usable axes.
        is_informative: Whether each of them is associated with the label on its own.
        capacity: Maximum number of tables after eviction.
        singles_only: Whether each pair must repeat one axis.
    """

    def __init__(
        self, axes: np.ndarray, is_informative: np.ndarray, capacity: int, singles_only: bool
    ) -> None:
        self._axes, self._capacity, self._stage_count = axes, capacity, 0
        informative_count = np.count_nonzero(is_informative)
        is_mostly_noise = informative_count >= 2 and len(axes) > _MAX_WEAK_AXIS_COUNT + 2 * informative_count
        self._is_preferred = is_informative | (not is_mostly_noise)
        self._singles_only = singles_only or len(axes) == 1
        self._tables: dict[tuple[int, int], FoldTable] = {}

    @property
    def tables(self) -> list[FoldTable]:
        """The tables, in descending order of total gain."""
        return sorted(self._tables.values(), key=lambda table: -table.total_gain)

    def propose_pairs(
        self, round_count: int, candidate_count: int, generator: np.random.Generator
    ) -> np.ndarray:
        """Sample existing pairs by recent gain, and new pairs by axis importance.

        Args:
            round_count: Number of rounds.
            candidate_count: Pairs per round.
            generator: Random generator.

        Returns:
            Axis indices of shape (round_count, candidate_count, 2).
        """
        tables, axis_count = self.tables, len(self._axes)
        pairs = np.array([table.pair for table in tables], np.int64).reshape(-1, 2)
        total_gains, recent_gains = (
            np.array([(table.total_gain, table.recent_gain) for table in tables]).reshape(-1, 2).T
        )
        importance = (
            np.bincount(self._axes.searchsorted(pairs.ravel()), np.sqrt(total_gains).repeat(2), axis_count)
            + 1e-9
        )
        # While main effects dominate the gains, even a noise axis wins as a partner, so those start late.
        exploration = min(self._stage_count / _EXPLORATION_STAGE_COUNT, 1) ** 2
        self._stage_count += 1
        prior = np.where(self._is_preferred, 1.0, exploration)
        prior /= prior.sum()
        probabilities = (importance / importance.sum() + prior) / 2 if tables else prior
        first = second = generator.choice(axis_count, (round_count, candidate_count), p=probabilities)
        if not self._singles_only:
            second = first.copy()
            while (is_same := second == first).any():
                second[is_same] = generator.choice(axis_count, is_same.sum(), p=probabilities)
        candidates = self._axes[np.sort(np.stack([first, second], axis=-1))]
        fraction = _REUSED_FRACTION if len(tables) < self._capacity else _REUSED_FRACTION_AT_CAPACITY
        reused_count = min(int(candidate_count * fraction), (len(tables) + 1) // 2)
        # The smallest exponential keys form a weighted sample without replacement.
        sort_keys = generator.exponential(size=(round_count, len(tables))) / (recent_gains + 1e-9)
        candidates[:, :reused_count] = pairs[np.argsort(sort_keys, axis=1)[:, :reused_count]]
        return candidates

    def add_votes(self, bins: np.ndarray, margins: np.ndarray) -> None:
        """Add the votes of all tables to the margins of some rows.

        Args:
            bins: Shape (axis_count, row_count).
            margins: Shape (row_count, FOLD_COUNT); updated in place.
        """
        for table in self._tables.values():
            add_tables(bins, table.pairs, _IDENTITY_GRIDS, table.cells, margins)

    def add_steps(self, steps: Steps) -> tuple[Steps, list[FoldTable]]:
        """Add boosting steps to their tables, and evict the tables of lowest total gain beyond the capacity.

        Args:
            steps: The steps.

        Returns:
            The steps that were added, and the evicted tables, to which none was added.
        """
        pairs = [(first, second) for first, second in steps.pairs.tolist()]
        for pair, gain in zip(pairs, steps.gains.sum(axis=1).tolist(), strict=True):
            if pair not in self._tables:
                self._tables[pair] = FoldTable(pair)
            self._tables[pair].total_gain += gain
        evicted = [self._tables.pop(table.pair) for table in self.tables[self._capacity :]]
        for index, pair in enumerate(pairs):
            if table := self._tables.get(pair):
                step, cells = slice(index, index + 1), table.cells.reshape(-1, FOLD_COUNT)
                add_tables(_CELL_BINS, _CELL_AXES, steps.grids[step], steps.values[step], cells)
                table.is_trained |= steps.gains[index] > 0
        return steps.take(np.array([pair in self._tables for pair in pairs])), evicted

    def record_candidate_gains(self, candidates: np.ndarray, gains: np.ndarray) -> None:
        """Update the recent gain of the candidates that have a table.

        Args:
            candidates: The result of `propose_pairs`.
            gains: The gain of each candidate.
        """
        relative_gains = gains / (gains.mean(axis=1, keepdims=True) + 1e-9)
        for (first, second), gain in zip(
            candidates.reshape(-1, 2).tolist(), relative_gains.ravel().tolist(), strict=True
        ):
            if table := self._tables.get((first, second)):
                table.recent_gain = gain
