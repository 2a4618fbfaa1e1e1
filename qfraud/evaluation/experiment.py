"""One experiment: split, fit, score and compute metrics."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from qfraud.core.base import FraudClassifier
from qfraud.data import Dataset
from qfraud.evaluation.detector import FraudDetector
from qfraud.evaluation.inputs import check_feature_settings
from qfraud.evaluation.metrics import (
    Ranking,
    compute_calibration_curve,
    compute_card_precision_at_k,
    compute_metrics,
    rank_scores,
)
from qfraud.evaluation.parts import TrainTestSplit, split_dataset
from qfraud.evaluation.review import record_evaluation
from qfraud.utils.progress import track_step


@dataclass(frozen=True)
class ScoredDataset:
    """Labeled rows with a model's scores.

    Attributes:
        dataset: The labeled rows.
        score: Fraud probability of each row.
        threshold: The model's alert threshold.
    """

    dataset: Dataset
    score: np.ndarray
    threshold: float

    def ranking(self) -> Ranking:
        """Sort the rows by score.

        Returns:
            The input of the curves in `qfraud.report.plots`.
        """
        return rank_scores(self.dataset.is_fraud, self.score, self.dataset.weight, self.dataset.amount)

    def compute_calibration_curve(self) -> tuple[np.ndarray, np.ndarray]:
        """Compute the reliability curve.

        Returns:
            The mean predicted probability and the observed fraud rate of each bin.
        """
        return compute_calibration_curve(self.dataset.is_fraud, self.score, self.dataset.weight)

    def compute_metrics(self, k: int = 100) -> dict[str, Any]:
        """Compute all metrics.

        Args:
            k: Cutoff of precision at k and, if the rows have groups and times, of card precision at k.

        Returns:
            The metrics under their JSON keys.
        """
        dataset = self.dataset
        metrics = compute_metrics(
            dataset.is_fraud, self.score, self.threshold, dataset.weight, dataset.amount
        )
        metrics |= {"k": k, "precision_at_k": self.ranking().compute_precision_at(k)}
        if dataset.group is not None and dataset.local_time is not None:
            metrics["card_precision_at_k"] = compute_card_precision_at_k(
                dataset.is_fraud, self.score, dataset.group, dataset.local_time, k, dataset.weight
            )
        return metrics


@dataclass(frozen=True)
class Experiment:
    """A fitted detector and its test results.

    Attributes:
        detector: The detector that was fitted on the training set and tested.
        final_detector: The detector to deploy: `detector`, or after `refit` a clone fitted on all rows.
        data_split: The training set and the test set.
        scored: The test rows and their scores.
        metrics: The metrics of `scored`.
        timings: Seconds for "fit", "score" and "refit".
    """

    detector: FraudDetector
    final_detector: FraudDetector
    data_split: TrainTestSplit
    scored: ScoredDataset
    metrics: dict[str, Any]
    timings: dict[str, float]

    def summarize(self) -> dict[str, Any]:
        """Convert the result to plain data.

        Returns:
            The shared keys of a training command's JSON output.
        """
        final = self.final_detector
        summary = {
            "data": describe_data(self.data_split.train, self.detector.feature_names),
            "split": self.data_split.metadata,
            "metrics": self.metrics,
            "threshold": describe_threshold(self.detector),
            "feature_importances": describe_importances(final),
            "review": final.review_,
            "timings": self.timings,
        }
        if final is not self.detector:
            summary["refit"] = {"threshold": describe_threshold(final)}
        return summary


def run_experiment(
    model: FraudClassifier | FraudDetector,
    data: Dataset | TrainTestSplit,
    *,
    k: int = 100,
    refit: bool = False,
    allow_drift: bool = False,
    after_fit: Callable[[FraudDetector], None] | None = None,
) -> Experiment:
    """Fit a detector on the training set and evaluate it on the test set.

    Args:
        model: A detector, which is fitted in place, or a classifier to wrap in one.
        data: A split, or a data set to split with the defaults of `split_dataset`.
        k: Cutoff of precision at k.
        refit: Then fit a clone on all rows. It applies the same threshold rule to its own out-of-fold scores.
        allow_drift: Warn instead of raising if an important feature is broken in a separate test set.
        after_fit: Called directly after the first fit, so that a paid fit is saved even if scoring fails.

    Returns:
        The detectors and the test results.

    Raises:
        InputError: The data cannot be split or fitted, or the run would exceed the model's budget.
    """
    detector: FraudDetector = model if isinstance(model, FraudDetector) else FraudDetector(model)
    if isinstance(data, Dataset):
        data = split_dataset(data, seed=detector.seed)
    check_feature_settings(data.train, detector.features)
    all_rows = data.concatenate_sources() if refit else None
    detector.model.check_cost(len(data.train), len(data.test))
    if all_rows is not None:
        detector.model.check_cost(len(all_rows), 0)
    timings: dict[str, float] = {}
    with _time_step("Fitting", timings, "fit"):
        detector.fit_split(data)
    if after_fit is not None:
        after_fit(detector)
    if data.metadata.get("kind") == "file":
        detector.check_features(data.test.features, allow_drift=allow_drift)
    with _time_step("Scoring the test rows", timings, "score"):
        scored = score_dataset(detector, data.test)
    metrics, final = scored.compute_metrics(k), detector
    record_evaluation(detector.review_, data.metadata, metrics, is_refit=False)
    if all_rows is not None:
        with _time_step("Fitting on all rows", timings, "refit"):
            final = clone(detector).fit(all_rows)
        if final.training_rows_ and data.fingerprints.sampled_until is not None:
            final.training_rows_ = final.training_rows_.mark_as_sample(all_rows)
        record_evaluation(final.review_, data.metadata, metrics, is_refit=True)
    return Experiment(detector, final, data, scored, metrics, timings)


def score_dataset(detector: FraudDetector, dataset: Dataset) -> ScoredDataset:
    """Score labeled rows.

    Args:
        detector: A fitted detector.
        dataset: The rows.

    Returns:
        The rows with their scores and the detector's threshold.
    """
    return ScoredDataset(dataset, detector.scores(dataset), detector.threshold_)


def describe_data(dataset: Dataset, feature_names: list[str]) -> dict[str, Any]:
    """Build the "data" object of a command's JSON output.

    Args:
        dataset: Any subset of the file; the counts refer to the whole file.
        feature_names: The model's features.

    Returns:
        The row count, the fraud count, the features, the label and the excluded columns.
    """
    return {
        "rows": dataset.source_row_count,
        "positives": dataset.source_fraud_count,
        "features": feature_names,
        **dataset.schema.summarize_roles(),
    }


def describe_threshold(detector: FraudDetector) -> dict[str, Any]:
    """Build the "threshold" object of a command's JSON output.

    Args:
        detector: A fitted detector.

    Returns:
        The threshold, its rule and its out-of-fold metrics.
    """
    return {
        "value": detector.threshold_,
        "rule": detector.effective_rule.kind,
        "aim": str(detector.effective_rule),
        "asked_rate": detector.target_alert_rate_,
        "held_out": detector.validation_metrics_,
    }


def describe_importances(detector: FraudDetector) -> dict[str, float]:
    """Build the "feature_importances" object of a command's JSON output.

    Args:
        detector: A fitted detector.

    Returns:
        Each feature's importance, in descending order.
    """
    importances = zip(detector.feature_names, detector.feature_importances_.tolist(), strict=True)
    return dict(sorted(importances, key=lambda item: -item[1]))


@contextmanager
def _time_step(title: str, timings: dict[str, float], key: str) -> Iterator[None]:
    """Show the block as a progress step and store its duration in `timings[key]`."""
    start_time = time.perf_counter()
    with track_step(title):
        yield
    timings[key] = time.perf_counter() - start_time
