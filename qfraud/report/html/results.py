"""The HTML pages of the training, comparison and reproduction commands."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

from qfraud.report import plots
from qfraud.report.html import detection
from qfraud.report.html.page import format_title, write_report
from qfraud.report.plots import Plot
from qfraud.report.reproduction_plots import chart_plot
from qfraud.report.tables import comparison as comparison_tables
from qfraud.report.tables import results
from qfraud.report.tables.reproductions import build_reproduction_tables
from qfraud.report.tables.results import Summary
from qfraud.report.tables.table import ResultTable
from qfraud.utils.files import PathLike

if TYPE_CHECKING:
    from qfraud.evaluation.experiment import ScoredDataset
    from qfraud.reproductions import Reproduction

_MAX_IMPORTANCE_BARS = 12


def write_run_page(
    path: PathLike,
    name: str,
    summary: Summary,
    scored: ScoredDataset,
    xgboost: ScoredDataset | None = None,
    model_sections: Sequence[ResultTable | Plot] = (),
) -> None:
    """Write the page of a training command.

    Args:
        path: The output file.
        name: The model's display name.
        summary: A command's JSON object.
        scored: The model's scored test set.
        xgboost: The same rows scored by the XGBoost baseline.
        model_sections: Tables and plots that are specific to the model.
    """
    models = {name: scored} | ({} if xgboost is None else {"XGBoost": xgboost})
    baseline_metrics = summary.get("xgboost")
    importances = dict(islice(summary["feature_importances"].items(), _MAX_IMPORTANCE_BARS))
    sections = [
        *results.build_warning_tables(summary),
        *results.build_experiment_tables(name, summary),
        *detection.build_curve_plots(models),
        Plot(
            "Feature importance",
            plots.plot_bars(importances, "Share"),
            "The features that the final model relies on most.",
        ),
        *model_sections,
        results.build_data_table(summary),
        *results.build_review_tables(summary),
    ]
    introduction = f"Measured on {summary['split']['test_rows']:,} test rows, set aside before training."
    if "refit" in summary:
        introduction += " These results describe the model before its refit on all rows."
    if summary["split"]["weighted"]:
        introduction += " Each row counts as many times as its weight."
    if baseline_metrics:
        introduction += (
            " XGBoost learned from the same rows, with the same threshold rule."
            " On one split a small difference can be chance."
        )
    write_report(
        path,
        format_title(name, summary),
        sections,
        detection.build_headlines(summary["metrics"], baseline_metrics),
        introduction,
    )


def write_comparison_page(path: PathLike, summary: Summary, scored: Mapping[str, ScoredDataset]) -> None:
    """Write the page of `qfraud compare`.

    Args:
        path: The output file.
        summary: A command's JSON object.
        scored: One scored test set by model name, for the curves.
    """
    models, reference = summary["models"], summary["reference"]
    main_model = next((name for name in models if name != reference), reference)
    baseline_metrics = None if main_model == reference else models[reference]["metrics"]
    means = {name: model["intervals"]["average_precision"] for name, model in models.items()}
    differences = {name: model["difference"] for name, model in models.items() if name != reference}
    figures = [Plot("Average precision", plots.plot_intervals(means, "AP"), "Means, with 95% intervals.")]
    introduction = f"The figures above are those of {main_model}, as means over the splits."
    if differences:
        caption = "An interval that crosses the dotted line shows no clear difference."
        figures.append(
            Plot(f"Against {reference}", plots.plot_intervals(differences, "Gain in AP", True), caption)
        )
        verdicts = "; ".join(f"{name}, {value['verdict']}" for name, value in differences.items())
        introduction += f" Average precision against {reference}: {verdicts}."
    curves = [
        replace(plot, title=f"{plot.title}, first split") for plot in detection.build_curve_plots(scored)
    ]
    sections: list[ResultTable | Plot] = [
        *results.build_warning_tables(summary),
        *comparison_tables.build_comparison_tables(summary),
        *figures,
        *curves,
        results.build_data_table(summary),
    ]
    headlines = detection.build_headlines(models[main_model]["metrics"], baseline_metrics, reference)
    write_report(path, format_title("Models compared", summary), sections, headlines, introduction)


def write_reproduction_page(path: PathLike, reproduction: Reproduction) -> None:
    """Write the page of `qfraud reproduce`: published results, reproduced results and plots.

    Args:
        path: The output file.
        reproduction: The result of `qfraud.reproductions.reproduce`.
    """
    description, *tables = build_reproduction_tables(reproduction.summary())
    figures = map(chart_plot, reproduction.charts)
    write_report(path, description.title, [*tables, *figures], introduction=description.note)
