"""The tables of `qfraud score`."""

from typing import TYPE_CHECKING

from qfraud.report.tables.monitoring import build_drift_table
from qfraud.report.tables.results import Summary
from qfraud.report.tables.table import ResultTable, format_count

if TYPE_CHECKING:
    import polars as pl

_MAX_LISTED_REASON_COUNT = 8
_MAX_LISTED_DAY_COUNT = 14


def build_scoring_tables(summary: Summary) -> list[ResultTable]:
    """Build the tables of totals, first reasons, alerts by day and drift.

    Args:
        summary: The command's JSON object.

    Returns:
        The tables that have rows.
    """
    alert_rate = summary["alerts"] / summary["rows"]
    totals = [
        ["Rows", format_count(summary["rows"])],
        [
            "Alerts",
            f"{summary['alerts']:,} ({alert_rate:.3%}), at scores of {summary['threshold']:.4g} or more",
        ],
        ["Frauds expected among them", format_count(summary["expected_frauds"])],
    ]
    if summary["amount_alerted"] is not None:
        totals.append(["Amount under alert", format_count(summary["amount_alerted"])])
    if "output" in summary:
        totals.append(["Written", f"{summary['written']:,} rows, to {summary['output']}"])
    reasons = list(summary["first_reasons"].items())[:_MAX_LISTED_REASON_COUNT]
    days = [[day["day"], day["rows"], day["alerts"], f"{day['alert_rate']:.2%}"] for day in summary["days"]]
    days_note = (
        f"The last {_MAX_LISTED_DAY_COUNT} of {len(days):,} days."
        if len(days) > _MAX_LISTED_DAY_COUNT
        else ""
    )
    tables = [
        ResultTable("Scored", rows=totals),
        ResultTable("Most frequent first reasons", ["Column", "Rows"], reasons),
        ResultTable("By day", ["", "Rows", "Alerts", "Alert rate"], days[-_MAX_LISTED_DAY_COUNT:], days_note),
        build_drift_table(summary["drift"]),
    ]
    return [table for table in tables if table.rows]


def build_top_rows_table(top_rows: pl.DataFrame) -> ResultTable:
    """Build the table of the highest-scoring rows.

    Args:
        top_rows: Rows of the output.

    Returns:
        The table, with every value but the score as it was written.
    """
    rows = [
        [value if name == "score" else "" if value is None else str(value) for name, value in row.items()]
        for row in top_rows.iter_rows(named=True)
    ]
    return ResultTable("The highest scores", top_rows.columns, rows)
