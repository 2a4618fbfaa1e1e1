"""Tables of a training run and of a saved model's evaluation."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

from qfraud.report.tables.table import (
    METRIC_LABELS,
    ResultTable,
    build_metrics_table,
    format_count,
    format_duration,
    format_number,
)

type Summary = Mapping[str, Any]
_SPLIT_TITLES = {
    "stratified": "stratified",
    "group": "by group",
    "time": "by time",
    "file": "a separate file",
}
_MAX_FEATURE_LIST_WIDTH = 72


def build_experiment_tables(name: str, summary: Summary) -> list[ResultTable]:
    """Build the tables of metrics and alerts, and of segments and a refit if `summary` has them.

    Args:
        name: The model's display name.
        summary: A command's JSON object. Its "xgboost" metrics, if any, get their own row.

    Returns:
        The tables.
    """
    metrics_by_model = {name: summary["metrics"]}
    if "xgboost" in summary:
        metrics_by_model["XGBoost"] = summary["xgboost"]
    title = "Detection on the test rows" if "split" in summary else "Detection"
    metrics_table = build_metrics_table(title, metrics_by_model, summary["metrics"].get("undefined", ""))
    tables = [metrics_table, _build_alerts_table(summary["metrics"], summary["threshold"])]
    if "segments" in summary:
        tables.append(_build_segment_table(summary["segments"]))
    if "refit" in summary:
        tables.append(_build_refit_table(summary))
    return tables


def _build_alerts_table(metrics: Summary, threshold: Summary) -> ResultTable:
    """Build the confusion matrix, with the threshold's target and result in the note."""
    rows = [
        ["Fraud", format_count(metrics["true_positives"]), format_count(metrics["false_negatives"])],
        ["Legitimate", format_count(metrics["false_positives"]), format_count(metrics["true_negatives"])],
    ]
    target = "" if threshold["asked_rate"] is None else f" ({threshold['asked_rate']:.3%} asked for)"
    notes = [
        f"Threshold {threshold['value']:.4g}, chosen on held-out training rows for {threshold['aim']}.",
        f"Alerts on {metrics['alert_rate']:.3%} of these rows{target}.",
    ]
    if metrics["true_positives"]:
        notes.append(f"False alerts for each true one: {metrics['false_alarm_ratio']:,.2f}.")
    if metrics.get("fraud_amount"):
        notes.append(
            f"Amount caught: {format_count(metrics['amount_caught'])} "
            f"of {format_count(metrics['fraud_amount'])} "
            f"({metrics['amount_hit_rate']:.1%})."
        )
    notes.append(f"Precision in the top {metrics['k']:,}: {format_number(metrics['precision_at_k'])}.")
    if "card_precision_at_k" in metrics:
        notes.append(
            f"Card precision at {metrics['k']:,} a day: {format_number(metrics['card_precision_at_k'])}."
        )
    return ResultTable("Alerts", ["", "Alert", "No alert"], rows, " ".join(notes))


def _build_segment_table(segments: Summary) -> ResultTable:
    """Build the table of metrics by the values of one column."""
    keys = ("average_precision", "precision", "recall")
    rows = [
        [
            segment["value"],
            segment["rows"],
            segment["positives"],
            format_number(segment["metrics"]["alert_rate"], ".2%"),
            *(segment["metrics"][key] for key in keys),
        ]
        for segment in segments["values"]
    ]
    header = ["", "Rows", "Frauds", "Alert rate", *(METRIC_LABELS[key] for key in keys)]
    return ResultTable(f"By {segments['column']}", header, rows)


def _build_refit_table(summary: Summary) -> ResultTable:
    """Build the note that tells the tested model from the final one."""
    threshold = summary["refit"]["threshold"]
    return ResultTable(
        "Refit",
        note="The test results describe the model that was fitted on the training rows. The final model was "
        f"then fitted on all {summary['review']['data']['rows']:,} distinct rows, and is not tested. "
        f"Its threshold is {threshold['value']:.4g}, chosen out of fold for {threshold['aim']}.",
    )


def build_threshold_table(summary: Summary) -> ResultTable:
    """Build the table of a saved model's previous and new threshold.

    Args:
        summary: The JSON object of `qfraud threshold`.

    Returns:
        The table.
    """
    keys = ("precision", "recall", "f1")
    rows = [
        [
            title,
            threshold["aim"],
            f"{threshold['value']:.4g}",
            format_number(threshold["held_out"]["alert_rate"], ".3%"),
            *(threshold["held_out"][key] for key in keys),
        ]
        for title, threshold in (("Previous", summary["previous_threshold"]), ("New", summary["threshold"]))
    ]
    header = ["", "Objective", "Threshold", "Alert rate", *(METRIC_LABELS[key] for key in keys)]
    return ResultTable(
        "Threshold", header, rows, "Metrics are those of the rows on which each threshold was chosen."
    )


