"""Scoring with one task per partition, for execution on a cluster."""

from collections.abc import Sequence

import polars as pl

from qfraud.data.io.writer import open_table_writer
from qfraud.errors import InputError
from qfraud.evaluation.detector import FraudDetector
from qfraud.evaluation.scoring import BatchScorer, check_scoring_output
from qfraud.evaluation.scoring_summary import ScoringSummary
from qfraud.parallel import run_tasks
from qfraud.partitioned.partitions import LOCAL_TASK_COUNT, Partition, make_partitions
from qfraud.utils.files import PathLike
from qfraud.utils.progress import track_step


def score_partitions(
    detector: FraudDetector,
    source: PathLike,
    output: PathLike,
    *,
    reasons: int = 3,
    top_per_day: int | None = None,
    ids: Sequence[str] = (),
    allow_drift: bool = False,
) -> ScoringSummary:
    """Score a file or a directory in parallel, with the same output as `score_file`.

    Args:
        detector: A fitted detector.
        source: The rows to score. They must have all of the model's features, history features included.
        output: The output file. The calling process writes it, so workers need no access to it.
        reasons: Maximum number of reasons per alert.
        top_per_day: Must be None; daily queues are built by `score_file`.
        ids: Further columns to copy to the output.
        allow_drift: Score even if an important feature is nearly all missing, unseen or on another scale.

    Returns:
        The totals of all partitions.

    Raises:
        InputError: `top_per_day` is set, or the source is unreadable, empty or evidently broken.
    """
    if top_per_day is not None:
        raise InputError("`top_per_day` runs in one process, at any input size. Run without `on_cluster`.")
    check_scoring_output(output, source)
    scorer, total = BatchScorer(detector, reasons, None, ids), ScoringSummary(detector.threshold_)
    partitions = make_partitions(source)
    with open_table_writer(output) as write, track_step("Scoring", len(partitions)) as advance:
        for summary, frames in run_tasks(_score_partition, scorer, partitions, LOCAL_TASK_COUNT):
            for frame in frames:
                write(frame)
            total.merge(summary)
            advance(1)
        if not total.rows:
            raise InputError(f"{source} has column names but no rows.")
        total.finalize(detector, allow_drift=allow_drift)
    return total


def _score_partition(scorer: BatchScorer, partition: Partition) -> tuple[ScoringSummary, list[pl.DataFrame]]:
    """Return the totals and the output frames of one partition."""
    summary = ScoringSummary(scorer.detector.threshold_)
    return summary, list(scorer.iter_output(partition, summary))
