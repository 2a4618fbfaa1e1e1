"""The HTML pages of `qfraud evaluate` and `qfraud score`."""

from typing import TYPE_CHECKING

from qfraud.evaluation.drift import LARGE_PSI, MODERATE_PSI
from qfraud.report import plots
from qfraud.report.html import detection
from qfraud.report.html.page import Headline, format_title, write_report
from qfraud.report.plots import Plot
from qfraud.report.tables import results
from qfraud.report.tables.monitoring import build_evaluation_tables, has_drifted
from qfraud.report.tables.results import Summary
from qfraud.report.tables.scoring import build_scoring_tables, build_top_rows_table
from qfraud.report.tables.table import METRIC_LABELS, ResultTable, format_count
from qfraud.utils.files import PathLike

if TYPE_CHECKING:
    import polars as pl

    from qfraud.evaluation.experiment import ScoredDataset

_MAX_DRIFT_BAR_COUNT = 10
_SCORING_HEADLINES = {
    "Rows scored": "rows",
    "Alerts raised": "alerts",
    "Frauds expected among them": "expected_frauds",
    "Amount under alert": "amount_alerted",
}


def write_evaluation_page(path: PathLike, name: str, summary: Summary, scored: ScoredDataset) -> None:
    """Write the page of `qfraud evaluate`.

    Args:
        path: The output file.
        name: The model's display name.
        summary: The command's JSON object.
        scored: The scored rows.
    """
    features, periods = summary["drift"]["features"], summary["periods"]
    sections: list[ResultTable | Plot] = [
        *results.build_warning_tables(summary),
        *results.build_experiment_tables(name, summary),
    ]
    if len(periods) > 1:
        keys = ("average_precision", "precision", "recall")
        series = {METRIC_LABELS[key]: [period["metrics"][key] for period in periods] for key in keys}
        trend = plots.plot_trend([period["period"] for period in periods], series)
        sections.append(Plot("Over time", trend, "A sustained decline is a reason to retrain."))
    sections += [
        _build_drift_plot(features),
        *detection.build_curve_plots({name: scored}),
        *build_evaluation_tables(summary),
        results.build_data_table(summary),
    ]
    introduction = (
        f"Measured on {len(scored.dataset):,} labeled rows. "
        f"Score drift: {summary['drift']['score']['verdict']}. "
        f"Features that drifted: {sum(map(has_drifted, features.values())):,} of {len(features):,}."
    )
    headlines = detection.build_headlines(summary["metrics"])
    write_report(path, format_title(name, summary), sections, headlines, introduction)


def write_scoring_page(path: PathLike, summary: Summary, top_rows: pl.DataFrame) -> None:
    """Write the page of `qfraud score`.

    Args:
        path: The output file.
        summary: The command's JSON object.
        top_rows: The output rows with the highest scores.
    """
    headlines = [
        Headline(label, format_count(summary[key]))
        for label, key in _SCORING_HEADLINES.items()
        if summary[key] is not None
    ]
    sections: list[ResultTable | Plot] = [
        *results.build_warning_tables(summary),
        build_top_rows_table(top_rows),
        *build_scoring_tables(summary),
        _build_drift_plot(summary["drift"]["features"]),
    ]
    introduction = "The frauds expected are the sum of the alerts' scores, not a count of labels."
    write_report(path, f"Scores of {summary.get('source', 'new rows')}", sections, headlines, introduction)


def _build_drift_plot(features: Summary) -> Plot:
    """Plot the PSI of the features that drifted most."""
    psi_by_feature = {name: drift["psi"] for name, drift in list(features.items())[:_MAX_DRIFT_BAR_COUNT]}
    figure = plots.plot_bars(psi_by_feature, "Population stability index", (MODERATE_PSI, LARGE_PSI))
    return Plot(
        "Drift", figure, "The features that drifted most. The dotted lines mark moderate and large drift."
    )
