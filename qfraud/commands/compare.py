"""`qfraud compare`."""

from dataclasses import replace
from typing import TYPE_CHECKING

import click

from qfraud.commands import terminal
from qfraud.commands.loading import build_model_and_load_dataset
from qfraud.commands.options.cluster import add_scheduler_option
from qfraud.commands.options.experiment import ExperimentOptions
from qfraud.commands.options.groups import pass_group
from qfraud.commands.options.models import ModelOptions, split_names
from qfraud.commands.options.output import get_source_name, show_report_progress
from qfraud.commands.options.solver import catch_dry_run
from qfraud.commands.progress_display import show_progress
from qfraud.commands.startup import optimize_imports
from qfraud.ensemble.constants import DEFAULT_MEMBERS, MODEL_NAMES
from qfraud.errors import InputError
from qfraud.report.tables import comparison as comparison_tables
from qfraud.report.tables import results
from qfraud.utils.validation import check_choice

if TYPE_CHECKING:
    from qfraud.core.base import FraudClassifier
    from qfraud.evaluation.comparison import Comparison


@click.command("compare")
@click.option(
    "--models",
    "--model",
    "names",
    metavar="NAMES",
    multiple=True,
    default=["qboost,qsvm,xgboost"],
    help=f"Any of {', '.join(MODEL_NAMES)}, separated by commas. Repeatable.",
)
@click.option("--reference", metavar="NAME", default="xgboost", help="Compute differences from this model.")
@click.option("--repeats", type=click.IntRange(1, 1000), default=10, help="The number of splits.")
@pass_group("model_options", ModelOptions)
@pass_group("options", ExperimentOptions)
@add_scheduler_option
def command(
    names: tuple[str, ...],
    reference: str,
    repeats: int,
    model_options: ModelOptions,
    options: ExperimentOptions,
) -> None:
    """Compare models on the same repeated splits.

    Reports means with 95% intervals, times, and each model's paired difference from XGBoost. The options of
    qboost and qsvm apply to those models, also in the ensemble. Without FILE, uses the bundled sample.
    """
    reference = reference.strip().lower()
    model_names = list(dict.fromkeys([*split_names(names), reference]))
    for name in model_names:
        check_choice("models", name, MODEL_NAMES)
    model_options.check_options_apply(
        DEFAULT_MEMBERS if "ensemble" in model_names else model_names, "--model"
    )
    if model_options.qboost.solver_settings.job is not None:
        raise InputError("--job is the result of one problem, and each split has its own problem. Omit it.")
    with show_progress(), optimize_imports():
        options.output.check_paths(inputs=options.dataset.input_paths)
        splitting, rule = options.dataset.split.build_splitting(), options.threshold.build_rule()
        models, dataset = build_model_and_load_dataset(
            lambda: _build_models(model_names, model_options, repeats, options.seed),
            options.dataset,
            options.features,
        )
    from qfraud.evaluation.comparison import compare_models, count_comparison_jobs

    paid_job_count = count_comparison_jobs(models, repeats)
    terminal.confirm_paid_jobs(paid_job_count, options.yes)
    with catch_dry_run(options.output.as_json):
        with show_progress():
            comparison = compare_models(
                models,
                dataset,
                repeats=repeats,
                reference=reference,
                splitting=splitting,
                rule=rule,
                preparation=options.preparation.build_preparation(),
                max_paid_jobs=paid_job_count,
                seed=options.seed,
                k=options.k,
            )
        _print_comparison(comparison, options)


def _build_models(
    names: list[str], options: ModelOptions, repeats: int, seed: int
) -> dict[str, FraudClassifier]:
    """Build the named models, dividing the device budget equally among all QSVM fits."""
    from qfraud.evaluation.comparison import import_model_libraries

    import_model_libraries()
    if options.qsvm.budget is not None:
        fit_count = repeats * len({"qsvm", "ensemble"} & set(names))
        options = replace(options, qsvm=replace(options.qsvm, budget=options.qsvm.budget / fit_count))
    models = {name: options.build_classifier(name, seed) for name in names}
    if "ensemble" in models:
        members = [(name, options.build_classifier(name, seed)) for name in DEFAULT_MEMBERS]
        models["ensemble"].set_params(members=members)
    return models


def _print_comparison(comparison: Comparison, options: ExperimentOptions) -> None:
    """Write the report if one is requested, then print the result, which fails if stdout is closed."""
    summary = comparison.summarize()
    summary["data"]["source"] = get_source_name(options.dataset.file)
    summary["warnings"] = terminal.get_warnings()
    if (report := options.output.report) is not None:
        with show_report_progress(report):
            from qfraud.report.html.results import write_comparison_page

            write_comparison_page(report, summary, comparison.get_scored_datasets())
    tables = [results.build_data_table(summary), *comparison_tables.build_comparison_tables(summary)]
    terminal.print_result(summary, tables, options.output.as_json)
