import logging
import os
import pickle
import subprocess
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from qfraud.errors import InputError, MissingExtraError, RemoteError
from qfraud.jobs import JobStore
from qfraud.jobs.managing import forget_job
from qfraud.jobs.qci import get_service_url
from qfraud.solvers import BinaryProblem, Dirac3Solver, DryRun, SimplexProblem, SolverError, solve
from qfraud.solvers.dirac3.payload import read_job_problem
from qfraud.solvers.reformulation import Reformulation, build_identity_map
from tests.qci_server import ACCESS_TOKEN, TOKEN
from tests.solvers.problems import make_binary_problem, make_pool_problem

PROBLEM, DENSE_PROBLEM = make_pool_problem(12), make_pool_problem(20, ridge=1e4)


def get_only_job_id(qci):
    (job_id,) = qci.jobs
    return job_id


def get_traceback(error_type, solver="dirac3", problem=PROBLEM):
    with pytest.raises(error_type) as caught:
        solve(problem, solver)
    return "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("device", "sent"), [("dirac-3", "dirac-3_normalized_qudit"), ("dirac-3s", "dirac-3s")]
)
def test_solve_submits_one_job_and_reports_details(qci, capsys, device, sent):
    solution = solve(PROBLEM, Dirac3Solver(device, schedule=3, samples=np.int64(6)))
    summary, job = solution.summary(), qci.jobs[get_only_job_id(qci)]
    assert job.submission["device_config"] == {
        sent: {"num_samples": 6, "sum_constraint": 1, "relaxation_schedule": 3}
    }
    assert solution.feasible
    assert 0 < summary["gap"] < 0.005 < solution.reference.compute_gap(PROBLEM.objective(solution.samples[0]))
    assert (summary["device"], summary["job_id"], summary["device_usage_s"]) == (
        device,
        get_only_job_id(qci),
        5,
    )
    assert (summary["queue_seconds"], summary["device_seconds"], sum(summary["counts"])) == (30, 4.2, 6)
    assert all(headers["X-Request-Timeout-Nano"] for *_, headers in qci.requests)
    assert capsys.readouterr().out == ""


def test_solve_with_multipart_upload(qci):
    assert solve(make_pool_problem(160), "dirac3").gap < 0.01
    assert sum(method == "PATCH" for method, *_ in qci.requests) == 2


def test_solve_reuses_completed_job(qci):
    first = solve(PROBLEM, "dirac3")
    requests = len(qci.requests)
    second = solve(
        SimplexProblem(PROBLEM.J * (1 + 1e-14), PROBLEM.C, PROBLEM.offset), Dirac3Solver(deadline=9)
    )
    assert np.array_equal(first.weights, second.weights)
    assert (second.details["resumed"], len(qci.requests)) == (True, requests)
    solve(PROBLEM, "dirac3", seed=1)
    solve(PROBLEM, Dirac3Solver(schedule=1))
    assert len(qci.jobs) == 3


def test_concurrent_solves_share_one_job(qci):
    with ThreadPoolExecutor(2) as threads:
        ids = set(threads.map(lambda _: solve(PROBLEM, "dirac3").details["job_id"], range(2)))
    assert ids == {get_only_job_id(qci)}


def test_polling_retries_errors_and_unknown_statuses(qci):
    qci.script, qci.download_failure_count = (
        ["QUEUED", 500, 503, 429, "CALIBRATING", 401, 502, "RUNNING", "COMPLETED"],
        2,
    )
    assert solve(PROBLEM, "dirac3").details["job_id"] == get_only_job_id(qci)


@pytest.mark.parametrize("script", [["QUEUED"], [503], [401], [404]])
def test_solve_resumes_job_after_failed_polling(qci, script):
    qci.script = script
    message = get_traceback(RemoteError, Dirac3Solver(deadline=0.2))
    assert f"`job={get_only_job_id(qci)!r}`" in message
    assert ACCESS_TOKEN not in message
    assert np.array_equal(read_job_problem(JobStore().find_record(get_only_job_id(qci))).J, PROBLEM.J)
    qci.script = ["COMPLETED"]
    assert solve(PROBLEM, "dirac3").details["job_id"] == get_only_job_id(qci)


def test_keyboard_interrupt_logs_job_id(qci, monkeypatch, caplog):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("qfraud.jobs.qci.QciService.get_status", interrupt)
        solve(PROBLEM, "dirac3")
    assert f"`job={get_only_job_id(qci)!r}`" in caplog.text
    assert solve(PROBLEM, "dirac3").details["job_id"] == get_only_job_id(qci)


