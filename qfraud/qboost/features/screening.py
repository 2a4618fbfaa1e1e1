"""The class-balanced sample on which derived features are screened and bins are placed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from qfraud.core.calibration import normalize_weights
from qfraud.core.samples import EncodedSamples
from qfraud.core.sampling import draw_balanced_indices
from qfraud.qboost.constants import BIN_COUNT
from qfraud.qboost.features.bins import assign_bins, fit_column_bins
from qfraud.qboost.features.expressions import Expression

MIN_STRENGTH = 20.0  # a little above the expected strength of noise
_ROWS_PER_CLASS = 2000
_QUANTILE_COUNT = 16
_QUANTILE_ROW_COUNT = 512
_SIGNIFICANCE_LEVEL = 0.01
_MIN_CONTINUOUS_BIN_COUNT = 21


@dataclass(frozen=True)
class DerivedFeature:
    """An expression, with out-of-fold values for the training rows whose labels it depends on.

    Attributes:
        expression: The feature, fitted on all training rows.
        sample_values: Its values, out of fold, on `ScreeningSample.indices`.
        training_values: Its out-of-fold values on all training rows, if it depends on their labels.
        is_category: Whether the values are unordered codes.
        direction: 1 or -1 if the score must increase or decrease with the feature, otherwise 0.
        is_model: Whether the feature is itself a classifier of several columns.
    """

    expression: Expression
    sample_values: np.ndarray
    training_values: np.ndarray | None = None
    is_category: bool = False
    direction: int = 0
    is_model: bool = False


class ScreeningSample:
    """Up to 2,000 training rows of each class. Balancing puts bin edges in the tails, where fraud is.

    Args:
        samples: The training rows, with `fold_indices`.
        is_category: Whether each column holds category codes.
        directions: The monotonic constraint of each column: -1, 0 or 1.
        generator: Random generator.

    Attributes:
        training: `samples`, with normalized weights.
        indices: The distinct indices of the sampled rows.
        repeats: Indices into the sample that repeat rows by weight, to equal class sizes.
        matrix: The sampled rows.
        is_fraud: Their labels.
        fold_indices: Their folds.
        fold_count: The number of folds of the training rows.
        column_axes: The bins of each column.
        bins: The sample's bins, of shape (column_count, row_count).
        strengths: Each column's chi-square statistic against the label, over 16 groups of bins.
    """

    def __init__(
        self,
        samples: EncodedSamples,
        is_category: np.ndarray,
        directions: np.ndarray,
        generator: np.random.Generator,
    ) -> None:
        assert samples.fold_indices is not None
        self.training = replace(samples, weight=normalize_weights(samples.is_fraud, samples.weight))
        self.is_category, self.directions, self.generator = is_category, directions, generator
        drawn_indices = draw_balanced_indices(samples.is_fraud, samples.weight, _ROWS_PER_CLASS, generator)
        self.indices, self.repeats = np.unique(drawn_indices, return_inverse=True)
        self.matrix, self.is_fraud = samples.matrix[self.indices], samples.is_fraud[self.indices]
        self.fold_indices = samples.fold_indices[self.indices]
        self.fold_count = int(samples.fold_indices.max()) + 1
        self.column_axes = fit_column_bins(self.matrix[self.repeats], is_category)
        self.bin_counts = np.array([axis.bin_count for axis in self.column_axes])
        self.bins = assign_bins(self.column_axes, self.matrix)
        self.strengths = self.compute_chi_square((self.bins + 3) // (BIN_COUNT // _QUANTILE_COUNT))

    @property
    def is_continuous(self) -> np.ndarray:
        """Whether each column is a number with many distinct values."""
        return ~self.is_category & (self.bin_counts >= _MIN_CONTINUOUS_BIN_COUNT)

    @property
    def is_informative(self) -> np.ndarray:
        """Whether each column's association with the label is well beyond chance."""
        return chdtrc(np.clip(self.bin_counts - 1, 1, _QUANTILE_COUNT), self.strengths) < _SIGNIFICANCE_LEVEL

    @property
    def is_high_cardinality(self) -> np.ndarray:
        """Whether each column has at least as many categories as an axis has bins."""
        return self.is_category & (self.bin_counts == BIN_COUNT)

    def select_strongest_columns(self, is_eligible: np.ndarray, count: int) -> list[int]:
        """Rank columns by strength.

        Args:
            is_eligible: A mask of columns.
            count: The maximum number of results.

        Returns:
            Indices of eligible columns, strongest first.
        """
        columns = np.flatnonzero(is_eligible)
        return columns[np.argsort(-self.strengths[columns], kind="stable")[:count]].tolist()

    def compute_strengths(self, values: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
        """Measure candidate features on the scale of `strengths`.

        Args:
            values: The values of each candidate on the sample.

        Returns:
            Each candidate's chi-square statistic over 16 quantile bins and a missing bin.
        """
        candidates = np.reshape(values, (len(values), len(self.indices)))
        subsample = np.sort(candidates[:, self.repeats[:: len(self.repeats) // _QUANTILE_ROW_COUNT]])
        step = subsample.shape[1] // _QUANTILE_COUNT
        bins = (~np.isnan(candidates)).view(np.uint8)
        for edges in subsample[:, step::step].T:
            bins += candidates > edges[:, None]
        return self.compute_chi_square(bins)

    def compute_chi_square(self, bins: np.ndarray) -> np.ndarray:
        """Test binned features for independence from the label.

        Args:
            bins: The sample's bins, of shape (feature_count, row_count).

        Returns:
            Each feature's chi-square statistic.
        """
        counts = np.array([np.bincount(keys, minlength=2 * BIN_COUNT) for keys in bins * 2 + self.is_fraud])
        counts = counts.reshape(-1, BIN_COUNT, 2)
        totals, rate = counts.sum(axis=2), self.is_fraud.mean()
        return ((counts[:, :, 1] - rate * totals) ** 2 / (totals * rate * (1 - rate) + 1)).sum(axis=1)


def select_top_indices(scores: np.ndarray, count: int, min_score: float) -> list[int]:
    """Rank candidates.

    Args:
        scores: The score of each candidate.
        count: The maximum number of results.
        min_score: The score that a result must exceed.

    Returns:
        Candidate indices, in descending order of score.
    """
    indices = np.argsort(-scores, kind="stable")[:count]
    return indices[scores[indices] > min_score].tolist()
