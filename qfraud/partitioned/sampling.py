"""Weighted training and test samples from files larger than memory.

A uniform sample of each class determines the schema and trains a pilot QBoost. The pilot then scores every
row, and rows are drawn with a probability that increases with its error. Inverse-probability weights make
the sample representative, so any model is fitted and evaluated on it as on an in-memory table.
"""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from qfraud.data import Columns, Dataset, load_dataset
from qfraud.data.labels import normalize_labels, require_label_column
from qfraud.errors import InputError
from qfraud.evaluation.parts import Splitting, TrainTestSplit, pair_datasets, split_at_indices
from qfraud.partitioned.partitions import MAX_MEMORY_CELLS, Partition, make_partitions
from qfraud.partitioned.passes import LabelCounts, count_labels, draw_rows
from qfraud.partitioned.pilot import PilotModel
from qfraud.partitioned.sample import WeightedSample, make_sample
from qfraud.partitioned.splitter import HashSplitter
from qfraud.utils.files import PathLike
from qfraud.utils.progress import logger, track_step
from qfraud.utils.validation import check_number

# Shares of `rows_in_memory` per class: the pilot sample, the final sample's target and its upper limit.
_PILOT_SHARE, _TARGET_SHARE, _MAX_SHARE = 0.125, 0.4, 0.6
_MIN_ROWS_IN_MEMORY = 1_000


def sampled_parts(
    source: PathLike,
    columns: Columns | None = None,
    splitting: Splitting | None = None,
    seed: int = 0,
    *,
    test: PathLike | None = None,
    rows_in_memory: int | None = None,
) -> TrainTestSplit:
    """Read a file or a directory out of core, and split a weighted sample of its rows.

    Args:
        source: The file or directory.
        columns: The columns' roles.
        splitting: The split's parameters.
        seed: Seed of the samples and of the split.
        test: A separate test file or directory; all of `source` is then the training set.
        rows_in_memory: Approximate maximum sample size; by default the rows of 30 million cells.

    Returns:
        The weighted training set and test set.

    Raises:
        InputError: A file is unreadable, or a parameter does not apply to the data.
    """
    columns, partitions = columns or Columns(), make_partitions(source)
    row_limit = rows_in_memory or max(_MIN_ROWS_IN_MEMORY, MAX_MEMORY_CELLS // len(partitions[0].names))
    check_number("rows_in_memory", row_limit, _MIN_ROWS_IN_MEMORY, integer=True)
    columns = replace(columns, label=_find_label_column(partitions[0], columns))
    label_counts = count_labels(source, partitions, str(columns.label))
    sample, mean_weight = _draw_pilot_sample(label_counts, columns, row_limit, seed)
    splitter = None if test is not None else HashSplitter(splitting or Splitting(), sample, seed)
    with track_step("Fitting a pilot model"):
        pilot_rows = (
            sample.dataset if splitter is None else sample.dataset.take(splitter.find_train_mask(sample))
        )
        pilot = PilotModel(pilot_rows, mean_weight, seed)
    del sample, pilot_rows
    sample = _draw_importance_sample(label_counts, pilot, (columns.start, columns.end), row_limit, seed)
    if splitter is not None:
        parameters = asdict(splitter.splitting) | {"seed": seed}
        result = split_at_indices(sample.dataset, splitter.compute_indices(sample), parameters)
    else:
        test_sample = _draw_test_sample(str(test), pilot, row_limit, seed)
        result = pair_datasets(sample.dataset, test_sample, seed, is_sample=True)
    return replace(
        result,
        metadata=result.metadata | {"sampled_rows": len(sample.dataset)},
        fingerprints=result.fingerprints.mark_as_sample(result.train),
    )


def _find_label_column(partition: Partition, columns: Columns) -> str:
    """Return the name of the label column, which must be in the partitions themselves."""
    if columns.labels is not None:
        raise InputError(
            "Data that is read out of core must contain its labels; `labels` is not supported. "
            "Join the labels first, or set `rows_in_memory` above the row count."
        )
    return require_label_column(partition, columns.label)


def _draw_pilot_sample(
    label_counts: LabelCounts, columns: Columns, row_limit: int, seed: int
) -> tuple[WeightedSample, np.ndarray]:
    """Draw a uniform sample of each label, and estimate the mean row weight of each class."""
    counts = [
        (key, count)
        for key, count in label_counts.counts.most_common()
        if key or columns.unlabelled != "skip"
    ]
    # The majority label stays the majority, since the minority label is the default fraud label.
    probabilities = {
        key: min(1.0, _PILOT_SHARE * row_limit / count / (2 if index else 1))
        for index, (key, count) in enumerate(counts)
    }
    get_probabilities = partial(_get_label_probabilities, str(columns.label), probabilities)
    table, probability = draw_rows(
        label_counts, get_probabilities, 2 * seed, row_limit, "Drawing a uniform sample"
    )
    dataset = load_dataset(table, columns, sampling_probability=probability)
    estimated_counts = np.bincount(dataset.is_fraud, 1 / probability[dataset.source_indices])
    return make_sample(dataset, table), np.bincount(dataset.is_fraud, dataset.weight) / estimated_counts


def _get_label_probabilities(
    label: str, probabilities: dict[str | None, float], partition: Partition, block: pl.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """Look up each row's inclusion probability by label; the fraud label is not known yet."""
    keys, probability = normalize_labels(block[label]), np.zeros(len(block))
    for key, value in probabilities.items():
        probability[keys.eq_missing(key).to_numpy()] = value
    return probability, np.zeros(len(block), bool)


def _draw_importance_sample(
    label_counts: LabelCounts,
    pilot: PilotModel,
    period: tuple[Any, Any],
    row_limit: int,
    seed: int,
) -> WeightedSample:
    """Draw the final sample, with inclusion probabilities that increase with the pilot's error."""
    row_count, fraud_count = label_counts.counts.total(), label_counts.counts[pilot.schema.positive]
    unlabeled_count = label_counts.counts[None] if pilot.schema.unlabelled == "skip" else 0
    if unlabeled_count:
        logger.info(f"Excluded {unlabeled_count:,} of {row_count:,} rows that have no label.")
    class_counts = np.array([row_count - fraud_count - unlabeled_count, fraud_count])
    compute_probabilities = partial(
        pilot.compute_probabilities, class_counts, _TARGET_SHARE * row_limit, period
    )
    table, probability = draw_rows(
        label_counts,
        compute_probabilities,
        2 * seed + 1,
        int(_MAX_SHARE * row_limit),
        "Scoring and drawing rows",
    )
    dataset = replace(pilot.schema.load(table), source_row_count=row_count, source_fraud_count=fraud_count)
    if probability.min() < 1:
        logger.info(
            f"Sampled {len(dataset):,} of the {row_count:,} rows of {label_counts.source_name}, including "
            f"{dataset.is_fraud.sum():,} frauds. They are weighted to represent all rows, so the results "
            "are estimates."
        )
    return make_sample(replace(dataset, weight=dataset.weight / probability[dataset.source_indices]), table)


def _draw_test_sample(source: str, pilot: PilotModel, row_limit: int, seed: int) -> Dataset:
    """Draw an importance sample of a separate test source."""
    partitions = make_partitions(source)
    label = require_label_column(partitions[0], pilot.schema.label)
    return _draw_importance_sample(
        count_labels(source, partitions, label), pilot, (None, None), row_limit, seed
    ).dataset