def test_solve_resumes_job_of_killed_process(qci):
    qci.script = ["RUNNING"]
    script = (
        "from qfraud.solvers import solve; from tests.solvers.problems import make_pool_problem; "
        "solve(make_pool_problem(12), 'dirac3')"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as process:
        while process.poll() is None and not any(job.poll_count for job in list(qci.jobs.values())):
            time.sleep(0.02)
        process.kill()
    qci.script = ["COMPLETED"]
    assert solve(PROBLEM, "dirac3").details["resumed"]
    assert len(qci.jobs) == 1


def test_forget_job_allows_resubmission(qci):
    qci.submission_error = 500
    name = get_traceback(RemoteError).rpartition("jobs forget ")[2][:12]
    qci.submission_error = None
    forget_job(name)
    assert not solve(PROBLEM, "dirac3").details["resumed"]


@pytest.mark.parametrize("recorded", [True, False])
def test_job_parameter_must_match_problem(qci, monkeypatch, tmp_path, recorded):
    first = solve(PROBLEM, Dirac3Solver("dirac-3s"))
    if not recorded:
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    solver = Dirac3Solver(job=get_only_job_id(qci))
    assert "different problem" in get_traceback(InputError, solver, make_pool_problem(12, seed=1))
    second = solve(PROBLEM, solver)
    assert np.array_equal(second.weights, first.weights)
    assert second.details["device"] == "dirac-3s"
    assert "f" * 24 in get_traceback(RemoteError, Dirac3Solver(job="f" * 24))
    assert len(qci.jobs) == 1


@pytest.mark.parametrize(
    ("status", "expected_message"), [("ERRORED", "lost its lock"), ("CANCELLED", "CANCELLED")]
)
def test_unsuccessful_job_raises_and_is_resubmitted(qci, status, expected_message):
    qci.script = ["RUNNING", status]
    message = get_traceback(RemoteError)
    assert expected_message in message
    assert get_only_job_id(qci) in message
    qci.script = ["COMPLETED"]
    solve(PROBLEM, "dirac3")
    assert len(qci.jobs) == len(list(JobStore().iter_records())) == 2


@pytest.mark.parametrize(
    "row", [[0.5, 0.5], [float("nan")] * 12, [0] * 12, [-1] * 12, ["x"] * 12, None, [None] * 12]
)
def test_malformed_solutions_raise_without_resubmission(qci, row):
    qci.transform_solutions = lambda solutions: [row for _ in solutions]
    for _ in range(2):
        assert get_traceback(SolverError).count(get_only_job_id(qci)) >= 2
    qci.transform_solutions = lambda solutions: [row, *solutions[1:]]
    assert solve(PROBLEM, "dirac3").gap < 0.005
    assert len(qci.jobs) == 1


def test_solutions_are_repaired_and_ranked_by_original_objective(qci):
    best = solve(PROBLEM).weights
    qci.transform_solutions = lambda solutions: [
        *solutions[:-1],
        np.where(best > 0, best * 1.02, -1e-4).tolist(),
    ]
    assert solve(PROBLEM, "dirac3").weights == pytest.approx(best)


def test_free_tier_rejection_leaves_no_record(qci):
    qci.paid = False
    assert "`max_learners=100`" in get_traceback(RemoteError, problem=make_pool_problem(101))
    assert not qci.jobs
    assert not list(JobStore().iter_records())


@pytest.mark.parametrize(
    ("solver", "problem", "expected_message"),
    [
        (Dirac3Solver(schedule=5), PROBLEM, "schedule"),
        (Dirac3Solver(samples=101), PROBLEM, "samples"),
        (Dirac3Solver(device="dirac-1"), PROBLEM, "device"),
        (Dirac3Solver(deadline=float("nan")), PROBLEM, "deadline"),
        (Dirac3Solver(job="a/b"), PROBLEM, "not a job id"),
        (Dirac3Solver(max_jobs=0), PROBLEM, "max_jobs"),
        ("dirac3", BinaryProblem(np.eye(475), np.ones(475)), "at most 474 binary"),
        ("dirac3", SimplexProblem(np.eye(950), np.ones(950)), "at most 949"),
        ("dirac3-emulator", SimplexProblem(np.eye(950), np.ones(950)), "at most 949"),
    ],
)
def test_invalid_input_raises_before_any_request(qci, solver, problem, expected_message):
    with pytest.raises(InputError, match=expected_message):
        solve(problem, solver)
    assert not qci.requests


def test_missing_token_or_extra(qci, monkeypatch):
    monkeypatch.setenv("QCI_TOKEN", " ")
    assert "dirac3-emulator" in get_traceback(InputError)
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    assert "[dirac3]" in get_traceback(MissingExtraError)


def test_get_service_url_defaults_to_production():
    assert get_service_url() == "https://api.qci-prod.com"


def test_constant_objective_submits_no_job(qci):
    shift = np.array([0.1, 0.7, 0.3])
    assert "no job" in solve(SimplexProblem(shift + shift[:, None], 1 - 2 * shift), "dirac3").details["note"]
    assert not qci.requests


def test_no_token_in_any_object_file_log_or_error(qci, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    qci.script, solver = [500, "COMPLETED"], Dirac3Solver()
    solution = solve(PROBLEM, solver)
    monkeypatch.setenv("QCI_TOKEN", wrong_token := "a-wrong-token")
    message = get_traceback(RemoteError, problem=make_pool_problem(5))
    assert "Check QCI_TOKEN" in message
    records = [path.read_text() for path in JobStore().directory.iterdir()]
    all_text = repr(
        [pickle.dumps((solver, solution)), solver, solution.summary(), caplog.text, message, records]
    )
    assert not any(secret in all_text for secret in (TOKEN, ACCESS_TOKEN, wrong_token))
    assert os.name != "posix" or not JobStore().directory.stat().st_mode & 0o077


def test_dry_run_without_token(qci, monkeypatch):
    monkeypatch.delenv("QCI_TOKEN")
    with pytest.raises(DryRun) as caught:
        solve(SimplexProblem(np.diag([1.0, 1000.0, 500.0]), np.zeros(3)), Dirac3Solver(dry_run=True))
    preview = caught.value.preview
    assert (preview["variables"], preview["terms"], preview["terms_lost"]) == (3, 3, 1)
    assert (preview["dynamic_range_db"], preview["expected_gap"]) == pytest.approx((30, 0.003))
    assert not qci.requests


def test_emulator_quantizes_weights():
    solution = solve(make_pool_problem(50), "dirac3-emulator")
    assert solution.samples * 200 == pytest.approx(np.round(solution.samples * 200))
    assert solution.samples.sum(axis=1) == pytest.approx(1)
    assert 0 < solution.gap < 0.01
    assert "emulation" in solution.summary()["device"]


@pytest.mark.parametrize(("device", "sent"), [("dirac-3", "dirac-3_qudit"), ("dirac-3s", "dirac-3s")])
def test_binary_problem_is_one_integer_job(qci, device, sent):
    solution = solve(make_binary_problem(12), Dirac3Solver(device, max_jobs=3))
    settings = qci.jobs[get_only_job_id(qci)].submission["device_config"][sent]
    assert settings == {"num_samples": 8, "num_levels": [2] * 12, "relaxation_schedule": 2}
    assert solution.feasible
    assert solution.gap < 1e-3


def test_capped_problem_is_selected_by_integer_job_and_weighted_by_next(qci):
    problem = make_pool_problem(30, max_nonzero=5)
    single = solve(problem, "dirac3")
    assert single.feasible
    assert single.gap < single.raw_gap < solve(problem, "equal").gap
    refined = solve(problem, Dirac3Solver(max_jobs=2))
    assert ["normalized" in job.problem_type for job in qci.jobs.values()] == [False, True]
    assert (refined.feasible, refined.raw_gap) == (True, None)
    assert refined.gap < single.raw_gap
    assert not solve(make_pool_problem(30, max_nonzero=6), "dirac3").details["resumed"]


def test_refinement_stays_within_budget_and_reuses_jobs(qci):
    limited = solve(DENSE_PROBLEM, Dirac3Solver(max_jobs=3, max_device_seconds=14))
    assert (limited.details["job_ids"], limited.details["device_usage_s"]) == (list(qci.jobs), 10)
    assert (
        solve(DENSE_PROBLEM, Dirac3Solver(max_jobs=3)).gap < limited.gap < solve(DENSE_PROBLEM, "dirac3").gap
    )
    assert len(qci.jobs) == 3


@pytest.mark.parametrize("by_id", [False, True])
def test_job_without_reformulation_is_reused(qci, monkeypatch, tmp_path, by_id):
    """The first release sent problems unchanged, with one tag and no variable map."""
    identity = Reformulation(DENSE_PROBLEM, build_identity_map(DENSE_PROBLEM))
    with monkeypatch.context() as patch:
        patch.setattr("qfraud.solvers.dirac3.refinement.reformulate_problem", lambda *_: identity)
        expected = solve(DENSE_PROBLEM, "dirac3").weights
    (record,) = JobStore().iter_records()
    del record.payload["variable_map"], qci.jobs[record.job_id].submission["job_tags"][1]
    JobStore().write_record(record)
    if by_id:
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    solution = solve(DENSE_PROBLEM, Dirac3Solver(job=record.job_id if by_id else None))
    assert np.array_equal(solution.weights, expected)
    assert len(qci.jobs) == 1


def test_reformulated_job_of_another_computer_is_decoded(qci, monkeypatch, tmp_path):
    expected = solve(DENSE_PROBLEM, "dirac3").weights
    solve(DENSE_PROBLEM, Dirac3Solver(max_jobs=2))
    first_id, refinement_id = qci.jobs
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert np.array_equal(solve(DENSE_PROBLEM, Dirac3Solver(job=first_id)).weights, expected)
    assert "refinement job" in get_traceback(InputError, Dirac3Solver(job=refinement_id), DENSE_PROBLEM)
