"""Report tables of a fitted QBoost model."""

from collections.abc import Mapping
from typing import Any

from qfraud.report.tables.solvers import build_solution_table
from qfraud.report.tables.table import ResultTable, format_number


def build_qboost_tables(summary: Mapping[str, Any], metrics: Mapping[str, Any]) -> list[ResultTable]:
    """Tabulate the top learners, the solution and the equal-weights baseline.

    Args:
        summary: The QBoost summary of the model.
        metrics: The model's test metrics.

    Returns:
        Three tables.
    """
    pair_rows = [
        [pair["features"], format_number(pair["importance"], ".1%"), format_number(pair["weight"], ".4f")]
        for pair in summary["leading_pairs"]
    ]
    equal, solver = summary["equal_weights"], summary["solver"]
    ap_difference = metrics["average_precision"] - equal["average_precision"]
    weighting_rows = [
        [name, scores["average_precision"], scores["roc_auc"], format_number(objective, ".6g")]
        for name, scores, objective in (
            (f"Solved ({solver['name']})", metrics, solver["objective"]),
            ("Equal", equal, equal["objective"]),
        )
    ]
    return [
        ResultTable("Leading pairs", ["Features", "Share of score", "Weight"], pair_rows),
        build_solution_table(solver),
        ResultTable(
            "What the solver added",
            ["Weights", "AP", "ROC AUC", "Objective"],
            weighting_rows,
            f"Solving changed test AP by {format_number(ap_difference, '+.4f')}.",
        ),
    ]
