"""Local descent from a feasible point."""

import numpy as np

from qfraud.solvers.classical import simplex_moves
from qfraud.solvers.classical.annealer import Deadline
from qfraud.solvers.problem import Problem

_RELATIVE_TOLERANCE = 1e-11
_MAX_SWEEPS = 500


def descend(problem: Problem, weights: np.ndarray, deadline: Deadline | None = None) -> np.ndarray:
    """Descend to a local minimum, by single flips or by weight transfers between two variables.

    Args:
        problem: A problem of at most 10,000 variables.
        weights: A feasible starting point.
        deadline: The time at which the descent on a simplex problem stops early.

    Returns:
        New feasible weights whose objective is no higher.
    """
    weights = np.array(weights, dtype=np.float64)
    J, gradient = problem.to_dense(), problem.compute_gradient(weights)
    diagonal, scale = J.diagonal().copy(), estimate_objective_range(problem)
    objective = (gradient + problem.C) @ weights / 2 + problem.offset
    min_gain = _RELATIVE_TOLERANCE * min(scale, abs(objective) + 1e-6 * scale)
    if problem.binary:
        while (deltas := (1 - 2 * weights) * gradient + diagonal).min() < -min_gain:
            index = deltas.argmin()
            gradient += (2 - 4 * weights[index]) * J[index]
            weights[index] = 1 - weights[index]
        return weights
    for _ in range(_MAX_SWEEPS):
        has_converged = simplex_moves.descend(
            J, diagonal, weights, gradient, problem.max_support_size, min_gain, problem.size
        )
        if has_converged or (deadline and deadline.remaining_seconds <= 0):
            break
    return weights


def estimate_objective_range(problem: Problem) -> float:
    """Estimate how much the objective varies between and along the edges of the simplex.

    Args:
        problem: A problem of at most 10,000 variables.

    Returns:
        The mean curvature along the first vertex's edges, plus the range of the objective at the vertices.
    """
    J = problem.to_dense()
    return float(np.abs(J.diagonal() - 2 * J[0] + J[0, 0]).mean() + np.ptp(J.diagonal() + problem.C))
