"""Execution of solver runs, with enforcement of a time limit."""

import copy
import gc
import math
import pickle
from dataclasses import replace

import numpy as np
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from qfraud.errors import InputError
from qfraud.solvers.base import MAX_SWEEPS, Samples, Solver
from qfraud.solvers.classical.annealer import Deadline
from qfraud.solvers.dispatch import draw_samples
from qfraud.solvers.errors import SolverError
from qfraud.solvers.problem import Problem
from qfraud.solvers.solution import Solution

#: A run's samples, or None if it returned none within the time limit, and its duration in seconds.
type Outcome = tuple[Samples | None, float]

_INITIAL_SWEEPS, _MAX_SWEEP_GROWTH = 64, 8
# The fraction of the remaining time that the next attempt is planned to use.
_PLANNED_FRACTION = 0.8
# A worker exits after this idle time, so none outlives a killed parent.
_WORKER_IDLE_SECONDS = 20

_worker_problem: Problem


class Runner:
    """Runs solvers on one problem. Call `close` to end its worker process.

    Under a time limit, a solver with `respects_time_limit` runs in this process. Any other free solver is
    restarted in a worker process until the limit, and the worker is killed if an attempt exceeds it. A paid
    solver is never restarted or interrupted.

    Args:
        problem: The problem to minimize.
        time_limit: The time per run in seconds, or None for no limit.
    """

    def __init__(self, problem: Problem, time_limit: float | None) -> None:
        self._problem, self._time_limit = problem, time_limit
        self._executor: ProcessPoolExecutor | None = None

    def run(self, solver: Solver, seed: int) -> Outcome:
        """Run a solver once.

        Args:
            solver: The solver. It is not modified.
            seed: The random seed.

        Returns:
            The samples and the duration.

        Raises:
            InputError: If the solver needs a worker process and cannot be pickled.
            SolverError: If the worker process crashes.
        """
        if self._time_limit is None or solver.paid:
            return draw_samples(self._problem, solver, seed)
        solver = copy.copy(solver)
        unset_names = {name for name, value in solver.get_params(deep=False).items() if value is None}
        if "n_jobs" in unset_names:
            solver.set_params(n_jobs=1)
        if not solver.respects_time_limit:
            if "samples" in unset_names:
                solver.set_params(samples=1)
            return self._restart_until_limit(solver, seed, self._time_limit, "sweeps" in unset_names)
        if hasattr(solver, "time_limit"):
            solver.set_params(time_limit=min(self._time_limit, solver.time_limit or math.inf))
        return draw_samples(self._problem, solver, seed)

    def close(self) -> None:
        """Kill the worker process, if there is one."""
        if self._executor is not None:
            self._executor.shutdown(kill_workers=True)
            self._executor = None

    def _restart_until_limit(
        self, solver: Solver, seed: int, time_limit: float, grows_sweeps: bool
    ) -> Outcome:
        """Repeat attempts with new seeds while another one fits, and return the best."""
        executor, rng = self._prepare_worker(solver), np.random.default_rng(seed)
        best_samples, best_objective, trace, durations = None, math.inf, [], []
        sweep_count, solve_seconds, deadline = _INITIAL_SWEEPS, 0.0, Deadline(time_limit)
        while True:
            if grows_sweeps:
                solver.set_params(sweeps=sweep_count)
            available_seconds = deadline.remaining_seconds
            try:
                samples, seconds = executor.submit(_draw_in_worker, solver, seed).result(available_seconds)
            except TimeoutError:
                self.close()
                solve_seconds = time_limit
                break
            except BrokenProcessPool as error:
                raise SolverError(
                    f"The process of the solver {solver.name} crashed or ran out of memory."
                ) from error
            solve_seconds += seconds
            objective = Solution(self._problem, samples, solver.name, seconds).objective
            if objective < best_objective:
                best_samples, best_objective = samples, objective
                trace.append((solve_seconds, objective))
            durations.append(available_seconds - deadline.remaining_seconds)
            planned_seconds = _PLANNED_FRACTION * deadline.remaining_seconds
            if planned_seconds < min(durations) or solver.deterministic or samples.optimal:
                break
            sweep_count = _plan_sweep_count(sweep_count, durations, planned_seconds)
            seed = int(rng.integers(2**31))
        return best_samples and replace(best_samples, trace=trace), solve_seconds

    def _prepare_worker(self, solver: Solver) -> ProcessPoolExecutor:
        """Start the worker if there is none, and warm up the solver in it, outside the time limit."""
        if self._executor is None:
            self._executor = ProcessPoolExecutor(
                1, timeout=_WORKER_IDLE_SECONDS, initializer=_set_worker_problem, initargs=(self._problem,)
            )
        try:
            self._executor.submit(_warm_up_in_worker, solver).result()
        except pickle.PicklingError as error:
            raise InputError(
                f"`time_limit` requires a solver that can be pickled, and {solver.name} cannot be."
            ) from error
        return self._executor


def _plan_sweep_count(sweep_count: int, durations: list[float], planned_seconds: float) -> int:
    """Return the sweeps that fit in `planned_seconds`, given that the last attempt had `sweep_count`."""
    # The fastest earlier attempt approximates the setup time, which does not grow with the sweeps.
    setup_seconds = min(min(durations[:-1], default=0), 0.9 * durations[-1])
    growth = min((planned_seconds - setup_seconds) / (durations[-1] - setup_seconds), _MAX_SWEEP_GROWTH)
    return min(max(int(sweep_count * growth), _INITIAL_SWEEPS), MAX_SWEEPS)


def _set_worker_problem(problem: Problem) -> None:
    """Keep the problem in the worker, so that it is transferred once."""
    global _worker_problem
    _worker_problem = problem


def _warm_up_in_worker(solver: Solver) -> None:
    """Import and compile what the solver needs."""
    solver.check(_worker_problem.size, _worker_problem.binary, _worker_problem.max_nonzero)
    solver.warm_up(_worker_problem)
    # loky collects garbage between tasks. Scanning the imported modules would delay a timed attempt by 0.1 s.
    gc.freeze()


def _draw_in_worker(solver: Solver, seed: int) -> tuple[Samples, float]:
    """Run one attempt."""
    return draw_samples(_worker_problem, solver, seed)
