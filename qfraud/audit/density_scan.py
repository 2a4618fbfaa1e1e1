"""A classical scan for local density peaks in single columns and column pairs.

Among heavy-tailed values, natural outliers outrank a small cluster in the one-class score, so the Gram
matrices of the top outliers do not contain it. This scan supplies seed rows independently of that score.
"""

from heapq import nlargest
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter
from scipy.spatial import KDTree
from scipy.special import kl_div

from qfraud.audit.box_search import grow_box
from qfraud.audit.clusters import AnomalyCluster, evaluate_box
from qfraud.audit.one_class import SEED_ROW_COUNT
from qfraud.audit.scaled_dataset import ScaledDataset
from qfraud.parallel import map_in_threads

_MAX_SEED_COUNT = 40  # Of single columns, and of pairs.
_MAX_SCANNED_CELL_COUNT = 2 * 10**8  # Rows times pairs.
_MAX_PAIR_COUNT = 2_000
_BIN_COUNT_RANGE = (24, 192)
_WINDOW_WIDTHS = (2, 4)  # In bins.
_NEIGHBORHOOD_FACTOR = 4
_MIN_LOG_LIKELIHOOD_RATIO = 8.0
_MAX_WINDOW_ROW_COUNT = 1_000
_RUN_LENGTH, _NEIGHBORHOOD_RUN_COUNT = 16, 4
_MIN_DENSITY_RATIO = 4.0


class _DensityPeak(NamedTuple):
    """Seed rows, and the columns in which they are dense. Scores compare within one kind of scan."""

    score: float
    columns: list[int]
    seed_rows: np.ndarray


def scan_for_clusters(dataset: ScaledDataset, views: list[list[int]]) -> list[AnomalyCluster]:
    """Find anomaly clusters around the strongest density peaks.

    Args:
        dataset: The scaled rows.
        views: Column indices of each view. If the pairs are too many to scan, those in a view come first.

    Returns:
        The clusters, which can overlap.
    """
    clusters, is_visited = [], np.zeros(len(dataset), bool)
    for peak in _find_density_peaks(dataset, views):
        if is_visited[peak.seed_rows].all():
            continue
        box = grow_box(dataset, peak.seed_rows, peak.columns, len(dataset))
        if box and (cluster := evaluate_box(dataset, box, peak.columns)):
            clusters.append(cluster)
            is_visited[cluster.row_indices] = True
    return clusters


