"""Solvers on QBoost's weight problem."""

from functools import cache, partial
from statistics import median

import neal
import numpy as np

from benchmarks import datasets
from benchmarks.harness import Table, format_duration, format_ratio, measure_median_seconds, time_call
from qfraud import QBoostClassifier
from qfraud.report.tables.solvers import format_gap
from qfraud.solvers import BinaryProblem, SimplexProblem, solve
from qfraud.solvers.io.dimod_models import to_bqm
from tests.solvers.problems import compute_piqp_objective, solve_with_piqp

LEARNER_PARAMETERS = (
    ("default", {}),
    ("published", {"learner": "logistic", "max_learners": 100}),
    ("published", {"learner": "logistic", "max_learners": 435, "orders": (1, 2)}),
    ("published", {"learner": "logistic", "max_learners": 949, "orders": (1, 2, 3)}),
)
PENALTY_STRENGTHS, MAX_PENALTY_QUBO_WEIGHTS = (0.03, 0.1, 1), 435


@cache
def build_problems():
    """Return the learner type and the weight problem of each model fitted on ULB's training rows."""
    features, _, labels, _ = datasets.split_table("ulb", 0)
    return [
        (name, QBoostClassifier(random_state=0, **parameters).fit(features, labels).problem_)
        for name, parameters in LEARNER_PARAMETERS
    ]


def run_neal_on_penalty_qubo(problem, strength):
    """Return the gap and time of one call on the usual encoding: 3 bits per weight, and a sum penalty.

    In neal's favor, the weights' range and the constraint's multiplier come from the exact optimum.
    """
    optimum = solve(problem)
    multiplier = problem.compute_gradient(optimum.weights) @ optimum.weights
    bit_values = np.kron(np.eye(problem.size), [1, 2, 4]) * optimum.weights.max() / 7
    penalty = strength * np.abs(problem.J).mean()
    quadratic = bit_values.T @ (problem.J + penalty) @ bit_values
    bqm = to_bqm(BinaryProblem(quadratic, (problem.C - multiplier - 2 * penalty) @ bit_values))
    seconds, sampleset = time_call(lambda: neal.SimulatedAnnealingSampler().sample(bqm, num_reads=2, seed=0))
    weights = problem.repair_samples(sampleset.samples()[:, range(len(quadratic))] @ bit_values.T)
    return optimum.reference.compute_gap(problem.objectives(weights).min()), seconds


def measure_exact_solver():
    table = Table(
        "Exact weights",
        "Problems from ULB's training rows, with the default learners and with the published, logistic ones. "
        "Median of 5 solves; piqp's dense solver at its default tolerances. The difference is between the "
        "objectives, with piqp's tolerances at 1e-12.",
        ["Learners", "Variables", "exact", "piqp", "Speed-up", "Relative difference"],
    )
    for name, problem in build_problems():
        times = measure_median_seconds(
            {"exact": partial(solve, problem), "piqp": partial(solve_with_piqp, problem.J, problem.C)}
        )
        difference = abs(solve(problem).objective / compute_piqp_objective(problem) - 1)
        figures = [
            *map(format_duration, times.values()),
            format_ratio(times["piqp"], times["exact"]),
            f"{difference:.0e}",
        ]
        table.rows.append([name, problem.size, *figures])
    return table


def measure_convex_annealing():
    table = Table(
        "Annealing",
        "The same problems; gaps are to the exact optimum. `anneal`: worst gap and median time of 5 seeds. "
        "`neal`: through qfraud's adapter, one seed. Penalty QUBO: one call of neal with two reads of 1,000 "
        "sweeps on a 3-bit encoding whose range is taken from the optimum, without the time to build it; the "
        f"best of three penalties, up to {MAX_PENALTY_QUBO_WEIGHTS} weights.",
        ["Learners", "Variables", "Equal weights", "anneal", "neal", "neal on a penalty QUBO"],
    )
    for name, problem in build_problems():
        solutions, neal_solution = (
            [solve(problem, "anneal", seed) for seed in range(5)],
            solve(problem, "neal"),
        )
        results = [
            (max(solution.gap for solution in solutions), median(solution.seconds for solution in solutions)),
            (neal_solution.gap, neal_solution.seconds),
        ]
        if problem.size <= MAX_PENALTY_QUBO_WEIGHTS:
            results.append(min(run_neal_on_penalty_qubo(problem, strength) for strength in PENALTY_STRENGTHS))
        cells = [f"{format_gap(gap)} in {format_duration(seconds)}" for gap, seconds in results] + ["not run"]
        table.rows.append([name, problem.size, format_gap(solve(problem, "equal").gap), *cells[:3]])
    return table


def measure_capped_annealing():
    table = Table(
        "A cap on the number of learners",
        "The same problems; median times. `anneal` includes its greedy start. The last column is how far "
        "the objective of `greedy` lies above that of `anneal`.",
        ["Learners", "Variables", "Cap", "anneal", "greedy", "Time ratio", "greedy's excess"],
    )
    for name, uncapped in build_problems():
        for max_nonzero in (5, 10, 30):
            problem = SimplexProblem(uncapped.J, uncapped.C, uncapped.offset, max_nonzero)
            solvers = {solver: partial(solve, problem, solver) for solver in ("anneal", "greedy")}
            times = measure_median_seconds(solvers, repeats=3).values()
            excess = round(solvers["greedy"]().objective / solvers["anneal"]().objective - 1, 8) + 0
            table.rows.append(
                [
                    name,
                    problem.size,
                    max_nonzero,
                    *map(format_duration, times),
                    format_ratio(*times),
                    f"{excess:.2%}",
                ]
            )
    return table


def run():
    yield measure_exact_solver()
    yield measure_convex_annealing()
    yield measure_capped_annealing()
