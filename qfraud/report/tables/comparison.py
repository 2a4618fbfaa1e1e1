"""The tables of `qfraud compare`."""

import math

from qfraud.report.tables.results import Summary
from qfraud.report.tables.table import METRIC_LABELS, ResultTable, format_duration, format_number


def build_comparison_tables(summary: Summary) -> list[ResultTable]:
    """Build the tables of means and of paired differences from the reference model.

    Args:
        summary: The JSON object of `qfraud compare`.

    Returns:
        One table, or two if there is more than one model.
    """
    models, repeats = summary["models"], summary["split"]["repeats"]
    other_metrics = [name for name in METRIC_LABELS if name != "average_precision"]
    rows = [
        [
            name,
            model["metrics"]["average_precision"],
            _format_interval(model["intervals"]["average_precision"]),
            *(model["metrics"][metric] for metric in other_metrics),
            *(format_duration(model["timings"][phase]) for phase in ("fit", "score")),
        ]
        for name, model in models.items()
    ]
    header = ["", "AP", "95% interval", *(METRIC_LABELS[name] for name in other_metrics), "Fit", "Score"]
    note = "Times are medians. Trials that run side by side have one core each."
    tables = [ResultTable(f"Means over {repeats} splits" if repeats > 1 else "One split", header, rows, note)]
    differences = [
        [
            name,
            format_number(difference["mean"], "+.3f"),
            _format_interval(difference, "+.3f"),
            difference["verdict"],
        ]
        for name, model in models.items()
        if (difference := model.get("difference"))
    ]
    if differences:
        note = (
            "Differences are taken split by split. The intervals allow for splits that share rows."
            if repeats > 1
            else "One split gives no interval, so it cannot show a difference."
        )
        header = ["", "Difference", "95% interval", "Verdict"]
        tables.append(ResultTable(f"AP against {summary['reference']}", header, differences, note))
    return tables


def _format_interval(estimate: Summary, spec: str = ".3f") -> str:
    """Format the bounds of a serialized `Estimate`."""
    low, high = format_number(estimate["low"], spec), format_number(estimate["high"], spec)
    return f"{low} to {high}" if math.isfinite(estimate["low"]) else low
