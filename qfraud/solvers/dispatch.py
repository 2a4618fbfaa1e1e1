"""`solve`, the entry point for all solvers."""

import importlib
import time
from typing import TYPE_CHECKING

from qfraud.errors import InputError
from qfraud.solvers.base import Samples, Solver
from qfraud.solvers.constants import SOLVER_CLASSES, SOLVER_NAMES
from qfraud.solvers.problem import Problem
from qfraud.solvers.solution import Solution
from qfraud.utils.validation import check_number

if TYPE_CHECKING:
    import dimod

type SolverLike = str | Solver | dimod.Sampler


def as_solver(solver: SolverLike) -> Solver:
    """Convert a solver name or a dimod sampler to a `Solver`.

    Args:
        solver: A name in `SOLVER_NAMES`, a `Solver` or a dimod sampler.

    Returns:
        The solver. A `Solver` instance is returned unchanged.

    Raises:
        InputError: If `solver` is none of these.
    """
    if isinstance(solver, Solver):
        return solver
    if isinstance(solver, str):
        if solver not in SOLVER_NAMES:
            raise InputError(
                f"`solver` is {solver!r}; it must be one of {', '.join(map(repr, SOLVER_NAMES))}. A model "
                "file keeps only the name of any other solver: to fit a loaded model, set `solver` again."
            )
        return getattr(importlib.import_module("qfraud.solvers"), SOLVER_CLASSES[solver])()
    if hasattr(solver, "sample") and not isinstance(solver, type):
        from qfraud.solvers.qubo.sampler import DimodSolver

        return DimodSolver(solver)
    raise InputError(
        f"`solver` is {solver!r}; it must be an instance of qfraud.solvers.Solver or of a dimod sampler, "
        f"or one of {', '.join(SOLVER_NAMES)}."
    )


def solve(problem: Problem, solver: SolverLike = "exact", seed: int = 0) -> Solution:
    """Minimize a problem.

    Args:
        problem: A `SimplexProblem` or a `BinaryProblem`.
        solver: A name in `SOLVER_NAMES`, a `Solver` or a dimod sampler.
        seed: The random seed.

    Returns:
        The best feasible sample.

    Raises:
        InputError: If an argument is invalid or the solver does not support the problem.
        SolverError: If the solver returns no valid sample.
    """
    instance = as_solver(solver)
    samples, seconds = draw_samples(problem, instance, seed)
    return Solution(problem, samples, instance.name, seconds)


def draw_samples(problem: Problem, solver: Solver, seed: int) -> tuple[Samples, float]:
    """Validate the arguments, warm up the solver and time its `sample` method.

    Args:
        problem: The problem to minimize.
        solver: The solver.
        seed: The random seed.

    Returns:
        The raw samples, and the wall time in seconds.

    Raises:
        InputError: If an argument is invalid or the solver does not support the problem.
    """
    check_problem(problem)
    check_number("seed", seed, 0, integer=True)
    solver.check(problem.size, problem.binary, problem.max_nonzero)
    solver.warm_up(problem)
    start_time = time.perf_counter()
    samples = solver.sample(problem, int(seed))
    return samples, time.perf_counter() - start_time


def check_problem(problem: object) -> None:
    """Validate the type of a `problem` argument.

    Args:
        problem: The argument.

    Raises:
        InputError: If it is not a `Problem`.
    """
    if not isinstance(problem, Problem):
        raise InputError(
            f"problem must be a SimplexProblem or a BinaryProblem; got {type(problem).__name__}."
        )
