"""The pipeline of every model command: read, split, fit, save, score, print and report."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import click

from qfraud.commands import terminal
from qfraud.commands.loading import build_model_and_load_split
from qfraud.commands.options.experiment import ExperimentOptions
from qfraud.commands.options.groups import declare_option
from qfraud.commands.options.output import describe_model_output, get_source_name, show_report_progress
from qfraud.commands.options.split import LoadingOptions
from qfraud.commands.progress_display import show_progress
from qfraud.commands.startup import optimize_imports
from qfraud.report.tables import results
from qfraud.report.tables.table import ResultTable
from qfraud.utils.progress import logger, track_step

if TYPE_CHECKING:
    from qfraud.core.base import FraudClassifier
    from qfraud.data import Dataset
    from qfraud.evaluation.detector import FraudDetector
    from qfraud.evaluation.experiment import Experiment, ScoredDataset
    from qfraud.evaluation.parts import TrainTestSplit
    from qfraud.report.plots import Plot


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The options that all model commands share."""

    experiment: ExperimentOptions
    loading: LoadingOptions
    save: str | None = declare_option(
        type=click.Path(), metavar="MODEL", help="Write the fitted model, for `qfraud score`."
    )
    refit: bool = declare_option(is_flag=True, help="After the test, fit on all rows, and save that model.")
    segment: str | None = declare_option(
        metavar="COLUMN", help="Also give the metrics for each value of this column."
    )
    allow_drift: bool = declare_option(
        is_flag=True, help="Use --test even if an important feature is empty or on another scale in it."
    )
    with_xgboost: bool = declare_option(
        "--xgboost", is_flag=True, help="Also fit XGBoost on the same rows, as --report does."
    )


def run_model[M: FraudClassifier](
    name: str,
    options: RunOptions,
    build_model: Callable[[int], M],
    summarize_model: Callable[[M, Dataset], dict[str, Any]],
    build_tables: Callable[[dict[str, Any]], Sequence[ResultTable]],
    build_plots: Callable[[M, Dataset], Sequence[Plot]],
) -> None:
    """Run a model command.

    Args:
        name: The model's name in tables and plots.
        options: The shared options.
        build_model: Takes the seed; imports and builds the estimator while the file is read.
        summarize_model: Takes the fitted model and the test rows; returns the model's own JSON sections.
        build_tables: Takes the whole JSON object; returns the model's own tables.
        build_plots: Takes the fitted model and the test rows; returns the report's plots.
    """
    start_time = time.perf_counter()
    settings = options.experiment
    file, output = settings.dataset.file, settings.output
    with show_progress(), optimize_imports(streaming=os.path.isdir(file or "")):
        output.check_paths(
            describe_model_output(options.save), inputs=[*settings.dataset.input_paths, options.loading.test]
        )
        detector, data_split = _build_detector_and_load_split(build_model, options)
    read_seconds = time.perf_counter() - start_time
    paid_job_count = detector.model.count_paid_jobs() * (1 + options.refit)
    terminal.confirm_paid_jobs(paid_job_count, settings.yes)

    with show_progress():
        from qfraud.evaluation.experiment import run_experiment

        # A paid fit is saved at once too, in case a later step fails.
        after_fit = partial(_save_detector, path=options.save) if paid_job_count else None
        experiment = run_experiment(
            detector,
            data_split,
            k=settings.k,
            refit=options.refit,
            allow_drift=options.allow_drift,
            after_fit=after_fit,
        )
        _save_detector(experiment.final_detector, options.save)
        summary = {
            "model": name,
            **experiment.summarize(),
            "timings": {"read": read_seconds} | experiment.timings,
        }
        summary["data"]["source"] = get_source_name(file)
        model = cast(M, detector.model)
        with track_step("Summarizing the model"):
            summary |= summarize_model(model, data_split.test)
        if options.segment is not None:
            from qfraud.evaluation.segments import compute_segment_metrics

            summary["segments"] = compute_segment_metrics(experiment.scored, options.segment)
        baseline = _score_with_xgboost(experiment) if options.with_xgboost or output.report else None
    if baseline is not None:
        summary["xgboost"] = baseline.compute_metrics(settings.k)
    summary["warnings"], model_tables = terminal.get_warnings(), build_tables(summary)
    if output.report:  # before printing, which fails if stdout is closed
        with show_report_progress(output.report):
            from qfraud.report.html.results import write_run_page

            sections: list[ResultTable | Plot] = [*model_tables, *build_plots(model, data_split.test)]
            write_run_page(output.report, name, summary, experiment.scored, baseline, sections)
    tables = [
        results.build_data_table(summary),
        *results.build_experiment_tables(name, summary),
        *model_tables,
        results.build_timings_table(summary["timings"]),
    ]
    terminal.print_result(summary, tables, output.as_json)


def _build_detector_and_load_split(
    build_model: Callable[[int], FraudClassifier], options: RunOptions
) -> tuple[FraudDetector, TrainTestSplit]:
    """Build the detector and load its rows, including a segment column that is not a feature."""
    settings, segment = options.experiment, options.segment
    dataset_options, columns = settings.dataset, settings.dataset.columns
    is_segment_dropped = segment in columns.drop and segment not in columns.ids
    if is_segment_dropped:
        dataset_options = replace(dataset_options, columns=replace(columns, ids=(*columns.ids, str(segment))))
    detector, data_split = build_model_and_load_split(
        lambda: _build_detector(build_model(settings.seed), options),
        dataset_options,
        options.loading,
        settings.features,
        keep_sources=options.refit,
    )
    if segment is not None:
        from qfraud.evaluation.segments import get_segment_column

        column = get_segment_column(data_split.test, segment)
        if is_segment_dropped:
            data_split.train.schema.ids.remove(column.name)  # scoring must not ask for it
    return detector, data_split


def _build_detector(model: FraudClassifier, options: RunOptions) -> FraudDetector:
    """Validate `model` and wrap it in a detector. With a refit, each fit gets half of a device budget."""
    from qfraud.evaluation.detector import FraudDetector
    from qfraud.evaluation.nested_params import find_nested_params

    if options.refit:
        budgets = find_nested_params(model, "budget")
        model.set_params(**{name: budget / 2 for name, budget in budgets.items() if budget is not None})
    model.check_ready()
    settings = options.experiment
    return FraudDetector(
        model, settings.threshold.build_rule(), settings.preparation.build_preparation(), settings.seed
    )


def _save_detector(detector: FraudDetector, path: str | None) -> None:
    """Save `detector` unless `path` is None."""
    if path is not None:
        from qfraud.storage import save

        save(detector, path)
        logger.info(f"Saved the model to {path}.")


def _score_with_xgboost(experiment: Experiment) -> ScoredDataset:
    """Fit XGBoost on the split of `experiment`, with its threshold rule and seed, and score the test set."""
    from qfraud.baselines.classifier import Baseline
    from qfraud.evaluation.detector import FraudDetector
    from qfraud.evaluation.experiment import score_dataset

    rule, seed = experiment.detector.effective_rule, experiment.detector.seed
    with track_step("Fitting the XGBoost baseline"):
        baseline = FraudDetector(Baseline("xgboost", random_state=seed), rule, seed=seed)
        baseline.fit_split(experiment.data_split, scores_only=True)
        return score_dataset(baseline, experiment.data_split.test)
