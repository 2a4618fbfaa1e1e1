"""Encoded training rows, and their out-of-fold scores."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class EncodedSamples:
    """Encoded, labelled rows.

    Attributes:
        matrix: Rows by features, as `Encoder.transform` returns them.
        is_fraud: Each row's label.
        weight: Each row's positive sample weight.
        fold_indices: Each row's fold, if the caller prescribes them. The rows outside any one fold hold
            both classes.
    """

    matrix: np.ndarray
    is_fraud: np.ndarray
    weight: np.ndarray
    fold_indices: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.is_fraud)

    def take(self, indices: np.ndarray | slice) -> EncodedSamples:
        """Select rows.

        Args:
            indices: Row indices, a boolean mask or a slice.

        Returns:
            The selected rows.
        """
        fold_indices = None if self.fold_indices is None else self.fold_indices[indices]
        return EncodedSamples(
            self.matrix[indices], self.is_fraud[indices], self.weight[indices], fold_indices
        )


@dataclass(frozen=True)
class OutOfFoldScores:
    """Scores of training rows, each from learners that were fitted without that row.

    Attributes:
        rows: Indices into the training table. They may be a sample of it.
        margin: Each row's log-odds of fraud.
        weight: Weights with which `rows` represent all training rows.
    """

    rows: np.ndarray
    margin: np.ndarray
    weight: np.ndarray
