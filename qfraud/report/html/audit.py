"""The HTML report of an audit."""

from typing import TYPE_CHECKING

from qfraud.report.html.page import Headline, write_report
from qfraud.report.plots import Plot
from qfraud.report.plots.audit import plot_cluster
from qfraud.report.plots.kernels import plot_gram_matrix
from qfraud.report.tables import audit as audit_tables
from qfraud.report.tables.results import Summary, build_data_table, build_warning_tables
from qfraud.report.tables.table import ResultTable, format_count
from qfraud.utils.files import PathLike

if TYPE_CHECKING:
    from qfraud.audit import Audit

_PLOTTED_CLUSTER_COUNT = 3
_QUEUE_ROW_COUNT = 25


def write_audit_page(path: PathLike, audit: Audit, summary: Summary) -> None:
    """Write the HTML report of an audit.

    Args:
        path: Output file.
        audit: The audit.
        summary: The result of `summarise(audit)`.
    """
    sections: list[ResultTable | Plot] = [
        *build_warning_tables(summary),
        *audit_tables.build_cluster_tables(summary),
    ]
    for index in range(min(_PLOTTED_CLUSTER_COUNT, len(audit.clusters))):
        sections += [
            Plot(f"Cluster {index + 1}", plot_cluster(audit, index), "Its rows, over a sample of all rows."),
            Plot(
                f"Cluster {index + 1}: Gram matrix",
                plot_gram_matrix(*audit.compute_cluster_gram(index), ["Cluster", "Other rows"]),
                "Quantum kernel values: high within a cluster, and low between it and other rows.",
            ),
        ]
    sections.append(audit_tables.build_queue_table(summary, audit.queue, _QUEUE_ROW_COUNT))
    if "models" in summary:
        sections.append(audit_tables.build_models_table(summary))
    screening, settings = summary["screening"], summary["settings"]
    introduction = (
        f"All {screening['rows']:,} rows were screened with the {settings['feature_map']} map on "
        f"{screening['qubits']} simulated qubits, seed {settings['seed']}. "
        f"{audit_tables.describe_kernel_comparison(summary)}"
    )
    title = f"Audit of {summary['data'].get('source', 'a table')}"
    write_report(path, title, [*sections, build_data_table(summary)], _build_headlines(summary), introduction)


def _build_headlines(summary: Summary) -> list[Headline]:
    """Return the key figures at the top of the report."""
    clusters, queue = summary["clusters"], summary["queue"]

    def format_total(key: str) -> str:
        return format_count(sum(cluster[key] for cluster in clusters))

    headlines = [
        Headline("Anomaly clusters", str(len(clusters)), f"RBF kernel: {len(summary['rbf_clusters'])}")
    ]
    if clusters:
        detail = (
            f"{format_total('passed_by_primary')} passed the primary model" if "models" in summary else ""
        )
        headlines.append(Headline("Rows in clusters", format_total("size"), detail))
        if clusters[0]["amount"] is not None:
            headlines.append(Headline("Amount in clusters", format_total("amount")))
    screened_count = queue["rows"] - queue["sources"].get("primary", 0)
    return [
        *headlines,
        Headline("Rows to review", format_count(queue["rows"]), f"{screened_count:,} from the screening"),
    ]
