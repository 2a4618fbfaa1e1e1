"""Result tables of `qfraud data check`."""

from typing import Any

from qfraud.report.tables.table import ResultTable


def build_check_tables(summary: dict[str, Any]) -> list[ResultTable]:
    """Build the overview, column and leak tables.

    Args:
        summary: Result of `qfraud.data.check_data`.

    Returns:
        The tables in display order.
    """
    return [_build_overview_table(summary), _build_column_table(summary), _build_leak_table(summary)]


def _build_overview_table(summary: dict[str, Any]) -> ResultTable:
    data = summary["data"]
    rows = [["Rows", data["rows"]]]
    if summary["rows_used"] != data["rows"]:
        rows.append(["Rows in the chosen period", summary["rows_used"]])
    if summary["label"] is not None:
        fraud_rate = data["positives"] / data["rows"]
        rows += [
            [
                "Frauds",
                f"{data['positives']:,} ({fraud_rate:.2%}), "
                f"where {summary['label']} is {summary['positive']}",
            ],
            ["Rows with no label", summary["unlabelled"]],
        ]
    rows.append(["Repeats of an earlier row", summary["repeats"]])
    if summary["period"]:
        rows.append(["Period", " to ".join(summary["period"])])
    return ResultTable(f"Data: {data['source']}", rows=rows)


def _build_column_table(summary: dict[str, Any]) -> ResultTable:
    rows = [
        [
            column["name"],
            ", ".join(column["roles"]) or "unused",
            *("" if column[key] is None else column[key] for key in ("kind", "missing", "distinct")),
            column["not_learned_because"] or "",
        ]
        for column in summary["columns"]
    ]
    return ResultTable(
        "Columns", ["Column", "Role", "Holds", "Missing", "Distinct", "Not learned from"], rows
    )


def _build_leak_table(summary: dict[str, Any]) -> ResultTable:
    if summary["label"] is None:
        return ResultTable(
            "Suspected leaks", note="Not checked: no label column was found. Name it with --label."
        )
    if not summary["leaks"]:
        return ResultTable("Suspected leaks", note="None: no single column gives the label away.")
    rows = [
        [leak["column"], leak["mistakes"], leak["rows"], "stops" if leak["stops_training"] else "goes on"]
        for leak in summary["leaks"]
    ]
    advice = (
        "Leave such a column out with --drop or, if it is known before the outcome, confirm it with --keep."
    )
    return ResultTable(
        "Suspected leaks", ["Column", "Mistakes of one rule on it", "Rows", "Training"], rows, advice
    )
