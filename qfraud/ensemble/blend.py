"""The linear blend of the members' margins, and each member's alert threshold."""

import numpy as np

from qfraud.core.calibration import fit_logistic, fit_platt_scaling
from qfraud.evaluation.metrics import rank_scores
from qfraud.evaluation.thresholds import ThresholdRule, choose_threshold
from qfraud.utils.stored import Stored

_L2_PENALTY = 50.0


class Blend(Stored):
    """The log-odds `intercept + margins @ slopes`, with non-negative slopes.

    The blend is monotonic in every member, so it reaches `threshold` where all members reach their own
    thresholds, and is below it where none does.

    Attributes:
        slopes: Coefficient of each member's margin.
        intercept: The constant term.
        thresholds: Each member's margin at `alert_rate`.
        alert_rate: Fraction of the out-of-fold rows on which each member raises an alert.
    """

    def __init__(
        self, slopes: np.ndarray, intercept: float, thresholds: np.ndarray, alert_rate: float
    ) -> None:
        self.slopes, self.intercept = slopes, intercept
        self.thresholds, self.alert_rate = thresholds, alert_rate

    @property
    def threshold(self) -> float:
        """The blend's log-odds at the members' thresholds."""
        return float(self.predict_margin(self.thresholds))

    def predict_margin(self, margins: np.ndarray) -> np.ndarray:
        """Blend the members' margins.

        Args:
            margins: Log-odds, of shape (row_count, member_count).

        Returns:
            Log-odds of fraud per row.
        """
        return self.intercept + (margins * self.slopes).sum(axis=-1)

    def predict_votes(self, margins: np.ndarray) -> np.ndarray:
        """Compare the members' margins with their thresholds.

        Args:
            margins: Log-odds, of shape (row_count, member_count).

        Returns:
            Boolean array of the same shape; True where the member raises an alert.
        """
        return margins >= self.thresholds

    def find_unanimous_rows(self, margins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Find the rows on which the members' votes agree.

        Args:
            margins: Log-odds, of shape (row_count, member_count).

        Returns:
            Boolean masks of the rows on which no member alerts, and on which all do.
        """
        votes = self.predict_votes(margins)
        return ~votes.any(axis=1), votes.all(axis=1)


def find_disagreements(margins: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Find the rows on which the members' votes differ at any alert rate.

    Args:
        margins: Log-odds, of shape (row_count, member_count).
        thresholds: The members' thresholds, of shape (member_count,) or (rate_count, member_count).

    Returns:
        Boolean mask of the rows.
    """
    votes = margins[:, None, :] >= thresholds
    return (votes.any(axis=2) & ~votes.all(axis=2)).any(axis=1)


def compute_thresholds(margins: np.ndarray, weight: np.ndarray, alert_rates: np.ndarray) -> np.ndarray:
    """Compute each member's threshold at several alert rates.

    Args:
        margins: Out-of-fold log-odds, of shape (row_count, member_count).
        weight: Sample weight of each row.
        alert_rates: Fractions of the total weight.

    Returns:
        Margins of shape (rate_count, member_count).
    """
    return np.quantile(margins, 1 - alert_rates, axis=0, weights=weight, method="inverted_cdf")


def make_uniform_blend(member_count: int) -> Blend:
    """Make the blend for a fit without out-of-fold scores.

    Args:
        member_count: Number of members.

    Returns:
        The mean of the margins, with every threshold at probability 0.5.
    """
    return Blend(np.full(member_count, 1 / member_count), 0.0, np.zeros(member_count), np.nan)


def fit_blend(
    margins: np.ndarray, is_fraud: np.ndarray, weight: np.ndarray, alert_rate: float | None
) -> Blend:
    """Fit the blend and the members' thresholds.

    Args:
        margins: Out-of-fold log-odds, of shape (row_count, member_count).
        is_fraud: Label of each row.
        weight: Sample weight of each row.
        alert_rate: Fraction of rows on which each member alerts; None maximizes the members' mean F1.

    Returns:
        The fitted blend.
    """
    scales = np.array([fit_platt_scaling(margin, is_fraud, weight)[0] for margin in margins.T])
    coefficients, intercept = _fit_non_negative_logistic(margins * scales, is_fraud, weight)
    if alert_rate is None:
        alert_rate = _choose_alert_rate(margins, is_fraud, weight, coefficients)
    rule = ThresholdRule("alert_rate", alert_rate)
    thresholds = np.array([choose_threshold(is_fraud, margin, rule, weight) for margin in margins.T])
    return Blend(coefficients * scales, intercept, thresholds, alert_rate)


def _fit_non_negative_logistic(
    columns: np.ndarray, is_fraud: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, float]:
    """Fit coefficients regularized toward equal values, eliminating columns with negative ones."""
    coefficients, active = np.zeros(columns.shape[1]), np.arange(columns.shape[1])
    while len(active) > 1:
        fitted, intercept = fit_logistic(columns[:, active], is_fraud, weight, 1 / len(active), _L2_PENALTY)
        if fitted.min() > 0:
            coefficients[active] = fitted
            return coefficients, intercept
        active = np.delete(active, fitted.argmin())
    coefficients[active], intercept = fit_platt_scaling(columns[:, active[0]], is_fraud, weight)
    return coefficients, intercept


def _choose_alert_rate(
    margins: np.ndarray, is_fraud: np.ndarray, weight: np.ndarray, member_weights: np.ndarray
) -> float:
    """Return the alert rate that maximizes the weighted mean of the members' F1 scores."""
    fraud_weight, rankings = (
        weight @ is_fraud,
        [rank_scores(is_fraud, margin, weight) for margin in margins.T],
    )
    alert_counts = np.minimum(fraud_weight * np.geomspace(0.25, 8, 101), weight.sum())
    true_positives = [
        np.interp(alert_counts, np.append(0, ranking.alert_counts), np.append(0, ranking.true_positives))
        for ranking in rankings
    ]
    best_index = np.argmax(member_weights @ true_positives / (alert_counts + fraud_weight))
    return min(1.0, float(alert_counts[best_index] / weight.sum()))
