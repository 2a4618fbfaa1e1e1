"""Metrics of fraud scores. A row of weight w counts as w rows; an undefined metric is NaN."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qfraud.errors import InputError
from qfraud.utils.validation import check_number

SECONDS_PER_DAY = 86_400.0
#: Share of the calibration bins that is allotted to frauds; legitimate rows get the rest.
_FRAUD_BIN_SHARE, _LEGITIMATE_BIN_SHARE = 0.8, 0.2


@dataclass(frozen=True)
class Ranking:
    """Cumulative weighted counts at each distinct score, in descending order of score.

    Attributes:
        scores: The distinct scores.
        true_positives: Weight of the frauds whose score is at least that score.
        false_positives: Weight of the legitimate rows whose score is at least that score.
        amount_caught: Total amount of those frauds, or None without amounts.
    """

    scores: np.ndarray
    true_positives: np.ndarray
    false_positives: np.ndarray
    amount_caught: np.ndarray | None

    @property
    def alert_counts(self) -> np.ndarray:
        """Weight of all rows at or above each score."""
        return self.true_positives + self.false_positives

    @property
    def precision(self) -> np.ndarray:
        """Precision at each score."""
        return self.true_positives / self.alert_counts

    @property
    def recall(self) -> np.ndarray:
        """Recall (the hit rate by count) at each score."""
        return _divide_by_total(self.true_positives)

    @property
    def amount_recall(self) -> np.ndarray | None:
        """Share of the fraud amount that is detected at each score, or None without amounts."""
        return None if self.amount_caught is None else _divide_by_total(self.amount_caught)

    @property
    def false_positive_rate(self) -> np.ndarray:
        """False positive rate at each score."""
        return _divide_by_total(self.false_positives)

    @property
    def false_alarm_ratio(self) -> np.ndarray:
        """False positives per true positive at each score; infinite above the highest fraud score."""
        with np.errstate(divide="ignore"):
            return self.false_positives / self.true_positives

    @property
    def has_both_classes(self) -> bool:
        """Whether both classes have positive weight."""
        return bool(self.true_positives[-1] > 0 and self.false_positives[-1] > 0)

    @property
    def average_precision(self) -> float:
        """Step-wise area under the precision-recall curve; NaN with one class."""
        if not self.has_both_classes:
            return np.nan
        return float(_integrate_precision_recall(self.true_positives, self.false_positives))

    @property
    def roc_auc(self) -> float:
        """Area under the ROC curve; NaN with one class."""
        if not self.has_both_classes:
            return np.nan
        return float(_integrate_roc(self.true_positives, self.false_positives))

    def find_max_recall(self, max_ratios: ArrayLike) -> tuple[np.ndarray, np.ndarray | None]:
        """Find the highest recall whose false-alarm ratio does not exceed each limit.

        Args:
            max_ratios: Upper limits on false positives per true positive.

        Returns:
            Recall by count, and recall by amount (None without amounts), for each limit.
        """
        suffix_minimum = np.minimum.accumulate(self.false_alarm_ratio[::-1])[::-1]
        indices, amount_recall = np.searchsorted(suffix_minimum, max_ratios, side="right"), self.amount_recall
        recall = np.append(0, self.recall)[indices]
        return recall, None if amount_recall is None else np.append(0, amount_recall)[indices]

    def compute_precision_at(self, k: float) -> float:
        """Compute the precision of the `k` highest scores.

        Args:
            k: Number of alerts. Rows that tie at the cutoff count proportionally.

        Returns:
            The share of frauds among those alerts.
        """
        true_positives = float(
            np.interp(k, np.append(0, self.alert_counts), np.append(0, self.true_positives))
        )
        return true_positives / min(k, float(self.alert_counts[-1]))


def rank_scores(
    is_fraud: ArrayLike,
    score: ArrayLike,
    sample_weight: ArrayLike | None = None,
    amount: ArrayLike | None = None,
) -> Ranking:
    """Sort the rows once, for every metric and curve that depends only on the order of scores.

    Args:
        is_fraud: Boolean or 0/1 label of each row.
        score: Score of each row; higher means fraud.
        sample_weight: Weight of each row; 1 by default.
        amount: Transaction amount of each row.

    Returns:
        Cumulative counts at each distinct score.

    Raises:
        InputError: The shapes differ, a label is not binary, a score is NaN or the weights are invalid.
    """
    is_fraud, score, sample_weight = _validate_arrays(is_fraud, score, sample_weight)
    order = np.argsort(-score)
    order = order[sample_weight[order] > 0]
    score, fraud_weight = score[order], (sample_weight * is_fraud)[order]
    tie_ends = np.flatnonzero(np.append(score[1:] != score[:-1], True))
    amount_caught = (
        None if amount is None else np.cumsum(fraud_weight * get_absolute_amounts(amount)[order])[tie_ends]
    )
    false_positives = np.cumsum(sample_weight[order] - fraud_weight)[tie_ends]
    return Ranking(score[tie_ends], np.cumsum(fraud_weight)[tie_ends], false_positives, amount_caught)


def average_precision(is_fraud: ArrayLike, score: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Compute the step-wise area under the precision-recall curve.

    Linear interpolation would overestimate the area for a score with few distinct values.

    Args:
        is_fraud: Boolean or 0/1 label of each row.
        score: Score of each row; higher means fraud.
        sample_weight: Weight of each row; 1 by default.

    Returns:
        The average precision, or NaN if the rows have one class.
    """
    return rank_scores(is_fraud, score, sample_weight).average_precision


