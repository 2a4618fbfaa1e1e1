"""Comparison of models on the same repeated splits, with paired differences."""

import importlib
import math
import threading
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone

from qfraud.core.base import FraudClassifier
from qfraud.data import Dataset
from qfraud.data.splits import SplitIndices
from qfraud.errors import InputError
from qfraud.evaluation.detector import FraudDetector
from qfraud.evaluation.experiment import ScoredDataset, describe_data, score_dataset
from qfraud.evaluation.intervals import Estimate, estimate_mean
from qfraud.evaluation.nested_params import find_nested_params
from qfraud.evaluation.parts import Splitting, TrainTestSplit, describe_split, split_at_indices
from qfraud.evaluation.thresholds import ThresholdRule
from qfraud.evaluation.training import Preparation
from qfraud.parallel import has_cluster, run_tasks
from qfraud.utils.progress import logger, track_step
from qfraud.utils.validation import check_choice, check_number

_RATE_METRICS = ("average_precision", "roc_auc", "precision", "recall", "f1", "brier", "precision_at_k")
_COUNT_METRICS = ("true_positives", "false_positives", "false_negatives", "amount_caught", "fraud_amount")
#: Upper limit on the share of rows in all test windows of a repeated time split.
_MAX_TIME_TEST_SHARE = 0.5

#: On a larger table, trials run one at a time on all cores, so that one split and one fit are in memory.
_MAX_CONCURRENT_CELLS = 16_000_000
_MODEL_LIBRARIES = (
    "scipy.optimize",
    "sklearn.decomposition",
    "sklearn.ensemble",
    "sklearn.feature_selection",
    "sklearn.gaussian_process",
    "sklearn.linear_model",
    "sklearn.neighbors",
    "sklearn.svm",
    "qfraud.baselines.boosted_trees",
)

_split_lock = threading.Lock()


@dataclass(frozen=True)
class Trial:
    """The result of one model on one split.

    Attributes:
        metrics: The test metrics.
        timings: Seconds for "fit" and "score".
        score: Fraud probability of each test row.
        threshold: The alert threshold.
    """

    metrics: dict[str, Any]
    timings: dict[str, float]
    score: np.ndarray
    threshold: float


@dataclass(frozen=True)
class Comparison:
    """The result of `compare_models`.

    Attributes:
        dataset: All rows.
        splits: The training indices and the test indices of each split.
        trials: Each model's trials, in the order of `splits`.
        reference: Name of the model against which differences are computed.
        split_metadata: The "split" object of the JSON output.
    """

    dataset: Dataset
    splits: list[SplitIndices]
    trials: dict[str, list[Trial]]
    reference: str
    split_metadata: dict[str, Any]

    def get_values(self, model: str, metric: str = "average_precision") -> np.ndarray:
        """Get a model's metric on each split.

        Args:
            model: The model's name.
            metric: The metric's JSON key.

        Returns:
            One value per split.
        """
        return np.array([trial.metrics[metric] for trial in self.trials[model]])

    def estimate_mean(self, model: str, metric: str = "average_precision") -> Estimate:
        """Estimate the mean of a model's metric over the splits.

        Args:
            model: The model's name.
            metric: The metric's JSON key.

        Returns:
            The mean and its 95% interval.
        """
        mean = self._estimate_interval(self.get_values(model, metric))
        return mean.clip_interval(0, np.inf if metric in _COUNT_METRICS else 1)

    def difference(self, model: str, metric: str = "average_precision") -> Estimate:
        """Estimate the paired difference between a model's metric and the reference model's.

        Args:
            model: The model's name.
            metric: The metric's JSON key.

        Returns:
            The mean difference and its 95% interval.
        """
        return self._estimate_interval(
            self.get_values(model, metric) - self.get_values(self.reference, metric)
        )

    def get_scored_datasets(self, split_index: int = 0) -> dict[str, ScoredDataset]:
        """Get every model's scores of one test set.

        Args:
            split_index: Index into `splits`.

        Returns:
            The scored test set by model name.
        """
        test = self.dataset.take(self.splits[split_index][1])
        return {
            name: ScoredDataset(test, trials[split_index].score, trials[split_index].threshold)
            for name, trials in self.trials.items()
        }

    def summarize(self) -> dict[str, Any]:
        """Convert the result to plain data.

        Returns:
            The JSON output of `qfraud compare`.
        """
        return {
            "data": describe_data(self.dataset, self.dataset.features.columns),
            "split": self.split_metadata,
            "reference": self.reference,
            "models": {name: self._describe_model(name) for name in self.trials},
        }

    def _describe_model(self, model: str) -> dict[str, Any]:
        """Build one entry of the "models" object."""
        trials = self.trials[model]
        estimates = {
            metric: self.estimate_mean(model, metric)
            for metric in (*_RATE_METRICS, *_COUNT_METRICS, "card_precision_at_k")
            if metric in trials[0].metrics
        }
        description = {
            "metrics": {metric: value.mean for metric, value in estimates.items()},
            "intervals": {
                metric: asdict(value) for metric, value in estimates.items() if metric not in _COUNT_METRICS
            },
            "average_precision_by_split": self.get_values(model),
            # The median excludes the first trial's import and compile time.
            "timings": {
                phase: float(np.median([trial.timings[phase] for trial in trials]))
                for phase in ("fit", "score")
            },
        }
        if model != self.reference:
            difference = self.difference(model)
            description["difference"] = asdict(difference) | {"verdict": difference.verdict}
        return description

    def _estimate_interval(self, values: np.ndarray) -> Estimate:
        """Compute the corrected t interval of one value per split."""
        return estimate_mean(values, float(np.mean([len(test) / len(train) for train, test in self.splits])))


