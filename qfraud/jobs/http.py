"""HTTP behavior shared by the service clients. Importing this module requires `requests`."""

from typing import Any, override

import requests
from requests.adapters import HTTPAdapter
from urllib3.exceptions import ConnectTimeoutError

from qfraud.jobs.timeouts import MAX_REQUEST_TIMEOUT, get_remaining_seconds


class SinglePostAdapter(HTTPAdapter):
    """Sends each POST at most once, and nothing after the enclosing `call_with_deadline` has ended.

    The adapters of both vendors repeat a POST after some failures, which can create a second paid job.
    """

    @override
    def send(self, request: requests.PreparedRequest, *arguments: Any, **options: Any) -> requests.Response:
        if (remaining_seconds := get_remaining_seconds()) <= 0:
            raise requests.Timeout("the deadline passed", request=request)
        send_request = HTTPAdapter(max_retries=0).send if request.method == "POST" else super().send
        options["timeout"] = min(remaining_seconds, MAX_REQUEST_TIMEOUT)
        return send_request(request, *arguments, **options)


def replace_adapters(session: requests.Session) -> None:
    """Mount `SinglePostAdapter` in a session, keeping the session's retry policy for other methods.

    Args:
        session: The session of a vendor's client.
    """
    for prefix, adapter in list(session.adapters.items()):
        session.mount(prefix, SinglePostAdapter(max_retries=getattr(adapter, "max_retries", 0)))


def get_status_code(error: BaseException) -> int | None:
    """Find the HTTP status behind a client's exception.

    Args:
        error: The exception, which may wrap one of `requests`.

    Returns:
        The status code, or None if no response was received.
    """
    request_error = _find_request_error(error)
    return (
        None
        if request_error is None or request_error.response is None
        else request_error.response.status_code
    )


def is_post_without_effect(error: BaseException) -> bool:
    """Test whether a failed POST is known to have created nothing.

    Args:
        error: The client's exception.

    Returns:
        True if the service rejected the request with a 4xx status, or no connection was established.
    """
    request_error = _find_request_error(error)
    if request_error is None or getattr(request_error.request, "method", None) != "POST":
        return False
    if (status_code := get_status_code(request_error)) is not None:
        return 400 <= status_code < 500 and status_code != 408
    # urllib3 reports refused connections and DNS failures as subclasses of ConnectTimeoutError.
    return isinstance(getattr(request_error.__context__, "reason", None), ConnectTimeoutError)


def _find_request_error(error: BaseException | None) -> requests.RequestException | None:
    """Find the outermost exception in a chain that references its request."""
    while error is not None:
        if isinstance(error, requests.RequestException) and error.request is not None:
            return error
        error = error.__cause__ or error.__context__
    return None
