"""The pilot model, whose errors set the inclusion probabilities of the importance sample."""

from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit

from qfraud.core.sampling import compute_inclusion_probabilities
from qfraud.data import Dataset
from qfraud.data.parsing.dates import select_period
from qfraud.errors import InputError
from qfraud.evaluation.parts import merge_duplicates
from qfraud.partitioned.partitions import GatheredTable, Partition
from qfraud.qboost import QBoostClassifier


class PilotModel:
    """A default QBoost, fitted locally on the training rows of a uniform sample.

    Args:
        dataset: The weighted training rows.
        mean_weight: Mean row weight in the files, for legitimate rows and for frauds.
        seed: The model's seed.

    Attributes:
        mean_error: Weighted mean out-of-fold probability of the wrong label, for each class.
    """

    def __init__(self, dataset: Dataset, mean_weight: np.ndarray, seed: int) -> None:
        dataset = merge_duplicates(dataset)
        self.schema, self.mean_weight = dataset.schema, mean_weight
        self._model = QBoostClassifier(pos_label=True, random_state=seed)
        out_of_fold = self._model.fit(dataset.features, dataset.is_fraud, dataset.weight).out_of_fold_scores_
        assert out_of_fold is not None
        is_fraud = dataset.is_fraud[out_of_fold.rows]
        total_error = np.bincount(
            is_fraud, out_of_fold.weight * _compute_error(out_of_fold.margin, is_fraud), 2
        )
        self.mean_error = total_error / np.bincount(is_fraud, out_of_fold.weight, 2)
        self._model.out_of_fold_scores_ = None  # would otherwise be serialized for every worker

    def compute_probabilities(
        self,
        class_counts: np.ndarray,
        target_size: float,
        period: tuple[Any, Any],
        partition: Partition,
        block: pl.DataFrame,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Compute the inclusion probabilities of one block.

        Args:
            class_counts: Number of legitimate rows and of frauds in the whole source.
            target_size: Expected sample size of each class.
            period: Rows outside `Columns.start` and `Columns.end` get probability 0.
            partition: The partition that `block` was read from.
            block: Unparsed rows.

        Returns:
            Each row's inclusion probability and whether it is fraud.
        """
        dataset = self.schema.load(GatheredTable(partition.name, [(partition, block)]), require_label=False)
        error = _compute_error(self._model.fraud_margin(dataset.features), dataset.is_fraud)
        probability = np.ones(len(dataset))
        for class_index in np.flatnonzero(class_counts > target_size):
            mask = dataset.is_fraud == class_index
            total_weight = class_counts[class_index] * self.mean_weight[class_index]
            total_error = total_weight * self.mean_error[class_index]
            probability[mask] = compute_inclusion_probabilities(
                dataset.weight[mask], error[mask], target_size, total_weight, total_error
            )
        return probability * (dataset.is_labeled & _select_period(dataset, *period)), dataset.is_fraud


def _select_period(dataset: Dataset, start: Any, end: Any) -> np.ndarray | bool:
    """Return the mask of the rows in a period, which may be empty for one block."""
    if dataset.time is None or (start is None and end is None):
        return True
    try:
        return select_period(
            dataset.time, start, end, has_dates=dataset.schema.has_dates, local_time=dataset.local_time
        )
    except InputError:  # the bounds were validated on the pilot sample
        return False


def _compute_error(margin: np.ndarray, is_fraud: np.ndarray) -> np.ndarray:
    """Return the predicted probability of the wrong label."""
    return expit(np.where(is_fraud, -margin, margin))
