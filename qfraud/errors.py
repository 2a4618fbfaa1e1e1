"""Errors that a user can act on. The command prints their message without a traceback.

A message writes a parameter in backticks, as `label_delay` or `kind='time'`. The command replaces such
a span by its own option.
"""


class QFraudError(Exception):
    """Base class of every error that qfraud raises deliberately."""


class InputError(QFraudError, ValueError):
    """A file, table or parameter is invalid."""


class ModelFileError(InputError):
    """A model file is damaged, is not a qfraud model, or has a newer format."""


class RemoteError(QFraudError, RuntimeError):
    """A remote service refused a request, failed or timed out."""


class MissingExtraError(QFraudError, ImportError):
    """An optional dependency is not installed."""
