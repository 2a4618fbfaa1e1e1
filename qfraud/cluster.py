"""Execution of qfraud's coarse-grained tasks on a Dask cluster."""

import logging
import os
import signal
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from qfraud.errors import InputError, RemoteError
from qfraud.jobs.store import is_retryable_task
from qfraud.parallel import get_thread_count, use_task_runner
from qfraud.utils.imports import import_optional
from qfraud.utils.progress import logger

if TYPE_CHECKING:
    from distributed import Client, Future, LocalCluster

CONNECT_TIMEOUT_SECONDS = 10
#: A run fails when the cluster has had no worker for this long.
WORKER_TIMEOUT_SECONDS = 120
_POLL_INTERVAL_SECONDS = 2
_PENDING_TASKS_PER_THREAD = 2


@contextmanager
def on_cluster(scheduler: str | Client = "local") -> Iterator[Client]:
    """Run trials, feature searches, kernel blocks and partition passes on Dask within the block.

    Workers must have the same qfraud version and access to the input files under the same paths.

    Args:
        scheduler: A scheduler address, a `distributed.Client`, or "local" for one worker process per core.

    Yields:
        The client.

    Raises:
        InputError: The scheduler is unreachable, or a worker has another qfraud version.
    """
    distributed = import_optional("distributed", "dask")
    with ExitStack() as stack:
        if scheduler == "local":
            cluster = stack.enter_context(_start_local_cluster())
            client = stack.enter_context(_connect_client(cluster.scheduler_address))
            client.run(_ignore_interrupts)
        elif isinstance(scheduler, distributed.Client):
            client = scheduler
        else:
            client = stack.enter_context(_connect_client(str(scheduler)))
        _check_worker_versions(client)
        with use_task_runner(partial(_run_tasks, client)):
            yield client


class _TaskPayload:
    """A wrapper that Dask does not traverse, as it does containers and dataclasses."""

    def __init__(self, *values: Any) -> None:
        self.values = values


def _start_local_cluster() -> LocalCluster:
    """Start one single-threaded worker process per core, on loopback."""
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=get_thread_count(),
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        env={"POLARS_MAX_THREADS": os.environ.get("POLARS_MAX_THREADS", "1")},
        silence_logs=logging.ERROR,
    )


def _ignore_interrupts() -> None:
    """Ignore SIGINT, which reaches the whole process group; the parent shuts its workers down."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _connect_client(address: str) -> Client:
    """Connect to the scheduler at `address`, or raise `InputError`."""
    from distributed import Client
    from distributed.comm import resolve_address

    try:
        resolve_address(address)  # a Client with a malformed address hangs in its finalizer
        return Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"Cannot connect to a Dask scheduler at {address!r} ({error}). "
            "Expected an address such as 'tcp://host:8786', or 'local'."
        ) from error


def _check_worker_versions(client: Client) -> None:
    """Raise `InputError` for a worker whose qfraud version differs, since its results could too."""
    expected = version("qfraud")
    for worker, actual in client.run(version, "qfraud", on_error="return").items():
        if actual != expected:
            installed = f"qfraud {actual}" if isinstance(actual, str) else "no qfraud"
            raise InputError(f"The Dask worker {worker} has {installed}; install qfraud {expected} there.")


def _run_tasks[Shared, Item, Result](
    client: Client, function: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]
) -> Iterator[Result]:
    """Yield results in order, with a bounded number of pending tasks to limit worker memory."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # Unlike scattered data, a task stays on the scheduler and is recomputed if a worker is lost.
        shared_future = client.submit(_return_payload, _TaskPayload(function, shared), pure=False)
    pending: deque[Future] = deque()
    try:
        for item in items:
            pending.append(client.submit(_run_on_worker, shared_future, _TaskPayload(item), pure=False))
            if len(pending) >= _PENDING_TASKS_PER_THREAD * max(1, sum(client.nthreads().values())):
                yield _wait_for_result(client, pending.popleft())
        while pending:
            yield _wait_for_result(client, pending.popleft())
    finally:
        for future in (*pending, shared_future):
            future.release()


def _wait_for_result(client: Client, future: Future) -> Any:
    """Return a task's result and replay its log records; raise `RemoteError` if the cluster fails."""
    from distributed import KilledWorker
    from distributed.client import FutureCancelledError

    no_worker_since = None
    try:
        while not _poll_future(future):
            if client.nthreads():
                no_worker_since = None
            elif no_worker_since is None:
                no_worker_since = time.monotonic()
                logger.info("The Dask cluster has no worker; waiting for one.")
            elif time.monotonic() - no_worker_since > WORKER_TIMEOUT_SECONDS:
                raise RemoteError(
                    f"The Dask cluster has had no worker for {WORKER_TIMEOUT_SECONDS} s. Start one."
                )
        result, log_records = future.result()
    except KilledWorker as error:
        raise RemoteError("Several Dask workers terminated on one task, possibly out of memory.") from error
    except FutureCancelledError as error:
        raise RemoteError(
            "The Dask scheduler disconnected or canceled the task. Check it and retry."
        ) from error
    for level, message in log_records:
        logger.log(level, message)
    return result


def _poll_future(future: Future) -> bool:
    """Wait for one poll interval and return whether `future` is done."""
    try:
        future.exception(timeout=_POLL_INTERVAL_SECONDS)
    except TimeoutError:
        return False
    return True


def _return_payload(payload: _TaskPayload) -> _TaskPayload:
    """Return `payload`, so that it becomes the result of a task."""
    return payload


def _run_on_worker(
    shared_payload: _TaskPayload, item_payload: _TaskPayload
) -> tuple[Any, list[tuple[int, str]]]:
    """Run one task and return its result with the log records of its thread."""
    (function, shared), thread_id, log_records = shared_payload.values, threading.get_ident(), []

    def capture_record(record: logging.LogRecord) -> bool:
        if record.thread == thread_id:
            log_records.append((record.levelno, record.getMessage()))
        return record.thread != thread_id

    logger.setLevel(logging.INFO)
    logger.addFilter(capture_record)
    token = is_retryable_task.set(True)
    try:
        return function(shared, *item_payload.values), log_records
    finally:
        is_retryable_task.reset(token)
        logger.removeFilter(capture_record)
