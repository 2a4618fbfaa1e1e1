"""Quadratic problems over the simplex and over binary variables."""

import copy
from functools import cached_property
from typing import Any, Self, override

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from qfraud.errors import InputError
from qfraud.utils.stored import Stored
from qfraud.utils.validation import check_number

MAX_DENSE_VARIABLES, MAX_SPARSE_VARIABLES = 10_000, 10_000_000
MAX_ENTRIES = MAX_DENSE_VARIABLES**2

type Matrix = ArrayLike | sparse.sparray | sparse.spmatrix


class Problem(Stored):
    """Minimize `w'Jw + C'w + offset`. A subclass defines the feasible set.

    Args:
        J: The quadratic coefficients, an array or a SciPy sparse matrix of shape `(n, n)`. Stored as a
            read-only, symmetrized copy. A `BinaryProblem` keeps a sparse `J` sparse, as a `csr_array`.
        C: The linear coefficients, of shape `(n,)`. Stored as a read-only copy.
        offset: The constant term.

    Attributes:
        negated: Whether the coefficients are the negation of an objective to be maximized.

    Raises:
        InputError: If the shapes disagree, a value is not finite, or `n` exceeds the limit: 10,000 for a
            dense `J` and 10,000,000 for a sparse one.
    """

    binary = False
    negated = False
    max_nonzero: int | None = None

    def __init__(self, J: Matrix, C: ArrayLike, offset: float = 0.0) -> None:
        linear = _to_float_array("C", C)
        if linear.ndim == 2 and 1 in linear.shape:
            linear = linear.ravel()
        size, is_sparse = linear.size, self.binary and sparse.issparse(J)
        quadratic: Any = J if sparse.issparse(J) else _to_float_array("J", J)
        check_problem_size(size, quadratic.nnz if is_sparse else None)
        if linear.ndim != 1 or size == 0 or quadratic.shape != (size, size):
            raise InputError(
                f"J has shape {quadratic.shape} and C has shape {linear.shape}; "
                "expected (n, n) and (n,) with n >= 1."
            )
        if sparse.issparse(quadratic):
            quadratic = sparse.csr_array(quadratic)
            quadratic.data = _to_float_array("J", quadratic.data)
            quadratic = quadratic if is_sparse else quadratic.toarray()
        self.J: Any = (quadratic + quadratic.T) / 2
        if is_sparse:
            self.J.sum_duplicates()
        else:
            self.J = np.ascontiguousarray(self.J)
        self.C = linear.copy()
        self._coefficients.flags.writeable = self.C.flags.writeable = False
        self.offset = float(_to_float_array("offset", offset))

    @property
    def size(self) -> int:
        """The number of variables."""
        return len(self.C)

    @property
    def max_support_size(self) -> int:
        """The maximum number of nonzero weights in a feasible solution."""
        return min(self.max_nonzero or self.size, self.size)

    @property
    def capped(self) -> bool:
        """Whether `max_nonzero` is below the number of variables."""
        return self.max_support_size < self.size

    @property
    def objective_sign(self) -> int:
        """The factor that converts the minimized objective to the original one: -1 if `negated`, else 1."""
        return -1 if self.negated else 1

    @property
    def is_sparse(self) -> bool:
        """Whether `J` is a sparse matrix."""
        return sparse.issparse(self.J)

    @cached_property
    def nonzero_count(self) -> int:
        """The number of nonzero entries of `J`."""
        return int(np.count_nonzero(self._coefficients != 0))

    @cached_property
    def scale(self) -> float:
        """The largest absolute coefficient."""
        values = self._coefficients
        return float(max(values.max(initial=0), -values.min(initial=0), np.abs(self.C).max()))

    @property
    def _coefficients(self) -> np.ndarray:
        """The stored entries of `J`."""
        return self.J.data if self.is_sparse else self.J

    def to_dense(self) -> np.ndarray:
        """Get `J` as an array.

        Returns:
            `J` itself if it is dense.

        Raises:
            InputError: If the problem has more than 10,000 variables.
        """
        check_problem_size(self.size)
        return self.J.toarray() if self.is_sparse else self.J

    def to_sparse(self) -> sparse.csr_array:
        """Get `J` as a sparse matrix.

        Returns:
            `J` itself if it is sparse.
        """
        if self.is_sparse:
            return self.J
        # Several times faster than csr_array(J), which converts through coordinates.
        indices = np.flatnonzero(self.J != 0)
        row_starts = np.searchsorted(indices, np.arange(self.size + 1) * self.size)
        return sparse.csr_array((self.J.take(indices), indices % self.size, row_starts), shape=self.J.shape)

    def negate(self) -> Self:
        """Make the problem whose minimum is this objective's maximum.

        Returns:
            A problem with the same constraints, negated coefficients and the opposite `negated`.
        """
        problem = copy.copy(self)
        Problem.__init__(problem, -self.J, -self.C, -self.offset)
        problem.negated = not self.negated
        return problem

    def objective(self, weights: ArrayLike) -> float:
        """Evaluate the objective at one point, which need not be feasible.

        Args:
            weights: One value per variable.

        Returns:
            The objective, including `offset`.
        """
        return float(self.objectives(np.reshape(weights, (1, -1)))[0])

    def objectives(self, samples: ArrayLike) -> np.ndarray:
        """Evaluate the objective at several points.

        Args:
            samples: One row of weights per point.

        Returns:
            The objective of each row, including `offset`.

        Raises:
            InputError: If the rows do not have one value per variable.
        """
        rows = np.asarray(samples, dtype=np.float64)
        if rows.ndim != 2 or rows.shape[1] != self.size:
            raise InputError(f"The weights have shape {rows.shape}; expected rows of {self.size:,} values.")
        products = (self.J @ rows.T).T if self.is_sparse else rows @ self.J
        return np.einsum("ij,ij->i", products + self.C, rows) + self.offset

    def compute_gradient(self, weights: np.ndarray) -> np.ndarray:
        """Compute the objective's gradient, from the rows of `J` whose weight is nonzero.

        Args:
            weights: One value per variable.

        Returns:
            `2 * J @ weights + C`.
        """
        support = np.flatnonzero(weights)
        return 2 * np.einsum("i,ij->j", weights[support], self.to_dense()[support]) + self.C

    def repair_samples(self, samples: np.ndarray) -> np.ndarray:
        """Map samples to the feasible set.

        Args:
            samples: One row of weights per sample.

        Returns:
            The repaired rows. A row without a positive value becomes all zeros.
        """
        raise NotImplementedError

    def is_feasible(self, weights: ArrayLike, tolerance: float = 1e-9) -> bool:
        """Test the constraints.

        Args:
            weights: One value per variable.
            tolerance: The maximum absolute violation per weight.

        Returns:
            True if `weights` satisfies every constraint.
        """
        row = np.reshape(np.asarray(weights, dtype=np.float64), (1, -1))
        if row.size != self.size or not np.isfinite(row).all():
            return False
        feasible_row = self.repair_samples(row)
        return bool((self.binary or feasible_row.any()) and np.abs(feasible_row - row).max() <= tolerance)

    @override
    def _get_stored_state(self) -> dict[str, Any]:
        return super()._get_stored_state() | {"J": get_csr_arrays(self.J) if self.is_sparse else self.J}

    @override
    def _restore_state(self, state: dict[str, Any]) -> None:
        super()._restore_state(state)
        if isinstance(self.J, tuple):
            self.J = make_csr_matrix(self.J, self.size)

    def __repr__(self) -> str:
        constraint = f", at most {self.max_nonzero} nonzero" if self.capped else ""
        return f"<{type(self).__name__} of {self.size} variables{constraint}>"


