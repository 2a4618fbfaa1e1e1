"""Batch scoring of a table of any size: every row in order, or each day's review queue."""

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from qfraud.data import Batch, Schema
from qfraud.data.columns import find_column, match_names, to_name_tuple
from qfraud.data.feature_loader import attach_features
from qfraud.data.io.table import Table
from qfraud.data.io.writer import open_table_writer
from qfraud.data.sources import open_table
from qfraud.errors import InputError
from qfraud.evaluation.detector import FraudDetector
from qfraud.evaluation.explanations import explain_rows
from qfraud.evaluation.input_checks import select_features_to_parse
from qfraud.evaluation.metrics import SECONDS_PER_DAY
from qfraud.evaluation.periods import format_period
from qfraud.evaluation.reasons import format_reasons
from qfraud.evaluation.scoring_summary import ScoringSummary
from qfraud.utils.files import Output, PathLike, check_outputs
from qfraud.utils.progress import logger, track_step
from qfraud.utils.validation import check_number

type ScoredBatches = Iterable[tuple[Batch, np.ndarray]]

BATCH_CELLS = 1_000_000


def score_file(
    detector: FraudDetector,
    source: Any,
    output: PathLike,
    *,
    reasons: int = 3,
    top_per_day: int | None = None,
    ids: Sequence[str] = (),
    history: Any = None,
    labels: Any = None,
    allow_drift: bool = False,
    allow_gaps: bool = False,
) -> ScoringSummary:
    """Score a table, in bounded memory unless the model has history features.

    Args:
        detector: A fitted detector.
        source: A file, directory or data frame.
        output: A .csv, .tsv or .parquet file, which is replaced once the new one is complete. It gets one row
            per row of `source`, in order: the id columns, "score", "alert" and, for alerts, "reasons".
        reasons: The maximum number of reasons per row.
        top_per_day: Write only this many rows per day, by decreasing score, each with reasons. Rows then
            start with "day", "rank" and "row", their one-based position in `source`.
        ids: Columns to copy to the output besides the id and group columns of training.
        history: For a model with history features, the earlier transactions with their labels.
        labels: A file or data frame with the labels of `history`, joined by id.
        allow_drift: Score even if an important feature is nearly all missing, unseen or on another scale.
        allow_gaps: Score even if `history` is too short, stale or interrupted.

    Returns:
        The totals, the alert rate by day and the drift.

    Raises:
        InputError: The input is unreadable, empty or evidently broken, or its history is incomplete.
    """
    scorer, summary = BatchScorer(detector, reasons, top_per_day, ids), ScoringSummary(detector.threshold_)
    check_scoring_output(output, source, history, labels)
    table = attach_features(detector.schema_, source, history, labels=labels, allow_gaps=allow_gaps)
    with open_table_writer(output) as write, track_step("Scoring"):
        for frame in scorer.iter_output(table, summary):
            write(frame)
        summary.finalize(detector, allow_drift=allow_drift)
    return summary


def check_scoring_output(output: PathLike, *sources: Any) -> None:
    """Check that scores can be written to a path, replacing any file but an input.

    Args:
        output: The path.
        *sources: The inputs; those that are not paths are ignored.

    Raises:
        InputError: `output` is not writable or is one of `sources`.
    """
    check_outputs(
        [Output(output, Path.is_file)], [path for path in sources if isinstance(path, str | os.PathLike)]
    )


def join_output_columns(leading: dict[str, Any], ids: pl.DataFrame, trailing: dict[str, Any]) -> pl.DataFrame:
    """Join an output's own columns with the id columns that it copies from the input.

    Args:
        leading: The output's columns before the ids, by name.
        ids: The copied columns. One whose name the output uses gets the suffix `_input`.
        trailing: The output's columns after the ids, by name.

    Returns:
        All columns in one frame.
    """
    columns = dict(leading)
    for column in ids:
        name = column.name
        while name in leading or name in trailing or (name != column.name and name in ids.columns):
            name += "_input"
        columns[name] = column
    return pl.DataFrame(columns | trailing)


