"""The definition of every feature: its name, the events that it depends on, and its computation.

Batch and online scoring both evaluate these definitions.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from qfraud.data.features import calendar, kernels
from qfraud.data.features.settings import FeatureSettings
from qfraud.data.features.timeline import Timeline, get_key_field
from qfraud.data.parsing.dates import parse_duration

type Results = np.ndarray | Sequence[np.ndarray]

_EARTH_RADIUS_KM = 6_371.0
_AMOUNT_STATISTICS = ("count", "mean", "std", "ratio", "zscore")


@dataclass(frozen=True)
class FeatureGroup:
    """Features that one computation yields.

    Attributes:
        names: The name of each result of `compute`, in order; None for a result that is not a feature.
        compute: Maps a timeline to one array per result, with one value per event that needs features.
        key: The field whose earlier events with the same id the features depend on, if any.
        global_names: The features that also depend on events of other ids or before the windows. A model
            does not build these, since a finite history cannot reproduce them.
    """

    names: tuple[str | None, ...]
    compute: Callable[[Timeline], Results]
    key: str | None = None
    global_names: tuple[str, ...] = ()


def define_features(
    settings: FeatureSettings, *, has_dates: bool, has_hours: bool, has_labels: bool
) -> list[FeatureGroup]:
    """Define the features that a table's columns allow.

    Args:
        settings: Settings whose columns are resolved.
        has_dates: Whether times are dates rather than elapsed seconds.
        has_hours: Whether times have a time of day.
        has_labels: Whether the events have labels.

    Returns:
        The feature groups, in output order.
    """
    groups = [*_define_row_features(settings, has_dates, has_hours), *_define_graph_features(settings)]
    for entity in settings.key_columns:
        groups += _define_activity_features(settings, entity)
        if has_labels:
            groups += _define_label_features(settings, entity)
    return groups


def _define_row_features(
    settings: FeatureSettings, has_dates: bool, has_hours: bool
) -> Iterator[FeatureGroup]:
    """Yield the features of a row's amount, currency, payment type and time."""
    if settings.amount is not None:
        yield FeatureGroup(("log_amount",), _compute_log_amount)
    if settings.home_currency is not None:
        yield FeatureGroup(("is_foreign",), partial(_copy_field, "is_foreign"))
    elif settings.currency is not None:
        yield FeatureGroup(("is_foreign",), _flag_non_modal_currency, global_names=("is_foreign",))
    if settings.payment_type is not None:
        yield FeatureGroup(("is_wire",), partial(_copy_field, "is_wire"))
    if has_hours:
        # Elapsed seconds count from an unknown hour, so they have no `is_after_hours`.
        names = calendar.HOUR_FEATURES if has_dates else calendar.HOUR_FEATURES[:2]
        yield FeatureGroup(names, calendar.compute_hour_features)
    if has_dates:
        yield FeatureGroup(calendar.DAY_FEATURES, calendar.compute_day_features)


def _define_graph_features(settings: FeatureSettings) -> Iterator[FeatureGroup]:
    """Yield the features of the first entity's counterparties and locations."""
    if not settings.entities:
        return
    entity, window = settings.entities[0], settings.longest_window
    key, seconds = get_key_field(entity), parse_duration(window)
    if (party := settings.counterparty) is not None and party != entity:
        names = (
            f"{entity}_counterparties_{window}",
            f"{entity}_diversity_{window}",
            f"{party}_share_{window}",
        )
        global_names = (f"{party}_centrality_{window}", f"{party}_is_new")
        compute = partial(_aggregate_edges, key, get_key_field(party), seconds)
        yield FeatureGroup(names + global_names, compute, key, global_names)
    if settings.location is not None:
        share, is_new = f"{settings.location}_share_{window}", f"{settings.location}_is_new"
        compute = partial(_aggregate_edges, key, "location", seconds)
        yield FeatureGroup((None, None, share, None, is_new), compute, key, (is_new,))
    if settings.latitude is not None:
        yield FeatureGroup((f"{entity}_km_from_usual",), partial(_compute_distance, key, seconds), key)


def _define_activity_features(settings: FeatureSettings, entity: str) -> Iterator[FeatureGroup]:
    """Yield the features of an entity's earlier rows and amounts."""
    key, longest = get_key_field(entity), settings.longest_window
    for window in settings.windows:
        statistic_count = 1 if settings.amount is None else 5 if window == longest else 4
        names = tuple(f"{entity}_{statistic}_{window}" for statistic in _AMOUNT_STATISTICS[:statistic_count])
        yield FeatureGroup(names, partial(_aggregate_amounts, key, None, parse_duration(window), 0.0), key)
    name = f"{entity}_hours_since_last"
    yield FeatureGroup((name,), partial(_compute_recency, key, np.inf), key, (name,))
    yield FeatureGroup((f"{name}_{longest}",), partial(_compute_recency, key, parse_duration(longest)), key)


