"""Conversion of pandas, Arrow and NumPy data to polars.

polars' own conversion from pandas needs pyarrow, which qfraud does not depend on, and it rejects object
columns of mixed types.
"""

import datetime
from collections.abc import Sequence
from numbers import Number
from typing import Any

import numpy as np
import polars as pl

from qfraud.errors import InputError

_TEMPORAL_TYPES = (datetime.date, datetime.time, datetime.timedelta)


def is_frame(table: object) -> bool:
    """Check whether `to_polars` takes an object.

    Args:
        table: Any object.

    Returns:
        Whether it is a pandas or polars frame, or a table with Arrow's stream interface.
    """
    return isinstance(table, pl.LazyFrame) or (
        hasattr(table, "columns") and hasattr(table, "__arrow_c_stream__")
    )


def get_column_names(frame: Any) -> list[Any]:
    """Get a frame's column names.

    Args:
        frame: An object for which `is_frame` holds.

    Returns:
        The names. Those of a pandas frame need not be strings or unique.
    """
    if isinstance(frame, pl.LazyFrame):
        return frame.collect_schema().names()
    return (
        frame.columns.tolist()
        if hasattr(frame, "iloc")
        else list(getattr(frame, "column_names", frame.columns))
    )


def to_polars(frame: Any, names: Sequence[str] | None = None) -> pl.DataFrame:
    """Convert a frame with `convert_column`.

    Timestamps with UTC offsets and no named time zone become ISO 8601 text, which keeps their local time.
    Python containers become lists of text, a nested type that is not learned from.

    Args:
        frame: An object for which `is_frame` holds.
        names: A unique name for each column. By default, the frame's own names as strings.

    Returns:
        The polars frame.
    """
    names = list(map(str, get_column_names(frame))) if names is None else names
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    columns = (_convert_unsupported_type(frame, index) for index in range(len(names)))
    return pl.DataFrame(
        [
            (convert_column(frame, index) if column is None else column).alias(name)
            for index, (name, column) in enumerate(zip(names, columns, strict=True))
        ]
    )


def convert_column(table: Any, index: int) -> pl.Series:
    """Convert one column to a series of numbers, booleans, strings or temporal values.

    Categorical columns, and object columns that hold any string, become strings. Every kind of missing
    value of a pandas or NumPy column becomes null.

    Args:
        table: A two-dimensional array, or a pandas, polars or Arrow table.
        index: The column's index.

    Returns:
        The series.
    """
    if isinstance(table, np.ndarray):
        return _convert_array(table[:, index])
    if hasattr(table, "iloc"):
        return _convert_pandas_series(table.iloc[:, index])
    is_polars = isinstance(table, pl.DataFrame)
    return _normalize_series(table.to_series(index) if is_polars else pl.Series(table.column(index)))


def is_missing(value: Any) -> bool:
    """Check for a missing value.

    Args:
        value: A scalar.

    Returns:
        Whether it is None, NaN or NaT (which differ from themselves), or pandas.NA (which compares as NA).
    """
    is_equal = value == value
    return value is None or not (is_equal is True or is_equal is np.True_)


def format_category(value: Any) -> str:
    """Format a value as a category, so that a code is the same whether it was read as 7 or as 7.0.

    Args:
        value: A scalar that is not missing.

    Returns:
        Its text.
    """
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _convert_unsupported_type(frame: Any, index: int) -> pl.Series | None:
    """Convert a pandas column of containers or of timestamps with fixed offsets; return None for others."""
    if not hasattr(frame, "iloc") or (series := frame.iloc[:, index]).dtype.kind not in "MO":
        return None
    first_value = next(
        (value for value in series[:100] if isinstance(value, np.ndarray) or not is_missing(value)), None
    )
    if isinstance(first_value, dict | list | set | tuple | np.ndarray):
        return pl.Series([[str(value)] for value in series], dtype=pl.List(pl.String))
    zone = getattr(first_value, "tzinfo", None)
    if not isinstance(zone, datetime.timezone) or (zone == datetime.UTC and series.dtype.kind == "M"):
        return None
    return pl.Series([None if is_missing(value) else str(value) for value in series], dtype=pl.String)


def _normalize_series(series: pl.Series) -> pl.Series:
    series = series.alias("")  # polars would take a name such as ^x$ for a pattern
    if series.dtype == pl.Object:
        return _convert_objects(series.to_list())
    return series.cast(pl.String) if series.dtype in (pl.Categorical, pl.Enum) else series


def _convert_pandas_series(series: Any) -> pl.Series:
    if isinstance(series.dtype, np.dtype):
        if series.dtype.kind != "O":
            return _convert_array(series.to_numpy())
    elif getattr(series.dtype, "storage", None) == "pyarrow":
        return _normalize_series(pl.Series(series.array.__arrow_array__()))
    elif series.dtype.kind == "M":  # time zone aware
        instants = _convert_array(series.dt.tz_convert("UTC").dt.tz_localize(None).to_numpy())
        zone = getattr(series.dt.tz, "key", "UTC")
        return instants.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    try:
        codes, distinct_values = series.factorize()
    except TypeError as error:
        raise InputError(f"Column {series.name!r} must hold numbers, text or dates: {error}.") from error
    values = distinct_values.tolist()
    if series.dtype.name in ("category", "str", "string"):
        converted = pl.Series([*map(format_category, values), None], dtype=pl.String)
    else:
        converted = _convert_objects([*values, None])
    return converted.gather(codes % len(converted))  # a missing value has the code -1


def _convert_array(values: np.ndarray) -> pl.Series:
    if values.dtype.kind == "c":
        raise InputError("Complex data not supported; a column must hold real numbers, text or dates.")
    if values.dtype.kind in "biuf":
        return pl.Series(values.astype(values.dtype.newbyteorder("="), copy=False), nan_to_null=True)
    if values.dtype.kind in "mM":
        # polars has only these three units. Milliseconds cover every coarser one without overflow.
        unit = np.datetime_data(values.dtype)[0]
        return pl.Series(values if unit in ("us", "ns") else values.astype(f"{values.dtype.kind}8[ms]"))
    return _convert_objects(values.tolist())


def _convert_objects(objects: list[Any]) -> pl.Series:
    values = [None if is_missing(value) else value for value in objects]
    types = set(map(type, values)) - {type(None)}
    if types <= {bool, np.bool_}:
        return pl.Series([value if value is None else bool(value) for value in values], dtype=pl.Boolean)
    if all(issubclass(value_type, int | np.integer) for value_type in types):
        return pl.Series([value if value is None else int(value) for value in values], strict=False)
    if all(issubclass(value_type, Number | np.bool_) for value_type in types):
        return pl.Series(np.array(values, dtype=np.float64), nan_to_null=True)
    if all(issubclass(value_type, _TEMPORAL_TYPES) for value_type in types):
        return pl.Series(values, strict=False)
    if any(issubclass(value_type, dict | list | set | tuple) for value_type in types):
        raise TypeError(
            f"Each argument must be a string or a number; got {sorted(t.__name__ for t in types)}."
        )
    return pl.Series(
        [value if value is None else format_category(value) for value in values], dtype=pl.String
    )
