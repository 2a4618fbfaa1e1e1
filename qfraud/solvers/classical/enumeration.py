"""Exhaustive search for small combinatorial problems."""

from itertools import accumulate, combinations, islice
from math import comb

import numpy as np

from qfraud.parallel import split_range
from qfraud.solvers.problem import Problem, SimplexProblem

MAX_BINARY_VARIABLES = 26
MAX_SUPPORTS = 300_000
_BATCH_SIZE = 8192


def can_enumerate(problem: Problem) -> bool:
    """Test whether exhaustive search takes at most about one second.

    Args:
        problem: The problem to search.

    Returns:
        True if it is within `MAX_BINARY_VARIABLES` or `MAX_SUPPORTS`.
    """
    if problem.binary:
        return problem.size <= MAX_BINARY_VARIABLES
    support_counts = (comb(problem.size, size) for size in range(1, problem.max_support_size + 1))
    return all(total <= MAX_SUPPORTS for total in accumulate(support_counts))


def enumerate_binary(problem: Problem) -> np.ndarray:
    """Evaluate every binary assignment, as a matrix product over the two halves of the variables.

    Args:
        problem: A binary problem.

    Returns:
        The optimal weights.
    """
    half = problem.size // 2
    first = _list_assignments(half, 0, problem.size)
    second = _list_assignments(problem.size - half, half, problem.size)
    first_objectives, second_objectives = problem.objectives(first), problem.objectives(second)
    coupling = 2 * problem.to_dense() @ second.T
    candidates = []
    for rows in split_range(len(first), 128):
        objectives = first[rows] @ coupling + second_objectives + first_objectives[rows, None]
        row, column = divmod(int(objectives.argmin()), len(second))
        candidates.append(first[rows][row] + second[column])
    return candidates[problem.objectives(candidates).argmin()]


def enumerate_supports(problem: SimplexProblem) -> np.ndarray:
    """Evaluate the stationary point of every feasible support. `J` need not be convex.

    Args:
        problem: A simplex problem.

    Returns:
        The optimal weights.
    """
    matrix, _ = problem.to_homogeneous_form()
    matrix /= matrix.max() or 1.0
    candidates = []
    for support_size in range(1, problem.max_support_size + 1):
        supports = combinations(range(problem.size), support_size)
        while batch := list(islice(supports, _BATCH_SIZE)):
            if (weights := _find_best_stationary_point(matrix, np.array(batch))) is not None:
                candidates.append(weights)
    return candidates[problem.objectives(candidates).argmin()]


def _list_assignments(bit_count: int, start: int, size: int) -> np.ndarray:
    """Return rows of length `size` with every assignment of the `bit_count` variables from `start`."""
    rows = np.zeros((2**bit_count, size))
    rows[:, start : start + bit_count] = (np.arange(2**bit_count)[:, None] >> np.arange(bit_count)) & 1
    return rows


def _find_best_stationary_point(matrix: np.ndarray, supports: np.ndarray) -> np.ndarray | None:
    """Return the lowest stationary point that is interior to its support, if there is one."""
    # Adding 1 keeps the minimizer and makes the minimum positive, so w is proportional to inv(Q) 1.
    submatrices = matrix[supports[:, :, None], supports[:, None, :]] + 1.0
    # A singular submatrix attains its minimum on a smaller support too.
    is_regular = np.linalg.slogdet(submatrices)[0] != 0
    submatrices, supports = submatrices[is_regular], supports[is_regular]
    points = np.linalg.solve(submatrices, np.ones((*supports.shape, 1)))[:, :, 0]
    is_interior = (points > 0).all(axis=1)
    if not is_interior.any():
        return None
    points = points[is_interior] / points[is_interior].sum(axis=1, keepdims=True)
    best_index = np.einsum("si,sij,sj->s", points, submatrices[is_interior], points).argmin()
    weights = np.zeros(len(matrix))
    weights[supports[is_interior][best_index]] = points[best_index]
    return weights
