"""Events: the parsed fields of transactions from which features are computed."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from qfraud.data.columns import find_column, match_names
from qfraud.data.features.config import FeatureConfig
from qfraud.data.features.settings import FeatureSettings
from qfraud.data.features.timeline import get_key_field
from qfraud.data.io.cell_parser import CellParser
from qfraud.data.io.table import ROW_NUMBER
from qfraud.data.labels import LabelFile, read_labels
from qfraud.data.parsing.dates import SECONDS_PER_DAY, to_seconds
from qfraud.data.parsing.text import map_unique_values, normalize_value, normalize_values
from qfraud.data.sources import open_table
from qfraud.errors import InputError

MAX_DEGREES = {"latitude": 90, "longitude": 360}
_WIRE_PATTERN = re.compile(r"(^|[^a-z])(wire|swift|fedwire|chaps|telegraphic)(s|transfer)?([^a-z]|$)")


def define_flags(settings: FeatureSettings) -> dict[str, tuple[str, Callable[[str], bool]]]:
    """Define the event fields that flag values of a categorical column.

    Args:
        settings: Settings whose columns are resolved.

    Returns:
        For each field, its column and the predicate on that column's normalized value.
    """
    flags: dict[str, tuple[str, Callable[[str], bool]]] = {}
    if settings.currency is not None and settings.home_currency is not None:
        home_currency = normalize_value(settings.home_currency)
        flags["is_foreign"] = settings.currency, lambda currency: currency != home_currency
    if settings.payment_type is not None:
        flags["is_wire"] = (
            settings.payment_type,
            lambda payment_type: bool(_WIRE_PATTERN.search(payment_type)),
        )
    return flags


def set_time_of_day(time: Any, local_time: Any, seconds: Any) -> tuple[Any, Any]:
    """Move times, given as scalars or arrays, to another time of the same local day.

    Args:
        time: Seconds in UTC.
        local_time: Seconds in the rows' own time zones.
        seconds: The time of day; NaN is midnight.

    Returns:
        The new `time` and `local_time`.
    """
    shift = np.nan_to_num(seconds) - local_time % SECONDS_PER_DAY
    return time + shift, local_time + shift


class EventReader:
    """Parses a table's rows as events.

    Args:
        config: The columns' roles. Its names are matched to the table's.
        parser: The cell parser of the table.
    """

    def __init__(self, config: FeatureConfig, parser: CellParser) -> None:
        self._config, self._settings, self._parser = config, config.settings, parser
        settings, table = config.settings, parser.table
        optional = filter(None, [config.event_id, settings.label, settings.label_time, *settings.ids])
        roles = [*settings.column_by_role.items(), *(("entities", name) for name in settings.entities)]
        self._source_names = match_names(optional, table.names) | {
            name: find_column(name, table.names, role, table.name) for role, name in roles
        }

    def read_rows_since(self, start: float) -> pl.DataFrame:
        """Read the unparsed columns that events need, in bounded memory.

        Args:
            start: Rows before this time, in seconds, are skipped.

        Returns:
            The remaining rows.
        """
        table = self._parser.table
        if self._settings.labels is not None:  # the join checks its ids against all rows
            return table.read_all()
        blocks = table.iter_blocks(list(dict.fromkeys(self._source_names.values())))
        kept = [block.filter(self._read_times(block)[0] >= start) for block in blocks]
        return pl.concat(kept, how="vertical_relaxed")

    def read_events(self, rows: pl.DataFrame, labels: pl.Series | None) -> pl.DataFrame:
        """Parse rows as events.

        Args:
            rows: Unparsed rows of the table.
            labels: Their unparsed labels, or None if they have none.

        Returns:
            One column per field. Ids are unparsed.

        Raises:
            InputError: A row has no time, or a cell cannot be parsed.
        """
        settings, names = self._settings, self._source_names
        fields: dict[str, Any] = dict(zip(("time", "local_time"), self._read_times(rows), strict=True))
        fields["amount"] = self._read_numbers(rows, settings.amount)
        for role, name in settings.column_by_role.items():
            if role in MAX_DEGREES:
                fields[role] = degrees = self._read_numbers(rows, name)
                self._check_cells(rows, name, np.abs(degrees) > MAX_DEGREES[role], f"a {role} in degrees")
            elif role in ("currency", "location"):
                fields[role] = normalize_values(rows[names[name]])
        for field, (name, predicate) in define_flags(settings).items():
            fields[field] = _apply_predicate(normalize_values(rows[names[name]]), predicate)
        fields |= {get_key_field(name): rows[names[name]] for name in settings.key_columns}
        if self._config.event_id in names:
            fields["id"] = rows[names[self._config.event_id]]
        if self._config.has_labels:
            fields["fraud"] = self._parse_labels(rows, labels)
            if settings.label_time is not None:
                fields["label_time"] = self._read_label_times(rows, settings.label_time, labels)
        return pl.DataFrame(fields)

    def find_labels(self, rows: pl.DataFrame, *, check: bool = True) -> pl.Series | None:
        """Get the unparsed labels of rows, from the label file or else the label column.

        Args:
            rows: Unparsed rows of the table.
            check: Report ids of the label file that match no row.

        Returns:
            The labels, or None if there is neither a label file nor a label column.
        """
        settings = self._settings
        if settings.labels is not None:
            return self.open_label_file().join_labels(rows, check=check)
        return rows[self._source_names[settings.label]] if settings.label in self._source_names else None

    def open_label_file(self) -> LabelFile:
        """Open `settings.labels`, without its column of label times.

        Returns:
            The label file.
        """
        settings, table = self._settings, open_table(self._settings.labels)
        label = match_names(filter(None, [settings.label]), table.names).get(settings.label or "")
        if time_columns := match_names(filter(None, [settings.label_time]), table.names).values():
            table = open_table(table.read_all().drop(pl.selectors.by_name(ROW_NUMBER, *time_columns)))
        return LabelFile(table, self._parser.table, label, self._get_join_columns())

    def _get_join_columns(self) -> list[str]:
        """Get the table's names of the explicit id columns."""
        return [self._source_names[name] for name in self._settings.ids if name in self._source_names]

    def _read_times(self, rows: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Parse each row's time in UTC and in its own time zone."""
        name, time_of_day = str(self._settings.time), self._settings.time_of_day
        time, local_time = self._parse_seconds(rows, self._source_names[name])
        self._check_cells(rows, name, ~np.isfinite(time), "a time, which history features need in every row")
        if time_of_day is None or not self._config.has_dates:
            return time, local_time
        return set_time_of_day(time, local_time, self._read_numbers(rows, time_of_day))

    def _parse_seconds(self, rows: pl.DataFrame, source_name: str) -> list[np.ndarray]:
        """Parse a column of times as UTC seconds and local seconds."""
        if not self._config.has_dates:
            return [self._parser.parse_numbers(rows, source_name).to_numpy()] * 2
        utc, local = self._parser.parse_times(rows, source_name)
        seconds = to_seconds(utc).to_numpy()
        return [seconds, seconds if local is utc else to_seconds(local).to_numpy()]

    def _read_numbers(self, rows: pl.DataFrame, name: str | None) -> np.ndarray:
        """Parse a numeric column; all NaN if `name` is None."""
        if name is None:
            return np.full(len(rows), np.nan)
        return self._parser.parse_numbers(rows, self._source_names[name]).to_numpy()

    def _parse_labels(self, rows: pl.DataFrame, labels: pl.Series | None) -> pl.Series:
        """Parse labels as 1 for fraud, 0 for legitimate and null for unknown."""
        settings = self._settings
        if labels is None or rows.is_empty():
            return pl.repeat(
                0 if settings.presumes_legitimate else None, len(rows), dtype=pl.Float64, eager=True
            )
        is_fraud = read_labels(self._parser, rows.with_columns(labels), labels.name, settings.positive, None)
        return (is_fraud.fill_null(False) if settings.presumes_legitimate else is_fraud).cast(pl.Float64)

    def _read_label_times(self, rows: pl.DataFrame, name: str, labels: pl.Series | None) -> np.ndarray:
        """Parse the time at which each label arrived; NaN where it is not given."""
        table = self._parser.table
        if name in self._source_names:
            return self._parse_seconds(rows, self._source_names[name])[0]
        if self._settings.labels is not None:
            label_file = LabelFile(self._settings.labels, table, name, list(self.open_label_file().on))
            label_times = label_file.join_labels(rows, check=False)
            return self._parse_seconds(rows.with_columns(label_times), label_times.name)[0]
        if labels is not None:
            find_column(name, table.names, "label_time", table.name)  # raises
        return np.full(len(rows), np.nan)

    def _check_cells(self, rows: pl.DataFrame, name: str, is_invalid: np.ndarray, expected: str) -> None:
        """Raise `InputError` at the first invalid cell of a column."""
        if is_invalid.any():
            cell = self._parser.describe_cell(rows, self._source_names[name], int(is_invalid.argmax()))
            raise InputError(f"{cell}; expected {expected}.")


def _apply_predicate(values: pl.Series, predicate: Callable[[str], bool]) -> pl.Series:
    """Evaluate a predicate once per distinct value, as 1, 0 or null."""
    return map_unique_values(values, lambda unique: pl.Series(map(predicate, unique), dtype=pl.Boolean)).cast(
        pl.Float64
    )
