"""Conversion of encoded rows to finite, standardized numbers."""

import numpy as np

from qfraud.core.samples import EncodedSamples
from qfraud.preprocessing.target_encoding import TargetEncoder
from qfraud.utils.stored import Stored

_MAX_Z_SCORE = 1e6
_OUTLIER_GAP_RATIO = 30


class Standardizer(Stored):
    """Target-encodes categories, imputes missing values by the median, and scales to unit variance.

    Args:
        samples: The training rows. The target encoding uses all of them.
        is_category: Whether each column holds category codes.
        rows: The rows of `samples` from which location and scale are estimated.

    Attributes:
        outlier_limits: Column index -> the distance from the median beyond which values are compressed.
            Only columns with isolated extreme values, such as a sentinel of 999999, have one.
    """

    def __init__(self, samples: EncodedSamples, is_category: np.ndarray, rows: np.ndarray | slice) -> None:
        self.target_encoder = TargetEncoder(samples, np.flatnonzero(is_category))
        values = self._replace_categories(samples.matrix[rows], None)
        is_finite = np.isfinite(values)
        sorted_values = np.sort(np.where(is_finite, values, np.nan), axis=0)
        self.median = np.nan_to_num(sorted_values[is_finite.sum(axis=0) // 2, np.arange(values.shape[1])])
        imputed = np.where(is_finite, values, self.median)
        limits = map(_find_outlier_limit, imputed.T, self.median, strict=True)
        self.outlier_limits = {column: limit for column, limit in enumerate(limits) if limit is not None}
        self.low, self.high = imputed.min(axis=0), imputed.max(axis=0)
        imputed = self._compress_outliers(imputed)
        # Scaling by a power of two is exact, and keeps the squares from overflowing or underflowing.
        exponents = np.frexp(np.abs(imputed).max(axis=0))[1]
        normalized = np.ldexp(imputed, -exponents)
        self.mean = np.ldexp(normalized.mean(axis=0), exponents)
        self.scale = np.where(self.high > self.low, np.ldexp(normalized.std(axis=0), exponents), 1.0)

    def transform(self, matrix: np.ndarray, target_encoded: np.ndarray | None = None) -> np.ndarray:
        """Standardize rows.

        Args:
            matrix: Encoded rows.
            target_encoded: For training rows, the out-of-fold encoding of their categorical columns.

        Returns:
            The z-scores.
        """
        with np.errstate(over="ignore"):
            z_scores = (self.impute(matrix, target_encoded) - self.mean) / self.scale
        return np.clip(z_scores, -_MAX_Z_SCORE, _MAX_Z_SCORE, out=z_scores)

    def impute(self, matrix: np.ndarray, target_encoded: np.ndarray | None = None) -> np.ndarray:
        """Replace categories, missing values and infinities, and compress outliers, without scaling.

        Args:
            matrix: Encoded rows.
            target_encoded: As for `transform`.

        Returns:
            Finite values. An infinity becomes the training minimum or maximum.
        """
        values = self._replace_categories(matrix, target_encoded)
        if not (is_finite := np.isfinite(values)).all():
            replacements = np.where(np.isnan(values), self.median, np.where(values > 0, self.high, self.low))
            values = np.where(is_finite, values, replacements)
        return self._compress_outliers(values)

    def _compress_outliers(self, values: np.ndarray) -> np.ndarray:
        """Map deviations beyond a column's limit, in order, to at most 8 times the limit."""
        values = values.copy() if self.outlier_limits else values
        for column, limit in self.outlier_limits.items():
            deviations = values[:, column] - self.median[column]
            is_outlier = np.abs(deviations) > limit
            log_ratios = np.log(np.abs(deviations[is_outlier])) - np.log(limit)
            compressed = np.copysign(limit * (1 + np.log1p(log_ratios)), deviations[is_outlier])
            values[is_outlier, column] = self.median[column] + compressed
        return values

    def _replace_categories(self, matrix: np.ndarray, target_encoded: np.ndarray | None) -> np.ndarray:
        if not len(self.target_encoder.columns):
            return matrix
        values = matrix.copy()
        values[:, self.target_encoder.columns] = (
            self.target_encoder.transform(matrix) if target_encoded is None else target_encoded
        )
        return values


def _find_outlier_limit(values: np.ndarray, median: float) -> float | None:
    """The deviation below the first large gap in the upper half of the nonzero deviations, if any."""
    deviations = np.abs(values - median)
    nonzero = np.sort(deviations[deviations > 1e-12 * abs(median)])  # smaller ones are rounding errors
    upper = nonzero[len(nonzero) // 2 :]
    gap_indices = np.flatnonzero(upper[1:] / _OUTLIER_GAP_RATIO > upper[:-1])
    return float(upper[gap_indices[0]]) if len(gap_indices) else None
