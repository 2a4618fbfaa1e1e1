"""A real scheduler and two worker processes on loopback give the results of one process."""

import json
import logging
import os
import socket

import numpy as np
import pytest

from qfraud import QuantumKernel
from qfraud.cluster import on_cluster
from qfraud.errors import InputError, RemoteError
from qfraud.parallel import has_cluster, run_tasks
from qfraud.partitioned.partitions import make_partitions
from tests.partitioned import tasks

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    ) as cluster:
        yield cluster


@pytest.fixture
def address(cluster):
    """The scheduler's address. The test fails unless workers ran some of its tasks."""
    cluster.wait_for_workers(2)
    initial_task_count = cluster.scheduler.n_tasks
    yield cluster.scheduler_address
    assert cluster.scheduler.n_tasks > initial_task_count


def parse_json_without_timings(result):
    assert result.exit_code == 0, result.output
    return json.loads(
        result.stdout,
        object_hook=lambda items: {k: v for k, v in items.items() if k != "timings" and "seconds" not in k},
    )


def test_results_are_ordered_and_shared_data_is_pickled_once(address):
    counter = tasks.PickleCounter()
    with on_cluster(address):
        items, processes, instance_ids = zip(*run_tasks(tasks.get_task_info, counter, range(40)), strict=True)
    assert not has_cluster()
    assert items == tuple(range(40))
    assert os.getpid() not in processes
    assert counter.pickle_count == 1
    assert (
        len(set(instance_ids)) < 10
    )  # about one for each worker; Dask may drop an idle copy and fetch it again


def test_task_warnings_and_errors_propagate(address, caplog):
    with on_cluster(address), pytest.raises(InputError, match="error from a task"):
        list(run_tasks(tasks.warn_or_raise, None, [0, 1]))
    assert "warning from a task" in caplog.text


def test_paid_job_on_worker_raises(address, tmp_path):
    with on_cluster(address), pytest.raises(InputError, match="charged twice"):
        list(run_tasks(tasks.start_paid_job, tmp_path, [0]))


def test_gram_matrix_matches_local(address):
    rows, kernel = np.random.default_rng(0).random((800, 12)) / 4, QuantumKernel("z")
    local = kernel(rows)
    with on_cluster(address):
        np.testing.assert_allclose(kernel(rows), local, atol=1e-13, rtol=0)
        np.testing.assert_allclose(kernel(rows[:700], rows), local[:700], atol=1e-13, rtol=0)


@pytest.mark.parametrize(
    "arguments",
    [
        "compare --models qboost --reference qboost --repeats 3",
        "select --features 2",
    ],
)
def test_command_matches_local(qfraud, address, directory, arguments):
    arguments = [*arguments.split(), directory / "00.parquet", "--json"]
    assert parse_json_without_timings(
        qfraud(*arguments, "--scheduler", address)
    ) == parse_json_without_timings(qfraud(*arguments))


def test_training_and_scoring_recover_from_killed_worker(
    qfraud, cluster, address, directory, tmp_path, monkeypatch
):
    model, scores = tmp_path / "model.qfraud", tmp_path / "scores.csv"

    def train_and_score(*options):
        trained = qfraud("qboost", directory, "--rows-in-memory", 8_000, "--save", model, "--json", *options)
        return parse_json_without_timings(trained), parse_json_without_timings(
            qfraud("score", model, directory, "-o", scores, "--json", *options)
        )

    local_training, local_scoring = train_and_score()
    local_scores = scores.read_bytes()
    for module in ("sampling", "scoring"):
        partitions = make_partitions(directory)
        partitions[2] = tasks.make_crashing_partition(partitions[2], tmp_path / module)
        monkeypatch.setattr(
            f"qfraud.partitioned.{module}.make_partitions", lambda _, partitions=partitions: partitions
        )
    training, scoring = train_and_score("--scheduler", address)
    assert (tmp_path / "sampling").exists()
    assert (tmp_path / "scoring").exists()
    assert training == local_training
    assert scores.read_bytes() == local_scores
    for key in ("amount_alerted", "expected_frauds"):  # summed in another order
        assert scoring.pop(key) == pytest.approx(local_scoring.pop(key))
    assert scoring == local_scoring


def test_local_cluster_terminates_workers():
    psutil = pytest.importorskip("psutil")
    with on_cluster("local"):
        ((_, process, _),) = run_tasks(tasks.get_task_info, tasks.PickleCounter(), [0])
    assert process != os.getpid()
    assert not psutil.pid_exists(process)


def test_cluster_without_workers_times_out(monkeypatch):
    monkeypatch.setattr("qfraud.cluster.WORKER_TIMEOUT_SECONDS", 0)
    monkeypatch.setattr("qfraud.cluster._POLL_INTERVAL_SECONDS", 0.05)
    with (
        distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as empty,
        on_cluster(empty.scheduler_address),
        pytest.raises(RemoteError, match="no worker"),
    ):
        list(run_tasks(tasks.get_task_info, tasks.PickleCounter(), [0]))


def test_unresponsive_scheduler_times_out(qfraud, monkeypatch):
    monkeypatch.setattr("qfraud.cluster.CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as unresponsive:
        unresponsive.bind(("127.0.0.1", 0))
        result = qfraud("qboost", "--scheduler", f"tcp://127.0.0.1:{unresponsive.getsockname()[1]}")
    assert result.exit_code != 0
    assert "Cannot connect to a Dask scheduler" in result.stderr


@pytest.mark.parametrize("text", ["locl", "smoke://127.0.0.1:1", "127.0.0.1:port", ""])
def test_malformed_scheduler_address_is_rejected(qfraud, text):
    assert "Expected an address such as" in qfraud("qboost", "--scheduler", text).stderr
