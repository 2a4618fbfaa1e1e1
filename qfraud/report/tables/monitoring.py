"""The tables of `qfraud evaluate`: metrics by period, a challenger's comparison, and drift."""

from qfraud.report.tables.results import Summary
from qfraud.report.tables.table import METRIC_LABELS, ResultTable, format_count

_MIN_LISTED_FEATURE_COUNT, _MAX_LISTED_FEATURE_COUNT = 5, 20


def build_evaluation_tables(summary: Summary) -> list[ResultTable]:
    """Build the tables that `qfraud evaluate` shows besides those of every test.

    Args:
        summary: The command's JSON object.

    Returns:
        The tables by period and of the challenger, where they apply, and that of drift.
    """
    return [
        *([_build_periods_table(summary)] if summary["periods"] else []),
        *([_build_challenger_table(summary["challenger"])] if "challenger" in summary else []),
        build_drift_table(summary["drift"]),
    ]


def build_drift_table(drift: Summary) -> ResultTable:
    """Build the table of the score's drift and of the features with the largest PSI.

    Args:
        drift: The "drift" section of a command's JSON object.

    Returns:
        The table.
    """
    features = list(drift["features"].items())
    listed = [
        item
        for index, item in enumerate(features)
        if index < _MIN_LISTED_FEATURE_COUNT or has_drifted(item[1])
    ]
    listed = listed[:_MAX_LISTED_FEATURE_COUNT]
    rows = [
        [
            name,
            column["psi"],
            column["verdict"],
            f"{column['missing_before']:.1%}",
            f"{column['missing_now']:.1%}",
        ]
        for name, column in [("(the score)", drift["score"]), *listed]
    ]
    note = (
        "PSI is the population stability index: drift is moderate from 0.1 and large from 0.25, unless "
        "sampling error explains it. Categories unseen in training count as missing."
    )
    if unlisted_count := len(features) - len(listed):
        note += f" {unlisted_count:,} features with less drift are not listed."
    header = ["", "PSI", "Drift", "Missing before", "Missing now"]
    return ResultTable("Drift from the training rows", header, rows, note)


def has_drifted(drift: Summary) -> bool:
    """Test whether a column's drift is moderate or large.

    Args:
        drift: The column's entry in a "drift" section.

    Returns:
        False if its verdict is "stable".
    """
    return drift["verdict"] != "stable"


def _build_periods_table(summary: Summary) -> ResultTable:
    """Build the table with one row of metrics per period."""
    rows = []
    for period in summary["periods"]:
        metrics = period["metrics"]
        counts = (
            metrics["true_positives"] + metrics[name] for name in ("false_negatives", "false_positives")
        )
        rates = (metrics[name] for name in ("average_precision", "precision", "recall"))
        rows.append(
            [
                period["period"],
                period["rows"],
                *map(format_count, counts),
                *rates,
                period["score_drift"]["verdict"],
            ]
        )
    has_undefined = any("undefined" in period["metrics"] for period in summary["periods"])
    header = ["", "Rows", "Frauds", "Alerts", "AP", "Precision", "Recall", "Score drift"]
    note = "AP is undefined in a period with only one class." if has_undefined else ""
    return ResultTable(f"By {summary['period']}", header, rows, note)


def _build_challenger_table(comparison: Summary) -> ResultTable:
    """Build the table of both models' metrics and their paired differences."""
    rows = [
        [
            METRIC_LABELS[name],
            comparison["champion_metrics"][name],
            comparison["metrics"][name],
            f"{difference['mean']:+.3f} ({difference['low']:+.3f} to {difference['high']:+.3f})",
            difference["verdict"],
        ]
        for name, difference in comparison["differences"].items()
    ]
    note = (
        f"On the {comparison['rows']:,} rows that neither model was trained on, each at its own threshold. "
        "Intervals are 95%, by paired bootstrap."
    )
    header = ["", "Champion", "Challenger", "Difference", "Verdict"]
    return ResultTable(f"Challenger {comparison['model']}", header, rows, note)
