"""Grouping of times, in seconds, into hours, days, weeks or months."""

import numpy as np

from qfraud.evaluation.metrics import SECONDS_PER_DAY

PERIOD_SECONDS = {
    "hour": SECONDS_PER_DAY / 24,
    "day": SECONDS_PER_DAY,
    "week": 7 * SECONDS_PER_DAY,
    "month": 30 * SECONDS_PER_DAY,
}
_MAX_PERIOD_COUNT = 31
_FIRST_MONDAY = 4 * SECONDS_PER_DAY  # 1970-01-05


def choose_period(time: np.ndarray) -> str:
    """Choose the shortest period that divides a time range into at most 31 parts.

    Args:
        time: Times in seconds; non-finite values are ignored.

    Returns:
        A key of `PERIOD_SECONDS`; "month" if even that gives more parts.
    """
    finite = time[np.isfinite(time)]
    time_range = np.ptp(finite) if len(finite) else 0
    return next(
        (name for name, seconds in PERIOD_SECONDS.items() if time_range < _MAX_PERIOD_COUNT * seconds),
        "month",
    )


def floor_to_period(time: np.ndarray, period: str, has_dates: bool) -> np.ndarray:
    """Round times down to the start of their period.

    Args:
        time: Times in seconds.
        period: A key of `PERIOD_SECONDS`.
        has_dates: Whether times count from the Unix epoch. If so, weeks start on Monday and months
            follow the calendar.

    Returns:
        The start of each time's period, in seconds.
    """
    origin = _FIRST_MONDAY if has_dates and period == "week" else 0
    starts = time - (time - origin) % PERIOD_SECONDS[period]
    if has_dates and period == "month":
        is_finite = np.isfinite(time)
        starts[is_finite] = _to_datetime(time[is_finite], "M").astype("datetime64[s]").astype(float)
    return starts


def format_period(start: float, period: str, has_dates: bool) -> str:
    """Format a period for output.

    Args:
        start: The period's start, in seconds.
        period: A key of `PERIOD_SECONDS`.
        has_dates: Whether times count from the Unix epoch.

    Returns:
        An ISO date, or a one-based number such as "day 1" if times are not dates.
    """
    if not has_dates:
        return f"{period} {start // PERIOD_SECONDS[period] + 1:.0f}"
    unit = {"hour": "m", "month": "M"}.get(period, "D")
    return str(_to_datetime(np.array(start), unit)).replace("T", " ")


def _to_datetime(time: np.ndarray, unit: str) -> np.ndarray:
    """Convert seconds since the epoch to `datetime64` of the given unit."""
    return time.astype("datetime64[s]").astype(f"datetime64[{unit}]")
