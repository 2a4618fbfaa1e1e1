"""The options that the model commands and `compare` share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

from qfraud.commands.options.features import TrainingFeatureOptions
from qfraud.commands.options.groups import POSITIVE_FLOAT, declare_option
from qfraud.commands.options.output import OutputOptions
from qfraud.commands.options.split import DatasetOptions
from qfraud.errors import InputError

if TYPE_CHECKING:
    from qfraud.evaluation.thresholds import ThresholdRule
    from qfraud.evaluation.training import Preparation


@dataclass(frozen=True, kw_only=True)
class ThresholdOptions:
    """One option for each kind of `ThresholdRule`."""

    alert_rate: float | None = declare_option(
        type=click.FloatRange(0, 1, min_open=True),
        help="Threshold: alert on at most this fraction of rows. [default threshold: best F1]",
    )
    alerts_per_day: float | None = declare_option(
        type=POSITIVE_FLOAT, help="Threshold: at most this many alerts a day."
    )
    false_alarm_ratio: float | None = declare_option(
        type=click.FloatRange(0), help="Threshold: at most this many false positives per true positive."
    )
    precision: float | None = declare_option(
        type=click.FloatRange(0, 1), help="Threshold: the most frauds at this precision or more."
    )
    review_cost: float | None = declare_option(
        type=POSITIVE_FLOAT, help="Threshold: minimize missed amounts plus reviews at this cost each."
    )

    def build_rule(self) -> ThresholdRule:
        """Build the threshold rule.

        Returns:
            The rule of the one option given, or the default rule.

        Raises:
            InputError: More than one option is given.
        """
        from qfraud.evaluation.thresholds import ThresholdRule

        given = [(name, value) for name, value in vars(self).items() if value is not None]
        if len(given) > 1:
            names = " and ".join(f"`{name}`" for name, _ in given)
            raise InputError(f"{names} each set the threshold. Give one of them.")
        return ThresholdRule(*given[0]) if given else ThresholdRule()


@dataclass(frozen=True, kw_only=True)
class PreparationOptions:
    """One option for each field of `Preparation`."""

    max_correlation: float | None = declare_option(
        type=click.FloatRange(0, 1), help="Drop one of each two features whose correlation exceeds this."
    )
    undersample: float | None = declare_option(
        type=POSITIVE_FLOAT, metavar="RATIO", help="Train on this many legitimate rows per fraud."
    )
    oversample: float | None = declare_option(
        type=POSITIVE_FLOAT,
        metavar="RATIO",
        help="Add frauds by SMOTE, to this many legitimate rows per fraud.",
    )

    def build_preparation(self) -> Preparation:
        """Build the library's settings for preprocessing the training rows.

        Returns:
            The `Preparation` with these values.
        """
        from qfraud.evaluation.training import Preparation

        return Preparation(self.max_correlation, self.undersample, self.oversample)


@dataclass(frozen=True, kw_only=True)
class ExperimentOptions:
    """The options of a command that trains and tests detectors."""

    dataset: DatasetOptions
    features: TrainingFeatureOptions
    threshold: ThresholdOptions
    preparation: PreparationOptions
    k: int = declare_option(
        "--top-k",
        type=click.IntRange(1),
        default=100,
        help="The k of precision at k, and of daily card precision at k.",
    )
    output: OutputOptions
    yes: bool = declare_option(is_flag=True, help="Submit several paid jobs without a confirmation prompt.")

    @property
    def seed(self) -> int:
        """The seed of the split and the models."""
        return self.dataset.split.seed
