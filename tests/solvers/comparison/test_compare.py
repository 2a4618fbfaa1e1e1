import io
import json

import numpy as np
import pytest
from scipy.stats import binom

from qfraud.errors import InputError
from qfraud.report.plots.solvers import plot_scaling
from qfraud.solvers import AnnealSolver, BinaryProblem, Samples, Solver, compare_solvers, solve
from tests.solvers.problems import make_clique_problem, make_pool_problem


class IntermittentSolver(Solver):
    """Optimal for every fourth seed; reports 2 s of device time."""

    def sample(self, problem, seed):
        weights = solve(problem, "equal" if seed % 4 else "exact").weights
        return Samples(weights, {"device_seconds": 2.0, "queue_seconds": 60.0})


def test_compare_solvers_adds_equal_weights_row():
    problem = make_pool_problem(20)
    comparison = compare_solvers(
        problem, ["exact", "anneal", AnnealSolver(3)], 2, measure=lambda w: {"top": w.max()}
    )
    assert [row["name"] for row in comparison] == ["exact", "anneal", "anneal #2", "equal"]
    equal, optimum = problem.objective(np.full(20, 0.05)), solve(problem).objective
    assert comparison["equal"]["gap"] == pytest.approx(equal / optimum - 1)
    assert (comparison["equal"]["top"], comparison["equal"]["seconds_to_target"]) == (
        pytest.approx(0.05),
        None,
    )
    assert comparison["anneal"]["success_in_budget"] == 1
    summary = json.loads(json.dumps(comparison.summary(samples=True), allow_nan=False))
    assert np.shape(summary["solvers"][2]["runs"][1]["samples"]) == (3, 20)
    assert "exact optimum" in str(comparison)


@pytest.mark.parametrize(("budget", "probability"), [(1, 0), (2, 0.25), (7, 1 - 0.75**3)])
def test_time_to_target_excludes_queue_time(budget, probability):
    row = compare_solvers(make_pool_problem(8), [IntermittentSolver()], 8, budget=budget)[
        "IntermittentSolver"
    ]
    assert (row["success_rate"], row["seconds"], row["queue_seconds"]) == (0.25, 2, 60)
    assert row["success_in_budget"] == pytest.approx(probability)
    assert row["seconds_to_target"] == 2 * 17  # 0.75**17 is the first power below 1%


def test_reference_is_best_known_for_intractable_problem():
    comparison = compare_solvers(make_clique_problem(60, clique_size=10), ["equal"], 1)
    assert comparison.summary()["reference"] == {"kind": "best known", "objective": pytest.approx(-0.9)}
    assert comparison["equal"]["gap"] == pytest.approx(1 + comparison["equal"]["objective"] / 0.9)


def test_multiple_paid_jobs_require_consent(qci):
    with pytest.raises(InputError, match="3 jobs"):
        compare_solvers(make_pool_problem(6), ["dirac3"], 3)
    assert not qci.requests
    compare_solvers(make_pool_problem(6), ["exact", "dirac3"])
    assert len(qci.jobs) == 1
    assert compare_solvers(make_pool_problem(6), ["dirac3"], 3, consent=True)["dirac3"]["seconds"] == 4.2
    assert len(qci.jobs) == 3


def test_bootstrap_intervals_match_binomial_quantiles():
    row = compare_solvers(make_pool_problem(4), [IntermittentSolver()], 40)["IntermittentSolver"]
    # With 10 successes in 40 runs, a resample's success count is binomial.
    fewest, most = binom.ppf([0.025, 0.975], 40, 0.25)
    assert row["expected_seconds_to_target"] == 2 * 40 / 10
    assert row["expected_seconds_to_target_interval"] == pytest.approx([80 / most, 80 / fewest], rel=0.07)
    expected = [2 * np.ceil(np.log(0.01) / np.log(1 - count / 40)) for count in (most, fewest)]
    assert row["seconds_to_target_interval"] == pytest.approx(expected, rel=0.11)


def test_interval_is_unbounded_when_resamples_lack_success():
    row = compare_solvers(make_pool_problem(4), [IntermittentSolver()], 4).summary()["solvers"][0]
    assert row["seconds_to_target_interval"][1] is None


@pytest.mark.parametrize(("best_known", "expected_reference", "expected_gap"), [(10, 10, 0.2), (5, 8, 0)])
def test_best_known_of_maximization(best_known, expected_reference, expected_gap, caplog):
    problem = BinaryProblem([[0, -4], [0, 0]], [8, 3]).negate()
    summary = compare_solvers(problem, ["exact"], 1, best_known=best_known).summary()
    row = summary["solvers"][0]
    assert summary["reference"] == {"objective": expected_reference, "kind": "best known"}
    assert (row["objective"], row["runs"][0]["objective"], row["gap"]) == (8, 8, pytest.approx(expected_gap))
    assert ("above `best_known=5`" in caplog.text) == (best_known == 5)


def test_plot_scaling_draws_times_in_size_order():
    summaries = [
        compare_solvers(make_pool_problem(size), [IntermittentSolver()], 4).summary() for size in (9, 3)
    ]
    reached, not_reached = plot_scaling(summaries).axes[0].get_lines()
    assert reached.get_xydata().tolist() == [[3, 8], [9, 8]]
    assert np.isnan(not_reached.get_ydata()).all()
    unreached_summary = summaries[0] | {"solvers": summaries[0]["solvers"][1:]}
    plot_scaling([unreached_summary]).savefig(io.BytesIO(), format="svg")