class SimplexProblem(Problem):
    """Minimize `w'Jw + C'w + offset` subject to `w >= 0` and `sum(w) = 1`.

    Args:
        J: The quadratic coefficients, of shape `(n, n)`.
        C: The linear coefficients, of shape `(n,)`.
        offset: The constant term.
        max_nonzero: The maximum number of nonzero weights. This cardinality constraint (the cap) makes the
            problem combinatorial.
    """

    def __init__(self, J: Matrix, C: ArrayLike, offset: float = 0.0, max_nonzero: int | None = None) -> None:
        super().__init__(J, C, offset)
        if max_nonzero is not None:
            check_number("max_nonzero", max_nonzero, 1, integer=True)
        self.max_nonzero = None if max_nonzero is None else int(max_nonzero)

    @override
    def repair_samples(self, samples: np.ndarray) -> np.ndarray:
        rows = np.maximum(samples, 0.0)
        if self.capped:
            np.put_along_axis(rows, np.argsort(-rows, kind="stable")[:, self.max_nonzero :], 0.0, axis=1)
        totals = rows.sum(axis=1, keepdims=True)
        return rows / np.where(totals > 0, totals, 1.0)

    def to_homogeneous_form(self) -> tuple[np.ndarray, float]:
        """Fold the linear term into the matrix, using `sum(w) = 1`.

        Returns:
            `Q` and `constant` such that the objective is `w'Qw + constant` on the simplex, and `min(Q) = 0`.
        """
        matrix = self.J + (self.C[:, None] + self.C) / 2
        minimum = float(matrix.min())
        return matrix - minimum, minimum + self.offset


