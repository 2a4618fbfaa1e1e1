"""Inference of a schema from a training table and the explicit column roles."""

import numpy as np
import polars as pl

from qfraud.data import roles
from qfraud.data.columns import Columns, format_values, normalize_name
from qfraud.data.dataset import Dataset, Schema
from qfraud.data.io.cell_parser import CellParser
from qfraud.data.io.table import count_matches, select_columns
from qfraud.data.labels import learn_labels
from qfraud.data.parsing.conventions import is_rounded
from qfraud.data.parsing.kinds import LOW_CARDINALITY, detect_unsupported_format, has_digit_codes, infer_kinds
from qfraud.data.parsing.text import learn_categories
from qfraud.errors import InputError

#: The reasons in `Schema.unused` that restate an explicit role.
EXPLICIT_REASONS = _LABEL, _WEIGHT, _GROUP, _ID, _DROPPED, _TIME = (
    "the label",
    "the weight",
    "the group",
    "an id",
    "dropped",
    "the time",
)
_UNUSABLE_KINDS = {"empty": "it is empty", "other": "it contains neither numbers nor text"}
_PROFILE_ROW_COUNT = 1_000


def infer_schema(parser: CellParser, frame: pl.DataFrame, columns: Columns) -> Schema:
    """Assign a role and a kind to each column.

    Args:
        parser: Parser of the training table.
        frame: Its rows; only plain numbers are parsed.
        columns: Explicit roles, with names resolved against the table.

    Returns:
        The schema, without the conventions that `learn_conventions` adds.

    Raises:
        InputError: The labels are invalid, or a column has numbers or dates in an unsupported format.
    """
    names, kept = parser.table.names, {*columns.keep, *columns.categories}
    weight = columns.weight or next(
        (
            name
            for name in names
            if normalize_name(name) == "sampleweight" and name not in {*kept, *columns.drop}
        ),
        None,
    )
    reasons = dict.fromkeys(columns.drop, _DROPPED) | dict.fromkeys(columns.ids, _ID)
    single_roles = ((columns.group, _GROUP), (weight, _WEIGHT), (columns.label, _LABEL))
    reasons |= {name: reason for name, reason in single_roles if name}
    unused = {name: reason for name, reason in reasons.items() if name not in kept}
    provenance_names = roles.find_provenance_columns(
        frame, [name for name in names if name not in reasons and name not in kept and name != columns.time]
    )
    unused |= dict.fromkeys(provenance_names, "it describes the export")
    kinds = _infer_kinds(
        parser, frame, [name for name in names if name not in unused or name == columns.time], columns
    )
    time_candidates = {name: kind for name, kind in kinds.items() if name not in kept}
    time = columns.time or roles.infer_time_column(time_candidates, frame)
    time = time or roles.find_month_column(time_candidates, frame)
    if time is None:
        # The `import_date` of a customs declaration, unlike that of a few exports, has many values.
        varying_names = [name for name in provenance_names if frame[name].n_unique() > LOW_CARDINALITY]
        provenance_kinds = infer_kinds(frame, varying_names)
        if time := roles.infer_time_column(provenance_kinds, frame):
            kinds[time] = provenance_kinds[time]
            del unused[time]
    amount = columns.amount or roles.infer_amount_column(kinds)
    ids = {*columns.ids}
    for name, kind in kinds.items():
        if kind in _UNUSABLE_KINDS:
            unused[name] = _UNUSABLE_KINDS[kind]
        elif name == time and name not in kept:
            unused.setdefault(name, _TIME if columns.time else "it orders the rows")
        elif name not in kept and name != amount and (reason := roles.get_id_reason(frame[name], kind)):
            unused[name] = reason
            ids.add(name)
        elif roles.is_id_column(frame[name]):
            kinds[name] = "text"
    features = [name for name in kinds if name not in unused]
    parsed_kinds = {name: kinds[name] for name in features} | {
        name: "number" for name in (amount, weight) if name
    }
    if time is not None:
        is_elapsed_time = kinds[time] == "number" and not roles.encodes_dates(
            parser.parse_numbers(frame, time)
        )
        parsed_kinds[time] = "number" if is_elapsed_time else "date"
    schema = Schema(
        names=names,
        features=features,
        kinds=parsed_kinds,
        spellings={name: learn_categories(frame[name]) for name in features if parsed_kinds[name] == "text"},
        unused=unused,
        ids=[name for name in names if name in ids],
        label=columns.label,
        unlabelled=columns.unlabelled,
        amount=amount,
        time=time,
        weight=weight,
        group=columns.group,
        labels_source=columns.labels,
    )
    _replace_absolute_dates(
        schema, [name for name in features if parsed_kinds[name] == "date" and name not in kept]
    )
    if columns.label is not None:
        schema.positive, schema.negative = learn_labels(
            frame[columns.label], columns.positive, rest_is_legitimate=columns.unlabelled == "legitimate"
        )
    return schema


