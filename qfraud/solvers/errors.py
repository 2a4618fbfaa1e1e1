"""Exceptions raised by solvers."""

from typing import Any

from qfraud.errors import InputError, QFraudError


class SolverError(QFraudError, RuntimeError):
    """A solver returned no valid sample."""


class NoLearnerError(InputError):
    """The best solution assigns a weight of zero to every learner."""


class DryRun(QFraudError):
    """Raised instead of submitting a job when `dry_run=True`.

    Attributes:
        preview: A JSON-serializable description of the job.
    """

    def __init__(self, preview: dict[str, Any]) -> None:
        super().__init__(preview)
        self.preview = preview

    def __str__(self) -> str:
        return f"Dry run: nothing was sent. {self.preview}"
