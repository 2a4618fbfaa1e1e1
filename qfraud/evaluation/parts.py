"""Training and test data sets. This module does not import scikit-learn, so it can run during that import."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from qfraud.data import Dataset
from qfraud.data.parsing.dates import parse_duration
from qfraud.data.splits import SplitIndices, Splitting, check_split, get_feature_label_delay
from qfraud.errors import InputError
from qfraud.evaluation.fingerprints import RowFingerprints, compute_row_fingerprints
from qfraud.utils.progress import logger

__all__ = [
    "Splitting",
    "TrainTestSplit",
    "describe_split",
    "merge_duplicates",
    "pair_datasets",
    "split_at_indices",
    "split_dataset",
]


@dataclass(frozen=True)
class TrainTestSplit:
    """A training set and a test set.

    Attributes:
        train: The training rows, with duplicates merged.
        test: The test rows.
        metadata: The split's parameters and row counts: the "split" object of the JSON output.
        fingerprints: Hashes of the training rows.
        is_time_ordered: Whether the test rows are later than the training rows. Validation folds follow this.
        sources: The data sets that were split; empty if their rows were released.
    """

    train: Dataset
    test: Dataset
    metadata: dict[str, Any]
    fingerprints: RowFingerprints
    is_time_ordered: bool
    sources: tuple[Dataset, ...]

    @property
    def train_share(self) -> float:
        """The training set's share of all rows of the training period."""
        if self.metadata.get("kind") not in ("stratified", "group"):
            return 1.0
        return float(self.train.weight.sum() / (self.train.weight.sum() + self.test.weight.sum()))

    def concatenate_sources(self) -> Dataset:
        """Collect all labeled rows, including those that are in neither set.

        Returns:
            One data set.

        Raises:
            InputError: The split was made with `consume=True`.
        """
        if not self.sources:
            raise InputError("This split has released its source rows. Make it with consume=False.")
        return self.sources[0] if len(self.sources) == 1 else _concatenate_datasets(*self.sources)


def split_dataset(
    dataset: Dataset, splitting: Splitting | None = None, seed: int = 0, *, consume: bool = False
) -> TrainTestSplit:
    """Split one data set into a training set and a test set.

    Args:
        dataset: Labeled rows.
        splitting: The split's parameters; by default they are chosen from the data.
        seed: Seed of the random splits.
        consume: Release each feature column of `dataset` once it is copied, to halve peak memory.

    Returns:
        The two sets.

    Raises:
        InputError: `splitting` does not apply to `dataset`.
    """
    splitting = (splitting or Splitting()).resolve_defaults(dataset)
    indices = splitting.compute_indices(dataset, seed)
    return split_at_indices(dataset, indices, asdict(splitting) | {"seed": seed}, consume=consume)


def split_at_indices(
    dataset: Dataset, indices: SplitIndices, parameters: dict[str, Any], *, consume: bool = False
) -> TrainTestSplit:
    """Split one data set at given row indices.

    Args:
        dataset: Labeled rows.
        indices: Rows of the training set and of the test set.
        parameters: How the indices were chosen, for the metadata.
        consume: See `split_dataset`.

    Returns:
        The two sets.
    """
    train_indices, test_indices = indices
    fingerprints = compute_row_fingerprints(dataset, train_indices)
    distinct_indices, weight = _find_distinct_rows(dataset, train_indices)
    train, test = dataset.take_subsets([distinct_indices, test_indices], consume=consume)
    return TrainTestSplit(
        train=replace(train, weight=weight),
        test=test,
        metadata=parameters | describe_split(dataset, len(train_indices), test_indices),
        fingerprints=fingerprints,
        is_time_ordered=_is_later(test, train),
        sources=() if consume else (dataset,),
    )


