"""A wrapper of `qci-client` whose errors describe the failure and contain no token."""

import itertools
import math
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn
from urllib.parse import urlsplit

import tenacity

from qfraud.errors import InputError
from qfraud.jobs.errors import RequestError, redact_credentials
from qfraud.jobs.timeouts import MAX_REQUEST_TIMEOUT, MIN_REQUEST_TIMEOUT, call_with_deadline
from qfraud.utils.imports import import_optional
from qfraud.utils.progress import logger

SERVICE = "dirac3"
PRODUCTION_URL = "https://api.qci-prod.com"
FINAL_STATUSES = ("COMPLETED", "ERRORED", "CANCELLED")
INITIAL_RETRY_DELAY, MAX_RETRY_DELAY = 0.05, 2.5
_MAX_REJECTION_RETRIES = 3
_MAX_UPLOAD_ATTEMPTS = 4


def get_service_url() -> str:
    """Get the address of QCi's API.

    Returns:
        `QCI_API_URL` without a trailing slash, or the production address.

    Raises:
        InputError: If `QCI_API_URL` is not an HTTP or HTTPS address.
    """
    url = os.environ.get("QCI_API_URL", "").strip() or PRODUCTION_URL
    if not re.match(r"https?://[^/]", url):
        raise InputError(f"QCI_API_URL must start with https://, as in {PRODUCTION_URL}.")
    return url.rstrip("/")


def get_service_host() -> str:
    """Get the host of QCi's API.

    Returns:
        The host and port, without a user name or password.
    """
    return urlsplit(get_service_url()).netloc.rpartition("@")[2]


class QciService:
    """A client configured from the environment. Creating it sends no request; no model stores it.

    Every method that sends a request raises `RequestError` if the request fails.

    Args:
        deadline: The `time.monotonic()` value at which requests and retries stop; by default, in a minute.

    Raises:
        InputError: If `QCI_TOKEN` is not set.
        MissingExtraError: If `qci-client` is not installed.
    """

    def __init__(self, deadline: float | None = None) -> None:
        self.deadline = time.monotonic() + MAX_REQUEST_TIMEOUT if deadline is None else deadline
        self._client = _create_client(self.deadline)

    def upload_file(self, file: dict[str, Any]) -> str:
        """Upload a polynomial, which is free of charge.

        Args:
            file: The polynomial file.

        Returns:
            The file id.
        """

        def send_file() -> str:
            return self._send_request(lambda: self._client.upload_file(file=file)["file_id"])

        return self.retry_until_deadline(send_file, _MAX_UPLOAD_ATTEMPTS)

    def submit_job(self, file_id: str, parameters: dict[str, Any], tags: list[str]) -> str:
        """Submit a job. Never retry this call: a failed request may have created a job.

        Args:
            file_id: The id of the uploaded polynomial.
            parameters: The `job_params` of `QciClient.build_job_body`; `num_levels` selects an integer job.
            tags: Tags that identify the problem.

        Returns:
            The job id.
        """
        body = self._client.build_job_body(
            job_type="sample-hamiltonian-integer" if "num_levels" in parameters else "sample-hamiltonian",
            job_params=parameters,
            polynomial_file_id=file_id,
            job_name="qfraud",
            job_tags=tags,
        )
        return self._send_request(lambda: validate_job_id(self._client.submit_job(job_body=body)["job_id"]))

    def get_status(self, job_id: str) -> str:
        """Request a job's status.

        Args:
            job_id: The job's id.

        Returns:
            QCi's status string, such as "QUEUED".
        """
        return self._send_request(lambda: str(self._client.get_job_status(job_id=job_id)["status"]))

    def get_job(self, job_id: str) -> dict[str, Any]:
        """Request a job's description.

        Args:
            job_id: The job's id.

        Returns:
            The response, with `job_submission`, `job_status` and, once finished, `job_result`.
        """
        return self._send_request(lambda: dict(self._client.get_job_response(job_id=job_id)))

    def get_results(self, job_id: str) -> dict[str, Any]:
        """Download a completed job's results.

        Args:
            job_id: The job's id.

        Returns:
            The lists `solutions`, `energies` and `counts`.
        """
        return self._send_request(lambda: dict(self._client.get_job_results(job_id=job_id)["results"]))

    def get_run_seconds(self, job_id: str) -> float:
        """Request a completed job's run time.

        Args:
            job_id: The job's id.

        Returns:
            The sum of its samples' run times.
        """

        def sum_run_times() -> float:
            devices = self._client.get_job_metrics(job_id=job_id)["job_metrics"]["time_ns"]["device"]
            # The client lists the same device under each of its names.
            return sum(next(iter(devices.values()))["samples"]["runtime"]) / 1e9

        return self._send_request(sum_run_times)

    def cancel_job(self, job_id: str) -> None:
        """Request a job's cancellation.

        Args:
            job_id: The job's id.
        """
        self._send_request(lambda: self._client.cancel_job(job_id=job_id))

    def get_allocation(self) -> dict[str, Any]:
        """Request the account's Dirac-3 allocation.

        Returns:
            The remaining `seconds`, and the flags `metered` and `paid`.
        """

        def read_allocation() -> dict[str, Any]:
            dirac = self._client.get_allocations()["allocations"]["dirac"]
            seconds = float(dirac["seconds"])
            return {"seconds": seconds, "metered": dirac["metered"], "paid": dirac.get("paid")}

        return self._send_request(read_allocation)

    def wait_for_final_status(self, job_id: str) -> str:
        """Poll a job until it finishes, logging each new status.

        Args:
            job_id: The job's id.

        Returns:
            One of `FINAL_STATUSES`.
        """
        logged_statuses = set(FINAL_STATUSES)

        def poll_status() -> str:
            status = self.retry_until_deadline(lambda: self.get_status(job_id))
            if status not in logged_statuses:
                logger.info(f"The job {job_id} is {redact_tokens(status)}.")
                logged_statuses.add(status)
            return status

        is_unfinished = tenacity.retry_if_result(lambda status: status not in FINAL_STATUSES)
        return _create_retrying(is_unfinished, self.deadline)(poll_status)

    def retry_until_deadline[T](self, request: Callable[[], T], max_attempts: float = math.inf) -> T:
        """Repeat a request that is free of charge until it succeeds.

        Args:
            request: A function that calls one method of this client.
            max_attempts: The maximum number of calls.

        Returns:
            The result of `request`.
        """
        attempt_counter, rejection_counter = itertools.count(1), itertools.count(1)

        def is_retryable(error: BaseException) -> bool:
            if not isinstance(error, RequestError) or next(attempt_counter) >= max_attempts:
                return False
            if error.status_code == 401:  # the access token may have been revoked before its expiry
                self._client = _create_client(self.deadline)
            is_rejection = error.status_code in range(400, 500) and error.status_code not in (408, 429)
            return not is_rejection or next(rejection_counter) <= _MAX_REJECTION_RETRIES

        return _create_retrying(tenacity.retry_if_exception(is_retryable), self.deadline)(request)

    def _send_request[T](self, request: Callable[[], T]) -> T:
        """Call `request` once within the deadline, converting the client's exceptions to `RequestError`."""
        from qfraud.jobs.http import get_status_code, is_post_without_effect

        try:
            with _disable_client_retries():
                return call_with_deadline(request, self.deadline)
        except OSError as error:  # the base class of TimeoutError and of all exceptions of `requests`
            status_code = get_status_code(error)
            hint = " Check QCI_TOKEN." if status_code in (401, 403) else ""
            message = f"The request to QCi at {get_service_host()} failed: {redact_tokens(error)}{hint}"
            failure = RequestError(message, status_code, is_post_without_effect(error))
        except (ValueError, LookupError, TypeError, AttributeError, AssertionError, StopIteration) as error:
            failure = RequestError(f"QCi's response could not be parsed: {redact_tokens(repr(error))}")
        # Raised outside the handlers: the client's exception references the request, and so the token.
        raise failure


