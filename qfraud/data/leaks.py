"""Detection of target leakage through a single column."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from qfraud.data.dataset import Dataset
from qfraud.data.entities import encode_groups, is_named_as_owner
from qfraud.data.parsing.kinds import LOW_CARDINALITY
from qfraud.errors import InputError
from qfraud.utils.progress import logger

# Errors of a single-column rule, as a fraction of the minority class size.
_CERTAIN_ERROR_RATE, _SUSPECT_ERROR_RATE = 0.02, 0.10
# With fewer minority rows, a strong legitimate feature can separate the classes by chance.
_MIN_MINORITY_COUNT = 20
_MAX_LOG_P_VALUE = math.log(1e-6)
# The most distinct values that can be codes: if they are integers, and otherwise.
_MAX_CODE_COUNT, _MAX_LEVEL_COUNT = 1_000, 2 * LOW_CARDINALITY
_SCREENING_SIZE = 300
# A column is also suspect if values that the majority class lacks mark this fraction of the minority class.
_MIN_MARKED_FRACTION = 0.25
# A rule is charged one value's rows for each edge of an interval, so that short intervals cannot fit noise.
_INTERVAL_COST = 2
# A column is an attribute of an entity if it has at most this many values per entity.
_MAX_VALUES_PER_ENTITY = 1.05


@dataclass(frozen=True)
class Leak:
    """A column from which a single rule predicts the label.

    Attributes:
        column: Source column.
        feature: The feature computed from it; usually the column itself.
        error_count: Rows that the rule misclassifies.
        row_count: Distinct labeled rows.
        is_certain: Whether the rule is almost error-free on enough minority rows.
        marked_count: Minority rows that the rule identifies; set only if it misses many others.
    """

    column: str
    feature: str
    error_count: int
    row_count: int
    is_certain: bool
    marked_count: int | None = None

    @property
    def evidence(self) -> str:
        """The rule's result, as the predicate of a sentence about the column."""
        if self.marked_count is not None:
            return (
                f"has values in {self.marked_count:,} rows of the minority class that the other class lacks"
            )
        return f"alone gives the label of {self.row_count - self.error_count:,} of {self.row_count:,} rows"


