"""Random sampling of training rows, and assignment of folds."""

import numpy as np

from qfraud.core.samples import EncodedSamples

_UNIFORM_FRACTION = 0.3


def draw_row_keys(seed: int, first_row: int, count: int) -> np.ndarray:
    """Draw a uniform number for each row of a batch, independently of how rows are batched.

    Args:
        seed: The random seed.
        first_row: The index of the batch's first row.
        count: The number of rows in the batch.

    Returns:
        Numbers in [0, 1).
    """
    return np.random.Generator(np.random.PCG64(seed).advance(first_row)).random(count)


def compute_inclusion_probabilities(
    weight: np.ndarray, error: np.ndarray, budget: float, total_weight: float, total_error: float
) -> np.ndarray:
    """Compute importance-sampling probabilities for a batch of one class.

    Most of the budget is proportional to `weight * error`, and the rest to `weight`.

    Args:
        weight: The sample weights.
        error: The probability that the current model gives to each row's wrong label.
        budget: The expected sample size of the class.
        total_weight: The sum of `weight` over the class.
        total_error: The sum of `weight * error` over the class.

    Returns:
        Each row's probability of being sampled.
    """
    error_factor = (1 - _UNIFORM_FRACTION) * budget / max(total_error, 1e-30)
    return np.minimum(weight * (error * error_factor + _UNIFORM_FRACTION * budget / total_weight), 1)


def compute_class_inclusion_probabilities(
    margin: np.ndarray, weight: np.ndarray, is_fraud: bool, budget: int
) -> np.ndarray | float:
    """Compute importance-sampling probabilities for all rows of one class.

    Args:
        margin: The current model's log-odds of fraud.
        weight: The sample weights.
        is_fraud: The class.
        budget: The expected sample size.

    Returns:
        Each row's probability of being sampled, or 1.0 if the class is not much larger than `budget`.
    """
    if len(margin) <= 1.5 * budget:
        return 1.0
    error = 1 / (1 + np.exp(np.clip(margin if is_fraud else -margin, -30, 30)))
    return compute_inclusion_probabilities(weight, error, budget, weight.sum(), (weight * error).sum())


def draw_balanced_indices(
    is_fraud: np.ndarray, weight: np.ndarray, count: int, generator: np.random.Generator
) -> np.ndarray:
    """Draw a systematic sample of each class.

    Args:
        is_fraud: The labels.
        weight: The sample weights.
        count: The sample size of each class.
        generator: The random generator.

    Returns:
        Row indices, frauds first.
    """
    class_indices = (np.flatnonzero(is_fraud), np.flatnonzero(~is_fraud))
    return np.concatenate(
        [indices[draw_systematic_sample(weight[indices], count, generator)] for indices in class_indices]
    )


def draw_systematic_sample(weight: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """Draw rows at equal steps of the cumulative weight.

    Args:
        weight: The sample weights.
        count: The sample size.
        generator: The random generator.

    Returns:
        Ascending row indices. A row of high weight repeats.
    """
    cumulative_weight = weight.cumsum()
    points = (np.arange(count) + generator.random()) * (cumulative_weight[-1] / count)
    return np.searchsorted(cumulative_weight[:-1], points, "right")


def resample_by_weight(samples: EncodedSamples, count: int, seed: int) -> EncodedSamples:
    """Draw rows for a learner that takes no sample weights, or only few rows.

    Args:
        samples: The training rows.
        count: The sample size.
        seed: The random seed.

    Returns:
        A systematic sample that holds both classes.
    """
    indices = draw_systematic_sample(samples.weight, count, np.random.default_rng(seed))
    indices[0], indices[-1] = samples.is_fraud.argmax(), samples.is_fraud.argmin()
    return samples.take(indices)


def assign_stratified_folds(
    is_fraud: np.ndarray, fold_count: int, generator: np.random.Generator
) -> np.ndarray:
    """Assign each run of `fold_count` rows of a class to all folds, in random order.

    Args:
        is_fraud: The labels.
        fold_count: The number of folds, at most 256.
        generator: The random generator.

    Returns:
        Each row's fold index.
    """
    fold_indices = np.empty(len(is_fraud), np.uint8)
    permutations = generator.permuted(np.tile(np.arange(fold_count, dtype=np.uint8), (256, 1)), axis=1)
    for in_class in (is_fraud, ~is_fraud):
        row_count = np.count_nonzero(in_class)
        choices = generator.integers(256, size=row_count // fold_count + 1)
        fold_indices[in_class] = permutations.take(choices, axis=0).ravel()[:row_count]
    return fold_indices


def assign_stratified_groups(
    is_fraud: np.ndarray, group_codes: np.ndarray, shares: np.ndarray, seed: int
) -> np.ndarray:
    """Assign whole groups to subsets, so that each subset gets its share of each class.

    Args:
        is_fraud: The labels.
        group_codes: Each row's group, as a non-negative integer.
        shares: The target share of each subset. They sum to 1.
        seed: The seed of the groups' order.

    Returns:
        Each row's subset index.
    """
    row_counts = np.bincount(group_codes)
    fraud_counts = np.bincount(group_codes[is_fraud], minlength=len(row_counts))
    order = np.random.default_rng(seed).permutation(np.flatnonzero(row_counts))
    subset_indices = np.zeros(len(row_counts), dtype=np.intp)
    has_fraud = (fraud_counts > 0)[order]
    for groups, counts in ((order[has_fraud], fraud_counts), (order[~has_fraud], row_counts)):
        sizes = counts[groups]
        boundaries = np.searchsorted(np.cumsum(sizes) - sizes / 2, np.cumsum(shares)[:-1] * sizes.sum())
        if len(groups) >= len(shares):  # keep every subset non-empty
            offsets = np.arange(1, len(shares))
            clipped = np.clip(boundaries - offsets, 0, len(groups) - len(shares))
            boundaries = np.maximum.accumulate(clipped) + offsets
        for index, members in enumerate(np.split(groups, boundaries)[1:], 1):
            subset_indices[members] = index
    return subset_indices[group_codes]
