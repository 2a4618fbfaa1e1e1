"""The axes of a format-1 model file, which become expressions on load."""

import numpy as np

from qfraud.core.encoding import Encoder
from qfraud.preprocessing.target_encoding import TargetEncoder
from qfraud.qboost.features.crosses import build_cross
from qfraud.qboost.features.expressions import Binned, Column, Comparison, Expression, Lookup
from qfraud.utils.stored import Stored


class Format1Bins(Stored):
    """The bins of several axes. Columns 2 to `size - 1` of `edges` hold an axis' edges."""

    is_category: np.ndarray
    edges: np.ndarray
    missing_bins: np.ndarray
    sizes: np.ndarray

    def build_expressions(self, operands: list[Expression]) -> list[Binned]:
        """Apply the bins to their operands.

        Args:
            operands: The value of each axis.

        Returns:
            The axes.
        """
        fields = zip(operands, self.edges, self.sizes, self.missing_bins, self.is_category, strict=True)
        return [
            Binned(operand, edges[2:size], int(missing_bin), bool(is_category))
            for operand, edges, size, missing_bin, is_category in fields
        ]


class Format1Axes(Stored):
    """Axes in the order: columns, comparisons, target encodings, crosses."""

    encoder: Encoder
    plain: Format1Bins
    comparisons: np.ndarray
    crosses: np.ndarray
    rates: TargetEncoder
    derived: Format1Bins

    def build_expressions(self) -> list[Binned]:
        """Convert the axes.

        Returns:
            Axes that assign the same bins.
        """
        column_axes = self.plain.build_expressions([*map(Column, range(len(self.encoder.names)))])
        operands: list[Expression] = [
            Comparison(Column(left), Column(right), bool(is_ratio))
            for left, right, is_ratio in self.comparisons.tolist()
        ]
        for column, values in zip(self.rates.columns.tolist(), self.rates.log_lifts, strict=True):
            keys = np.arange(len(values))[:, None] - 1
            operands.append(Lookup((Column(column),), keys, values, float(values[-1]), "fraud rate"))
        crosses = [
            build_cross(column_axes[first], column_axes[second]) for first, second, _, _ in self.crosses
        ]
        cross_axes = [Binned(cross, cross.values[1:] - 0.5, 1, True) for cross in crosses]
        return column_axes + self.derived.build_expressions(operands) + cross_axes
