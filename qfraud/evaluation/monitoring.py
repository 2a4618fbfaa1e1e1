"""Evaluation of a saved model on newer labeled rows: metrics overall and by period, and drift."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from qfraud.data import Dataset
from qfraud.errors import InputError
from qfraud.evaluation.detector import FraudDetector
from qfraud.evaluation.drift import Drift
from qfraud.evaluation.experiment import ScoredDataset, describe_data, describe_threshold
from qfraud.evaluation.input_checks import measure_feature_drift
from qfraud.evaluation.metrics import compute_metrics, group_indices_by_value
from qfraud.evaluation.periods import PERIOD_SECONDS, choose_period, floor_to_period, format_period
from qfraud.utils.validation import check_choice


@dataclass(frozen=True)
class Evaluation:
    """A fitted detector's performance on rows that it was not trained on.

    Attributes:
        detector: The detector.
        scored: The evaluated rows with their scores.
        metrics: The metrics of all rows.
        period: The length of the periods, or None if the rows have no time.
        periods: Each period's name, row count, metrics and score drift, in time order.
        score_drift: The drift of the scores from those of the training rows.
        feature_drift: Each feature's drift from the training rows, in order of decreasing PSI.
        training_row_count: The number of rows that were excluded because the detector was trained on them.
    """

    detector: FraudDetector
    scored: ScoredDataset
    metrics: dict[str, Any]
    period: str | None
    periods: list[dict[str, Any]]
    score_drift: Drift
    feature_drift: dict[str, Drift]
    training_row_count: int

    def summary(self) -> dict[str, Any]:
        """Summarize the result.

        Returns:
            The object that `qfraud evaluate --json` prints.
        """
        feature_drift = {name: asdict(drift) for name, drift in self.feature_drift.items()}
        return {
            "data": describe_data(self.scored.dataset, self.detector.feature_names),
            "test_rows_in_training": self.training_row_count,
            "metrics": self.metrics,
            "threshold": describe_threshold(self.detector),
            "period": self.period,
            "periods": self.periods,
            "drift": {"score": asdict(self.score_drift), "features": feature_drift},
        }


def evaluate_detector(
    detector: FraudDetector,
    dataset: Dataset,
    period: str | None = None,
    k: int = 100,
    *,
    allow_drift: bool = False,
) -> Evaluation:
    """Evaluate a detector on those labeled rows that it was not trained on.

    Args:
        detector: A fitted detector.
        dataset: Rows from `detector.schema_.load` or, for a model with history features, from
            `qfraud.data.load_with_history`.
        period: "hour", "day", "week" or "month", on each row's local clock. Defaults to one that suits the
            rows' time range.
        k: The cutoff of precision at k.
        allow_drift: Evaluate even if an important feature is nearly all missing, unseen or on another scale.

    Returns:
        The metrics and the drift.

    Raises:
        InputError: All rows are training rows, a feature is evidently broken, or `period` is set for rows
            without a time.
    """
    if period is not None:
        check_choice("period", period, PERIOD_SECONDS)
        if dataset.local_time is None:
            raise InputError(f"`period={period!r}` requires a time column, and these rows have none.")
    dataset, training_row_count = detector.exclude_training_rows(dataset)
    detector.check_features(dataset.features, allow_drift=allow_drift)
    scored, periods = ScoredDataset(dataset, detector.scores(dataset), detector.threshold_), []
    if dataset.local_time is not None:
        period, has_dates = period or choose_period(dataset.local_time), detector.schema_.has_dates
        starts = floor_to_period(dataset.local_time, period, has_dates)
        periods = [
            {"period": format_period(start, period, has_dates), **_measure_period(detector, scored, indices)}
            for start, indices in group_indices_by_value(starts).items()
            if dataset.weight[indices].any()
        ]
    return Evaluation(
        detector,
        scored,
        scored.compute_metrics(k),
        period,
        periods,
        detector.score_profile_.measure_drift(scored.score, dataset.weight),
        measure_feature_drift(
            detector.model.encoder_, detector.feature_profiles_, dataset.features, dataset.weight
        ),
        training_row_count,
    )


def _measure_period(detector: FraudDetector, scored: ScoredDataset, indices: np.ndarray) -> dict[str, Any]:
    """Compute the metrics and the score drift of some rows."""
    dataset, score, weight = scored.dataset, scored.score[indices], scored.dataset.weight[indices]
    amount = None if dataset.amount is None else dataset.amount[indices]
    return {
        "rows": len(indices),
        "metrics": compute_metrics(dataset.is_fraud[indices], score, scored.threshold, weight, amount),
        "score_drift": asdict(detector.score_profile_.measure_drift(score, weight)),
    }