def learn_conventions(parser: CellParser, dataset: Dataset) -> None:
    """Record in a data set's schema how its table wrote numbers and dates, and their ranges.

    Args:
        parser: Parser that has read the table.
        dataset: The parsed rows.
    """
    schema, head, step = dataset.schema, parser.table.head, len(dataset) // _PROFILE_ROW_COUNT + 1
    schema.separator, schema.decimal, schema.date_order = (
        parser.table.separator,
        parser.decimal,
        parser.date_order,
    )
    numeric_names = [name for name in schema.features if schema.kinds[name] == "number" and name in head]
    sample = select_columns(dataset.features, numeric_names)
    samples = {column.name: abs(column.to_numpy()) for column in sample[np.arange(0, len(sample), step)]}
    if schema.time is not None and dataset.time is not None:
        samples[schema.time] = dataset.time[::step]
    for name, values in samples.items():
        if len(values := np.sort(values[np.isfinite(values)])):
            quantiles = values[len(values) * np.array([1, 50, 99]) // 100]
            # Rounded, so that a model file has no value of a training row.
            schema.quantiles[name] = [float(f"{quantile:.3g}") for quantile in quantiles]
            if is_rounded(values).all():
                schema.rounded_columns.append(name)
    string_names = [name for name in numeric_names if head[name].dtype == pl.String]
    (percent_counts,) = count_matches(select_columns(head, string_names), "%")
    schema.percent_columns = [name for name, count in zip(string_names, percent_counts, strict=True) if count]


def _infer_kinds(
    parser: CellParser, frame: pl.DataFrame, names: list[str], columns: Columns
) -> dict[str, str]:
    """Infer the kinds, including dates that are encoded as numbers."""
    kinds = infer_kinds(frame, names) | dict.fromkeys(columns.categories, "text")
    for name, kind in kinds.items():
        if name in (*columns.keep, *columns.categories, columns.amount):
            continue
        if (
            kind == "number"
            and roles.is_named_as_date(name)
            and roles.encodes_dates(parser.try_parse_numbers(frame, name))
        ):
            kinds[name] = "date"
        elif (
            kind == "number"
            and parser.table.has_types
            and not _get_expected_kind(name)
            and has_digit_codes(frame[name])
        ):
            kinds[name] = "text"
        elif (
            kind == "text"
            and (content := detect_unsupported_format(frame[name], _get_expected_kind(name)))
            and not roles.is_named_as_id(name)
        ):
            raise InputError(
                f"Column {name!r} of {parser.table.name} contains {content} in an unsupported format, "
                f"such as {format_values(frame[name].drop_nulls().head(1))}. Write its values plainly, or "
                "list the column in `categories` or `drop`."
            )
    return kinds


def _get_expected_kind(name: str) -> str | None:
    return (
        "date"
        if roles.is_named_as_time(name)
        else "number"
        if roles.infer_amount_column({name: "number"})
        else None
    )


def _replace_absolute_dates(schema: Schema, names: list[str]) -> None:
    """Replace date features, whose range later rows leave, by their distance to the event time."""
    for name in names:
        if not schema.has_dates:
            schema.exclude_feature(name, "it is an absolute date")
            continue
        feature = f"days_since_{name.strip()}"
        while feature in schema.names:
            feature += "_derived"
        schema.features[schema.features.index(name)] = feature
        schema.date_differences[feature], schema.kinds[feature] = name, "number"
        schema.unused[name] = f"it is an absolute date, replaced by {feature}"
