"""Parsing of a table according to a training schema."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
import polars as pl

from qfraud.data.columns import format_values, match_names
from qfraud.data.io.cell_parser import CellParser
from qfraud.data.io.table import restore_names, select_columns
from qfraud.data.parsing.dates import DATETIME_DTYPE, SECONDS_PER_DAY, to_seconds
from qfraud.data.schema import ColumnSchema
from qfraud.data.sources import open_table
from qfraud.errors import InputError
from qfraud.utils.progress import logger

_LOCAL_TIME = "\0local time"
_DTYPE_BY_KIND = {"number": pl.Float64(), "text": pl.String(), "date": DATETIME_DTYPE}


@dataclass(frozen=True)
class Batch:
    """Consecutive parsed rows of a table to score.

    Attributes:
        features: Parsed feature columns.
        ids: Unparsed id columns; may have no columns.
        time: Event times in seconds; in UTC if the rows have a time zone.
        amount: Transaction amounts.
        local_time: Event times in each row's own time zone, for calendar days and hours.
        sample_keys: A uniform random number per streamed row. It depends only on the row's file and
            position, so a sample by these keys is the same on a cluster.
    """

    features: pl.DataFrame
    ids: pl.DataFrame
    time: np.ndarray | None
    amount: np.ndarray | None
    local_time: np.ndarray | None
    sample_keys: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.features)


@dataclass
class SchemaReader:
    """Parses the blocks of one table according to a schema.

    Attributes:
        schema: Roles and kinds of the training columns.
        parser: Cell parser of the table.
        source_names: The table's name for each training column to read.
    """

    schema: ColumnSchema
    parser: CellParser
    source_names: dict[str, str]

    @classmethod
    def from_source(cls, schema: ColumnSchema, source: Any, names: Iterable[str] | None = None) -> Self:
        """Open a source and match its columns to the schema by name.

        Args:
            schema: Roles and kinds of the training columns.
            source: Any source that `open_table` accepts.
            names: Training columns to read where the source has them; all by default.

        Returns:
            The reader.

        Raises:
            InputError: A feature is missing or its name is ambiguous.
        """
        table = open_table(source)
        source_names = match_names([*schema.names, *filter(None, [schema.label])], table.names)
        if missing := [name for name in schema.required_columns if name not in source_names]:
            raise InputError(
                f"{table.name} lacks columns that the model learned from: {format_values(missing)}. "
                f"Its columns are {format_values(table.names)}."
            )
        parser = CellParser(table, schema.explicit_decimal, schema.explicit_date_order, training=schema)
        reader = cls(schema, parser, source_names)
        reader._check_duplicate_names()
        if names is not None:
            reader.source_names = {name: source_names[name] for name in names if name in source_names}
        return reader

    def iter_parsed_blocks(self, names: list[str] | None = None) -> Iterator[pl.DataFrame]:
        """Read and parse the table in blocks.

        Args:
            names: Columns to read, as the table names them; by default those of `source_names`.

        Returns:
            An iterator over the parsed blocks.
        """
        numeric_names = [
            source_name
            for name, source_name in self.source_names.items()
            if self.schema.kinds.get(name) == "number" and name not in self.schema.ids
        ]
        float_names = self.parser.select_float_columns(numeric_names)
        return map(
            self.parse_block,
            self.parser.table.iter_blocks(names or [*self.source_names.values()], float_names),
        )

    def parse_block(self, block: pl.DataFrame, hint: str = "") -> pl.DataFrame:
        """Parse the features, time, amount and weight of a block.

        Args:
            block: Unparsed rows.
            hint: Suffix of the error message for an unparsable feature.

        Returns:
            The block with those columns parsed.
        """
        schema, dtypes, columns = self.schema, block.schema, []
        for name, kind in schema.kinds.items():
            source_name = self.source_names.get(name)
            if source_name is None or (
                kind == "number" and dtypes[source_name] == pl.Float64 and name not in schema.ids
            ):
                continue
            if kind == "text":
                column = schema.normalizers[name].normalize(block[source_name])
            elif kind == "date" and name == schema.time:
                column, local_time = self.parser.parse_times(block, source_name)
                columns.append(local_time.alias(_LOCAL_TIME))
            else:
                parse = self.parser.parse_dates if kind == "date" else self.parser.parse_numbers
                column = parse(block, source_name, "" if name in schema.unused else hint)
            columns.append(column.alias(self._get_parsed_name(name)))
        return block.with_columns(columns) if columns else block

    def build_batch(self, block: pl.DataFrame) -> Batch:
        """Separate a parsed block's columns by role.

        Args:
            block: Parsed rows.

        Returns:
            The batch.
        """
        schema = self.schema
        time, amount = (
            _to_finite_array(block[self._get_parsed_name(name)]) if name in self.source_names else None
            for name in (schema.time, schema.amount)
        )
        local_time = _to_finite_array(block[_LOCAL_TIME]) if time is not None and schema.has_dates else time
        features = pl.DataFrame(
            [self._build_feature(block, name, time).alias(name) for name in schema.features]
        )
        ids = select_columns(
            block, [self.source_names[name] for name in schema.ids if name in self.source_names]
        )
        return Batch(features, restore_names(ids), time, amount, local_time)

    def read_weights(self, frame: pl.DataFrame) -> np.ndarray:
        """Read the sample weights.

        Args:
            frame: Parsed rows.

        Returns:
            The weights; ones if the table has no weight column.

        Raises:
            InputError: A weight is missing, infinite or negative.
        """
        name = self.schema.weight
        if name not in self.source_names:
            if name is not None:
                logger.info(f"{self.parser.table.name} has no column {name!r}; every weight is 1.")
            return np.ones(len(frame))
        weight = frame[self._get_parsed_name(name)].to_numpy()
        if len(invalid_indices := np.flatnonzero(~(np.isfinite(weight) & (weight >= 0)))):
            description = self.parser.describe_cell(frame, self.source_names[name], int(invalid_indices[0]))
            raise InputError(f"{description}; expected a non-negative weight.")
        return weight

    def _build_feature(self, block: pl.DataFrame, feature: str, time: np.ndarray | None) -> pl.Series:
        name = self.schema.date_differences.get(feature, feature)
        if name not in self.source_names:
            return _make_null_column(self.schema.kinds[feature], len(block))
        column = block.get_column(self._get_parsed_name(name))
        if name == feature:
            return column
        return pl.Series((time - to_seconds(column).to_numpy()) / SECONDS_PER_DAY, nan_to_null=True)

    def _get_parsed_name(self, name: str) -> str:
        # An id column must stay unparsed, so its parsed values get a separate column.
        return f"\0{name}" if name in self.schema.ids else self.source_names[name]

    def _check_duplicate_names(self) -> None:
        """Reject reordered columns if features were distinguished only by a generated suffix."""
        table, required = self.parser.table, self.schema.required_columns
        for name in table.generated_names:
            match = re.fullmatch(r"(.+)\.\d+", name)
            if match and {name, match[1]} <= self.source_names.keys() and {name, match[1]} & {*required}:
                indices = [
                    table.names.index(self.source_names[other])
                    for other in self.schema.names
                    if other in required
                ]
                if indices != sorted(indices):
                    raise InputError(
                        f"{table.name} has several columns named {match[1]!r}, and its columns are in "
                        "another order than in training. Restore the order, or give the name "
                        f"{name!r} to the one that came later in training."
                    )


@lru_cache(len(_DTYPE_BY_KIND))
def _make_null_column(kind: str, row_count: int) -> pl.Series:
    """Return the placeholder of an unread feature, which all such features of a block share."""
    return pl.Series(dtype=_DTYPE_BY_KIND[kind]).clear(row_count)


def _to_finite_array(column: pl.Series) -> np.ndarray:
    """Convert numbers or datetimes to floats, with NaN for missing and infinite values."""
    values = to_seconds(column).to_numpy()
    return np.where(np.isinf(values), np.nan, values)
