"""The margins that a model assigns to test rows, and the two ways in which the papers compute them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.svm import SVC

from qfraud.core.base import FraudClassifier
from qfraud.data import Dataset
from qfraud.evaluation.metrics import Ranking, measure_alerts, rank_scores
from qfraud.qkernel import QuantumKernel

FALSE_ALARM_RATIOS = (5, 25)


@dataclass(frozen=True)
class ScoredRows:
    """Margins of test rows. A positive margin is an alert, since the papers tune no threshold.

    Attributes:
        is_fraud: The labels.
        margin: The model's margins.
        weight: The sample weights.
        amount: The transaction amounts, if any.
        extra_metrics: Further results of the same trial, by name.
    """

    is_fraud: np.ndarray
    margin: np.ndarray
    weight: np.ndarray
    amount: np.ndarray | None = None
    extra_metrics: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The ranking metrics, alert metrics and `extra_metrics`, by name."""
        ranking = self.rank_rows()
        by_count, by_amount = ranking.find_max_recall(FALSE_ALARM_RATIOS)
        hit_rates = zip(FALSE_ALARM_RATIOS, by_count if by_amount is None else by_amount, strict=True)
        return {
            "average_precision": ranking.average_precision,
            "roc_auc": ranking.roc_auc,
            **{f"hit_rate_at_{ratio}": float(rate) for ratio, rate in hit_rates},
            **measure_alerts(self.is_fraud, self.margin > 0, self.weight),
            **self.extra_metrics,
        }

    def rank_rows(self) -> Ranking:
        """Sort the rows by margin.

        Returns:
            The ranking, from which curves and metrics are computed.
        """
        return rank_scores(self.is_fraud, self.margin, self.weight, self.amount)


def fit_and_score(model: FraudClassifier, train: Dataset, test: Dataset, seed: int) -> ScoredRows:
    """Fit a model in place and score test rows.

    Args:
        model: The model.
        train: The training set.
        test: The test set.
        seed: The model's `random_state`.

    Returns:
        The margins of the test rows.
    """
    model.set_params(pos_label=True, random_state=seed).fit(train.features, train.is_fraud, train.weight)
    return score_rows(model, test)


def score_rows(model: FraudClassifier, dataset: Dataset) -> ScoredRows:
    """Score rows with a fitted model.

    Args:
        model: The model.
        dataset: The rows.

    Returns:
        Their margins.
    """
    return ScoredRows(dataset.is_fraud, model.fraud_margin(dataset.features), dataset.weight, dataset.amount)


def fit_and_score_svc(kernel: QuantumKernel, train: Dataset, test: Dataset) -> ScoredRows:
    """Fit scikit-learn's `SVC(C=1)` on the full Gram matrix and score test rows.

    Args:
        kernel: The kernel, which receives the features unscaled.
        train: The training set.
        test: The test set.

    Returns:
        The margins of the test rows.
    """
    inputs = train.features.to_numpy()
    svm = SVC(kernel="precomputed").fit(kernel(inputs), train.is_fraud)
    sums = kernel.compute_weighted_sums(test.features.to_numpy(), inputs[svm.support_], svm.dual_coef_[0])
    return ScoredRows(test.is_fraud, sums + svm.intercept_[0], test.weight)
