"""The JSON-serializable summary of an audit."""

from collections import Counter
from dataclasses import asdict
from typing import Any

import numpy as np

from qfraud.audit.pipeline import Audit
from qfraud.evaluation.experiment import describe_data
from qfraud.evaluation.metrics import compute_metrics, get_absolute_amounts, rank_scores

_MAX_LISTED_ROW_COUNT = 1_000


def summarise(audit: Audit) -> dict[str, Any]:
    """Summarize an audit, as `qfraud audit --json` prints it.

    Args:
        audit: The audit.

    Returns:
        The clusters of both kernels, the queue's row count by source and, with labels, ranking metrics.
    """
    dataset, clusters_by_kernel = audit.dataset, audit.clusters_by_kernel
    clusters = [
        {"cluster": number, **_summarize_rows(audit, row_indices), "traits": traits}
        | {"found_by_rbf": _compute_overlap(row_indices, clusters_by_kernel["rbf"])}
        for number, (row_indices, traits) in enumerate(zip(audit.clusters, audit.traits, strict=True), 1)
    ]
    rbf_clusters = [
        _summarize_rows(audit, row_indices)
        | {"found_by_quantum": _compute_overlap(row_indices, clusters_by_kernel["quantum"])}
        for row_indices in clusters_by_kernel["rbf"][: audit.settings.clusters]
    ]
    source_counts = Counter(audit.queue_sources.values())
    summary = {
        "data": describe_data(dataset, dataset.features.columns),
        "mode": "one-class" if audit.threshold is None else "supervised",
        "settings": asdict(audit.settings),
        "screening": {"rows": len(dataset), "views": len(audit.views), "qubits": len(audit.views[0])},
        "clusters": clusters,
        "rbf_clusters": rbf_clusters,
        "queue": {"rows": source_counts.total(), "sources": dict(sorted(source_counts.items()))},
        "timings": audit.timings,
    }
    return summary if audit.threshold is None else summary | _evaluate_scores(audit, audit.threshold)


def _summarize_rows(audit: Audit, row_indices: np.ndarray) -> dict[str, Any]:
    """Return the counts, amount and row numbers of one cluster."""
    dataset = audit.dataset
    return {
        "size": len(row_indices),
        "passed_by_primary": None if audit.threshold is None else int(audit.is_passed[row_indices].sum()),
        "labelled_fraud": None if dataset.is_fraud is None else int(audit.is_known_fraud[row_indices].sum()),
        "queued": int(np.isin(row_indices, list(audit.queue_sources)).sum()),
        "amount": None
        if dataset.amount is None
        else float(get_absolute_amounts(dataset.amount[row_indices]).sum()),
        "rows": (dataset.source_indices[row_indices[:_MAX_LISTED_ROW_COUNT]] + 1).tolist(),
    }


def _compute_overlap(row_indices: np.ndarray, clusters: list[np.ndarray]) -> float:
    """Return the fraction of `row_indices` that belong to any of `clusters`."""
    return float(np.isin(row_indices, np.concatenate([[], *clusters])).mean())


def _evaluate_scores(audit: Audit, threshold: float) -> dict[str, Any]:
    """Return the primary model's metrics and each score's ranking metrics on the labeled rows."""
    dataset, is_labeled = audit.dataset, audit.dataset.is_labeled
    is_fraud, weight = dataset.is_fraud[is_labeled], dataset.weight[is_labeled]
    amount = None if dataset.amount is None else dataset.amount[is_labeled]
    models = {}
    for name, scores in audit.scores.items():
        ranking = rank_scores(is_fraud, scores[is_labeled], weight)
        models[name] = {"average_precision": ranking.average_precision, "roc_auc": ranking.roc_auc}
    metrics = compute_metrics(is_fraud, audit.scores["primary"][is_labeled], threshold, weight, amount)
    return {"threshold": threshold, "metrics": metrics, "models": models}
