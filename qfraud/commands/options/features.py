"""The options that configure history features."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from qfraud.commands.options.columns import declare_column
from qfraud.commands.options.groups import declare_option, find_given_flags
from qfraud.data.columns import DEFAULT_LABEL_DELAY, DEFAULT_WINDOWS, Columns
from qfraud.errors import InputError

if TYPE_CHECKING:
    from qfraud.data import Dataset


@dataclass(frozen=True, kw_only=True)
class FeatureOptions:
    """The fields of `FeatureSettings` that `ColumnOptions` lacks."""

    entities: tuple[str, ...] = declare_column(
        "--entity", multiple=True, help="Features: an account, card or customer to aggregate by."
    )
    counterparty: str | None = declare_column(help="Features: the merchant, terminal or payee.")
    windows: tuple[str, ...] = declare_option(
        "--window",
        metavar="SPAN",
        multiple=True,
        default=DEFAULT_WINDOWS,
        help="Features: a rolling window's length. Repeatable.",
    )
    label_time: str | None = declare_column(help="Features: the time at which each label arrived.")
    time_of_day: str | None = declare_column(help="Features: such as 14:30, if --time holds the date alone.")
    currency: str | None = declare_column(help="Features: the currency, for is_foreign.")
    home_currency: str | None = declare_option(
        metavar="VALUE", help="Features: the currency that is not foreign."
    )
    payment_type: str | None = declare_column(help="Features: the payment type, for is_wire.")
    location: str | None = declare_column(help="Features: a country, city or branch.")
    latitude: str | None = declare_column(help="Features: the latitude in degrees.")
    longitude: str | None = declare_column(help="Features: the longitude in degrees.")


@dataclass(frozen=True, kw_only=True)
class TrainingFeatureOptions:
    """The options with which a training command builds history features."""

    enabled: bool = declare_option(
        "--features",
        is_flag=True,
        help="Build history features from raw transactions, and store them in the model.",
    )
    settings: FeatureOptions

    def load_dataset(self, file: str | None, columns: Columns, label_delay: str | None) -> Dataset:
        """Load the training table, with history features if they are enabled.

        Args:
            file: The table's path, or None for the bundled sample.
            columns: The column roles.
            label_delay: The label delay, or None for the features' default.

        Returns:
            The labeled rows.

        Raises:
            InputError: The table cannot be loaded.
        """
        if not self.enabled:
            from qfraud.data.loader import load_dataset

            return load_dataset(file, columns)
        from qfraud.data.feature_loader import load_dataset_with_features
        from qfraud.data.features.settings import FeatureSettings

        settings = FeatureSettings(**vars(self.settings), label_delay=label_delay or DEFAULT_LABEL_DELAY)
        return load_dataset_with_features(file, columns, settings)

    def __post_init__(self) -> None:
        if not self.enabled and (given_flags := find_given_flags(FeatureOptions)):
            raise InputError(f"{given_flags[0]} requires --features.")
