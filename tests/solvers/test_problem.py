import numpy as np
import pytest
from scipy import sparse

import qfraud
from qfraud.errors import InputError
from qfraud.solvers import BinaryProblem, SimplexProblem, solve
from tests.solvers.problems import make_spin_glass

J, C = np.array([[1, 4, 0], [0, 0, -2], [6, 0, 3]]), np.array([1.0, -1.0, 2.0])


@pytest.mark.parametrize(
    "container", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.dok_array]
)
@pytest.mark.parametrize("problem_class", [BinaryProblem, SimplexProblem])
def test_sparse_input_gives_dense_objective(container, problem_class):
    matrix, points = container(J), np.random.default_rng(0).random((4, 3))
    problem = problem_class(matrix, C, 5)
    assert problem.is_sparse == problem.binary
    assert problem.objectives(points) == pytest.approx([x @ J @ x + C @ x + 5 for x in points])
    assert matrix.dtype == J.dtype
    assert np.array_equal(matrix.toarray(), J)


def test_negate_reverses_objective_and_keeps_constraint():
    problem = SimplexProblem(J, C, 5, max_nonzero=2)
    negated = problem.negate()
    assert (problem.negated, negated.negated, negated.max_nonzero) == (False, True, 2)
    assert negated.objective([0.5, 0.5, 0]) == -problem.objective([0.5, 0.5, 0]) == -6.25


@pytest.mark.parametrize(
    ("problem_class", "matrix", "expected_message"),
    [
        (BinaryProblem, sparse.csr_array([[np.nan]]), "1 NaN or infinite"),
        (BinaryProblem, sparse.csr_array([[1j]]), "real numbers"),
        (BinaryProblem, sparse.csr_array((2, 3)), "shape"),
        (BinaryProblem, sparse.coo_array((10_000_001, 10_000_001)), "sparse J is 10,000,000"),
        (SimplexProblem, sparse.coo_array((10_001, 10_001)), "dense J is 10,000"),
    ],
)
def test_invalid_sparse_input_raises(problem_class, matrix, expected_message):
    with pytest.raises(InputError, match=expected_message):
        problem_class(matrix, np.zeros(matrix.shape[0]))


def test_sparse_solution_round_trips_through_model_file(tmp_path):
    solution = solve(make_spin_glass(12, 3).negate())
    qfraud.save(solution, tmp_path / "solution")
    loaded = qfraud.load(tmp_path / "solution")
    assert (loaded.problem.is_sparse, loaded.problem.negated) == (True, True)
    assert loaded.objective == solution.objective < 0
