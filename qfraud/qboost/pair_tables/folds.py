"""The training rows of each fold model's held-out fold, with their out-of-fold margins."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qfraud.core.calibration import compute_log_loss
from qfraud.core.samples import EncodedSamples
from qfraud.core.sampling import compute_class_inclusion_probabilities
from qfraud.qboost.pair_tables.pair_pool import FoldTable, Steps
from qfraud.qboost.pair_tables.tables import sum_cells
from qfraud.qboost.pair_tables.tree_builder import add_tables_in_lane


@dataclass(frozen=True)
class RowSample:
    """Sampled training rows.

    Attributes:
        rows: Their indices.
        bins: Shape (axis_count, row_count).
        weight: Their weights divided by their inclusion probabilities.
        lanes: For each row, the fold model that holds it out.
        margin: Each row's margin under that model.
    """

    rows: np.ndarray
    bins: np.ndarray
    weight: np.ndarray
    lanes: np.ndarray
    margin: np.ndarray

    @staticmethod
    def concatenate(samples: Sequence[RowSample]) -> RowSample:
        """Merge the samples of several folds.

        Args:
            samples: The samples.

        Returns:
            Their rows, in order.
        """
        fields = zip(*(vars(sample).values() for sample in samples), strict=True)
        return RowSample(*(np.concatenate(arrays, axis=-1) for arrays in fields))


class Fold:
    """The rows that one fold model holds out, legitimate rows first.

    Args:
        lane: The model's index.
        rows: Indices into `samples`.
        samples: All training rows.
        bins: Their bins.
        base_margin: The initial margin.
        generator: Random generator of this fold's row samples.
    """

    def __init__(
        self,
        lane: int,
        rows: np.ndarray,
        samples: EncodedSamples,
        bins: np.ndarray,
        base_margin: float,
        generator: np.random.Generator,
    ) -> None:
        self.rows = rows[np.argsort(samples.is_fraud[rows], kind="stable")]
        self._lane, self._bins, self._generator = lane, bins.take(self.rows, axis=1), generator
        self._all_is_fraud = samples.is_fraud
        self._tracked = RowSample(
            self.rows,
            self._bins,
            samples.weight[self.rows].astype(np.float32),
            np.full(len(rows), lane),
            np.full(len(rows), base_margin, np.float32),
        )
        self._is_fraud = samples.is_fraud[self.rows]

    def thin_rows(self, sample_size: int) -> None:
        """From now on, track the margins of a sample of the rows only.

        Args:
            sample_size: As for `sample_rows`.
        """
        self._tracked = self.sample_rows(sample_size)
        self._is_fraud = self._all_is_fraud[self._tracked.rows]

    def sample_rows(self, sample_size: int) -> RowSample:
        """Sample rows with probability increasing in their error.

        Args:
            sample_size: Expected rows per class; a class near this size is included entirely.

        Returns:
            The sample.
        """
        tracked, legitimate_count = self._tracked, np.count_nonzero(~self._is_fraud)
        probabilities = np.empty(len(tracked.rows), np.float32)
        for is_fraud, rows in ((False, slice(legitimate_count)), (True, slice(legitimate_count, None))):
            probabilities[rows] = compute_class_inclusion_probabilities(
                tracked.margin[rows], tracked.weight[rows], is_fraud, sample_size
            )
        indices = np.flatnonzero(self._generator.random(len(probabilities), np.float32) < probabilities)
        return RowSample(
            tracked.rows[indices],
            tracked.bins.take(indices, axis=1),
            tracked.weight[indices] / probabilities[indices],
            tracked.lanes[indices],
            tracked.margin[indices],
        )

    def update_margins(self, steps: Steps, evicted: Sequence[FoldTable]) -> float:
        """Apply the changes of one stage.

        Args:
            steps: The steps of all fold models.
            evicted: The tables that were removed.

        Returns:
            The fold's log loss.
        """
        pairs, grids, values, _ = steps.take(steps.gains[:, self._lane] > 0)
        bins, margin = self._tracked.bins, self._tracked.margin
        add_tables_in_lane(bins, pairs, grids, values, self._lane, margin)
        margin -= self._sum_cells(bins, evicted, np.ones(len(evicted)))
        return self.compute_loss()

    def compute_loss(self) -> float:
        """Return the fold's log loss, estimated from the tracked rows."""
        return compute_log_loss(self._tracked.margin, self._is_fraud, self._tracked.weight)

    def sum_votes(self, tables: Sequence[FoldTable], factors: np.ndarray) -> np.ndarray:
        """Score the rows by this fold's model.

        Args:
            tables: The tables to sum.
            factors: The multiplier of each table.

        Returns:
            One weighted sum per row.
        """
        return self._sum_cells(self._bins, tables, factors)

    def _sum_cells(self, bins: np.ndarray, tables: Sequence[FoldTable], factors: np.ndarray) -> np.ndarray:
        sums = np.zeros(bins.shape[1])
        for table, factor in zip(tables, factors.tolist(), strict=True):
            if table.is_trained[self._lane]:
                sum_cells(bins, table.pairs, factor * table.cells[:, :, :, self._lane], False, sums)
        return sums
