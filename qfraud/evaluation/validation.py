"""The scores on which a threshold is chosen, and a compact form of them for model files."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from qfraud.core.base import FraudClassifier
from qfraud.core.samples import OutOfFoldScores
from qfraud.data import Dataset
from qfraud.evaluation.metrics import compute_metrics, get_absolute_amounts
from qfraud.evaluation.thresholds import ThresholdRule, choose_threshold
from qfraud.utils.stored import Stored

#: Each score bin holds this fraction of the weight above it, so alert counts keep this relative precision.
_BIN_WIDTH = 0.01
_AMOUNT_MANTISSA_DECIMALS = 3
#: A period is halved only while its later half contains this many frauds.
_MIN_RECENT_FRAUD_COUNT = 30
#: Two periods differ if their fraud rates have this ratio and this z-score.
_MIN_RATE_RATIO, _MIN_RATE_Z_SCORE = 1.5, 4.0


@dataclass(frozen=True)
class ValidationScores(Stored):
    """Scores of rows that the model was not fitted on.

    Attributes:
        is_fraud: Boolean label of each row.
        score: Fraud probability of each row.
        weight: Weight of each row.
        amount: Transaction amount of each row, or None.
        rows_per_day: Daily volume of all rows, or None without times.
    """

    is_fraud: np.ndarray
    score: np.ndarray
    weight: np.ndarray
    amount: np.ndarray | None
    rows_per_day: float | None

    def __len__(self) -> int:
        return len(self.score)

    def resolve_rule(self, rule: ThresholdRule) -> ThresholdRule:
        """Apply `ThresholdRule.resolve_budget` to these rows.

        Args:
            rule: Any rule.

        Returns:
            The rule, with a daily budget converted to an alert rate.
        """
        return rule.resolve_budget(self.rows_per_day, self.amount is not None)

    def choose_threshold(self, rule: ThresholdRule) -> float:
        """Find the threshold that satisfies a rule on these rows.

        Args:
            rule: The objective.

        Returns:
            The threshold.
        """
        return choose_threshold(self.is_fraud, self.score, self.resolve_rule(rule), self.weight, self.amount)

    def compute_metrics(self, threshold: float) -> dict[str, Any]:
        """Compute the metrics of these rows.

        Args:
            threshold: The alert threshold.

        Returns:
            The metrics under their JSON keys.
        """
        return compute_metrics(self.is_fraud, self.score, threshold, self.weight, self.amount)

    def aggregate_bins(self) -> ValidationScores:
        """Replace the rows by one weighted row per class and score bin. Bins are narrowest at high scores.

        Returns:
            At most a few thousand rows, whose amounts are rounded means.
        """
        scores, score_indices = np.unique(-self.score, return_inverse=True)
        weight_above = np.cumsum(np.bincount(score_indices, self.weight))
        levels = np.log(weight_above + np.finfo(float).tiny) // _BIN_WIDTH
        _, starts, sizes = np.unique(levels, return_index=True, return_counts=True)
        bin_scores = -(scores[starts] + scores[starts + sizes - 1]) / 2
        cells = 2 * np.repeat(np.arange(len(starts)), sizes)[score_indices] + self.is_fraud
        weight = np.bincount(cells, self.weight)
        occupied, amount = np.flatnonzero(weight), None
        if self.amount is not None:
            totals = np.bincount(cells, self.weight * self.is_fraud * get_absolute_amounts(self.amount))
            mantissa, exponent = np.frexp(totals[occupied] / weight[occupied])
            amount = np.ldexp(mantissa.round(_AMOUNT_MANTISSA_DECIMALS), exponent)
        return ValidationScores(
            occupied % 2 == 1, bin_scores[occupied // 2], weight[occupied], amount, self.rows_per_day
        )


def select_validation_scores(
    dataset: Dataset, out_of_fold: OutOfFoldScores, margin_offset: float, rows_per_day: float | None
) -> ValidationScores:
    """Select the out-of-fold scores on which the threshold is chosen.

    Args:
        dataset: The training rows.
        out_of_fold: Their out-of-fold scores.
        margin_offset: Added to the log-odds.
        rows_per_day: Daily volume of all rows.

    Returns:
        All scores or, if the rows have times, those of the latest period with a stable fraud rate.
    """
    rows, margin, weight = out_of_fold.rows, out_of_fold.margin, out_of_fold.weight
    if dataset.time is not None:
        recent = _find_recent_rows(dataset.is_fraud[rows], weight, dataset.time[rows])
        rows, margin, weight = rows[recent], margin[recent], weight[recent]
    amount = None if dataset.amount is None else dataset.amount[rows]
    return ValidationScores(
        dataset.is_fraud[rows], expit(margin + margin_offset), weight, amount, rows_per_day
    )


def get_default_rule(model: FraudClassifier) -> ThresholdRule:
    """Get the threshold rule of a detector that names none.

    Args:
        model: The detector's model.

    Returns:
        The rule for the model's `alert_rate` parameter if it is set, else maximum F1.
    """
    alert_rate = getattr(model, "alert_rate", None)
    return ThresholdRule() if alert_rate is None else ThresholdRule("alert_rate", alert_rate)


def get_model_threshold(
    model: FraudClassifier, rule: ThresholdRule, validation: ValidationScores
) -> float | None:
    """Get an ensemble's own threshold, which preserves the unanimous predictions of its members.

    Args:
        model: The fitted model.
        rule: The detector's rule.
        validation: The model's out-of-fold scores.

    Returns:
        The threshold, or None if the model has none or it does not satisfy `rule`.
    """
    threshold = getattr(model, "threshold_", None)
    if threshold is None or rule != get_default_rule(model):
        return None
    alert_rate = np.average(validation.score >= threshold, weights=validation.weight)
    return threshold if rule.value is None or alert_rate <= rule.value else None


def _find_recent_rows(is_fraud: np.ndarray, weight: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Return the indices of the later half, repeatedly, while the fraud rates of the two halves differ."""
    indices = np.argsort(time, kind="stable")
    while True:
        cumulative = np.cumsum(weight[indices])
        halves = np.split(indices, [np.searchsorted(cumulative, cumulative[-1] / 2)])
        fraud_counts = np.array([is_fraud[half].sum() for half in halves])
        if not _MIN_RECENT_FRAUD_COUNT <= fraud_counts[1] < len(halves[1]) or not len(halves[0]):
            return indices
        rates = [np.average(is_fraud[half], weights=weight[half]) for half in halves]
        z_score = abs(rates[0] - rates[1]) / np.mean(rates) * np.sqrt(fraud_counts.sum()) / 2
        if max(rates) < _MIN_RATE_RATIO * min(rates) or z_score < _MIN_RATE_Z_SCORE:
            return indices
        indices = halves[1]
