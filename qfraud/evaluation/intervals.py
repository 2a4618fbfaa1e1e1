"""Confidence intervals for a mean over repeated splits of one data set."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Estimate:
    """A mean with its 95% confidence interval.

    Attributes:
        mean: The point estimate.
        low: Lower bound; NaN with fewer than two values.
        high: Upper bound; NaN with fewer than two values.
    """

    mean: float
    low: float
    high: float

    def clip_interval(self, low: float, high: float) -> Estimate:
        """Clip the interval to the range of the metric.

        Args:
            low: Minimum of the metric.
            high: Maximum of the metric.

        Returns:
            An estimate with the same mean.
        """
        return Estimate(self.mean, *np.clip([self.low, self.high], low, high).tolist())

    @property
    def verdict(self) -> str:
        """The conclusion for a paired difference of a metric for which higher is better."""
        return "better" if self.low > 0 else "worse" if self.high < 0 else "no clear difference"


def estimate_mean(values: ArrayLike, test_train_ratio: float) -> Estimate:
    """Compute the corrected resampled t interval of Nadeau and Bengio (2003).

    Overlapping splits give correlated results, so the uncorrected interval would shrink to zero width
    as splits are added. `test_train_ratio` bounds the corrected variance from below.

    Args:
        values: The metric on each split. Non-finite values are ignored.
        test_train_ratio: Test row count divided by training row count.

    Returns:
        The mean and its interval.
    """
    finite_values = np.asarray(values, dtype=np.float64)
    finite_values = finite_values[np.isfinite(finite_values)]
    value_count = len(finite_values)
    mean = float(finite_values.mean()) if value_count else np.nan
    if value_count < 2:
        return Estimate(mean, np.nan, np.nan)
    standard_error = np.sqrt((1 / value_count + test_train_ratio) * finite_values.var(ddof=1))
    half_width = float(stdtrit(value_count - 1, (1 + CONFIDENCE) / 2) * standard_error)
    return Estimate(mean, mean - half_width, mean + half_width)
