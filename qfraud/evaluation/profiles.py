"""Samples of the training rows, from which a detector derives its baselines for drift and attributions."""

import numpy as np

from qfraud.core.base import FraudClassifier
from qfraud.core.encoding import Encoder
from qfraud.core.samples import EncodedSamples
from qfraud.core.sampling import draw_balanced_indices
from qfraud.data import Dataset
from qfraud.evaluation.reasons import compute_shapley_values

_PROFILE_SAMPLE_SIZE = 5_000
_IMPORTANCE_ROWS_PER_CLASS = 32


def draw_profile_sample(encoder: Encoder, dataset: Dataset, seed: int) -> EncodedSamples:
    """Draw the rows that represent the training distribution.

    Args:
        encoder: The model's encoder.
        dataset: The training rows.
        seed: Seed of the sample.

    Returns:
        At most 5,000 encoded rows.
    """
    indices, weight = np.arange(len(dataset)), dataset.weight
    if len(dataset) > _PROFILE_SAMPLE_SIZE:
        # Rows are drawn in proportion to weight, so each draw has weight 1.
        cumulative = np.cumsum(dataset.weight)
        points = np.random.default_rng(seed).random(_PROFILE_SAMPLE_SIZE) * cumulative[-1]
        indices, draw_counts = np.unique(np.searchsorted(cumulative, points), return_counts=True)
        weight = draw_counts.astype(float)
    return EncodedSamples(encoder.transform(dataset.features[indices]), dataset.is_fraud[indices], weight)


def compute_mean_attributions(
    model: FraudClassifier, dataset: Dataset, reference_row: np.ndarray, seed: int
) -> np.ndarray:
    """Compute each feature's mean absolute Shapley value on a balanced sample.

    Args:
        model: The fitted model, with exact kernels.
        dataset: The training rows.
        reference_row: The encoded baseline of the attributions.
        seed: Seed of the sample.

    Returns:
        One value per feature.
    """
    generator = np.random.default_rng(seed)
    indices = draw_balanced_indices(dataset.is_fraud, dataset.weight, _IMPORTANCE_ROWS_PER_CLASS, generator)
    matrix = model.encoder_.transform(dataset.features[indices])
    return np.abs(compute_shapley_values(model._compute_margin, matrix, reference_row)).mean(axis=0)
