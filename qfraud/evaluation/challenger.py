"""Comparison of two fitted detectors on the same new rows, with a paired bootstrap interval."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from qfraud.errors import InputError
from qfraud.evaluation.experiment import ScoredDataset
from qfraud.evaluation.intervals import Estimate
from qfraud.utils.progress import track_step

_METRICS = ("average_precision", "precision", "recall", "f1")
_REPLICATE_COUNT = 500


@dataclass(frozen=True)
class ChallengerComparison:
    """Two detectors' performance on the rows that neither was trained on.

    Attributes:
        row_count: The number of those rows.
        champion: The current detector's metrics.
        challenger: The other detector's metrics.
        differences: The challenger's metric minus the champion's, with its 95% interval, by metric.
    """

    row_count: int
    champion: dict[str, float]
    challenger: dict[str, float]
    differences: dict[str, Estimate]

    def summary(self) -> dict[str, Any]:
        """Summarize the result.

        Returns:
            The "challenger" section of `qfraud evaluate --json`.
        """
        differences = {
            name: asdict(value) | {"verdict": value.verdict} for name, value in self.differences.items()
        }
        return {
            "rows": self.row_count,
            "champion_metrics": self.champion,
            "metrics": self.challenger,
            "differences": differences,
        }


def compare_challenger(
    champion: ScoredDataset, challenger: ScoredDataset, seed: int = 0
) -> ChallengerComparison:
    """Compare two detectors, each at its own threshold, on the rows that both evaluations kept.

    Both get the same Poisson bootstrap weights. These are drawn per group if the rows have groups, since the
    frauds of one card are not independent.

    Args:
        champion: `Evaluation.scored` of the current detector.
        challenger: `Evaluation.scored` of the other detector, on the same table.
        seed: Seeds the bootstrap.

    Returns:
        The metrics and their differences.

    Raises:
        InputError: The two disagree on a label, or their common rows lack a class.
    """
    _, first_indices, second_indices = np.intersect1d(
        champion.dataset.source_indices, challenger.dataset.source_indices, return_indices=True
    )
    dataset = champion.dataset
    is_fraud, weight = dataset.is_fraud[first_indices], dataset.weight[first_indices]
    if not np.array_equal(is_fraud, challenger.dataset.is_fraud[second_indices]):
        raise InputError("The two models read different labels from these rows, so they cannot be compared.")
    if is_fraud.all() or not is_fraud.any():
        raise InputError("A comparison needs frauds and legitimate rows that neither model was trained on.")
    rankings = [
        _BinnedRanking(scored.score[indices], scored.threshold, is_fraud)
        for scored, indices in ((champion, first_indices), (challenger, second_indices))
    ]
    clusters = np.arange(len(weight))
    if dataset.group is not None:
        clusters = np.unique(dataset.group[first_indices], return_inverse=True)[1]

    rng, cluster_count, replicates = np.random.default_rng(seed), clusters.max() + 1, []
    with track_step("Bootstrapping", _REPLICATE_COUNT) as advance:
        for _ in range(_REPLICATE_COUNT):
            replicate_weight = weight * rng.poisson(size=cluster_count)[clusters]
            if replicate_weight[is_fraud].any():
                first, second = (ranking.compute_metrics(replicate_weight) for ranking in rankings)
                replicates.append(second - first)
            advance(1)
    first, second = (ranking.compute_metrics(weight) for ranking in rankings)
    bounds = np.quantile(replicates, [0.025, 0.975], axis=0).tolist()
    champion_metrics, challenger_metrics = (
        dict(zip(_METRICS, row.tolist(), strict=True)) for row in (first, second)
    )
    estimates = map(Estimate, (second - first).tolist(), *bounds, strict=True)
    return ChallengerComparison(
        len(weight), champion_metrics, challenger_metrics, dict(zip(_METRICS, estimates, strict=True))
    )


class _BinnedRanking:
    """Rows binned by the frauds' scores and the threshold, so that reweighting them needs no sort."""

    def __init__(self, score: np.ndarray, threshold: float, is_fraud: np.ndarray) -> None:
        negated_cutoffs = np.unique(-np.append(score[is_fraud], threshold))
        self._bin_count = len(negated_cutoffs) + 1
        self._cells = np.searchsorted(negated_cutoffs, -score) + self._bin_count * is_fraud
        self._threshold_index = np.searchsorted(negated_cutoffs, -threshold)

    def compute_metrics(self, weight: np.ndarray) -> np.ndarray:
        """Compute `_METRICS` under these weights. Precision is 0 without alerts."""
        totals = np.bincount(self._cells, weight, 2 * self._bin_count).reshape(2, -1)
        false_positives, true_positives = totals.cumsum(axis=1)
        alerts, frauds, index = true_positives + false_positives, true_positives[-1], self._threshold_index
        precision = true_positives / np.where(alerts > 0, alerts, 1)
        f1 = 2 * true_positives[index] / (alerts[index] + frauds)
        return np.array(
            [precision @ totals[1] / frauds, precision[index], true_positives[index] / frauds, f1]
        )
