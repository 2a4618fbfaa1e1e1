"""The baseline without optimization."""

from typing import override

import numpy as np

from qfraud.solvers.base import Samples, Solver
from qfraud.solvers.problem import Problem


class EqualWeights(Solver):
    """Weights all variables equally, or the `max_nonzero` with the lowest individual objective."""

    name = "equal"
    takes_binary = takes_cap = deterministic = respects_time_limit = True

    @override
    def sample(self, problem: Problem, seed: int) -> Samples:
        weights = np.zeros(problem.size)
        weights[np.argsort(problem.J.diagonal() + problem.C, kind="stable")[: problem.max_nonzero]] = 1
        return Samples(weights if problem.binary else weights / weights.sum())
