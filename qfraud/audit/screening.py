"""One-class screening of all rows, and the search for clusters among the outliers.

The screening is independent of the supervised models' scores.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qfraud.audit.box_search import grow_box
from qfraud.audit.clusters import AnomalyCluster, deduplicate_clusters, evaluate_box
from qfraud.audit.one_class import TRAINING_ROW_COUNT, ScaledKernel, compute_anomaly_scores, find_dense_groups
from qfraud.audit.queue import select_top_rows
from qfraud.audit.scaled_dataset import ScaledDataset
from qfraud.parallel import limit_blas_threads, run_tasks
from qfraud.qkernel.kernels.base import Kernel
from qfraud.utils.progress import track_step

_GRAM_SIZES = (120, 350, 1_000)
_SUBSAMPLING_FACTOR = 8
# Seed groups per Gram matrix: summed over the views, and the minimum for one view.
_TOTAL_SEED_COUNT = 50
_MIN_SEED_COUNT = 2
_MIN_GROWTH_SAMPLE_SIZE = 30_000


@dataclass(frozen=True)
class ScreeningResult:
    """The outcome of a screening with one kernel.

    Attributes:
        kernel: The kernel, with its bandwidth set.
        anomaly_scores: Mean one-class score over the views, per row in the shuffled order.
        clusters: Distinct clusters, by descending score.
    """

    kernel: ScaledKernel
    anomaly_scores: np.ndarray
    clusters: list[AnomalyCluster]


class _ScreeningInputs(NamedTuple):
    """The inputs that all views share."""

    kernel: ScaledKernel
    dataset: ScaledDataset
    training: np.ndarray
    seed_count: int


def screen_rows(
    kernel: Kernel,
    dataset: ScaledDataset,
    views: list[list[int]],
    is_trainable: np.ndarray,
    scanned_clusters: list[AnomalyCluster],
    title: str,
) -> ScreeningResult:
    """Score all rows in each view, and search for anomaly clusters.

    Args:
        kernel: The kernel of the one-class SVMs.
        dataset: The scaled rows.
        views: Column indices of each view.
        is_trainable: Per row in the shuffled order, whether the SVMs may train on it.
        scanned_clusters: Clusters from the density scan, which are merged into the result.
        title: Title of the progress step.

    Returns:
        The scores and clusters.
    """
    scaled_kernel = ScaledKernel(kernel, len(views[0]))
    training = dataset.scaled[:, np.flatnonzero(is_trainable)[:TRAINING_ROW_COUNT]]
    seed_count = max(_MIN_SEED_COUNT, _TOTAL_SEED_COUNT // len(views))
    inputs = _ScreeningInputs(scaled_kernel, dataset, training, seed_count)
    score_sums, clusters = np.zeros(len(dataset), np.float32), []
    with track_step(title, len(views)) as advance, limit_blas_threads():
        for view_scores, view_clusters in run_tasks(_screen_view, inputs, views):
            score_sums += view_scores
            clusters += view_clusters
            advance(1)
    return ScreeningResult(
        scaled_kernel, score_sums / len(views), deduplicate_clusters(clusters + scanned_clusters)
    )


def _screen_view(inputs: _ScreeningInputs, view: list[int]) -> tuple[np.ndarray, list[AnomalyCluster]]:
    """Return the anomaly scores and the clusters of one view."""
    dataset, clusters = inputs.dataset, []
    scores = compute_anomaly_scores(inputs.kernel, inputs.training, dataset.scaled, view)
    is_visited = np.zeros(len(dataset), bool)
    for sample_size in _iterate_sample_sizes(len(dataset)):
        for seed_rows in _iterate_seed_groups(inputs, view, scores[:sample_size]):
            if is_visited[seed_rows].all():
                continue
            is_visited[seed_rows] = True
            box = grow_box(dataset, seed_rows, view, max(sample_size, _MIN_GROWTH_SAMPLE_SIZE))
            if box and (cluster := evaluate_box(dataset, box, view)):
                clusters.append(cluster)
                is_visited[cluster.row_indices] = True
    return scores, clusters


def _iterate_seed_groups(
    inputs: _ScreeningInputs, view: list[int], scores: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield dense groups among the top outliers, at several cutoffs, since density rises toward inliers."""
    outliers = select_top_rows(scores, np.ones(len(scores), bool), min(_GRAM_SIZES[-1], len(scores) // 2))
    gram = inputs.kernel.compute_gram(inputs.dataset.scaled[:, outliers][view])
    for size in sorted({min(size, len(outliers)) for size in _GRAM_SIZES}):
        for group in find_dense_groups(gram[:size, :size], scores[outliers[:size]], inputs.seed_count):
            yield outliers[group]


def _iterate_sample_sizes(row_count: int) -> Iterator[int]:
    """Yield decreasing sizes: all rows reveal small, distant clusters; a sample, large and near ones."""
    yield row_count
    while row_count > 5 * _GRAM_SIZES[-1]:
        yield (row_count := max(row_count // _SUBSAMPLING_FACTOR, 3 * _GRAM_SIZES[-1]))
