"""The table of a decision list."""

from collections.abc import Mapping
from typing import Any

from qfraud.report.tables.table import ResultTable, format_count


def build_rule_tables(summary: Mapping[str, Any]) -> list[ResultTable]:
    """Tabulate each rule's counts, with the cumulative hit rate and false alarm ratio on the test rows.

    Args:
        summary: The result of `summarize_rules`.

    Returns:
        One table.
    """
    total_fraud_count = sum(rule["test_frauds"] for rule in summary["rules"])
    rows, alert_count, fraud_count = [], 0.0, 0.0
    for rule in summary["rules"]:
        alert_count, fraud_count = alert_count + rule["test_rows"], fraud_count + rule["test_frauds"]
        rows.append(
            [
                rule["rule"],
                *(
                    f"{format_count(rule[f'{subset}_frauds'])} of {format_count(rule[f'{subset}_rows'])}"
                    for subset in ("train", "test")
                ),
                f"{fraud_count / total_fraud_count:.1%}" if total_fraud_count else "",
                f"{alert_count / fraud_count - 1:,.1f}" if fraud_count else "",
            ]
        )
    header = ["Rule", "Training frauds", "Test frauds", "Hit rate", "False alarm ratio"]
    note = (
        "A row counts for the first rule that it matches. The last two columns hold if this rule and all "
        "above it raise alerts on the test rows."
    )
    return [ResultTable("Rules", header, rows, note)]
