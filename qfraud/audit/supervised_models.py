"""Out-of-fold scores of every row of an audit, from its supervised models."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.special import expit
from sklearn.base import clone

from qfraud.core.base import FraudClassifier
from qfraud.core.encoding import Encoder
from qfraud.core.samples import EncodedSamples, OutOfFoldScores
from qfraud.data import Dataset
from qfraud.data.splits import make_folds
from qfraud.ensemble.cross_validation import assign_shared_folds
from qfraud.ensemble.registry import make_model
from qfraud.errors import InputError
from qfraud.evaluation import reasons
from qfraud.parallel import split_range
from qfraud.qkernel.svm.row_sampler import draw_weighted_sample
from qfraud.utils.progress import track_step

MIN_CLASS_SIZE = 3
_MAX_FOLD_COUNT = 4
_CROSS_FITTING_MODELS = ("qboost", "xgboost", "xgboost-search")
_MAX_TRAINING_ROW_COUNT = 100_000
_MAX_TRAINING_CELL_COUNT = 2**22
_BLOCK_CELL_COUNT = 2**21
_REFERENCE_SAMPLE_SIZE = 5_000


def count_minority_groups(dataset: Dataset) -> int:
    """Count the units of the minority class that can go to different folds.

    Args:
        dataset: Rows with a label column.

    Returns:
        The number of groups or distinct rows in which the rarer class occurs.
    """
    row_indices, groups = _select_labeled_rows(dataset)
    is_fraud = dataset.is_fraud[row_indices]
    return min(int(np.count_nonzero(np.bincount(groups[mask]))) for mask in (is_fraud, ~is_fraud))


def make_primary_model(name: str, seed: int) -> FraudClassifier:
    """Construct a model whose fit scores every training row out of fold.

    Args:
        name: The model's name.
        seed: Its `random_state`.

    Returns:
        The unfitted model.
    """
    model = make_model(name, seed)
    return model if name in _CROSS_FITTING_MODELS else _FoldAverage(model, seed)


class SupervisedModels:
    """Models that are fitted once on the labeled rows, with shared folds.

    Args:
        models: Unfitted models by name, each of which scores every training row out of fold.
        dataset: The rows, of which some may be unlabeled.
        encoder: Encoder fitted on `dataset.features`.
        seed: Seed of the folds and samples.

    Attributes:
        scores: Per model name, every row's fraud probability.
    """

    def __init__(
        self, models: Mapping[str, FraudClassifier], dataset: Dataset, encoder: Encoder, seed: int
    ) -> None:
        self._models, self._features, self._encoder = models, dataset.features, encoder
        rows, groups = _select_labeled_rows(dataset)
        matrix = encoder.transform(dataset.features if len(rows) == len(dataset) else dataset.features[rows])
        samples = EncodedSamples(matrix, dataset.is_fraud[rows], dataset.weight[rows])
        fold_count = min(_MAX_FOLD_COUNT, count_minority_groups(dataset))
        samples = assign_shared_folds(samples, make_folds(samples.is_fraud, fold_count, seed, groups=groups))
        if samples.fold_indices is None:
            raise InputError(
                "The groups cannot be split into folds that train on both classes. Unset `group`."
            )
        self.scores = {}
        with track_step("Training on folds", len(models)) as advance:
            for name, model in models.items():
                margin = np.full(len(dataset), np.nan)
                if (scores := model.fit_encoded(samples, encoder).out_of_fold_scores_) is not None:
                    margin[rows[scores.rows]] = scores.margin
                unseen_rows = np.flatnonzero(np.isnan(margin))
                for block in split_range(len(unseen_rows), _BLOCK_CELL_COUNT // dataset.features.width):
                    margin[unseen_rows[block]] = model.fraud_margin(dataset.features[unseen_rows[block]])
                self.scores[name] = expit(margin)
                advance(1)
        samples = samples.take(slice(None, None, len(samples) // _REFERENCE_SAMPLE_SIZE + 1))
        legitimate_weight = samples.weight * ~samples.is_fraud
        self._reference_row = reasons.compute_reference_row(
            samples.matrix, legitimate_weight, encoder.is_category
        )

    def find_reason_columns(self, name: str, row_indices: np.ndarray, count: int) -> list[list[int]]:
        """Find the columns that contribute most to a model's scores.

        Args:
            name: Name of the model.
            row_indices: Rows to explain.
            count: Maximum number of columns per row.

        Returns:
            Per row, column indices by descending contribution.
        """
        matrix = self._encoder.transform(self._features[row_indices])
        compute_margin = self._models[name]._compute_margin
        return reasons.select_top_columns(
            reasons.compute_shapley_values(compute_margin, matrix, self._reference_row), count
        )


class _FoldAverage(FraudClassifier):
    """The mean of one clone of `model` per prescribed fold, each fitted on a bounded sample."""

    def __init__(self, model: FraudClassifier, random_state: int) -> None:
        self.model = model
        self.random_state = random_state

    def _fit(self, samples: EncodedSamples) -> OutOfFoldScores:
        column_count, generator = samples.matrix.shape[1], np.random.default_rng(self.random_state)
        max_row_count = min(_MAX_TRAINING_ROW_COUNT, _MAX_TRAINING_CELL_COUNT // column_count)
        self.models_, margin = [], np.empty(len(samples))
        fold_indices = np.asarray(samples.fold_indices)
        for in_fold in (fold_indices == index for index in np.unique(fold_indices)):
            train = EncodedSamples(
                np.flatnonzero(~in_fold), samples.is_fraud[~in_fold], samples.weight[~in_fold]
            )
            drawn, weight = draw_weighted_sample(train, max_row_count, "hard", generator)
            train = replace(samples.take(train.matrix[drawn]), weight=weight, fold_indices=None)
            self.models_.append(clone(self.model).fit_encoded(train, self.encoder_))
            margin[in_fold] = self.models_[-1]._compute_margin(samples.matrix[in_fold])
        return OutOfFoldScores(np.arange(len(samples)), margin, samples.weight)

    def _compute_margin(self, matrix: np.ndarray) -> np.ndarray:
        return np.mean([model._compute_margin(matrix) for model in self.models_], axis=0)


def _select_labeled_rows(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Return the trainable rows and their group ids. A duplicate in another fold would leak the label."""
    row_indices = np.flatnonzero(dataset.is_labeled & (dataset.weight > 0))
    return row_indices, (dataset.duplicate_of if dataset.group is None else dataset.group)[row_indices]
