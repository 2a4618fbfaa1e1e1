"""Scoring, filtering and deduplication of candidate anomaly clusters."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import bdtrc

from qfraud.audit.boxes import Box
from qfraud.audit.scaled_dataset import ScaledDataset

_MIN_ISOLATION = 0.5
_MIN_SCORE = 2.0
_MIN_PADDING = 0.3  # In scaled units.
_MAX_P_VALUE = 1e-7
# Exact repeats are common in real tables, so a single-value interval counts less than a narrow one.
_POINT_INTERVAL_WEIGHT = 0.3


@dataclass(frozen=True)
class AnomalyCluster:
    """Rows that are similar to each other and separated from the other rows.

    Attributes:
        box: The fewest intervals that select the rows.
        row_indices: Indices of the rows in the shuffled order, ascending.
        view: Column indices of the view in which the cluster was found.
        isolation: Fraction of the rows in the padded box that belong to the cluster.
        score: Ranking score; increases with isolation, rarity of the intervals and size.
    """

    box: Box
    row_indices: np.ndarray
    view: list[int]
    isolation: float
    score: float


def evaluate_box(dataset: ScaledDataset, box: Box, view: list[int]) -> AnomalyCluster | None:
    """Score a box as an anomaly cluster.

    Args:
        dataset: The scaled rows.
        box: A converged box.
        view: Column indices of the view that produced the box.

    Returns:
        The cluster, or None if its isolation or score is below the minimum.
    """
    masses, has_width = dataset.estimate_masses(box), box.high > box.low
    required, row_indices = _select_required_intervals(dataset, box, masses)
    core_box = box.select_intervals(np.union1d(required, np.argsort(masses)[:3]))
    isolation, padded_box = _compute_isolation(dataset, core_box), _pad_box(dataset, core_box)
    if _MIN_ISOLATION <= isolation < 0.9 and (padded := _compute_isolation(dataset, padded_box)) >= 0.9:
        # The padded box is itself isolated, so the rows in the padding belong to the cluster.
        isolation, row_indices = padded, padded_box.find_rows(dataset.scaled)
    if isolation < _MIN_ISOLATION:
        isolation = _compute_local_isolation(dataset, box.select_intervals(required))
    if has_width[required].any():
        point_masses = masses[required][~has_width[required]]
        rarity = (
            -np.log(np.sort(masses[has_width])[:3]).sum()
            - _POINT_INTERVAL_WEIGHT * np.log(point_masses).sum()
        )
    else:  # Single values are anomalous only if they co-occur more often than under independence.
        rarity = _POINT_INTERVAL_WEIGHT * np.log(len(row_indices) / len(dataset) / masses[required].prod())
    score = float(isolation * rarity * np.log(min(len(row_indices), 100) / 5))
    if isolation < _MIN_ISOLATION or score < _MIN_SCORE:
        return None
    return AnomalyCluster(box.select_intervals(required), row_indices, view, isolation, score)


def deduplicate_clusters(clusters: Iterable[AnomalyCluster]) -> list[AnomalyCluster]:
    """Drop clusters that overlap a higher-scoring one. A superset can replace its subsets.

    Args:
        clusters: Clusters from all views.

    Returns:
        The distinct clusters, by descending score.
    """
    kept: list[AnomalyCluster] = []
    for cluster in sorted(clusters, key=lambda cluster: -cluster.score):
        row_count = len(cluster.row_indices)
        overlaps = np.array([len(np.intersect1d(cluster.row_indices, k.row_indices, True)) for k in kept])
        coverage = overlaps / [len(other.row_indices) for other in kept]
        if overlaps.sum() < 0.3 * row_count and (coverage < 0.5).all():
            kept.append(cluster)
            continue
        subsets = np.flatnonzero(coverage > 0.7)
        adds_rows = row_count > 1.1 * overlaps.sum() or len(subsets) > 1
        if len(subsets) and adds_rows and _can_replace_subset(cluster, kept[subsets[0]]):
            kept[subsets[0]] = replace(cluster, score=kept[subsets[0]].score)
            kept = [other for index, other in enumerate(kept) if index not in subsets[1:]]
    return kept


def _can_replace_subset(superset: AnomalyCluster, subset: AnomalyCluster) -> bool:
    """Reject a superset that scores much lower, or that only adds background rows by dropping an interval."""
    is_less_specific = (
        len(superset.box.columns) < len(subset.box.columns) <= 2 and superset.isolation < subset.isolation
    )
    return superset.score > 0.5 * subset.score and not is_less_specific


def _select_required_intervals(
    dataset: ScaledDataset, box: Box, masses: np.ndarray
) -> tuple[list[int], np.ndarray]:
    """Greedily add intervals until they select at most 10% more rows than `box`; return both."""
    required = [int(masses.argmin())]
    row_indices = box.select_intervals(required).find_rows(dataset.scaled)
    is_inside = box.test_intervals(dataset.scaled, row_indices)
    max_row_count = 1.1 * np.count_nonzero(is_inside.all(axis=0))
    while len(row_indices) > max_row_count:
        required.append(int(is_inside.sum(axis=1).argmin()))
        is_selected = is_inside[required[-1]]
        row_indices, is_inside = row_indices[is_selected], is_inside[:, is_selected]
    return required, row_indices


def _compute_isolation(dataset: ScaledDataset, box: Box) -> float:
    """Return the fraction of the rows in the padded box that are inside `box`."""
    padded_rows = _pad_box(dataset, box).find_rows(dataset.scaled)
    return float(box.test_intervals(dataset.scaled, padded_rows).all(axis=0).mean())


def _compute_local_isolation(dataset: ScaledDataset, box: Box) -> float:
    """Return the isolation of the box's central half, or 0 if chance can explain it.

    The padding is proportional to the widths. This detects a very narrow cluster in a populated range,
    such as amounts just below a limit.
    """
    widths = box.high - box.low
    center = Box(box.columns, box.low + widths / 4, box.high - widths / 4)
    padding = np.where(widths > 0, widths / 4, _MIN_PADDING * ~dataset.is_discrete[box.columns])
    padded_rows = Box(box.columns, box.low - padding, box.high + padding).find_rows(dataset.scaled)
    inside_count = center.test_intervals(dataset.scaled, padded_rows).all(axis=0).sum()
    p_value = bdtrc(inside_count - 1, len(padded_rows), 3.0 ** -np.count_nonzero(widths))
    return float(inside_count / len(padded_rows)) if p_value < _MAX_P_VALUE else 0.0


def _pad_box(dataset: ScaledDataset, box: Box) -> Box:
    """Extend each continuous interval by a quarter of its width on both sides."""
    padding = np.maximum((box.high - box.low) / 4, _MIN_PADDING) * ~dataset.is_discrete[box.columns]
    return Box(box.columns, box.low - padding, box.high + padding)
