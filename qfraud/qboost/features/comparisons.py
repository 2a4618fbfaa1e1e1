"""Numbers relative to a reference: another column, or the median of the row's category.

A comparison is a diagonal in a pair table, which axis-aligned splits approximate poorly.
"""

import numpy as np

from qfraud.core.samples import EncodedSamples
from qfraud.qboost.features.expressions import Column, Comparison, Lookup
from qfraud.qboost.features.program import Program
from qfraud.qboost.features.screening import MIN_STRENGTH, DerivedFeature, ScreeningSample, select_top_indices

_MAX_COMPARISON_COUNT = 24
_MAX_COMPARED_COLUMN_COUNT = 256
_MAX_CANDIDATE_PAIR_COUNT = 256
_MIN_CORRELATION = 0.5
_OPERAND_STRENGTH_FACTOR = 0.75  # a comparison must be about as strong as its operands

_MAX_DEVIATION_COUNT = 8
_MAX_DEVIATION_COLUMN_COUNT = 16  # of each type
_MIN_DEVIATION_CATEGORY_COUNT = 8
_MIN_EXPLAINED_VARIANCE = 0.2
_VARIANCE_ROW_COUNT = 20_000
_MIN_POSITIVE_FRACTION = 0.8  # of a column that is divided by its median


def derive_comparisons(sample: ScreeningSample) -> list[DerivedFeature]:
    """Select ratios and differences of correlated columns.

    Args:
        sample: The screening sample.

    Returns:
        For each selected pair, the stronger of its ratio and its difference.
    """
    is_eligible = sample.is_continuous & (sample.directions == 0)
    columns = np.array(sample.select_strongest_columns(is_eligible, _MAX_COMPARED_COLUMN_COUNT), np.intp)
    pairs = columns[_find_correlated_pairs(sample.bins[columns][:, ~sample.is_fraud])]
    candidates = [
        Comparison(Column(left), Column(right), is_ratio)
        for left, right in pairs.tolist()
        for is_ratio in (True, False)
    ]
    values = Program(candidates).evaluate(sample.matrix)
    strengths = sample.compute_strengths(values).reshape(-1, 2)
    excess = strengths.max(axis=1) - _OPERAND_STRENGTH_FACTOR * sample.strengths[pairs].max(axis=1)
    selected = [
        2 * pair + strengths[pair].argmax()
        for pair in select_top_indices(excess, _MAX_COMPARISON_COUNT, MIN_STRENGTH)
    ]
    return [DerivedFeature(candidates[index], values[index]) for index in selected]


def derive_deviations(sample: ScreeningSample) -> list[DerivedFeature]:
    """Select deviations of a number from the median of its category's legitimate rows.

    Args:
        sample: The screening sample.

    Returns:
        The deviations that are stronger, out of fold, than the number itself.
    """
    features = []
    for category, number in _find_dependent_columns(sample):
        expression, values = _fit_deviation(sample.training, category, number)
        sample_values, direction = values[sample.indices], int(sample.directions[number])
        if sample.compute_strengths([sample_values])[0] > sample.strengths[number] + MIN_STRENGTH:
            features.append(DerivedFeature(expression, sample_values, values, direction=direction))
    return features


def _find_correlated_pairs(bins: np.ndarray) -> np.ndarray:
    """Find the pairs of highest absolute correlation. Bins approximate ranks, which resist outliers."""
    centered = bins - bins.mean(axis=1, keepdims=True)
    centered /= np.maximum(np.linalg.norm(centered, axis=1, keepdims=True), 1e-9)
    pairs = np.column_stack(np.triu_indices(len(bins), 1))
    correlation = np.abs(centered @ centered.T)[pairs[:, 0], pairs[:, 1]].round(9)
    return pairs[select_top_indices(correlation, _MAX_CANDIDATE_PAIR_COUNT, _MIN_CORRELATION)]


def _find_dependent_columns(sample: ScreeningSample) -> list[tuple[int, int]]:
    """Find the (category, number) pairs in which the category explains most of the number's rank variance."""
    has_many_categories = sample.is_category & (sample.bin_counts > _MIN_DEVIATION_CATEGORY_COUNT)
    categories = sample.select_strongest_columns(has_many_categories, _MAX_DEVIATION_COLUMN_COUNT)
    numbers = sample.select_strongest_columns(sample.is_continuous, _MAX_DEVIATION_COLUMN_COUNT)
    if not (categories and numbers):
        return []
    matrix = sample.training.matrix[:: 1 + len(sample.training) // _VARIANCE_ROW_COUNT]
    ranks = Program([sample.column_axes[number] for number in numbers]).evaluate(matrix)
    ranks -= ranks.mean(axis=1, keepdims=True)
    ranks /= ranks.std(axis=1, keepdims=True) + 1e-9
    explained = np.empty((len(categories), len(numbers)))
    for index, category in enumerate(categories):
        groups = np.fmax(matrix[:, category] + 1, 0).astype(np.intp)
        counts = np.bincount(groups)
        between = np.array([np.bincount(groups, row) for row in ranks]) ** 2 @ (1 / np.maximum(counts, 1))
        group_count = int(np.count_nonzero(counts))
        explained[index] = (between - group_count) / max(len(matrix) - group_count, 1)  # adjusted R²
    selected = select_top_indices(explained.ravel(), _MAX_DEVIATION_COUNT, _MIN_EXPLAINED_VARIANCE)
    return [(categories[index // len(numbers)], numbers[index % len(numbers)]) for index in selected]


def _fit_deviation(samples: EncodedSamples, category: int, number: int) -> tuple[Comparison, np.ndarray]:
    """Fit one deviation, and compute its out-of-fold values. It increases with the number."""
    assert samples.fold_indices is not None
    values = np.ascontiguousarray(samples.matrix[:, number])
    groups = np.fmax(samples.matrix[:, category] + 1, 0).astype(np.intp)
    is_ratio = bool(not (values < 0).any() and (values == 0).mean() < 1 - _MIN_POSITIVE_FRACTION)
    # Group 0 holds missing and unseen categories, which have no median.
    rows = np.flatnonzero(
        ~samples.is_fraud & np.isfinite(values) & (groups > 0) & ((values > 0) | (not is_ratio))
    )
    rows = rows[np.argsort(values[rows])]
    rows = rows[np.argsort(groups[rows].astype(np.min_scalar_type(groups.max())), kind="stable")]
    sorted_groups, sorted_values, sorted_folds = groups[rows], values[rows], samples.fold_indices[rows]

    def compute_medians(is_included: np.ndarray | slice) -> np.ndarray:
        counts = np.bincount(sorted_groups[is_included], minlength=groups.max() + 1)
        starts, included = counts.cumsum() - counts, np.append(sorted_values[is_included], np.nan)
        return np.where(
            counts > 0, included[starts + (counts - 1) // 2] / 2 + included[starts + counts // 2] / 2, np.nan
        )

    fold_medians = np.array(
        [compute_medians(sorted_folds != fold) for fold in range(samples.fold_indices.max() + 1)]
    )
    references, medians = fold_medians[samples.fold_indices, groups], compute_medians(slice(None))
    known_groups = np.flatnonzero(~np.isnan(medians))
    lookup = Lookup((Column(category),), known_groups[:, None] - 1, medians[known_groups], np.nan, "median")
    with np.errstate(over="ignore"):
        return Comparison(
            Column(number), lookup, is_ratio
        ), values / references if is_ratio else values - references