@dataclass(frozen=True)
class BatchScorer:
    """Produces the output of `score_file`, whose parameters its attributes are.

    Raises:
        InputError: `reasons` or `top_per_day` is out of range.
    """

    detector: FraudDetector
    reasons: int
    top_per_day: int | None
    ids: Sequence[str]

    def __post_init__(self) -> None:
        check_number("reasons", self.reasons, 0, integer=True)
        if self.top_per_day is not None:
            check_number("top_per_day", self.top_per_day, 1, integer=True)

    def iter_output(self, source: Any, summary: ScoringSummary) -> Iterator[pl.DataFrame]:
        """Score a table that has all of the model's features.

        Args:
            source: A file, directory, data frame or partition.
            summary: Receives the counts of the rows as they are read and yielded.

        Yields:
            Consecutive parts of the output.

        Raises:
            InputError: A column is missing, or a cell cannot be parsed.
        """
        table = open_table(source)
        schema, used_features = self._add_id_columns(table), select_features_to_parse(self.detector.model)
        with closing(_prefetch_batches(schema.batches(table, used_features=used_features))) as batches:
            scored = (self._score_batch(batch, summary) for batch in batches)
            build_frames = self._iter_all_rows if self.top_per_day is None else self._iter_daily_queues
            for frame in build_frames(scored, summary):
                summary.add_output(frame)
                yield frame

    def _add_id_columns(self, table: Table) -> Schema:
        """Copy the schema with the group column and `ids` as ids; training need not have had them."""
        schema = self.detector.schema_
        requested = [find_column(name, table.names, "ids", table.name) for name in to_name_tuple(self.ids)]
        training_names = match_names(requested, schema.names)
        group = match_names(filter(None, [schema.group]), table.names)
        added = [*group, *(training_names.get(name, name) for name in requested)]
        names, ids = (list(dict.fromkeys([*existing, *added])) for existing in (schema.names, schema.ids))
        return replace(schema, names=names, ids=ids)

    def _score_batch(self, batch: Batch, summary: ScoringSummary) -> tuple[Batch, np.ndarray]:
        score = self.detector.score_features(batch.features)
        summary.add_input(batch, score)
        return batch, score

    def _iter_all_rows(self, scored: ScoredBatches, summary: ScoringSummary) -> Iterator[pl.DataFrame]:
        """Yield every row in order, with reasons for the alerts."""
        for batch, score in scored:
            alert_indices = np.flatnonzero(score >= self.detector.threshold_)
            reasons = pl.repeat(None, len(batch), dtype=pl.String, eager=True)
            if len(alert_indices):
                reasons = reasons.scatter(
                    alert_indices, self._explain_rows(batch.features[alert_indices], summary)
                )
            yield self._build_frame({}, batch.ids, score, reasons)

    def _iter_daily_queues(self, scored: ScoredBatches, summary: ScoringSummary) -> Iterator[pl.DataFrame]:
        """Yield each day's top rows. Days may come in any order, so reasons wait for the last batch."""
        schema, candidates = self.detector.schema_, list[pl.DataFrame]()
        for batch, score in scored:
            if batch.local_time is None:
                cause = (
                    f"the input lacks {schema.time!r}" if schema.time else "the model was trained without one"
                )
                raise InputError(f"`top_per_day` requires a time column, but {cause}.")
            row_numbers = np.arange(summary.rows - len(batch), summary.rows) + 1
            sort_keys = {"day": batch.local_time // SECONDS_PER_DAY, "row": row_numbers, "score": score}
            parts = [pl.DataFrame(sort_keys, nan_to_null=True), batch.features, batch.ids]
            if candidates:
                parts = [
                    pl.concat(pair, how="vertical_relaxed") for pair in zip(candidates, parts, strict=True)
                ]
            indices = _rank_by_day(parts[0]).filter(pl.col("rank") <= self.top_per_day)["index"]
            candidates = [part[indices] if part.width else part for part in parts]
        queue, features, ids = _rank_by_day(candidates[0]), *candidates[1:]
        if queue["day"].has_nulls():
            logger.warning("Some rows have no time. They get a separate queue, after the last day.")
        day_names = {
            day: format_period(day * SECONDS_PER_DAY, "day", schema.has_dates)
            for day in queue["day"].drop_nulls().unique()
        }
        day = pl.Series([day_names.get(day) for day in queue["day"]], dtype=pl.String)
        leading = {"day": day, "rank": queue["rank"], "row": queue["row"]}
        yield self._build_frame(
            leading, ids, queue["score"].to_numpy(), self._explain_rows(features, summary)
        )

    def _explain_rows(self, features: pl.DataFrame, summary: ScoringSummary) -> pl.Series:
        """Format each row's reasons, and count the first ones."""
        explanations = explain_rows(self.detector, features, self.reasons)
        summary.first_reasons.update(reasons[0][0] for reasons in explanations if reasons)
        return pl.Series(map(format_reasons, explanations), dtype=pl.String)

    def _build_frame(
        self, leading: dict[str, pl.Series], ids: pl.DataFrame, score: np.ndarray, reasons: pl.Series
    ) -> pl.DataFrame:
        alert = (score >= self.detector.threshold_).astype(np.int8)
        return join_output_columns(leading, ids, {"score": score, "alert": alert, "reasons": reasons})


def _rank_by_day(sort_keys: pl.DataFrame) -> pl.DataFrame:
    """Sort by day and decreasing score, and add each row's former "index" and its "rank" in the day."""
    ordered = sort_keys.with_row_index().sort("day", -pl.col("score"), "row", nulls_last=True)
    return ordered.with_columns(rank=pl.col("row").cum_count().over("day"))


def _prefetch_batches(batches: Iterator[Batch]) -> Generator[Batch]:
    """Join small batches, since each has a fixed cost, and read the next while the caller scores one."""

    def read_batch() -> Batch | None:
        parts, cell_count = [], 0
        while cell_count < BATCH_CELLS and (part := next(batches, None)) is not None:
            parts.append(part)
            cell_count += len(part) * (part.features.width + part.ids.width + 4)
        return _concatenate_batches(parts) if parts else None

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(read_batch)
        while (batch := future.result()) is not None:
            future = executor.submit(read_batch)
            yield batch


def _concatenate_batches(parts: list[Batch]) -> Batch:
    """Concatenate consecutive batches."""

    def concatenate_field(name: str) -> Any:
        values = [getattr(part, name) for part in parts]
        if isinstance(values[0], pl.DataFrame):
            return pl.concat(values, how="vertical_relaxed", rechunk=True)
        return None if values[0] is None else np.concatenate(values)

    if len(parts) == 1:
        return parts[0]
    return Batch(**{field.name: concatenate_field(field.name) for field in fields(Batch)})
