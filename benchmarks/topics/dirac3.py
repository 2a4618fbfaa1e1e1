"""Dirac-3's emulator and QUBO samplers on QBoost's problems."""

import numpy as np
import polars as pl
from dwave.samplers import SimulatedAnnealingSampler

from benchmarks import datasets
from benchmarks.harness import Table
from qfraud import QBoostClassifier
from qfraud.solvers import DimodSolver, Dirac3Emulator, NealSolver, SimplexProblem, solve

MAX_ROW_COUNT, MAX_NONZERO = 8_000, 10
LEARNERS = {"Default model": "table", "Published recipe": "logistic"}
SOLVERS = {
    "Emulator, one job": Dirac3Emulator(),
    "Emulator, up to three jobs": Dirac3Emulator(max_jobs=3),
    "Sampler, one call": DimodSolver(SimulatedAnnealingSampler(), rounds=1),
    "neal": NealSolver(),
}
METHOD = (
    "Each cell is the gap divided by the gap of equal weights: its median (and maximum) over the tables of "
    f"the suite, each sampled to at most {MAX_ROW_COUNT:,} rows. 0 is the reference and 1 is no better than "
    "equal weights. The emulator rounds coefficients and weights to 200 steps; no hardware took part. The "
    "sampler is dwave-samplers' simulated annealing with its defaults, which draw one sample."
)


def run():
    frames = [pl.read_parquet(path) for path in sorted(datasets.get_path("suite").glob("*.parquet"))]
    frames = [frame.sample(min(len(frame), MAX_ROW_COUNT), seed=0) for frame in frames]
    simplex_problems = build_problems(frames)
    yield compare_gaps(
        "Simplex weights",
        f"{METHOD} The reference is the exact optimum, and nothing is polished. The first row is what the "
        "reformulation gives without the device.",
        simplex_problems,
        {"Without the device": (Dirac3Emulator(samples=1), "start_objective")},
    )
    yield compare_gaps(
        f"At most {MAX_NONZERO} nonzero weights",
        "As above. The reference is the best result of `anneal` and these solvers, and equal weights go to "
        f"the {MAX_NONZERO} best learners. After one job or call, the selected weights are fitted locally; "
        "the first row is the emulator's result before that fit.",
        {
            model: [SimplexProblem(p.J, p.C, p.offset, MAX_NONZERO) for p in problems if p.size > MAX_NONZERO]
            for model, problems in simplex_problems.items()
        },
        {"Emulator, selection only": (Dirac3Emulator(), "raw_objective")},
    )
    yield compare_gaps(
        "Binary weights",
        "As above; equal weights are all 1. Every solver uses one job or call.",
        build_problems(frames, weights="binary"),
        {},
    )


def build_problems(frames, **parameters):
    """Build QBoost's problem on each table, by model."""
    return {
        model: [
            QBoostClassifier(learner=learner, solver="equal", random_state=0, **parameters)
            .fit(frame.drop("label"), frame["label"])
            .problem_
            for frame in frames
        ]
        for model, learner in LEARNERS.items()
    }


def compare_gaps(title, method, problems_by_model, detail_rows):
    """Tabulate gap ratios. `detail_rows` maps a row's name to a solver and an objective in its details."""
    columns = []
    for problems in problems_by_model.values():
        ratios = np.array([compute_gap_ratios(problem, detail_rows.values()) for problem in problems])
        columns.append([f"{np.median(column):.4f} ({column.max():.3f})" for column in ratios.T])
    rows = [list(row) for row in zip([*detail_rows, *SOLVERS], *columns, strict=True)]
    return Table(title, method, ["Solver", *problems_by_model], rows)


def compute_gap_ratios(problem, detail_rows):
    objectives = [solve(problem, solver).details[key] for solver, key in detail_rows]
    objectives += [solve(problem, solver).objective for solver in SOLVERS.values()]
    is_convex = not (problem.binary or problem.capped)
    equal_objective = solve(problem, "equal").objective
    reference = min(solve(problem, "exact" if is_convex else "anneal").objective, *objectives)
    # Where equal weights are optimal, a solver that matches them scores 1.
    tolerance = 1e-12 * abs(reference)
    return (np.array(objectives) - reference + tolerance) / (equal_objective - reference + tolerance)
