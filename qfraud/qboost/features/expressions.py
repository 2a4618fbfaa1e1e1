"""Declarative expressions over the columns of an encoded row.

Each expression yields one float64 per row, with NaN for a missing value. It uses only IEEE 754 comparisons
and basic arithmetic in a stated order, so scoring and the ONNX and SQL exports agree bit for bit.
Constructors validate their fields, also on load, because the compiled evaluator does not check bounds.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qfraud.qboost.constants import BIN_COUNT
from qfraud.utils.stored import Stored

MAX_LOOKUP_OPERANDS = 3
_MAX_NAMED_COLUMNS = 3


class Expression(Stored):
    """The base class of expressions. Instances are immutable and compared by identity."""

    def get_operands(self) -> tuple[Expression, ...]:
        """Get the direct subexpressions.

        Returns:
            The expressions whose values this one reads.
        """
        return ()

    def format_name(self, column_names: Sequence[str]) -> str:
        """Describe the expression in terms of the input columns.

        Args:
            column_names: The name of each column.

        Returns:
            A short label.
        """
        raise NotImplementedError

    def compute_column_shares(self) -> dict[int, float]:
        """Attribute the expression to the input columns.

        Returns:
            A share for each column index that it reads. The shares sum to one.
        """
        shares: dict[int, float] = {}
        for operand, weight in zip(self.get_operands(), self._weigh_operands(), strict=True):
            for column, share in operand.compute_column_shares().items():
                shares[column] = shares.get(column, 0.0) + weight * share
        return shares

    def _weigh_operands(self) -> np.ndarray:
        return np.full(len(self.get_operands()), 1 / len(self.get_operands()))

    def _is_valid(self) -> bool:
        return True

    def __post_init__(self) -> None:
        if not (all(isinstance(operand, Expression) for operand in self.get_operands()) and self._is_valid()):
            raise ValueError(f"invalid {type(self).__name__} expression")

    def _restore_state(self, state: dict[str, Any]) -> None:
        super()._restore_state(state)
        self.__post_init__()


@dataclass(frozen=True, eq=False)
class Column(Expression):
    """An input column: a number, or a category's index in `Encoder.categories`. Unseen text is missing.

    Attributes:
        index: The column index.
    """

    index: int

    def format_name(self, column_names: Sequence[str]) -> str:
        """Implement `Expression.format_name`."""
        return column_names[self.index]

    def compute_column_shares(self) -> dict[int, float]:
        """Implement `Expression.compute_column_shares`."""
        return {self.index: 1.0}

    def _is_valid(self) -> bool:
        return isinstance(self.index, int) and self.index >= 0


@dataclass(frozen=True, eq=False)
class Binned(Expression):
    """The bin of a value: `missing_bin` for NaN, otherwise 1 plus the number of `edges` at most the value.

    Attributes:
        operand: The value.
        edges: Ascending, finite bin edges.
        missing_bin: 0, or the bin that missing values share because training had none.
        is_category: Whether the bins are unordered.
    """

    operand: Expression
    edges: np.ndarray
    missing_bin: int
    is_category: bool

    @property
    def bin_count(self) -> int:
        """The number of bins, including bin 0."""
        return len(self.edges) + 2

    def get_operands(self) -> tuple[Expression, ...]:
        """Implement `Expression.get_operands`."""
        return (self.operand,)

    def format_name(self, column_names: Sequence[str]) -> str:
        """Implement `Expression.format_name`."""
        return self.operand.format_name(column_names)

    def _is_valid(self) -> bool:
        return self.edges.ndim == 1 and 0 <= self.missing_bin < self.bin_count <= BIN_COUNT


@dataclass(frozen=True, eq=False)
class Lookup(Expression):
    """The value stored for a combination of categories or bins.

    Attributes:
        operands: Categorical `Column` or `Binned` expressions.
        keys: Distinct combinations, of shape (key_count, operand_count). -1 matches a missing value.
        values: The value of each key.
        default: The value of any other combination; may be NaN.
        statistic: What the values are, such as "count"; empty if they only number the combinations.
    """

    operands: tuple[Expression, ...]
    keys: np.ndarray
    values: np.ndarray
    default: float
    statistic: str

    def get_operands(self) -> tuple[Expression, ...]:
        """Implement `Expression.get_operands`."""
        return self.operands

    def format_name(self, column_names: Sequence[str]) -> str:
        """Implement `Expression.format_name`."""
        names = " & ".join(operand.format_name(column_names) for operand in self.operands)
        return f"{names} ({self.statistic})" if self.statistic else f"({names})"

    def _is_valid(self) -> bool:
        has_valid_shape = self.keys.shape == (*self.values.shape, len(self.operands))
        return self.values.ndim == 1 and has_valid_shape and 1 <= len(self.operands) <= MAX_LOOKUP_OPERANDS


@dataclass(frozen=True, eq=False)
class Comparison(Expression):
    """`left / right` or `left - right`. As in IEEE 754, x / 0 is infinite and 0 / 0 is NaN.

    Attributes:
        left: The first operand.
        right: The second operand.
        is_ratio: Whether to divide.
    """

    left: Expression
    right: Expression
    is_ratio: bool

    def get_operands(self) -> tuple[Expression, ...]:
        """Implement `Expression.get_operands`."""
        return (self.left, self.right)

    def format_name(self, column_names: Sequence[str]) -> str:
        """Implement `Expression.format_name`."""
        left, right = (operand.format_name(column_names) for operand in self.get_operands())
        return f"({left} {'/' if self.is_ratio else '-'} {right})"


@dataclass(frozen=True, eq=False)
class Projection(Expression):
    """The sum of `coefficient * (clip(operand, low, high) - center)`, from the first operand to the last.

    A missing operand contributes zero, so the result is never missing.

    Attributes:
        operands: Numeric columns.
        low: The finite lower limit of each operand.
        high: The finite upper limit of each operand.
        centers: The center of each operand.
        coefficients: The coefficient of each operand.
    """

    operands: tuple[Expression, ...]
    low: np.ndarray
    high: np.ndarray
    centers: np.ndarray
    coefficients: np.ndarray

    def get_operands(self) -> tuple[Expression, ...]:
        """Implement `Expression.get_operands`."""
        return self.operands

    def format_name(self, column_names: Sequence[str]) -> str:
        """Implement `Expression.format_name`."""
        top_shares = Counter(self.compute_column_shares()).most_common(_MAX_NAMED_COLUMNS)
        names = [column_names[column] for column, _ in top_shares]
        return f"linear({', '.join(names)}{', ...' * (len(self.operands) > len(names))})"

    def _weigh_operands(self) -> np.ndarray:
        squared_ranges = (self.coefficients * (self.high - self.low)) ** 2 + 1e-30
        return squared_ranges / squared_ranges.sum()

    def _is_valid(self) -> bool:
        arrays = (self.low, self.high, self.centers, self.coefficients)
        return len(self.operands) > 0 and all(array.shape == (len(self.operands),) for array in arrays)
