import json

import dimod
import numpy as np
import pytest

from qfraud.errors import InputError
from qfraud.solvers import BinaryEncoding, BinaryProblem, export_problem, solve
from qfraud.solvers.export import is_exported_problem
from tests.solvers.problems import (
    make_binary_problem,
    make_indefinite_problem,
    make_pool_problem,
    make_spin_glass,
)


@pytest.mark.parametrize(
    "problem",
    [
        make_binary_problem(7),
        make_spin_glass(10, 3, field=1).negate(),
        BinaryProblem([[0, 0], [0, 0]], [1e-3, -2e5], -3),
        make_pool_problem(5, 30),
        make_pool_problem(5, 30, max_nonzero=2),
        make_indefinite_problem(3),
    ],
)
def test_scip_solves_exported_lp_to_exact_optimum(problem, tmp_path):
    model = pytest.importorskip("pyscipopt").Model()
    export_problem(problem, path := tmp_path / "problem.lp")
    model.hideOutput()
    model.readProblem(str(path))
    model.setParam("limits/gap", 1e-6)
    model.optimize()
    values = {variable.name: model.getVal(variable) for variable in model.getVars()}
    expected = solve(problem).objective
    assert model.getObjVal() == pytest.approx(problem.objective_sign * expected, rel=1e-5)
    assert problem.objective([values[f"w{i}"] for i in range(problem.size)]) == pytest.approx(
        expected, rel=1e-5
    )


@pytest.mark.parametrize("suffix", [".npz", ".json", ".bqm", ".lp"])
def test_is_exported_problem_recognizes_own_output_only(suffix, tmp_path):
    (path := tmp_path / f"problem{suffix}").write_text('{"notes": 1}')
    assert not is_exported_problem(path)
    export_problem(make_pool_problem(3), path)
    assert is_exported_problem(path)


def test_exported_polynomial_matches_objective(tmp_path):
    export_problem(problem := make_pool_problem(7), path := tmp_path / "problem.json")
    polynomial = json.loads(path.read_text())["file_config"]["polynomial"]
    assert (polynomial["min_degree"], polynomial["max_degree"]) == (2, 2)
    for weights in np.random.default_rng(0).dirichlet(np.ones(7), 3):
        energy = sum(term["val"] * weights[np.array(term["idx"]) - 1].prod() for term in polynomial["data"])
        assert energy + problem.to_homogeneous_form()[1] == pytest.approx(problem.objective(weights))


def test_exported_bqm_loads_in_dimod(tmp_path):
    export_problem(problem := make_pool_problem(5), path := tmp_path / "problem.bqm")
    assert dimod.BinaryQuadraticModel.from_file(path.read_bytes()) == BinaryEncoding(problem).bqm
    with pytest.raises(InputError, match="npz"):
        export_problem(problem, tmp_path / "problem.txt")
