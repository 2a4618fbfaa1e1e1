"""The operations that an export format provides."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from qfraud.qboost.features.expressions import Binned, Projection


class ExportBackend(Protocol):
    """Builds a computation on one row. Each method returns the name of its result.

    A result is either a number, which may be missing, or a non-negative integer index.
    """

    def read_number(self, column: str) -> str:
        """Read a numeric input column."""

    def read_time(self, column: str) -> str:
        """Read a date or timestamp column as Unix seconds."""

    def read_category(self, column: str, index_by_text: dict[str, int], ignore_case: bool) -> str:
        """Map a text column to an index, which is 0 for missing and unlisted text.

        With `ignore_case`, the backend may also ignore ASCII letter case and outer spaces.
        """

    def add_constant(self, value: float) -> str:
        """Define a constant number."""

    def subtract(self, left: str, right: str) -> str:
        """Subtract two numbers."""

    def divide(self, left: str, right: str) -> str:
        """Divide two numbers as IEEE 754 does."""

    def project(self, operands: Sequence[str], projection: Projection) -> str:
        """Evaluate `projection` on the numbers `operands`."""

    def find_bin(self, operand: str, binned: Binned) -> str:
        """Evaluate `binned` on the number `operand`."""

    def combine_indices(self, indices: Sequence[str], strides: Sequence[int]) -> str:
        """Compute the dot product of `indices` and `strides`."""

    def find_key(self, key: str, keys: np.ndarray) -> str:
        """Find the position of the index `key` in `keys`, counted from 1; 0 if it is absent."""

    def gather(self, array: np.ndarray, index: str) -> str:
        """Read an element of a constant array: an index if its type is integral, and otherwise a number."""

    def serialize(self, terms: Sequence[str], intercept: float) -> bytes:
        """Return the file's content. Its output is the logistic function of `terms` plus `intercept`."""