def find_leaks(dataset: Dataset) -> list[Leak]:
    """Find features on which intervals or a set of values separate the classes far beyond chance.

    Args:
        dataset: Labeled rows.

    Returns:
        The suspected leaks, in column order.
    """
    indices = np.flatnonzero(dataset.is_labeled & (dataset.duplicate_of == np.arange(len(dataset))))
    is_minority = dataset.is_fraud[indices]
    if is_minority.sum() > len(indices) / 2:
        is_minority = ~is_minority
    if is_minority.sum() < 2:
        return []
    minority_indices, majority_indices = indices[is_minority], indices[~is_minority]
    minority_weight = dataset.weight[minority_indices].mean() or np.inf
    majority_weight = max(1.0, dataset.weight[majority_indices].mean() / minority_weight)
    # The majority class is subsampled at least as sparsely, so that a rule's error rate does not increase.
    step = max(1, len(minority_indices) // _SCREENING_SIZE)
    majority_step = max(step, len(majority_indices) * step // (4 * len(minority_indices)))
    features, leaks = dataset.features, []
    minority_sample, majority_sample = (
        features[minority_indices[::step]],
        features[majority_indices[::majority_step]],
    )
    for column, *samples in zip(features, minority_sample, majority_sample, strict=True):
        if not _ContingencyTable(*samples).passes_screening():
            continue
        values = column.alias("").gather(indices)
        table = _ContingencyTable.from_rows(values, is_minority)
        if not (result := _test_column(table, majority_weight, features.width)):
            continue
        # A rule that memorizes a few customers or bursts is no leak, so it must also hold between them.
        entity_tables = (
            _ContingencyTable.from_rows(values.gather(rows), is_minority[rows])
            for rows in _iter_entity_samples(dataset, indices, values, is_minority)
        )
        if table.is_majority_constant or all(
            _test_column(other, 1.0, features.width) for other in entity_tables
        ):
            source_name = dataset.schema.date_differences.get(column.name, column.name)
            leaks.append(Leak(source_name, column.name, result[0], len(indices), *result[1:]))
    return leaks


def exclude_leaks(dataset: Dataset, keep: Collection[str]) -> Dataset:
    """Reject certain leaks and exclude suspected ones from the features.

    Args:
        dataset: Labeled rows. Its schema is updated in place.
        keep: Columns exempt from the check.

    Returns:
        `dataset` without the suspected leaks.

    Raises:
        InputError: A column is a certain leak, or every feature is a suspected one.
    """
    leaks = [leak for leak in find_leaks(dataset) if leak.column not in keep]
    is_every_feature = len(leaks) == dataset.features.width
    if rejected := [leak for leak in leaks if leak.is_certain or is_every_feature]:
        name = rejected[0].column
        raise InputError(
            f"Column {'; column '.join(f'{leak.column!r} {leak.evidence}' for leak in rejected)}. Such a "
            "column is usually filled in after the outcome is known, and a model fitted on it fails on new "
            f"rows. Exclude it with `drop={name!r}` or, if it is known before the outcome, set "
            f"`keep={name!r}`."
        )
    dataset.schema.leaks = [leak.column for leak in leaks]
    for leak in leaks:
        logger.warning(
            f"Excluded column {leak.column!r} as a suspected leak: it {leak.evidence}. If it is known before "
            f"the outcome, set `keep={leak.column!r}`."
        )
    return dataset.exclude_features({leak.feature: f"suspected leak: it {leak.evidence}" for leak in leaks})


def _iter_entity_samples(
    dataset: Dataset, indices: np.ndarray, values: pl.Series, is_minority: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield one row per entity and class, for each id, group or run of rows in which `values` is constant."""
    value_codes = values.rank("dense").fill_null(0).to_numpy().astype(np.int64)
    groupings = [values.rle_id().to_numpy().astype(np.int64)]
    owners = (column for column in dataset.features if is_named_as_owner(column.name))
    groupings += [
        encode_groups(column)[indices] for column in (*dataset.ids, *owners) if not column.dtype.is_nested()
    ]
    if dataset.group is not None:
        groupings.append(dataset.group[indices])
    for entities in groupings:
        entity_count = np.count_nonzero(np.bincount(entities))
        if _MIN_MINORITY_COUNT <= entity_count <= len(entities) / 2:
            pair_count = len(np.unique(entities * (value_codes.max() + 1) + value_codes))
            if pair_count <= _MAX_VALUES_PER_ENTITY * entity_count:
                yield np.unique(2 * entities + is_minority, return_index=True)[1]


class _ContingencyTable:
    """Row counts by class in sorted value cells, with the missing value last.

    Each minority value and the majority's median has a cell, and so has each gap between those values.
    """

    def __init__(self, minority_column: pl.Series, majority_column: pl.Series) -> None:
        self.is_text = minority_column.dtype == pl.String
        minority, majority = _sort_values(minority_column), _sort_values(majority_column)
        median = majority[len(majority) // 2]
        values = np.unique(np.append(minority, [median, np.nan]))
        self.minority, self.majority = (
            np.diff(
                np.column_stack(
                    [np.searchsorted(ordered, values, side) for side in ("left", "right")]
                ).ravel(),
                prepend=0,
            )
            for ordered in (minority, majority)
        )
        self.minority_count, self.row_count = len(minority), len(minority) + len(majority)
        self._median_index = 2 * int(np.searchsorted(values, median)) + 1
        self._value_count = len(values) + int(np.count_nonzero(majority[1:] > majority[:-1]))
        is_integer = bool((np.nan_to_num(values) % 1 == 0).all())
        self._has_codes = self.is_text or self._value_count <= (
            _MAX_CODE_COUNT if is_integer else _MAX_LEVEL_COUNT
        )

    @classmethod
    def from_rows(cls, column: pl.Series, is_minority: np.ndarray) -> Self:
        """Build the table of a column whose rows have these classes."""
        return cls(column.filter(is_minority), column.filter(~is_minority))

    @property
    def is_majority_constant(self) -> bool:
        """Whether almost all majority rows have one value."""
        return (
            self.majority.sum() - self.majority[self._median_index]
            <= _CERTAIN_ERROR_RATE * self.minority_count
        )

    def passes_screening(self) -> bool:
        """Test a subsample with relaxed limits, which almost every column fails."""
        error_count, _ = self.find_best_rule()
        is_marking = self.count_marked() >= _MIN_MARKED_FRACTION / 2 * self.minority_count
        return error_count <= 2 * _SUSPECT_ERROR_RATE * self.minority_count or is_marking

    def find_best_rule(self, majority_weight: float = 1.0) -> tuple[float, float]:
        """Return the minimum error count of any rule and the log of the number of rules of its form."""
        minority, majority, rules = self.minority, self.majority * majority_weight, []
        if self._has_codes:
            # A value that occurs once does not generalize to other rows.
            is_selected = (minority > 1) & (minority > majority)
            log_rule_count = _compute_log_binomial(self._value_count, int(is_selected.sum()))
            rules.append((np.where(is_selected, majority, minority).sum(), log_rule_count))
        base_error_count = minority[:-1].sum() + min(minority[-1], majority[-1])
        gains = (minority - majority)[:-1]
        if self.is_text:  # text has no order: the only other rule is whether it is missing
            return min([*rules, (base_error_count - max(0, gains.sum()), math.log(4))])
        cumulative_gains = np.append(0, np.cumsum(gains))
        threshold_gain = max(cumulative_gains.max(), cumulative_gains[-1] - cumulative_gains.min())
        interval_gain = (cumulative_gains - np.minimum.accumulate(cumulative_gains)).max()
        complement_gain = (
            cumulative_gains[-1] - (cumulative_gains - np.maximum.accumulate(cumulative_gains)).min()
        )
        rows_per_value = minority[:-1].sum() / max(1, np.count_nonzero(minority[:-1]))
        run_gains = np.bincount(np.cumsum(gains < 0), np.maximum(gains, 0)) - _INTERVAL_COST * rows_per_value
        run_gains, log_row_count = run_gains[run_gains > 0], math.log(self.row_count)
        rules += [
            (base_error_count - threshold_gain, math.log(4)),
            (base_error_count - max(interval_gain, complement_gain), math.log(4) + log_row_count),
            (base_error_count - run_gains.sum(), 2 * len(run_gains) * log_row_count),
        ]
        return min(rules)

    def count_marked(self, majority_weight: float = 1.0) -> int:
        """Count the minority rows with values that almost no majority row has."""
        is_marking = np.arange(len(self.minority)) != self._median_index
        if self.is_text and self._value_count <= _MAX_LEVEL_COUNT and not self.is_majority_constant:
            is_marking = self.majority * majority_weight <= _CERTAIN_ERROR_RATE * self.minority
        # Missing values alone can mark the rows, as when a field is cleared after a chargeback.
        counts = (
            (int(self.minority[cells].sum()), self.majority[cells].sum() * majority_weight)
            for cells in (is_marking, [-1])
        )
        return max(
            marked_count if false_positive_count <= _CERTAIN_ERROR_RATE * marked_count else 0
            for marked_count, false_positive_count in counts
        )


def _test_column(
    table: _ContingencyTable, majority_weight: float, feature_count: int
) -> tuple[int, bool, int | None] | None:
    """Return the `error_count`, `is_certain` and `marked_count` of a leak, or None."""
    minority_count, row_count = table.minority_count, table.row_count
    error_count, log_rule_count = table.find_best_rule()
    log_p_value = (
        log_rule_count
        + math.log(feature_count)
        + _compute_log_binomial(row_count, int(error_count))
        - _compute_log_binomial(row_count, minority_count)
    )
    is_large = minority_count >= _MIN_MINORITY_COUNT
    is_continuous = not (table.is_text or table.is_majority_constant)
    # A subsampled majority class understates the false positives, and can miss them entirely in a tail.
    weighted_error_count = table.find_best_rule(majority_weight)[0] + is_continuous * (majority_weight - 1)
    if log_p_value < _MAX_LOG_P_VALUE:
        if is_large and error_count <= _CERTAIN_ERROR_RATE * minority_count:
            return int(error_count), True, None
        if (is_large or not is_continuous) and weighted_error_count <= _SUSPECT_ERROR_RATE * minority_count:
            return int(error_count), False, None
    marked_count = table.count_marked(majority_weight)
    is_marking = marked_count >= max(_MIN_MINORITY_COUNT, _MIN_MARKED_FRACTION * minority_count)
    return (int(error_count), False, marked_count) if is_marking else None


def _sort_values(column: pl.Series) -> np.ndarray:
    """Sort a column as floats with NaN last; text is ordered by hash."""
    if column.dtype == pl.Float64:
        return np.sort(column.to_numpy())
    column = column.alias("")
    if column.dtype == pl.String:
        return np.sort(np.where(column.is_null(), np.nan, column.hash().to_numpy().astype(float)))
    return np.sort(column.to_physical().cast(pl.Float64).to_numpy())


def _compute_log_binomial(total: int, chosen: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)
