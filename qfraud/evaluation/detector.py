"""A classifier with the schema and the threshold that turn a file into alerts."""

from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from qfraud.core.base import FraudClassifier
from qfraud.data import Dataset, FeatureSettings
from qfraud.errors import InputError, ModelFileError
from qfraud.evaluation import input_checks, profiles, reasons
from qfraud.evaluation.drift import build_histogram
from qfraud.evaluation.fingerprints import RowFingerprints, compute_row_fingerprints
from qfraud.evaluation.inputs import load_training_rows, read_features
from qfraud.evaluation.nested_params import get_exact_model, set_kernel_backend
from qfraud.evaluation.parts import TrainTestSplit, merge_duplicates
from qfraud.evaluation.review import build_review
from qfraud.evaluation.thresholds import ThresholdRule, compute_rows_per_day
from qfraud.evaluation.training import Preparation, select_training_rows, train_model
from qfraud.evaluation.validation import (
    ValidationScores,
    get_default_rule,
    get_model_threshold,
    select_validation_scores,
)
from qfraud.storage import load
from qfraud.utils.files import PathLike
from qfraud.utils.progress import logger
from qfraud.utils.stored import Stored

#: More validation rows than this are binned before the threshold is chosen.
_MAX_EXACT_ROW_COUNT = 100_000


