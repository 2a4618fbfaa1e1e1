"""Base classes of qfraud's estimators: input handling, labels and the meaning of scores."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state

from qfraud.core.encoding import Encoder, TableLike, validate_table
from qfraud.core.labels import find_classes, validate_labels, validate_sample_weight
from qfraud.core.samples import EncodedSamples, OutOfFoldScores
from qfraud.errors import InputError
from qfraud.parallel import limit_threads
from qfraud.utils.stored import Stored


class SupervisedEstimator(Stored, BaseEstimator):
    """An estimator that learns from a table and two labels, one of which means fraud.

    A subclass has the parameters `pos_label` and `random_state`. The fraud label is `pos_label` or, if
    that is None, the label with fewer rows, so results do not depend on how labels are spelled.

    Attributes:
        classes_: The two labels, sorted.
        pos_label_: The label that means fraud.
        encoder_: The encoder of the training columns.
    """

    pos_label: Any
    random_state: Any

    def check_ready(self) -> None:
        """Validate parameters, extras and credentials before any work.

        Raises:
            QFraudError: If a fit would fail whatever its rows.
        """

    def _start_fit(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[EncodedSamples, np.ndarray | None]:
        """Reset the fitted state, validate the input, and learn its labels and columns.

        Returns:
            The encoded rows of positive weight, and their indices in `X` (None if that is every row).
        """
        self._reset_fitted_state()
        table = validate_table(X)
        labels = validate_labels(y, table.shape[0])
        weight = validate_sample_weight(sample_weight, len(labels))
        self.classes_, self.pos_label_ = find_classes(labels, weight, self.pos_label)
        self._set_encoder(Encoder(table))
        samples = EncodedSamples(self.encoder_.transform(table), labels == self.pos_label_, weight)
        if weight.all():
            return samples, None
        kept_indices = np.flatnonzero(weight)
        return samples.take(kept_indices), kept_indices

    def _reset_fitted_state(self) -> None:
        # A failed fit must not leave the new columns beside the old model.
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        self.check_ready()

    def _set_encoder(self, encoder: Encoder) -> None:
        self.encoder_ = encoder
        self.n_features_in_ = len(encoder.names)
        if encoder.has_names:
            self.feature_names_in_ = np.array(encoder.names, dtype=object)

    def _draw_seed(self) -> int:
        if isinstance(self.random_state, int | np.integer) and 0 <= self.random_state < 2**32:
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))


class FraudClassifier(ClassifierMixin, SupervisedEstimator):
    """A scikit-learn classifier whose scores are log-odds of fraud.

    A subclass implements `_fit` and `_compute_margin`. Both run with `n_jobs` as the default thread count
    of `qfraud.parallel`.

    Attributes:
        out_of_fold_scores_: Scores of training rows, if fitting yields them; otherwise None. Not saved.
    """

    n_jobs: int | None = None
    out_of_fold_scores_: OutOfFoldScores | None

    _transient: ClassVar[tuple[str, ...]] = ("out_of_fold_scores_",)

    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the classifier.

        Args:
            X: An array, or a pandas, polars or Arrow table of numbers, text, booleans and dates.
            y: One of two labels for each row.
            sample_weight: A row of weight w represents w rows.

        Returns:
            The fitted classifier.

        Raises:
            InputError: If a parameter or the input is invalid.
        """
        return self._fit_table(X, y, sample_weight)

    def fit_encoded(self, samples: EncodedSamples, encoder: Encoder) -> Self:
        """Fit the classifier on rows that are already encoded. Its labels become False and True.

        Args:
            samples: The training rows.
            encoder: The encoder that produced them.

        Returns:
            The fitted classifier.

        Raises:
            InputError: If a parameter is invalid.
        """
        self._reset_fitted_state()
        self.classes_, self.pos_label_ = np.array([False, True]), True
        self._set_encoder(encoder)
        with limit_threads(self.n_jobs):
            self.out_of_fold_scores_ = self._fit(samples)
        return self

    def fraud_margin(self, X: TableLike) -> np.ndarray:
        """Score rows.

        Args:
            X: A table with the training columns. A frame's columns are matched by name.

        Returns:
            Each row's log-odds of fraud, at the training rows' weighted fraud rate.

        Raises:
            InputError: If a training column is missing or has another type.
            NotFittedError: If the classifier is not fitted.
        """
        with limit_threads(self.n_jobs):
            return self._compute_margin(self._encode(X))

    def decision_function(self, X: TableLike) -> np.ndarray:
        """Score rows in scikit-learn's convention.

        Args:
            X: As for `fraud_margin`.

        Returns:
            Each row's log-odds of `classes_[1]`.
        """
        margin = self.fraud_margin(X)
        return margin if self.pos_label_ == self.classes_[1] else -margin

    def predict_proba(self, X: TableLike) -> np.ndarray:
        """Estimate class probabilities.

        Args:
            X: As for `fraud_margin`.

        Returns:
            Rows by classes, in the order of `classes_`.
        """
        decision = self.decision_function(X)
        probabilities = np.empty((len(decision), 2))
        np.subtract(1.0, expit(decision, out=probabilities[:, 1]), out=probabilities[:, 0])
        return probabilities

    def predict(self, X: TableLike) -> np.ndarray:
        """Predict labels. For alerts at a chosen threshold, use `FraudDetector`.

        Args:
            X: As for `fraud_margin`.

        Returns:
            Each row's more probable label.
        """
        is_second = self.decision_function(X) > 0
        return self.classes_[is_second.astype(np.intp)]

    def count_paid_jobs(self) -> int:
        """Count the jobs that a fit submits to a paid service.

        Returns:
            A lower bound on their number.
        """
        return 0

    def get_local_params(self) -> dict[str, Any]:
        """Get the parameters with which a clone fits without remote jobs.

        Returns:
            Arguments for `set_params`; empty if the fit is local already.
        """
        return {}

    def check_cost(self, training_row_count: int, scored_row_count: int) -> None:
        """Check the combined cost of fitting and scoring against the budget, before either starts.

        Args:
            training_row_count: The number of rows to fit on.
            scored_row_count: The number of rows to score afterwards.

        Raises:
            InputError: If the cost may exceed the budget.
        """

    def _fit(self, samples: EncodedSamples) -> OutOfFoldScores | None:
        raise NotImplementedError

    def _compute_margin(self, matrix: np.ndarray) -> np.ndarray:
        """Log-odds of fraud of encoded rows, at the training rows' weighted fraud rate."""
        raise NotImplementedError

    def _fit_table(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None, **row_arrays: ArrayLike | None
    ) -> Self:
        """`fit`, which also passes arrays with one value for each row to `_fit`."""
        samples, kept_indices = self._start_fit(X, y, sample_weight)
        arrays = {name: np.asarray(values) for name, values in row_arrays.items() if values is not None}
        for name, values in arrays.items():
            if values.shape != np.shape(y)[:1]:
                raise InputError(f"{name} has shape {values.shape}; expected {np.shape(y)[:1]}.")
            arrays[name] = values if kept_indices is None else values[kept_indices]
        with limit_threads(self.n_jobs):
            scores = self._fit(samples, **arrays)
        if scores is not None and kept_indices is not None:
            scores = replace(scores, rows=kept_indices[scores.rows])
        self.out_of_fold_scores_ = scores
        return self

    def _encode(self, table: TableLike) -> np.ndarray:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")
        return self.encoder_.transform(table, type(self).__name__)

    def __sklearn_is_fitted__(self) -> bool:
        return "out_of_fold_scores_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = True
        return tags
