"""Drift of new rows from the training distribution, by the population stability index (PSI)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from qfraud.utils.stored import Stored

MODERATE_PSI, LARGE_PSI = 0.1, 0.25
# Deciles, and the outer percentiles, where frauds concentrate.
_BIN_QUANTILES = (0.01, *np.arange(1, 10) / 10, 0.99)
_CATEGORY_BIN_COUNT = 20
_SIGNIFICANCE_LEVEL = 0.001


@dataclass(frozen=True)
class Drift:
    """One column's drift.

    Attributes:
        psi: The population stability index; 0 for identical distributions.
        verdict: "stable", "moderate" or "large". A PSI within sampling error is "stable".
        missing_before: The fraction of missing values in training.
        missing_now: The fraction of missing values and unseen categories in the new rows.
    """

    psi: float
    verdict: str
    missing_before: float
    missing_now: float


@dataclass(frozen=True)
class Histogram(Stored):
    """A column's binned distribution.

    Attributes:
        edges: The bins' inclusive upper edges. Two more bins hold larger values and missing values.
        fractions: The weighted fraction of rows in each bin.
        effective_row_count: The effective sample size of the rows.
    """

    edges: np.ndarray
    fractions: np.ndarray
    effective_row_count: float

    def compute_quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Approximate quantiles of the values that are not missing.

        Args:
            levels: The quantile levels, from 0 to 1.

        Returns:
            For each level, the upper edge of the bin that contains it.
        """
        cumulative = np.cumsum(self.fractions[:-1])
        indices = np.searchsorted(cumulative, levels * cumulative[-1] - 1e-9)
        return self.edges[np.minimum(indices, len(self.edges) - 1)]

    def measure_drift(self, values: np.ndarray, weight: np.ndarray) -> Drift:
        """Compare new values of the column with this distribution.

        Args:
            values: The new values; NaN is missing.
            weight: Their sample weights.

        Returns:
            The drift of `values`.
        """
        current = _bin_values(self.edges, values, weight)
        row_counts = np.array([self.effective_row_count, current.effective_row_count])
        is_occupied = (self.fractions > 0) | (current.fractions > 0)
        # A pseudocount of half a row keeps the index finite when a bin is empty.
        smoothing = 0.5 / row_counts.min()
        expected, actual = self.fractions[is_occupied] + smoothing, current.fractions[is_occupied] + smoothing
        psi = float(np.sum((actual - expected) * np.log(actual / expected)))
        # Without drift, PSI is chi-squared distributed up to this factor (Yurdakul and Naranjo, 2020).
        critical_psi = chdtri(max(is_occupied.sum() - 1, 1), _SIGNIFICANCE_LEVEL) * (1 / row_counts).sum()
        verdict = (
            "stable" if psi < max(MODERATE_PSI, critical_psi) else "moderate" if psi < LARGE_PSI else "large"
        )
        return Drift(psi, verdict, float(self.fractions[-1]), float(current.fractions[-1]))


def build_histogram(values: np.ndarray, weight: np.ndarray, is_category: bool = False) -> Histogram:
    """Build the histogram against which a column's drift is measured.

    Args:
        values: Numbers, or category codes in order of decreasing frequency; NaN is missing.
        weight: Sample weights.
        is_category: Whether `values` are category codes.

    Returns:
        A histogram over quantile bins, or over the most frequent categories.
    """
    if is_category:
        return _bin_values(np.arange(_CATEGORY_BIN_COUNT, dtype=float), values, weight)
    return _bin_values(np.unique(compute_weighted_quantiles(values, weight, _BIN_QUANTILES)), values, weight)


def compute_weighted_quantiles(
    values: np.ndarray, weight: np.ndarray, levels: tuple[float, ...]
) -> np.ndarray:
    """Compute weighted quantiles without interpolation.

    Args:
        values: The values; NaN is ignored.
        weight: Their sample weights.
        levels: The quantile levels, from 0 to 1.

    Returns:
        One of `values` for each level, or an empty array if all values are missing.
    """
    present_indices = np.flatnonzero(~np.isnan(values))
    if not len(present_indices):
        return np.empty(0)
    order = present_indices[np.argsort(values[present_indices])]
    cumulative_weight = np.cumsum(weight[order])
    return values[order[np.searchsorted(cumulative_weight, np.multiply(levels, cumulative_weight[-1]))]]


def _bin_values(edges: np.ndarray, values: np.ndarray, weight: np.ndarray) -> Histogram:
    """Build the histogram of `values` over the given edges."""
    bin_indices = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
    totals = np.bincount(bin_indices, weight, minlength=len(edges) + 2)
    return Histogram(edges, totals / totals.sum(), float(weight.sum() ** 2 / np.square(weight).sum()))
