"""Train-test splits and cross-validation folds that keep related rows together."""

from dataclasses import dataclass, replace
from datetime import date
from itertools import pairwise

import numpy as np

from qfraud.core.sampling import assign_stratified_groups
from qfraud.data.dataset import Dataset
from qfraud.data.features.naming import infer_label_delay
from qfraud.data.parsing.dates import (
    SECONDS_PER_DAY,
    describe_time_range,
    parse_duration,
    parse_time_bound,
    select_period,
)
from qfraud.errors import InputError
from qfraud.utils.progress import logger
from qfraud.utils.validation import check_choice, check_number

#: Row indices of the training set and of the test or validation set.
type SplitIndices = tuple[np.ndarray, np.ndarray]

_DEFAULT_TEST_SIZE = 0.2


@dataclass(frozen=True)
class Splitting:
    """The parameters of a train-test split.

    Duplicate rows are never separated; nor is a group in a "group" split or a timestamp in a "time" split.

    Attributes:
        kind: "time", "group", "stratified", or "auto" for the first of these that the data supports.
        test_size: Share of the rows in the test set; 0.2 by default.
        label_delay: Time until a label is available, in seconds or as text such as "7d". The training
            period ends that long before the test period starts. The default is the delay of the features
            that were built from labels, or else 0. Time splits only.
        test_from: Start of the test period, instead of `test_size`. Time splits only.
        skip_known: Exclude test rows of a group whose fraud was known at the start of their day, since
            that card would have been blocked. Time splits only.
        reason: Why `kind` was chosen. Set by `resolve_defaults`.
    """

    kind: str = "auto"
    test_size: float | None = None
    label_delay: float | str | None = None
    test_from: str | float | date | None = None
    skip_known: bool = False
    reason: str | None = None

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, ("auto", "time", "group", "stratified"))
        if self.test_size is not None:
            check_number("test_size", self.test_size, 0.001, 0.999)
            if self.test_from is not None:
                raise InputError("`test_size` and `test_from` each define the test set. Set one of them.")
        if self._requires_time and self.kind not in ("auto", "time"):
            raise InputError(
                f"`label_delay`, `test_from` and `skip_known` require `kind='time'`; got {self.kind!r}."
            )

    @property
    def test_share(self) -> float:
        """`test_size`, or its default."""
        return self.test_size or _DEFAULT_TEST_SIZE

    @property
    def delay_seconds(self) -> float:
        """`label_delay` in seconds; 0 if it is unset."""
        return parse_duration(self.label_delay or 0)

    @property
    def _requires_time(self) -> bool:
        return bool(self.delay_seconds or self.test_from is not None or self.skip_known)

    def resolve_defaults(self, dataset: Dataset) -> Splitting:
        """Choose the kind and the label delay that suit a data set.

        Args:
            dataset: Labeled rows.

        Returns:
            Parameters without "auto" or an unset delay, and with a `reason`.
        """
        if self.reason is not None:
            return self
        feature_delay = get_feature_label_delay(dataset)
        if self.kind in ("auto", "time"):
            delay = (feature_delay or "0") if self.label_delay is None else self.label_delay
        else:
            delay = "0"
        resolved = replace(
            self, label_delay=delay, test_size=self.test_share if self.test_from is None else None
        )
        resolved = (
            resolved._choose_kind(dataset)
            if self.kind == "auto"
            else replace(resolved, reason="as requested")
        )
        if feature_delay and resolved.delay_seconds < parse_duration(feature_delay):
            logger.warning(
                f"Some features were built from labels with a delay of {feature_delay}, which this split "
                "does not apply, so its metrics are too high. Leave `kind` and `label_delay` unset."
            )
        return resolved

    def compute_indices(self, dataset: Dataset, seed: int, test_start: float | None = None) -> SplitIndices:
        """Split a data set.

        Args:
            dataset: Labeled rows.
            seed: Seed of the random splits.
            test_start: The result of `find_test_start` for another sample of the same rows.

        Returns:
            The training indices and the test indices, each in ascending order.

        Raises:
            InputError: A required column is missing, the training set lacks a class or the test set is empty.
        """
        resolved = self.resolve_defaults(dataset)
        if resolved.kind == "time":
            is_train, is_test = resolved._split_by_time(
                dataset, resolved.find_test_start(dataset) if test_start is None else test_start
            )
        else:
            is_test = resolved._draw_test_mask(dataset, seed)
            is_train = ~is_test
        check_split(dataset.is_fraud, is_train, is_test, resolved.kind)
        return np.flatnonzero(is_train), np.flatnonzero(is_test)

    def find_test_start(self, dataset: Dataset) -> float:
        """Find the start of a time split's test period.

        Args:
            dataset: Labeled rows.

        Returns:
            The time in the unit of `dataset.time`.

        Raises:
            InputError: Most rows have no time.
        """
        time = _get_times(dataset)
        if self.test_from is None:
            start = _compute_upper_quantile(time, dataset.weight, self.test_share)
            later_times = time[time > start]
            return later_times.min() if len(later_times) and start == np.nanmin(time) else start
        has_dates, local_time = dataset.schema.has_dates, np.asarray(dataset.local_time)
        is_test = select_period(time, self.test_from, None, has_dates=has_dates, local_time=local_time)
        first_index = np.argmin(np.where(is_test, time, np.inf))
        # `test_from` is on the rows' own clock unless it has an offset.
        gaps = np.array([time[first_index], local_time[first_index]]) - parse_time_bound(
            self.test_from, has_dates=has_dates
        )
        return time[first_index] - gaps[gaps >= 0].min()

    def _choose_kind(self, dataset: Dataset) -> Splitting:
        """Return the first kind that puts frauds in both sets, or a time split if a parameter requires it."""
        schema, limitation = dataset.schema, "the data has no time column"
        by_time = replace(self, kind="time", reason=f"the column {schema.time!r} orders the rows")
        if _has_usable_times(dataset):
            if self.test_from is not None or by_time._has_frauds_in_both_periods(dataset):
                return by_time
            fraud_start = _compute_upper_quantile(
                _get_times(dataset), dataset.weight * dataset.is_fraud, self.test_share
            )
            later_share = float(np.average(_get_times(dataset) >= fraud_start, weights=dataset.weight))
            by_fraud_time = replace(
                by_time,
                test_size=min(max(later_share, 0.001), 0.999),
                reason=f"{by_time.reason}; the test period is moved to include the latest frauds",
            )
            if by_fraud_time._has_frauds_in_both_periods(dataset):
                return by_fraud_time
        if self._requires_time:
            return by_time
        if dataset.time is not None:
            limitation = f"the column {schema.time!r} gives no two periods with frauds"
        if dataset.group is None:
            return replace(
                self, kind="stratified", reason=f"{limitation}, and there is no repeated entity id"
            )
        if len(np.unique(dataset.group[dataset.is_fraud])) < 2:
            return replace(
                self, kind="stratified", reason=f"{limitation}, and one {schema.group!r} has all frauds"
            )
        return replace(
            self, kind="group", reason=f"{limitation}, and rows with the same {schema.group!r} are related"
        )

    def _has_frauds_in_both_periods(self, dataset: Dataset) -> bool:
        """Return whether the training period has both classes and the test period has a fraud."""
        time, start = _get_times(dataset), self.find_test_start(dataset)
        train_labels = dataset.is_fraud[time < start - self.delay_seconds]
        return bool(train_labels.any() and not train_labels.all() and dataset.is_fraud[time >= start].any())

    def _draw_test_mask(self, dataset: Dataset, seed: int) -> np.ndarray:
        """Assign whole groups, or whole sets of duplicates, to the test set at random."""
        group_codes = dataset.duplicate_of
        if self.kind == "group":
            group_codes = _get_groups(dataset, "kind='group'")[group_codes]
        elif (distinct_count := np.count_nonzero(np.bincount(group_codes))) < len(dataset) / 2:
            logger.info(
                f"Only {distinct_count:,} of the {len(dataset):,} rows are distinct. "
                "Duplicates stay on one side of the split."
            )
        shares = np.array([1 - self.test_share, self.test_share])
        return assign_stratified_groups(dataset.is_fraud, group_codes, shares, seed) == 1

    def _split_by_time(self, dataset: Dataset, test_start: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the masks of the rows whose labels arrive before `test_start`, and of the test rows."""
        time = _get_times(dataset)
        is_train, is_test = time < test_start - self.delay_seconds, time >= test_start
        if not (is_train.any() and is_test.any()):
            raise InputError(
                f"The time split leaves no {'test' if is_train.any() else 'training'} rows with "
                f"`label_delay={self.label_delay!r}`. {describe_time_range(time)} Change it or `test_from`."
            )
        if untimed_count := np.isnan(time).sum():
            logger.warning(f"Excluded {untimed_count:,} rows without a time from both sides of the split.")
        if delayed_count := (~is_train & (time < test_start)).sum():
            logger.info(f"Excluded {delayed_count:,} rows whose labels arrive after the test period starts.")
        if self.skip_known:
            groups = _get_groups(dataset, "skip_known")
            first_fraud_time = np.full(groups.max() + 1, np.inf)
            np.fmin.at(first_fraud_time, groups[dataset.is_fraud], time[dataset.is_fraud])
            day_start = time - np.asarray(dataset.local_time) % SECONDS_PER_DAY
            is_known = is_test & (first_fraud_time[groups] + self.delay_seconds < day_start)
            logger.info(f"Excluded {is_known.sum():,} test rows of groups with a known fraud.")
            is_test &= ~is_known
        return is_train, is_test


def split(
    dataset: Dataset,
    kind: str = "auto",
    test_size: float | None = None,
    seed: int = 0,
    label_delay: float | str | None = None,
    *,
    test_from: str | float | date | None = None,
    skip_known: bool = False,
) -> SplitIndices:
    """Split rows into a training set and a test set.

    Args:
        dataset: Labeled rows.
        kind: See `Splitting`.
        test_size: See `Splitting`.
        seed: Seed of the random splits.
        label_delay: See `Splitting`.
        test_from: See `Splitting`.
        skip_known: See `Splitting`.

    Returns:
        The training indices and the test indices, each in ascending order.

    Raises:
        InputError: The parameters conflict or do not apply to `dataset`.
    """
    return Splitting(kind, test_size, label_delay, test_from, skip_known).compute_indices(dataset, seed)


def get_feature_label_delay(dataset: Dataset) -> str | float | None:
    """Get the delay with which a data set's features were built from labels.

    Args:
        dataset: Any rows.

    Returns:
        The delay, or None if no feature depends on labels.
    """
    config = dataset.schema.feature_config
    return infer_label_delay(dataset.features) if config is None else config.label_delay


def check_split(is_fraud: np.ndarray, is_train: np.ndarray, is_test: np.ndarray, kind: str) -> None:
    """Check that a split can be used for training and testing.

    Args:
        is_fraud: Boolean label of each row.
        is_train: Mask of the training set.
        is_test: Mask of the test set.
        kind: The split's kind, for the message.

    Raises:
        InputError: The training set lacks a class or the test set is empty.
    """
    fraud_count, train_count = int(is_fraud[is_train].sum()), int(is_train.sum())
    if fraud_count in (0, train_count) or not is_test.any():
        raise InputError(
            f"The {kind} split leaves {fraud_count:,} frauds and {train_count - fraud_count:,} legitimate "
            f"rows for training, and {is_test.sum():,} test rows. Each count must be at least 1; "
            "use more rows or another `kind`."
        )


def make_folds(
    is_fraud: np.ndarray,
    fold_count: int,
    seed: int,
    time: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> list[SplitIndices]:
    """Make cross-validation folds whose training sets contain both classes.

    Args:
        is_fraud: Boolean label of each row.
        fold_count: Number of folds. A fold whose training set lacks a class is omitted.
        seed: Seed of the stratified assignment.
        time: Time of each row. If given, the folds are forward folds: each trains on earlier rows only,
            so the earliest rows are in no validation set. Otherwise they are stratified, and each row
            is in one validation set.
        groups: Group of each row; stratified folds keep a group together.

    Returns:
        The training indices and the validation indices of each fold.

    Raises:
        InputError: A class has too few rows or groups, or a time is missing.
    """
    check_number("folds", fold_count, 2, integer=True)
    is_fraud = np.asarray(is_fraud, dtype=bool)
    if time is None:
        masks = _make_stratified_masks(is_fraud, fold_count, seed, groups)
    else:
        masks = _make_forward_masks(time, fold_count)
    fold_indices = [
        (np.flatnonzero(is_train), np.flatnonzero(is_validation))
        for is_train, is_validation in masks
        if is_validation.any() and 0 < is_fraud[is_train].sum() < is_train.sum()
    ]
    if not fold_indices:
        raise InputError(
            f"No fold has both classes in its training set: found {is_fraud.sum():,} frauds in "
            f"{len(is_fraud):,} rows, and at least one must precede the last fold."
        )
    return fold_indices


def _make_stratified_masks(
    is_fraud: np.ndarray, fold_count: int, seed: int, groups: np.ndarray | None
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the training mask and the validation mask of each stratified fold."""
    codes = np.arange(len(is_fraud)) if groups is None else np.unique(groups, return_inverse=True)[1]
    minority_count = min(np.count_nonzero(np.bincount(codes[mask])) for mask in (is_fraud, ~is_fraud))
    if minority_count < fold_count:
        unit = "rows" if groups is None else "separate rows or groups"
        raise InputError(
            f"{fold_count} folds need at least {fold_count} {unit} of each class; "
            f"one class has {minority_count}."
        )
    fold_index = assign_stratified_groups(is_fraud, codes, np.full(fold_count, 1 / fold_count), seed)
    return [(fold_index != index, fold_index == index) for index in range(fold_count)]


def _make_forward_masks(time: np.ndarray, fold_count: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the training mask and the validation mask of each forward fold."""
    if missing_count := np.count_nonzero(~np.isfinite(time)):
        raise InputError(f"{missing_count:,} rows have no time, so they cannot be ordered.")
    edges = [*np.sort(time)[len(time) * np.arange(1, fold_count + 1) // (fold_count + 1)], np.inf]
    return [(time < start, (time >= start) & (time < end)) for start, end in pairwise(edges)]


def _has_usable_times(dataset: Dataset) -> bool:
    """Return whether most rows have a time."""
    return dataset.time is not None and bool(np.isnan(dataset.time).mean() < 0.5)


def _get_times(dataset: Dataset) -> np.ndarray:
    """Return the times that a time split requires, or raise `InputError`."""
    if dataset.time is None:
        raise InputError("A time split requires a time column. Set `time`.")
    if not _has_usable_times(dataset):
        raise InputError(
            f"{np.isnan(dataset.time).sum():,} of {len(dataset):,} rows have no time in column "
            f"{dataset.schema.time!r}, so they cannot be split by time."
        )
    return dataset.time


def _get_groups(dataset: Dataset, parameter: str) -> np.ndarray:
    """Return the group codes that `parameter` requires, or raise `InputError`."""
    if dataset.group is None:
        raise InputError(f"`{parameter}` requires a card, customer or case column. Set `group`.")
    return dataset.group


def _compute_upper_quantile(time: np.ndarray, weight: np.ndarray, share: float) -> float:
    """Return the time from which `share` of the weight remains; NaN if no timed row has weight."""
    indices = np.flatnonzero(~np.isnan(time) & (weight > 0))
    if not len(indices):
        return np.nan
    order = indices[np.argsort(time[indices], kind="stable")]
    midpoints = np.cumsum(weight[order]) - weight[order] / 2
    return time[order[np.searchsorted(midpoints[:-1], weight[order].sum() * (1 - share))]]
