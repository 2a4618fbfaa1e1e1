"""Weighted logistic fits with few coefficients, which convert scores to log-odds."""

import numpy as np
from scipy.special import expit

_MIN_SLOPE = 0.05
_MAX_NEWTON_STEPS = 100


def compute_row_losses(margin: np.ndarray, is_fraud: np.ndarray) -> np.ndarray:
    """Compute the logistic loss of each row.

    Args:
        margin: Log-odds of fraud.
        is_fraud: The labels.

    Returns:
        The losses.
    """
    signed_margin = np.where(is_fraud, -margin, margin)
    return np.maximum(signed_margin, 0) + np.log1p(np.exp(-np.abs(signed_margin)))


def compute_log_loss(margin: np.ndarray, is_fraud: np.ndarray, weight: np.ndarray) -> float:
    """Compute the total logistic loss.

    Args:
        margin: Log-odds of fraud.
        is_fraud: The labels.
        weight: The sample weights.

    Returns:
        The weighted sum of the rows' losses.
    """
    return float((weight * compute_row_losses(margin, is_fraud)).sum(dtype=np.float64))


def compute_base_margin(is_fraud: np.ndarray, weight: np.ndarray) -> float:
    """Compute the best constant score.

    Args:
        is_fraud: The labels.
        weight: The sample weights.

    Returns:
        The log-odds of the weighted fraud rate.
    """
    legitimate_weight, fraud_weight = np.bincount(is_fraud, weight, minlength=2)
    return float(np.log(fraud_weight / legitimate_weight))


def normalize_weights(is_fraud: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Rescale sample weights, so that penalties do not depend on their scale.

    Args:
        is_fraud: The labels.
        weight: The sample weights.

    Returns:
        Weights with which the smaller class total equals the minority class's row count.
    """
    fraud_count = np.count_nonzero(is_fraud)
    return weight * (min(fraud_count, len(is_fraud) - fraud_count) / np.bincount(is_fraud, weight).min())


def fit_logistic(
    matrix: np.ndarray, is_fraud: np.ndarray, weight: np.ndarray, prior: np.ndarray | float, l2_penalty: float
) -> tuple[np.ndarray, float]:
    """Fit a logistic regression by Newton's method.

    Args:
        matrix: Rows by features.
        is_fraud: The labels.
        weight: The sample weights.
        prior: The value toward which the coefficients shrink.
        l2_penalty: The L2 coefficient on their distance from `prior`.

    Returns:
        The coefficients and the intercept.
    """
    mean = np.average(matrix, axis=0, weights=weight)
    design = np.column_stack([matrix - mean, np.ones(len(matrix))])
    penalties = np.append(np.full(matrix.shape[1], l2_penalty), 1e-9)
    target = np.append(np.broadcast_to(prior, matrix.shape[1]), 0.0)

    def compute_objective(candidate: np.ndarray) -> float:
        return (
            compute_log_loss(design @ candidate, is_fraud, weight) + penalties @ (candidate - target) ** 2 / 2
        )

    base_margin = compute_base_margin(is_fraud, weight)
    current = min(
        (np.append(start, base_margin) for start in (target[:-1], 0 * target[:-1])), key=compute_objective
    )
    for _ in range(_MAX_NEWTON_STEPS):
        probability = expit(design @ current)
        gradient = np.einsum("ij,i->j", design, weight * (is_fraud - probability)) - penalties * (
            current - target
        )
        hessian = np.einsum("ij,ik->jk", design * (weight * probability * (1 - probability))[:, None], design)
        step = np.linalg.solve(hessian + np.diag(penalties), gradient)
        if gradient @ step < 1e-6:
            break
        objective = compute_objective(current)
        while compute_objective(current + step) > objective:  # a full step overshoots when fraud is rare
            step /= 2
        current = current + step
    return current[:-1], float(current[-1] - current[:-1] @ mean)


def fit_platt_scaling(
    score: np.ndarray, is_fraud: np.ndarray, weight: np.ndarray, prior: float = 1.0, l2_penalty: float = 0.25
) -> tuple[float, float]:
    """Fit an increasing linear map from scores to log-odds.

    Args:
        score: Each row's uncalibrated score.
        is_fraud: The labels.
        weight: The sample weights.
        prior: The value toward which the slope shrinks.
        l2_penalty: The L2 coefficient on its distance from `prior`.

    Returns:
        The slope and the intercept. An uninformative score gets a small positive slope.
    """
    (slope,), intercept = fit_logistic(score[:, None], is_fraud, weight, prior, l2_penalty)
    if slope >= _MIN_SLOPE:
        return float(slope), intercept
    mean_score = float(np.average(score, weights=weight))
    return _MIN_SLOPE, compute_base_margin(is_fraud, weight) - _MIN_SLOPE * mean_score


def fit_intercept(
    margin: np.ndarray, is_fraud: np.ndarray, weight: np.ndarray, l2_penalty: float = 0.0
) -> float:
    """Fit a logistic intercept, with `margin` as a fixed offset.

    Args:
        margin: Log-odds of fraud.
        is_fraud: The labels.
        weight: The sample weights.
        l2_penalty: The L2 coefficient on the intercept; 0 disables it.

    Returns:
        The intercept.
    """
    from scipy.optimize import brentq

    def compute_gradient(intercept: float) -> float:
        return weight @ (expit(margin + intercept) - is_fraud) + l2_penalty * intercept

    bound = np.abs(margin).max(initial=0) + 100
    return brentq(compute_gradient, -bound, bound)
