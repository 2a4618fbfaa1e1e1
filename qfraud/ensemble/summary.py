"""Comparison of an ensemble with its members and with simpler ways to combine them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from qfraud.ensemble.blend import find_disagreements
from qfraud.ensemble.classifier import DisagreementEnsemble
from qfraud.evaluation.metrics import compute_metrics, measure_alerts, rank_scores


def review_ensemble(
    model: DisagreementEnsemble, X: Any, is_fraud: ArrayLike, weight: ArrayLike | None = None
) -> dict[str, Any]:
    """Evaluate an ensemble, its members and alternative combinations at the ensemble's operating point.

    The alternative "oracle" uses the labels to follow any member that is correct, so it is an upper bound.

    Args:
        model: A fitted ensemble.
        X: Test rows.
        is_fraud: Their labels.
        weight: Their sample weights; None weights them equally.

    Returns:
        JSON-serializable metrics under the keys "members", "alternatives", "disputes" and "second_stage",
        and "solver" if a member has a solver.
    """
    matrix, blend, names = model._encode(X), model.blend_, list(model.members_)
    is_fraud = np.asarray(is_fraud, dtype=bool)
    weights = np.ones(len(is_fraud)) if weight is None else np.asarray(weight, dtype=np.float64)
    margins = model._predict_member_margins(matrix)

    def evaluate_scores(scores: np.ndarray, threshold: float) -> dict[str, Any]:
        ranking = rank_scores(is_fraud, scores, weights)
        metrics = {"average_precision": ranking.average_precision, "roc_auc": ranking.roc_auc}
        return metrics | measure_alerts(is_fraud, scores >= threshold, weights)

    combined, excess = model._combine_margins(matrix, margins), margins - blend.thresholds
    alternatives = {
        "ensemble": evaluate_scores(combined, blend.threshold),
        "blend": evaluate_scores(blend.predict_margin(margins), blend.threshold),
        "averaging": evaluate_scores(expit(margins).mean(axis=1), expit(blend.thresholds).mean()),
    }
    if model.stacking_ is not None:
        slopes, _ = model.stacking_
        alternatives["stacking"] = evaluate_scores(margins @ slopes, blend.thresholds @ slopes)
    alternatives["oracle"] = evaluate_scores(np.where(is_fraud, excess.max(axis=1), excess.min(axis=1)), 0)
    votes, is_disputed = blend.predict_votes(margins), find_disagreements(margins, blend.thresholds)
    alerts = dict(zip(names, votes.T, strict=True)) | {"ensemble": combined >= blend.threshold}
    is_changed = alerts["ensemble"] != (blend.predict_margin(margins) >= blend.threshold)
    is_detected_once = is_fraud & (votes.sum(axis=1) == 1)
    solutions = [member.solution_ for member in model.members_.values() if hasattr(member, "solution_")]
    return {
        **({"solver": solutions[0].summary()} if solutions else {}),
        "members": {
            name: compute_metrics(is_fraud, expit(margin), expit(threshold), weights)
            for name, margin, threshold in zip(names, margins.T, blend.thresholds, strict=True)
        },
        "alternatives": alternatives,
        "disputes": {
            "rows": float(weights @ is_disputed),
            "frauds": float(weights @ (is_disputed & is_fraud)),
            "right": {
                name: float(weights @ (is_disputed & (is_alert == is_fraud)))
                for name, is_alert in alerts.items()
            },
            "caught_alone": {name: float(weights @ (is_detected_once & alerts[name])) for name in names},
        },
        "second_stage": {
            "meta": None if model.meta_classifier_ is None else model.meta,
            "fallback": model.fallback_,
            "changed_alerts": float(weights @ is_changed),
            "changed_alerts_right": float(weights @ (is_changed & (alerts["ensemble"] == is_fraud))),
            "average_precision": alternatives["ensemble"]["average_precision"],
            "average_precision_without_meta": alternatives["blend"]["average_precision"],
            "alert_rate": blend.alert_rate,
            "shares": dict(zip(names, (blend.slopes / blend.slopes.sum()).tolist(), strict=True)),
            "folds_ran_locally": bool(model.get_local_params()),
        },
    }
