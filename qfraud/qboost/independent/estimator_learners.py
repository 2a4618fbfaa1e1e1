"""Weak learners that are scikit-learn classifiers, fitted per feature subset."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from qfraud.core.samples import EncodedSamples
from qfraud.core.sampling import resample_by_weight
from qfraud.errors import InputError
from qfraud.parallel import run_tasks
from qfraud.utils.progress import track_step
from qfraud.utils.stored import Stored

MAX_GP_ROW_COUNT = 300  # a Gaussian process takes cubic time and quadratic memory in the row count


class EstimatorLearners(Stored):
    """One fitted classifier per feature subset.

    Args:
        subsets: Three column indices per learner, padded with -1.
        models: The classifier of each subset.
    """

    def __init__(self, subsets: np.ndarray, models: list[Any]) -> None:
        self.subsets, self.models = subsets, models

    def take(self, indices: np.ndarray) -> EstimatorLearners:
        """Select learners.

        Args:
            indices: Learner indices.

        Returns:
            The selected learners.
        """
        return EstimatorLearners(self.subsets[indices], [self.models[index] for index in indices])

    def compute_votes(self, matrix: np.ndarray, soft: bool) -> np.ndarray:
        """Evaluate every learner.

        Args:
            matrix: Standardized rows.
            soft: Whether votes are `2 * probability - 1` instead of -1 or 1.

        Returns:
            Votes of shape (row_count, learner_count).
        """
        votes = np.empty((len(self.models), len(matrix)))
        for index, (subset, model) in enumerate(zip(self.subsets, self.models, strict=True)):
            rows = matrix[:, subset[subset >= 0]]
            votes[index] = model.predict_proba(rows)[:, 1] if soft else model.predict(rows)
        return 2 * votes.T - 1


def _make_estimator(learner: Any, soft: bool) -> Any:
    """Create the classifier that a name denotes, or validate a user-supplied one."""
    if learner == "tree":
        from sklearn.tree import DecisionTreeClassifier

        return DecisionTreeClassifier(max_depth=3)
    if learner == "knn":
        from sklearn.neighbors import KNeighborsClassifier

        return KNeighborsClassifier(15)
    if learner == "gp":
        from sklearn.gaussian_process import GaussianProcessClassifier

        return GaussianProcessClassifier(optimizer=None)
    if soft and not hasattr(learner, "predict_proba"):
        raise InputError(
            f"`votes='soft'` requires predict_proba, which {type(learner).__name__} does not define."
        )
    return learner


def fit_estimators(
    learner: Any, soft: bool, seed: int, samples: EncodedSamples, subsets: np.ndarray
) -> EstimatorLearners:
    """Fit a clone of `learner` on each subset.

    Args:
        learner: "tree", "knn", "gp" or a scikit-learn classifier.
        soft: Whether votes require `predict_proba`.
        seed: Random seed.
        samples: Standardized training rows.
        subsets: Three column indices per learner, padded with -1.

    Returns:
        The fitted learners.

    Raises:
        InputError: `soft` is set and `learner` has no `predict_proba`.
    """
    model = clone(_make_estimator(learner, soft))
    if model.get_params().get("random_state", 0) is None:
        model.set_params(random_state=seed)
    if learner == "knn":
        model.set_params(n_neighbors=min(model.n_neighbors, 1 + len(samples) // 4))
    is_weighted = np.ptp(samples.weight) > 1e-9
    is_capped = learner == "gp" and len(samples) > MAX_GP_ROW_COUNT
    if is_capped or (is_weighted and not has_fit_parameter(model, "sample_weight")):
        samples, is_weighted = (
            resample_by_weight(samples, MAX_GP_ROW_COUNT if is_capped else len(samples), seed),
            False,
        )
    models = []
    with track_step("Fitting weak learners", len(subsets)) as advance:
        for fitted in run_tasks(_fit_subset, (model, samples, is_weighted), subsets):
            models.append(fitted)
            advance(1)
    return EstimatorLearners(subsets, models)


def _fit_subset(shared: tuple[Any, EncodedSamples, bool], subset: np.ndarray) -> Any:
    """Fit a clone of the estimator on one feature subset."""
    model, samples, is_weighted = shared
    fit_params = {"sample_weight": samples.weight} if is_weighted else {}
    return clone(model).fit(
        samples.matrix[:, subset[subset >= 0]], samples.is_fraud.astype(int), **fit_params
    )