def _find_density_peaks(dataset: ScaledDataset, views: list[list[int]]) -> list[_DensityPeak]:
    """Return the top peaks in column pairs, then those in single columns."""
    columns = sorted(set().union(*views))
    bin_count = int(np.clip(np.sqrt(2 * len(dataset)), *_BIN_COUNT_RANGE))
    bins = dict(
        zip(columns, map_in_threads(lambda c: _assign_bins(dataset, c, bin_count), columns), strict=True)
    )
    max_pair_count = min(_MAX_PAIR_COUNT, _MAX_SCANNED_CELL_COUNT // len(dataset) + 1)
    pairs = dict.fromkeys(pair for group in [*views, columns] for pair in combinations(sorted(group), 2))
    pair_peaks = map_in_threads(
        lambda pair: _scan_pair(dataset, list(pair), bins, bin_count), islice(pairs, max_pair_count)
    )
    column_peaks = map_in_threads(lambda column: _scan_column(dataset, column), columns)
    return [
        peak
        for peaks in (pair_peaks, column_peaks)
        for peak in nlargest(_MAX_SEED_COUNT, filter(None, peaks), key=lambda peak: peak.score)
    ]


def _assign_bins(dataset: ScaledDataset, column: int, bin_count: int) -> np.ndarray:
    """Bin a column halfway between equal frequency and equal width. Missing values get index `bin_count`."""
    grid = np.linspace(-6, 6, 2048)
    ranks = dataset.sorted_sample[column].searchsorted(grid) / dataset.sorted_sample.shape[1]
    lookup = np.minimum((ranks + np.linspace(0, 1, len(grid))) * bin_count / 2, bin_count - 1)
    positions = (dataset.scaled[column] - np.float32(grid[0])) / np.float32(grid[1] - grid[0])
    return np.append(lookup, bin_count).astype(np.uint8)[np.fmin(positions, len(grid)).astype(np.intp)]


def _scan_pair(
    dataset: ScaledDataset, columns: list[int], bins: dict[int, np.ndarray], bin_count: int
) -> _DensityPeak | None:
    """Return the window of a 2-D histogram with the most significant excess over its neighborhood."""
    first, second = (bins[column] for column in columns)
    size = bin_count + 1
    counts = np.bincount(first * np.uint16(size) + second, minlength=size**2).reshape(size, size)[:-1, :-1]
    best_score, best_window = _MIN_LOG_LIKELIHOOD_RATIO, None
    for width in _WINDOW_WIDTHS:
        observed, independent = _sum_windows(counts, width)
        outer_observed, outer_independent = _sum_windows(counts, _NEIGHBORHOOD_FACTOR * width)
        # The count under independence, times the ratio of observed to such counts around the window.
        expected = independent * (outer_observed - observed + 1) / (outer_independent - independent + 1) + 0.5
        if len(cells := np.argwhere(observed > np.maximum(2 * expected, SEED_ROW_COUNT + 0.5))):
            scores = kl_div(observed[*cells.T], expected[*cells.T])
            if scores.max() > best_score:
                start = cells[scores.argmax()] - width // 2
                best_score, best_window = scores.max(), (start, start + width)
    if best_window is None:
        return None
    start, stop = best_window
    is_inside = (first >= start[0]) & (first < stop[0]) & (second >= start[1]) & (second < stop[1])
    rows = np.flatnonzero(is_inside & (np.maximum(first, second) < bin_count))[:_MAX_WINDOW_ROW_COUNT]
    points = dataset.scaled[np.ix_(columns, rows)].T
    distances, neighbors = KDTree(points).query(points, SEED_ROW_COUNT)
    return _DensityPeak(best_score, columns, rows[neighbors[distances[:, -1].argmin()]])


def _sum_windows(counts: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the count in the square window around each cell, and its expectation under independence."""

    def sum_cells(values: np.ndarray) -> np.ndarray:
        return uniform_filter(values, width, np.float32, "constant") * width**values.ndim

    return sum_cells(counts), np.outer(sum_cells(counts.sum(axis=1)), sum_cells(counts.sum(axis=0))) / max(
        int(counts.sum()), 1
    )


def _scan_column(dataset: ScaledDataset, column: int) -> _DensityPeak | None:
    """Return the run of sorted values that is densest relative to the runs on both sides of it."""
    values = np.sort(dataset.scaled[column])
    bounds = values[: values.searchsorted(np.nan) : _RUN_LENGTH // 2]
    reach = 2 * _NEIGHBORHOOD_RUN_COUNT
    if dataset.is_discrete[column] or len(bounds) < 2 * reach:
        return None
    padded = np.pad(bounds, reach, "edge")
    widths = bounds[2:] - bounds[:-2]
    side_widths = np.minimum(bounds[:-2] - padded[: len(widths)], padded[-len(widths) :] - bounds[2:])
    # Runs of one repeated value are common in real tables, and are skipped.
    ratios = side_widths / _NEIGHBORHOOD_RUN_COUNT / np.where(widths > 0, widths, np.inf)
    if ratios[index := ratios.argmax()] >= _MIN_DENSITY_RATIO:
        rows = np.flatnonzero(
            (dataset.scaled[column] >= bounds[index]) & (dataset.scaled[column] <= bounds[index + 2])
        )
        return _DensityPeak(ratios[index], [column], rows)
    return None
