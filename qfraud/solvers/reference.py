"""The reference objective for optimality gaps."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from qfraud.solvers.classical.exact import find_exact_optimum
from qfraud.solvers.problem import Problem

EXACT_OPTIMUM, BEST_KNOWN = "exact optimum", "best known"
_RELATIVE_TOLERANCE = 1e-14


@dataclass(frozen=True)
class Reference:
    """The objective that gaps are measured against.

    Attributes:
        objective: The reference value.
        kind: `EXACT_OPTIMUM` or `BEST_KNOWN`.
        tolerance: The largest difference that counts as rounding error.
    """

    objective: float
    kind: str
    tolerance: float

    def compute_absolute_gap(self, objective: float) -> float:
        """Compute the excess of an objective over the reference.

        Args:
            objective: The objective of a solution.

        Returns:
            The difference, or 0 if it is negative or within `tolerance`.
        """
        excess = objective - self.objective
        return excess if excess > self.tolerance else 0.0

    def compute_gap(self, objective: float) -> float:
        """Compute the relative gap of an objective.

        Args:
            objective: The objective of a solution.

        Returns:
            The absolute gap divided by the absolute reference; infinity if only the reference is 0.
        """
        excess = self.compute_absolute_gap(objective)
        if abs(self.objective) <= self.tolerance:
            return float("inf") if excess else 0.0
        return excess / abs(self.objective)


_reference_cache: WeakKeyDictionary[Problem, Reference] = WeakKeyDictionary()


def find_reference(problem: Problem) -> Reference:
    """Get `compute_reference(problem)`, cached per problem instance.

    Args:
        problem: The problem to minimize.

    Returns:
        The reference.
    """
    if problem not in _reference_cache:
        _reference_cache[problem] = compute_reference(problem)
    return _reference_cache[problem]


def compute_reference(problem: Problem, time_limit: float | None = None) -> Reference:
    """Compute the reference of a problem.

    Args:
        problem: The problem to minimize.
        time_limit: The maximum time of the annealing run, in seconds.

    Returns:
        The exact optimum if that is tractable, else the best objective of 32 annealing reads.
    """
    if (weights := find_exact_optimum(problem)) is not None:
        return make_reference(problem, weights, EXACT_OPTIMUM)
    from qfraud.solvers.classical.anneal import AnnealSolver

    solver = AnnealSolver(samples=32, time_limit=time_limit)
    solver.warm_up(problem)
    samples = np.asarray(solver.sample(problem, seed=2**31 - 1).weights, dtype=np.float64)
    return make_reference(problem, min(samples, key=problem.objective), BEST_KNOWN)


def make_reference(problem: Problem, weights: np.ndarray, kind: str) -> Reference:
    """Make a reference from a solution.

    Args:
        problem: The problem to minimize.
        weights: The reference solution.
        kind: `EXACT_OPTIMUM` or `BEST_KNOWN`.

    Returns:
        The objective at `weights`, with a tolerance proportional to the magnitude of its terms.
    """
    magnitude = weights @ (abs(problem.J) @ weights + np.abs(problem.C)) + abs(problem.offset)
    return Reference(problem.objective(weights), kind, _RELATIVE_TOLERANCE * float(magnitude))
