"""Contract tests for solvers. Call `check_solver(MySolver())` from a test suite."""

from collections.abc import Iterator
from copy import deepcopy

import numpy as np
from sklearn.base import clone

from qfraud.errors import InputError
from qfraud.solvers.base import Solver
from qfraud.solvers.dispatch import SolverLike, as_solver, solve
from qfraud.solvers.problem import BinaryProblem, Problem, SimplexProblem

_DETERMINISM_SOLVE_COUNT = 4


def check_solver(
    solver: SolverLike, max_gap: float = 0.01, *, seeded: bool = True, consent: bool = False
) -> None:
    """Test a solver on ten problems of up to 12 variables.

    Args:
        solver: A solver name, a `Solver` or a dimod sampler.
        max_gap: The largest accepted gap to the exact optimum.
        seeded: Whether equal seeds must give equal weights. Pass False for hardware.
        consent: Whether a paid solver may submit jobs.

    Raises:
        AssertionError: If the solver violates the contract.
        InputError: If the solver is paid and `consent` is False.
    """
    instance = as_solver(solver)
    problems = dict(_generate_problems())
    if instance.paid and not consent:
        job_count = len(problems) + _DETERMINISM_SOLVE_COUNT
        raise InputError(f"check_solver submits up to {job_count} paid jobs. Pass consent=True to confirm.")
    for title, problem in problems.items():
        if (problem.binary and not instance.takes_binary) or (problem.capped and not instance.takes_cap):
            _assert_contract(_is_rejected(instance, problem), instance, f"did not reject unsupported {title}")
            continue
        solution = solve(problem, instance)
        _assert_contract(solution.feasible, instance, f"returned infeasible weights on {title}")
        # With `optimal=True`, solution.gap would use the solution itself as the reference.
        gap = solve(problem, "exact").reference.compute_gap(solution.objective)
        limit = min(max_gap, 1e-9) if solution.optimal else max_gap
        _assert_contract(gap <= limit, instance, f"has a gap of {gap:.3g} on {title}; the limit is {limit:g}")
    if seeded:
        _check_determinism(instance, _make_pool_problem(12))


def _check_determinism(solver: Solver, problem: Problem) -> None:
    """Assert that the solver and its copies return equal weights for equal seeds."""
    expected = solve(problem, solver).weights
    copies = {"a second run": solver, "a clone": clone(solver), "a deep copy": deepcopy(solver)}
    for title, copy in copies.items():
        is_equal = np.array_equal(solve(problem, copy).weights, expected)
        _assert_contract(is_equal, solver, f"returned different weights for the same seed in {title}")


def _generate_problems() -> Iterator[tuple[str, Problem]]:
    """Yield the title and the problem of each contract test."""
    base, duplicates = _make_pool_problem(12), np.arange(8) % 4
    J, C, offset = base.J, base.C, base.offset
    yield "one variable", SimplexProblem([[2.0]], [1.0])
    yield "a constant objective", SimplexProblem(np.zeros((3, 3)), np.zeros(3), 1.0)
    yield "a linear objective", SimplexProblem(np.zeros((4, 4)), [3.0, 2.0, 1.0, 4.0])
    yield "unequal optimal weights", SimplexProblem(np.diag(np.arange(1.0, 13.0)), np.zeros(12))
    yield "correlated learners", base
    yield "duplicate learners", SimplexProblem(J[np.ix_(duplicates, duplicates)], C[duplicates], offset)
    for scale in (1e-9, 1e9):
        yield f"a scale of {scale:g}", SimplexProblem(J * scale, C * scale, offset * scale)
    yield "max_nonzero", SimplexProblem(J, C, offset, max_nonzero=3)
    yield "binary weights", BinaryProblem(J / 16, C / 4 + 1, offset)


def _make_pool_problem(size: int) -> SimplexProblem:
    """Build QBoost's problem for `size` simulated, correlated learners."""
    rng = np.random.default_rng(0)
    margins = rng.normal(np.linspace(0, 1.2, size), size=(200, size)) + rng.normal(size=(200, 1)) / 2
    votes = np.sign(margins)
    return SimplexProblem(votes.T @ votes + np.eye(size), -2 * votes.sum(axis=0), len(votes))


def _is_rejected(solver: Solver, problem: Problem) -> bool:
    """Return whether `solver.check` raises for the problem."""
    try:
        solver.check(problem.size, problem.binary, problem.max_nonzero)
    except InputError:
        return True
    return False


def _assert_contract(condition: bool, solver: Solver, violation: str) -> None:
    """Raise `AssertionError` unless `condition` holds, also under `python -O`."""
    if not condition:
        raise AssertionError(f"The solver {solver.name} {violation}.")
