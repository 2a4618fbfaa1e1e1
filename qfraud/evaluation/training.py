"""Model fitting, with out-of-fold scores of the training rows for threshold selection."""

import time
from dataclasses import dataclass, replace

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from qfraud.core.base import FraudClassifier
from qfraud.core.calibration import fit_intercept
from qfraud.core.encoding import Encoder
from qfraud.core.samples import EncodedSamples, OutOfFoldScores
from qfraud.core.sampling import assign_stratified_groups
from qfraud.data import Dataset
from qfraud.data.splits import make_folds
from qfraud.errors import InputError
from qfraud.preprocessing import resampling
from qfraud.utils.progress import logger, track_step
from qfraud.utils.stored import Stored
from qfraud.utils.validation import check_number

_MAX_FOLD_COUNT = 4
#: Frauds come in bursts, which would leak between random folds.
_TIME_BLOCK_COUNT = 32
#: Cross-validation for the threshold stops once its validation rows contain this many frauds.
_SUFFICIENT_FRAUD_COUNT = 50


@dataclass(frozen=True)
class Preparation(Stored):
    """Preprocessing of the training rows, applied in attribute order; None disables a step.

    Attributes:
        max_correlation: Drop one of any two features whose absolute correlation exceeds this.
        undersample: Keep this many legitimate rows per fraud.
        smote: Add synthetic frauds until there are this many legitimate rows per fraud.
    """

    max_correlation: float | None = None
    undersample: float | None = None
    smote: float | None = None

    def __post_init__(self) -> None:
        for name, low, high in (
            ("max_correlation", 0, 1),
            ("undersample", 0.001, 1e9),
            ("smote", 0.001, 1e9),
        ):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), low, high)

    @property
    def has_resampling(self) -> bool:
        """Whether a step changes the fraud rate."""
        return self.undersample is not None or self.smote is not None


@dataclass(frozen=True)
class TrainingResult:
    """The outputs of `train_model` other than the fitted model.

    Attributes:
        out_of_fold: Out-of-fold log-odds of the original training rows.
        margin_offset: Added to log-odds, it restores the fraud rate that resampling changed.
        fit_seconds: Duration of the model's fit, without the cross-validation of its local clone.
    """

    out_of_fold: OutOfFoldScores
    margin_offset: float
    fit_seconds: float


def select_training_rows(dataset: Dataset, is_time_ordered: bool) -> Dataset:
    """Validate training rows, and keep their times only if validation folds are to follow them.

    Args:
        dataset: Distinct rows.
        is_time_ordered: Whether the model will be applied to later rows.

    Returns:
        The rows of positive weight. Their `time` is None, or has no missing value.

    Raises:
        InputError: A row has no label, or the rows have one class.
    """
    if dataset.is_fraud is None or not dataset.is_labeled.all():
        raise InputError("Training requires a label on every row. Load the rows with require_label=True.")
    if not dataset.weight.all():
        dataset = dataset.take(dataset.weight > 0)
    if dataset.is_fraud.all() or not dataset.is_fraud.any():
        raise InputError(f"The {len(dataset):,} training rows have one class; both are required.")
    times = dataset.time
    if not (is_time_ordered and times is not None and np.fmin.reduce(times) < np.fmax.reduce(times)):
        return replace(dataset, time=None)
    return replace(dataset, time=np.fmax(times, np.nanmin(times)))  # a row without a time counts as earliest


def train_model(
    model: FraudClassifier, dataset: Dataset, preparation: Preparation, seed: int
) -> TrainingResult:
    """Fit `model` once on all of `dataset`. Any further fit uses a clone that starts no paid job.

    Args:
        model: The classifier, fitted in place.
        dataset: The result of `select_training_rows`. Validation folds follow their times or groups.
        preparation: Preprocessing of the rows.
        seed: Seed of the resampling and of the folds.

    Returns:
        The out-of-fold scores and the margin offset.
    """
    pos_label = model.pos_label
    model.set_params(pos_label=True).check_ready()
    if preparation.max_correlation is not None:
        encoder, samples = _encode_dataset(dataset)
        column_indices = resampling.select_uncorrelated_columns(
            samples, preparation.max_correlation, encoder.is_category
        )
        dataset = replace(dataset, features=dataset.features[[encoder.names[i] for i in column_indices]])
    start_time = time.perf_counter()
    _resample_and_fit(model, dataset, preparation, seed)
    fit_seconds = time.perf_counter() - start_time
    # After resampling, the model's own out-of-fold rows have the wrong fraud rate and leak through SMOTE.
    out_of_fold = None if preparation.has_resampling else model.out_of_fold_scores_
    if out_of_fold is None or not _has_both_classes(dataset, out_of_fold):
        out_of_fold = _score_with_local_clone(model, dataset, preparation, seed)
    margin_offset = 0.0
    if preparation.has_resampling:
        margin_offset = fit_intercept(
            out_of_fold.margin, dataset.is_fraud[out_of_fold.rows], out_of_fold.weight
        )
    model.set_params(pos_label=pos_label)
    return TrainingResult(out_of_fold, margin_offset, fit_seconds)


