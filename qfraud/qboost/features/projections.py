"""Linear combinations of numeric columns: principal components and discriminants."""

import numba
import numpy as np

from qfraud.parallel import map_in_threads, split_range
from qfraud.qboost.features.expressions import Column, Projection
from qfraud.qboost.features.program import BLOCK_ROW_COUNT
from qfraud.qboost.features.screening import MIN_STRENGTH, DerivedFeature, ScreeningSample
from qfraud.utils.jit import compile_loop, make_array_type

_MIN_COLUMN_COUNT, _MAX_COLUMN_COUNT = 3, 64
_WEAK_COLUMN_COUNT = 12  # a column without signal of its own can cancel another's noise
_CLIPPED_FRACTION = 0.02  # of each tail
_MAX_COMPONENT_COUNT = 6
_MIN_EIGENVALUE = 1.5  # in variances of one standardized column
_MAX_CLUSTER_COUNT = 4
_FRAUDS_PER_CLUSTER = 25
_CLUSTER_ITERATION_COUNT = 8
_NEIGHBOR_FRACTION = 0.25  # of the legitimate rows
_L2_PENALTY = 30.0
_MIN_PROJECTION_STRENGTH = 2 * MIN_STRENGTH


def derive_projections(sample: ScreeningSample) -> list[DerivedFeature]:
    """Fit principal components, a linear discriminant, and a local discriminant per cluster of frauds.

    Args:
        sample: The screening sample.

    Returns:
        The projections whose out-of-fold values are associated with the label.
    """
    is_eligible = ~sample.is_category & (sample.bin_counts > 2) & (sample.directions == 0)
    informative_count = np.count_nonzero(is_eligible & sample.is_informative)
    column_count = int(np.clip(informative_count + _WEAK_COLUMN_COUNT, 0, _MAX_COLUMN_COUNT))
    columns = np.array(sample.select_strongest_columns(is_eligible, column_count), np.intp)
    values = sample.matrix[:, columns]
    low, centers, high = _compute_limits(values[sample.repeats])
    with np.errstate(invalid="ignore", over="ignore"):
        is_usable = (high - low > 1e-100) & (high - low < 1e100)
    if np.count_nonzero(is_usable) < _MIN_COLUMN_COUNT:
        return []
    columns, low, centers, high = (array[is_usable] for array in (columns, low, centers, high))
    operands = tuple(map(Column, columns.tolist()))
    standardized = np.nan_to_num(values[:, is_usable].clip(low, high) - centers)
    scales = standardized[sample.repeats].std(axis=0)
    standardized /= scales

    eigenvalues, components = np.linalg.eigh(np.cov(standardized.T))
    components = components.T[eigenvalues > _MIN_EIGENVALUE][::-1][:_MAX_COMPONENT_COUNT]
    component_values = components @ standardized.T
    features = [
        DerivedFeature(Projection(operands, low, high, centers, component / scales), values)
        for component, values, strength in zip(
            components, component_values, sample.compute_strengths(component_values), strict=True
        )
        if strength > _MIN_PROJECTION_STRENGTH
    ]

    neighborhoods = [np.arange(len(standardized)), *_find_neighborhoods(standardized, sample)]
    discriminants = np.array([_fit_discriminant(standardized, sample, rows) for rows in neighborhoods])
    limits, discriminants = np.array([low, high, centers]), discriminants / scales
    sample_values = _project_by_fold(sample.matrix, sample.fold_indices, columns, limits, discriminants)
    discriminants = discriminants[sample.compute_strengths(sample_values) > _MIN_PROJECTION_STRENGTH]
    # Rows outside the sample get their fold's coefficients too. The sample holds most frauds, so on discrete
    # columns a value that only sampled rows can take would reveal the label.
    training = sample.training
    assert training.fold_indices is not None
    all_values = _project_by_fold(training.matrix, training.fold_indices, columns, limits, discriminants)
    return features + [
        DerivedFeature(
            Projection(operands, low, high, centers, coefficients[-1]),
            values[sample.indices],
            values,
            is_model=True,
        )
        for coefficients, values in zip(discriminants, all_values, strict=True)
    ]


def _project_by_fold(
    matrix: np.ndarray,
    fold_indices: np.ndarray,
    columns: np.ndarray,
    limits: np.ndarray,
    discriminants: np.ndarray,
) -> np.ndarray:
    """Apply to each row the coefficients that exclude its fold; return one row of values per discriminant."""
    values, folds = np.empty((len(discriminants), len(matrix))), fold_indices.astype(np.uint8)

    def project_block(rows: slice) -> None:
        centered = np.empty(len(columns))
        _project_rows(matrix, rows.start, rows.stop, folds, columns, limits, discriminants, centered, values)

    map_in_threads(project_block, split_range(len(matrix), BLOCK_ROW_COUNT))
    return values


