"""Submission and deadlines, through the real `qci-client` over TLS on loopback."""

import socket
import ssl
import time

import pytest
import trustme
from filelock import FileLock

from qfraud.errors import RemoteError
from qfraud.jobs import JobStore
from qfraud.solvers import Dirac3Solver, solve
from tests.jobs import faults
from tests.qci_server import JOBS, QciServer
from tests.solvers.problems import make_pool_problem

qci_client = pytest.importorskip("qci_client")
PROBLEM = make_pool_problem(6)


@pytest.fixture
def server(monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "authority.pem"))
    monkeypatch.setattr("qfraud.jobs.qci.INITIAL_RETRY_DELAY", 0.001)
    with QciServer(context) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        server.script = ["COMPLETED"]
        yield server


@pytest.mark.parametrize(
    "fault",
    [
        faults.send_corrupt_tls_record,
        faults.send_gateway_timeout,
        faults.close_connection,
        faults.stall_response,
    ],
)
def test_lost_submission_response_leaves_one_job(server, monkeypatch, fault):
    faults.shorten_timeouts(monkeypatch)
    faults.inject_fault(server, "POST", JOBS, fault)
    with pytest.raises(RemoteError, match="A job may exist"):
        solve(PROBLEM, Dirac3Solver(deadline=0))
    faults.clear_faults(server)
    with pytest.raises(RemoteError, match="A job may exist"):
        solve(PROBLEM, "dirac3")
    (job_id,) = server.jobs
    assert solve(PROBLEM, Dirac3Solver(job=job_id)).gap < 0.005
    assert solve(PROBLEM, "dirac3").details["job_ids"] == list(server.jobs)


@pytest.mark.parametrize("write_count", [0, 1, 2])
def test_kill_before_each_record_write_leaves_one_job(server, monkeypatch, write_count):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        faults.simulate_kill(patch, write_count)
        solve(PROBLEM, "dirac3")
    if write_count == 1:  # the job exists, but its id was not recorded
        with pytest.raises(RemoteError, match="A job may exist"):
            solve(PROBLEM, "dirac3")
    else:
        solve(PROBLEM, "dirac3")
    assert len(server.jobs) == 1


def test_refused_connection_leaves_no_record(server, monkeypatch):
    with socket.socket() as closed_socket, monkeypatch.context() as patch:
        closed_socket.bind(("127.0.0.1", 0))
        patch.setattr(qci_client.QciClient, "jobs_url", f"https://127.0.0.1:{closed_socket.getsockname()[1]}")
        with pytest.raises(RemoteError, match="nothing was charged"):
            solve(PROBLEM, "dirac3")
    assert solve(PROBLEM, "dirac3").details["job_ids"] == list(server.jobs)


@pytest.mark.parametrize(
    ("path_suffix", "fault"),
    [
        ("/status", faults.stall_response),
        ("/status", faults.send_gateway_timeout),
        ("/contents/1", faults.send_gateway_timeout),
    ],
)
def test_deadline_bounds_failing_requests(server, monkeypatch, path_suffix, fault):
    fault_times = []

    def record_fault(handler):
        fault_times.append(time.monotonic())
        fault(handler)

    faults.shorten_timeouts(monkeypatch)
    faults.inject_fault(server, "GET", path_suffix, record_fault)
    with pytest.raises(RemoteError, match="`deadline` passed"):
        solve(PROBLEM, Dirac3Solver(deadline=0))
    assert len(fault_times) == 1  # the client's own retries, which sleep for up to 244 s, are off
    assert time.monotonic() < fault_times[0] + faults.STALL_SECONDS
    assert qci_client.optimization.client.RETRY_TOTAL == 7


def test_deadline_bounds_waiting_for_lock(server):
    solve(PROBLEM, "dirac3")
    (record,) = JobStore().iter_records()
    lock = FileLock(JobStore().get_path(record.service, record.key).with_suffix(".lock"))
    with lock, pytest.raises(RemoteError, match="another process"):
        solve(PROBLEM, Dirac3Solver(deadline=0))
