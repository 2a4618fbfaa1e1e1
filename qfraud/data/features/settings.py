"""The columns and durations from which features are built."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from qfraud.data.columns import (
    DEFAULT_LABEL_DELAY,
    DEFAULT_WINDOWS,
    UNLABELED_POLICIES,
    format_values,
    to_name_tuple,
)
from qfraud.data.parsing.dates import parse_duration
from qfraud.errors import InputError
from qfraud.utils.stored import Stored
from qfraud.utils.validation import check_choice

MAX_ENTITIES = MAX_WINDOWS = 12
_SINGLE_COLUMN_ROLES = (
    "time",
    "time_of_day",
    "amount",
    "counterparty",
    "currency",
    "payment_type",
    "location",
    "latitude",
    "longitude",
)


@dataclass(frozen=True)
class FeatureSettings(Stored):
    """The columns to build features from. A column that is not set is inferred from conventional names.

    Attributes:
        time: The event time column.
        amount: The transaction amount column.
        entities: Account, card or customer columns, each aggregated separately. Counterparty and location
            features describe the first.
        counterparty: The merchant, terminal or payee column, which is also aggregated like an entity.
        label: The label column, for fraud rates.
        positive: The label value that means fraud.
        labels: A file or data frame with the labels, joined by id; not stored.
        unlabelled: "skip" or "legitimate", as in `Columns`.
        ids: Id columns. They join `labels`, and one with distinct values identifies repeated rows.
        label_delay: How long a label takes to arrive. A more recent row's label is not used.
        windows: The lengths of the rolling windows.
        currency: The currency column, for `is_foreign`.
        home_currency: The currency that is not foreign; by default the most frequent so far.
        payment_type: The payment type column, for `is_wire`.
        location: A country, city or branch column.
        latitude: The latitude column, in degrees.
        longitude: The longitude column, in degrees.
        time_of_day: A column with values such as 14:30, if `time` holds the date alone.
        decimal: The decimal mark, as in `Columns`.
        date_order: The date order, as in `Columns`.
        label_time: The column, of the table or of `labels`, with the time at which each label arrived. Until
            then the row counts as legitimate, as does every row without a label.

    Raises:
        InputError: A duration is invalid, or there are too many entities or windows.
    """

    time: str | None = None
    amount: str | None = None
    entities: Sequence[str] = ()
    counterparty: str | None = None
    label: str | None = None
    positive: Any = None
    labels: Any = None
    unlabelled: str = "skip"
    ids: Sequence[str] = ()
    label_delay: str | float = DEFAULT_LABEL_DELAY
    windows: Sequence[str] = DEFAULT_WINDOWS
    currency: str | None = None
    home_currency: str | None = None
    payment_type: str | None = None
    location: str | None = None
    latitude: str | None = None
    longitude: str | None = None
    time_of_day: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    label_time: str | None = None

    _transient = ("labels",)

    def __post_init__(self) -> None:
        check_choice("unlabelled", self.unlabelled, UNLABELED_POLICIES)
        for field in ("entities", "ids", "windows"):
            object.__setattr__(self, field, tuple(dict.fromkeys(to_name_tuple(getattr(self, field)))))
        parse_duration(self.label_delay)
        if not 1 <= len(self.windows) <= MAX_WINDOWS or not all(map(parse_duration, self.windows)):
            raise InputError(
                f"`windows` must be 1 to {MAX_WINDOWS} positive durations; got {format_values(self.windows)}."
            )
        if len(self.entities) > MAX_ENTITIES:
            raise InputError(f"`entities` names {len(self.entities)} columns; the limit is {MAX_ENTITIES}.")

    @property
    def key_columns(self) -> list[str]:
        """The columns by whose ids earlier rows are aggregated: the entities and the counterparty."""
        return list(dict.fromkeys(filter(None, [*self.entities, self.counterparty])))

    @property
    def presumes_legitimate(self) -> bool:
        """Whether a row without a label counts as legitimate."""
        return self.unlabelled == "legitimate" or self.label_time is not None

    @property
    def longest_window(self) -> str:
        """The longest of `windows`."""
        return max(self.windows, key=parse_duration)

    @property
    def column_by_role(self) -> dict[str, str]:
        """The column of each role that is set and takes a single column, except for the label's roles."""
        return {role: name for role in _SINGLE_COLUMN_ROLES if (name := getattr(self, role)) is not None}
