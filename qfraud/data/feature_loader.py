"""Raw transactions as the training or scoring input of a model that stores its feature configuration."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from qfraud.data.columns import DEFAULT_WINDOWS, Columns, format_values, match_names
from qfraud.data.dataset import Dataset, Schema
from qfraud.data.features.batch import compute_features
from qfraud.data.features.config import EventColumns, FeatureConfig
from qfraud.data.features.events import EventReader
from qfraud.data.features.history import Transactions
from qfraud.data.features.settings import FeatureSettings
from qfraud.data.io.cell_parser import CellParser
from qfraud.data.io.table import BLOCK_CELL_COUNT, ROW_NUMBER, Table, select_columns
from qfraud.data.loader import load_dataset
from qfraud.data.parsing.dates import SECONDS_PER_DAY, parse_duration
from qfraud.data.sources import open_table
from qfraud.errors import InputError
from qfraud.utils.progress import logger, track_step

# The fields of `Columns` that `FeatureSettings` has too.
_SHARED_FIELDS = (
    "time",
    "amount",
    "label",
    "positive",
    "labels",
    "unlabelled",
    "ids",
    "decimal",
    "date_order",
)


class _JoinedTable(Table):
    """Rows of a table with their features. Messages refer to the original table's rows."""

    def __init__(self, original: Table, rows: pl.DataFrame, features: pl.DataFrame) -> None:
        self._original = original
        self._frame = rows.with_columns(features.cast(pl.Float64).fill_nan(None))
        self.name, self.separator, self.generated_names = (
            original.name,
            original.separator,
            original.generated_names,
        )
        self.names = [name for name in self._frame.columns if name != ROW_NUMBER]

    def iter_blocks(self, names: Sequence[str], float_names: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        return select_columns(self._frame, [*names, ROW_NUMBER]).iter_slices(
            BLOCK_CELL_COUNT // len(self.names)
        )

    def describe_row(self, row: int) -> str:
        return self._original.describe_row(row)


def load_dataset_with_features(
    source: Any, columns: Columns | None = None, settings: FeatureSettings | None = None
) -> Dataset:
    """Load raw transactions for training, with history features that a fitted detector can rebuild.

    The first rows have incomplete windows, so they serve only as history, as do those before `columns.start`.

    Args:
        source: A file, directory or data frame.
        columns: Explicit roles and parsing options. They also apply to the features.
        settings: The features' other columns and their windows. Default windows that would make more than
            half of the table's time range a warm-up period are omitted.

    Returns:
        The labeled rows. Their `schema.feature_config` describes the features.

    Raises:
        InputError: A role cannot be resolved, a cell cannot be parsed, or no row has a complete history.
    """
    columns, settings = _share_roles(columns or Columns(), settings or FeatureSettings())
    transactions = Transactions.fit(source, settings)
    time = transactions.events["time"].to_numpy()
    transactions = replace(transactions, config=_fit_windows(transactions.config, np.ptp(time)))
    config = transactions.name_features(include_global=False)
    mask = _exclude_warm_up(config, time, transactions.select_period(columns.start, columns.end))
    with track_step("Building features"):
        features = compute_features(config, transactions.events, mask=mask)

    rows, parser, settings = transactions.rows, transactions.parser, config.settings
    columns = replace(columns, start=None, end=None, time=settings.time, amount=settings.amount)
    # The features use only earlier rows, so a strong one is not a leak.
    columns = replace(
        columns, keep=[*columns.keep, *(name for name in features.columns if name not in columns.drop)]
    )
    if settings.labels is not None:
        label_file = EventReader(config, parser).open_label_file()
        rows = rows.with_columns(labels := label_file.join_labels(rows, check=False))
        columns = replace(columns, labels=None, label=labels.name, ids=[*columns.ids, *label_file.on])
    if settings.label_time in rows.columns:
        columns = replace(columns, drop=[*columns.drop, settings.label_time])
    table = _JoinedTable(parser.table, rows.filter(mask), features)
    dataset = load_dataset(table, replace(columns, date_order=parser.date_order))

    schema = dataset.schema
    schema.labels_source = settings.labels
    schema.feature_config = config
    fraud_count = int(transactions.events["fraud"].sum())
    source_indices = np.flatnonzero(mask)[dataset.source_indices]
    return replace(
        dataset, source_indices=source_indices, source_row_count=len(rows), source_fraud_count=fraud_count
    )


def attach_features(
    schema: Schema, source: Any, history: Any = None, *, labels: Any = None, allow_gaps: bool = False
) -> Table:
    """Open rows to score, with the history features that a model needs.

    Args:
        schema: The model's schema.
        source: A file, directory or data frame. It is returned as it is if the model has no history features,
            or if it has their columns and no `history` is given.
        history: The transactions before `source`, with their labels. It may overlap `source`.
        labels: A file or data frame with the labels of both tables, joined by id.
        allow_gaps: Warn instead of raising if the history is too short, stale or interrupted.

    Returns:
        A table with one row per row of `source`, which `schema` can read.

    Raises:
        InputError: The history is incomplete or has no labels, or the model takes no history.
    """
    table, config = open_table(source), schema.feature_config
    if config is None:
        if history is not None:
            raise InputError("This model has no history features, so it takes no `history`.")
        return table
    if history is None and len(match_names(config.feature_names, table.names)) == len(config.feature_names):
        return table
    config = configure_labels(schema, labels)
    with track_step("Building features"):
        current = Transactions.read(config, _make_parser(schema, table))
        time = current.events["time"].to_numpy()
        start = time.min()
        past = current.events.clear()
        if history is not None:
            past = read_history(schema, config, history, start - config.history_seconds)
        check_history(config, past, start, allow_gaps=allow_gaps)
        if warm_up_count := int((time < config.start_time + config.history_seconds).sum()):
            logger.warning(
                f"{warm_up_count:,} rows are so early that their windows begin before the training data."
            )
        if config.label_delay is not None:
            _warn_of_stale_labels(config, past, current.events)
        return _JoinedTable(table, current.rows, compute_features(config, current.events, past))


def load_with_history(
    schema: Schema,
    source: Any,
    history: Any = None,
    *,
    labels: Any = None,
    allow_gaps: bool = False,
    require_label: bool = True,
) -> Dataset:
    """Load rows to test a model on, with the history features that it needs.

    Args:
        schema: The model's schema.
        source: A file, directory or data frame.
        history: See `attach_features`.
        labels: See `attach_features`.
        allow_gaps: See `attach_features`.
        require_label: Require labels, and exclude unlabeled rows and those whose windows begin before the
            training data.

    Returns:
        The parsed rows.

    Raises:
        InputError: The rows have no labels, or `attach_features` rejects them.
    """
    table = attach_features(schema, source, history, labels=labels, allow_gaps=allow_gaps)
    if schema.feature_config is None or not require_label:
        return schema.load(table, labels=labels, require_label=require_label)
    if (config := configure_labels(schema, labels)).settings.labels is not None:
        labels = EventReader(config, _make_parser(schema, table)).open_label_file().table
    dataset = schema.load(table, labels=labels)
    assert dataset.time is not None
    return dataset.take(_exclude_warm_up(config, dataset.time, np.ones(len(dataset), dtype=bool)))


def configure_labels(schema: Schema, labels: Any) -> FeatureConfig:
    """Get a model's feature configuration for the labels of other tables.

    Args:
        schema: The schema of a model with history features.
        labels: A file or data frame with labels. Defaults to that of training, until the model is saved.

    Returns:
        The configuration.
    """
    config = schema.feature_config
    assert config is not None
    labels = schema.labels_source if labels is None else labels
    return replace(config, settings=replace(config.settings, labels=labels, unlabelled=schema.unlabelled))


def read_history(schema: Schema, config: FeatureConfig, history: Any, start: float = -np.inf) -> pl.DataFrame:
    """Read a model's history as events.

    Args:
        schema: The model's schema.
        config: The result of `configure_labels`.
        history: A file, directory or data frame of raw transactions.
        start: Rows before this time, in seconds, may be skipped.

    Returns:
        The parsed events.

    Raises:
        InputError: The features use labels and the history has none, or a cell cannot be parsed.
    """
    parser = _make_parser(schema, open_table(history))
    reader = EventReader(config, parser)
    rows = reader.read_rows_since(start)
    labels = reader.find_labels(rows)
    events = reader.read_events(rows, labels)
    if config.label_delay is not None and (labels is None or (len(events) and not events["fraud"].count())):
        raise InputError(
            f"The features use the labels of earlier rows, but {parser.table.name} has none. "
            f"Fill its column {schema.label!r}, or set `labels`."
        )
    return events


def check_history(config: FeatureConfig, history: EventColumns, start: float, *, allow_gaps: bool) -> None:
    """Check that a history covers the windows of the rows to score.

    Args:
        config: The model's feature configuration.
        history: The history's events.
        start: The time of the first row to score.
        allow_gaps: Warn instead of raising.

    Raises:
        InputError: The history is too short, stale or interrupted.
    """
    if gap := config.find_history_gap(history, start):
        if not allow_gaps:
            raise InputError(f"{gap} Complete `history` or, if it is complete, set `allow_gaps=True`.")
        logger.warning(gap)


def _warn_of_stale_labels(config: FeatureConfig, history: pl.DataFrame, events: pl.DataFrame) -> None:
    """Warn if `events` extend so far beyond the last label that their label features are incomplete."""
    last_label_time = max(
        np.max(frame["time"].filter(frame["fraud"].is_not_null()).to_numpy(), initial=-np.inf)
        for frame in (history, events)
    )
    end = last_label_time + parse_duration(config.label_delay or 0) + config.label_gap_tolerance
    if np.isfinite(end) and (row_count := int((events["time"] > end).sum())):
        logger.warning(
            f"The last labeled transaction is at {config.format_time(last_label_time)}, so the "
            f"label features of the {row_count:,} rows after {config.format_time(end)} are incomplete, and "
            "their scores are less reliable. Add the labels that have arrived to `history`."
        )


def _make_parser(schema: Schema, table: Table) -> CellParser:
    """Make a parser that reads ambiguous cells as training did."""
    return CellParser(table, schema.explicit_decimal, schema.explicit_date_order, schema)


def _share_roles(columns: Columns, settings: FeatureSettings) -> tuple[Columns, FeatureSettings]:
    """Copy each shared field that one of the two sets to the other; `columns` takes precedence."""
    defaults = Columns()
    shared = {}
    for name in _SHARED_FIELDS:
        value, default = getattr(columns, name), getattr(defaults, name)
        is_default = value is None if default is None else value == default
        shared[name] = getattr(settings, name) if is_default else value
    return replace(columns, **shared), replace(settings, **shared)


def _fit_windows(config: FeatureConfig, time_range: float) -> FeatureConfig:
    """Omit the default windows whose warm-up would take more than half of `time_range`."""
    if config.settings.windows != DEFAULT_WINDOWS or config.history_seconds <= time_range / 2:
        return config
    max_seconds = time_range / 2 - parse_duration(config.label_delay or 0)
    windows = [
        window for window in DEFAULT_WINDOWS if parse_duration(window) <= max_seconds
    ] or DEFAULT_WINDOWS[:1]
    logger.info(
        f"The table covers {time_range / SECONDS_PER_DAY:.0f} days, so the windows are "
        f"{format_values(windows)}. `windows` overrides this."
    )
    return replace(config, settings=replace(config.settings, windows=windows))


def _exclude_warm_up(config: FeatureConfig, time: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Remove from `mask` the rows whose windows begin before the training table."""
    end = config.start_time + config.history_seconds
    is_warm_up = mask & (time < end)
    if np.array_equal(is_warm_up, mask):
        raise InputError(
            f"Every row is before {config.format_time(end)}, so none has the history that the features need. "
            "Use more data, or shorten `windows` or `label_delay`."
        )
    if is_warm_up.any():
        logger.info(f"The {is_warm_up.sum():,} rows before {config.format_time(end)} serve only as history.")
    return mask & ~is_warm_up
