"""Target encoding of categorical columns."""

from dataclasses import dataclass, replace

import numpy as np

from qfraud.core.calibration import normalize_weights
from qfraud.core.samples import EncodedSamples
from qfraud.utils.stored import Stored

# Smoothing: this count is added to both the observed and the expected frauds of each category.
_PRIOR_FRAUD_COUNT = 2.0


class TargetEncoder(Stored):
    """Encodes a category as the log of its smoothed fraud rate over the overall rate.

    Args:
        samples: The training rows.
        columns: The indices of the categorical columns to encode.

    Attributes:
        log_lifts: For each column, the value of missing and unseen categories, then that of each code.
    """

    def __init__(self, samples: EncodedSamples, columns: np.ndarray) -> None:
        self.columns = columns
        samples = replace(
            samples, weight=normalize_weights(samples.is_fraud, samples.weight), fold_indices=None
        )
        # The appended value serves codes above those of the training rows.
        self.log_lifts = [
            np.append(encode_groups(_get_bin_indices(samples.matrix[:, column]), samples).log_lifts, 0.0)
            for column in columns
        ]

    def transform(self, matrix: np.ndarray) -> np.ndarray:
        """Encode rows that were not used in training.

        Args:
            matrix: Encoded rows.

        Returns:
            Rows by `columns`.
        """
        encoded = np.empty((len(matrix), len(self.columns)), order="F")
        for index, column in enumerate(self.columns):
            encoded[:, index] = self.log_lifts[index].take(_get_bin_indices(matrix[:, column]), mode="clip")
        return encoded

    def transform_out_of_fold(self, samples: EncodedSamples, fold_indices: np.ndarray) -> np.ndarray:
        """Encode training rows from the other folds only, so that no row's own label leaks.

        Args:
            samples: The training rows.
            fold_indices: Each row's fold.

        Returns:
            Rows by `columns`.
        """
        weight = normalize_weights(samples.is_fraud, samples.weight)
        samples = replace(samples, weight=weight, fold_indices=fold_indices)
        encoded = np.empty((len(samples), len(self.columns)), order="F")
        for index, column in enumerate(self.columns):
            encoding = encode_groups(_get_bin_indices(samples.matrix[:, column]), samples)
            encoded[:, index] = encoding.out_of_fold_log_lifts
        return encoded


@dataclass(frozen=True)
class GroupEncoding:
    """Weighted statistics of groups of rows.

    Attributes:
        log_lifts: The log of each group's smoothed fraud rate over the overall rate.
        counts: The total weight of each group.
        out_of_fold_log_lifts: For each row, its group's log lift in the other folds.
        out_of_fold_counts: For each row, its group's total weight in the other folds.
    """

    log_lifts: np.ndarray
    counts: np.ndarray
    out_of_fold_log_lifts: np.ndarray
    out_of_fold_counts: np.ndarray


def encode_groups(
    groups: np.ndarray, samples: EncodedSamples, prior_fraud_count: float = _PRIOR_FRAUD_COUNT
) -> GroupEncoding:
    """Compute the target encoding of groups, over all rows and out of fold.

    Args:
        groups: The group index of each row.
        samples: The rows, with normalized weights. Without `fold_indices`, all rows are in one fold.
        prior_fraud_count: Smoothing, added to the observed and the expected frauds of each group.

    Returns:
        The statistics.
    """
    folds = (
        np.zeros(len(samples), np.intp)
        if samples.fold_indices is None
        else samples.fold_indices.astype(np.intp)
    )
    fold_count, group_count = folds.max() + 1, groups.max() + 1
    cells = folds * group_count + groups

    def sum_weights(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        sums = np.bincount(cells, weight, fold_count * group_count).reshape(fold_count, group_count)
        group_sums, fold_sums = sums.sum(axis=0), sums.sum(axis=1)
        return group_sums, group_sums[groups] - sums.take(cells), fold_sums.sum() - fold_sums

    def compute_log_lifts(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
        return np.log((observed + prior_fraud_count) / (expected + prior_fraud_count))

    counts, other_counts, other_totals = sum_weights(samples.weight)
    frauds, other_frauds, other_fraud_totals = sum_weights(samples.weight * samples.is_fraud)
    # The order of these operations affects the feature selector's checkpoint keys.
    other_expected = other_counts * other_fraud_totals[folds] / np.maximum(other_totals, 1e-300)[folds]
    return GroupEncoding(
        compute_log_lifts(frauds, counts * frauds.sum() / counts.sum()),
        counts,
        compute_log_lifts(other_frauds, other_expected),
        other_counts,
    )


def _get_bin_indices(codes: np.ndarray) -> np.ndarray:
    return np.nan_to_num(codes + 1).astype(np.intp)
