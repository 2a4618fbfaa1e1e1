"""`compare_solvers`: one problem on several solvers, over several seeds."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from statistics import median

import numpy as np

from qfraud.errors import InputError
from qfraud.solvers.base import Solver
from qfraud.solvers.classical.equal import EqualWeights
from qfraud.solvers.comparison.checkpoint import Checkpoint
from qfraud.solvers.comparison.results import Run, SolverComparison
from qfraud.solvers.comparison.runner import Outcome, Runner
from qfraud.solvers.dispatch import SolverLike, as_solver, check_problem
from qfraud.solvers.problem import Problem
from qfraud.solvers.reference import BEST_KNOWN, Reference, compute_reference, make_reference
from qfraud.solvers.solution import Solution
from qfraud.utils.files import PathLike
from qfraud.utils.progress import logger, track_step
from qfraud.utils.validation import check_number

_LOCAL_SEED_COUNT, _MAX_SEED_COUNT = 5, 100_000

#: Maps a run's weights to additional metrics, such as `{"average_precision": 0.8}`.
type MetricFunction = Callable[[np.ndarray], dict[str, float]]


def compare_solvers(
    problem: Problem,
    solvers: Iterable[SolverLike] = ("exact", "anneal"),
    seeds: int | Sequence[int] | None = None,
    *,
    target_gap: float = 1e-4,
    budget: float | None = None,
    time_limit: float | None = None,
    best_known: float | None = None,
    checkpoint: PathLike | None = None,
    measure: MetricFunction | None = None,
    consent: bool = False,
) -> SolverComparison:
    """Solve a problem with each solver, and with equal weights, once per seed.

    Args:
        problem: The problem to minimize.
        solvers: Names, `Solver` instances or dimod samplers.
        seeds: The seeds, or their number. The default is 5, and 1 for a paid solver.
        target_gap: The largest gap that counts as a success.
        budget: The time in seconds for which `success_in_budget` is estimated. The default is the slowest
            solver's median time.
        time_limit: The enforced time per run in seconds, on one thread unless the solver sets `n_jobs`.
            A solver that finishes early is restarted. Paid solvers are exempt.
        best_known: The reference objective for the gaps, with its original sign if `problem.negated`.
        checkpoint: A file that records each finished run. Runs that it already holds are not repeated.
        measure: Called with each run's weights; its results become additional columns.
        consent: Whether more than one paid job may be submitted.

    Returns:
        The runs and their statistics.

    Raises:
        InputError: If an argument is invalid, a solver does not support the problem, or `consent` is missing.
    """
    check_problem(problem)
    check_number("target_gap", target_gap, 0)
    for name, value, minimum in (("budget", budget, 0), ("time_limit", time_limit, 1e-6)):
        if value is not None:
            check_number(name, value, minimum)
    if best_known is not None and not math.isfinite(best_known):
        raise InputError(f"`best_known={best_known!r}` must be a finite number.")
    named_solvers = _name_solvers([solvers] if isinstance(solvers, str) else solvers)
    for solver in named_solvers.values():
        solver.check(problem.size, problem.binary, problem.max_nonzero)
    if (job_count := count_paid_jobs(named_solvers.values(), seeds)) > 1 and not consent:
        raise InputError(
            f"The comparison submits up to {job_count:,} jobs to a paid service. Nothing was sent. "
            "Pass `consent=True` to confirm."
        )
    plan = [
        (name, solver, seed) for name, solver in named_solvers.items() for seed in _get_seeds(solver, seeds)
    ]
    # Free runs go first, so that an error surfaces before any job is billed.
    plan.sort(key=lambda entry: entry[1].paid)
    runs: dict[str, list[Run]] = {name: [] for name in named_solvers}
    for name, run in _execute_plan(problem, plan, time_limit, checkpoint, measure):
        runs[name].append(run)
    solutions = [run.solution for solver_runs in runs.values() for run in solver_runs if run.solution]
    reference = _choose_reference(problem, solutions, best_known, time_limit)
    for solution in solutions:
        solution.reference = reference
    if budget is None:
        budget = max(median(run.seconds for run in solver_runs) for solver_runs in runs.values())
    return SolverComparison(problem, reference, runs, target_gap, budget, time_limit)


def count_paid_jobs(solvers: Iterable[Solver], seeds: int | Sequence[int] | None) -> int:
    """Count the paid jobs that a comparison submits at most.

    Args:
        solvers: The solvers to compare.
        seeds: As for `compare_solvers`.

    Returns:
        The number of jobs.
    """
    return sum(len(_get_seeds(solver, seeds)) * solver.max_job_count for solver in solvers if solver.paid)


def _name_solvers(solvers: Iterable[SolverLike]) -> dict[str, Solver]:
    """Return the solvers by unique name, with the equal-weights baseline added."""
    named_solvers: dict[str, Solver] = {}
    for solver in map(as_solver, solvers):
        duplicate_count = sum(other.name == solver.name for other in named_solvers.values())
        named_solvers[f"{solver.name} #{duplicate_count + 1}" if duplicate_count else solver.name] = solver
    named_solvers.setdefault("equal", EqualWeights())
    return named_solvers


def _get_seeds(solver: Solver, seeds: int | Sequence[int] | None) -> Sequence[int]:
    """Return the validated seeds of one solver's runs."""
    if seeds is None:
        return range(1 if solver.paid else _LOCAL_SEED_COUNT)
    if not isinstance(seeds, Iterable):
        check_number("seeds", seeds, 1, _MAX_SEED_COUNT, integer=True)
        seeds = range(seeds)
    if not len(seeds) or len(set(seeds)) < len(seeds):
        raise InputError(f"`seeds` is {seeds!r}; it must contain one or more distinct seeds.")
    # An existing job returns the same samples for every seed, so it is one observation.
    return seeds[:1] if getattr(solver, "job", None) else seeds