class FraudDetector(Stored, ClassifierMixin, BaseEstimator):
    """Column roles, a classifier and an alert threshold: what the commands fit, save and score.

    Args:
        model: Any qfraud classifier. `fit` fits a clone, which the attribute `model` then returns.
        rule: The threshold's objective; maximum F1 by default, or an ensemble's `alert_rate`.
        preparation: Resampling and feature dropping, applied to training rows only.
        seed: Seed of the preparation and of the folds for threshold selection.
        features: True or a `FeatureSettings` to build history features from raw transactions.

    Attributes:
        classes_: The labels of `y`; False and True if the labels came from a column.
        pos_label_: The label that means fraud.
        schema_: The columns' roles and how each is parsed.
        threshold_: A row is an alert if its score is at least this.
        target_alert_rate_: The alert rate that an alert budget allows; None under other rules.
        validation_metrics_: Metrics of the rows on which the threshold was chosen.
        validation_scores_: The out-of-fold scores of training in bins, for `set_threshold`.
        margin_offset_: Added to the model's log-odds to restore the fraud rate that resampling changed.
        fit_seconds_: Duration of the model's fit.
        training_rows_: Fingerprints of the training rows.
        review_: The training data's fingerprint and period, the options, the library versions and, after
            `run_experiment`, the test metrics.
        reference_row_: An encoded typical legitimate row, the baseline of feature attributions.
        usual_values_: Typical values of features within categories, for reasons.
        mean_attributions_: Mean absolute attribution of each feature; None if the model has importances.
        feature_profiles_: Training distribution of each feature, for drift.
        score_profile_: Training distribution of the score, for drift.
    """

    _fitted_model: FraudClassifier | None = None

    def __init__(
        self,
        model: FraudClassifier,
        rule: ThresholdRule | None = None,
        preparation: Preparation | None = None,
        seed: int = 0,
        *,
        features: FeatureSettings | bool = False,
    ) -> None:
        self.model = model
        self.rule = rule
        self.preparation = preparation
        self.seed = seed
        self.features = features

    @property
    def model(self) -> FraudClassifier:
        """The fitted classifier or, before `fit`, the `model` parameter."""
        return self._model_parameter if self._fitted_model is None else self._fitted_model

    @model.setter
    def model(self, model: FraudClassifier) -> None:
        self._model_parameter = model

    @property
    def effective_rule(self) -> ThresholdRule:
        """`rule`, or its default for this model."""
        return self.rule or get_default_rule(self.model)

    @property
    def feature_names(self) -> list[str]:
        """Names of the columns that the model was fitted on."""
        return self.model.encoder_.names

    @property
    def n_features_in_(self) -> int:
        """The number of feature columns that scoring reads."""
        return len(self.schema_.features)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the model's own importances, or else of its mean absolute attributions."""
        importances = getattr(self.model, "feature_importances_", self.mean_attributions_)
        if importances is None:
            raise AttributeError("This model was saved without feature importances; fit it again.")
        return importances / (importances.sum() or 1.0)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters, with the unfitted `model` that was passed.

        Args:
            deep: Include the model's parameters as `model__<name>`.

        Returns:
            The parameters by name.
        """
        params = super().get_params(deep=False) | {"model": self._model_parameter}
        if deep and isinstance(self._model_parameter, BaseEstimator):
            params |= {f"model__{name}": value for name, value in self._model_parameter.get_params().items()}
        return params

    def fit(self, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit a clone of the model on all rows, and choose the threshold on their out-of-fold scores.

        Args:
            X: A `Dataset`, or a file or frame with a label column. With `y`, a frame or an array.
            y: One of two labels for each row. The model's `pos_label`, or else the rarer one, means fraud.
            sample_weight: Weights of the rows of `y`.

        Returns:
            This detector.

        Raises:
            InputError: A parameter or the input is invalid, or the rule requires a column that `X` lacks.
        """
        pos_label = self._clone_model().pos_label
        dataset, classes, pos_label = load_training_rows(X, y, sample_weight, pos_label, self.features)
        fingerprints, dataset = compute_row_fingerprints(dataset), merge_duplicates(dataset)
        self._fit_model(dataset, is_time_ordered=True)
        self.classes_, self.pos_label_ = classes, pos_label
        self._describe_training(dataset, fingerprints)
        return self

    def fit_split(self, data_split: TrainTestSplit, *, scores_only: bool = False) -> Self:
        """Fit on the training set of a split, with validation folds of the same kind as the split.

        Args:
            data_split: The split. Its test rows are not used.
            scores_only: Skip what reasons, drift and saving require.

        Returns:
            This detector.
        """
        self._fit_model(data_split.train, data_split.is_time_ordered, data_split.train_share)
        if not scores_only:
            self._describe_training(data_split.train, data_split.fingerprints)
        return self

    def set_threshold(self, rule: ThresholdRule, dataset: Dataset | None = None) -> Self:
        """Choose a new threshold without fitting again.

        Args:
            rule: The new objective. It replaces the parameter `rule`.
            dataset: Labeled rows on which to choose it; training rows among them are excluded. By default,
                the out-of-fold scores of training are used.

        Returns:
            This detector.

        Raises:
            InputError: The rule requires a column that the rows lack, or a format-1 model has no `dataset`.
        """
        check_is_fitted(self)
        validation = self.validation_scores_
        if dataset is not None:
            rows_per_day = compute_rows_per_day(dataset.local_time, dataset.weight.sum())
            dataset, _ = self.exclude_training_rows(dataset)
            if not dataset.is_fraud.any() and not rule.is_budget:
                raise InputError(f"The rows contain no fraud, so they give no threshold for {rule}.")
            validation = ValidationScores(
                dataset.is_fraud, self.scores(dataset), dataset.weight, dataset.amount, rows_per_day
            )
        if validation is None:
            raise InputError(
                "This model was saved without validation scores. Give labeled rows that it has not seen."
            )
        self._apply_threshold(validation.choose_threshold(rule), rule, validation)
        self.rule = rule
        return self

    def exclude_training_rows(self, dataset: Dataset) -> tuple[Dataset, int]:
        """Remove the rows that the model was fitted on. A format-1 model has no record of them.

        Args:
            dataset: Rows read with `schema_`.

        Returns:
            The other rows, and the number of rows removed.

        Raises:
            InputError: No row remains.
        """
        return (dataset, 0) if self.training_rows_ is None else self.training_rows_.exclude_rows(dataset)

    def scores(self, X: Any, history: Any = None, *, allow_drift: bool = False) -> np.ndarray:
        """Compute each row's fraud probability.

        Args:
            X: A `Dataset`, or a file, frame or array with the training columns.
            history: Earlier raw transactions, for a model with history features.
            allow_drift: Score raw rows even if `check_features` rejects them.

        Returns:
            One probability per row.

        Raises:
            InputError: A feature is absent, cannot be parsed or is evidently broken.
        """
        features = self._read_features(X, history)
        if not isinstance(X, Dataset):
            self.check_features(features, allow_drift=allow_drift)
        return self.score_features(features)

    def check_features(self, features: pl.DataFrame, *, allow_drift: bool = False) -> None:
        """Reject rows in which an important feature is nearly all missing, unseen or on another scale.

        Args:
            features: A frame that `schema_` has parsed.
            allow_drift: Warn instead of raising.

        Raises:
            InputError: A feature is evidently broken.
        """
        config = self.schema_.feature_config
        nullable = config.feature_names if config else ()
        input_checks.check_features(
            get_exact_model(self.model),
            self.feature_profiles_,
            features,
            allow_drift=allow_drift,
            nullable=nullable,
        )

    def score_features(self, features: pl.DataFrame) -> np.ndarray:
        """Compute each row's fraud probability from parsed features.

        Args:
            features: A frame that `schema_` has parsed.

        Returns:
            One probability per row.
        """
        return (
            expit(self.model.fraud_margin(features) + self.margin_offset_) if len(features) else np.empty(0)
        )

    def predict_proba(self, X: Any, history: Any = None, *, allow_drift: bool = False) -> np.ndarray:
        """Compute class probabilities.

        Args:
            X: See `scores`.
            history: See `scores`.
            allow_drift: See `scores`.

        Returns:
            Rows by classes, in the order of `classes_`.
        """
        scores = self.scores(X, history, allow_drift=allow_drift)[:, None]
        return np.where(self.classes_ == self.pos_label_, scores, 1 - scores)

    def predict(self, X: Any, history: Any = None, *, allow_drift: bool = False) -> np.ndarray:
        """Apply the alert threshold.

        Args:
            X: See `scores`.
            history: See `scores`.
            allow_drift: See `scores`.

        Returns:
            `pos_label_` for each alert and the other label elsewhere.
        """
        is_alert = self.scores(X, history, allow_drift=allow_drift) >= self.threshold_
        return self.classes_[(is_alert == (self.classes_[1] == self.pos_label_)).astype(np.intp)]

    def reasons(self, X: Any, count: int = 3, history: Any = None) -> list[list[tuple[str, str]]]:
        """Find the features that raise each row's score most.

        Args:
            X: See `scores`.
            count: Maximum number of reasons per row.
            history: See `scores`.

        Returns:
            For each row, pairs of a column name and the row's value as text.
        """
        return self.explain_features(self._read_features(X, history), count)

    def explain_features(self, features: pl.DataFrame, count: int = 3) -> list[list[tuple[str, str]]]:
        """Find the features that raise each row's score most, from parsed features.

        Args:
            features: A frame that `schema_` has parsed.
            count: Maximum number of reasons per row.

        Returns:
            See `reasons`.
        """
        if not (len(features) and count):
            return [[] for _ in range(len(features))]
        matrix = self.model.encoder_.transform(features)
        compute_margin = get_exact_model(self.model)._compute_margin
        importances = getattr(self, "feature_importances_", None)
        contributions = reasons.compute_shapley_values(
            compute_margin, matrix, self.reference_row_, importances
        )
        columns = [features[name] for name in self.feature_names]
        return [
            [
                (columns[index].name, reasons.format_value(columns[index].item(row_index)))
                for index in column_indices
            ]
            for row_index, column_indices in enumerate(reasons.select_top_columns(contributions, count))
        ]

    def set_backend(self, backend: Any = None, budget: float | None = None) -> None:
        """Change the backend on which the model's quantum kernels are evaluated.

        Args:
            backend: A backend name or instance; None keeps the current one.
            budget: Device time in seconds; None keeps the current one.

        Raises:
            InputError: The model has no quantum kernel.
        """
        set_kernel_backend(self.model, backend, budget)

    def _clone_model(self) -> FraudClassifier:
        """Clone the `model` parameter, or raise `InputError` if it is not a qfraud classifier."""
        if not isinstance(self._model_parameter, FraudClassifier):
            raise InputError(
                f"model must be a qfraud classifier; got {type(self._model_parameter).__name__}."
            )
        return clone(self._model_parameter)

    def _fit_model(self, dataset: Dataset, is_time_ordered: bool, train_share: float = 1.0) -> None:
        """Fit the model and the threshold on distinct rows that are `train_share` of their period's rows."""
        for name in [name for name in vars(self) if name.endswith("_") or name == "_fitted_model"]:
            delattr(self, name)
        model, rule = self._clone_model(), self.effective_rule
        rows_per_day = compute_rows_per_day(dataset.local_time, dataset.weight.sum() / train_share)
        rule.resolve_budget(rows_per_day, dataset.amount is not None)  # fails before a long or paid fit
        dataset = select_training_rows(dataset, is_time_ordered)
        result = train_model(model, dataset, self.preparation or Preparation(), self.seed)
        self._fitted_model, self.schema_ = model, dataset.schema
        self.classes_, self.pos_label_ = np.array([False, True]), True
        self.margin_offset_, self.fit_seconds_ = result.margin_offset, result.fit_seconds
        validation = select_validation_scores(dataset, result.out_of_fold, result.margin_offset, rows_per_day)
        is_model_validation = result.out_of_fold is model.out_of_fold_scores_
        model_threshold = None
        if is_model_validation and len(validation) == len(result.out_of_fold.rows):
            model_threshold = get_model_threshold(model, rule, validation)
        stride = len(validation) // _MAX_EXACT_ROW_COUNT + 1
        self.score_profile_ = build_histogram(validation.score[::stride], validation.weight[::stride])
        binned = validation.aggregate_bins()
        self.validation_scores_: ValidationScores | None = binned
        validation = binned if stride > 1 else validation
        self._apply_threshold(model_threshold or validation.choose_threshold(rule), rule, validation)

    def _apply_threshold(self, threshold: float, rule: ThresholdRule, validation: ValidationScores) -> None:
        """Set the threshold and the attributes that describe it."""
        resolved_rule = validation.resolve_rule(rule)
        self.threshold_ = threshold
        self.target_alert_rate_ = resolved_rule.value if rule.is_budget else None
        self.validation_metrics_ = validation.compute_metrics(threshold)
        if not self.validation_metrics_["alert_rate"]:
            logger.warning(f"The threshold for {rule} raises no alert on the validation rows.")

    def _describe_training(self, dataset: Dataset, fingerprints: RowFingerprints) -> None:
        """Set the attributes for reasons, drift, evaluation and review."""
        self.training_rows_: RowFingerprints | None = fingerprints
        self.review_: dict[str, Any] | None = build_review(self, dataset)
        encoder, exact_model = self.model.encoder_, get_exact_model(self.model)
        sample = profiles.draw_profile_sample(encoder, dataset, self.seed)
        self.feature_profiles_ = [
            build_histogram(values, sample.weight, is_category)
            for values, is_category in zip(sample.matrix.T, encoder.is_category, strict=True)
        ]
        if exact_model is self.model:  # otherwise keep that of the out-of-fold scores, which costs no job
            score = expit(self.model._compute_margin(sample.matrix) + self.margin_offset_)
            self.score_profile_ = build_histogram(score, sample.weight)
        self.reference_row_ = reasons.compute_reference_row(
            sample.matrix, sample.weight * ~sample.is_fraud, encoder.is_category
        )
        self.usual_values_ = reasons.fit_usual_values(encoder, dataset, self.seed)
        self.mean_attributions_ = None
        if not hasattr(self.model, "feature_importances_"):
            self.mean_attributions_ = profiles.compute_mean_attributions(
                exact_model, dataset, self.reference_row_, self.seed
            )

    def _read_features(self, X: Any, history: Any) -> pl.DataFrame:
        """Return the parsed features of any input of `scores`."""
        check_is_fitted(self)
        return read_features(self.schema_, X, history)

    def _get_stored_state(self) -> dict[str, Any]:
        return super()._get_stored_state() | {"model": self.model}

    def _restore_state(self, state: dict[str, Any]) -> None:
        self.model = state.pop("model")
        if "threshold_" in state:
            state |= {"_fitted_model": self.model, "classes_": np.asarray(state["classes_"])}
        super()._restore_state(state)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "threshold_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = True
        return tags


def load_detector(path: PathLike) -> FraudDetector:
    """Load a model file that contains a fitted detector.

    Args:
        path: The model file.

    Returns:
        The detector.

    Raises:
        ModelFileError: The file is unreadable or contains another object.
    """
    loaded = load(path)
    if not isinstance(loaded, FraudDetector) or not hasattr(loaded, "threshold_"):
        raise ModelFileError(
            f"{path} contains a {type(loaded).__name__} without column roles or an alert threshold. "
            "Use a model that a training command saved, or save a fitted FraudDetector."
        )
    return loaded
