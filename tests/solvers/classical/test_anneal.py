import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qfraud.errors import InputError
from qfraud.solvers import AnnealSolver, BinaryProblem, SimplexProblem, solve
from tests.solvers.problems import (
    compute_brute_force_objective,
    compute_piqp_objective,
    make_binary_problem,
    make_clique_problem,
    make_indefinite_problem,
    make_pool_problem,
)


@pytest.mark.parametrize(("size", "rows", "ridge"), [(100, 300, 1), (150, 60, 0.01), (120, 300, 3e4)])
def test_anneal_reaches_convex_optimum(size, rows, ridge):
    problem = make_pool_problem(size, rows, ridge)
    assert solve(problem, "anneal").objective == pytest.approx(compute_piqp_objective(problem), rel=1e-6)


@given(
    st.sampled_from([make_pool_problem, make_indefinite_problem]),
    st.integers(2, 12),
    st.none() | st.integers(1, 5),
    st.integers(0, 999),
)
def test_anneal_solves_small_simplex_problems(kind, size, cap, seed):
    problem = kind(size, seed=seed, max_nonzero=cap)
    solution = solve(problem, "anneal", seed)
    assert all(problem.is_feasible(sample) for sample in solution.samples)
    assert solution.reference.kind == "exact optimum"
    assert solution.gap < 1e-7


@pytest.mark.parametrize("problem", [make_pool_problem(10, max_nonzero=3), make_binary_problem(11)])
def test_anneal_matches_brute_force(problem):
    assert solve(problem, "anneal").objective == pytest.approx(
        compute_brute_force_objective(problem), rel=1e-8
    )


@pytest.mark.parametrize("seed", range(5))
def test_anneal_solves_spin_glass(seed):
    rng = np.random.default_rng(seed)
    problem = BinaryProblem(rng.normal(size=(20, 20)), rng.normal(size=20))
    assert solve(problem, "anneal").objective == pytest.approx(solve(problem, "exact").objective)


@pytest.mark.parametrize(
    ("seed", "is_convex"), [(113, False), (169, False), (321, False), (75, True), (391, True)]
)
def test_anneal_leaves_greedy_local_minimum(seed, is_convex):
    rng = np.random.default_rng(seed)
    size = rng.integers(4, 16)
    max_nonzero, matrix = rng.integers(2, min(size, 6)), rng.normal(size=(size, size))
    J = matrix @ matrix.T / size if is_convex else matrix + 2 * np.eye(size)
    problem = SimplexProblem(J, rng.normal(size=size) * rng.choice([0.1, 1]), max_nonzero=max_nonzero)
    assert solve(problem, "anneal").gap < 1e-7 < solve(problem, "greedy").gap


def test_anneal_finds_planted_clique():
    solution = solve(make_clique_problem(60, clique_size=10), "anneal")
    assert solution.objective == pytest.approx(1 / 10 - 1)
    assert solution.summary()["gap_against"] == "best known"


def test_anneal_with_max_nonzero_dominates_greedy():
    problems = [make_pool_problem(80, seed=seed, max_nonzero=8) for seed in range(6)]
    greedy = np.array([solve(problem, "greedy").objective for problem in problems])
    single_sweep = np.array([solve(problem, AnnealSolver(1, 1)).objective for problem in problems])
    annealed = np.array([solve(problem, "anneal").objective for problem in problems])
    assert (np.maximum(single_sweep, annealed) <= greedy * (1 + 1e-12)).all()
    assert (annealed < greedy * 0.999).any()


def test_anneal_is_independent_of_n_jobs():
    problem = make_pool_problem(70, max_nonzero=6)
    one, two = (solve(problem, AnnealSolver(4, 200, n_jobs)).samples for n_jobs in (1, 2))
    assert one.shape == (4, 70)
    assert np.array_equal(one, two)


@pytest.mark.parametrize("name", ["anneal", "neal", "greedy"])
def test_solve_returns_all_zero_optimum(name):
    solution = solve(make_binary_problem(30, 1e4), name)
    assert (solution.weights.tolist(), solution.gap) == ([0] * 30, 0)


@pytest.mark.parametrize(
    "parameters",
    [{"samples": 0}, {"sweeps": 2.5}, {"samples": 10**9}, {"time_limit": -1}, {"n_jobs": 0}, {"target": 1}],
)
def test_anneal_rejects_invalid_parameters(parameters):
    with pytest.raises(InputError, match=next(iter(parameters))):
        solve(make_pool_problem(4), AnnealSolver(**parameters))


def test_time_limit_on_capped_problem_gives_feasible_improvement():
    problem = make_pool_problem(80, max_nonzero=8)
    solution = solve(problem, AnnealSolver(sweeps=10_000_000, time_limit=0.2))
    assert all(problem.is_feasible(sample) for sample in solution.samples)
    assert solution.objective <= solve(problem, "greedy").objective * (1 + 1e-12)


def test_time_limit_interrupts_greedy_start(monkeypatch):
    problem = make_pool_problem(80, max_nonzero=8)
    AnnealSolver().warm_up(problem)
    monkeypatch.setattr("qfraud.solvers.classical.greedy.solve_convex", lambda *_: pytest.fail("refitted"))
    solution = solve(problem, AnnealSolver(time_limit=0, n_jobs=1))
    assert problem.is_feasible(solution.samples[0]) and solution.kept == 8


def test_time_limit_on_convex_problem_returns_at_optimum():
    assert solve(make_pool_problem(30), AnnealSolver(time_limit=3600)).gap < 1e-8
