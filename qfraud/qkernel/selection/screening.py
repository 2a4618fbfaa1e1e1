"""A kernel-free estimate of how well column subsets separate the classes, for wide tables."""

from itertools import combinations

import numpy as np

from qfraud.core.samples import EncodedSamples
from qfraud.parallel import map_in_threads, split_range

_BIN_COUNT = 4  # even, so that the median is an edge
_PRIOR_ROW_COUNT = 4
_BATCH_SIZE = 128


def estimate_subset_gains(samples: EncodedSamples, subsets: np.ndarray) -> np.ndarray:
    """Score subsets by contingency tables of three columns, which detect pure interactions too.

    Args:
        samples: Training rows.
        subsets: Indices of three or more columns, one subset per row.

    Returns:
        The label variance explained by a subset's last column with two others, summed over those pairs.
    """
    edges = np.quantile(samples.matrix, np.arange(1, _BIN_COUNT) / _BIN_COUNT, axis=0)
    # A value equal to an edge may go to either side; the upper one separates a majority at the maximum.
    edges = np.where(edges < samples.matrix.max(axis=0), edges, np.nextafter(edges, -np.inf))
    bins = (edges[:, :, None] < samples.matrix.T).sum(axis=0, dtype=np.uint8)
    fraud_rate, slot_count = samples.is_fraud.mean(), 2 * _BIN_COUNT**3

    def compute_gains(triples: np.ndarray) -> np.ndarray:
        first, second, third = bins[triples.T]
        slots = ((first * _BIN_COUNT + second) * _BIN_COUNT + third) * 2 + samples.is_fraud
        offsets = slot_count * np.arange(len(triples))[:, None]
        counts = np.bincount((slots + offsets).ravel(), minlength=slot_count * len(triples))
        legitimate, fraud = counts.reshape(len(triples), -1, 2).T
        residual_sum = fraud * (1 - fraud_rate) - legitimate * fraud_rate
        # Subtracting each row's own square removes the bias toward columns with many values.
        own_squares = fraud * (1 - fraud_rate) ** 2 + legitimate * fraud_rate**2
        return ((residual_sum**2 - own_squares) / (legitimate + fraud + _PRIOR_ROW_COUNT)).sum(axis=0)

    def score_batch(batch: slice) -> np.ndarray:
        pairs = combinations(range(subsets.shape[1] - 1), 2)
        return np.sum([compute_gains(subsets[batch][:, [*pair, -1]]) for pair in pairs], axis=0)

    return np.concatenate(map_in_threads(score_batch, split_range(len(subsets), _BATCH_SIZE)))
