"""Out-of-fold fraud rates and counts of high-cardinality columns, and of their combinations."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from qfraud.core.samples import EncodedSamples
from qfraud.preprocessing.target_encoding import encode_groups
from qfraud.qboost.features.expressions import MAX_LOOKUP_OPERANDS, Binned, Column, Expression, Lookup
from qfraud.qboost.features.program import Program, pack_keys
from qfraud.qboost.features.screening import MIN_STRENGTH, DerivedFeature, ScreeningSample, select_top_indices

_PRIOR_FRAUD_COUNT = 0.5
_MIN_RATE_CATEGORY_COUNT = 16  # fewer categories each get their own interval in a boosting step
_MAX_CROSSED_CATEGORY_COLUMNS = 12
_MAX_CROSSED_NUMBER_COLUMNS = 4
_MAX_COMBINATION_COUNT = 24
_EXTENDED_PAIR_COUNT = 6  # the best pairs are also tried with each third operand
_MIN_SCORE = 14.0  # chi-square with one degree of freedom
_MIN_RATE_Z_SCORE = 3.0
_MIN_COUNT_STRENGTH = 2 * MIN_STRENGTH
_MAX_KEY_COUNT = 50_000  # per combination; rarer keys count as unseen, which bounds the model's size
_SELECTION_ROW_COUNT = 40_000
_SCORED_ROW_COUNT = 4_000  # per class


@dataclass(frozen=True)
class _GroupStatistics:
    """The target encoding of rows grouped by the values of `operands`."""

    operands: tuple[Expression, ...]
    keys: np.ndarray
    log_lifts: np.ndarray
    counts: np.ndarray
    row_log_lifts: np.ndarray
    row_counts: np.ndarray

    def build_features(self, sample: ScreeningSample) -> list[DerivedFeature]:
        """Return the fraud rate feature and the count feature."""
        # Within a group, the out-of-fold rate falls as the row's own fold has more frauds. A model could
        # exploit that leak only by decreasing in the rate, so the rate has an increasing constraint.
        return [
            DerivedFeature(
                Lookup(self.operands, self.keys, values, 0.0, name),
                row_values[sample.indices],
                row_values,
                direction=direction,
            )
            for name, values, row_values, direction in (
                ("fraud rate", self.log_lifts, self.row_log_lifts, 1),
                ("count", self.counts, self.row_counts, 0),
            )
        ]


class _Grouper:
    """Computes the statistics of any combination of `operands` on fixed rows."""

    def __init__(self, samples: EncodedSamples, operands: list[Expression]) -> None:
        self.samples, self._operands = samples, operands
        self._codes = np.fmax(Program(operands).evaluate(samples.matrix), -1).astype(np.int32)

    def compute_statistics(self, operand_indices: tuple[int, ...]) -> _GroupStatistics:
        """Group the rows by some of the operands."""
        samples, codes = self.samples, self._codes[list(operand_indices)]
        _, groups, sizes = np.unique(pack_keys(codes.T), return_inverse=True, return_counts=True)
        is_kept = np.ones(len(sizes), bool)
        if len(codes) > 1 and len(sizes) > _MAX_KEY_COUNT:
            is_kept = sizes > np.partition(sizes, -_MAX_KEY_COUNT)[-_MAX_KEY_COUNT]
        encoding = encode_groups(groups, samples, _PRIOR_FRAUD_COUNT)
        representatives = np.empty(len(sizes), np.intp)
        representatives[groups] = np.arange(len(groups))
        return _GroupStatistics(
            tuple(self._operands[index] for index in operand_indices),
            codes.T[representatives[is_kept]],
            encoding.log_lifts[is_kept],
            encoding.counts[is_kept],
            (encoding.out_of_fold_log_lifts * is_kept[groups]).astype(np.float32),
            (encoding.out_of_fold_counts * is_kept[groups]).astype(np.float32),
        )


def derive_category_statistics(sample: ScreeningSample) -> list[DerivedFeature]:
    """Select the fraud rates and counts of single columns.

    Args:
        sample: The screening sample.

    Returns:
        The statistics whose out-of-fold values are associated with the label.
    """
    features = []
    for column in np.flatnonzero(
        sample.is_category & (sample.bin_counts > _MIN_RATE_CATEGORY_COUNT)
    ).tolist():
        rate, count = (
            _Grouper(sample.training, [Column(column)]).compute_statistics((0,)).build_features(sample)
        )
        residuals = (rate.sample_values - rate.sample_values.mean()) * (
            sample.is_fraud - sample.is_fraud.mean()
        )
        if residuals.sum() > _MIN_RATE_Z_SCORE * np.linalg.norm(residuals):
            features.append(rate)
        # The column's own axis separates its most frequent categories, so only a long tail needs a count.
        if (
            sample.is_high_cardinality[column]
            and sample.compute_strengths([count.sample_values])[0] > _MIN_COUNT_STRENGTH
        ):
            features.append(count)
    return features


def derive_combination_statistics(sample: ScreeningSample) -> list[DerivedFeature]:
    """Select combinations of a high-cardinality column with one or two other columns.

    Selection is stepwise: a combination is added if its out-of-fold statistics improve a linear model that
    has those of the single columns and of the combinations selected before it.

    Args:
        sample: The screening sample.

    Returns:
        The fraud rate and the count of each selected combination.
    """
    is_high_cardinality = sample.is_high_cardinality
    if not is_high_cardinality.any():
        return []
    columns = sample.select_strongest_columns(is_high_cardinality, _MAX_CROSSED_CATEGORY_COLUMNS)
    high_cardinality_count = len(columns)
    columns += sample.select_strongest_columns(
        sample.is_category & ~is_high_cardinality, _MAX_CROSSED_CATEGORY_COLUMNS - len(columns)
    )
    numbers = sample.select_strongest_columns(
        sample.is_continuous & (sample.directions == 0), _MAX_CROSSED_NUMBER_COLUMNS
    )
    operands = [
        *map(Column, columns),
        *(_reduce_to_quartiles(sample.column_axes[number]) for number in numbers),
    ]

    grouper = _Grouper(_subsample_rows(sample.training, sample.generator), operands)
    selector = _StepwiseSelector(grouper, len(operands), sample.generator)
    pairs: list[tuple[int, ...]] = [
        pair for pair in combinations(range(len(operands)), 2) if pair[0] < high_cardinality_count
    ]
    selected = selector.select_combinations(pairs)
    extended = {
        tuple(sorted({*pair, third}))
        for pair in selected[:_EXTENDED_PAIR_COUNT]
        for third in range(len(operands))
    }
    triples = sorted(indices for indices in extended if len(indices) == MAX_LOOKUP_OPERANDS)
    selected = selector.select_combinations(pairs + triples)

    if grouper.samples is sample.training:
        statistics = [selector.statistics[indices] for indices in selected]
    else:
        statistics = list(map(_Grouper(sample.training, operands).compute_statistics, selected))
    return [feature for entry in statistics for feature in entry.build_features(sample)]


class _StepwiseSelector:
    """Forward selection by the score test of a least-squares fit to the label."""

    def __init__(self, grouper: _Grouper, operand_count: int, generator: np.random.Generator) -> None:
        self._grouper, self._singles = grouper, [(index,) for index in range(operand_count)]
        self._rows = _draw_class_rows(grouper.samples.is_fraud, _SCORED_ROW_COUNT, generator)
        self.statistics: dict[tuple[int, ...], _GroupStatistics] = {}

    def select_combinations(self, candidates: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
        """Return candidates in the order of their selection."""
        regressors = []
        for indices in self._singles + candidates:
            if indices not in self.statistics:
                self.statistics[indices] = self._grouper.compute_statistics(indices)
            entry = self.statistics[indices]
            regressors += [entry.row_log_lifts[self._rows], np.log1p(entry.row_counts[self._rows])]
        design = np.array([*regressors, self._grouper.samples.is_fraud[self._rows]], np.float64)
        covariance = np.cov(design)
        ridge = 1e-3 * covariance.diagonal() + 1e-12

        def partial_out(index: int) -> None:
            covariance[:] -= np.outer(covariance[index], covariance[index]) / (
                covariance[index, index] + 1e-3 * ridge[index]
            )

        base_count = 2 * len(self._singles)
        for index in range(base_count):
            partial_out(index)
        selected: dict[tuple[int, ...], None] = {}
        while candidates and len(selected) < _MAX_COMBINATION_COUNT:
            association = covariance[-1, base_count:-1].copy()
            association[::2] = association[::2].clip(0)  # a fraud rate counts only with a positive sign
            scores = (
                len(self._rows)
                * association**2
                / (covariance.diagonal() + ridge)[base_count:-1]
                / covariance[-1, -1]
            )
            if not (best := select_top_indices(scores, 1, _MIN_SCORE)):
                break
            partial_out(base_count + best[0])
            selected[candidates[best[0] // 2]] = None
        return list(selected)


def _reduce_to_quartiles(axis: Binned) -> Binned:
    """Keep three of an axis' edges."""
    return Binned(axis.operand, axis.edges[np.arange(1, 4) * len(axis.edges) // 4], 0, False)


def _subsample_rows(samples: EncodedSamples, generator: np.random.Generator) -> EncodedSamples:
    """Bound the cost of selection on a long table."""
    if len(samples) <= _SELECTION_ROW_COUNT:
        return samples
    return samples.take(_draw_class_rows(samples.is_fraud, _SELECTION_ROW_COUNT * 3 // 4, generator))


def _draw_class_rows(is_fraud: np.ndarray, max_count: int, generator: np.random.Generator) -> np.ndarray:
    """Draw the indices of about `max_count` rows of each class; a smaller class is included entirely."""
    probabilities = max_count / np.maximum(np.bincount(is_fraud, minlength=2), 1)
    return np.flatnonzero(generator.random(len(is_fraud)) < probabilities[is_fraud.view(np.uint8)])
