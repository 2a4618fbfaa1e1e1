"""Encoding of an array or a frame as the matrix that estimators work on."""

import importlib
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from sklearn.utils import check_array

from qfraud.errors import InputError
from qfraud.utils.frames import convert_column, format_category, get_column_names, is_frame
from qfraud.utils.stored import Stored

#: A two-dimensional array, a list of rows, or a pandas, polars or Arrow table.
type TableLike = Any

MAX_FEATURES = 10_000
MAX_CATEGORIES = 1_000_000


class Encoder(Stored):
    """Learns a table's columns, and encodes tables with those columns as a float64 matrix.

    Numbers are unchanged, infinities included. Dates and durations become seconds, and text its index
    in `categories`. Missing values and unseen text become NaN. The columns of frames are matched by name.

    Args:
        table: The training table.

    Attributes:
        names: The column names, or x0, x1, ... if the table's are not strings.
        has_names: Whether the table's column names are strings.
        column_labels: The text of the labels of a pandas frame whose labels are not strings; otherwise None.
        categories: For each column its text values, most frequent first, or None if it is numeric.

    Raises:
        InputError: If the table is empty or exceeds a limit, or a column has a nested type.
    """

    def __init__(self, table: TableLike) -> None:
        table = validate_table(table)
        column_count = table.shape[1]
        if column_count > MAX_FEATURES:
            raise InputError(
                f"The table has {column_count:,} feature columns; the limit is {MAX_FEATURES:,}."
            )
        labels = _get_labels(table)
        self.has_names = _has_string_labels(table)
        self.is_pandas = hasattr(table, "iloc")
        self.names = labels if labels and self.has_names else [f"x{index}" for index in range(column_count)]
        self.column_labels = None if self.has_names else labels
        self.categories: list[list[str] | None] = [None] * column_count
        if not _is_plain_numeric(table):
            for index, name in enumerate(self.names):
                if isinstance(column := _read_column(table, index, name), pl.Series):
                    self.categories[index] = _find_categories(column, name)

    @property
    def is_category(self) -> np.ndarray:
        """Whether each column holds category codes."""
        return np.array([values is not None for values in self.categories])

    def transform(self, table: TableLike, estimator_name: str = "the model") -> np.ndarray:
        """Encode a table.

        Args:
            table: A table with the training columns.
            estimator_name: The name to use in error messages.

        Returns:
            The matrix, in either memory order. It may share memory with `table`.

        Raises:
            InputError: If a column is missing, or holds text where training had numbers.
        """
        table = validate_table(table)
        indices = self.find_column_indices(table, estimator_name)
        if indices == range(table.shape[1]) and not self._enums and _is_plain_numeric(table):
            return np.asarray(table if isinstance(table, np.ndarray) else table.to_numpy(), np.float64)
        matrix = np.empty((table.shape[0], len(self.names)), order="F")
        for index, (name, table_index) in enumerate(zip(self.names, indices, strict=True)):
            if index in self._enums:
                matrix[:, index] = self._encode_categories(convert_column(table, table_index), index)
            else:
                matrix[:, index] = _parse_numbers(_read_column(table, table_index, name), name)
        return matrix

    def inverse_transform(self, matrix: np.ndarray) -> Any:
        """Decode rows.

        Args:
            matrix: Encoded rows.

        Returns:
            A frame of the library that training used, with categories as text.
        """
        columns = {
            name: values
            if categories is None
            else np.array([*categories, None])[np.nan_to_num(values, nan=-1).astype(np.intp)].tolist()
            for name, values, categories in zip(self.names, matrix.T, self.categories, strict=True)
        }
        return importlib.import_module("pandas" if self.is_pandas else "polars").DataFrame(columns)

    def format_value(self, column: int, value: float) -> str:
        """Format an encoded value for display.

        Args:
            column: The column's index.
            value: The encoded value.

        Returns:
            The category, the number, or "missing".
        """
        if np.isnan(value):
            return "missing"
        categories = self.categories[column]
        return f"{value:.6g}" if categories is None else categories[int(value)]

    def find_column_indices(self, table: TableLike, estimator_name: str) -> Sequence[int]:
        """Locate the training columns: by name if both tables are frames, and otherwise by position.

        Args:
            table: A result of `validate_table`.
            estimator_name: The name to use in error messages.

        Returns:
            The index in `table` of each training column.

        Raises:
            InputError: If a column is missing, or the number of columns differs.
        """
        expected, labels = self.names if self.has_names else self.column_labels, _get_labels(table)
        # The default labels 0, 1, ... are positions, unless both tables have labels of that type.
        is_positional = self.has_names != _has_string_labels(table) and _is_range(
            labels if self.has_names else expected
        )
        if expected and labels and labels != expected and not is_positional:
            index_by_label = {label: index for index, label in enumerate(labels)}
            if missing := [label for label in expected if label not in index_by_label]:
                raise InputError(
                    f"The table lacks columns that {estimator_name} was fitted on: {missing[:20]}."
                )
            return [index_by_label[label] for label in expected]
        if table.shape[1] != len(self.names):
            raise InputError(
                f"X has {table.shape[1]} features, but {estimator_name} "
                f"is expecting {len(self.names)} features as input."
            )
        return range(len(self.names))

    @cached_property
    def _enums(self) -> dict[int, pl.Enum]:
        return {index: pl.Enum(values) for index, values in enumerate(self.categories) if values is not None}

    def _encode_categories(self, column: pl.Series, index: int) -> np.ndarray:
        if column.dtype != pl.String:
            column = self._restore_text(column, index)
        return column.cast(self._enums[index], strict=False).to_physical().to_numpy()

    def _restore_text(self, column: pl.Series, index: int) -> pl.Series:
        """Map values that a reader parsed, such as 742 or True, to their categories, such as "00742"."""
        categories = self._enums[index].categories
        if column.dtype == pl.Boolean:
            parsed, column = categories.str.to_lowercase(), column.cast(pl.String)
        elif column.dtype.is_integer():
            parsed, column = (
                categories.str.replace(r"\.0*$", "").cast(pl.Int128, strict=False),
                column.cast(pl.Int128),
            )
        elif column.dtype.is_numeric():
            parsed, column = categories.cast(pl.Float64, strict=False), column.cast(pl.Float64)
        else:
            return pl.Series([value and format_category(value) for value in column], dtype=pl.String)
        is_unique = parsed.is_first_distinct() & parsed.is_not_null()
        is_ambiguous = column.is_in(parsed.filter(~is_unique).implode()).fill_null(False)
        if is_ambiguous.any():
            value = column.filter(is_ambiguous)[0]
            raise InputError(
                f"Column {self.names[index]!r} held text in training, and {value!r} matches each of "
                f"{categories.filter(parsed == value).to_list()}. Read the column as text."
            )
        return column.replace_strict(
            parsed.filter(is_unique), categories.filter(is_unique), default=None, return_dtype=pl.String
        )


