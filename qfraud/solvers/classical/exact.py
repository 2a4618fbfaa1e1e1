"""The default solver, which also supplies the reference objective for the others."""

from typing import override

import numpy as np

from qfraud.errors import InputError
from qfraud.solvers.base import Samples, Solver
from qfraud.solvers.classical import enumeration
from qfraud.solvers.classical.convex import solve_convex
from qfraud.solvers.problem import Problem, SimplexProblem


class ExactSolver(Solver):
    """Finds the proven optimum of a convex problem of any size, or of a small combinatorial problem."""

    name = "exact"
    takes_binary = takes_cap = deterministic = True

    @override
    def check(self, variables: int, binary: bool = False, max_nonzero: int | None = None) -> None:
        if binary and variables > enumeration.MAX_BINARY_VARIABLES:
            raise InputError(
                f"The solver exact supports at most {enumeration.MAX_BINARY_VARIABLES} binary variables; "
                f"the problem has {variables:,}. Use `solver='anneal'`, or fewer variables."
            )

    @override
    def sample(self, problem: Problem, seed: int) -> Samples:
        weights = find_exact_optimum(problem)
        if weights is None:
            cause = f"has `max_nonzero={problem.max_nonzero}`" if problem.capped else "is not convex"
            raise InputError(
                f"The problem of {problem.size:,} variables {cause}, so the solver exact would exceed its "
                f"limit of {enumeration.MAX_SUPPORTS:,} enumerated supports. "
                "Use `solver='anneal'`, or fewer variables."
            )
        return Samples(weights[None], optimal=True)


def find_exact_optimum(problem: Problem) -> np.ndarray | None:
    """Solve a problem exactly, if that is tractable.

    Args:
        problem: The problem to minimize.

    Returns:
        The optimal weights, or None if the problem is combinatorial and too large to enumerate.
    """
    if not isinstance(problem, SimplexProblem):
        return enumeration.enumerate_binary(problem) if enumeration.can_enumerate(problem) else None
    weights = solve_convex(problem.J, problem.C)
    if weights is not None and np.count_nonzero(weights) <= problem.max_support_size:
        return weights
    return enumeration.enumerate_supports(problem) if enumeration.can_enumerate(problem) else None
