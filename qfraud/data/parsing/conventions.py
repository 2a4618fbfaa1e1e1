"""The number and date conventions of a training table, which resolve ambiguous values in later tables."""

from dataclasses import dataclass, field

import numpy as np

from qfraud.data.parsing.dates import SECONDS_PER_DAY

_RANGE_MARGIN = 10
_MAX_DATE_DISTANCE = 2 * 365 * SECONDS_PER_DAY


@dataclass(kw_only=True)
class Conventions:
    """How a training table wrote its numbers and dates, and what range they had.

    Attributes:
        separator: Field separator of the training file.
        decimal: Its decimal mark, if its values showed one.
        date_order: Its date order, if its values showed one.
        quantiles: The 1st, 50th and 99th percentile of each numeric column's absolute values and of the
            time column's Unix times.
        rounded_columns: Numeric columns with at most two decimal places.
        percent_columns: Numeric columns that were written with a percent sign.
        scales_percent: Whether 7% is 0.07. It is False in models of format 1, which read 7% as 7.
    """

    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    quantiles: dict[str, list[float]] = field(default_factory=dict, repr=False)
    rounded_columns: list[str] = field(default_factory=list, repr=False)
    percent_columns: list[str] = field(default_factory=list)
    scales_percent: bool = True

    def is_percent_scaled(self, name: str) -> bool:
        """Decide whether a column's percentages are divided by 100.

        Args:
            name: Training column.

        Returns:
            False if training had percentage points without the sign, such as 7 for 7%.
        """
        has_percentage_points = name in self.quantiles and self.quantiles[name][1] > 1
        return self.scales_percent and (name in self.percent_columns or not has_percentage_points)

    def count_plausible_numbers(self, name: str, values: np.ndarray) -> int:
        """Count the numbers that have the magnitude and precision of a training column.

        Args:
            name: Training column.
            values: One interpretation of ambiguous cells.

        Returns:
            The count; 0 if the column's range is unknown.
        """
        low, _, high = self.quantiles.get(name, [np.nan] * 3)
        is_plausible = (abs(values) >= low / _RANGE_MARGIN) & (abs(values) <= high * _RANGE_MARGIN)
        if name in self.rounded_columns:
            is_plausible &= is_rounded(values)
        return int(is_plausible.sum())

    def is_plausible_period(self, name: str, seconds: np.ndarray) -> bool:
        """Test whether dates are within two years of a training column's range.

        Args:
            name: Training column.
            seconds: One interpretation of ambiguous cells, as Unix times.

        Returns:
            False also if the column's range is unknown.
        """
        low, _, high = self.quantiles.get(name, [np.nan] * 3)
        return bool(low - _MAX_DATE_DISTANCE <= np.nanmedian(seconds) <= high + _MAX_DATE_DISTANCE)


def is_rounded(values: np.ndarray) -> np.ndarray:
    """Test which numbers have at most two decimal places.

    Args:
        values: Floats.

    Returns:
        A boolean mask.
    """
    return np.isclose(values, values.round(2), rtol=1e-7, atol=0)
