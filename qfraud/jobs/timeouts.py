"""A hard time limit on calls into service clients, whose own timeouts apply per socket operation."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar, copy_context
from dataclasses import dataclass

#: A request gets this long even after the deadline, so that a short deadline still submits its job.
MIN_REQUEST_TIMEOUT = 5.0
MAX_REQUEST_TIMEOUT = 60.0


@dataclass
class _Call:
    """A running `call_with_deadline`. `deadline` becomes 0 when the caller stops waiting."""

    deadline: float


_current_call: ContextVar[_Call] = ContextVar("current_call")


def call_with_deadline[T](function: Callable[[], T], deadline: float) -> T:
    """Run a function in a daemon thread, and abandon it at a deadline.

    Args:
        function: The call. It gets at least `MIN_REQUEST_TIMEOUT` seconds.
        deadline: A `time.monotonic()` value.

    Returns:
        The result of `function`.

    Raises:
        TimeoutError: If `function` has not returned by the deadline.
    """
    timeout = max(deadline - time.monotonic(), MIN_REQUEST_TIMEOUT)
    call, future = _Call(time.monotonic() + timeout), Future[T]()

    def run_call() -> None:
        _current_call.set(call)
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=copy_context().run, args=(run_call,), daemon=True)
    try:
        thread.start()
        thread.join(min(timeout, threading.TIMEOUT_MAX))
    finally:
        call.deadline = 0
    if not future.done():
        raise TimeoutError(f"no response within {timeout:,.0f} s")
    return future.result()


def get_remaining_seconds() -> float:
    """Get the time left for the enclosing `call_with_deadline`.

    Returns:
        The seconds until its deadline; negative once the call is abandoned.
    """
    return _current_call.get().deadline - time.monotonic()
