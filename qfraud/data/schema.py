"""The roles and kinds of a training table's columns."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from qfraud.data.columns import Columns
from qfraud.data.parsing.conventions import Conventions
from qfraud.data.parsing.text import CategoryNormalizer
from qfraud.utils.stored import Stored

if TYPE_CHECKING:
    from qfraud.data.features.config import FeatureConfig


@dataclass
class ColumnSchema(Conventions, Stored):
    """The role and kind of each column of a training table.

    Attributes:
        names: All columns of the training table.
        features: Columns that models are fitted on, including the keys of `date_differences`.
        kinds: "number", "date" or "text" for each feature and each other column that is parsed.
        spellings: Categories of each text feature, in their most frequent spelling.
        unused: The reason for excluding each column that is not a feature.
        leaks: Columns that were excluded as suspected leaks.
        date_differences: Derived feature -> date column. The feature is the days from that date to `time`.
        ids: Columns that are copied to outputs.
        label: Label column.
        positive: Normalized fraud label.
        negative: Normalized legitimate label.
        unlabelled: "skip" or "legitimate", as in `Columns`.
        amount: Transaction amount column.
        time: Event time column.
        weight: Sample weight column.
        group: Entity column.
        is_group_inferred: Whether `group` was inferred rather than given.
        feature_config: The history features among `features`, if the model builds them from raw rows.
        labels_source: The training table's label file; not stored.
        explicit_decimal: Decimal mark set by `override`; not stored.
        explicit_date_order: Date order set by `override`; not stored.
    """

    names: list[str]
    features: list[str]
    kinds: dict[str, str]
    spellings: dict[str, list[str]] = field(default_factory=dict, repr=False)
    unused: dict[str, str] = field(default_factory=dict)
    leaks: list[str] = field(default_factory=list)
    date_differences: dict[str, str] = field(default_factory=dict)
    ids: list[str] = field(default_factory=list)
    label: str | None = None
    positive: str = "1"
    negative: str | None = None
    unlabelled: str = "skip"
    amount: str | None = None
    time: str | None = None
    weight: str | None = None
    group: str | None = None
    is_group_inferred: bool = False
    feature_config: FeatureConfig | None = field(default=None, repr=False)
    labels_source: Any = field(default=None, repr=False, compare=False)
    explicit_decimal: str | None = None
    explicit_date_order: str | None = None

    _transient = ("labels_source", "explicit_decimal", "explicit_date_order")

    @property
    def has_dates(self) -> bool:
        """Whether `Dataset.time` is Unix time."""
        return self.time is not None and self.kinds[self.time] == "date"

    @property
    def required_columns(self) -> list[str]:
        """The source columns from which the features are computed."""
        names = [self.date_differences.get(name, name) for name in self.features]
        return list(dict.fromkeys([*names, self.time])) if self.date_differences and self.time else names

    @cached_property
    def normalizers(self) -> dict[str, CategoryNormalizer]:
        """The category normalizer of each text feature."""
        return {name: CategoryNormalizer(categories) for name, categories in self.spellings.items()}

    def override(
        self, *, decimal: str | None = None, date_order: str | None = None, unlabelled: str | None = None
    ) -> Self:
        """Copy the schema with explicit options for the tables that it reads. None leaves an option unset.

        Args:
            decimal: Decimal mark, which takes precedence over the tables' values and over training.
            date_order: Date order, likewise.
            unlabelled: "skip" or "legitimate".

        Returns:
            The copy.

        Raises:
            InputError: An option has an invalid value.
        """
        options = Columns(decimal=decimal, date_order=date_order, unlabelled=unlabelled or self.unlabelled)
        return replace(
            self,
            explicit_decimal=options.decimal or self.explicit_decimal,
            explicit_date_order=options.date_order or self.explicit_date_order,
            unlabelled=options.unlabelled,
        )

    def exclude_feature(self, feature: str, reason: str) -> None:
        """Remove a feature and record the reason under its source column.

        Args:
            feature: Feature to remove.
            reason: Entry for `unused`.
        """
        column = self.date_differences.pop(feature, feature)
        self.features.remove(feature)
        self.unused[column] = reason
        for name in {feature, column} - {self.amount, self.time, self.weight}:
            del self.kinds[name]
            self.spellings.pop(name, None)
            self.quantiles.pop(name, None)

    def summarize_roles(self) -> dict[str, Any]:
        """Summarize the label and the excluded columns.

        Returns:
            JSON-serializable "label", "positive", "excluded_columns" (name -> reason) and "leaks".
        """
        return {
            "label": self.label,
            "positive": self.positive,
            "excluded_columns": {name: reason for name, reason in self.unused.items() if name != self.label},
            "leaks": list(self.leaks),
        }
