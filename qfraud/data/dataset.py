"""A parsed table, and the schema that loads other tables in the same way."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import polars as pl

from qfraud.core.sampling import draw_row_keys
from qfraud.data.columns import format_values, match_names
from qfraud.data.duplicates import find_duplicate_rows, find_first_indices
from qfraud.data.entities import encode_groups
from qfraud.data.io.table import ROW_NUMBER, concatenate_blocks, select_columns
from qfraud.data.labels import LabelFile, read_labels
from qfraud.data.reader import Batch, SchemaReader
from qfraud.data.roles import is_named_as_provenance, is_named_as_row_index
from qfraud.data.schema import ColumnSchema
from qfraud.data.sources import open_table
from qfraud.errors import InputError
from qfraud.parallel import map_in_threads
from qfraud.utils.progress import logger


@dataclass(frozen=True)
class Dataset:
    """Parsed rows of a table, with the columns separated by role.

    Attributes:
        features: Float, string and datetime feature columns.
        is_fraud: Boolean labels, or None if the table has none.
        is_labeled: False for unlabeled rows, which only `require_label=False` keeps.
        weight: Sample weights.
        amount: Transaction amounts; NaN where missing.
        time: Event times in seconds; Unix times if the column contains dates.
        local_time: Event times in each row's own time zone, for calendar days and hours.
        group: Integer code of each row's entity.
        ids: Unparsed id columns.
        duplicate_of: Index of the first row that equals each row, ignoring row indices and per-row ids.
        source_indices: Zero-based index of each row in the source table.
        source_row_count: Rows in the source table, including excluded ones.
        source_fraud_count: Frauds in the source table.
        schema: Column roles, and methods that load other tables in the same way.
    """

    features: pl.DataFrame
    is_fraud: Any
    is_labeled: np.ndarray
    weight: np.ndarray
    amount: np.ndarray | None
    time: np.ndarray | None
    local_time: np.ndarray | None
    group: np.ndarray | None
    ids: pl.DataFrame
    duplicate_of: np.ndarray
    source_indices: np.ndarray
    source_row_count: int
    source_fraud_count: int
    schema: Schema

    def __len__(self) -> int:
        return len(self.weight)

    def take(self, rows: np.ndarray | slice) -> Dataset:
        """Select rows.

        Args:
            rows: Indices, a boolean mask or a slice.

        Returns:
            The selected rows.
        """
        rows = np.arange(len(self))[rows]
        selected: dict[str, Any] = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, np.ndarray) or (isinstance(value, pl.DataFrame) and value.width):
                selected[field.name] = value[rows]
        selected["duplicate_of"] = find_first_indices(selected["duplicate_of"], len(self))
        return replace(self, **selected)

    def take_subsets(self, split_indices: Sequence[np.ndarray], *, consume: bool = False) -> list[Dataset]:
        """Select several subsets, laid out so that estimators can use numeric features without copying.

        Args:
            split_indices: Row indices of each subset.
            consume: Remove each feature from this data set once it is copied, to bound peak memory.

        Returns:
            One data set per subset.
        """
        without_features = replace(self, features=pl.DataFrame())
        features = _gather_features(self.features, split_indices, consume)
        return [
            replace(without_features.take(rows), features=part)
            for rows, part in zip(split_indices, features, strict=True)
        ]

    def exclude_features(self, reasons: Mapping[str, str]) -> Dataset:
        """Remove features from the rows and, in place, from the schema.

        Args:
            reasons: The reason for each feature to remove.

        Returns:
            The rows without those features.
        """
        for feature, reason in reasons.items():
            self.schema.exclude_feature(feature, reason)
        return (
            replace(self, features=select_columns(self.features, self.schema.features)) if reasons else self
        )


class Schema(ColumnSchema):
    """A training table's schema. Other tables are matched to it by column name, in any file format."""

    def load(self, source: Any, *, require_label: bool = True, labels: Any = None) -> Dataset:
        """Load an entire table.

        Args:
            source: File, directory or data frame.
            require_label: Require the label column and exclude unlabeled rows.
            labels: File or data frame with the labels, joined by id.

        Returns:
            The parsed rows.

        Raises:
            InputError: A required column is missing, a cell cannot be parsed, or only the frauds are labeled.
        """
        reader = SchemaReader.from_source(self, source)
        source_names, table = reader.source_names, reader.parser.table
        frame = concatenate_blocks(reader.iter_parsed_blocks(table.names))
        if labels is None and self.label not in source_names:
            labels = self.labels_source
        if labels is not None:
            ids = [source_names[name] for name in self.ids if name in source_names]
            label_table = open_table(labels)
            label = match_names([self.label or "label"], label_table.names).get(self.label or "label")
            label_file = LabelFile(label_table, table, label, ids)
            source_names[self.label or "label"] = self.label or "label"
            frame = frame.with_columns(label_file.join_labels(frame).alias(self.label or "label"))
        if require_label and self.label not in source_names:
            raise InputError(
                f"{table.name} has no label column {self.label!r}. It has {format_values(table.names)}."
            )
        dataset = self.build_dataset(reader, frame)
        return drop_unlabeled_rows(dataset, table.name) if require_label else dataset

    def batches(self, source: Any, *, used_features: Collection[str] | None = None) -> Iterator[Batch]:
        """Stream a table to score.

        Args:
            source: File, directory or data frame.
            used_features: The features that the model depends on. The others must exist but are not
                parsed, and are null in the batches.

        Yields:
            Batches of bounded size, in row order.

        Raises:
            InputError: A feature is missing or a cell cannot be parsed.
        """
        features = self.features if used_features is None else used_features
        columns = [self.date_differences.get(name, name) for name in features]
        names = [*columns, *filter(None, (self.time, self.amount)), *self.ids]
        reader = SchemaReader.from_source(self, source, names)
        if missing_ids := [name for name in self.ids if name not in reader.source_names]:
            source_name = reader.parser.table.name
            logger.warning(
                f"{source_name} lacks the id columns {format_values(missing_ids)}, so the output does too."
            )
        for block in reader.iter_parsed_blocks():
            file_index, row_number = reader.parser.table.locate_row(block[ROW_NUMBER][0])
            yield replace(
                reader.build_batch(block), sample_keys=draw_row_keys(file_index, row_number, len(block))
            )

    def read_features(self, frame: Any) -> pl.DataFrame:
        """Parse only the features of a table.

        Args:
            frame: File, directory or data frame.

        Returns:
            The features in training order.

        Raises:
            InputError: A feature is missing or a cell cannot be parsed.
        """
        reader = SchemaReader.from_source(self, frame, self.required_columns)
        return pl.concat(reader.build_batch(block).features for block in reader.iter_parsed_blocks())

    def build_dataset(self, reader: SchemaReader, frame: pl.DataFrame) -> Dataset:
        """Assemble a data set from parsed rows, labeled or not.

        Args:
            reader: Reader that parsed `frame`.
            frame: Parsed rows.

        Returns:
            The data set.
        """
        batch, source_names = reader.build_batch(frame), reader.source_names
        is_fraud, is_labeled = None, np.zeros(len(frame), dtype=bool)
        if self.label in source_names:
            labels = read_labels(reader.parser, frame, source_names[self.label], self.positive, self.negative)
            is_fraud = labels.fill_null(False).to_numpy()
            is_labeled = labels.is_not_null().to_numpy() | (self.unlabelled == "legitimate")
        return Dataset(
            features=batch.features,
            is_fraud=is_fraud,
            is_labeled=is_labeled,
            weight=reader.read_weights(frame),
            amount=batch.amount,
            time=batch.time,
            local_time=batch.local_time,
            group=encode_groups(frame[source_names[self.group]]) if self.group in source_names else None,
            ids=batch.ids,
            duplicate_of=self._find_duplicates(frame, source_names),
            source_indices=np.arange(len(frame)),
            source_row_count=len(frame),
            source_fraud_count=0 if is_fraud is None else int(is_fraud.sum()),
            schema=self,
        )

    def _find_duplicates(self, frame: pl.DataFrame, source_names: Mapping[str, str]) -> np.ndarray:
        """Compare the rows without indices or provenance, and without per-row ids if the rest suffices."""
        training_names = {source_name: name for name, source_name in source_names.items()}
        value_names = {*self.kinds, self.label, self.group}
        values, ids = [], []
        for column in frame:
            if training_names.get(column.name) in value_names or column.name.startswith("\0"):
                values.append(column)
            elif not (is_named_as_row_index(column.name) or is_named_as_provenance(column.name)):
                ids.append(column)
        return find_duplicate_rows([column for column in values if column.name != ROW_NUMBER], ids)


