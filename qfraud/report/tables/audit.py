"""Tables of an audit."""

from typing import TYPE_CHECKING

from qfraud.report.tables.results import Summary
from qfraud.report.tables.table import ResultTable, build_metrics_table, format_count

if TYPE_CHECKING:
    import polars as pl

_MIN_OVERLAP = 0.25  # A kernel has found a cluster if its own clusters contain this fraction of the rows.
_MODEL_TITLES = {
    "qsvm": "SVM, quantum kernel",
    "rbf_svm": "SVM, RBF kernel",
    "one_class": "One-class, quantum kernel",
    "one_class_rbf": "One-class, RBF kernel",
}
_CLUSTER_COLUMN_TITLES = {
    "size": "Rows",
    "passed_by_primary": "Passed",
    "labelled_fraud": "Known fraud",
    "amount": "Amount",
    "queued": "Queued",
}


def build_cluster_tables(summary: Summary) -> list[ResultTable]:
    """Tabulate the clusters and their traits.

    Args:
        summary: The result of `summarise`.

    Returns:
        Two tables, or one without rows if no cluster was found.
    """
    clusters, comparison = summary["clusters"], describe_kernel_comparison(summary)
    if not clusters:
        return [ResultTable("Anomaly clusters", note=f"No anomaly cluster was found. {comparison}")]
    keys = [key for key in _CLUSTER_COLUMN_TITLES if clusters[0][key] is not None]
    header = ["Cluster", *(_CLUSTER_COLUMN_TITLES[key] for key in keys), "Found by RBF"]
    rows = [
        [cluster["cluster"], *(format_count(cluster[key]) for key in keys), f"{cluster['found_by_rbf']:.0%}"]
        for cluster in clusters
    ]
    legend = "Passed rows raised no alert in the primary model. " if "passed_by_primary" in keys else ""
    trait_rows = [
        [
            "" if index else cluster["cluster"],
            trait["column"],
            f"{trait['share']:.0%}",
            f"{trait['share_of_all']:.2%}",
            trait["values"],
        ]
        for cluster in clusters
        for index, trait in enumerate(cluster["traits"])
    ]
    return [
        ResultTable(
            "Anomaly clusters", header, rows, f"{legend}{comparison} An anomaly is not necessarily fraud."
        ),
        ResultTable(
            "Cluster traits", ["Cluster", "Column", "Of its rows", "Of all rows", "Values"], trait_rows
        ),
    ]


def describe_kernel_comparison(summary: Summary) -> str:
    """Describe which clusters only one of the two kernels found.

    Args:
        summary: The result of `summarise`.

    Returns:
        One sentence.
    """
    quantum_count = sum(cluster["found_by_rbf"] < _MIN_OVERLAP for cluster in summary["clusters"])
    rbf_count = sum(cluster["found_by_quantum"] < _MIN_OVERLAP for cluster in summary["rbf_clusters"])
    if not (quantum_count or rbf_count):
        return "An RBF kernel finds the same, so the quantum kernel added nothing here."
    return f"Clusters found only by the quantum kernel: {quantum_count}; only by an RBF kernel: {rbf_count}."


def build_models_table(summary: Summary) -> ResultTable:
    """Tabulate each score's ranking metrics on the labeled rows.

    Args:
        summary: The result of `summarise` for an audit with labels.

    Returns:
        One row per score.
    """
    titles = {"primary": f"Primary ({summary['settings']['primary']})"} | _MODEL_TITLES
    metrics = summary["metrics"]
    note = (
        "All classifier scores are out-of-fold. At its best F1, the primary model detects "
        f"{format_count(metrics['true_positives'])} frauds, misses "
        f"{format_count(metrics['false_negatives'])} and raises "
        f"{format_count(metrics['false_positives'])} false alerts."
    )
    return build_metrics_table(
        "Metrics on labeled rows", {title: summary["models"][name] for name, title in titles.items()}, note
    )


def build_queue_table(summary: Summary, queue: pl.DataFrame, row_count: int) -> ResultTable:
    """Tabulate the first rows of the review queue.

    Args:
        summary: The result of `summarise`.
        queue: The audit's queue.
        row_count: Maximum number of rows to show.

    Returns:
        The rows, with the whole queue's row count by source as the note.
    """
    header = [
        *(name for name in queue.columns[:3] if name not in ("score", "strangeness")),
        "source",
        "reasons",
    ]
    rows = [
        ["" if cell is None else str(cell) for cell in row]
        for row in zip(*(queue[name].head(row_count) for name in header), strict=True)
    ]
    sources = ", ".join(f"{total:,} from {source}" for source, total in summary["queue"]["sources"].items())
    return ResultTable(f"Review queue, first {len(rows)}", header, rows, f"{len(queue):,} rows: {sources}.")
