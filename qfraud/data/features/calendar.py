"""Features of an event's local time."""

from functools import lru_cache

import numpy as np

from qfraud.data.features.timeline import Timeline
from qfraud.data.parsing.dates import SECONDS_PER_DAY

HOUR_FEATURES = ("hour_sin", "hour_cos", "is_after_hours")
DAY_FEATURES = ("weekday_sin", "weekday_cos", "is_weekend", "is_month_end", "is_quarter_end")

_OPENING_HOUR, _CLOSING_HOUR = 7, 22
_MONTH_END_DAYS, _QUARTER_END_DAYS = 3, 7
_EPOCH_WEEKDAY = 3  # 1970-01-01 was a Thursday, and Monday is 0


def _encode_cyclic(fractions: np.ndarray) -> np.ndarray:
    """Encode fractions of a cycle as a row of sines and a row of cosines."""
    angle = 2 * np.pi * fractions
    return np.array([np.sin(angle), np.cos(angle)]).round(12).astype(np.float32)


_HOURS = np.arange(24 * 60) / 60
_FEATURES_BY_MINUTE = (
    *_encode_cyclic(_HOURS / 24),
    ((_HOURS < _OPENING_HOUR) | (_HOURS >= _CLOSING_HOUR)).astype(np.int8),
)
_ENCODING_BY_WEEKDAY = _encode_cyclic(np.arange(7) / 7)


def compute_hour_features(events: Timeline) -> list[np.ndarray]:
    """Compute the features of the time of day.

    Args:
        events: Events whose local time counts from any midnight.

    Returns:
        One array for each of `HOUR_FEATURES`.
    """
    minute = np.floor(events.get_current("local_time") / 60).astype(np.int64) % len(_HOURS)
    return [values.take(minute) for values in _FEATURES_BY_MINUTE]


def compute_day_features(events: Timeline) -> list[np.ndarray]:
    """Compute the features of the date.

    Args:
        events: Events whose local time counts from the Unix epoch.

    Returns:
        One array for each of `DAY_FEATURES`.
    """
    day = np.floor(events.get_current("local_time") / SECONDS_PER_DAY).astype(np.int64)
    first_day = int(day.min())
    day -= first_day
    return [values.take(day) for values in _tabulate_days(first_day, int(day.max()) + 1)]


@lru_cache(maxsize=4)
def _tabulate_days(first_day: int, day_count: int) -> list[np.ndarray]:
    """Compute `DAY_FEATURES` for consecutive days, which count from the Unix epoch."""
    days = np.arange(first_day, first_day + day_count)
    weekday = (days + _EPOCH_WEEKDAY) % 7
    month = days.astype("datetime64[D]").astype("datetime64[M]")
    remaining_days = (month + np.timedelta64(1, "M")).astype("datetime64[D]").astype(np.int64) - days
    flags = (
        weekday >= 5,
        remaining_days <= _MONTH_END_DAYS,
        (remaining_days <= _QUARTER_END_DAYS) & (month.astype(np.int64) % 3 == 2),
    )
    return [*_ENCODING_BY_WEEKDAY[:, weekday], *(flag.astype(np.int8) for flag in flags)]
