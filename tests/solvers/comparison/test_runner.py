import gc
import json
import os
import threading
import time
from contextlib import closing

import numpy as np
import pytest

from qfraud.errors import InputError
from qfraud.report.tables.solvers import build_solver_comparison_tables
from qfraud.solvers import AnnealSolver, Samples, Solver, SolverError, compare_solvers, solve
from qfraud.solvers.comparison.runner import Runner
from tests.solvers.problems import make_spin_glass

PROBLEM = make_spin_glass(8, 4, field=1)


class ImprovingSolver(Solver):
    """Returns zeros until it gets 200 sweeps, then the optimum."""

    takes_binary = True

    def __init__(self, sweeps=None):
        self.sweeps = sweeps

    def sample(self, problem, seed):
        if self.sweeps < 200:
            return Samples(np.zeros(problem.size))
        details = {"sweeps": self.sweeps, "is_heap_frozen": gc.get_freeze_count() > 10_000}
        return Samples(solve(problem).weights, details, optimal=True)


class HangingSolver(Solver):
    takes_binary = True

    def sample(self, problem, seed):
        time.sleep(3600)


class CrashingSolver(Solver):
    takes_binary = True

    def sample(self, problem, seed):
        os._exit(1)


def test_runner_restarts_with_growing_sweeps_and_reports_crash():
    with closing(Runner(PROBLEM, 3600)) as runner:
        samples, seconds = runner.run(solver := ImprovingSolver(), 0)
        with pytest.raises(SolverError, match="CrashingSolver"):
            runner.run(CrashingSolver(), 0)
    assert (samples.details, solver.sweeps) == ({"sweeps": 64 * 8, "is_heap_frozen": True}, None)
    assert [objective for _, objective in samples.trace] == [0, solve(PROBLEM).objective]
    assert samples.trace[0][0] < samples.trace[1][0] == seconds


def test_time_limit_kills_hanging_solver():
    comparison = compare_solvers(PROBLEM, [HangingSolver()], 1, time_limit=0.05)
    summary = json.loads(json.dumps(comparison.summary(), allow_nan=False))
    row = summary["solvers"][0]
    assert (row["timeout_count"], row["objective"], row["seconds"], row["success_rate"]) == (1, None, 0.05, 0)
    assert "1 of 1 runs returned nothing" in build_solver_comparison_tables(summary)[0].note
    assert "inf" in str(comparison)


def test_time_limit_keeps_shorter_limit_and_sets_one_thread():
    samples, _ = Runner(PROBLEM, 3600).run(AnnealSolver(time_limit=0.001), 0)
    assert len(samples.weights) == 1


def test_time_limit_rejects_unpicklable_solver():
    with pytest.raises(InputError, match="can be pickled"):
        compare_solvers(PROBLEM, [ImprovingSolver(threading.Lock())], 1, time_limit=1)
