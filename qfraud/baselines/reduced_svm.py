"""A support vector machine that holds no training rows."""

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances, pairwise_kernels

from qfraud.utils.stored import Stored

_MAX_VECTOR_COUNT = 600
_NEIGHBOR_COUNT = 3
_JITTER_SCALE = 0.5


class ReducedSetSVM(Stored):
    """scikit-learn's `SVC`, approximated by a kernel expansion over synthetic vectors.

    Support vectors are training rows, which a model file must not hold. Each is replaced by the mean of
    its nearest rows, and the coefficients are fitted to the SVC's decision values by least squares.

    Args:
        kernel: "rbf", "linear" or "poly".
        matrix: Standardized training rows.
        is_fraud: Their labels.
        weight: Their sample weights, or None.

    Attributes:
        support_vectors_: The synthetic vectors.
    """

    def __init__(
        self, kernel: str, matrix: np.ndarray, is_fraud: np.ndarray, weight: np.ndarray | None = None
    ) -> None:
        from sklearn.svm import SVC

        self.kernel, self.gamma = kernel, 1 / (matrix.shape[1] * (float(matrix.var()) or 1))
        svc = SVC(kernel=kernel, gamma=self.gamma, coef0=1.0).fit(matrix, is_fraud, weight)
        generator = np.random.default_rng(0)
        order = generator.permutation(len(matrix))
        support_first = order[np.argsort(~np.isin(order, svc.support_), kind="stable")]
        distances = euclidean_distances(matrix[support_first[:_MAX_VECTOR_COUNT]], matrix)
        neighbors = np.argsort(distances, axis=1)[:, :_NEIGHBOR_COUNT]
        self.support_vectors_ = matrix[neighbors].mean(axis=1)
        # Jittered copies constrain the expansion between and around the rows.
        points = np.vstack([matrix, matrix + generator.normal(scale=_JITTER_SCALE, size=matrix.shape)])
        self.coefficients = np.linalg.lstsq(self._build_design(points), svc.decision_function(points), 1e-7)[
            0
        ]

    def decision_function(self, matrix: np.ndarray) -> np.ndarray:
        """Score rows, as `SVC.decision_function` does.

        Args:
            matrix: Standardized rows.

        Returns:
            One value per row; positive on the side of fraud.
        """
        return self._build_design(matrix) @ self.coefficients

    def _build_design(self, matrix: np.ndarray) -> np.ndarray:
        values = pairwise_kernels(
            matrix, self.support_vectors_, self.kernel, filter_params=True, gamma=self.gamma, coef0=1.0
        )
        return np.column_stack([values, np.ones(len(matrix))])
