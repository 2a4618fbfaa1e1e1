"""Weighted subsampling of the training rows."""

from collections.abc import Callable

import numpy as np

from qfraud.core.samples import EncodedSamples
from qfraud.core.sampling import compute_inclusion_probabilities


def draw_weighted_sample(
    samples: EncodedSamples,
    max_rows: int,
    sampling: str,
    generator: np.random.Generator,
    predict_probabilities: Callable[[], np.ndarray] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Draw a stratified sample without replacement.

    Args:
        samples: The rows to draw from.
        max_rows: Maximum sample size.
        sampling: "hard" gives up to half of the sample to the minority class, "balanced" draws equal
            counts of both classes, and "random" preserves the class ratio.
        generator: Source of randomness.
        predict_probabilities: Returns a preliminary fraud probability of each row. With "hard", rows
            that it misclassifies are more likely to be drawn. Called only if rows must be dropped.

    Returns:
        Row indices in random order, and inverse-probability weights that preserve each class's total.
    """
    class_indices = [np.flatnonzero(~samples.is_fraud), np.flatnonzero(samples.is_fraud)]
    quotas = _allocate_quotas([len(indices) for indices in class_indices], max_rows, sampling)
    probability = None
    if predict_probabilities is not None and sampling == "hard" and len(samples) > max_rows:
        probability = predict_probabilities()
    sample_indices, sample_weights = [], []
    for label, (indices, quota) in enumerate(zip(class_indices, quotas, strict=True)):
        weight = priority = samples.weight[indices]
        if probability is not None:
            error = np.abs(label - probability[indices])
            priority = compute_inclusion_probabilities(weight, error, 1, weight.sum(), (weight * error).sum())
        drawn, inclusion_probability = _draw_priority_sample(priority, quota, generator)
        adjusted_weight = weight[drawn] / inclusion_probability
        sample_indices.append(indices[drawn])
        sample_weights.append(adjusted_weight * (weight.sum() / adjusted_weight.sum()))
    order = generator.permutation(sum(quotas))
    return np.concatenate(sample_indices)[order], np.concatenate(sample_weights)[order]


def _allocate_quotas(class_counts: list[int], max_rows: int, sampling: str) -> list[int]:
    """Return the number of rows to draw from each class."""
    minority_count, majority_count = sorted(class_counts)
    if sampling == "random":
        quota = min(minority_count, max(2, round(max_rows * minority_count / sum(class_counts))))
    else:
        quota = min(minority_count, max_rows // 2)
    quotas = [quota, quota if sampling == "balanced" else min(majority_count, max_rows - quota)]
    return quotas if class_counts[0] == minority_count else quotas[::-1]


def _draw_priority_sample(
    priority: np.ndarray, count: int, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return `count` indices and their inclusion probabilities (Duffield et al., 2007)."""
    if count >= len(priority):
        return np.arange(len(priority)), np.ones(len(priority))
    keys = generator.random(len(priority)) / priority
    order = np.argpartition(keys, count)
    drawn = np.sort(order[:count])
    return drawn, np.minimum(priority[drawn] * keys[order[count]], 1)