def pair_datasets(train: Dataset, test: Dataset, seed: int = 0, *, is_sample: bool = False) -> TrainTestSplit:
    """Pair a training set with a separately loaded test set.

    Test rows that are training rows are excluded. If the test rows are later and features were built from
    labels, so are the training rows whose labels arrive after the test period starts.

    Args:
        train: The training rows.
        test: The test rows, read with the schema of `train`.
        seed: The seed to record in the metadata.
        is_sample: Whether `train` is a sample of a larger source.

    Returns:
        The two sets.

    Raises:
        InputError: No test row remains, or the remaining training rows lack a class.
    """
    fingerprints = compute_row_fingerprints(train)
    test, overlap_count = (fingerprints.mark_as_sample(train) if is_sample else fingerprints).exclude_rows(
        test
    )
    sources, is_time_ordered = (train, test), _is_later(test, train)
    metadata = {"kind": "file", "seed": seed, "test_rows_in_training": overlap_count}
    if is_time_ordered and (delay := get_feature_label_delay(train)):
        is_available = train.time < np.nanmin(np.asarray(test.time)) - parse_duration(delay)
        check_split(train.is_fraud, is_available, test.is_labeled, "time")
        logger.info(
            f"Excluded {(~is_available).sum():,} rows whose labels arrive after the test period starts."
        )
        train = train.take(is_available)
        metadata["label_delay"], fingerprints = delay, compute_row_fingerprints(train)
    metadata |= describe_split(test, len(train), np.arange(len(test)))
    return TrainTestSplit(merge_duplicates(train), test, metadata, fingerprints, is_time_ordered, sources)


def describe_split(dataset: Dataset, train_count: int, test_indices: np.ndarray) -> dict[str, Any]:
    """Describe the sizes of a split.

    Args:
        dataset: The rows that `test_indices` refers to.
        train_count: Number of training rows.
        test_indices: Rows of the test set.

    Returns:
        The row counts under their JSON keys.
    """
    return {
        "train_rows": train_count,
        "test_rows": len(test_indices),
        "test_positives": int(dataset.is_fraud[test_indices].sum()),
        "weighted": bool((dataset.weight[test_indices] != 1).any()),
    }


def merge_duplicates(dataset: Dataset) -> Dataset:
    """Merge duplicate rows, which would otherwise leak between a model's internal folds.

    Args:
        dataset: Any rows.

    Returns:
        The first row of each set of duplicates, with the sum of their weights.
    """
    indices = np.arange(len(dataset))
    if (dataset.duplicate_of == indices).all():
        return dataset
    distinct_indices, weight = _find_distinct_rows(dataset, indices)
    return replace(dataset.take_subsets([distinct_indices])[0], weight=weight)


def _find_distinct_rows(dataset: Dataset, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first occurrence of each distinct row among `indices`, and its total weight."""
    first_occurrences = dataset.duplicate_of[indices]
    distinct_indices = np.flatnonzero(np.bincount(first_occurrences))
    return distinct_indices, np.bincount(first_occurrences, dataset.weight[indices])[distinct_indices]


def _is_later(test: Dataset, train: Dataset) -> bool:
    """Return whether no test row is earlier than a training row; False without times."""
    if test.time is None or train.time is None:
        return False
    return bool(np.fmin.reduce(test.time) >= np.fmax.reduce(train.time))


def _concatenate_datasets(first: Dataset, second: Dataset) -> Dataset:
    """Append `second`. Its groups stay separate from those of `first`; a column that it lacks is NaN."""
    fields: dict[str, Any] = {
        "features": pl.concat([first.features, second.features]),
        "ids": pl.concat([first.ids, second.ids], how="diagonal_relaxed"),
        "duplicate_of": np.append(first.duplicate_of, second.duplicate_of + len(first)),
    }
    if first.group is not None:
        groups = np.arange(len(second)) if second.group is None else second.group
        fields["group"] = np.append(first.group, groups + first.group.max() + 1)
    if second.ids.is_empty():
        fields["ids"] = second.ids
    for name, values in vars(first).items():
        if isinstance(values, np.ndarray) and name not in fields:
            appended = getattr(second, name)
            fields[name] = np.append(values, np.full(len(second), np.nan) if appended is None else appended)
    return replace(first, **fields)
