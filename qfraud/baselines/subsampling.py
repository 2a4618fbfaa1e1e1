"""Importance sampling of a large table, guided by a pilot model."""

from collections.abc import Callable

import numpy as np

from qfraud.core.samples import EncodedSamples
from qfraud.core.sampling import compute_class_inclusion_probabilities

_ROWS_PER_MINORITY_ROW = 8


def draw_hard_rows(
    samples: EncodedSamples,
    predict_margin: Callable[[], np.ndarray],
    min_class_size: int,
    generator: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Subsample each large class, preferring the rows on which a pilot model has a high loss.

    Args:
        samples: The rows.
        predict_margin: Returns the pilot's log-odds of each row. Called only if a class is subsampled.
        min_class_size: The expected sample size of a class, unless the minority class requires more.
        generator: The random generator.

    Returns:
        The indices of the drawn rows, and weights with which they represent all rows.
    """
    class_sizes = np.bincount(samples.is_fraud, minlength=2)
    class_size = max(min_class_size, _ROWS_PER_MINORITY_ROW * int(class_sizes.min()))
    if class_sizes.max() <= 2 * class_size:
        return np.arange(len(samples)), samples.weight
    margin, probability = predict_margin(), np.ones(len(samples))
    for label in (False, True):
        rows = samples.is_fraud == label
        probability[rows] = compute_class_inclusion_probabilities(
            margin[rows], samples.weight[rows], label, class_size
        )
    indices = np.flatnonzero(generator.random(len(samples)) < probability)
    return indices, samples.weight[indices] / probability[indices]
