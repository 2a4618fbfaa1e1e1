"""Sampling and scaling of the rows and columns that a feature search uses."""

import numpy as np

from qfraud.core.encoding import Encoder
from qfraud.core.samples import EncodedSamples
from qfraud.errors import InputError
from qfraud.qkernel.svm.booster import compute_tree_importances
from qfraud.qkernel.svm.config import Scaling
from qfraud.qkernel.svm.pipeline import WorkingSet
from qfraud.qkernel.svm.reducer import InputReducer
from qfraud.qkernel.svm.row_sampler import draw_weighted_sample

_VALIDATION_FRACTION = 0.4  # Grossi et al. train on 1,500 rows and validate on 1,000


def prepare_search_rows(
    samples: EncodedSamples, encoder: Encoder, max_rows: int, sampling: str, scaling: Scaling, seed: int
) -> tuple[EncodedSamples, EncodedSamples]:
    """Draw, split and scale the rows of a search.

    Args:
        samples: Encoded rows.
        encoder: The encoder of `samples`.
        max_rows: Maximum number of training and validation rows together.
        sampling: As for `QSVMClassifier`.
        scaling: As for `QSVMClassifier`.
        seed: Seed of the sample and the split.

    Returns:
        Training rows and validation rows, with one scaled value per column of the table.

    Raises:
        InputError: If a class has fewer than 2 rows.
    """
    if (minority_count := np.bincount(samples.is_fraud).min()) < 2:
        raise InputError(
            f"One class has {minority_count} sample; the search requires 2, for training and validation."
        )
    generator = np.random.default_rng(seed)
    if sampling != "hard":
        indices, weight = draw_weighted_sample(samples, max_rows, sampling, generator)
        samples = EncodedSamples(samples.matrix[indices], samples.is_fraud[indices], weight)
    working_set = WorkingSet(samples, encoder, max_rows, "rate", seed)
    candidates, column_count = working_set.samples, len(encoder.names)
    values = candidates.matrix[:, :column_count].copy()
    # One qubit encodes a whole column, so missing values are imputed above the column's maximum.
    for indicator, source in enumerate(working_set.columns.source_indices[column_count:], column_count):
        values[candidates.matrix[:, indicator] > 0, source] = values[:, source].max() + 1
    is_validation = np.zeros(len(values), bool)
    for indices in (np.flatnonzero(candidates.is_fraud), np.flatnonzero(~candidates.is_fraud)):
        is_validation[generator.permutation(indices)[: round(_VALIDATION_FRACTION * len(indices))]] = True
    scaler = InputReducer()
    training = EncodedSamples(values, candidates.is_fraud, candidates.weight).take(~is_validation)
    scaler.fit_transform(
        training, working_set.columns, column_count, list(range(column_count)), scaling, seed
    )
    scaled = EncodedSamples(scaler.transform(values), candidates.is_fraud, candidates.weight)
    return scaled.take(~is_validation), scaled.take(is_validation)


def rank_columns(training: EncodedSamples, seed: int) -> np.ndarray:
    """Order columns by their importance to a `ShallowBooster`.

    Args:
        training: Scaled training rows.
        seed: Seed of the booster.

    Returns:
        Column indices, most important first and constant columns last.
    """
    importance = compute_tree_importances(training.matrix, training.is_fraud, seed)
    return np.argsort(np.where(training.matrix.std(axis=0) > 1e-9, -importance, 1), kind="stable")
