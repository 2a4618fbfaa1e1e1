"""The base class of kernels: input validation and blockwise scoring."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from qfraud.errors import InputError
from qfraud.parallel import split_range
from qfraud.utils.progress import track_step
from qfraud.utils.stored import Stored
from qfraud.utils.validation import check_number

MAX_ENTRIES = 2**29  # 4 GiB
_BLOCK_ENTRY_COUNT = 2**22


class Kernel(Stored, BaseEstimator):
    """A similarity function of rows. A subclass implements `_compute_matrix`.

    Attributes:
        bandwidth: Multiplier of the inputs.
    """

    bandwidth: float

    def __call__(self, A: ArrayLike, B: ArrayLike | None = None) -> np.ndarray:
        """Compute a kernel matrix.

        Args:
            A: Inputs of the matrix's rows.
            B: Inputs of its columns. If None or equal to `A`, the result is a symmetric training matrix.

        Returns:
            An array of shape `(len(A), len(B))`.

        Raises:
            InputError: If an input is not a finite numeric table, or the matrix exceeds `MAX_ENTRIES`.
        """
        left, right = self._validate_inputs(A, B)
        return self._compute_matrix(left, None if right is None or np.array_equal(left, right) else right)

    def evaluate(self, x_vec: ArrayLike, y_vec: ArrayLike | None = None) -> np.ndarray:
        """Compute a kernel matrix through qiskit-machine-learning's interface.

        Args:
            x_vec: Inputs of the matrix's rows.
            y_vec: Inputs of its columns.

        Returns:
            `self(x_vec, y_vec)`.
        """
        return self(x_vec, y_vec)

    def compute_cross_matrix(self, A: ArrayLike, B: ArrayLike) -> np.ndarray:
        """Compute a kernel matrix that is never symmetrized or repaired, even if `B` equals `A`.

        Args:
            A: Inputs of the matrix's rows.
            B: Inputs of its columns.

        Returns:
            An array of shape `(len(A), len(B))`.
        """
        return self._compute_matrix(*self._validate_inputs(A, B))

    def compute_weighted_sums(
        self, A: np.ndarray, centers: np.ndarray, coefficients: np.ndarray
    ) -> np.ndarray:
        """Compute `compute_cross_matrix(A, centers) @ coefficients` in bounded memory.

        Args:
            A: Inputs to score.
            centers: Inputs to compare them with, such as support vectors.
            coefficients: Weight of each center.

        Returns:
            One sum per row of `A`.
        """
        sums = np.empty(len(A))
        with track_step("Scoring", len(A)) as advance:
            for block in split_range(len(A), max(1, _BLOCK_ENTRY_COUNT // len(centers))):
                sums[block] = np.einsum("ij,j->i", self.compute_cross_matrix(A[block], centers), coefficients)
                advance(block.stop - block.start)
        return sums

    def estimate_standard_error(self, matrix: np.ndarray) -> float:
        """Estimate the shot noise of a matrix from this kernel.

        Args:
            matrix: Kernel entries.

        Returns:
            The root-mean-square standard error of an entry; 0 for an exact kernel.
        """
        return 0.0

    def _compute_matrix(self, left: np.ndarray, right: np.ndarray | None) -> np.ndarray:
        """Return the matrix of scaled inputs; `right=None` requests a training matrix."""
        raise NotImplementedError

    def _validate_inputs(self, A: ArrayLike, B: ArrayLike | None) -> tuple[np.ndarray, np.ndarray | None]:
        """Return both inputs scaled, after checking their shapes."""
        left, right = self._scale_inputs(A), None if B is None else self._scale_inputs(B)
        columns = left if right is None else right
        if left.shape[1] != columns.shape[1]:
            raise InputError(
                f"A has {left.shape[1]} columns and B has {columns.shape[1]}; they must be equal."
            )
        if len(left) * len(columns) > MAX_ENTRIES:
            raise InputError(
                f"A kernel matrix of {len(left):,} by {len(columns):,} exceeds the limit of {MAX_ENTRIES:,} "
                "entries. Pass the rows in blocks, or use QSVMClassifier, which subsamples them."
            )
        return left, right

    def _scale_inputs(self, table: ArrayLike) -> np.ndarray:
        """Return a finite float64 matrix multiplied by `bandwidth`."""
        check_number("bandwidth", self.bandwidth, 0)
        try:
            rows = np.atleast_2d(np.asarray(table).astype(np.float64, casting="same_kind", copy=False))
        except (TypeError, ValueError) as error:
            raise InputError(
                "Kernel inputs must be real numbers; QSVMClassifier also accepts text columns."
            ) from error
        if rows.ndim != 2 or not rows.size:
            raise InputError(f"Kernel inputs must be a non-empty 2D array; got shape {rows.shape}.")
        rows = rows * self.bandwidth + 0.0  # adding zero turns -0.0 into 0.0, so equal rows have equal bytes
        if not (is_finite := np.abs(rows) < 1e100).all():
            row_index, column_index = np.argwhere(~is_finite)[0]
            raise InputError(
                f"Row {row_index}, column {column_index} is {rows[row_index, column_index]}; "
                "kernel inputs must be finite."
            )
        return rows
