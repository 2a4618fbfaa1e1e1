"""The tables of `qfraud reproduce`."""

import math
from typing import Any

from qfraud.report.tables.results import Summary
from qfraud.report.tables.table import METRIC_LABELS, ResultTable, format_number

_METRIC_TITLES = METRIC_LABELS | {
    "accuracy": "Accuracy",
    "true_rate_ap": "AP, true rate",
    "hit_rate_at_5": "Hit rate at 5",
    "hit_rate_at_25": "Hit rate at 25",
    "chosen_first": "Best triple",
    "chosen_last": "Best set",
    "disputed": "Disputed",
    "gap_percent": "Gap, %",
    "equal_gap_percent": "Equal: gap, %",
    "equal_roc_auc": "Equal: ROC AUC",
}


def build_reproduction_tables(summary: Summary) -> list[ResultTable]:
    """Build the tables of a reproduction.

    Args:
        summary: The result of `Reproduction.summary`.

    Returns:
        An overview of the data and repeats, then one table per experiment.
    """
    return [_build_overview_table(summary), *map(_build_section_table, summary["sections"].values())]


def _build_overview_table(summary: Summary) -> ResultTable:
    """Describe the data and repeats."""
    data = summary["data"]
    note = (
        f"Data: {data['source']}, with {data['rows']:,} rows and {data['positives']:,} frauds. "
        f"It is {data['relation']}. Our figures are means over {summary['repeats']} repeats from seed "
        f"{summary['seed']}, ± the half-width of their 95% intervals."
    )
    if summary["hardware"]:
        note += f" The lines of {summary['solver'] or summary['backend']} ran on that service."
    else:
        note += " Nothing ran on quantum hardware."
    if summary["quick"]:
        note += " This is the quick size, with few rows and features: do not quote its figures."
    return ResultTable(summary["paper"], note=note)


def _build_section_table(section: Summary) -> ResultTable:
    """Tabulate each model's reproduced figures, below the published ones if there are any."""
    lines = section["lines"]
    metrics = list(dict.fromkeys(name for line in lines for name in (*line["ours"], *line["published"])))
    rows: list[list[Any]] = []
    for line in lines:
        published = {name: f"{value:.3f}".removesuffix("0") for name, value in line["published"].items()}
        ours = {name: _format_estimate(value) for name, value in line["ours"].items()}
        label = line["label"]
        for source, cells in (("published", published), ("ours", ours)):
            if cells:
                rows.append([label, source, *(cells.get(name, "") for name in metrics)])
                label = ""
    header = ["", "", *(_METRIC_TITLES.get(name, name) for name in metrics)] if rows else []
    return ResultTable(section["title"], header, rows, section["note"])


def _format_estimate(estimate: Summary) -> str:
    """Format a mean with the half-width of its interval."""
    mean, half_width = estimate["mean"], estimate["high"] - estimate["mean"]
    spec = ".3f" if abs(mean) < 1.5 else ",.1f"
    return format_number(mean, spec) + (f" ±{half_width:{spec}}" if math.isfinite(half_width) else "")
