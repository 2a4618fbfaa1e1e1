"""A nearest-centroid smoother of a model's residuals."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.metrics import pairwise_distances_argmin
from sklearn.metrics.pairwise import euclidean_distances

from qfraud.parallel import split_range
from qfraud.utils.stored import Stored

_ROWS_PER_CENTROID = 6
_MIN_CLUSTER_SIZE = 3  # So that no centroid is a training row.
_MAX_CENTROID_COUNT = 800
_KMEANS_ITERATIONS = 2
_NEIGHBOR_COUNT = 6
_L2_PENALTY = 2.0  # Of a local Newton step.
_SLOPE_PRIOR, _SLOPE_L2_PENALTY = 0.2, 30.0
_BLOCK_ROW_COUNT = 1024


class LocalResiduals(Stored):
    """Corrects a margin by a Newton step on the residuals of nearby training rows.

    The rows are summarized by small k-means clusters. The step size is fitted on leave-one-out steps, so
    it shrinks toward zero if neighbors do not share their errors.

    Args:
        features: Standardized training rows.
        margin: Their out-of-fold log-odds.
        is_fraud: Their labels.
        weight: Their sample weights.
    """

    def __init__(
        self, features: np.ndarray, margin: np.ndarray, is_fraud: np.ndarray, weight: np.ndarray
    ) -> None:
        covariances = (margin - margin.mean()) @ features / len(margin)
        correlations = np.abs(covariances) / (features.std(axis=0) * margin.std() + 1e-9)
        self.scales = np.sqrt(correlations + 0.05)
        self.centroids = _fit_centroids(points := features * self.scales)
        probability = expit(margin)
        derivatives = (
            np.column_stack([is_fraud - probability, probability * (1 - probability)]) * weight[:, None]
        )
        self.derivative_sums = np.zeros((len(self.centroids), 2))
        np.add.at(self.derivative_sums, pairwise_distances_argmin(points, self.centroids), derivatives)
        gradient, hessian = (self._sum_neighbors(features) - derivatives).T
        steps = gradient / (np.maximum(hessian, 0) + _L2_PENALTY)
        numerator = derivatives[:, 0] @ steps + _SLOPE_L2_PENALTY * _SLOPE_PRIOR
        self.slope = max(0.0, float(numerator / (derivatives[:, 1] @ steps**2 + _SLOPE_L2_PENALTY)))

    def predict_correction(self, features: np.ndarray) -> np.ndarray:
        """Compute the correction of new rows.

        Args:
            features: Standardized rows.

        Returns:
            The log-odds to add to each row's margin.
        """
        gradient, hessian = self._sum_neighbors(features).T
        return self.slope * gradient / (hessian + _L2_PENALTY)

    def _sum_neighbors(self, features: np.ndarray) -> np.ndarray:
        """Sum the nearest centroids' derivatives. The weights taper from 1 to 0, so ties do not matter."""
        sums, rank = np.empty((len(features), 2)), min(_NEIGHBOR_COUNT, len(self.centroids) - 1)
        for block in split_range(len(features), _BLOCK_ROW_COUNT):
            distances = euclidean_distances(features[block] * self.scales, self.centroids, squared=True)
            nearest = distances.min(axis=1, keepdims=True)
            radius = np.partition(distances, rank, axis=1)[:, rank, None] + 1e-3
            sums[block] = (np.maximum(radius - distances, 0) / (radius - nearest)) ** 2 @ self.derivative_sums
        return sums


def _fit_centroids(points: np.ndarray) -> np.ndarray:
    """Run a few k-means iterations, dropping small clusters. At least one centroid remains."""
    count = int(np.clip(len(points) // _ROWS_PER_CENTROID, 1, _MAX_CENTROID_COUNT))
    centroids = points[np.linspace(0, len(points) - 1, count).astype(int)]
    for _ in range(_KMEANS_ITERATIONS):
        labels = pairwise_distances_argmin(points, centroids)
        membership = csr_array((np.ones(len(points)), (labels, np.arange(len(points)))))
        sizes = membership.sum(axis=1)
        is_kept = sizes >= _MIN_CLUSTER_SIZE
        centroids = (membership @ points)[is_kept] / sizes[is_kept, None]
    return centroids
