"""The options that assign roles to a file's columns and say how to parse its values."""

from dataclasses import dataclass
from typing import Any

import click

from qfraud.commands.options.groups import declare_option
from qfraud.data.columns import DATE_ORDERS, DECIMAL_MARKS, UNLABELED_POLICIES, Columns


def declare_column(*flags: str, help: str, multiple: bool = False) -> Any:
    """Declare a field that an option naming a column fills.

    Args:
        *flags: The option's flags. Defaults to the field's name with hyphens.
        help: The option's help text.
        multiple: Whether the option is repeatable.

    Returns:
        A dataclass field.
    """
    return declare_option(*flags, metavar="COLUMN", multiple=multiple, help=help + " Repeatable." * multiple)


@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    """One option for each field of `Columns`."""

    label: str | None = declare_column(help="The fraud label. Detected if named like Class or is_fraud.")
    positive: str | None = declare_option(
        metavar="VALUE", help="The label value that means fraud. [default: 1, yes, fraud, or the minority]"
    )
    labels: str | None = declare_option(
        type=click.Path(), metavar="FILE", help="A second file with the labels, joined by id."
    )
    unlabelled: str = declare_option(
        type=click.Choice(UNLABELED_POLICIES), default="skip", help="How to treat rows without a label."
    )
    ids: tuple[str, ...] = declare_column("--id", multiple=True, help="Copied to outputs; not a feature.")
    amount: str | None = declare_column(help="The transaction amount.")
    time: str | None = declare_column(help="The event time; not a feature.")
    weight: str | None = declare_column(help="The sample weight of each row.")
    group: str | None = declare_column(help="The card, customer or case that rows belong to.")
    drop: tuple[str, ...] = declare_column(multiple=True, help="Exclude this column from the features.")
    keep: tuple[str, ...] = declare_column(
        multiple=True, help="Use this column as a feature even if it looks like an id or a leak."
    )
    categories: tuple[str, ...] = declare_column(
        "--category", multiple=True, help="Treat this numeric column as categorical."
    )
    start: str | None = declare_option("--from", metavar="DATE", help="Use rows from this date or time on.")
    end: str | None = declare_option(
        "--until", metavar="DATE", help="Use rows up to and including this date or time."
    )
    decimal: str | None = declare_option(
        type=click.Choice(DECIMAL_MARKS), help="The decimal mark, if values such as 1.234 are ambiguous."
    )
    date_order: str | None = declare_option(
        type=click.Choice(DATE_ORDERS), help="The field order, if dates such as 01/02/2024 are ambiguous."
    )

    def build_columns(self) -> Columns:
        """Build the library's column roles.

        Returns:
            The `Columns` with these values.
        """
        return Columns(**vars(self))
