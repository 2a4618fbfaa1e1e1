"""Submission and deadlines, through the real `QiskitRuntimeService` on loopback."""

import logging
import time
import traceback

import numpy as np
import pytest
from qiskit_ibm_runtime.accounts.account import Account

from qfraud import QuantumKernel
from qfraud.errors import InputError, RemoteError
from qfraud.jobs import JobStore
from qfraud.qkernel import IBMDevice
from tests.jobs import faults
from tests.qkernel.backends.ibm_server import ACCESS_TOKEN, INSTANCE, TOKEN, IbmServer

ROWS = np.array([[0.1, 0.2], [0.3, 0.1], [0.5, 0.4]])
CHARGED_SECONDS, TIME_LIMIT = 4, 6


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(Account, "list_instances", lambda account: [INSTANCE])
    monkeypatch.setattr("qfraud.qkernel.backends.ibm_connection.LISTING_DELAY", 0.2)
    with IbmServer() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


def create_kernel(deadline=20, budget=10):
    return QuantumKernel("z", 1, backend=IBMDevice("manila", deadline=deadline), budget=budget, shots=16)


@pytest.mark.parametrize("fault", [faults.send_gateway_timeout, faults.close_connection])
def test_lost_submission_response_recovers_one_job(server, fault):
    faults.inject_fault(server, "POST", "/jobs", fault)
    kernel = create_kernel()
    assert kernel(ROWS) == pytest.approx(np.ones((3, 3)))
    assert (len(server.jobs), kernel.spent_) == (1, CHARGED_SECONDS)


@pytest.mark.parametrize(("method", "path_suffix"), [("POST", "/jobs"), ("GET", "/jobs/job0")])
def test_stalled_request_ends_at_deadline_and_is_charged_once(server, monkeypatch, method, path_suffix):
    stall_times = []

    def stall_response(handler):
        stall_times.append(time.monotonic())
        faults.stall_response(handler)

    faults.shorten_timeouts(monkeypatch)
    faults.inject_fault(server, method, path_suffix, stall_response)
    monkeypatch.setattr("qfraud.qkernel.backends.ibm_connection.LISTING_DELAY", 30)
    server.is_listing_jobs, kernel = False, create_kernel(deadline=0)
    with pytest.raises(RemoteError, match="Run again"):
        kernel(ROWS)
    assert time.monotonic() < stall_times[0] + faults.STALL_SECONDS
    assert kernel.spent_ == TIME_LIMIT
    faults.clear_faults(server)
    server.is_listing_jobs = True
    kernel.set_params(backend="ibm:manila")(ROWS)
    assert (len(server.jobs), kernel.spent_) == (1, CHARGED_SECONDS)


@pytest.mark.parametrize("write_count", [0, 1, 2])
def test_kill_before_each_record_write_leaves_one_job(server, monkeypatch, write_count):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        faults.simulate_kill(patch, write_count)
        create_kernel()(ROWS)
    create_kernel()(ROWS)
    assert len(server.jobs) == 1


def test_resumed_job_counts_toward_new_budget(server, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        faults.simulate_kill(patch, 1)
        create_kernel()(ROWS)
    with pytest.raises(InputError, match="budget has 5 s left"):
        create_kernel(budget=9)(ROWS + 1)


@pytest.mark.parametrize("status", [403, 502])
def test_failed_submission_is_not_charged_and_leaks_no_token(server, caplog, recwarn, status):
    caplog.set_level(logging.INFO)
    server.rejection_status, kernel = status, create_kernel()
    with pytest.raises(RemoteError) as caught:
        kernel(ROWS)
    assert kernel.spent_ == 0
    server.rejection_status = None
    kernel(ROWS)
    assert len(server.jobs) == 1
    texts = [caplog.text, *traceback.format_exception(caught.value), *(str(w.message) for w in recwarn)]
    texts += [path.read_text() for path in JobStore().directory.iterdir()]
    assert not any(TOKEN in text or ACCESS_TOKEN in text for text in texts)
