import os
import pickle
import subprocess
import sys

import dimod
import numpy as np
import pytest
from sklearn.base import clone

import qfraud
from qfraud import solvers
from qfraud.errors import InputError
from qfraud.solvers import Samples, Solver, SolverError, check_solver, solve
from tests.solvers.problems import make_pool_problem

# Greedy selection may miss a capped optimum; the device's resolution adds a gap of up to 1%.
MAX_GAPS = {
    "exact": 1e-9,
    "anneal": 1e-6,
    "neal": 1e-4,
    "tabu": 1e-4,
    "greedy": 0.05,
    "dirac3-emulator": 0.01,
    "equal": 10,
}


@pytest.mark.parametrize("name", MAX_GAPS)
def test_check_solver_on_local_solvers(name):
    check_solver(name, MAX_GAPS[name])


def test_check_solver_on_dimod_sampler():
    check_solver(dimod.ExactSolver(), 1e-4)


def test_check_solver_on_dirac3_requires_consent(qci):
    qci.script = ["COMPLETED"]
    with pytest.raises(InputError, match="paid jobs"):
        check_solver("dirac3")
    assert not qci.requests
    check_solver("dirac3", consent=True)


def test_max_gaps_cover_all_solvers():
    assert {*MAX_GAPS, "dirac3"} == set(solvers.SOLVER_NAMES)


class FalselyOptimalSolver(Solver):
    def sample(self, problem, seed):
        return Samples(np.ones(problem.size), optimal=True)


class UnseededSolver(Solver):
    def sample(self, problem, seed):
        return Samples(solve(problem).weights + np.random.default_rng().random(problem.size) / 1e6)


@pytest.mark.parametrize(
    ("solver", "expected_message"), [(FalselyOptimalSolver(), "has a gap"), (UnseededSolver(), "same seed")]
)
def test_check_solver_detects_violations(solver, expected_message):
    with pytest.raises(AssertionError, match=expected_message):
        check_solver(solver)


@pytest.mark.parametrize("rows", [[[1, 0]], [[np.nan, 1, 0]], [], [[1, 0, 0], [1]], [["a", "b", "c"]]])
def test_solve_rejects_malformed_samples(rows):
    class MalformedSolver(Solver):
        def sample(self, problem, seed):
            return Samples(rows)

    with pytest.raises(SolverError, match="3 finite numbers"):
        solve(make_pool_problem(3), MalformedSolver())


def test_solve_is_deterministic_across_processes():
    script = (
        "import sys, pickle; from qfraud.solvers import solve\n"
        "problem = pickle.load(sys.stdin.buffer)\n"
        "solve(problem); assert not {'dimod', 'requests', 'numba'} & set(sys.modules)\n"
        f"pickle.dump([solve(problem, name, 0).weights for name in {list(MAX_GAPS)}], sys.stdout.buffer)"
    )
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    output = subprocess.run(
        [sys.executable, "-c", script],
        input=pickle.dumps(make_pool_problem(30)),
        capture_output=True,
        check=True,
        env=environment,
    )
    for name, weights in zip(MAX_GAPS, pickle.loads(output.stdout), strict=True):
        assert np.array_equal(weights, solve(make_pool_problem(30), name, 0).weights), name


@pytest.mark.parametrize(
    "solver",
    [
        solvers.AnnealSolver(3, 20),
        solvers.NealSolver(bits=2, rounds=3),
        solvers.Dirac3Emulator("dirac-3s", 2),
        solvers.Dirac3Solver(schedule=3, deadline=5),
    ],
)
def test_solver_parameters_round_trip(solver, tmp_path):
    qfraud.save(solver, tmp_path / "solver")
    for copy in (clone(solver), pickle.loads(pickle.dumps(solver)), qfraud.load(tmp_path / "solver")):
        assert (type(copy), copy.get_params()) == (type(solver), solver.get_params())


@pytest.mark.parametrize("name", ["anneal", "neal", "dirac3-emulator"])
def test_solve_assigns_low_weight_to_noise_learners(name):
    rng = np.random.default_rng(0)
    votes = np.sign(rng.normal(size=(2000, 20)) + np.repeat([1.0, 0.0], 10))
    problem = solvers.SimplexProblem(votes.T @ votes, -2 * votes.sum(axis=0), len(votes))
    solution = solve(problem, name)
    assert solution.weights[10:].sum() < 0.05
    assert solution.objective < 0.5 * solve(problem, "equal").objective
