import numpy as np
import pytest

from qfraud.solvers import BinaryProblem, solve
from qfraud.solvers.classical.descent import descend
from tests.solvers.problems import compute_piqp_objective, make_pool_problem, make_spin_glass


def test_greedy_matches_reference_forward_selection():
    problem, support = make_pool_problem(25, max_nonzero=4), []
    for _ in range(4):
        candidates = set(range(25)) - set(support)
        support.append(min(candidates, key=lambda index: compute_piqp_objective(problem, [*support, index])))
    assert set(np.flatnonzero(solve(problem, "greedy").weights)) == set(support)


def test_greedy_is_independent_of_storage():
    problem = make_spin_glass(200, 5, field=1)
    expected = solve(BinaryProblem(problem.J.toarray(), problem.C), "greedy").weights
    assert 0 < expected.sum() < 200
    assert np.array_equal(solve(problem, "greedy").weights, expected)


def test_descend_reaches_convex_optimum():
    problem = make_pool_problem(20)
    weights = descend(problem, np.full(20, 0.05))
    assert problem.objective(weights) == pytest.approx(compute_piqp_objective(problem), rel=1e-8)


def test_descend_reaches_binary_local_minimum():
    problem = make_spin_glass(40, 6)
    weights = descend(problem, np.zeros(40))
    assert problem.objective(weights) <= problem.objectives(np.abs(weights - np.eye(40))).min() < 0
