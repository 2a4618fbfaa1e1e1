"""Selection of the score threshold at which a row raises an alert."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from qfraud.errors import InputError
from qfraud.evaluation.metrics import SECONDS_PER_DAY, Ranking, rank_scores
from qfraud.utils.stored import Stored
from qfraud.utils.validation import check_choice, check_number

_RULE_DESCRIPTIONS = {
    "f1": "best F1",
    "alert_rate": "alerts on at most {0:.3%} of rows",
    "alerts_per_day": "a daily alert budget of {0:,g}",
    "false_alarm_ratio": "at most {0:,g} false alerts for each true one",
    "precision": "the most frauds at a precision of at least {0:.1%}",
    "review_cost": "least cost, at {0:,g} a review",
}
#: Relative tolerance that keeps an exactly met limit from failing by rounding.
_LIMIT_TOLERANCE = 1e-12


@dataclass(frozen=True)
class ThresholdRule(Stored):
    """The objective of the alert threshold.

    Attributes:
        kind: "f1" maximizes F1. "alert_rate" and "alerts_per_day" limit the number of alerts.
            "false_alarm_ratio" maximizes recall subject to a limit on false positives per true positive.
            "precision" maximizes recall subject to a minimum precision.
            "review_cost" minimizes the undetected fraud amount plus the cost of reviews.
        value: The limit or the cost of one review; None for "f1".
    """

    kind: str = "f1"
    value: float | None = None

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, _RULE_DESCRIPTIONS)
        if self.kind != "f1":
            check_number(self.kind, self.value, 0, 1 if self.kind in ("alert_rate", "precision") else np.inf)
        elif self.value is not None:
            raise InputError(f"kind='f1' takes no value; got value={self.value!r}.")

    def __str__(self) -> str:
        return _RULE_DESCRIPTIONS[self.kind].format(self.value)

    @property
    def is_budget(self) -> bool:
        """Whether the rule limits the number of alerts, and so does not depend on labels."""
        return self.kind in ("alert_rate", "alerts_per_day")

    def resolve_budget(self, rows_per_day: float | None, has_amounts: bool) -> ThresholdRule:
        """Convert a daily alert budget to an alert rate, and check that the rule applies to the rows.

        Args:
            rows_per_day: The result of `compute_rows_per_day`.
            has_amounts: Whether the rows have transaction amounts.

        Returns:
            An "alert_rate" rule for "alerts_per_day"; otherwise this rule.

        Raises:
            InputError: The rule requires times or amounts, which the rows lack.
        """
        if self.kind == "review_cost" and not has_amounts:
            raise InputError("`review_cost` requires an amount column. Set `amount` in training.")
        if self.kind != "alerts_per_day":
            return self
        if rows_per_day is None:
            raise InputError("`alerts_per_day` requires a time column. Set `time` in training.")
        return ThresholdRule("alert_rate", min(1.0, (self.value or 0) / rows_per_day))


def compute_rows_per_day(time: np.ndarray | None, total_weight: float) -> float | None:
    """Compute the mean daily volume. Days without rows, such as weekends, do not count.

    If rows have a time of day, the first and the last day count by the fraction that they cover.

    Args:
        time: Time of each row in seconds, on its own clock.
        total_weight: The sum of the rows' weights.

    Returns:
        The volume, or None without times.
    """
    if time is None or not (is_timed := np.isfinite(time)).any():
        return None
    days = time[is_timed] / SECONDS_PER_DAY
    day_count = float(len(np.unique(np.floor(days))))
    if np.ptp(days % 1):
        day_count -= days.min() % 1 + (1 - days.max() % 1)
    return float(total_weight / max(day_count, 1))


def choose_threshold(
    is_fraud: ArrayLike,
    score: ArrayLike,
    rule: ThresholdRule | None = None,
    sample_weight: np.ndarray | None = None,
    amount: np.ndarray | None = None,
    time: np.ndarray | None = None,
) -> float:
    """Find the threshold that satisfies `rule`, where `score >= threshold` raises an alert.

    Use validation rows: rows that the model was not fitted on and will not be tested on.

    Args:
        is_fraud: Boolean or 0/1 label of each row.
        score: Score of each row; higher means fraud.
        rule: The objective; maximum F1 by default.
        sample_weight: Weight of each row; 1 by default.
        amount: Transaction amount of each row, for "review_cost".
        time: Time of each row in seconds, for "alerts_per_day".

    Returns:
        The midpoint of two adjacent scores, or a value above all scores if no alert is optimal.

    Raises:
        InputError: The arrays are invalid, or `rule` requires `amount` or `time`.
    """
    ranking = rank_scores(is_fraud, score, sample_weight, amount)
    rule = (rule or ThresholdRule()).resolve_budget(
        compute_rows_per_day(time, ranking.alert_counts[-1]), amount is not None
    )
    index, scores = _find_cutoff_index(ranking, rule), ranking.scores
    if index == len(scores):
        return float(scores[-1])
    lower_bound = np.nextafter(scores[index], np.inf)
    return float(max(lower_bound, scores[index - 1] / 2 + scores[index] / 2) if index else lower_bound)


def _find_cutoff_index(ranking: Ranking, rule: ThresholdRule) -> int:
    """Return the index in `ranking.scores` of the highest score that raises no alert."""
    limit = (rule.value or 0) * (1 + _LIMIT_TOLERANCE)
    if rule.kind == "alert_rate":
        return int(np.searchsorted(ranking.alert_counts, limit * ranking.alert_counts[-1], side="right"))
    if rule.kind == "false_alarm_ratio":
        objective = np.where(ranking.false_alarm_ratio <= limit, ranking.true_positives, 0)
    elif rule.kind == "precision":
        is_precise = ranking.precision >= (rule.value or 0) * (1 - _LIMIT_TOLERANCE)
        objective = np.where(is_precise, ranking.true_positives, 0)
    elif rule.kind == "review_cost":
        objective = ranking.amount_caught - limit * ranking.alert_counts
    else:
        objective = ranking.true_positives / (ranking.alert_counts + ranking.true_positives[-1])
    return int(np.argmax(np.append(0, objective)))