def compare_models(
    models: Mapping[str, FraudClassifier],
    dataset: Dataset,
    *,
    repeats: int = 10,
    splitting: Splitting | None = None,
    seed: int = 0,
    reference: str | None = None,
    rule: ThresholdRule | None = None,
    preparation: Preparation | None = None,
    k: int = 100,
    max_paid_jobs: int = 0,
    n_jobs: int | None = None,
) -> Comparison:
    """Fit a clone of each model on each split, in parallel.

    Args:
        models: Unfitted classifiers by name.
        dataset: Labeled rows.
        repeats: Number of splits. Time splits test on successive windows, the latest first.
        splitting: The splits' parameters; by default they are chosen from the data.
        seed: Split `index` and its models use `seed + index`.
        reference: Name of the reference model; "xgboost" if present, else the first model.
        rule: The objective of each model's threshold.
        preparation: Preprocessing of the training rows.
        k: Cutoff of precision at k.
        max_paid_jobs: Number of paid jobs that the comparison may start.
        n_jobs: Number of concurrent trials; by default one per core, or one for a large table.

    Returns:
        All trials and their paired differences.

    Raises:
        InputError: A parameter is invalid, or the comparison needs more than `max_paid_jobs` jobs.
    """
    check_number("repeats", repeats, 1, integer=True)
    if not models:
        raise InputError("models is empty; pass at least one model.")
    reference = reference or ("xgboost" if "xgboost" in models else next(iter(models)))
    check_choice("reference", reference, models)
    if (job_count := count_comparison_jobs(models, repeats)) > max_paid_jobs:
        raise InputError(
            f"This starts at least {job_count:,} paid jobs. Pass max_paid_jobs={job_count} to agree."
        )
    if job_count and has_cluster():
        raise InputError("Paid jobs are submitted and recorded locally only. Run without `on_cluster`.")
    for model in models.values():
        model.check_ready()
    splitting = (splitting or Splitting()).resolve_defaults(dataset)
    splits = _make_splits(dataset, splitting, seed, repeats)
    repeats = len(splits)
    detectors = {name: FraudDetector(model, rule, preparation) for name, model in models.items()}
    context = _TrialContext(dataset, splits, detectors, splitting, seed, k)
    tasks = [(name, split_index) for split_index in range(repeats) for name in models]
    trials: dict[str, list[Trial]] = {name: [] for name in models}
    with track_step("Comparing", len(tasks)) as advance:
        # Paid jobs run sequentially, so that a failure or an interrupt leaves no other job running.
        is_large = n_jobs is None and math.prod(dataset.features.shape) > _MAX_CONCURRENT_CELLS
        results = run_tasks(_run_trial, context, tasks, 1 if job_count or is_large else n_jobs)
        for trial, (name, _) in zip(results, tasks, strict=True):
            trials[name].append(trial)
            advance(1)
    if undefined_count := sum("undefined" in trial.metrics for trial in trials[reference]):
        logger.warning(
            f"{undefined_count} of the {repeats} test sets contain one class; AP and ROC AUC exclude them."
        )
    train_indices, test_indices = splits[0]
    metadata = asdict(splitting) | {"seed": seed, "repeats": repeats}
    metadata |= describe_split(dataset, len(train_indices), test_indices)
    return Comparison(dataset, splits, trials, reference, metadata)


