"""Annealing of binary problems."""

import tracemalloc
from functools import cache
from statistics import fmean, median

import numpy as np
from dwave.samplers import SimulatedAnnealingSampler, TabuSampler

from benchmarks import datasets
from benchmarks.harness import Table, format_duration, format_ratio, time_call
from qfraud.solvers import AnnealSolver, BinaryProblem, load_problem, solve
from qfraud.solvers.io.dimod_models import to_bqm
from tests.solvers.problems import make_spin_glass

# File name -> best known maximum, the gap at which a run stops, and the number of runs.
PUBLISHED_INSTANCES = {
    "G1.txt": (11_624, 0, 3),
    "G14.txt": (3_064, 0, 1),
    "G22.txt": (13_359, 0, 3),
    "G55.txt": (10_299, 0.001, 1),
    "G81.txt": (14_048, 0.001, 1),
    "bqp500.1.qubo": (116_586, 0, 3),
    "bqp1000.1.qubo": (371_438, 0, 3),
}
RUN_COUNT, MAX_TABU_VARIABLES, TIME_LIMIT = 5, 1000, 60


@cache
def load_instance(file_name):
    return load_problem(datasets.get_path("qubo") / file_name, maximize=True)


def get_instance_name(file_name):
    return file_name.rsplit(".", 1)[0]


def generate_instances():
    """Yield the name and problem of the published instances, and of random ones."""
    for file_name in PUBLISHED_INSTANCES:
        yield get_instance_name(file_name), load_instance(file_name)
    rng = np.random.default_rng(2024)
    yield "spin glass, degree 4, with fields", make_spin_glass(8000, 4, seed=11, field=1)
    yield "spin glass, degree 60", make_spin_glass(3000, 60, seed=12)
    signs = np.triu(rng.choice([-1.0, 1.0], (800, 800)), 1)
    yield "dense spin glass", BinaryProblem(2 * signs, -signs.sum(axis=0) - signs.sum(axis=1))
    yield "dense QUBO", BinaryProblem(1e4 * rng.normal(size=(500, 500)), 1e5 * rng.normal(size=500))


def measure_time_to_objective(problem, objective, start_seconds):
    """Return the mean wall time at the shortest time limit at which the mean result reaches `objective`."""
    time_limit, best_seconds = start_seconds, None
    while time_limit > 1e-4:
        solver = AnnealSolver(n_jobs=1, time_limit=time_limit)
        runs = [time_call(solve, problem, solver, seed) for seed in range(RUN_COUNT)]
        if fmean(solution.objective for _, solution in runs) > objective + 1e-12 * abs(objective):
            break
        time_limit, best_seconds = time_limit / 1.3, fmean(seconds for seconds, _ in runs)
    return best_seconds


def compare_with_peer(title, method, sampler, parameter_sets, max_variable_count=np.inf):
    table = Table(title, method, ["Instance", "Variables", "Mean objective", "Peer", "anneal", "Speed-up"])
    for name, problem in generate_instances():
        if problem.size > max_variable_count:
            continue
        AnnealSolver().warm_up(problem)
        bqm = to_bqm(problem)
        for suffix, parameters in parameter_sets.items():
            total_seconds, sampleset = time_call(
                lambda bqm=bqm, parameters=parameters: sampler.sample(
                    bqm, num_reads=RUN_COUNT, seed=0, **parameters
                )
            )
            objective, peer_seconds = sampleset.record.energy.mean(), total_seconds / RUN_COUNT
            seconds = measure_time_to_objective(problem, objective, peer_seconds / 3)
            result = (
                [format_duration(seconds), format_ratio(peer_seconds, seconds)]
                if seconds
                else ["not reached", "below 3x"]
            )
            mean_objective = f"{problem.objective_sign * objective:,.1f}"
            table.rows.append(
                [name + suffix, f"{problem.size:,}", mean_objective, format_duration(peer_seconds), *result]
            )
    return table


def measure_best_known():
    table = Table(
        "Best known values",
        f"One thread and a limit of {TIME_LIMIT} s; a run stops at its target. The best known values are "
        "as other projects list them, and larger cuts may have been found since for G55 and G81.",
        [
            "Instance",
            "Best known",
            "Target",
            "Runs that reached it",
            "Worst result",
            "Median time",
            "Longest time",
        ],
    )
    for file_name, (best_known, gap, run_count) in PUBLISHED_INSTANCES.items():
        target = -best_known * (1 - gap)
        solver = AnnealSolver(n_jobs=1, time_limit=TIME_LIMIT, target=target)
        solutions = [solve(load_instance(file_name), solver, seed) for seed in range(run_count)]
        times = [solution.seconds for solution in solutions]
        table.rows.append(
            [
                get_instance_name(file_name),
                f"{best_known:,}",
                f"within {gap:.1%}" if gap else "best known",
                f"{sum(solution.objective <= target for solution in solutions)} of {run_count}",
                f"{-max(solution.objective for solution in solutions):,.0f}",
                format_duration(median(times)),
                format_duration(max(times)),
            ]
        )
    return table


def measure_scaling():
    table = Table(
        "Size",
        "Spin glasses of degree 6 with Gaussian couplings; 16 reads of 100 sweeps on one thread. Memory is "
        "the peak allocation during the solve, including the 16 samples.",
        ["Variables", "Nonzeros", "Time", "Memory", "Objective per variable"],
    )
    for size in (10_000, 100_000, 1_000_000):
        problem = make_spin_glass(size, 6)
        tracemalloc.start()
        seconds, solution = time_call(solve, problem, AnnealSolver(16, 100, n_jobs=1))
        memory = f"{tracemalloc.get_traced_memory()[1] / 2**20:,.0f} MiB"
        tracemalloc.stop()
        figures = [format_duration(seconds), memory, f"{solution.objective / size:.4f}"]
        table.rows.append([f"{size:,}", f"{problem.nonzero_count:,}", *figures])
    return table


def run():
    yield compare_with_peer(
        "Against D-Wave's simulated annealing",
        "One thread each. The peer is dwave-samplers' `SimulatedAnnealingSampler` at its defaults: the mean "
        "objective and time per read, over 5 reads. `anneal`: the mean time of a whole `solve`, at the "
        "shortest `time_limit` (in steps of 1.3) at which its mean over 5 seeds is at least as good.",
        SimulatedAnnealingSampler(),
        {"": {}},
    )
    yield compare_with_peer(
        "Against D-Wave's tabu search",
        "The same method with `TabuSampler`, at its default timeout of 20 ms and at 200 ms. Above "
        f"{MAX_TABU_VARIABLES:,} variables it spends that time on building its dense matrix.",
        TabuSampler(),
        {", 20 ms": {}, ", 200 ms": {"timeout": 200}},
        MAX_TABU_VARIABLES,
    )
    yield measure_best_known()
    yield measure_scaling()
