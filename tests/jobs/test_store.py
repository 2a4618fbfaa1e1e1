import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qfraud.errors import InputError
from qfraud.jobs import JobRecord, JobStatus, JobStore, compute_fingerprint
from qfraud.solvers import Dirac3Solver, SimplexProblem, solve
from qfraud.solvers.dirac3.job import Dirac3Job
from qfraud.solvers.dirac3.payload import read_job_problem

FIXTURES = JobStore(Path(__file__).parent / "format1")
(RECORD,) = FIXTURES.iter_records()
CONTENT = FIXTURES.get_path(RECORD.service, RECORD.key).read_bytes()
PROBLEM = SimplexProblem(np.diag([1.0, 2.0, 4.0]), [0.0, 0.0, 0.0], 1.0)


def test_solve_reuses_format_1_record(monkeypatch):
    pytest.importorskip("qci_client")
    monkeypatch.setenv("QCI_API_URL", f"http://{RECORD.request['host']}")
    monkeypatch.setenv("QCI_TOKEN", "unused")
    monkeypatch.setattr("qfraud.jobs.qci.QciService._send_request", lambda *_: pytest.fail("sent a request"))
    JobStore().write_record(RECORD)
    assert np.array_equal(read_job_problem(RECORD).J, PROBLEM.J)
    assert Dirac3Job(PROBLEM, "dirac-3", 2, 8, 0).find_existing_job_id() == RECORD.job_id
    assert solve(PROBLEM, Dirac3Solver()).weights == pytest.approx(np.array([4, 2, 1]) / 7, abs=0.005)


@given(st.integers(0, len(CONTENT) - 1), st.integers(0, 40), st.binary(max_size=4))
def test_read_record_detects_corruption(start, length, replacement):
    with tempfile.TemporaryDirectory() as directory:
        store = JobStore(directory)
        store.get_path(RECORD.service, RECORD.key).write_bytes(
            CONTENT[:start] + replacement + CONTENT[start + length :]
        )
        try:
            assert store.read_record(RECORD.service, RECORD.key) == RECORD
        except InputError as error:
            assert RECORD.key in str(error)


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        ({"format_version": 2}, "Upgrade"),
        ({"job_id": "0" * 24}, "corrupt"),
        ({"format_version": "1"}, "corrupt"),
    ],
)
def test_modified_record_is_rejected_and_skipped_in_listing(change, expected_message, caplog):
    store = JobStore()
    store.write_record(other := JobRecord("ibm", "key", "a-device", {"shots": 9}, result={"1": [0.5]}))
    store.get_path(RECORD.service, RECORD.key).write_text(json.dumps(json.loads(CONTENT) | change))
    with pytest.raises(InputError, match=expected_message):
        store.read_record(RECORD.service, RECORD.key)
    assert list(store.iter_records()) == [other]
    assert expected_message in caplog.text


def test_default_directory_follows_xdg_state_home(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    JobStore().write_record(JobRecord("ibm", "k" * 64, "a-device", status=JobStatus.SUBMITTED, job_id="abc"))
    assert JobStore(tmp_path / "qfraud" / "jobs").find_record("abc").status == JobStatus.SUBMITTED


def test_fingerprint_ignores_key_order_and_memory_layout():
    matrix = np.arange(6.0).reshape(2, 3)
    assert compute_fingerprint({"a": 1, "b": 2}, matrix) == compute_fingerprint(
        {"b": 2, "a": 1}, np.asfortranarray(matrix)
    )
    assert compute_fingerprint(matrix) != compute_fingerprint(matrix.reshape(3, 2))


# The expected values below were computed by the first release. A change resubmits users' paid jobs.


def test_compute_fingerprint_is_stable():
    parts = "text", {"b": [1, 2.5], "a": None}, np.arange(4, dtype="<i4"), np.float64(0.5)
    assert compute_fingerprint(*parts) == "6f6a5f6342aabb2c477b2c68708dc62ca5ef785704dd121f7d22827a9a124b7e"


def test_dirac3_record_key_is_stable():
    problem = SimplexProblem([[4, 1, 0], [1, 3, -1], [0, -1, 5]], [-1, 0.5, 2], 7)
    key = "a4ac7f63437bc7a260b833674197711746ff1600755fcda4da84393b8ad4cf37"
    JobStore().write_record(JobRecord("dirac3", key, "dirac-3s", status=JobStatus.SUBMITTED, job_id="abc"))
    assert Dirac3Job(problem, "dirac-3s", 3, 6, 11).find_existing_job_id() == "abc"


def test_record_field_names_are_stable():
    expected = "service key device request payload status job_id result usage_seconds error created"
    assert list(vars(RECORD)) == expected.split()
    assert list(JobStatus) == ["submitting", "submitted", "completed", "failed", "cancelled"]
