from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qfraud.errors import InputError
from qfraud.solvers import SimplexProblem, solve
from tests.solvers.problems import (
    compute_brute_force_objective,
    compute_piqp_objective,
    make_binary_problem,
    make_indefinite_problem,
    make_pool_problem,
)


@pytest.mark.parametrize(
    ("size", "rows", "ridge"), [(2, 50, 1), (40, 300, 0), (100, 20, 0), (150, 300, 3000), (200, 100, 1e-6)]
)
def test_exact_matches_piqp(size, rows, ridge):
    problem = make_pool_problem(size, rows, ridge)
    solution = solve(problem)
    assert solution.objective == pytest.approx(compute_piqp_objective(problem), rel=1e-9, abs=1e-9)
    assert solution.feasible
    assert solution.gap == 0


@given(st.integers(1, 40), st.integers(0, 12), st.integers(-8, 8), st.booleans(), st.integers(0, 10**6))
def test_exact_satisfies_kkt_conditions(size, rank, exponent, ties, seed):
    rng = np.random.default_rng(seed)
    factors, C = rng.normal(size=(rank, size)), rng.normal(size=size)
    if ties:
        copies = rng.integers(size, size=size)
        factors, C = factors[:, copies].round(), C[copies].round()
    problem = SimplexProblem(factors.T @ factors * 10.0**exponent, C * 10.0**exponent)
    weights = solve(problem).weights
    gradient = 2 * problem.J @ weights + problem.C
    assert problem.is_feasible(weights)
    assert gradient @ weights - gradient.min() <= 1e-9 * 10.0**exponent


def test_exact_with_duplicate_learners():
    problem = make_pool_problem(30, ridge=0)
    duplicate_indices = np.tile(np.arange(30), 2)
    doubled = SimplexProblem(
        problem.J[duplicate_indices][:, duplicate_indices], problem.C[duplicate_indices], problem.offset
    )
    assert solve(doubled).weights.reshape(2, 30).sum(axis=0) == pytest.approx(
        solve(problem).weights, abs=1e-8
    )


def test_exact_with_matrix_convex_only_on_simplex():
    problem = make_pool_problem(60)
    shifted = SimplexProblem(problem.J - 1e6, problem.C, problem.offset + 1e6)
    assert solve(shifted).weights == pytest.approx(solve(problem).weights, abs=1e-8)


def test_exact_with_singular_float32_matrix():
    votes = np.random.default_rng(0).normal(size=(30, 80)).astype(np.float32)
    problem = SimplexProblem(votes.T @ votes, -2 * votes.T @ np.ones(30), 30)
    precise = SimplexProblem(votes.astype(float).T @ votes.astype(float), problem.C, 30)
    assert solve(problem).objective == pytest.approx(compute_piqp_objective(precise), rel=1e-6)


@pytest.mark.parametrize(
    "problem",
    [
        make_binary_problem(1, -1e4),
        make_binary_problem(9),
        make_pool_problem(9, max_nonzero=3),
        make_pool_problem(8, 5, 0, max_nonzero=2),
    ],
)
def test_exact_matches_brute_force(problem):
    assert solve(problem).objective == pytest.approx(compute_brute_force_objective(problem), rel=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_exact_on_indefinite_problem_matches_grid_search(seed):
    problem = make_indefinite_problem(4, seed)
    grid = np.array([(*point, 30 - sum(point)) for point in product(range(31), repeat=3) if sum(point) <= 30])
    assert -1e-12 <= problem.objectives(grid / 30).min() - solve(problem).objective < 0.01


@pytest.mark.parametrize(
    "problem", [make_binary_problem(27), make_pool_problem(60, max_nonzero=8), make_indefinite_problem(40)]
)
def test_exact_rejects_large_combinatorial_problems(problem):
    with pytest.raises(InputError, match="anneal"):
        solve(problem)


def test_exact_support_size_decreases_with_penalty():
    kept = [solve(make_binary_problem(14, penalty)).kept for penalty in (0, 2, 5, 10, 20, 40)]
    assert kept == sorted(kept, reverse=True)
    assert kept[0] > kept[-1]
    assert solve(make_binary_problem(14, 1e4)).kept == 0
