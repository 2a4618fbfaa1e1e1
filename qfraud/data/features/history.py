"""Features of a table of raw transactions, optionally with a history of earlier ones."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from qfraud.data import roles
from qfraud.data.columns import format_values, normalize_name
from qfraud.data.features.batch import compute_features
from qfraud.data.features.config import FeatureConfig
from qfraud.data.features.events import EventReader
from qfraud.data.features.inference import infer_event_id, resolve_columns
from qfraud.data.features.settings import FeatureSettings
from qfraud.data.io.cell_parser import CellParser
from qfraud.data.io.table import ROW_NUMBER
from qfraud.data.labels import learn_labels
from qfraud.data.parsing.conventions import Conventions
from qfraud.data.parsing.dates import SECONDS_PER_DAY, select_period
from qfraud.data.parsing.kinds import infer_kinds
from qfraud.data.sources import open_table
from qfraud.data.typed_columns import restore_dtypes
from qfraud.errors import InputError
from qfraud.utils.progress import logger, track_step

# A raw table may have calendar features of its own, but more conflicts mean an earlier output.
_MAX_CONFLICT_COUNT = 12


@dataclass(frozen=True)
class Transactions:
    """A table of raw transactions, read whole.

    Attributes:
        config: The features that can be computed from it.
        parser: The table's cell parser.
        rows: The unparsed rows.
        events: The parsed fields of `rows`.
    """

    config: FeatureConfig
    parser: CellParser
    rows: pl.DataFrame
    events: pl.DataFrame

    @classmethod
    def fit(cls, source: Any, settings: FeatureSettings, labels: pl.Series | None = None) -> Self:
        """Read a table, and derive the feature configuration from it.

        Args:
            source: A file, directory or data frame.
            settings: The user's settings.
            labels: Unparsed labels that replace the table's own.

        Returns:
            The transactions, with a configuration of every feature that their columns allow.

        Raises:
            InputError: A role cannot be resolved, a cell cannot be parsed, or `labels` has another length.
        """
        table = open_table(source)
        parser, rows = CellParser(table, settings.decimal, settings.date_order), table.read_all()
        settings = resolve_columns(settings, table)
        has_dates = _has_dates(parser, rows, str(settings.time))
        config = FeatureConfig(settings, has_dates, event_id=infer_event_id(settings, rows))
        if labels is None:
            labels = EventReader(config, parser).find_labels(rows)
        elif len(labels) != len(rows):
            raise InputError(f"There are {len(rows):,} rows but {len(labels):,} labels.")
        if labels is not None:
            positive, _ = learn_labels(
                labels, settings.positive, rest_is_legitimate=settings.presumes_legitimate
            )
            config = replace(config, settings=replace(settings, positive=positive), has_labels=True)
        events = EventReader(config, parser).read_events(rows, labels)
        time, local_time = events["time"], events["local_time"].to_numpy()
        config = replace(
            config,
            has_hours=any((part % SECONDS_PER_DAY).any() for part in (local_time[:100], local_time)),
            start_time=float(time.to_numpy().min()),
            max_gap=_find_max_gap(time),
            max_label_gap=0.0
            if labels is None
            else _find_max_gap(time.filter(events["fraud"].is_not_null())),
        )
        return cls(config, parser, rows, events)

    @classmethod
    def read(cls, config: FeatureConfig, parser: CellParser) -> Self:
        """Read a table with an existing configuration. It need not have labels.

        Args:
            config: The configuration.
            parser: The table's cell parser.

        Returns:
            The transactions.

        Raises:
            InputError: A column is missing, or a cell cannot be parsed.
        """
        reader, rows = EventReader(config, parser), parser.table.read_all()
        return cls(config, parser, rows, reader.read_events(rows, reader.find_labels(rows, check=False)))

    @property
    def conventions(self) -> Conventions:
        """How the table spells numbers and dates, for reading ambiguous cells of later tables."""
        parser = self.parser
        return Conventions(
            separator=parser.table.separator, decimal=parser.decimal, date_order=parser.date_order
        )

    def select_period(self, start: Any, end: Any) -> np.ndarray:
        """Select the rows of a period.

        Args:
            start: The inclusive lower bound, or None.
            end: The inclusive upper bound, or None.

        Returns:
            A boolean mask.

        Raises:
            InputError: A bound is malformed, or no row is in the period.
        """
        time, local_time = self.events["time"].to_numpy(), self.events["local_time"].to_numpy()
        return select_period(time, start, end, has_dates=self.config.has_dates, local_time=local_time)

    def name_features(self, *, include_global: bool = True) -> FeatureConfig:
        """Give each feature a column name that differs from the table's own.

        Args:
            include_global: Include the features that depend on more than an id's own windows.

        Returns:
            The configuration with its `column_names` set.

        Raises:
            InputError: The table has the features already.
        """
        table = self.parser.table
        names = [
            name
            for group in self.config.definitions
            for name in group.names
            if name is not None and (include_global or name not in group.global_names)
        ]
        reserved = set(map(normalize_name, table.names))
        conflicts = [name for name in names if normalize_name(name) in reserved]
        if len(conflicts) > min(len(names) / 2, _MAX_CONFLICT_COUNT):
            raise InputError(
                f"{table.name} has features already: {format_values(conflicts, 3)}. Give raw transactions."
            )
        return replace(
            self.config, column_names={name: name + "_derived" * (name in conflicts) for name in names}
        )


@dataclass(frozen=True)
class FeaturedTable:
    """Raw transactions with their features.

    Attributes:
        rows: The table's own columns, unparsed, and its row numbers.
        features: The feature columns, with NaN where a feature is undefined.
        settings: The settings with their inferred columns.
        parser: The table's cell parser.
    """

    rows: pl.DataFrame
    features: pl.DataFrame
    settings: FeatureSettings
    parser: CellParser = field(repr=False)

    @property
    def frame(self) -> pl.DataFrame:
        """The table's own columns, unchanged, and then the features, with null where one is undefined."""
        return self.rows.drop(ROW_NUMBER).hstack(self.features.fill_nan(None))

    @property
    def typed_frame(self) -> pl.DataFrame:
        """`frame` with the numbers and dates of a text file converted to their types."""
        return replace(self, rows=restore_dtypes(self.parser, self.rows)).frame


