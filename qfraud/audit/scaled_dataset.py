"""The scaled and shuffled copy of a table that the screening reads."""

import numpy as np
import polars as pl

from qfraud.audit.boxes import Box
from qfraud.audit.scaler import OutlierScaler
from qfraud.core.encoding import Encoder
from qfraud.parallel import map_in_threads, split_range

_SAMPLE_ROW_COUNT = 20_000
_BLOCK_CELL_COUNT = 2**19
_COLUMN_OFFSET = 256.0  # Far above the magnitude of any interval bound.


class ScaledDataset:
    """All rows of a table, scaled and shuffled, so that any prefix is a random sample.

    Args:
        features: Feature columns of the table.
        encoder: Encoder fitted on `features`.
        seed: Seed of the shuffle.

    Attributes:
        scaled: Scaled values in shuffled order, of shape (column_count, row_count).
        is_discrete: Per column, whether it is categorical or has few distinct numbers.
        sorted_sample: `sample`, with each column sorted.
        table_indices: Per shuffled row, its index in the table.
        shuffled_indices: Per table row, its index in the shuffled order.
    """

    def __init__(self, features: pl.DataFrame, encoder: Encoder, seed: int) -> None:
        self.table_indices = np.random.default_rng(seed).permutation(len(features))
        self.shuffled_indices = np.empty_like(self.table_indices)
        self.shuffled_indices[self.table_indices] = np.arange(len(features))
        sample = encoder.transform(features[self.table_indices[:_SAMPLE_ROW_COUNT]])
        scaler = OutlierScaler(sample, encoder.is_category)
        self.is_discrete = scaler.is_discrete
        self.scaled = np.empty((features.width, len(features)), np.float32)

        def scale_block(block: slice) -> None:
            self.scaled[:, self.shuffled_indices[block]] = scaler.transform(
                encoder.transform(features[block])
            )

        map_in_threads(scale_block, split_range(len(features), _BLOCK_CELL_COUNT // features.width))
        self.sorted_sample = np.sort(self.sample, axis=1)
        # An offset per column makes all columns one sorted array, so that one search serves a whole box.
        offsets = _COLUMN_OFFSET * np.arange(features.width)[:, None]
        self._search_keys = (np.fmin(self.sorted_sample, _COLUMN_OFFSET / 2) + offsets).ravel()

    def __len__(self) -> int:
        return len(self.table_indices)

    @property
    def sample(self) -> np.ndarray:
        """The prefix of `scaled` from which marginal distributions are estimated."""
        return self.scaled[:, :_SAMPLE_ROW_COUNT]

    def estimate_masses(self, box: Box) -> np.ndarray:
        """Estimate the marginal probability mass of each interval of a box.

        Args:
            box: The intervals.

        Returns:
            Per interval, the fraction of all rows inside it; never 0.
        """
        offsets, keys = _COLUMN_OFFSET * box.columns, self._search_keys
        row_counts = keys.searchsorted(box.high + offsets, "right") - keys.searchsorted(box.low + offsets)
        return np.maximum(row_counts, 1) / self.sorted_sample.shape[1]
