"""Selection of all derived features, for QBoost's axes or as inputs of another model."""

import numpy as np

from qfraud.core.samples import EncodedSamples
from qfraud.parallel import limit_blas_threads
from qfraud.qboost.features.comparisons import derive_comparisons, derive_deviations
from qfraud.qboost.features.crosses import derive_crosses
from qfraud.qboost.features.program import Program
from qfraud.qboost.features.projections import derive_projections
from qfraud.qboost.features.screening import DerivedFeature, ScreeningSample
from qfraud.qboost.features.statistics import derive_category_statistics, derive_combination_statistics

_DERIVATIONS = (
    derive_category_statistics,
    derive_combination_statistics,
    derive_deviations,
    derive_comparisons,
    derive_crosses,
    derive_projections,
)


@limit_blas_threads()
def derive_features(sample: ScreeningSample) -> list[DerivedFeature]:
    """Select derived features of every kind.

    Args:
        sample: The screening sample of the training rows.

    Returns:
        The features. Each is monotonic in the columns that have a constraint.
    """
    return [feature for derive in _DERIVATIONS for feature in derive(sample)]


def fit_derived_columns(
    samples: EncodedSamples, is_category: np.ndarray, generator: np.random.Generator
) -> tuple[Program, np.ndarray]:
    """Fit the numeric derived features as additional columns for any model.

    Args:
        samples: The training rows, with `fold_indices`.
        is_category: Whether each column holds category codes.
        generator: Random generator.

    Returns:
        The program that computes the columns of new rows, and the training rows' out-of-fold values, of
        shape (feature_count, row_count). Constrain a model to increase in each "fraud rate" lookup, or its
        out-of-fold scores will be optimistic.
    """
    sample = ScreeningSample(samples, is_category, np.zeros(len(is_category), np.int8), generator)
    features = [feature for feature in derive_features(sample) if not feature.is_category]
    program = Program([feature.expression for feature in features])
    values = program.evaluate(samples.matrix)
    for feature_values, feature in zip(values, features, strict=True):
        if feature.training_values is not None:
            feature_values[:] = feature.training_values
    return program, values
