"""Reasons for a score: each feature's Shapley value, relative to a legitimate reference row.

Only the model's margins are used, so one method serves every model. Ablating one feature at a time
would attribute nothing to redundant features; Shapley values divide the attribution between them.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from qfraud.core.encoding import Encoder
from qfraud.data import Dataset
from qfraud.evaluation.drift import compute_weighted_quantiles
from qfraud.evaluation.metrics import group_indices_by_value
from qfraud.parallel import split_range
from qfraud.utils.frames import is_missing
from qfraud.utils.stored import Stored

type MarginFunction = Callable[[np.ndarray], np.ndarray]

BLOCK_CELLS = 1_000_000
_MAX_PERMUTATION_COUNT = 4
_MARGIN_BUDGET_PER_ROW = 512
_MIN_RELATIVE_ATTRIBUTION = 0.1
_MAX_UNGROUPED_FEATURE_COUNT, _TOP_FEATURE_COUNT = 96, 24
_MAX_RELATIVE_REST = 0.5
_USUAL_SAMPLE_SIZE = 20_000
_MIN_CATEGORY_ROW_COUNT = 5
_MIN_EXPLAINED_VARIANCE = 0.25


@dataclass(frozen=True)
class UsualValues(Stored):
    """The usual values of a numeric feature that depends strongly on a categorical one.

    Attributes:
        category_column: The categorical feature.
        medians: The numeric feature's median among legitimate rows, for each frequent category.
    """

    category_column: str
    medians: dict[str, float]


def fit_usual_values(encoder: Encoder, dataset: Dataset, seed: int) -> dict[str, UsualValues]:
    """Find the numeric features that a categorical feature largely determines, such as a product's price.

    Args:
        encoder: The model's encoder.
        dataset: The training rows.
        seed: Seeds the sample of legitimate rows.

    Returns:
        The usual values of each such feature.
    """
    is_category = encoder.is_category
    if not is_category.any():
        return {}
    indices = np.random.default_rng(seed).permutation(np.flatnonzero(~dataset.is_fraud))[:_USUAL_SAMPLE_SIZE]
    matrix = encoder.transform(dataset.features[np.sort(indices)])
    category_indices = np.flatnonzero(is_category)
    codes = np.nan_to_num(matrix[:, category_indices].T + 1).astype(np.intp)  # 0 is missing
    result = {}
    for index in np.flatnonzero(~is_category):
        is_finite = np.isfinite(matrix[:, index])
        values, finite_codes = matrix[is_finite, index], codes if is_finite.all() else codes[:, is_finite]
        if len(values) < _MIN_CATEGORY_ROW_COUNT:
            continue
        is_high = (values > np.median(values)).astype(float)
        explained = [_compute_explained_variance(is_high, row) for row in finite_codes]
        if explained[best := int(np.argmax(explained))] >= _MIN_EXPLAINED_VARIANCE:
            categories = encoder.categories[category_indices[best]] or []
            medians = {
                categories[int(code) - 1]: float(np.median(values[rows]))
                for code, rows in group_indices_by_value(finite_codes[best]).items()
                if code and len(rows) >= _MIN_CATEGORY_ROW_COUNT
            }
            result[encoder.names[index]] = UsualValues(encoder.names[category_indices[best]], medians)
    return result


def compute_reference_row(matrix: np.ndarray, weight: np.ndarray, is_category: np.ndarray) -> np.ndarray:
    """Compute the reference row from which attributions are measured.

    Args:
        matrix: Encoded rows.
        weight: Sample weights; 0 excludes a row.
        is_category: Whether each column holds category codes.

    Returns:
        Each column's weighted median or mode; NaN where at least half of the weight is missing.
    """
    reference_row = np.full(matrix.shape[1], np.nan)
    for index, values in enumerate(matrix.T):
        is_present = ~np.isnan(values)
        if 2 * weight[is_present].sum() <= weight.sum():
            continue
        if is_category[index]:
            reference_row[index] = np.bincount(
                values[is_present].astype(np.intp), weight[is_present]
            ).argmax()
        else:
            reference_row[index] = compute_weighted_quantiles(values, weight, (0.5,))[0]
    return reference_row


def compute_shapley_values(
    compute_margin: MarginFunction,
    matrix: np.ndarray,
    reference_row: np.ndarray,
    importances: np.ndarray | None = None,
) -> np.ndarray:
    """Estimate Shapley values from a few fixed permutations of the features and their reverses.

    The result is exact if features interact in pairs at most. It does not depend on the other rows.

    Args:
        compute_margin: Maps encoded rows to margins.
        matrix: The encoded rows to explain.
        reference_row: The encoded row that supplies the values of absent features.
        importances: Each feature's global importance. With these and more than 96 features, all but the 24
            most important change together and get no attribution, except in rows where they matter.

    Returns:
        An array shaped like `matrix`. Without `importances`, each row sums to its margin minus the reference
        row's margin.
    """
    feature_count = len(reference_row)
    if importances is None or feature_count <= _MAX_UNGROUPED_FEATURE_COUNT:
        permutation_count = np.clip(_MARGIN_BUDGET_PER_ROW // (2 * feature_count), 1, _MAX_PERMUTATION_COUNT)
        return _attribute_to_groups(
            compute_margin, matrix, reference_row, np.arange(feature_count), permutation_count
        )
    top_indices = np.argsort(-importances, kind="stable")[:_TOP_FEATURE_COUNT]
    groups = np.full(feature_count, _TOP_FEATURE_COUNT)
    groups[top_indices] = np.arange(_TOP_FEATURE_COUNT)
    group_values = _attribute_to_groups(compute_margin, matrix, reference_row, groups, 1)
    values = np.zeros(matrix.shape)
    values[:, top_indices] = group_values[:, :-1]
    rest_matters = group_values[:, -1] > _MAX_RELATIVE_REST * values.max(axis=1)
    values[rest_matters] = compute_shapley_values(compute_margin, matrix[rest_matters], reference_row)
    return values


def select_top_columns(shapley_values: np.ndarray, max_count: int) -> list[list[int]]:
    """Select the columns that raise each row's score most.

    Args:
        shapley_values: The attribution of each row and column.
        max_count: The maximum number of columns per row.

    Returns:
        For each row, column indices by decreasing attribution, omitting those below a tenth of the largest.
    """
    order = np.argsort(-shapley_values, axis=1, kind="stable")[:, :max_count]
    largest = np.take_along_axis(shapley_values, order, axis=1)
    is_selected = largest > np.maximum(_MIN_RELATIVE_ATTRIBUTION * largest[:, :1], 1e-9)
    return [indices[mask].tolist() for indices, mask in zip(order, is_selected, strict=True)]


def format_value(value: object) -> str:
    """Format a feature value for a reason.

    Args:
        value: A number, a category or a missing value.

    Returns:
        Six significant digits for a float below 1,000; larger amounts and all codes in full.
    """
    if is_missing(value):
        return "missing"
    if isinstance(value, float):
        return f"{value:.6g}" if abs(value) < 1000 else f"{round(value, 2):.15g}"
    return str(value)


def format_reasons(reasons: Iterable[tuple[str, str]]) -> str | None:
    """Join a row's reasons for an output file.

    Args:
        reasons: Pairs of a column name and the description of its value.

    Returns:
        Text such as "amount = 9450; channel = web", or None if there are no reasons.
    """
    return "; ".join(f"{name} = {value}" for name, value in reasons) or None


def _compute_explained_variance(values: np.ndarray, codes: np.ndarray) -> float:
    """Compute the adjusted R-squared of predicting `values` by the mean of their category."""
    counts = np.bincount(codes)
    residual_degrees = len(values) - np.count_nonzero(counts)
    if not residual_degrees or not (variance := values.var(ddof=1)):
        return 0.0
    residual_squares = values @ values - (np.bincount(codes, values) ** 2 / np.maximum(counts, 1)).sum()
    return float(1 - residual_squares / residual_degrees / variance)


def _attribute_to_groups(
    compute_margin: MarginFunction,
    matrix: np.ndarray,
    reference_row: np.ndarray,
    groups: np.ndarray,
    permutation_count: int,
) -> np.ndarray:
    """Estimate the Shapley value of each group of features; `groups` numbers each feature's group."""
    group_count, rng = groups.max() + 1, np.random.default_rng(0)
    permutations = [rng.permutation(group_count) for _ in range(permutation_count)]
    permutations += [group_count - 1 - ranks for ranks in permutations]
    totals = np.zeros((len(matrix), group_count))
    for block in split_range(len(matrix), max(1, BLOCK_CELLS // (group_count * len(groups)))):
        for ranks in permutations:
            margins = _compute_path_margins(compute_margin, matrix[block], reference_row, ranks[groups])
            totals[block] += np.diff(margins)[:, ranks]
    return totals / len(permutations)


def _compute_path_margins(
    compute_margin: MarginFunction, matrix: np.ndarray, reference_row: np.ndarray, ranks: np.ndarray
) -> np.ndarray:
    """Compute the margins after 0, 1, ... steps; feature j takes the row's value in step `ranks[j] + 1`."""
    row_indices, features = np.nonzero(
        (matrix != reference_row) & ~(np.isnan(matrix) & np.isnan(reference_row))
    )
    is_new_point = np.zeros((len(matrix), ranks.max() + 2), dtype=bool)
    is_new_point[:, 0] = is_new_point[row_indices, ranks[features] + 1] = True
    row_indices, steps = np.nonzero(is_new_point)
    margins = [
        compute_margin(np.where(steps[block, None] > ranks, matrix[row_indices[block]], reference_row))
        for block in split_range(len(row_indices), max(1, BLOCK_CELLS // len(reference_row)))
    ]
    return np.concatenate(margins)[np.cumsum(is_new_point) - 1].reshape(is_new_point.shape)
