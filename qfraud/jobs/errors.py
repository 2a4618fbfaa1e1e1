"""The error of a failed request, and the removal of credentials from its message."""

import re
from collections.abc import Iterable

from qfraud.errors import RemoteError

_MAX_MESSAGE_LENGTH = 600
# An Authorization header's value, a JSON Web Token, or the user information of a URL.
_CREDENTIAL = re.compile(r"(?<=Bearer |apikey )[^\s\"']+|\beyJ[\w.-]+|(?<=://)[^/\s]+(?=@)")


class RequestError(RemoteError):
    """A failed request.

    Args:
        message: The description, without tokens.
        status_code: The HTTP status, if there was a response.
        had_no_effect: Whether the request was a POST that is known to have created nothing.
    """

    def __init__(self, message: str, status_code: int | None = None, had_no_effect: bool = False) -> None:
        super().__init__(message)
        self.status_code = status_code
        self.had_no_effect = had_no_effect


def redact_credentials(message: object, tokens: Iterable[str | None]) -> str:
    """Remove credentials that a service echoed in a message.

    Args:
        message: A string or an exception.
        tokens: The known tokens; empty ones are ignored.

    Returns:
        The truncated text, with `***` in place of each credential.
    """
    text = str(message)
    for token in filter(None, tokens):
        text = text.replace(token, "***")
    return _CREDENTIAL.sub("***", text)[:_MAX_MESSAGE_LENGTH]
