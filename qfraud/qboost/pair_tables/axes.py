"""The axes of the pair tables in training: binned input columns, then binned derived features."""

from dataclasses import dataclass, replace

import numpy as np

from qfraud.qboost.features.bins import assign_bins, fit_bins
from qfraud.qboost.features.derivation import derive_features
from qfraud.qboost.features.expressions import Binned, Column
from qfraud.qboost.features.screening import ScreeningSample
from qfraud.qboost.features.statistics import derive_category_statistics

_MIN_HIGH_CARDINALITY_CHI_SQUARE = 100.0  # random identifiers reach this with probability below 0.002


@dataclass(frozen=True)
class TrainingAxes:
    """The candidate axes and the training rows' bins on them.

    Attributes:
        axes: The expression of each axis.
        bins: Out-of-fold bins of shape (axis_count, row_count).
        directions: The monotonic constraint of each axis: -1, 0 or 1.
        is_candidate: Whether each axis may have tables.
        is_model: Whether each axis is itself a classifier of several columns.
        is_informative: Whether each axis is associated with the label on its own.
    """

    axes: list[Binned]
    bins: np.ndarray
    directions: np.ndarray
    is_candidate: np.ndarray
    is_model: np.ndarray
    is_informative: np.ndarray


def build_axes(sample: ScreeningSample, derived_features: bool) -> TrainingAxes:
    """Select the axes and bin the training rows.

    Args:
        sample: The screening sample of the training rows.
        derived_features: Whether an axis may read several columns.

    Returns:
        The axes.
    """
    features = derive_features(sample) if derived_features else derive_category_statistics(sample)
    derived_axes = [
        fit_bins(feature.expression, feature.sample_values[sample.repeats], feature.is_category)
        for feature in features
    ]
    # The bins of a feature with out-of-fold values are overwritten, so any cheap axis will do.
    evaluated_axes = [
        axis if feature.training_values is None else sample.column_axes[0]
        for axis, feature in zip(derived_axes, features, strict=True)
    ]
    bins = assign_bins(sample.column_axes + evaluated_axes, sample.training.matrix)
    for axis_bins, axis, feature in zip(bins[len(sample.column_axes) :], derived_axes, features, strict=True):
        if feature.training_values is not None:
            column = np.asarray(feature.training_values, np.float64)[:, None]
            axis_bins[:] = assign_bins([replace(axis, operand=Column(0))], column)[0]
    is_candidate = bins.min(axis=1) < bins.max(axis=1)
    is_uninformative = sample.compute_chi_square(sample.bins) < _MIN_HIGH_CARDINALITY_CHI_SQUARE
    is_candidate[: len(sample.column_axes)] &= ~(sample.is_high_cardinality & is_uninformative)
    is_candidate[0] |= not is_candidate.any()
    return TrainingAxes(
        sample.column_axes + derived_axes,
        bins,
        np.array([*sample.directions, *(feature.direction for feature in features)], np.float32),
        is_candidate,
        np.array([False] * len(sample.column_axes) + [feature.is_model for feature in features]),
        np.append(sample.is_informative, np.ones(len(features), bool)),
    )
