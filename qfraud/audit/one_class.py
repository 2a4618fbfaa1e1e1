"""One-class SVM scores in one view, and dense groups in the Gram matrix of the outliers."""

import numpy as np
from sklearn.base import clone
from sklearn.svm import OneClassSVM

from qfraud.parallel import split_range
from qfraud.qkernel.kernels.base import Kernel
from qfraud.qkernel.kernels.gaussian import RBFKernel, compute_gaussian

# With few training rows and a large nu, a rare cluster cannot pull the boundary around itself.
TRAINING_ROW_COUNT = 256
_NU = 0.4
_INLIER_FRACTION = 0.9  # Fraction of the training rows kept: those with the largest kernel sums.
_TYPICAL_DISTANCE = 0.5  # Target of -log k(x, y) for standard normal x and y.
_PROBE_BANDWIDTH = 1e-3
_SIMILARITY_EPSILON = 0.02
SEED_ROW_COUNT = 8
_RADIUS_EPSILON = 0.003  # Without it, exact duplicates would always be the densest groups.
_MIN_GROUP_SEPARATION = 0.04
_BLOCK_ROW_COUNT = 2**15


class ScaledKernel:
    """A kernel on scaled columns, whose bandwidth is set by the same rule for every kernel type.

    Args:
        kernel: The kernel to clone.
        column_count: Number of columns in a view.

    Attributes:
        kernel: The clone, with its bandwidth set.
    """

    def __init__(self, kernel: Kernel, column_count: int) -> None:
        # The ZZ map's pair angle is (pi - x)(pi - y). Near 0 it depends on x + y but hardly on x - y.
        self._center = np.pi if kernel.get_params().get("feature_map") == "zz" else 0.0
        self.kernel = clone(kernel).set_params(bandwidth=_PROBE_BANDWIDTH)
        distance = np.mean(1 - self.compute_gram(np.random.default_rng(0).normal(size=(column_count, 64))))
        self.kernel.bandwidth *= np.sqrt(_TYPICAL_DISTANCE / distance)

    def prepare_inputs(self, scaled: np.ndarray) -> np.ndarray:
        """Convert scaled values to inputs of `kernel`.

        Missing values become the median, since they mostly mark new accounts rather than anomalies.

        Args:
            scaled: Scaled values, of shape (column_count, row_count).

        Returns:
            Array of shape (row_count, column_count).
        """
        return np.nan_to_num(scaled.T.astype(np.float64), copy=False) + self._center / self.kernel.bandwidth

    def compute_gram(self, scaled: np.ndarray) -> np.ndarray:
        """Compute the Gram matrix of some rows.

        Args:
            scaled: Scaled values, of shape (column_count, row_count).

        Returns:
            Array of shape (row_count, row_count).
        """
        return self.kernel(self.prepare_inputs(scaled))

    def compute_weighted_sums(
        self, scaled: np.ndarray, centers: np.ndarray, coefficients: np.ndarray
    ) -> np.ndarray:
        """Sum each row's kernel values with some centers.

        Args:
            scaled: Scaled values, of shape (column_count, row_count).
            centers: Scaled values, of shape (column_count, center_count).
            coefficients: The non-negative weight of each center.

        Returns:
            One sum per row.
        """
        inputs, center_inputs = self.prepare_inputs(scaled), self.prepare_inputs(centers)
        if not isinstance(self.kernel, RBFKernel):
            return self.kernel.compute_weighted_sums(inputs, center_inputs, coefficients)
        # No terms cancel, so single precision suffices, in which the exponential is several times faster.
        left, right = ((self.kernel.bandwidth * rows).astype(np.float32) for rows in (inputs, center_inputs))
        return compute_gaussian(left, right) @ coefficients.astype(np.float32)


def compute_anomaly_scores(
    kernel: ScaledKernel, training: np.ndarray, scaled: np.ndarray, view: list[int]
) -> np.ndarray:
    """Fit a one-class SVM in one view, and score rows with it.

    Args:
        kernel: The kernel.
        training: Scaled training values, of shape (column_count, training_row_count).
        scaled: Scaled values to score, of shape (column_count, row_count).
        view: Indices of the columns to use.

    Returns:
        One score per row: about 0 on the decision boundary, and higher outside it.
    """
    gram = kernel.compute_gram(training[view])
    inliers = np.argsort(-gram.sum(axis=1), kind="stable")[: int(_INLIER_FRACTION * len(gram))]
    svm = OneClassSVM(kernel="precomputed", nu=_NU).fit(gram[np.ix_(inliers, inliers)])
    support_vectors = training[view][:, inliers[svm.support_]]
    coefficients = svm.dual_coef_[0] / svm.offset_[0]
    scores = np.empty(scaled.shape[1], np.float32)
    for block in split_range(len(scores), _BLOCK_ROW_COUNT):
        similarity = kernel.compute_weighted_sums(scaled[view, block], support_vectors, coefficients)
        scores[block] = -np.log(np.maximum(similarity, 0) + _SIMILARITY_EPSILON)
    return scores


def find_dense_groups(gram: np.ndarray, anomaly_scores: np.ndarray, max_count: int) -> list[np.ndarray]:
    """Find well-separated groups of nearest neighbors that are both dense and anomalous.

    Args:
        gram: Gram matrix of the candidate rows.
        anomaly_scores: One score per candidate row.
        max_count: Maximum number of groups.

    Returns:
        Each group's indices into `gram`, best group first.
    """
    distances = np.subtract(1, gram, dtype=np.float32)
    radii = np.partition(distances, SEED_ROW_COUNT - 1, axis=1)[:, SEED_ROW_COUNT - 1]
    costs = (radii + _RADIUS_EPSILON) * np.exp(-anomaly_scores)
    groups: list[np.ndarray] = []
    while len(groups) < max_count and np.isfinite(costs[center := costs.argmin()]):
        groups.append(np.argsort(distances[center], kind="stable")[:SEED_ROW_COUNT])
        costs[distances[center] <= max(2 * radii[center], _MIN_GROUP_SEPARATION)] = np.inf
    return groups
