"""Tables that compare an ensemble with its members."""

from collections.abc import Mapping
from typing import Any

from qfraud.report.tables.solvers import build_solution_table
from qfraud.report.tables.table import ResultTable, build_metrics_table, format_count, format_number

_ALTERNATIVE_TITLES = {
    "ensemble": "Ensemble",
    "blend": "Blend alone",
    "averaging": "Plain averaging",
    "stacking": "Ordinary stacking",
    "oracle": "Oracle (uses the labels)",
}


def build_ensemble_tables(summary: Mapping[str, Any]) -> list[ResultTable]:
    """Tabulate the evaluation of an ensemble.

    Args:
        summary: The result of `review_ensemble`.

    Returns:
        The metrics, the disagreements and, if a member has a solver, its solution.
    """
    members, disputes, stage = summary["members"], summary["disputes"], summary["second_stage"]
    metrics = members | {
        _ALTERNATIVE_TITLES[name]: values for name, values in summary["alternatives"].items()
    }
    metrics_note = (
        f"Each member's threshold alerts on {format_number(stage['alert_rate'], '.3%')} of out-of-fold rows."
    )
    if "xgboost" in members:
        gain = metrics["Ensemble"]["average_precision"] - members["xgboost"]["average_precision"]
        metrics_note += f" The other members changed XGBoost's test AP by {format_number(gain, '+.4f')}."
    rows = [
        [
            name,
            format_count(disputes["right"][name]),
            format_count(fraud_count),
            format_number(stage["shares"][name], ".0%"),
        ]
        for name, fraud_count in disputes["caught_alone"].items()
    ]
    return [
        build_metrics_table("Members and combinations", metrics, metrics_note),
        ResultTable(
            "Disagreements",
            ["", "Correct votes", "Frauds only it detected", "Blend weight"],
            [*rows, ["Ensemble", format_count(disputes["right"]["ensemble"]), "", ""]],
            f"The members disagreed on {format_count(disputes['rows'])} test rows, "
            f"{format_count(disputes['frauds'])} of them fraud. {_describe_second_stage(stage)}",
        ),
        *([build_solution_table(summary["solver"])] if "solver" in summary else []),
    ]


def _describe_second_stage(stage: Mapping[str, Any]) -> str:
    """State what the meta-classifier changed, or why there is none."""
    location = " The folds ran locally; only the final fit was remote." if stage["folds_ran_locally"] else ""
    if stage["fallback"]:
        return f"The blend decided them: {stage['fallback']}.{location}"
    return (
        f"The {stage['meta']} meta-classifier changed {format_count(stage['changed_alerts'])} of the blend's "
        f"alert decisions, {format_count(stage['changed_alerts_right'])} of them correctly. Test AP is "
        f"{format_number(stage['average_precision'], '.4f')} with it and "
        f"{format_number(stage['average_precision_without_meta'], '.4f')} without it.{location}"
    )