class BinaryProblem(Problem):
    """Minimize `w'Jw + C'w + offset` over `w` in `{0, 1}^n`: a QUBO.

    A penalty per selected learner, as in Neven et al.'s QBoost, is a constant added to `C`.
    """

    binary = True

    @override
    def repair_samples(self, samples: np.ndarray) -> np.ndarray:
        return (samples > 0.5).astype(np.float64)


def check_problem_size(variable_count: int, sparse_entry_count: int | None = None) -> None:
    """Check the size limits, before a matrix is allocated.

    Args:
        variable_count: The number of variables.
        sparse_entry_count: The number of stored entries of a sparse `J`; None for a dense one.

    Raises:
        InputError: If a count exceeds its limit.
    """
    is_sparse = sparse_entry_count is not None
    limit, storage = (MAX_SPARSE_VARIABLES, "sparse") if is_sparse else (MAX_DENSE_VARIABLES, "dense")
    for count, maximum, unit in (
        (variable_count, limit, "variables"),
        (sparse_entry_count, MAX_ENTRIES, "entries"),
    ):
        if (count or 0) > maximum:
            raise InputError(f"The problem has {count:,} {unit}; the limit for a {storage} J is {maximum:,}.")


def get_csr_arrays(matrix: sparse.csr_array) -> tuple[np.ndarray, ...]:
    """Split a sparse matrix for storage.

    Args:
        matrix: The matrix.

    Returns:
        Its `data`, `indices` and `indptr`.
    """
    return matrix.data, matrix.indices, matrix.indptr


def make_csr_matrix(arrays: tuple[np.ndarray, ...], size: int) -> sparse.csr_array:
    """Rebuild a stored matrix. Its indices are validated, since compiled code does not check bounds.

    Args:
        arrays: The result of `get_csr_arrays`.
        size: The number of rows and of columns.

    Returns:
        The matrix.

    Raises:
        ValueError: If the arrays are inconsistent.
    """
    matrix = sparse.csr_array(arrays, shape=(size, size))
    matrix.check_format(full_check=True)
    return matrix


def _to_float_array(name: str, value: ArrayLike) -> np.ndarray:
    """Convert the parameter `name` to a float64 array of finite values."""
    try:
        array = np.asarray(value).astype(np.float64, casting="same_kind", copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}") from error
    if nonfinite_count := np.count_nonzero(~np.isfinite(array)):
        raise InputError(f"{name} contains {nonfinite_count:,} NaN or infinite values; all must be finite.")
    return array
