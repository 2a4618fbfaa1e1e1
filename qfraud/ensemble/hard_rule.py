"""The meta-classifiers of Grossi et al. (2022), which decide the rows on which the members' votes differ."""

import numpy as np
from scipy.special import expit

from qfraud.core.calibration import fit_logistic
from qfraud.core.sampling import assign_stratified_folds
from qfraud.ensemble.meta_features import MetaFeatures, clip_z_scores
from qfraud.utils.stored import Stored

_MAX_TERM_COUNT = 24
_MAX_SVM_FEATURE_COUNT = 8
_FOLD_COUNT = 3


class LogisticMetaClassifier(Stored):
    """Logistic regression on the blend and the sign-value products that best explain its residuals."""

    def __init__(
        self, l2_penalty: float, inputs: MetaFeatures, is_fraud: np.ndarray, weight: np.ndarray
    ) -> None:
        statistics = _compute_score_statistics(inputs, is_fraud, weight)
        selected = np.argsort(-statistics, axis=None, kind="stable")[:_MAX_TERM_COUNT]
        self.sign_indices, self.value_indices = np.unravel_index(selected, statistics.shape)
        prior = np.append(1.0, np.zeros(len(selected)))
        self.slopes, self.intercept = fit_logistic(
            self._build_terms(inputs), is_fraud, weight, prior, l2_penalty
        )

    def predict_margin(self, inputs: MetaFeatures) -> np.ndarray:
        """Score rows on which the members disagree.

        Args:
            inputs: The rows' meta-features.

        Returns:
            Log-odds of fraud per row.
        """
        return self.intercept + (self._build_terms(inputs) * self.slopes).sum(axis=1)

    def _build_terms(self, inputs: MetaFeatures) -> np.ndarray:
        products = inputs.signs[:, self.sign_indices] * inputs.values[:, self.value_indices]
        return np.column_stack([inputs.blend_margin, products])


class SVMMetaClassifier(Stored):
    """The blend plus a calibrated RBF SVM on the votes and the values that best explain its residuals."""

    def __init__(self, inputs: MetaFeatures, is_fraud: np.ndarray, weight: np.ndarray) -> None:
        from sklearn.svm import SVC

        from qfraud.baselines.reduced_svm import ReducedSetSVM

        statistics = _compute_score_statistics(inputs, is_fraud, weight).max(axis=0)
        self.value_indices = np.argsort(-statistics, kind="stable")[:_MAX_SVM_FEATURE_COUNT]
        matrix, decision = self._build_matrix(inputs), np.zeros(len(is_fraud))
        fold_indices = assign_stratified_folds(is_fraud, _FOLD_COUNT, np.random.default_rng(0))
        for in_fold in (fold_indices == index for index in range(_FOLD_COUNT)):
            svm = SVC().fit(matrix[~in_fold], is_fraud[~in_fold], weight[~in_fold])
            decision[in_fold] = svm.decision_function(matrix[in_fold])
        self.svm = ReducedSetSVM("rbf", matrix, is_fraud, weight)
        columns = np.column_stack([inputs.blend_margin, decision])
        self.slopes, self.intercept = fit_logistic(columns, is_fraud, weight, np.array([1.0, 0.0]), 1.0)

    def predict_margin(self, inputs: MetaFeatures) -> np.ndarray:
        """Score rows on which the members disagree.

        Args:
            inputs: The rows' meta-features.

        Returns:
            Log-odds of fraud per row.
        """
        decision = self.svm.decision_function(self._build_matrix(inputs))
        return self.intercept + self.slopes[0] * inputs.blend_margin + self.slopes[1] * decision

    def _build_matrix(self, inputs: MetaFeatures) -> np.ndarray:
        values = clip_z_scores(inputs.values[:, self.value_indices])
        return np.column_stack([inputs.signs[:, 1:], values])


def _compute_score_statistics(inputs: MetaFeatures, is_fraud: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the score test statistic of each sign-value product against the blend's residuals."""
    residuals, values = weight * (is_fraud - expit(inputs.blend_margin)), inputs.values
    return np.abs((inputs.signs.T * residuals) @ values) / np.sqrt(residuals**2 @ values**2 + 1e-12)
