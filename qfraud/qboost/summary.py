"""A summary of a fitted QBoost model and of its solver's effect."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qfraud.evaluation.metrics import rank_scores
from qfraud.qboost.classifier import QBoostClassifier

_TOP_LEARNER_COUNT = 8


def summarize_qboost(
    model: QBoostClassifier, X: Any, is_fraud: ArrayLike, weight: ArrayLike | None = None
) -> dict[str, Any]:
    """Summarize the solution, the most important learners and the equal-weights baseline.

    Args:
        model: A fitted classifier.
        X: Test rows.
        is_fraud: Label of each test row.
        weight: Sample weight of each test row; None weights all rows equally.

    Returns:
        A JSON-compatible dict with the keys `solver`, `equal_weights` and `leading_pairs`.
    """
    equal_ranking, problem = rank_scores(is_fraud, model.margin_with(X), weight), model.problem_
    equal_weights = np.ones(problem.size) / (1 if problem.binary else problem.size)
    top_indices = np.argsort(-model.learner_importances_, kind="stable")[:_TOP_LEARNER_COUNT]
    return {
        "solver": model.solution_.summary(),
        "equal_weights": {
            "average_precision": equal_ranking.average_precision,
            "roc_auc": equal_ranking.roc_auc,
            "objective": problem.objective(equal_weights),
        },
        "leading_pairs": [
            {
                "features": model.learner_names_[index],
                "weight": float(model.weights_[index]),
                "importance": float(model.learner_importances_[index]),
            }
            for index in top_indices
            if model.weights_[index]
        ],
    }
