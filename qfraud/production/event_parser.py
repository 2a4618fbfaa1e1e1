"""Parsing of one raw transaction as the event fields that `EventReader` gives for a table."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import polars as pl

from qfraud.data.columns import format_values
from qfraud.data.dataset import Schema
from qfraud.data.features.config import FeatureConfig
from qfraud.data.features.events import MAX_DEGREES, define_flags, set_time_of_day
from qfraud.data.features.timeline import get_key_field
from qfraud.data.io.cell_parser import CellParser
from qfraud.data.io.table import FrameTable
from qfraud.data.labels import read_labels
from qfraud.data.parsing.text import normalize_id, normalize_value, scalar_to_text
from qfraud.data.row_reader import RowReader
from qfraud.errors import InputError

#: Field -> number (NaN if missing), or normalized text (None if missing) for a categorical field.
type Event = dict[str, Any]


class EventParser:
    """Parses raw rows as events.

    Args:
        schema: The model's schema.
        config: Its feature configuration.

    Attributes:
        fields: The names of the fields of every event.
    """

    def __init__(self, schema: Schema, config: FeatureConfig) -> None:
        self._schema, self._config, self._reader = schema, config, RowReader(schema)
        settings = self._settings = config.settings
        roles = settings.column_by_role
        self._required_columns = {*roles.values(), *settings.entities}
        self._coordinates = {role: roles[role] for role in MAX_DEGREES if role in roles}
        self._key_fields = {get_key_field(name): name for name in settings.key_columns}
        self._flags = define_flags(settings)
        self._parse_label = lru_cache(maxsize=64)(self._parse_label_text)
        self.fields = ["time", "local_time", "amount", *self._coordinates, *self._flags, *self._key_fields]
        self.fields += ["location"] * (settings.location is not None) + ["fraud"] * config.has_labels
        self.fields += ["label_time"] * (config.has_labels and settings.label_time is not None)

    def parse_event(self, row: Mapping[str, Any]) -> Event:
        """Parse a row.

        Args:
            row: Raw values by training column name. The label and its time are optional.

        Returns:
            The event.

        Raises:
            InputError: A column is missing, or a value is invalid.
        """
        if missing := self._required_columns - row.keys():
            raise InputError(
                f"The row lacks columns that its features need: {format_values(sorted(missing))}."
            )
        settings, reader = self._settings, self._reader
        time, local_time = self.parse_time(row[str(settings.time)])
        if settings.time_of_day is not None and self._config.has_dates:
            time_of_day = reader.read_number(settings.time_of_day, row[settings.time_of_day])
            time, local_time = set_time_of_day(time, local_time, time_of_day)
        amount = reader.read_number(settings.amount, row[settings.amount]) if settings.amount else math.nan
        event: Event = {"time": time, "local_time": local_time, "amount": amount}
        for role, name in self._coordinates.items():
            event[role] = reader.read_number(name, row[name])
            if abs(event[role]) > MAX_DEGREES[role]:
                raise InputError(f"Column {name!r} contains {row[name]!r}; expected a {role} in degrees.")
        for field, (name, predicate) in self._flags.items():
            value = normalize_value(scalar_to_text(row[name]))
            event[field] = math.nan if value is None else float(predicate(value))
        event |= {field: normalize_id(row[name]) for field, name in self._key_fields.items()}
        if settings.location is not None:
            event["location"] = normalize_value(scalar_to_text(row[settings.location]))
        event["fraud"] = self._parse_label(scalar_to_text(row.get(self._schema.label or "")))
        if settings.label_time is not None:
            event["label_time"] = reader.read_time(str(settings.time), row.get(settings.label_time))[0]
        return event

    def parse_time(self, value: Any) -> tuple[float, float]:
        """Parse a value in the format of the time column.

        Args:
            value: The raw value.

        Returns:
            The seconds in UTC and in the value's own time zone.

        Raises:
            InputError: The value is missing or not a time.
        """
        name = str(self._settings.time)
        times = self._reader.read_time(name, value)
        if not math.isfinite(times[0]):
            raise InputError(
                f"Column {name!r} contains {value!r}; expected a time, which history features need."
            )
        return times

    def _parse_label_text(self, text: str | None) -> float:
        """Parse a label as 1, 0 or NaN with the batch parser."""
        name = self._schema.label or "label"
        table = FrameTable(pl.LazyFrame({name: [text]}, {name: pl.String}), "The row")
        is_fraud = read_labels(
            CellParser(table), table.head, name, self._schema.positive, self._schema.negative
        )[0]
        if is_fraud is None:
            return 0.0 if self._settings.presumes_legitimate else math.nan
        return float(is_fraud)
