import zipfile
from typing import ClassVar

import dimod
import numpy as np
import pytest
from scipy import sparse

import qfraud
from qfraud.errors import InputError, MissingExtraError
from qfraud.solvers import (
    BinaryEncoding,
    BinaryProblem,
    DimodSolver,
    NealSolver,
    SimplexProblem,
    SolverError,
    solve,
)
from tests.solvers.gaps import compute_gap_ratio
from tests.solvers.problems import make_binary_problem, make_pool_problem
from tests.tables import make_numeric_table


class ReorderingSampler(dimod.ExactSolver):
    """Returns spins, with variable 10 before variable 2."""

    def sample(self, bqm):
        sampleset = super().sample(bqm).truncate(3).change_vartype("SPIN")
        order = sorted(bqm.variables, key=str)
        samples = (sampleset.samples()[:, order], order)
        return dimod.SampleSet.from_samples(samples, "SPIN", sampleset.record.energy, sort_labels=False)


class RemoteSampler(dimod.RandomSampler):
    properties: ClassVar = {"category": "qpu"}

    def __init__(self):
        self.parameters = {"num_reads": [], "seed": []}
        self.token, self.call_count = "a-secret", 0

    def sample(self, bqm, **parameters):
        self.call_count += 1
        return super().sample(bqm, **parameters)


@pytest.mark.parametrize("problem", [make_binary_problem(12, 1.3), make_pool_problem(12)])
def test_variables_are_matched_by_label(problem):
    assert solve(problem, ReorderingSampler()).weights == pytest.approx(solve(problem).weights, abs=1e-3)


@pytest.mark.parametrize(
    "problem", [make_pool_problem(150), make_pool_problem(60, ridge=1e4), make_binary_problem(20)]
)
def test_neal_gap_is_below_1e_4(problem):
    assert solve(problem, "neal").gap < 1e-4 < solve(problem, "equal").gap


def test_random_sampler_has_large_gap():
    problem = make_pool_problem(100)
    assert solve(problem, DimodSolver(dimod.RandomSampler(), {"num_reads": 2})).gap > 0.05


@pytest.mark.parametrize("max_nonzero", [None, 5])
@pytest.mark.parametrize("ridge", [1.0, 1e4])
def test_sampler_called_once_beats_equal_weights(ridge, max_nonzero):
    samplers = pytest.importorskip("dwave.samplers")
    sampler = dimod.TrackingComposite(samplers.SimulatedAnnealingSampler())
    problem = make_pool_problem(30, ridge=ridge, max_nonzero=max_nonzero)
    solution = solve(problem, DimodSolver(sampler, {"num_reads": 4}, rounds=1))
    assert (len(sampler.inputs), solution.feasible) == (1, True)
    assert compute_gap_ratio(solution) < 0.5
    assert (solution.raw_gap or 0) < solve(problem, "equal").gap


def test_neal_optimizes_capped_weights_without_local_fit():
    solution = solve(make_pool_problem(30, max_nonzero=5), "neal")
    assert (solution.feasible, solution.raw_gap) == (True, None)
    assert compute_gap_ratio(solution) < 0.2


def test_neal_with_large_sparse_problem():
    size = 12_000
    problem = BinaryProblem(sparse.eye_array(size, k=1), np.full(size, -2.0))
    assert solve(problem, NealSolver(samples=1, sweeps=20)).objective < -size


def test_encoding_energy_equals_objective_on_simplex():
    problem = make_pool_problem(4)
    encoding = BinaryEncoding(problem, bits=2, step=1 / 5)
    states = dimod.ExactSolver().sample(encoding.bqm)
    weights = encoding.decode(states)
    feasible = np.isclose(weights.sum(axis=1), 1)
    assert feasible.sum() == 40
    assert states.record.energy[feasible] == pytest.approx(problem.objectives(weights[feasible]))


def test_encoding_energy_equals_binary_objective():
    encoding = BinaryEncoding(problem := make_binary_problem(6))
    states = dimod.ExactSolver().sample(encoding.bqm)
    assert states.record.energy == pytest.approx(problem.objectives(encoding.decode(states)))


def test_remote_sampler_is_paid_and_called_once():
    solver = DimodSolver(dimod.TrackingComposite(sampler := RemoteSampler()))
    solve(make_pool_problem(5), solver)
    assert (solver.paid, sampler.call_count) == (True, 1)


def test_save_stores_only_sampler_name(tmp_path):
    qfraud.save(DimodSolver(RemoteSampler()), path := tmp_path / "solver")
    with zipfile.ZipFile(path) as archive:
        assert all(b"a-secret" not in archive.read(name) for name in archive.namelist())
    with pytest.raises(InputError, match="RemoteSampler has no method"):
        solve(make_pool_problem(3), qfraud.load(path))


@pytest.mark.parametrize("solver", [dimod.RandomSampler(), DimodSolver(dimod.RandomSampler(), rounds=2)])
def test_refit_of_loaded_model_asks_for_solver(tmp_path, solver):
    X, y = make_numeric_table(200, 2, 0.3)
    qfraud.save(qfraud.QBoostClassifier(learner="logistic", solver=solver).fit(X, y), tmp_path / "model")
    with pytest.raises(InputError, match="set `solver` again"):
        qfraud.load(tmp_path / "model").fit(X, y)


def test_invalid_input_raises(monkeypatch):
    with pytest.raises(InputError, match="num_raeds"):
        solve(make_pool_problem(3), DimodSolver(RemoteSampler(), {"num_raeds": 1}))
    with pytest.raises(SolverError, match="no sample"):
        solve(make_pool_problem(3), dimod.NullSampler())
    with pytest.raises(InputError, match="limit is 10,000"):
        solve(SimplexProblem(np.eye(700), np.ones(700)), NealSolver(bits=16))
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(MissingExtraError, match=r"\[neal\]"):
        solve(make_pool_problem(3), "neal")


def test_tabu_rejects_more_than_10000_variables():
    problem = BinaryProblem(sparse.eye_array(10_001), np.zeros(10_001))
    with pytest.raises(InputError, match="tabu supports at most 10,000 variables"):
        solve(problem, "tabu")
