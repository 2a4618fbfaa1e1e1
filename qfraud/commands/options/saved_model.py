"""The options of commands that apply a saved model to new rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

from qfraud.commands.options.columns import ColumnOptions
from qfraud.commands.options.groups import declare_option, reuse_option
from qfraud.data.columns import UNLABELED_POLICIES

if TYPE_CHECKING:
    from qfraud.evaluation.detector import FraudDetector


@dataclass(frozen=True, kw_only=True)
class SavedModelOptions:
    """How a saved model reads and checks its input, and where it evaluates quantum kernels."""

    history: str | None = declare_option(
        type=click.Path(),
        metavar="FILE",
        help="The earlier transactions, for a model trained with --features.",
    )
    labels: str | None = reuse_option(ColumnOptions, "labels")
    unlabelled: str | None = declare_option(
        type=click.Choice(UNLABELED_POLICIES),
        help="How to treat rows without a label. [default: as in training]",
    )
    decimal: str | None = reuse_option(ColumnOptions, "decimal")
    date_order: str | None = reuse_option(ColumnOptions, "date_order")
    allow_drift: bool = declare_option(
        is_flag=True, help="Continue even if an important feature is empty, unseen or on another scale."
    )
    allow_gaps: bool = declare_option(is_flag=True, help="Continue even if --history is too short or stale.")
    backend: str | None = declare_option(
        help="Quantum kernels: score on this backend. [default: the training backend]"
    )
    budget: float | None = declare_option(
        type=click.FloatRange(0), metavar="SECONDS", help="ibm: the maximum device time."
    )

    def load_detector(self, path: str, *, set_backend: bool = True) -> FraudDetector:
        """Load a saved detector and apply these options to it.

        Args:
            path: The model file.
            set_backend: Whether `backend` and `budget` apply to this detector.

        Returns:
            The detector.

        Raises:
            InputError: The file is not a detector, or an option does not apply to its model.
        """
        from qfraud.evaluation.detector import load_detector

        detector = load_detector(path)
        detector.schema_ = detector.schema_.override(
            decimal=self.decimal, date_order=self.date_order, unlabelled=self.unlabelled
        )
        if set_backend and (self.backend is not None or self.budget is not None):
            detector.set_backend(self.backend, self.budget)
        return detector
