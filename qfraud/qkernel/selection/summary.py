"""A summary of a feature search, and its comparison with XGBoost's and a random forest's selections."""

from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.utils import _safe_indexing

from qfraud.baselines.classifier import Baseline
from qfraud.core.encoding import Encoder
from qfraud.core.samples import EncodedSamples
from qfraud.data import Dataset
from qfraud.evaluation.metrics import rank_scores
from qfraud.preprocessing.standardization import Standardizer
from qfraud.qkernel.selection.constants import DEFAULT_ROW_COUNT
from qfraud.qkernel.selection.selector import QuantumFeatureSelector
from qfraud.qkernel.svm.row_sampler import draw_weighted_sample
from qfraud.utils.progress import track_step


def select_classical_features(
    X: Any, is_fraud: np.ndarray, feature_count: int, seed: int = 0, weight: np.ndarray | None = None
) -> dict[str, list[str]]:
    """Select columns by the feature importances of two tree ensembles.

    Args:
        X: Training rows.
        is_fraud: Label of each row.
        feature_count: Number of columns to select.
        seed: Seed of the row sample and the trees.
        weight: Weight of each row.

    Returns:
        Column names for "xgboost" (total gain) and "forest" (impurity decrease), most important first.
    """
    subset, encoder = _encode_sample(X, is_fraud, weight, "hard", seed)
    selections = {}
    for kind in ("xgboost", "forest"):
        importances = Baseline(kind, random_state=seed).fit_encoded(subset, encoder).feature_importances_
        indices = np.argsort(-importances, kind="stable")[:feature_count]
        selections[kind] = [encoder.names[index] for index in indices]
    return selections


def compute_feature_correlation(
    X: Any, is_fraud: np.ndarray, seed: int = 0, weight: np.ndarray | None = None
) -> np.ndarray:
    """Compute Spearman correlations on a random sample of rows.

    Args:
        X: The columns. A category counts as its fraud rate, and a missing value as the median.
        is_fraud: Label of each row.
        seed: Seed of the sample.
        weight: Weight of each row.

    Returns:
        A square matrix; 0 off the diagonal for a constant column.
    """
    subset, encoder = _encode_sample(X, is_fraud, weight, "random", seed)
    values = Standardizer(subset, encoder.is_category, slice(None)).impute(subset.matrix)
    with np.errstate(invalid="ignore"):
        correlation = np.atleast_2d(np.nan_to_num(np.corrcoef(rankdata(values, axis=0).T)))
    np.fill_diagonal(correlation, 1)
    return correlation


def review_selection(selector: QuantumFeatureSelector, train: Dataset, test: Dataset) -> dict[str, Any]:
    """Train and test the same QSVM on the selector's columns and on two classical selections.

    Args:
        selector: A selector fitted on `train`.
        train: Training rows.
        test: Test rows, which no selection method has seen.

    Returns:
        JSON-serializable data: `selected` lists the selector's columns, `search` describes its rounds,
        `picks` has each method's columns and test metrics, and `correlation` is the matrix of
        `compute_feature_correlation` for `selected`.
    """
    with track_step("Selecting with XGBoost and a random forest"):
        selections = {"quantum": selector.selected_} | select_classical_features(
            train.features, train.is_fraud, len(selector.selected_), selector.seed_, train.weight
        )
    results = {}
    with track_step("Testing the selections"):
        for method, features in selections.items():
            model = selector.classifier(features).set_params(pos_label=True)
            model.fit(train.features[features], train.is_fraud, train.weight)
            ranking = rank_scores(test.is_fraud, model.fraud_margin(test.features), test.weight)
            results[method] = {
                "features": features,
                "average_precision": ranking.average_precision,
                "roc_auc": ranking.roc_auc,
            }
    features = train.features[selector.selected_]
    correlation = compute_feature_correlation(features, train.is_fraud, selector.seed_, train.weight)
    return {
        "selected": selector.selected_,
        "search": summarize_search(selector),
        "picks": results,
        "correlation": correlation.tolist(),
    }


def _encode_sample(
    X: Any, is_fraud: np.ndarray, weight: np.ndarray | None, sampling: str, seed: int
) -> tuple[EncodedSamples, Encoder]:
    """Draw rows in proportion to their weight, and encode only those, with weight 1."""
    weight = np.ones(len(is_fraud)) if weight is None else weight
    rows = EncodedSamples(np.arange(len(weight)), np.asarray(is_fraud, bool), weight).take(weight > 0)
    rows = rows.take(draw_weighted_sample(rows, DEFAULT_ROW_COUNT, sampling, np.random.default_rng(seed))[0])
    encoder = Encoder(table := _safe_indexing(X, rows.matrix))
    return EncodedSamples(encoder.transform(table), rows.is_fraud, np.ones(len(rows))), encoder


def summarize_search(selector: QuantumFeatureSelector) -> dict[str, Any]:
    """Describe a fitted selector's search.

    Args:
        selector: The fitted selector.

    Returns:
        The `search` item of `review_selection`.
    """
    return {
        "metric": selector.metric,
        "feature_map": selector.feature_map_,
        "score": selector.score_,
        "candidates": selector.candidates_,
        **selector.rows_,
        "maps": {
            name: {"bandwidth": selector.bandwidths_[name], "rounds": list(map(_summarize_round, rounds))}
            for name, rounds in selector.history_.items()
        },
    }


def _summarize_round(result: dict[str, Any]) -> dict[str, Any]:
    """Replace a round's SVM scores by their count and quartiles."""
    scores = result["svm_scores"]
    return {key: result[key] for key in ("features", "score", "considered")} | {
        "svm_fits": len(scores),
        "quartiles": np.quantile(scores, [0, 0.25, 0.5, 0.75, 1]).tolist(),
    }
