"""XGBoost, a random forest, logistic regression and SVMs with the interface of `FraudClassifier`."""

from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.base import BaseEstimator

from qfraud.baselines.constants import BASELINE_NAMES
from qfraud.core.base import FraudClassifier
from qfraud.core.calibration import fit_platt_scaling, normalize_weights
from qfraud.core.samples import EncodedSamples, OutOfFoldScores
from qfraud.core.sampling import assign_stratified_folds
from qfraud.errors import InputError
from qfraud.parallel import get_thread_count, map_in_threads, split_range
from qfraud.preprocessing.standardization import Standardizer
from qfraud.utils.progress import logger
from qfraud.utils.validation import check_choice, check_number

MAX_SVM_CLASS_SIZES = (2_000, 4_000)  # Maximum counts of fraud and of legitimate training rows.
_FOREST_TREE_COUNT = 100
_FOLD_COUNT = 3
_MAX_Z_SCORE = 10.0  # Without clipping, one outlier can dominate a linear or polynomial model.
_BLOCK_ROW_COUNT = 8192
_SCALING_ROW_COUNT = 50_000


class Baseline(FraudClassifier):
    """A classical model that accepts the same tables as the quantum models.

    Args:
        kind: "xgboost", "forest", "logistic", "svm-rbf", "svm-linear" or "svm-poly".
        search: For "xgboost", the number of random hyperparameter sets to cross-validate against the default.
        pos_label: The label that means fraud; None selects the minority class.
        n_jobs: Thread count; None uses all cores.
        random_state: Seed.

    Attributes:
        model_: The fitted scikit-learn estimator, `BoostedTrees` or `ReducedSetSVM`.
    """

    def __init__(
        self,
        kind: str = "xgboost",
        *,
        search: int = 0,
        pos_label: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.kind = kind
        self.search = search
        self.pos_label = pos_label
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the split gain, the absolute coefficients or the SVM's sensitivity."""
        if self.kind_ == "xgboost":
            importances = self.model_.compute_total_gains(self.n_features_in_)
        elif self.kind_ == "forest":
            importances = self.model_.feature_importances_
        elif self.kind_ == "logistic":
            importances = np.abs(self.model_.coef_[0])
        else:
            vectors, score = self.model_.support_vectors_, self.model_.decision_function
            masks = 1 - np.eye(self.n_features_in_)  # Each sets one column to its mean.
            importances = np.abs([score(vectors * mask) for mask in masks] - score(vectors)).mean(axis=1)
        return importances / (importances.sum() or 1)

    def check_ready(self) -> None:
        """Validate the parameters.

        Raises:
            InputError: `kind` or `search` is invalid.
        """
        check_choice("kind", self.kind, BASELINE_NAMES)
        check_number("search", self.search, 0, 10_000, integer=True)
        if self.search and self.kind != "xgboost":
            raise InputError(f"`search={self.search}` requires `kind='xgboost'`; got {self.kind!r}.")

    def _fit(self, samples: EncodedSamples) -> OutOfFoldScores | None:
        seed = self._draw_seed()
        self.kind_ = self.kind
        if self.kind == "xgboost":
            from qfraud.baselines.boosted_trees import BoostedTrees

            self.model_: Any = BoostedTrees()
            return self.model_.fit(samples, self.encoder_, self.search, seed)
        generator = np.random.default_rng(seed)
        fold_indices = assign_stratified_folds(samples.is_fraud, _FOLD_COUNT, generator)
        scaling_rows = slice(None, None, 1 + len(samples) // _SCALING_ROW_COUNT)
        self.standardizer_ = Standardizer(samples, self.encoder_.is_category, scaling_rows)
        encodings = self.standardizer_.target_encoder.transform_out_of_fold(samples, fold_indices)
        inputs = np.empty(samples.matrix.shape)
        for block in split_range(len(samples), _BLOCK_ROW_COUNT):
            inputs[block] = self._prepare_inputs(samples.matrix[block], encodings[block])
        samples = EncodedSamples(
            inputs, samples.is_fraud, normalize_weights(samples.is_fraud, samples.weight)
        )
        if self.kind.startswith("svm"):
            self._fit_svm(samples, fold_indices, generator)
            return None
        self.model_ = _make_forest(seed) if self.kind == "forest" else _make_logistic_regression()
        self.model_.fit(samples.matrix, samples.is_fraud, sample_weight=samples.weight)
        if self.kind == "forest":
            self.model_.set_params(n_jobs=None)  # Threads would sum the trees in a nondeterministic order.
        return None

    def _fit_svm(
        self, samples: EncodedSamples, fold_indices: np.ndarray, generator: np.random.Generator
    ) -> None:
        """Fit on a subsample, since the cost is quadratic in the row count, and calibrate out of fold."""
        from sklearn.svm import SVC

        from qfraud.baselines.reduced_svm import ReducedSetSVM

        kernel = self.kind.removeprefix("svm-")
        indices, weight = _subsample_by_class(samples, generator)
        if len(indices) < len(samples):
            logger.info(
                f"{self.kind} is fitted on a sample of {len(indices):,} of the {len(samples):,} rows."
            )
        samples, fold_indices, decision = samples.take(indices), fold_indices[indices], np.zeros(len(indices))
        for in_fold in (fold_indices == index for index in np.unique(fold_indices)):
            if np.bincount(samples.is_fraud[~in_fold], minlength=2).all():
                svc = SVC(kernel=kernel, coef0=1.0).fit(samples.matrix[~in_fold], samples.is_fraud[~in_fold])
                decision[in_fold] = svc.decision_function(samples.matrix[in_fold])
        self.model_ = ReducedSetSVM(kernel, samples.matrix, samples.is_fraud)
        self.scale_, self.intercept_ = fit_platt_scaling(decision, samples.is_fraud, weight, 2.0)

    def _compute_margin(self, matrix: np.ndarray) -> np.ndarray:
        if self.kind_ == "xgboost":
            return self.model_.predict_margin(matrix)
        row_blocks = [matrix[block] for block in split_range(len(matrix), _BLOCK_ROW_COUNT)]
        return np.concatenate(map_in_threads(self._predict_block_margin, row_blocks))

    def _predict_block_margin(self, matrix: np.ndarray) -> np.ndarray:
        inputs = self._prepare_inputs(matrix)
        if self.kind_ == "forest":
            # Additive smoothing keeps the log-odds of a unanimous forest finite.
            votes = self.model_.predict_proba(inputs)[:, 1] * _FOREST_TREE_COUNT
            return logit((votes + 0.01) / (_FOREST_TREE_COUNT + 0.02))
        decision = self.model_.decision_function(inputs)
        return decision if self.kind_ == "logistic" else self.intercept_ + self.scale_ * decision

    def _prepare_inputs(self, matrix: np.ndarray, encodings: np.ndarray | None = None) -> np.ndarray:
        """Standardize encoded rows. `encodings` overrides the target encoding."""
        z_scores = self.standardizer_.transform(matrix, encodings)
        return z_scores if self.kind_ == "forest" else np.clip(z_scores, -_MAX_Z_SCORE, _MAX_Z_SCORE)


def _make_forest(seed: int) -> BaseEstimator:
    """Construct the unfitted random forest."""
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(_FOREST_TREE_COUNT, n_jobs=get_thread_count(), random_state=seed)


def _make_logistic_regression() -> BaseEstimator:
    """Construct the unfitted logistic regression."""
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(solver="newton-cholesky")


def _subsample_by_class(
    samples: EncodedSamples, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of a uniform sample of each class, and weights that preserve the class totals."""
    weight = np.zeros(len(samples))
    for in_class, max_count in zip((samples.is_fraud, ~samples.is_fraud), MAX_SVM_CLASS_SIZES, strict=True):
        indices = generator.permutation(np.flatnonzero(in_class))[:max_count]
        weight[indices] = (
            samples.weight[indices] * samples.weight[in_class].sum() / samples.weight[indices].sum()
        )
    return np.flatnonzero(weight), weight[weight > 0]
