"""The hinge-loss SVM of the papers, fitted by scikit-learn's `SVC`."""

import numpy as np
from sklearn import config_context

from qfraud.evaluation.metrics import average_precision

_FOLD_COUNT = 3


class HingeSVM:
    """An SVM on a precomputed Gram matrix.

    Args:
        gram: Gram matrix of the training rows.
        is_fraud: Label of each row.
        weight: Weight of each row.
    """

    def __init__(self, gram: np.ndarray, is_fraud: np.ndarray, weight: np.ndarray) -> None:
        self._gram, self._is_fraud, self._weight = gram, is_fraud, weight

    def fit(self, C: float) -> tuple[np.ndarray, float]:
        """Solve the dual problem.

        Args:
            C: Inverse regularization strength.

        Returns:
            One coefficient per row, nonzero only for support vectors, and the intercept.
        """
        return self._fit_subset(C, np.arange(len(self._gram)))

    def compute_validation_loss(self, C: float) -> float:
        """Cross-validate one value of C.

        Args:
            C: Inverse regularization strength.

        Returns:
            The negative sum of the folds' average precision; 0 if a class has fewer rows than folds.
        """
        if np.bincount(self._is_fraud).min() < _FOLD_COUNT:
            return 0.0
        fold = np.argsort(np.argsort(self._is_fraud, kind="stable")) % _FOLD_COUNT
        loss = 0.0
        for in_fold in (fold == index for index in range(_FOLD_COUNT)):
            decision = self._gram[in_fold] @ self._fit_subset(C, np.flatnonzero(~in_fold))[0]
            loss -= average_precision(self._is_fraud[in_fold], decision, self._weight[in_fold])
        return loss

    def _fit_subset(self, C: float, indices: np.ndarray) -> tuple[np.ndarray, float]:
        """Fit on the rows at `indices`; all other rows get coefficient 0."""
        from sklearn.svm import SVC  # slow to import, and unused by the default loss

        gram = self._gram if len(indices) == len(self._gram) else self._gram[indices].take(indices, axis=1)
        with config_context(assume_finite=True):
            svm = SVC(kernel="precomputed", C=C).fit(gram, self._is_fraud[indices], self._weight[indices])
        coefficients = np.zeros(len(self._gram))
        coefficients[indices[svm.support_]] = svm.dual_coef_[0]
        return coefficients, float(svm.intercept_[0])
