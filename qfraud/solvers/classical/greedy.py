"""Greedy forward selection."""

import heapq
from typing import override

import numpy as np

from qfraud.parallel import limit_blas_threads
from qfraud.solvers.base import Samples, Solver
from qfraud.solvers.classical.annealer import Deadline
from qfraud.solvers.classical.convex import solve_convex
from qfraud.solvers.problem import Problem

_PINV_TOLERANCE = 1e-12
# Above this support size, variables are added in blocks, since a refit per variable is expensive.
_SINGLE_STEP_LIMIT = 100


class GreedySolver(Solver):
    """Adds the variable that lowers the objective most and refits the weights, until no variable does."""

    name = "greedy"
    takes_binary = takes_cap = deterministic = True

    @override
    def sample(self, problem: Problem, seed: int) -> Samples:
        return Samples(select_forward(problem))


def select_forward(problem: Problem, deadline: Deadline | None = None) -> np.ndarray:
    """Run greedy forward selection.

    Args:
        problem: The problem to minimize.
        deadline: The time at which the selection on a simplex problem stops early.

    Returns:
        The final weights.
    """
    if not problem.binary:
        return _select_on_simplex(problem, deadline or Deadline())
    return _select_sparse_binary(problem) if problem.is_sparse else _select_dense_binary(problem)


def _select_dense_binary(problem: Problem) -> np.ndarray:
    """Set the variable with the most negative objective change, until there is none."""
    weights, delta = np.zeros(problem.size), problem.J.diagonal() + problem.C
    while delta[best := delta.argmin()] < 0:
        weights[best], delta[best] = 1, np.inf
        delta += 2 * problem.J[best]
    return weights


def _select_sparse_binary(problem: Problem) -> np.ndarray:
    """Do the same with a heap, so that a step costs its row and not the whole problem."""
    J, weights = problem.J, np.zeros(problem.size)
    deltas = J.diagonal() + problem.C
    heap = sorted((delta, index) for index, delta in enumerate(deltas.tolist()) if delta < 0)
    while heap:
        delta, index = heapq.heappop(heap)
        if delta != deltas[index]:  # superseded by a later entry
            continue
        weights[index], deltas[index] = 1, np.inf
        row = slice(J.indptr[index], J.indptr[index + 1])
        neighbors = J.indices[row]
        deltas[neighbors] += 2 * J.data[row]
        for entry in zip(deltas[neighbors].tolist(), neighbors.tolist(), strict=True):
            if entry[0] < 0:
                heapq.heappush(heap, entry)
    return weights


@limit_blas_threads()
def _select_on_simplex(problem: Problem, deadline: Deadline) -> np.ndarray:
    """Add variables to the support and refit, until the cap is reached or the objective stops falling."""
    max_support_size = problem.max_support_size
    weights = np.zeros(problem.size)
    weights[(problem.J.diagonal() + problem.C).argmin()] = 1
    for _ in range(4 * max_support_size):  # A refit may shrink the support.
        support = np.flatnonzero(weights)
        entering = _rank_candidates(
            problem,
            weights,
            min(max_support_size - len(support), 1 + len(support) // _SINGLE_STEP_LIMIT * 20),
        )
        if not len(entering) or deadline.remaining_seconds <= 0:
            break
        candidate = _refit_weights(problem, weights, np.append(support, entering))
        if problem.objective(candidate) >= problem.objective(weights):
            break
        weights = candidate
    return weights


def _rank_candidates(problem: Problem, weights: np.ndarray, count: int) -> np.ndarray:
    """Return the `count` variables with the largest gain after a refit of the support."""
    J, (first, *others) = problem.J, np.flatnonzero(weights)
    gradient = 2 * weights @ J + problem.C
    slope = gradient - gradient @ weights
    # The curvature toward each variable after a refit of the support: a Schur complement.
    curvature = J.diagonal() - 2 * J[first] + J[first, first]
    if others:
        shared = J[others] - J[first] - (J[others, first] - J[first, first])[:, None]
        offset = np.linalg.pinv(shared[:, others], _PINV_TOLERANCE, hermitian=True) @ shared
        curvature = curvature - np.einsum("ij,ij->j", shared, offset)
    step = np.clip(-slope / np.maximum(2 * curvature, 1e-200), 0, 1)
    gain = np.where(weights > 0, 0, -step * (slope + step * curvature))
    top_indices = np.argsort(-gain, kind="stable")[:count]
    return top_indices[gain[top_indices] > 0]


def _refit_weights(problem: Problem, weights: np.ndarray, support: np.ndarray) -> np.ndarray:
    """Minimize over `support`: exactly if that is convex, else by descent from `weights`."""
    J, C = problem.J[np.ix_(support, support)], problem.C[support]
    support_weights = solve_convex(J, C)
    if support_weights is None:
        from qfraud.solvers.classical.simplex_moves import descend

        support_weights = weights[support]
        descend(
            J,
            J.diagonal().copy(),
            support_weights,
            2 * J @ support_weights + C,
            len(support_weights),
            0.0,
            100 * len(support_weights),
        )
    refitted = np.zeros(problem.size)
    refitted[support] = support_weights
    return refitted
