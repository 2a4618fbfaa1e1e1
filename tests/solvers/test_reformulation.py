from itertools import product

import numpy as np
import pytest

from qfraud.solvers import BinaryProblem, Dirac3Emulator, SimplexProblem, solve
from qfraud.solvers.dirac3.refinement import reformulate_problem
from qfraud.solvers.reformulation import build_flip_reformulation, build_swap_reformulation
from tests.solvers.gaps import compute_gap_ratio
from tests.solvers.problems import make_indefinite_problem, make_pool_problem

ALL_BITS = np.array(list(product([0.0, 1.0], repeat=8)))


def test_restricted_simplex_preserves_objective():
    problem = make_pool_problem(30, ridge=1e4)
    reformulation = reformulate_problem(problem)
    values = np.random.default_rng(0).dirichlet(np.ones(30), 5)
    weights = reformulation.variable_map.decode(values)
    assert reformulation.variable_map.base.min() > 0
    assert all(map(problem.is_feasible, weights))
    assert reformulation.subproblem.objectives(values) == pytest.approx(problem.objectives(weights))


@pytest.mark.parametrize("problem", [make_pool_problem(60), make_indefinite_problem(10)])
def test_sparse_or_nonconvex_problem_keeps_whole_simplex(problem):
    assert not reformulate_problem(problem).variable_map.base.any()


def test_flip_reformulation_preserves_objective():
    problem = BinaryProblem(np.ones((8, 8)), -16 + np.arange(8) / 10, 3)
    reformulation = build_flip_reformulation(problem)
    assert reformulation.variable_map.base.any()
    expected = problem.objectives(reformulation.variable_map.decode(ALL_BITS))
    assert reformulation.subproblem.objectives(ALL_BITS) == pytest.approx(expected)


@pytest.mark.parametrize("max_nonzero", [1, 3, 7])
@pytest.mark.parametrize("ridge", [1.0, 1e4])
def test_swap_energy_equals_objective_of_balanced_swaps(max_nonzero, ridge):
    problem = make_pool_problem(8, ridge=ridge, max_nonzero=max_nonzero)
    reformulation = build_swap_reformulation(problem)
    weights, energies = (
        reformulation.variable_map.decode(ALL_BITS),
        reformulation.subproblem.objectives(ALL_BITS),
    )
    is_balanced = np.count_nonzero(weights, axis=1) == max_nonzero
    assert energies[is_balanced] == pytest.approx(problem.objectives(weights[is_balanced]))
    assert is_balanced[energies.argmin()]


@pytest.mark.parametrize(("size", "ridge"), [(100, 1e5), (60, 1e4), (100, 1.0), (15, 300.0)])
def test_one_emulated_job_closes_most_of_equal_weights_gap(size, ridge):
    problem = make_pool_problem(size, ridge=ridge)
    solution = solve(problem, Dirac3Emulator(samples=1))
    assert compute_gap_ratio(solution) < 0.03
    assert "raw_objective" not in solution.details
    # The reformulation alone, without the device, is far from the optimum.
    assert solution.reference.compute_gap(solution.details["start_objective"]) > 5 * solution.gap


@pytest.mark.parametrize("seed", range(8))
def test_one_emulated_job_beats_equal_weights_on_ill_conditioned_problems(seed):
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=([1, 3, 60, 180][seed % 4], 60)) * rng.lognormal(size=60)
    J, optimum = factors.T @ factors + 1e-3 * np.eye(60), rng.dirichlet(np.full(60, 10.0 ** (seed // 2 + 1)))
    problem = SimplexProblem(J, -2 * J @ optimum, 1 + optimum @ J @ optimum)
    assert compute_gap_ratio(solve(problem, Dirac3Emulator(samples=1))) < 1


def test_further_jobs_and_polish_lower_the_gap():
    problem = make_pool_problem(60, ridge=1e4)
    single, refined, polished = (
        solve(problem, Dirac3Emulator(samples=1, **options))
        for options in ({}, {"max_jobs": 3}, {"polish": True})
    )
    assert refined.details["job_count"] == 3
    assert max(refined.gap, polished.gap) < single.gap / 100
    assert polished.raw_gap == pytest.approx(single.gap)
