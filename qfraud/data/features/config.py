"""The fitted configuration of features, which a model stores."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from qfraud.data.features.definitions import FeatureGroup, define_features
from qfraud.data.features.settings import FeatureSettings
from qfraud.data.parsing.dates import SECONDS_PER_DAY, parse_duration
from qfraud.utils.stored import Stored

#: Events as one column per field.
type EventColumns = pl.DataFrame | Mapping[str, np.ndarray]

# A gap in a history is tolerated up to this multiple of the longest gap in training, or this duration.
_GAP_FACTOR, _MIN_GAP_SECONDS = 1.5, 3_600.0
_LABEL_GRACE_SECONDS = SECONDS_PER_DAY


@dataclass(frozen=True)
class FeatureConfig(Stored):
    """Everything that determines a row's features, given its history.

    Attributes:
        settings: Settings whose columns and positive label are resolved.
        has_dates: Whether times are dates rather than elapsed seconds.
        has_hours: Whether times have a time of day.
        has_labels: Whether there are features of earlier labels.
        event_id: The column that identifies a transaction, if any.
        start_time: The time of the training table's first row, in seconds.
        max_gap: The longest time between consecutive rows of the training table, in seconds.
        max_label_gap: The same for its labeled rows.
        column_names: The output column of each feature to compute. It is the feature's name, unless the
            table has a column with that name.
    """

    settings: FeatureSettings
    has_dates: bool
    has_hours: bool = False
    has_labels: bool = False
    event_id: str | None = None
    start_time: float = 0.0
    max_gap: float = 0.0
    max_label_gap: float = 0.0
    column_names: dict[str, str] = field(default_factory=dict)

    @property
    def feature_names(self) -> list[str]:
        """The names of the computed columns."""
        return list(self.column_names.values())

    @property
    def label_delay(self) -> str | float | None:
        """The delay after which labels enter the features; None if no feature uses labels."""
        return self.settings.label_delay if self.has_labels and self.settings.key_columns else None

    @cached_property
    def history_seconds(self) -> float:
        """The length of the history on which a row's features depend: the longest window plus the delay."""
        if not self.settings.key_columns:
            return 0.0
        return parse_duration(self.settings.longest_window) + parse_duration(self.label_delay or 0)

    @property
    def gap_tolerance(self) -> float:
        """The longest time without a row, in seconds, that is not taken for missing history."""
        return max(_GAP_FACTOR * self.max_gap, _MIN_GAP_SECONDS)

    @property
    def label_gap_tolerance(self) -> float:
        """The longest time without a labeled row, in seconds, that is not taken for missing labels."""
        return _GAP_FACTOR * self.max_label_gap + _LABEL_GRACE_SECONDS

    @cached_property
    def definitions(self) -> list[FeatureGroup]:
        """The definitions of all features that the columns allow."""
        return define_features(
            self.settings, has_dates=self.has_dates, has_hours=self.has_hours, has_labels=self.has_labels
        )

    @cached_property
    def groups(self) -> list[FeatureGroup]:
        """The definitions that yield `feature_names`, with their results named as those columns."""
        renamed = (
            replace(group, names=tuple(self.column_names.get(name or "") for name in group.names))
            for group in self.definitions
        )
        return [group for group in renamed if any(group.names)]

    def find_history_gap(self, history: EventColumns, start: float) -> str | None:
        """Check that a history and its labels are long enough, recent enough and uninterrupted.

        A history need not begin before the training table did.

        Args:
            history: The history's events, in any order.
            start: The time of the first row to score.

        Returns:
            A description of the longest period without rows or labels, or None if that is within tolerance.
        """
        required_start, time = start - self.history_seconds, np.asarray(history["time"])
        if required_start < self.start_time <= start:
            required_start = self.start_time
        requirements = [("transaction", time, start, self.gap_tolerance)]
        if self.label_delay is not None:
            labeled_time = time[~np.isnan(np.asarray(history["fraud"]))]
            label_end = start - parse_duration(self.label_delay)
            requirements.append(("label", labeled_time, label_end, self.label_gap_tolerance))
        for subject, times, end, tolerance in requirements:
            points = np.r_[required_start, np.sort(times[(times > required_start) & (times < end)]), end]
            index = int(np.diff(points).argmax())
            if points[index + 1] - points[index] > tolerance:
                return (
                    f"The features need the {self.history_seconds / SECONDS_PER_DAY:g} days before "
                    f"{self.format_time(start)}, but the history has no {subject} from "
                    f"{self.format_time(points[index])} to {self.format_time(points[index + 1])}."
                )
        return None

    def format_time(self, seconds: float) -> str:
        """Format an event time for a message.

        Args:
            seconds: The time.

        Returns:
            An ISO timestamp, or the number of seconds if times are not dates.
        """
        return (
            str(np.datetime64(int(seconds), "s")).replace("T", " ")
            if self.has_dates
            else f"second {seconds:.0f}"
        )