def build_data_table(summary: Summary) -> ResultTable:
    """Build the table of rows, label, features, split and seed.

    Args:
        summary: A command's JSON object.

    Returns:
        The table.
    """
    data = summary["data"]
    rows = [["Source", data["source"]]] if "source" in data else []
    is_labeled = data["positives"] or data.get("label")
    label_text = f"of which {data['positives']:,} fraud" if is_labeled else "without labels"
    rows.append(["Rows", f"{data['rows']:,}, {label_text}"])
    if data.get("label"):
        rows.append(["Label", f"{data['label']}, where {data['positive']} means fraud"])
    rows.append(["Features", _truncate_names(data["features"])])
    if data.get("leaks"):
        rows.append(["Leaks", f"{_truncate_names(data['leaks'])} (not trained on)"])
    if split := summary.get("split"):
        rows += _describe_split(split)
    return ResultTable("Data", rows=rows)


def build_review_tables(summary: Summary) -> list[ResultTable]:
    """Build the tables that identify the final model: its training data, options and library versions.

    Args:
        summary: A training command's JSON object.

    Returns:
        The tables.
    """
    review = summary["review"]
    data, options = review["data"], review["options"]
    rows = [
        ["Training rows", f"{data['rows']:,} distinct, of which {data['positives']:,} fraud"],
        *([["Period", " to ".join(data["period"])]] if data["period"] else []),
        ["Data fingerprint", data["fingerprint"]],
        ["Options", _format_options(options)],
    ]
    excluded = list(summary["data"]["excluded_columns"].items())
    return [ResultTable("Final model", rows=rows), ResultTable("Columns not trained on", rows=excluded)]


def build_warning_tables(summary: Summary) -> list[ResultTable]:
    """Build the table of a command's warnings.

    Args:
        summary: A command's JSON object.

    Returns:
        One table, or none without warnings.
    """
    warnings = summary.get("warnings")
    return [ResultTable("Warnings", rows=[[warning] for warning in warnings])] if warnings else []


def build_timings_table(timings: Mapping[str, float]) -> ResultTable:
    """Build the table of durations.

    Args:
        timings: Seconds by phase.

    Returns:
        A table that has only a note.
    """
    return ResultTable(
        "Time", note=", ".join(f"{name} {format_duration(value)}" for name, value in timings.items())
    )


def _truncate_names(names: list[str]) -> str:
    """Join as many names as fit in `_MAX_FEATURE_LIST_WIDTH` characters, and count the rest."""
    shown_count = max(
        1, sum(end <= _MAX_FEATURE_LIST_WIDTH for end in accumulate(len(name) + 2 for name in names))
    )
    return ", ".join(names[:shown_count]) + (
        f" and {len(names) - shown_count:,} more" if shown_count < len(names) else ""
    )


def _describe_split(split: Summary) -> list[list[str]]:
    """Return the rows of the data table that describe a split."""
    kind = _SPLIT_TITLES[split["kind"]] + (f" ({split['reason']})" if split.get("reason") else "")
    repeats = f", {split['repeats']} splits" if "repeats" in split else ""
    sizes = f"{split['train_rows']:,} rows to train, {split['test_rows']:,} to test"
    rows = [
        ["Split", kind],
        ["", f"{sizes} ({split['test_positives']:,} fraud); seed {split['seed']}{repeats}"],
    ]
    if split.get("label_delay") not in (None, "0", 0):
        rows.append(["", f"training ends {split['label_delay']} before the test, the delay of labels"])
    if overlap_count := split.get("test_rows_in_training"):
        rows.append(["", f"{overlap_count:,} rows of the test file are training rows, and are left out"])
    if sample_size := split.get("sampled_rows"):
        rows.append(["Sample", f"{sample_size:,} rows, weighted to represent all; results are estimates"])
    elif split["weighted"]:
        rows.append(["Weights", "in the results, each row counts as many times as its weight"])
    return rows


def _format_options(options: Summary) -> str:
    """Format the options that are set as `name=value`, with nested ones in parentheses."""
    return ", ".join(
        f"{name.removeprefix('model__')}="
        + (f"({_format_options(value)})" if isinstance(value, dict) else repr(value))
        for name, value in options.items()
        if value is not None
    )