def add_features(
    source: Any,
    settings: FeatureSettings | None = None,
    history: Any = None,
    *,
    start: Any = None,
    end: Any = None,
) -> FeaturedTable:
    """Compute each row's features from that row and strictly earlier ones.

    Args:
        source: A file, directory or data frame of raw transactions.
        settings: The columns and windows; inferred by default.
        history: Earlier transactions, in the same columns. A transaction in both tables counts once.
        start: Return the rows from this date or time on. Earlier rows still serve as history.
        end: Return the rows up to and including this date or time.

    Returns:
        The rows, in order, with their features.

    Raises:
        InputError: A role cannot be resolved, a cell cannot be parsed, or `source` has features already.
    """
    settings = settings or FeatureSettings()
    with track_step("Reading"):
        current = past = Transactions.fit(source if history is None else history, settings)
        if history is not None:
            parser = CellParser(open_table(source), settings.decimal, settings.date_order, past.conventions)
            current = Transactions.read(past.config, parser)
            start_time = current.events["time"].to_numpy().min()
            if gap := past.config.find_history_gap(past.events, start_time):
                logger.warning(gap)
    config, mask = current.name_features(), current.select_period(start, end)
    with track_step("Building features"):
        features = compute_features(config, current.events, None if history is None else past.events, mask)
    return FeaturedTable(current.rows.filter(mask), features, config.settings, current.parser)


def _find_max_gap(time: pl.Series) -> float:
    """Find the longest interval between consecutive times."""
    return float(np.diff(time.sort().to_numpy()).max(initial=0))


def _has_dates(parser: CellParser, rows: pl.DataFrame, name: str) -> bool:
    """Test whether a time column holds dates rather than elapsed seconds."""
    if infer_kinds(parser.table.head, [name])[name] != "number" or roles.encodes_dates(
        parser.parse_numbers(rows, name)
    ):
        return True
    logger.info(f"Column {name!r} holds no dates, so it is read as seconds.")
    return False