def _resample_and_fit(model: FraudClassifier, dataset: Dataset, preparation: Preparation, seed: int) -> None:
    """Apply the resampling steps of `preparation` and fit `model`."""
    if preparation.undersample is not None:
        dataset = dataset.take(
            resampling.draw_undersampled_indices(dataset.is_fraud, preparation.undersample, seed)
        )
    if preparation.smote is None and has_fit_parameter(model, "time"):
        model.fit(dataset.features, dataset.is_fraud, dataset.weight, time=dataset.time, groups=dataset.group)  # type: ignore[call-arg]
        return
    encoder, samples = _encode_dataset(dataset)
    if preparation.smote is None:
        samples = replace(samples, fold_indices=_assign_related_rows(dataset, seed))
    else:
        samples = resampling.apply_smote(
            samples, preparation.smote, seed, encoder.is_category, reweight=False
        )
    model.fit_encoded(samples, encoder)


def _assign_related_rows(dataset: Dataset, seed: int) -> np.ndarray | None:
    """Return folds that keep each block of time, or else each group, together; None for independent rows."""
    groups = dataset.group
    if dataset.time is not None:
        edges = np.quantile(dataset.time, np.arange(1, _TIME_BLOCK_COUNT) / _TIME_BLOCK_COUNT)
        groups = np.searchsorted(edges, dataset.time)
    if groups is None:
        return None
    group_count = min(len(np.unique(groups[dataset.is_fraud == label])) for label in (False, True))
    if group_count < _MAX_FOLD_COUNT:
        return None
    fold_count = _MAX_FOLD_COUNT * (2 if group_count >= 2 * _MAX_FOLD_COUNT else 1)  # models may merge pairs
    return assign_stratified_groups(dataset.is_fraud, groups, np.full(fold_count, 1 / fold_count), seed)


def _score_with_local_clone(
    model: FraudClassifier, dataset: Dataset, preparation: Preparation, seed: int
) -> OutOfFoldScores:
    """Cross-validate a clone that starts no paid job; use in-sample scores if no folds can be made."""
    local_clone = clone(model).set_params(**model.get_local_params())
    try:
        with track_step("Choosing the threshold"):
            return _cross_validate(local_clone, dataset, preparation, seed)
    except InputError as error:
        # Raising would discard the fitted model, which may have been a paid job.
        logger.warning(f"The threshold is chosen on in-sample scores, so it may be too high. {error}")
        _resample_and_fit(local_clone, dataset, preparation, seed)
        return OutOfFoldScores(
            np.arange(len(dataset)), local_clone.fraud_margin(dataset.features), dataset.weight
        )


def _cross_validate(
    model: FraudClassifier, dataset: Dataset, preparation: Preparation, seed: int
) -> OutOfFoldScores:
    """Score folds in reverse order until they contain `_SUFFICIENT_FRAUD_COUNT` frauds."""
    minority_count = min(dataset.is_fraud.sum(), (~dataset.is_fraud).sum())
    fold_count = int(np.clip(minority_count, 2, _MAX_FOLD_COUNT))
    fold_indices = make_folds(dataset.is_fraud, fold_count, seed, dataset.time, dataset.group)
    indices, margin = np.empty(0, dtype=np.intp), np.empty(0)
    for train_indices, validation_indices in reversed(fold_indices):
        _resample_and_fit(model, dataset.take_subsets([train_indices])[0], preparation, seed)
        indices = np.append(indices, validation_indices)
        margin = np.append(margin, model.fraud_margin(dataset.features[validation_indices]))
        if dataset.is_fraud[indices].sum() >= _SUFFICIENT_FRAUD_COUNT:
            break
    out_of_fold = OutOfFoldScores(indices, margin, dataset.weight[indices])
    if not _has_both_classes(dataset, out_of_fold):
        raise InputError(f"The {len(indices):,} validation rows contain one class; both are required.")
    return out_of_fold


def _has_both_classes(dataset: Dataset, out_of_fold: OutOfFoldScores) -> bool:
    """Return whether both classes have positive weight among the out-of-fold rows."""
    return bool(np.bincount(dataset.is_fraud[out_of_fold.rows], out_of_fold.weight, minlength=2).all())


def _encode_dataset(dataset: Dataset) -> tuple[Encoder, EncodedSamples]:
    """Fit an encoder and encode the rows."""
    encoder = Encoder(dataset.features)
    return encoder, EncodedSamples(encoder.transform(dataset.features), dataset.is_fraud, dataset.weight)
