"""`qfraud evaluate`."""

from typing import TYPE_CHECKING

import click

from qfraud.commands import terminal
from qfraud.commands.options.experiment import ExperimentOptions
from qfraud.commands.options.groups import add_options, pass_group
from qfraud.commands.options.output import OutputOptions, get_source_name, show_report_progress
from qfraud.commands.options.saved_model import SavedModelOptions
from qfraud.commands.progress_display import show_progress
from qfraud.commands.startup import optimize_imports
from qfraud.report.tables import results
from qfraud.report.tables.monitoring import build_evaluation_tables
from qfraud.utils.progress import track_step

if TYPE_CHECKING:
    from qfraud.evaluation.detector import FraudDetector
    from qfraud.evaluation.monitoring import Evaluation


@click.command("evaluate")
@click.argument("model", type=click.Path())
@click.argument("file", type=click.Path())
@click.option(
    "--period",
    type=click.Choice(("hour", "day", "week", "month")),
    help="Report results for each such period. [default: by the rows' time range]",
)
@click.option(
    "--challenger",
    type=click.Path(),
    metavar="MODEL",
    help="Compare this saved model with MODEL on the same rows.",
)
@click.option("--segment", metavar="COLUMN", help="Also give the metrics for each value of this column.")
@add_options(ExperimentOptions, "k")
@pass_group("options", SavedModelOptions)
@pass_group("output", OutputOptions)
def command(
    model: str,
    file: str,
    period: str | None,
    challenger: str | None,
    segment: str | None,
    k: int,
    options: SavedModelOptions,
    output: OutputOptions,
) -> None:
    """Evaluate a saved model on newer labelled rows.

    Reports the metrics overall and by period, and the drift of the score and of each feature from the
    training rows. Rows that the model was trained on are excluded.
    """
    with optimize_imports():
        output.check_paths(inputs=[model, file, challenger, options.history, options.labels])
        detectors = [options.load_detector(model)]
        if challenger is not None:
            detectors.append(options.load_detector(challenger, set_backend=False))
        from qfraud.data import load_with_history
        from qfraud.evaluation.challenger import compare_challenger
        from qfraud.evaluation.monitoring import evaluate_detector
        from qfraud.evaluation.segments import compute_segment_metrics

    def evaluate(detector: FraudDetector) -> Evaluation:
        # Of two models, one may need a history that the other does not.
        skips_history = challenger is not None and detector.schema_.feature_config is None
        history = None if skips_history else options.history
        dataset = load_with_history(
            detector.schema_, file, history, labels=options.labels, allow_gaps=options.allow_gaps
        )
        return evaluate_detector(detector, dataset, period, k, allow_drift=options.allow_drift)

    with show_progress(), track_step("Evaluating"):
        evaluation = evaluate(detectors[0])
        summary = {"model": get_source_name(model), **evaluation.summary()}
        summary["data"]["source"] = get_source_name(file)
        if segment is not None:
            summary["segments"] = compute_segment_metrics(evaluation.scored, segment)
        if challenger is not None:
            comparison = compare_challenger(evaluation.scored, evaluate(detectors[1]).scored)
            summary["challenger"] = {"model": get_source_name(challenger), **comparison.summary()}
    summary["warnings"] = terminal.get_warnings()
    if output.report is not None:
        with show_report_progress(output.report):
            from qfraud.report.html.monitoring import write_evaluation_page

            write_evaluation_page(output.report, summary["model"], summary, evaluation.scored)
    tables = [
        results.build_data_table(summary),
        *results.build_experiment_tables(summary["model"], summary),
        *build_evaluation_tables(summary),
    ]
    terminal.print_result(summary, tables, output.as_json)