def validate_job_id(job_id: object) -> str:
    """Check that a job id is safe to use in a URL path.

    Args:
        job_id: The value to check.

    Returns:
        The same id.

    Raises:
        InputError: If it is not a string of letters, digits, hyphens and underscores.
    """
    if not (isinstance(job_id, str) and re.fullmatch(r"[A-Za-z0-9_-]{1,128}", job_id)):
        raise InputError(f"{job_id!r} is not a job id; `qfraud jobs` lists the recorded ones.")
    return job_id


def redact_tokens(message: object) -> str:
    """Remove credentials that the service echoed in a message.

    Args:
        message: A string or an exception.

    Returns:
        The truncated text, with `***` in place of each credential.
    """
    return redact_credentials(message, [_get_token()])


def _get_token() -> str:
    """Read the API token from the environment; empty if it is not set."""
    return os.environ.get("QCI_TOKEN", "").strip()


def _create_client(deadline: float) -> Any:
    """Create a `QciClient` from the environment, whose requests are never repeated implicitly."""
    qci_client = import_optional("qci_client", "dirac3")
    if not (token := _get_token()):
        raise InputError(
            "Dirac-3 requires a QCi API token in the environment variable QCI_TOKEN. "
            "To run without an account, use `solver='dirac3-emulator'`."
        )
    from qfraud.jobs.http import replace_adapters

    timeout = min(max(deadline - time.monotonic(), MIN_REQUEST_TIMEOUT), MAX_REQUEST_TIMEOUT)
    with _disable_client_retries():
        client = qci_client.QciClient(url=get_service_url(), api_token=token, timeout=timeout)
    replace_adapters(client._session)
    return client


@contextmanager
def _disable_client_retries() -> Iterator[None]:
    """Turn off the retries of the sessions that `qci-client` creates, which ignore any deadline.

    The client has no parameter for this, and creates a session for each upload and download.
    """
    from qci_client.optimization import client

    retry_count, client.RETRY_TOTAL = client.RETRY_TOTAL, 0
    try:
        yield
    finally:
        client.RETRY_TOTAL = max(retry_count, client.RETRY_TOTAL)  # another thread may have restored it


def _create_retrying(condition: tenacity.retry_base, deadline: float) -> tenacity.Retrying:
    """Create a retry loop with exponential backoff that raises `RequestError` at `deadline`."""
    backoff = tenacity.wait_exponential(INITIAL_RETRY_DELAY, MAX_RETRY_DELAY, exp_base=1.5)

    def log_first_failure(state: tenacity.RetryCallState) -> None:
        if state.attempt_number == 1 and state.outcome and state.outcome.failed:
            logger.info(f"Retrying. {state.outcome.exception()}")

    def raise_timeout(state: tenacity.RetryCallState) -> NoReturn:
        error = state.outcome and state.outcome.exception()
        raise RequestError(f"`deadline` passed. {error or 'The job is still queued or running.'}")

    return tenacity.Retrying(
        retry=condition,
        wait=lambda state: min(backoff(state), max(deadline - time.monotonic(), 0)),
        stop=lambda _: time.monotonic() >= deadline,
        before_sleep=log_first_failure,
        retry_error_callback=raise_timeout,
    )
