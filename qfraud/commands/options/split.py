"""The options that divide rows into training and test rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

from qfraud.commands.options.columns import ColumnOptions
from qfraud.commands.options.groups import SEED_RANGE, declare_input_file, declare_option

if TYPE_CHECKING:
    from qfraud.evaluation.parts import Splitting


@dataclass(frozen=True, kw_only=True)
class SplitOptions:
    """One option for each field of `Splitting`, and the seed."""

    kind: str = declare_option(
        "--split",
        type=click.Choice(("auto", "time", "group", "stratified")),
        default="auto",
        help="How test rows are held out. auto: by time, else by group or repeated id, else stratified.",
    )
    test_size: float | None = declare_option(
        type=click.FloatRange(0.001, 0.999), help="The fraction of rows to test on. [default: 0.2]"
    )
    label_delay: str | None = declare_option(
        metavar="SPAN",
        help="How long a label takes to arrive, such as 7d. [default: that of the history features, else 0]",
    )
    test_from: str | None = declare_option(
        metavar="DATE", help="Time split: test on the rows from this date or time on."
    )
    skip_known: bool = declare_option(
        is_flag=True, help="Time split: exclude test rows of a --group already known for fraud."
    )
    seed: int = declare_option(type=SEED_RANGE, default=0, help="Seeds the split and the model.")

    def build_splitting(self) -> Splitting:
        """Build the library's split settings.

        Returns:
            The `Splitting` with these values.
        """
        from qfraud.evaluation.parts import Splitting

        return Splitting(
            kind=self.kind,
            test_size=self.test_size,
            label_delay=self.label_delay,
            test_from=self.test_from,
            skip_known=self.skip_known,
        )


@dataclass(frozen=True, kw_only=True)
class DatasetOptions:
    """The input file, its column roles and its split."""

    file: str | None = declare_input_file()
    columns: ColumnOptions
    split: SplitOptions

    @property
    def input_paths(self) -> list[str | None]:
        """The paths that are read."""
        return [self.file, self.columns.labels]


@dataclass(frozen=True, kw_only=True)
class LoadingOptions:
    """The options of a command that loads one training set and one test set, of any size."""

    test: str | None = declare_option(
        type=click.Path(), metavar="FILE", help="Test on this file, and train on all rows of the first."
    )
    rows_in_memory: int | None = declare_option(
        type=click.IntRange(1_000),
        metavar="N",
        help="Read data with more rows in passes, and keep a weighted sample. [default: by column count]",
    )