def drop_unlabeled_rows(dataset: Dataset, source: str) -> Dataset:
    """Exclude unlabeled rows and log their count.

    Args:
        dataset: Rows with a label column.
        source: Table name, for the error message.

    Returns:
        The labeled rows.

    Raises:
        InputError: No row is labeled, or only frauds are.
    """
    if not (count := int((~dataset.is_labeled).sum())):
        return dataset
    if count == len(dataset):
        raise InputError(f"{source} has no labeled row: column {dataset.schema.label!r} is empty.")
    if dataset.is_fraud[dataset.is_labeled].all():
        raise InputError(
            f"{source} has one class only: all {len(dataset) - count:,} labeled rows are fraud, and "
            f"{count:,} rows have no label. If those are legitimate, set `unlabelled='legitimate'`."
        )
    logger.info(f"Left out {count:,} of {len(dataset):,} rows that have no label.")
    return dataset.take(dataset.is_labeled)


def _gather_features(
    features: pl.DataFrame, split_indices: Sequence[np.ndarray], consume: bool
) -> list[pl.DataFrame]:
    names = features.columns
    columns = dict(enumerate(features.get_columns()))
    if consume:
        for name in reversed(names):
            features.drop_in_place(name)
    if any(column.dtype != pl.Float64 for column in columns.values()):
        index_series = [pl.Series(rows).cast(pl.UInt32) for rows in split_indices]

        def gather(index: int) -> list[pl.Series]:
            column = columns.pop(index).alias("").rechunk()
            return [column.gather(rows).alias(names[index]) for rows in index_series]

        selected = map_in_threads(gather, range(len(names)))
        return [pl.DataFrame(list(part)) for part in zip(*selected, strict=True)]
    matrices = [np.empty((len(names), len(rows))) for rows in split_indices]

    def fill(index: int) -> None:
        values = columns.pop(index).to_numpy()
        for matrix, rows in zip(matrices, split_indices, strict=True):
            values.take(rows, out=matrix[index], mode="clip")

    map_in_threads(fill, range(len(names)))
    return [pl.DataFrame(dict(zip(names, matrix, strict=True))) for matrix in matrices]
