"""What a model's reviewer needs to know: its training data, parameters and library versions."""

import platform
from dataclasses import is_dataclass, replace
from datetime import date
from importlib import metadata
from typing import TYPE_CHECKING, Any

import numpy as np

from qfraud.data import Dataset
from qfraud.evaluation.fingerprints import compute_data_fingerprint

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

_PACKAGES = ("qfraud", "numpy", "scipy", "scikit-learn", "polars", "numba", "xgboost", "xgboost-cpu")


def build_review(detector: BaseEstimator, dataset: Dataset) -> dict[str, Any]:
    """Describe a fit.

    Args:
        detector: The detector that is being fitted.
        dataset: Its training rows.

    Returns:
        Plain data under the keys "data", "options" and "versions".
    """
    options = describe_options(detector)
    if (config := dataset.schema.feature_config) is not None:
        options["features"] = _describe_value(replace(config.settings, labels=None))
    return {
        "data": {
            "fingerprint": compute_data_fingerprint(dataset),
            "rows": len(dataset),
            "positives": int(dataset.is_fraud.sum()),
            "label": dataset.schema.label,
            "period": _describe_period(dataset),
        },
        "options": options,
        "versions": get_versions(),
    }


def record_evaluation(
    review: dict[str, Any] | None, split: dict[str, Any], metrics: dict[str, Any], *, is_refit: bool
) -> None:
    """Add test results to a review, under the key "evaluation".

    Args:
        review: The result of `build_review`.
        split: The metadata of the train-test split.
        metrics: The test metrics.
        is_refit: Whether the reviewed model was fitted again on all rows, so that `metrics` are those of the
            model that was fitted on the training set.
    """
    if review is not None:
        review["evaluation"] = _describe_value({"split": split, "metrics": metrics, "is_refit": is_refit})


def describe_options(estimator: BaseEstimator) -> dict[str, Any]:
    """Describe an estimator's parameters, including nested ones.

    Args:
        estimator: Any estimator.

    Returns:
        Plain data by parameter name. An object other than qfraud's settings is reduced to its class name,
        since it may hold a token or rows.
    """
    return {name: _describe_value(value) for name, value in estimator.get_params().items()}


def get_versions() -> dict[str, str]:
    """Get the versions that determine a model's scores.

    Returns:
        The version of Python and of each installed numeric library.
    """
    distributions = {name: next(iter(metadata.distributions(name=name)), None) for name in _PACKAGES}
    versions = {name: distribution.version for name, distribution in distributions.items() if distribution}
    return versions | {"Python": platform.python_version()}


def _describe_value(value: Any) -> Any:
    """Convert a parameter to plain data."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, date):
        return str(value)
    if isinstance(value, list | tuple):
        return [_describe_value(item) for item in value]
    if is_dataclass(value) and type(value).__module__.startswith(("qfraud.evaluation", "qfraud.data")):
        value = vars(value)
    if isinstance(value, dict):
        return {str(key): _describe_value(item) for key, item in value.items()}
    return type(value).__name__


def _describe_period(dataset: Dataset) -> list[str] | None:
    """Return the first and the last time as text, or None without times."""
    if dataset.local_time is None or np.isnan(dataset.local_time).all():
        return None
    bounds = np.nanmin(dataset.local_time), np.nanmax(dataset.local_time)
    if dataset.schema.has_dates:
        return [str(np.datetime64(int(bound), "s")).replace("T", " ") for bound in bounds]
    return [f"{bound:.15g}" for bound in bounds]
