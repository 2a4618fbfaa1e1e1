"""Expansion of a few similar rows into the box of their whole cluster.

Each interval is refitted to a multiple of the median absolute deviation (MAD) of the rows in the box.
The iteration converges around a local density peak. In the tail of a distribution, where density rises
toward the center, the box grows past the size limit and is discarded.
"""

import numpy as np

from qfraud.audit.boxes import Box
from qfraud.audit.scaled_dataset import ScaledDataset

_MIN_CLUSTER_ROW_COUNT = 10
_MAX_CLUSTER_FRACTION = 0.06
# A cluster with more rows than this is found on a smaller sample, where each iteration costs less.
_MAX_SEARCHED_ROW_COUNT = 1_800
_SEARCH_HALF_WIDTHS = (4.2, 2.9)  # In MADs; tried in this order.
_FINAL_HALF_WIDTH = 5.5
# Upper limits on an interval's marginal mass: to remain in the box, and to be added to it.
_MAX_RETAINED_MASS = 0.6
_MAX_ADDED_MASS = 0.3
_MAX_ITERATIONS = 14
_MAX_FITTED_ROW_COUNT = 128


def grow_box(dataset: ScaledDataset, seed_rows: np.ndarray, view: list[int], sample_size: int) -> Box | None:
    """Find the box of the cluster that contains some seed rows.

    Args:
        dataset: The scaled rows.
        seed_rows: Indices of rows that are similar in the columns of `view`.
        view: Initial columns of the box.
        sample_size: Number of leading rows on which the search runs. The final refit uses all rows.

    Returns:
        The box, or None if the iteration does not converge within the size limits.
    """
    for half_width in _SEARCH_HALF_WIDTHS:
        if (box := _iterate_box(dataset, seed_rows, np.array(view), half_width, sample_size)) is not None:
            row_indices = box.find_rows(dataset.scaled)
            return _iterate_box(dataset, row_indices, box.columns, _FINAL_HALF_WIDTH, len(dataset)) or box
    return None


def _iterate_box(
    dataset: ScaledDataset, row_indices: np.ndarray, columns: np.ndarray, half_width: float, sample_size: int
) -> Box | None:
    """Refit the box until its rows stop changing; return None if they do not."""
    scaled = dataset.scaled[:, :sample_size]
    max_row_count = _MAX_CLUSTER_FRACTION * scaled.shape[1]
    max_row_count = max(max_row_count, min(60, 2 * max_row_count))
    if half_width in _SEARCH_HALF_WIDTHS:
        max_row_count = min(max_row_count, _MAX_SEARCHED_ROW_COUNT)
    for iteration in range(_MAX_ITERATIONS):
        box = _refit_box(dataset, scaled, row_indices, columns, half_width)
        previous_indices, row_indices, columns = row_indices, box.find_rows(scaled), box.columns
        if not _MIN_CLUSTER_ROW_COUNT / 2 <= len(row_indices) <= max_row_count:
            return None
        if iteration and np.array_equal(previous_indices, row_indices):
            break
    has_converged = abs(len(row_indices) - len(previous_indices)) <= 0.05 * len(row_indices)
    return box if has_converged and len(row_indices) >= _MIN_CLUSTER_ROW_COUNT else None


def _refit_box(
    dataset: ScaledDataset,
    scaled: np.ndarray,
    row_indices: np.ndarray,
    columns: np.ndarray,
    half_width: float,
) -> Box:
    """Fit an interval around the rows in every column, and keep the selective ones."""
    values = scaled[:, row_indices[:_MAX_FITTED_ROW_COUNT]]
    median_index = values.shape[1] // 2
    medians = np.sort(values, axis=1)[:, median_index]
    deviations = np.abs(values - medians[:, None])
    radii = np.float32(half_width) * np.sort(deviations, axis=1)[:, median_index]
    radii[dataset.is_discrete] = 0
    box = Box(np.arange(len(medians)), medians - radii, medians + radii)
    masses, coverage = dataset.estimate_masses(box), (deviations <= radii[:, None]).mean(axis=1)
    is_selective = (masses < _MAX_ADDED_MASS) & (coverage >= 0.85)
    is_selective[columns] = (masses[columns] < _MAX_RETAINED_MASS) & (coverage[columns] > 0.5)
    return _drop_spurious_points(box.select_intervals(is_selective), masses[is_selective], scaled)


def _drop_spurious_points(box: Box, masses: np.ndarray, scaled: np.ndarray) -> Box:
    """Drop single-value intervals, which cannot grow, unless the value is enriched inside the others."""
    if not (is_point := box.low == box.high).any():
        return box
    violation_counts = box.count_violations(scaled)
    inside_count = np.count_nonzero(violation_counts == 0)
    excluded_counts = (~box.test_intervals(scaled, np.flatnonzero(violation_counts == 1))).sum(axis=1)
    counts_without = inside_count + excluded_counts
    expected_counts = masses * counts_without
    is_enriched = inside_count > 2 * expected_counts + 3 * np.sqrt(expected_counts)
    return box.select_intervals(~is_point | (inside_count >= 0.9 * counts_without) | is_enriched)