def roc_auc(is_fraud: ArrayLike, score: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Compute the probability that a fraud scores above a legitimate row; a tie counts as one half.

    Args:
        is_fraud: Boolean or 0/1 label of each row.
        score: Score of each row; higher means fraud.
        sample_weight: Weight of each row; 1 by default.

    Returns:
        The area under the ROC curve, or NaN if the rows have one class.
    """
    return rank_scores(is_fraud, score, sample_weight).roc_auc


def compute_batch_metric(
    metric: str, is_fraud: np.ndarray, scores: np.ndarray, sample_weight: np.ndarray
) -> np.ndarray:
    """Compute a ranking metric for many score vectors of the same rows, without input validation.

    Args:
        metric: "average_precision" or "roc_auc".
        is_fraud: Boolean label of each row; both classes must occur.
        scores: Array of shape (vector_count, row_count).
        sample_weight: Positive weight of each row.

    Returns:
        The metric of each score vector.
    """
    order = np.argsort(-scores)
    sorted_scores = np.take_along_axis(scores, order, axis=1)
    counts = [(sample_weight * is_member)[order].cumsum(axis=1) for is_member in (is_fraud, ~is_fraud)]
    if (is_tied := sorted_scores[:, :-1] == sorted_scores[:, 1:]).any():
        for cumulative in counts:  # tied rows all take the count at the end of their tie
            cumulative[:, :-1][is_tied] = np.inf
            np.minimum.accumulate(cumulative[:, ::-1], axis=1, out=cumulative[:, ::-1])
    return {"average_precision": _integrate_precision_recall, "roc_auc": _integrate_roc}[metric](*counts)


def compute_card_precision_at_k(
    is_fraud: ArrayLike,
    score: ArrayLike,
    card: ArrayLike,
    time: ArrayLike,
    k: int,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute the daily precision of the `k` highest-scoring cards (Le Borgne et al., 2022).

    A card's score is its maximum of the day and its weight is the minimum of its rows' weights.
    A detected card is blocked, and so excluded from later days.

    Args:
        is_fraud: Boolean or 0/1 label of each row.
        score: Score of each row; higher means fraud.
        card: Card identifier of each row.
        time: Time of each row, in seconds.
        k: Number of cards reviewed per day.
        sample_weight: Weight of each row; 1 by default.

    Returns:
        The mean over days, or NaN if no row has a time.
    """
    check_number("k", k, 1, integer=True)
    is_fraud, score, sample_weight = _validate_arrays(is_fraud, score, sample_weight)
    card_ids, card_codes = np.unique(card, return_inverse=True)
    is_blocked, daily_precisions = np.zeros(len(card_ids), dtype=bool), []
    for indices in group_indices_by_value(np.asarray(time) // SECONDS_PER_DAY).values():
        indices = indices[~is_blocked[card_codes[indices]] & (sample_weight[indices] > 0)]
        if not len(indices):
            continue
        indices = indices[np.argsort(card_codes[indices], kind="stable")]
        active_cards, starts = np.unique(card_codes[indices], return_index=True)
        has_fraud = np.logical_or.reduceat(is_fraud[indices], starts)
        card_score = np.maximum.reduceat(score[indices], starts)
        card_weight = np.minimum.reduceat(sample_weight[indices], starts)
        daily_precisions.append(rank_scores(has_fraud, card_score, card_weight).compute_precision_at(k))
        order = np.argsort(-card_score, kind="stable")
        reviewed = order[np.cumsum(card_weight[order]) <= k]
        is_blocked[active_cards[reviewed[has_fraud[reviewed]]]] = True
    return float(np.mean(daily_precisions)) if daily_precisions else np.nan


def compute_metrics(
    is_fraud: ArrayLike,
    score: ArrayLike,
    threshold: float,
    sample_weight: ArrayLike | None = None,
    amount: ArrayLike | None = None,
) -> dict[str, Any]:
    """Compute the ranking, calibration and alert metrics of fraud probabilities.

    Args:
        is_fraud: Boolean or 0/1 label of each row.
        score: Fraud probability of each row.
        threshold: A row is an alert if `score >= threshold`.
        sample_weight: Weight of each row; 1 by default.
        amount: Transaction amount of each row.

    Returns:
        "average_precision", "roc_auc", "brier" and the keys of `measure_alerts`. If the rows have one
        class, "undefined" holds the reason why the ranking metrics are NaN.
    """
    is_fraud, score, sample_weight = _validate_arrays(is_fraud, score, sample_weight)
    ranking = rank_scores(is_fraud, score, sample_weight)
    metrics: dict[str, Any] = {
        "average_precision": ranking.average_precision,
        "roc_auc": ranking.roc_auc,
        "brier": float(np.average((score - is_fraud) ** 2, weights=sample_weight)),
        **measure_alerts(is_fraud, score >= threshold, sample_weight, amount),
    }
    if not ranking.has_both_classes:
        absent = "legitimate row" if ranking.true_positives[-1] else "fraud"
        metrics["undefined"] = f"Average precision and ROC AUC are undefined: these rows contain no {absent}."
    return metrics


def measure_alerts(
    is_fraud: ArrayLike,
    is_alert: ArrayLike,
    sample_weight: ArrayLike | None = None,
    amount: ArrayLike | None = None,
) -> dict[str, float]:
    """Compute the confusion matrix of binary predictions and the metrics derived from it.

    Args:
        is_fraud: Boolean or 0/1 label of each row.
        is_alert: Binary prediction for each row.
        sample_weight: Weight of each row; 1 by default.
        amount: Transaction amount of each row; adds the metrics by amount.

    Returns:
        The metrics under their JSON keys.
    """
    is_fraud, is_alert, sample_weight = _validate_arrays(is_fraud, is_alert, sample_weight)
    is_alert = is_alert.astype(bool)
    confusion = np.bincount(2 * is_fraud + is_alert, sample_weight, minlength=4).tolist()
    true_negatives, false_positives, false_negatives, true_positives = confusion
    total = true_negatives + false_positives + false_negatives + true_positives
    metrics = {
        "precision": _divide_or_nan(true_positives, true_positives + false_positives),
        "recall": _divide_or_nan(true_positives, true_positives + false_negatives),
        "f1": _divide_or_nan(2 * true_positives, 2 * true_positives + false_positives + false_negatives),
        "accuracy": (true_positives + true_negatives) / total,
        "alert_rate": (true_positives + false_positives) / total,
        "false_alarm_ratio": _divide_or_nan(false_positives, true_positives),
        "true_positives": true_positives,
        "false_positives": false_positives,
        "false_negatives": false_negatives,
        "true_negatives": true_negatives,
    }
    if amount is not None:
        loss = sample_weight * is_fraud * get_absolute_amounts(amount)
        amount_caught, fraud_amount = float(loss[is_alert].sum()), float(loss.sum())
        metrics |= {
            "amount_caught": amount_caught,
            "fraud_amount": fraud_amount,
            "amount_hit_rate": _divide_or_nan(amount_caught, fraud_amount),
        }
    return metrics


def compute_calibration_curve(
    is_fraud: ArrayLike, score: ArrayLike, sample_weight: ArrayLike | None = None, bin_count: int = 8
) -> tuple[np.ndarray, np.ndarray]:
    """Compute a reliability curve.

    Bin edges are quantiles of a mixture of the two classes' score distributions. Quantiles of all rows
    would put every fraud in one bin when frauds are rare.

    Args:
        is_fraud: Boolean or 0/1 label of each row.
        score: Fraud probability of each row.
        sample_weight: Weight of each row; 1 by default.
        bin_count: Maximum number of bins.

    Returns:
        The mean predicted probability and the observed fraud rate of each non-empty bin.
    """
    is_fraud, score, sample_weight = _validate_arrays(is_fraud, score, sample_weight)
    ranking = rank_scores(is_fraud, score, sample_weight)
    quantile = (
        np.nan_to_num(ranking.recall) * _FRAUD_BIN_SHARE
        + np.nan_to_num(ranking.false_positive_rate) * _LEGITIMATE_BIN_SHARE
    )
    edge_indices = np.searchsorted(quantile, np.arange(1, bin_count) / bin_count).clip(max=len(quantile) - 1)
    bin_index = np.searchsorted(np.unique(ranking.scores[edge_indices]), score, side="right")
    total, predicted, observed = (
        np.bincount(bin_index, sample_weight * values) for values in (1, score, is_fraud)
    )
    return predicted[total > 0] / total[total > 0], observed[total > 0] / total[total > 0]


def group_indices_by_value(values: np.ndarray) -> dict[float, np.ndarray]:
    """Group row indices by value.

    Args:
        values: One number per row. Rows with NaN are excluded.

    Returns:
        The indices of each distinct value, in ascending order of value.
    """
    order = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
    distinct, starts = np.unique(values[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts[1:]), strict=False))


def get_absolute_amounts(amount: ArrayLike) -> np.ndarray:
    """Return the magnitude of each amount, since ledgers record debits with either sign.

    Args:
        amount: Transaction amounts.

    Returns:
        Absolute values, with 0 for a missing or infinite amount.
    """
    return np.abs(np.nan_to_num(np.asarray(amount, dtype=np.float64), posinf=0, neginf=0))


def _integrate_precision_recall(true_positives: np.ndarray, false_positives: np.ndarray) -> np.ndarray:
    """Compute average precision from cumulative counts along the last axis."""
    precision = true_positives / (true_positives + false_positives)
    return np.sum(np.diff(true_positives / true_positives[..., -1:], prepend=0) * precision, axis=-1)


def _integrate_roc(true_positives: np.ndarray, false_positives: np.ndarray) -> np.ndarray:
    """Compute ROC AUC by the trapezoidal rule from cumulative counts along the last axis."""
    recall = true_positives / true_positives[..., -1:]
    heights = recall - np.diff(recall, prepend=0) / 2
    return np.sum(np.diff(false_positives / false_positives[..., -1:], prepend=0) * heights, axis=-1)


def _validate_arrays(
    is_fraud: ArrayLike, score: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Convert labels to booleans and scores and weights to floats, or raise `InputError`."""
    labels, score = np.asarray(is_fraud), np.asarray(score, dtype=np.float64)
    weight = np.ones(score.shape) if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
    if labels.ndim != 1 or not labels.shape == score.shape == weight.shape:
        raise InputError(
            "is_fraud, score and sample_weight must be one-dimensional and of equal length; got shapes "
            f"{labels.shape}, {score.shape} and {weight.shape}."
        )
    if labels.dtype != bool and not np.isin(labels, (0, 1)).all():
        raise InputError("is_fraud must contain True and False, or 1 and 0. Pass labels == fraud_label.")
    if np.isnan(score).any():
        raise InputError(f"score contains {np.isnan(score).sum():,} NaN values; every row requires a score.")
    if not ((weight >= 0).all() and 0 < weight.sum() < np.inf):
        raise InputError(
            "Metrics require at least one row, and a finite, non-negative sample_weight with a positive sum."
        )
    return labels.astype(bool, copy=False), score, weight


def _divide_or_nan(numerator: float, denominator: float) -> float:
    """Divide, with NaN for a zero denominator."""
    return numerator / denominator if denominator else np.nan


def _divide_by_total(cumulative: np.ndarray) -> np.ndarray:
    """Normalize a cumulative sum by its last element; NaN if that is zero."""
    return cumulative / (cumulative[-1] or np.nan)
