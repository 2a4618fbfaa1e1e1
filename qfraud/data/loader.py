"""Loading of a training table: role inference, parsing and the leak check."""

from collections.abc import Collection
from dataclasses import fields, replace
from typing import Any

import numpy as np
import polars as pl

from qfraud.data import roles
from qfraud.data.columns import Columns, format_values
from qfraud.data.dataset import Dataset, Schema, drop_unlabeled_rows
from qfraud.data.entities import encode_groups, infer_entity_column
from qfraud.data.inference import EXPLICIT_REASONS, infer_schema, learn_conventions
from qfraud.data.io.cell_parser import CellParser, find_unparsed_index
from qfraud.data.io.table import Table, concatenate_blocks, restore_names
from qfraud.data.labels import LabelFile, infer_label_column, read_labels, require_label_column
from qfraud.data.leaks import exclude_leaks
from qfraud.data.parsing.dates import select_period, to_seconds
from qfraud.data.parsing.text import to_text
from qfraud.data.reader import SchemaReader
from qfraud.data.sources import open_table
from qfraud.errors import InputError
from qfraud.utils.progress import logger

_PARSE_ERROR_HINT = ", or list the column in `categories` or `drop`"
_MAX_LISTED_COLUMN_COUNT = 12


def load_dataset(
    source: Any = None,
    columns: Columns | None = None,
    require_label: bool = True,
    *,
    sampling_probability: np.ndarray | None = None,
) -> Dataset:
    """Load a table and infer the roles of its columns.

    Ids, absolute dates and suspected leaks are excluded from the features; `schema.unused` has the reasons.

    Args:
        source: CSV, TSV, gzip, Parquet or xlsx file, a directory of them, a data frame, or None for the
            bundled sample.
        columns: Explicit roles and parsing options.
        require_label: Require both classes and exclude unlabeled rows.
        sampling_probability: If `source` is a sample, each row's probability of inclusion. The sample
            weights are divided by it.

    Returns:
        The parsed rows and their schema.

    Raises:
        InputError: The table is malformed or ambiguous, or a column determines the label.
    """
    table, columns = open_table(source), columns or Columns()
    dataset = read_dataset(table, columns, require_label)
    _log_inferred_roles(dataset.schema, columns)
    if sampling_probability is not None:
        dataset = replace(dataset, weight=dataset.weight / sampling_probability[dataset.source_indices])
    if require_label:
        dataset = drop_unlabeled_rows(dataset, table.name)
        _check_both_classes(dataset, table.name)
    if dataset.is_fraud is None:
        return dataset
    return exclude_leaks(dataset, [name.strip() for name in roles.resolve_column_names(table, columns).keep])


def read_dataset(source: Any, columns: Columns, require_label: bool = False) -> Dataset:
    """Load every row of the selected period, labeled or not, without the leak check.

    Args:
        source: Any source that `load_dataset` accepts.
        columns: Explicit roles and parsing options.
        require_label: Require a label column.

    Returns:
        The parsed rows and their schema.

    Raises:
        InputError: The table is malformed or ambiguous.
    """
    table = open_table(source)
    columns, label_file = _resolve_label(table, roles.resolve_column_names(table, columns), require_label)
    parser = CellParser(table, columns.decimal, columns.date_order)
    verbatim_names = {columns.label, columns.group, *columns.ids, *columns.categories}
    frame = _read_all_rows(
        parser,
        [name for name in table.names if name not in verbatim_names and not roles.is_named_as_id(name)],
    )
    if label_file is not None:
        frame = frame.with_columns(label_file.join_labels(frame))
    schema = infer_schema(parser, frame, columns)
    _check_has_features(schema, table.name)
    reader = SchemaReader(schema, parser, {name: name for name in frame.columns})
    frame, source_fields = _filter_period(parser, frame, schema, columns)
    dataset = replace(
        schema.build_dataset(reader, reader.parse_block(frame, _PARSE_ERROR_HINT)), **source_fields
    )
    dataset = _exclude_monotonic_features(dataset, columns.keep)
    _check_has_features(schema, table.name)
    learn_conventions(parser, dataset)
    return _restore_names(_infer_groups(dataset))


def _resolve_label(table: Table, columns: Columns, require_label: bool) -> tuple[Columns, LabelFile | None]:
    """Set the label column and, with a label file, the id columns that join it."""
    if columns.labels is not None:
        label_file = LabelFile(columns.labels, table, columns.label, columns.ids)
        ids = tuple(dict.fromkeys([*columns.ids, *label_file.on]))
        return replace(columns, label=label_file.label or "label", ids=ids), label_file
    label = require_label_column(table, columns.label) if require_label else columns.label
    return replace(columns, label=label or infer_label_column(table)), None


