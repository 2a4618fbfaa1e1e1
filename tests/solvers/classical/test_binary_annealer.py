import time
import tracemalloc
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from qfraud.solvers import AnnealSolver, BinaryProblem, solve
from qfraud.solvers.classical.annealer import Deadline, iterate_progress
from qfraud.solvers.classical.binary_annealer import LaneAnnealer, ReplicaAnnealer, select_binary_annealer
from tests.solvers.problems import make_planted_grid, make_spin_glass

SPARSE_PROBLEM, DENSE_PROBLEM = make_spin_glass(400, 6, field=0.5), make_spin_glass(120, 80)
both_kernels = pytest.mark.parametrize("problem", [SPARSE_PROBLEM, DENSE_PROBLEM], ids=["lanes", "dense"])


def test_annealer_is_selected_by_density_and_time_limit():
    assert select_binary_annealer(SPARSE_PROBLEM, np.inf) is LaneAnnealer
    assert select_binary_annealer(SPARSE_PROBLEM, 1e-6) is ReplicaAnnealer
    assert select_binary_annealer(DENSE_PROBLEM, np.inf) is ReplicaAnnealer


@pytest.mark.parametrize("width", [6, 12], ids=["with tabu search", "without"])
def test_replica_annealer_on_sparse_problem(width):
    problem, optimum = make_planted_grid(width)
    reads = ReplicaAnnealer(problem).run_batch(np.random.default_rng(0), 1000, Deadline(), None)
    assert problem.objective(reads) == optimum


@given(st.integers(1, 16), st.sampled_from([0, 0.05, 0.1, 1]), st.integers(-60, 60), st.integers(0, 999))
def test_anneal_matches_enumeration_at_any_density_and_scale(size, density, exponent, seed):
    rng = np.random.default_rng(seed)
    J = rng.normal(size=(size, size)) * (rng.random((size, size)) < density) * 10.0**exponent
    problem = BinaryProblem(sparse.csr_matrix(J), rng.normal(size=size) * 10.0**exponent)
    assert solve(problem, "anneal", seed).objective == pytest.approx(
        solve(problem).objective, rel=1e-6, abs=0
    )


@both_kernels
def test_result_is_independent_of_storage_and_n_jobs(problem):
    expected = solve(problem, AnnealSolver(20, 400, n_jobs=1), seed=3).samples
    dense_copy = BinaryProblem(problem.J.toarray(), problem.C)
    assert expected.shape == (20, problem.size)
    assert np.array_equal(solve(dense_copy, AnnealSolver(20, 400, n_jobs=3), seed=3).samples, expected)
    assert not np.array_equal(solve(problem, AnnealSolver(20, 400), seed=4).samples, expected)


@both_kernels
def test_best_read_is_local_minimum(problem):
    weights = solve(problem, AnnealSolver(1, 20)).weights
    deltas = (1 - 2 * weights) * (2 * problem.J @ weights + problem.C) + problem.J.diagonal()
    assert deltas.min() > -1e-5


def test_recombination_solves_independent_blocks():
    # No single replica of so short a read is optimal on every block.
    blocks = [make_spin_glass(10, 4, seed, field=1) for seed in range(60)]
    problem = BinaryProblem(
        sparse.block_diag([block.J for block in blocks]), np.hstack([b.C for b in blocks])
    )
    expected = sum(solve(block).objective for block in blocks)
    samples = solve(problem, AnnealSolver(16, 20)).samples
    assert problem.objective(samples[0]) == pytest.approx(expected, rel=2e-3)
    assert problem.objectives(samples[1:]).min() > expected * (1 - 2e-3)


def test_anneal_solves_assignment_with_penalty_barriers():
    costs, identity, ones = np.random.default_rng(0).random((7, 7)), np.eye(7), np.ones((7, 7))
    problem = BinaryProblem(5 * (np.kron(identity, ones) + np.kron(ones, identity)), costs.ravel() - 20, 70)
    expected = min(costs[range(7), order].sum() for order in permutations(range(7)))
    assert solve(problem, "anneal").objective == pytest.approx(expected)


def test_target_stops_time_limited_run_with_trace():
    problem, optimum = make_planted_grid(16)
    solver = AnnealSolver(n_jobs=2, time_limit=3600, target=optimum)
    samples = solver.sample(problem, 0)
    assert problem.objectives(samples.weights).min() == samples.trace[-1][1] == optimum


@both_kernels
@pytest.mark.parametrize("samples", [None, 40])
def test_time_limit_ends_unbounded_schedule(problem, samples):
    # Without the limit, these sweeps take minutes.
    solution = solve(problem, AnnealSolver(samples, 10_000_000, n_jobs=1, time_limit=0.02))
    assert len(solution.samples) == (samples or 1)
    assert solution.objective < 0


@pytest.mark.parametrize("problem", [SPARSE_PROBLEM, DENSE_PROBLEM], ids=["sparse", "dense"])
def test_time_limit_exceeded_by_setup_skips_reads(problem, monkeypatch):
    solver = AnnealSolver(time_limit=0)
    solver.warm_up(problem)
    monkeypatch.setattr(ReplicaAnnealer, "run_batch", lambda *_: pytest.fail("annealed"))
    assert solve(problem, solver).objective < 0


def test_schedule_is_compressed_to_end_before_deadline(monkeypatch):
    now = 0.0
    monkeypatch.setattr(time, "perf_counter", lambda: now)
    blocks = []
    for block in iterate_progress(1_000_000, 100_000, Deadline(1.0)):
        blocks.append(block)
        now += 0.001 * len(block)
    progress = np.concatenate(blocks)
    assert 0.8 < now <= 1
    assert progress[-1] == pytest.approx(1)
    assert 0 < np.diff(progress).min() <= np.diff(progress).max() < 0.002


def test_memory_is_linear_in_nonzeros():
    problem, optimum = make_planted_grid(300)
    solver = AnnealSolver(sweeps=20, n_jobs=1)
    solver.warm_up(problem)
    tracemalloc.start()
    solution = solve(problem, solver)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 60 * problem.nonzero_count
    assert solution.objective < 0.9 * optimum