def _define_label_features(settings: FeatureSettings, entity: str) -> Iterator[FeatureGroup]:
    """Yield the features of an entity's rows whose labels have arrived."""
    key, longest = get_key_field(entity), settings.longest_window
    seconds, delay = parse_duration(longest), parse_duration(settings.label_delay)
    for window in settings.windows:
        compute = partial(_compute_fraud_rate, key, parse_duration(window), delay)
        yield FeatureGroup((f"{entity}_fraud_rate_{window}",), compute, key)
    names = (f"{entity}_fraud_streak", f"{entity}_fraud_streak_days")
    yield FeatureGroup(names, partial(_compute_fraud_streak, key, np.inf, delay), key, names)
    windowed_names = tuple(f"{name}_{longest}" for name in names)
    yield FeatureGroup(windowed_names, partial(_compute_fraud_streak, key, seconds, delay), key)
    if settings.amount is not None:
        mean, ratio, zscore = (
            f"{entity}_legitimate_{name}_{longest}" for name in ("mean", "ratio", "zscore")
        )
        yield FeatureGroup(
            (None, mean, None, ratio, zscore), partial(_aggregate_amounts, key, 0, seconds, delay), key
        )
        fraud_amount = f"{entity}_fraud_amount_{longest}"
        yield FeatureGroup((None, fraud_amount), partial(_aggregate_amounts, key, 1, seconds, delay), key)


def _copy_field(field: str, events: Timeline) -> Results:
    """Use an event field as a feature."""
    return [events.get_current(field).astype(np.float32)]


def _compute_log_amount(events: Timeline) -> Results:
    """Compute the signed logarithm of the amount."""
    amount = events.get_current("amount").astype(np.float32)
    return [np.copysign(np.log1p(np.abs(amount)), amount)]


def _flag_non_modal_currency(events: Timeline) -> Results:
    """Flag currencies other than the most frequent one so far."""
    return kernels.flag_non_modal_values(events.fields["time"], events.fields["currency"], events.first_row)


def _aggregate_amounts(key: str, label: int | None, window: float, delay: float, events: Timeline) -> Results:
    """Aggregate the amounts of the events with this label, or of all events if `label` is None."""
    fields = events.fields
    values = amount = fields["amount"]
    if label is not None:
        values = np.where(_get_timely_labels(events, delay) == label, amount, np.nan)
    return kernels.aggregate_amounts(
        fields["time"], fields[key], values, amount, window, delay, events.first_row
    )


def _compute_recency(key: str, window: float, events: Timeline) -> Results:
    """Compute the hours since the previous event."""
    return kernels.compute_hours_since_last(
        events.fields["time"], events.fields[key], window, events.first_row
    )


def _compute_fraud_rate(key: str, window: float, delay: float, events: Timeline) -> Results:
    """Compute the fraud rate, in which a fraud counts as legitimate until its label arrives."""
    fields = events.fields
    effective_time = fields["time"]
    if "label_time" in fields:
        effective_time = np.fmax(effective_time, fields["label_time"] - delay)
    order = effective_time.argsort(kind="stable").astype(np.int32)
    return kernels.compute_fraud_rates(
        fields["time"], fields[key], fields["fraud"], effective_time, order, window, delay, events.first_row
    )


def _compute_fraud_streak(key: str, window: float, delay: float, events: Timeline) -> Results:
    """Compute the length and the age of the current run of frauds."""
    fields, labels = events.fields, _get_timely_labels(events, delay)
    return kernels.compute_fraud_streaks(fields["time"], fields[key], labels, window, delay, events.first_row)


def _get_timely_labels(events: Timeline, delay: float) -> np.ndarray:
    """Get the labels as they were known `delay` after each event."""
    fields = events.fields
    if "label_time" not in fields:
        return fields["fraud"]
    return np.where(fields["label_time"] - delay > fields["time"], 0.0, fields["fraud"])


def _aggregate_edges(key: str, target: str, window: float, events: Timeline) -> Results:
    """Aggregate the graph from the ids of `key` to the values of the field `target`."""
    sources, targets = events.fields[key], events.fields[target]
    edges = kernels.number_edges(sources, targets)
    return kernels.aggregate_edges(events.fields["time"], sources, targets, edges, window, events.first_row)


def _compute_distance(key: str, window: float, events: Timeline) -> Results:
    """Measure the distance from the mean of unit vectors, which is valid at the date line and the poles."""
    time, codes = events.fields["time"], events.fields[key]
    latitude, longitude = np.radians(events.fields["latitude"]), np.radians(events.fields["longitude"])
    radius = np.cos(latitude)
    positions = np.array([radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)])
    positions[:, np.isnan(longitude)] = np.nan
    means = np.array(
        [
            kernels.aggregate_amounts(time, codes, axis, axis, window, 0.0, events.first_row)[1]
            for axis in positions
        ]
    )
    current = positions[:, events.first_row :]
    angle = np.arctan2(
        np.linalg.norm(np.cross(current, means, axis=0), axis=0), (current * means).sum(axis=0)
    )
    return [(_EARTH_RADIUS_KM * angle).round(2).astype(np.float32)]