def _read_all_rows(parser: CellParser, candidate_names: list[str]) -> pl.DataFrame:
    """Read all rows, parsing plain numbers per block because their text needs several times the memory."""
    table, blocks = parser.table, []
    numeric_names = [] if table.has_types else roles.find_plain_number_columns(table.head, candidate_names)
    decimal_by_text_column = {}
    for block in table.iter_blocks(table.names, parser.select_float_columns(numeric_names)):
        dtypes, parsed_columns = block.schema, []
        for name in (name for name in numeric_names if dtypes[name] == pl.String):
            parsed = parser.try_parse_numbers(block, name)
            if find_unparsed_index(block[name], parsed) is None:
                parsed_columns.append(parsed)
            else:
                decimal_by_text_column[name] = parser.infer_decimal(block, name)
        blocks.append(block.with_columns(parsed_columns) if parsed_columns else block)
    for name, decimal in decimal_by_text_column.items():
        blocks = [block.with_columns(_format_numbers(block[name], decimal)) for block in blocks]
    return concatenate_blocks(blocks)


def _format_numbers(column: pl.Series, decimal: str) -> pl.Series:
    if column.dtype == pl.String or decimal == "point":
        return to_text(column)
    return to_text(column).str.replace(".", ",", literal=True)


def _filter_period(
    parser: CellParser, frame: pl.DataFrame, schema: Schema, columns: Columns
) -> tuple[pl.DataFrame, dict[str, Any]]:
    """Return the rows of the selected period and the `Dataset` fields that describe the entire table."""
    if columns.start is None and columns.end is None:
        return frame, {}
    if schema.time is None:
        raise InputError("`start` and `end` require a time column. Set `time`.")
    times = (
        parser.parse_times(frame, schema.time)
        if schema.has_dates
        else [parser.parse_numbers(frame, schema.time)] * 2
    )
    time, local_time = (to_seconds(column).to_numpy() for column in times)
    is_in_period = select_period(
        time, columns.start, columns.end, has_dates=schema.has_dates, local_time=local_time
    )
    source_fields = {"source_row_count": len(frame), "source_indices": np.flatnonzero(is_in_period)}
    if schema.label is not None:
        labels = read_labels(parser, frame, schema.label, schema.positive, schema.negative)
        source_fields["source_fraud_count"] = labels.sum()
    return frame.filter(is_in_period), source_fields


def _exclude_monotonic_features(dataset: Dataset, keep: Collection[str]) -> Dataset:
    if dataset.time is None:
        return dataset
    names = roles.find_monotonic_columns(dataset.features, dataset.time)
    exempt_names = {*keep, dataset.schema.amount}
    return dataset.exclude_features(
        {name: "it never decreases with time" for name in names if name not in exempt_names}
    )


def _infer_groups(dataset: Dataset) -> Dataset:
    """Group the rows by a repeated entity id, if there is no group column and no time orders them."""
    schema = dataset.schema
    if dataset.is_fraud is None or dataset.group is not None or _is_ordered_by_time(dataset):
        return dataset
    is_distinct = dataset.is_labeled & (dataset.duplicate_of == np.arange(len(dataset)))
    if (column := infer_entity_column(dataset.ids, dataset.features, dataset.is_fraud, is_distinct)) is None:
        return dataset
    schema.group, schema.is_group_inferred = column.name, True
    return replace(dataset, group=encode_groups(column))


def _is_ordered_by_time(dataset: Dataset) -> bool:
    """Test whether most rows have a time, and the times are not all equal."""
    time = dataset.time
    return time is not None and bool(np.isnan(time).mean() < 0.5 and np.nanmin(time) < np.nanmax(time))


def _restore_names(dataset: Dataset) -> Dataset:
    """Replace the names that the table escaped by those of the source."""
    schema = dataset.schema
    if not (source_names := {name: name.strip() for name in schema.names if name != name.strip()}):
        return dataset

    def rename(value: Any) -> Any:
        if isinstance(value, dict):
            return {rename(key): rename(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(rename, value))
        return source_names.get(value, value) if isinstance(value, str) else value

    schema = replace(schema, **{field.name: rename(getattr(schema, field.name)) for field in fields(schema)})
    return replace(dataset, features=restore_names(dataset.features), schema=schema)


def _log_inferred_roles(schema: Schema, columns: Columns) -> None:
    if schema.label is not None and columns.label is None:
        logger.info(f"The label is column {schema.label!r}, and {schema.positive!r} is fraud.")
    inferred = [
        f"{name!r} ({reason})" for name, reason in schema.unused.items() if reason not in EXPLICIT_REASONS
    ]
    if inferred:
        unlisted_count = len(inferred) - _MAX_LISTED_COLUMN_COUNT
        listing = ", ".join(inferred[:_MAX_LISTED_COLUMN_COUNT]) + f" and {unlisted_count:,} more" * (
            unlisted_count > 0
        )
        logger.info(f"Excluded from the features: {listing}. `keep` overrides this.")


def _check_has_features(schema: Schema, source: str) -> None:
    if not schema.features:
        raise InputError(f"{source} has no usable feature: {format_values(schema.unused.items())}.")


def _check_both_classes(dataset: Dataset, source: str) -> None:
    fraud_count, schema = int(dataset.is_fraud.sum()), dataset.schema
    if fraud_count in (0, len(dataset)):
        hint = " If unlabeled rows are legitimate, set `unlabelled='legitimate'`."
        raise InputError(
            f"{source} has one class only in column {schema.label!r}: all {len(dataset):,} labeled rows are "
            f"{schema.positive if fraud_count else schema.negative!r}. Training requires both frauds and "
            f"legitimate rows.{hint if len(dataset) < dataset.source_row_count else ''}"
        )
