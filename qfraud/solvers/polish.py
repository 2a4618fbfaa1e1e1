"""Local improvement of a device's samples, which records the objective of the device's own result."""

import numpy as np

from qfraud.solvers.base import Samples
from qfraud.solvers.problem import Problem, SimplexProblem
from qfraud.solvers.reformulation import select_best_sample


def polish_samples(problem: Problem, samples: Samples, *, keep_support: bool) -> Samples:
    """Append the local minimum that a descent from the best sample reaches.

    Args:
        problem: The problem to minimize.
        samples: The device's samples.
        keep_support: Change only the nonzero simplex weights, so that the device's selection is kept.

    Returns:
        The samples and one more row, with the best objective before the descent as `raw_objective`.
    """
    from qfraud.solvers.classical.descent import descend

    rows = np.asarray(samples.weights)
    weights, raw_objective = select_best_sample(problem, rows)
    if not np.isfinite(raw_objective):
        return samples
    if keep_support:
        support = np.flatnonzero(weights)
        subproblem = SimplexProblem(problem.J[np.ix_(support, support)], problem.C[support], problem.offset)
        weights[support] = descend(subproblem, weights[support])
    else:
        weights = descend(problem, weights)
    return Samples(np.vstack([rows, weights]), samples.details | {"raw_objective": raw_objective})