def _execute_plan(
    problem: Problem,
    plan: list[tuple[str, Solver, int]],
    time_limit: float | None,
    checkpoint_path: PathLike | None,
    measure: MetricFunction | None,
) -> list[tuple[str, Run]]:
    """Execute each `(name, solver, seed)`, or read it from the checkpoint."""
    checkpoint = None if checkpoint_path is None else Checkpoint(checkpoint_path, problem, time_limit)
    keys = [checkpoint.make_key(solver, seed) if checkpoint else "" for _, solver, seed in plan]
    runs, resumed_count = [], 0
    with track_step("Solving", len(plan)) as advance, closing(Runner(problem, time_limit)) as runner:
        for (name, solver, seed), key in zip(plan, keys, strict=True):
            saved_outcome = checkpoint.get_outcome(key) if checkpoint else None
            outcome = saved_outcome or runner.run(solver, seed)
            runs.append((name, _make_run(problem, solver.name, seed, outcome, measure)))
            if checkpoint and not saved_outcome:
                checkpoint.save_outcome(key, outcome)
            resumed_count += bool(saved_outcome)
            advance(1)
    if resumed_count:
        logger.info(f"Read {resumed_count:,} of {len(plan):,} runs from {checkpoint_path}.")
    return runs


def _make_run(
    problem: Problem, solver_name: str, seed: int, outcome: Outcome, measure: MetricFunction | None
) -> Run:
    """Validate and evaluate a run's outcome."""
    samples, seconds = outcome
    if samples is None:
        return Run(seed, None, {}, seconds, [])
    solution = Solution(problem, samples, solver_name, seconds)
    seconds = samples.details.get("device_seconds") or samples.details.get("device_usage_s") or seconds
    # The last improvement is the solution, whose validated objective may differ by rounding error.
    trace = list(samples.trace) or [(seconds, solution.objective)]
    trace[-1] = (trace[-1][0], solution.objective)
    return Run(seed, solution, measure(solution.weights) if measure else {}, seconds, trace)


def _choose_reference(
    problem: Problem, solutions: list[Solution], best_known: float | None, time_limit: float | None
) -> Reference:
    """Return the given value or a computed reference, or the best solution if that is better."""
    best_weights = min(solutions, key=lambda solution: solution.objective).weights
    best_found, sign = make_reference(problem, best_weights, BEST_KNOWN), problem.objective_sign
    if best_known is None:
        reference = compute_reference(problem, time_limit)
    else:
        reference = replace(best_found, objective=sign * best_known)
    if reference.kind != BEST_KNOWN or not best_found.compute_absolute_gap(reference.objective):
        return reference
    if best_known is not None:
        best_objective = sign * best_found.objective
        logger.warning(
            f"A run reached {best_objective:.12g}, which is {'above' if problem.negated else 'below'} "
            f"`best_known={best_known!r}`. Gaps are relative to that run."
        )
    return best_found
