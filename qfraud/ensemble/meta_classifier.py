"""Training of a meta-classifier on the rows on which the members disagree."""

from collections.abc import Callable
from functools import partial

import numpy as np

from qfraud.core.calibration import compute_log_loss
from qfraud.core.sampling import assign_stratified_folds
from qfraud.ensemble.gating import GatingMetaClassifier
from qfraud.ensemble.hard_rule import LogisticMetaClassifier, SVMMetaClassifier
from qfraud.ensemble.meta_features import MetaFeatures

MIN_CLASS_SIZE = 5
_MAX_CLASS_SIZES = {"gating": 4_000, "logistic": 10_000, "svm": 1_500}
_MAX_GATING_FEATURE_COUNT = 100
_FOLD_COUNT = 3
_L2_PENALTIES = (30.0, 3.0, 0.3)

type MetaClassifier = GatingMetaClassifier | LogisticMetaClassifier | SVMMetaClassifier
type _Trainer = Callable[[MetaFeatures, np.ndarray, np.ndarray], MetaClassifier]


def fit_meta_classifier(
    kind: str,
    inputs: MetaFeatures,
    is_fraud: np.ndarray,
    weight: np.ndarray,
    importances: np.ndarray,
    seed: int,
) -> tuple[MetaClassifier, np.ndarray]:
    """Fit a meta-classifier.

    Args:
        kind: "gating", "logistic" or "svm".
        inputs: Out-of-fold inputs, with at least `MIN_CLASS_SIZE` rows of each class.
        is_fraud: Their labels.
        weight: Their sample weights.
        importances: Each feature's importance, by which "gating" selects features of a wide table.
        seed: Seed of the folds and the subsampling.

    Returns:
        The meta-classifier, and its cross-validated margins of `inputs`.
    """
    columns = np.argsort(-importances, kind="stable")[:_MAX_GATING_FEATURE_COUNT]
    trainers_by_kind: dict[str, list[_Trainer]] = {
        "gating": [partial(GatingMetaClassifier, columns)],
        "logistic": [partial(LogisticMetaClassifier, penalty) for penalty in _L2_PENALTIES],
        "svm": [SVMMetaClassifier],
    }
    trainers, generator = trainers_by_kind[kind], np.random.default_rng(seed)
    fold_indices = assign_stratified_folds(is_fraud, _FOLD_COUNT, generator)
    probability = np.minimum(_MAX_CLASS_SIZES[kind] / np.bincount(is_fraud), 1)[is_fraud.astype(int)]
    is_sampled = generator.random(len(is_fraud)) < probability

    def fit_rows(trainer: _Trainer, rows: np.ndarray) -> MetaClassifier:
        return trainer(inputs.select_rows(rows), is_fraud[rows], (weight / probability)[rows])

    margins = np.empty((len(trainers), len(is_fraud)))
    for in_fold in (fold_indices == index for index in range(_FOLD_COUNT)):
        validation = inputs.select_rows(in_fold)
        for margin, trainer in zip(margins, trainers, strict=True):
            margin[in_fold] = fit_rows(trainer, is_sampled & ~in_fold).predict_margin(validation)
    best = np.argmin([compute_log_loss(margin, is_fraud, weight) for margin in margins])
    return fit_rows(trainers[best], is_sampled), margins[best]