def validate_table(table: TableLike) -> Any:
    """Validate an estimator's input.

    Args:
        table: The input.

    Returns:
        A frame unchanged, and anything else as a two-dimensional array.

    Raises:
        ValueError: If the table is empty or not two-dimensional.
    """
    if _is_numeric_array(table) and table.ndim == 2 and table.size:
        return table
    if is_frame(table):
        table = table.collect() if isinstance(table, pl.LazyFrame) else table
        if 0 in table.shape:
            raise InputError(f"The table is empty: {table.shape[0]} rows and {table.shape[1]} columns.")
        return table
    if isinstance(table, list | tuple) and np.asarray(table).dtype.kind == "U":
        table = np.asarray(table, dtype=object)  # numbers beside text stay numbers
    return check_array(table, dtype=None, ensure_all_finite=False)


def _is_numeric_array(table: Any) -> bool:
    return type(table) is np.ndarray and table.dtype.kind in "biuf"


def _is_plain_numeric(table: Any) -> bool:
    """Whether the table converts to a matrix in one call, without loss of precision."""
    if isinstance(table, pl.DataFrame):
        return set(table.dtypes) <= {pl.Float64(), pl.Int64()}
    if hasattr(table, "iloc"):
        return all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in set(table.dtypes))
    return _is_numeric_array(table)


def _has_string_labels(table: Any) -> bool:
    return not isinstance(table, np.ndarray) and any(
        isinstance(label, str) for label in get_column_names(table)
    )


def _get_labels(table: Any) -> list[str] | None:
    """A frame's column labels as strings, or None for an array."""
    if isinstance(table, np.ndarray):
        return None
    labels = list(map(str, get_column_names(table)))
    if len(set(labels)) < len(labels):
        duplicates = [label for label, count in Counter(labels).items() if count > 1]
        raise InputError(f"Column names must be unique, but these repeat: {duplicates}.")
    return labels


def _is_range(labels: list[str] | None) -> bool:
    return labels is not None and labels == list(map(str, range(len(labels))))


def _read_column(table: Any, index: int, name: str) -> np.ndarray | pl.Series:
    """An array if the column holds numbers or temporal values, and otherwise a series of strings."""
    series = convert_column(table, index)
    if series.dtype.is_nested():
        raise InputError(f"Column {name!r} holds {series.dtype}; features must be numbers or text.")
    if series.dtype == pl.Date:
        return series.to_physical().cast(pl.Float64).to_numpy() * 86_400
    if series.dtype == pl.Datetime:
        return series.dt.epoch("ms").to_numpy() / 1000
    if series.dtype in (pl.Duration, pl.Time):
        return series.cast(pl.Duration("ms")).dt.total_milliseconds().to_numpy() / 1000
    if series.dtype.is_numeric() or series.dtype in (pl.Boolean, pl.Null):
        return series.cast(pl.Float64).to_numpy()
    return series.cast(pl.String)


def _find_categories(column: pl.Series, name: str) -> list[str]:
    counts = column.drop_nulls().rename("value").value_counts()
    if len(counts) > MAX_CATEGORIES:
        raise InputError(
            f"Column {name!r} has {len(counts):,} distinct values; the limit is {MAX_CATEGORIES:,}. "
            "If it is an identifier, drop it."
        )
    return counts.sort("count", "value", descending=[True, False])["value"].to_list()


def _parse_numbers(column: np.ndarray | pl.Series, name: str) -> np.ndarray:
    if isinstance(column, np.ndarray):
        return column
    numbers = column.cast(pl.Float64, strict=False)
    if len(invalid_rows := (numbers.is_null() & column.is_not_null()).arg_true()):
        row = invalid_rows[0]
        raise InputError(f"Column {name!r} held numbers in training, but row {row} holds {column[row]!r}.")
    return numbers.to_numpy()