def count_comparison_jobs(models: Mapping[str, FraudClassifier], repeats: int) -> int:
    """Count the paid jobs of a comparison.

    Args:
        models: Classifiers by name.
        repeats: Number of splits.

    Returns:
        A lower bound on the number of jobs.
    """
    return repeats * sum(model.count_paid_jobs() for model in models.values())


def import_model_libraries() -> None:
    """Import the libraries that models load on first use, since concurrent imports of them can fail."""
    for name in _MODEL_LIBRARIES:
        importlib.import_module(name)


@dataclass(frozen=True)
class _TrialContext:
    """The inputs that all trials share."""

    dataset: Dataset
    splits: list[SplitIndices]
    detectors: dict[str, FraudDetector]
    splitting: Splitting
    seed: int
    k: int
    latest_split: dict[int, TrainTestSplit] = field(default_factory=dict)

    def _get_split(self, index: int) -> TrainTestSplit:
        """Return a split's rows. Consecutive trials share one copy, in the layout of the encoder."""
        with _split_lock:
            if index not in self.latest_split:
                self.latest_split.clear()
                self.latest_split[index] = split_at_indices(
                    self.dataset, self.splits[index], asdict(self.splitting)
                )
            return self.latest_split[index]


def _run_trial(context: _TrialContext, task: tuple[str, int]) -> Trial:
    """Fit and evaluate one model on one split."""
    name, split_index = task
    with _split_lock:
        import_model_libraries()  # a cluster's worker has not imported them yet
    detector, seed = clone(context.detectors[name]), context.seed + split_index
    detector.set_params(seed=seed, **dict.fromkeys(find_nested_params(detector, "random_state"), seed))
    data_split = context._get_split(split_index)
    detector.model.check_cost(len(data_split.train), len(data_split.test))
    detector.fit_split(data_split, scores_only=True)
    start_time = time.perf_counter()
    scored = score_dataset(detector, data_split.test)
    timings = {"fit": detector.fit_seconds_, "score": time.perf_counter() - start_time}
    return Trial(scored.compute_metrics(context.k), timings, scored.score, detector.threshold_)


def _make_splits(dataset: Dataset, splitting: Splitting, seed: int, repeats: int) -> list[SplitIndices]:
    """Make reseeded random splits, or time splits on as many successive test windows as the rows allow."""
    if splitting.kind != "time" or repeats == 1:
        return [splitting.compute_indices(dataset, seed + index) for index in range(repeats)]
    if splitting.test_from is not None:
        raise InputError(f"`test_from` defines one split, so it requires `repeats=1`; got {repeats}.")
    # Repeating one time split would give equal results and a zero-width interval.
    window_weight = dataset.weight.sum() * min(splitting.test_share, _MAX_TIME_TEST_SHARE / repeats)
    without_features = replace(dataset, features=pl.DataFrame(), ids=pl.DataFrame())
    indices, splits = np.arange(len(dataset)), list[SplitIndices]()
    while len(splits) < repeats:
        earlier = without_features.take(indices)
        try:
            test_size = max(float(window_weight / earlier.weight.sum()), 0.001)
            train, test = replace(splitting, test_size=test_size).compute_indices(earlier, seed)
        except InputError as error:
            if not splits:
                raise
            logger.warning(f"The rows allow only {len(splits)} of {repeats} test windows. {error}")
            break
        splits.append((indices[train], indices[test]))
        times = np.asarray(earlier.time)
        indices = indices[times < times[test].min()]
    return splits
