"""The annealer for simplex problems. Its moves preserve feasibility, so it needs no penalty term."""

import numpy as np

from qfraud.solvers.classical import simplex_moves
from qfraud.solvers.classical.annealer import Deadline, get_quantile, iterate_progress
from qfraud.solvers.classical.convex import is_convex
from qfraud.solvers.classical.descent import descend, estimate_objective_range
from qfraud.solvers.classical.greedy import select_forward
from qfraud.solvers.problem import Problem

_ROUNDING_ERROR = 1e-12
# The initial and final temperatures, relative to the cost of a cheap swap at the greedy solution.
_INITIAL_TEMPERATURE, _FINAL_TEMPERATURE = 2.0, 0.005
# This many moves take less time than one step of the greedy start.
_MOVES_PER_GREEDY_STEP = 3000
# Testing a whole large matrix for convexity would take longer than the greedy start.
_CONVEXITY_PROBE_SIZE = 64
# Up to this many variables, a nonconvex read has enough sweeps to start from a random state.
_MAX_SMALL_SIZE = 100


class SimplexAnnealer:
    """An `Annealer` that starts from the greedy solution, or from a random vertex if the problem is convex.

    Args:
        problem: A simplex problem.
        deadline: The time at which the greedy selection stops early.
    """

    batch_size = 1

    def __init__(self, problem: Problem, deadline: Deadline | None = None) -> None:
        self._problem, self._diagonal, size = problem, problem.J.diagonal().copy(), problem.size
        self.sweep_work = size * (size // 50 + 30)
        self.is_convex = not problem.capped and is_convex(problem.J)
        if self.is_convex:
            self.batch_count, self.sweep_count = 2, 4
            self._initial_temperature, self._cooling_ratio = estimate_objective_range(problem) / size**2, 1e-6
            return
        self._start = select_forward(problem, deadline)
        support, gradient = np.flatnonzero(self._start), problem.compute_gradient(self._start)
        # The objective's change if a selected variable's whole weight moves to another variable.
        amounts = self._start[support, None]
        curvatures = self._diagonal + self._diagonal[support, None] - 2 * problem.J[support]
        costs = np.abs(amounts * (gradient - gradient[support, None] + amounts * curvatures))
        cheap_cost = get_quantile(costs[costs > _ROUNDING_ERROR * costs.max()], 0.1)
        self._initial_temperature = _INITIAL_TEMPERATURE * cheap_cost
        self._cooling_ratio = _FINAL_TEMPERATURE / _INITIAL_TEMPERATURE
        if problem.capped and is_convex(problem.J[:_CONVEXITY_PROBE_SIZE, :_CONVEXITY_PROBE_SIZE]):
            # With a convex objective, the greedy solution is a few swaps from the optimum.
            self.batch_count = 1
            self.sweep_count = int(_MOVES_PER_GREEDY_STEP * max(len(support) - 2, 0.5)) // size + 1
            return
        self.batch_count, self.sweep_count = 8, max(300, 300_000 // max(size, _MAX_SMALL_SIZE))
        if size <= _MAX_SMALL_SIZE and cheap_cost:
            # The barriers around a nonconvex greedy solution can far exceed a cheap swap's cost.
            self._initial_temperature = max(self._initial_temperature, estimate_objective_range(problem))
            self._cooling_ratio = _FINAL_TEMPERATURE * cheap_cost / self._initial_temperature

    def run_batch(
        self, rng: np.random.Generator, sweep_count: int, deadline: Deadline, incumbent: np.ndarray | None
    ) -> np.ndarray:
        """Anneal once, then descend to a local minimum.

        Args:
            rng: The source of randomness.
            sweep_count: The length of the schedule, unless `deadline` shortens it.
            deadline: The time by which the read ends.
            incumbent: Unused.

        Returns:
            One row of weights, which is no worse than the starting point.
        """
        problem = self._problem
        start = np.eye(1, problem.size, rng.integers(problem.size))[0] if self.is_convex else self._start
        weights, gradient = start.copy(), problem.compute_gradient(start)
        start_objective = (gradient + problem.C) @ start
        for progress in iterate_progress(sweep_count, self.sweep_work, deadline):
            temperatures = self._initial_temperature * self._cooling_ratio**progress
            seed = int(rng.integers(2**32))
            simplex_moves.run_sweeps(
                problem.J, self._diagonal, weights, gradient, problem.max_support_size, temperatures, seed
            )
        weights = descend(problem, weights, deadline)
        change = (problem.compute_gradient(weights) + problem.C) @ weights - start_objective
        return (weights if change < -_ROUNDING_ERROR * abs(start_objective) else start)[None]
