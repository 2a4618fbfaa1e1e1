"""Computation of features for many events at once."""

import numpy as np
import polars as pl

from qfraud.data.features.config import FeatureConfig
from qfraud.data.features.timeline import Timeline, is_categorical_field
from qfraud.data.parsing.text import encode_entities, normalize_values, to_text
from qfraud.parallel import map_in_threads

_LABEL_FIELDS = ("fraud", "label_time")


def compute_features(
    config: FeatureConfig,
    events: pl.DataFrame,
    history: pl.DataFrame | None = None,
    mask: np.ndarray | None = None,
) -> pl.DataFrame:
    """Compute each event's features from the event and strictly earlier ones.

    A transaction that occurs more than once, in `history` or in `events`, counts once.

    Args:
        config: The features to compute.
        events: Parsed events, in any order.
        history: More events, which need no features.
        mask: Which of `events` need features; all by default.

    Returns:
        One row per selected event, in order, with NaN where a feature is undefined.
    """
    combined, indices = _merge_events(events.clear() if history is None else history, events)
    if mask is not None:
        indices = indices[mask]
    if not combined["time"].is_sorted():
        order = np.argsort(combined["time"].to_numpy(), kind="stable")
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order))
        combined, indices = combined[order], ranks[indices]
    timeline = Timeline({column.name: column.to_numpy() for column in combined}, int(indices.min()))
    results = map_in_threads(lambda group: group.compute(timeline), config.groups)
    features = pl.DataFrame(
        {
            name: values
            for group, arrays in zip(config.groups, results, strict=True)
            for name, values in zip(group.names, arrays, strict=False)
            if name is not None
        }
    )
    indices -= timeline.first_row
    return features if np.array_equal(indices, np.arange(len(features))) else features[indices]


def drop_repeats(events: pl.DataFrame) -> pl.DataFrame:
    """Keep the first occurrence of each transaction, with any label that a repeat carries.

    Args:
        events: Parsed events.

    Returns:
        The distinct events, in order.
    """
    merged, indices = _merge_events(events.clear(), events)
    first_indices = np.unique(indices, return_index=True)[1]
    return events[first_indices].with_columns(merged[name] for name in _LABEL_FIELDS if name in merged)


def _merge_events(history: pl.DataFrame, events: pl.DataFrame) -> tuple[pl.DataFrame, np.ndarray]:
    """Concatenate events without repeats, with ids as codes; also return the index of each of `events`."""

    def concatenate_field(field: str) -> pl.Series:
        column = _concatenate_columns(history[field], events[field])
        return (
            encode_entities(column).fill_null(-1).cast(pl.Int32).alias(field)
            if is_categorical_field(field)
            else column
        )

    combined = pl.DataFrame(
        map_in_threads(concatenate_field, [name for name in events.columns if name in history])
    )
    ids = (
        combined.drop_in_place("id")
        if "id" in combined
        else pl.repeat(None, len(combined), dtype=pl.Int8, eager=True)
    )
    has_overlap = (history["time"] >= events["time"].min()).any()
    if not has_overlap and ids.drop_nulls().n_unique() == ids.count():
        return combined, np.arange(len(history), len(combined))

    ids = ids if ids.dtype.is_integer() else normalize_values(ids, is_id=True)
    first_indices = _find_first_occurrences(combined, ids, len(history))
    is_first = first_indices == np.arange(len(combined))
    # A repeat may carry a label that its first occurrence lacks.
    labels = [
        pl.col(name).fill_nan(None).max().over(pl.Series(first_indices))
        for name in _LABEL_FIELDS
        if name in combined
    ]
    return combined.with_columns(labels).filter(is_first), (np.cumsum(is_first) - 1)[
        first_indices[len(history) :]
    ]


def _concatenate_columns(history: pl.Series, new: pl.Series) -> pl.Series:
    """Concatenate one field of two tables, which may hold the same ids as integers and as text."""
    if history.dtype.is_integer() and new.dtype == pl.String:  # converting the short column is much faster
        integers = new.cast(history.dtype, strict=False)
        new = integers if integers.cast(pl.String).equals(new) else new
    return pl.concat(
        [history, new] if history.dtype == new.dtype else [to_text(history), to_text(new)], rechunk=True
    )


def _find_first_occurrences(events: pl.DataFrame, ids: pl.Series, history_count: int) -> np.ndarray:
    """Find the index of the first event that is the same transaction as each event.

    Transactions are the same if their ids and fields are. Without ids, equal rows within one table are
    separate transactions, so the n-th equal new row matches the n-th equal row of the history.
    """
    identity = events.drop("local_time", *_LABEL_FIELDS, strict=False).with_columns(id=ids)
    names, index = identity.columns, pl.col("index")
    occurrence = pl.when(pl.col("id").is_null()).then(index.cum_count().over(*names, index < history_count))
    numbered = identity.with_row_index().with_columns(occurrence=occurrence)
    return numbered.select(index.min().over(*names, "occurrence")).to_series().to_numpy()
