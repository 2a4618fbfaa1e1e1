"""Estimators of the time that a restarted solver needs to reach a target, with bootstrap intervals."""

from collections.abc import Callable

import numpy as np

SUCCESS_PROBABILITY = 0.99
_INTERVAL_QUANTILES = (0.025, 0.975)
_RESAMPLE_COUNT, _MIN_RESAMPLE_COUNT, _MAX_RESAMPLED_RUNS = 2000, 100, 4_000_000

#: Maps each run's seconds and success, along the last axis, to an estimate in seconds.
type Estimator = Callable[[np.ndarray, np.ndarray], np.ndarray]


def estimate_time_to_target(seconds: np.ndarray, is_success: np.ndarray) -> np.ndarray:
    """Estimate the time of enough whole runs to succeed with probability 0.99.

    Args:
        seconds: The duration of each run, along the last axis.
        is_success: Whether each run reached the target.

    Returns:
        The median duration times the run count; infinity if no run succeeded.
    """
    success_rate = is_success.mean(axis=-1)
    with np.errstate(divide="ignore", invalid="ignore"):
        run_count = np.maximum(1, np.ceil(np.log(1 - SUCCESS_PROBABILITY) / np.log(1 - success_rate)))
    return np.where(success_rate > 0, run_count * np.median(seconds, axis=-1), np.inf)


def estimate_expected_time(seconds: np.ndarray, is_success: np.ndarray) -> np.ndarray:
    """Estimate the mean time until the first success.

    Args:
        seconds: The time at which each run reached the target, or its duration if it did not.
        is_success: Whether each run reached the target.

    Returns:
        The total time divided by the number of successes; infinity if there is none.
    """
    success_count = is_success.sum(axis=-1)
    return np.where(success_count > 0, seconds.sum(axis=-1) / np.maximum(success_count, 1), np.inf)


def bootstrap_interval(
    estimator: Estimator, seconds: np.ndarray, is_success: np.ndarray
) -> list[float] | None:
    """Compute a 95% percentile interval by resampling the runs, with a fixed seed.

    Args:
        estimator: `estimate_time_to_target` or `estimate_expected_time`.
        seconds: The estimator's time for each run.
        is_success: Whether each run reached the target.

    Returns:
        The bounds, or None for a single run or no success. The upper bound is infinite if over 2.5% of the
        resamples have no success.
    """
    run_count = len(seconds)
    if run_count < 2 or not is_success.any():
        return None
    resample_count = max(_MIN_RESAMPLE_COUNT, min(_RESAMPLE_COUNT, _MAX_RESAMPLED_RUNS // run_count))
    indices = np.random.default_rng(0).integers(run_count, size=(resample_count, run_count))
    estimates = estimator(seconds[indices], is_success[indices])
    return np.quantile(estimates, _INTERVAL_QUANTILES, method="nearest").tolist()
