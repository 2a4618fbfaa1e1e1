"""The subsamples and splits that the papers' protocols require."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from qfraud.data import Dataset
from qfraud.data.splits import split

MAX_FOREST_CLASS_SIZE = 10_000  # a forest on all of ULB takes minutes per repeat


def split_stratified(dataset: Dataset, seed: int) -> tuple[Dataset, Dataset]:
    """Split a data set 80/20, stratified by label.

    Args:
        dataset: The rows to split.
        seed: The random seed.

    Returns:
        The training and test sets.
    """
    train_indices, test_indices = split(dataset, "stratified", seed=seed)
    return dataset.take(train_indices), dataset.take(test_indices)


def sample_classes(dataset: Dataset, class_sizes: Iterable[int], seed: int) -> Dataset:
    """Sample each class without replacement, with probability proportional to weight.

    Args:
        dataset: The rows to sample.
        class_sizes: The maximum numbers of legitimate rows and of frauds.
        seed: The random seed.

    Returns:
        The sample, with unit weights.
    """
    generator, sampled_indices = np.random.default_rng(seed), []
    for is_fraud, size in zip((False, True), class_sizes, strict=True):
        indices = np.flatnonzero((dataset.is_fraud == is_fraud) & (dataset.weight > 0))
        probability = dataset.weight[indices] / dataset.weight[indices].sum()
        sampled_indices.append(
            generator.choice(indices, min(size, len(indices)), replace=False, p=probability)
        )
    sample = dataset.take(np.sort(np.concatenate(sampled_indices)))
    return replace(sample, weight=np.ones(len(sample)))


def limit_class_size(dataset: Dataset, max_class_size: int, seed: int) -> Dataset:
    """Subsample each class, preserving its total weight.

    Args:
        dataset: The rows to sample.
        max_class_size: The maximum number of rows per class.
        seed: The random seed.

    Returns:
        The weighted sample, or `dataset` if it is within the limit.
    """
    if np.bincount(dataset.is_fraud).max() <= max_class_size:
        return dataset
    sample = sample_classes(dataset, (max_class_size, max_class_size), seed)
    class_weights = np.bincount(dataset.is_fraud, dataset.weight) / np.bincount(sample.is_fraud)
    return replace(sample, weight=class_weights[sample.is_fraud.astype(np.intp)])


def limit_training_rows(model_name: str, dataset: Dataset, seed: int) -> Dataset:
    """Apply a model's limit on training rows.

    Args:
        model_name: The model's name; only "forest" has a limit.
        dataset: The training set.
        seed: The random seed.

    Returns:
        The rows to fit the model on.
    """
    return limit_class_size(dataset, MAX_FOREST_CLASS_SIZE, seed) if model_name == "forest" else dataset


def replace_features(dataset: Dataset, matrix: np.ndarray) -> Dataset:
    """Replace a data set's features.

    Args:
        dataset: The rows.
        matrix: The new features, one row per row of `dataset`.

    Returns:
        A copy with the new features.
    """
    return replace(dataset, features=pl.DataFrame(matrix, orient="row"))
