"""Thread pools for compiled loops, and coarse tasks that can run on a cluster."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController, threadpool_limits

from qfraud.utils.validation import check_number

type TaskRunner = Callable[[Callable[[Any, Any], Any], Any, Iterable[Any]], Iterator[Any]]

_thread_state = threading.local()
_blas_limit_lock = threading.Lock()
_task_runner: ContextVar[TaskRunner | None] = ContextVar("task_runner", default=None)
_default_thread_count: ContextVar[int | None] = ContextVar("default_thread_count", default=None)


def get_thread_count(n_jobs: int | None = None) -> int:
    """Resolve an `n_jobs` parameter.

    Args:
        n_jobs: A positive count, -1 for all cores, or None for the limit of an enclosing
            `limit_threads` block, and otherwise all cores.

    Returns:
        The number of threads to use; 1 inside a worker thread of this module.

    Raises:
        InputError: If `n_jobs` has any other value.
    """
    if n_jobs not in (None, -1):
        check_number("n_jobs", n_jobs, 1, integer=True)
    if getattr(_thread_state, "is_worker", False):
        return 1
    if n_jobs is None:
        return _default_thread_count.get() or _count_available_cores()
    return _count_available_cores() if n_jobs == -1 else int(n_jobs)


@contextmanager
def limit_threads(n_jobs: int | None) -> Iterator[None]:
    """Make an estimator's `n_jobs` the default of all calls in a block.

    Args:
        n_jobs: As for `get_thread_count`.
    """
    with _default_thread_count.set(get_thread_count(n_jobs)):
        yield


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None = None
) -> list[Result]:
    """Apply a function to each item on a shared thread pool.

    Args:
        function: A short call that releases the GIL.
        items: Its arguments.
        n_jobs: As for `get_thread_count`.

    Returns:
        The results, in the order of `items`.
    """
    item_list = list(items)
    thread_count = get_thread_count(n_jobs) if len(item_list) > 1 else 1
    if thread_count == 1:
        return list(map(function, item_list))
    return list(_get_pool(thread_count).map(function, item_list))


def map_with_serial_blas[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None = None
) -> list[Result]:
    """Run `map_in_threads` inside `limit_blas_threads`.

    Args:
        function: A short call that uses BLAS.
        items: Its arguments.
        n_jobs: As for `get_thread_count`.

    Returns:
        The results, in the order of `items`.
    """
    with limit_blas_threads():
        return map_in_threads(function, items, n_jobs)


def split_range(count: int, block_size: int) -> list[slice]:
    """Split `range(count)` into consecutive blocks.

    Args:
        count: The length of the range.
        block_size: The maximum length of a block.

    Returns:
        A slice for each block.
    """
    return [slice(start, min(start + block_size, count)) for start in range(0, count, block_size)]


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread. On small matrices more gain little, and on busy cores they stall."""
    # The limit is process-wide. Only the first caller sets it, or a later one would restore the wrong count.
    if not _blas_limit_lock.acquire(blocking=False):
        yield
        return
    try:
        with _get_blas_controller().limit(limits=1):
            yield
    finally:
        _blas_limit_lock.release()


def run_tasks[Shared, Item, Result](
    function: Callable[[Shared, Item], Result],
    shared: Shared,
    items: Iterable[Item],
    n_jobs: int | None = None,
) -> Iterator[Result]:
    """Run one coarse task for each item, on local threads or through the active task runner.

    Args:
        function: Called as `function(shared, item)`. For a cluster it must be importable.
        shared: Data for all tasks. For a cluster it must be picklable, and is sent once.
        items: One for each task.
        n_jobs: The local threads, as for `get_thread_count`.

    Yields:
        The results, in the order of `items`.
    """
    if (runner := _task_runner.get()) is not None:
        yield from runner(function, shared, items)
        return
    item_list = list(items)
    thread_count = min(get_thread_count(n_jobs), len(item_list))
    if thread_count <= 1:
        yield from (function(shared, item) for item in item_list)
        return
    with threadpool_limits(1):
        yield from _get_pool(thread_count).map(lambda item: function(shared, item), item_list)


def has_cluster() -> bool:
    """Check for an active task runner.

    Returns:
        Whether `run_tasks` sends its tasks to other processes.
    """
    return _task_runner.get() is not None


@contextmanager
def use_task_runner(runner: TaskRunner) -> Iterator[None]:
    """Delegate the `run_tasks` calls of a block.

    Args:
        runner: Called with the function, the shared data and the items of each call.
    """
    with _task_runner.set(runner):
        yield


@cache
def _count_available_cores() -> int:
    # Worker processes of joblib and Dask receive their share of the cores in this variable.
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(limit)) if limit.isdigit() else joblib.cpu_count()


@cache
def _get_blas_controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (SciPy has its own BLAS, which must be loaded to be found)

    return ThreadpoolController().select(user_api="blas")


@cache
def _get_pool(thread_count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count, "qfraud", initializer=_mark_worker_thread)


def _mark_worker_thread() -> None:
    _thread_state.is_worker = True


if hasattr(os, "register_at_fork"):
    # A forked child inherits the pools but not their threads.
    os.register_at_fork(after_in_child=_get_pool.cache_clear)