@compile_loop(
    make_array_type("float64", 2, "A"),
    numba.int64,
    numba.int64,
    make_array_type("uint8", 1),
    make_array_type("int64", 1),
    make_array_type("float64", 2),
    make_array_type("float64", 3),
    make_array_type("float64", 1, writable=True),
    make_array_type("float64", 2, writable=True),
    fast=True,
)
def _project_rows(
    matrix: np.ndarray,
    start: int,
    stop: int,
    folds: np.ndarray,
    columns: np.ndarray,
    limits: np.ndarray,
    discriminants: np.ndarray,
    centered: np.ndarray,
    values: np.ndarray,
) -> None:
    """Write rows `start:stop` of `values`. `limits` holds each column's low, high and center."""
    for row in range(start, stop):
        for term in range(columns.shape[0]):
            value, low, high = (
                matrix[np.uint64(row), np.uint64(columns[term])],
                limits[0, term],
                limits[1, term],
            )
            clipped = low if value < low else high if value > high else value
            centered[term] = clipped - limits[2, term] if value == value else 0.0
        for index in range(values.shape[0]):
            total = 0.0
            for term in range(columns.shape[0]):
                total += discriminants[index, folds[row], term] * centered[term]
            values[index, row] = total


def _compute_limits(values: np.ndarray) -> np.ndarray:
    """Compute each column's lower clipping limit, median and upper limit over its finite values."""
    sorted_values = np.sort(np.where(np.isfinite(values), values, np.nan).T)
    last_indices = np.maximum(np.count_nonzero(~np.isnan(sorted_values), axis=1) - 1, 0)
    positions = np.rint(last_indices[:, None] * [_CLIPPED_FRACTION, 0.5, 1 - _CLIPPED_FRACTION]).astype(
        np.intp
    )
    return np.take_along_axis(sorted_values, positions, axis=1).T


def _find_neighborhoods(standardized: np.ndarray, sample: ScreeningSample) -> list[np.ndarray]:
    """Cluster the frauds by k-means, and list each cluster's rows with the nearest legitimate rows."""
    fraud_rows, legitimate_rows = np.flatnonzero(sample.is_fraud), np.flatnonzero(~sample.is_fraud)
    cluster_count = min(_MAX_CLUSTER_COUNT, len(fraud_rows) // _FRAUDS_PER_CLUSTER)
    if not cluster_count:
        return []
    frauds, legitimate = standardized[fraud_rows], standardized[legitimate_rows]
    centroids = sample.generator.choice(frauds, cluster_count, replace=False)
    for _ in range(_CLUSTER_ITERATION_COUNT):
        nearest = ((centroids**2).sum(axis=1) - 2 * frauds @ centroids.T).argmin(axis=1)
        is_member = nearest == np.arange(cluster_count)[:, None]
        centroids = is_member @ frauds / np.maximum(is_member.sum(axis=1, keepdims=True), 1)
    distances = (legitimate**2).sum(axis=1) - 2 * centroids @ legitimate.T
    neighbors = np.argsort(distances, axis=1)[:, : 1 + int(_NEIGHBOR_FRACTION * len(legitimate))]
    return [
        np.concatenate([fraud_rows[members], legitimate_rows[nearest_rows]])
        for members, nearest_rows in zip(is_member, neighbors, strict=True)
        if members.any()
    ]


def _fit_discriminant(standardized: np.ndarray, sample: ScreeningSample, rows: np.ndarray) -> np.ndarray:
    """Fit ridge regression to the labels of `rows`; return coefficients without each fold, then with all."""
    design, fold_indices = (
        np.column_stack([standardized[rows], sample.is_fraud[rows]]),
        sample.fold_indices[rows],
    )
    design -= design.mean(axis=0)
    fold_designs = [design[fold_indices == fold] for fold in range(sample.fold_count)]
    fold_grams = np.array([fold_design.T @ fold_design for fold_design in fold_designs])
    total = fold_grams.sum(axis=0, keepdims=True)
    grams = np.concatenate([total - fold_grams, total])
    penalty = _L2_PENALTY * np.eye(standardized.shape[1])
    return np.linalg.solve(grams[:, :-1, :-1] + penalty, grams[:, :-1, -1:])[:, :, 0]
