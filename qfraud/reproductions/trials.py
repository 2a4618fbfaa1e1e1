"""Repetition of an experiment, and aggregation of its scores into means with confidence intervals."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from qfraud.data import Dataset
from qfraud.evaluation.intervals import CONFIDENCE, Estimate, estimate_mean
from qfraud.evaluation.metrics import Ranking
from qfraud.parallel import run_tasks
from qfraud.qkernel.backends.base import Backend
from qfraud.reproductions.results import ResultLine
from qfraud.reproductions.scores import ScoredRows
from qfraud.solvers import Solver
from qfraud.utils.progress import track_step

BOOTSTRAP_COUNT = 100

#: The scores of one repeat, by model key.
type Trial = dict[str, ScoredRows]


@dataclass(frozen=True)
class ReproductionConfig:
    """The inputs of a paper's experiments.

    Attributes:
        dataset: The deduplicated rows.
        seeds: One seed per repeat.
        quick: Whether to use small sizes.
        solver: The solver of QBoost's weights.
        max_learners: The maximum number of QBoost's learners.
        consent: Whether a paid solver may submit jobs.
        backend: The backend of the device experiment, or None for the paper's default.
        budget: Seconds of device time on hardware.
    """

    dataset: Dataset
    seeds: range
    quick: bool
    solver: Solver
    max_learners: int
    consent: bool
    backend: str | Backend | None
    budget: float | None


@dataclass(frozen=True)
class RepeatedTrials:
    """The scores of every repeat of one experiment.

    Attributes:
        trials: One trial per seed.
        test_train_ratio: Test rows per training row, which widens the intervals if repeats share rows.
    """

    trials: list[Trial]
    test_train_ratio: float

    def get_values(self, model: str, metric: str) -> np.ndarray:
        """Get one metric of one model.

        Args:
            model: The model's key.
            metric: The metric's name.

        Returns:
            The value in each repeat.
        """
        return np.array([trial[model].metrics[metric] for trial in self.trials])

    def summarize_model(
        self,
        label: str,
        model: str,
        metrics: Sequence[str],
        published: Sequence[float] = (),
        baseline: str | None = None,
    ) -> ResultLine:
        """Estimate a model's mean metrics, or their paired differences from a baseline's.

        Args:
            label: The display name.
            model: The model's key.
            metrics: The metrics' names.
            published: The paper's figures for the leading `metrics`.
            baseline: The key of a model to subtract, repeat by repeat.

        Returns:
            The means with their intervals.
        """
        estimates = {}
        for metric in metrics:
            baseline_values = 0 if baseline is None else self.get_values(baseline, metric)
            estimates[metric] = estimate_mean(
                self.get_values(model, metric) - baseline_values, self.test_train_ratio
            )
        return ResultLine(label, estimates, dict(zip(metrics, published, strict=False)))

    def get_first_rankings(self, model_by_label: Mapping[str, str]) -> dict[str, Ranking]:
        """Get the curves of the first repeat.

        Args:
            model_by_label: Model keys by display name.

        Returns:
            The rankings by display name.
        """
        return {label: self.trials[0][model].rank_rows() for label, model in model_by_label.items()}


def repeat_trial(
    title: str,
    run_trial: Callable[[ReproductionConfig, int], Trial],
    config: ReproductionConfig,
    test_train_ratio: float,
) -> RepeatedTrials:
    """Run a trial for each seed: on a cluster, or else sequentially, since the models use all cores.

    Args:
        title: The progress display's text.
        run_trial: A function of the configuration and a seed.
        config: The data and seeds.
        test_train_ratio: Test rows per training row; 0 if repeats share no rows.

    Returns:
        The scores of all repeats.
    """
    trials = []
    with track_step(title, len(config.seeds)) as advance:
        for trial in run_tasks(run_trial, config, config.seeds, n_jobs=1):
            trials.append(trial)
            advance(1)
    return RepeatedTrials(trials, test_train_ratio)


def bootstrap_metrics(
    label: str, scores: ScoredRows, metrics: Sequence[str], published: dict[str, float], seed: int
) -> ResultLine:
    """Estimate the metrics of a single run, with normal intervals from a Poisson bootstrap of its test rows.

    Args:
        label: The display name.
        scores: The scored test rows.
        metrics: The metrics' names.
        published: The paper's figures, by metric.
        seed: The random seed.

    Returns:
        The metrics with their intervals.
    """
    generator = np.random.default_rng(seed)
    weights = (scores.weight * generator.poisson(size=len(scores.weight)) for _ in range(BOOTSTRAP_COUNT))
    resamples = [replace(scores, weight=weight).metrics for weight in weights]
    estimates = {}
    for metric in metrics:
        standard_error = np.nanstd([resample[metric] for resample in resamples], ddof=1)
        value, half_width = scores.metrics[metric], float(ndtri((1 + CONFIDENCE) / 2) * standard_error)
        estimates[metric] = Estimate(value, value - half_width, value + half_width)
    return ResultLine(label, estimates, published)
