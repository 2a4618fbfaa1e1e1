"""Headlines and curves of a scored test set, shared by several pages."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from qfraud.report import plots
from qfraud.report.html.page import Headline
from qfraud.report.plots import Plot
from qfraud.report.tables.table import format_count, format_number

if TYPE_CHECKING:
    from qfraud.evaluation.experiment import ScoredDataset

type Metrics = Mapping[str, Any]


def build_headlines(
    metrics: Metrics, baseline: Metrics | None = None, baseline_name: str = "XGBoost"
) -> list[Headline]:
    """Build the headlines for detected frauds, detected amount, alerts and average precision.

    Args:
        metrics: The model's test metrics.
        baseline: Another model's test metrics, shown below each value.
        baseline_name: That model's display name.

    Returns:
        The headlines.
    """
    baseline_values = {} if baseline is None else _format_headline_values(baseline)
    return [
        Headline(label, value, f"{baseline_name}: {baseline_values[label]}" if baseline_values else "")
        for label, value in _format_headline_values(metrics).items()
    ]


def build_curve_plots(scored: Mapping[str, ScoredDataset]) -> list[Plot]:
    """Build the precision-recall, hit-rate, ROC and calibration plots.

    Args:
        scored: The scored test set by model name.

    Returns:
        The plots; none if the rows contain one class.
    """
    rankings = {name: result.ranking() for name, result in scored.items()}
    if not all(ranking.has_both_classes for ranking in rankings.values()):
        return []
    return [
        Plot(
            "Precision and recall",
            plots.precision_recall(rankings),
            "The share of alerts that are fraud, as a lower threshold catches more of the frauds.",
        ),
        Plot(
            "Hit rate",
            plots.hit_rate(rankings),
            "The share of fraud that can be caught for a given number of false alerts.",
        ),
        Plot("ROC", plots.roc(rankings), "Frauds caught against legitimate rows stopped."),
        Plot(
            "Calibration",
            plots.calibration({name: result.compute_calibration_curve() for name, result in scored.items()}),
            "Scores near the dotted line can be read as probabilities.",
        ),
    ]


def _format_headline_values(metrics: Metrics) -> dict[str, str]:
    """Format each headline's value, by label."""
    true_positives = metrics["true_positives"]
    fraud_count = true_positives + metrics["false_negatives"]
    values = {"Frauds caught": f"{format_count(true_positives)} of {format_count(fraud_count)}"}
    if metrics.get("fraud_amount"):
        amount = metrics["amount_caught"]
        values["Money caught"] = f"{format_count(amount)} ({amount / metrics['fraud_amount']:.0%})"
    values["Alerts raised"] = format_count(true_positives + metrics["false_positives"])
    values["Average precision"] = format_number(metrics["average_precision"])
    return values
