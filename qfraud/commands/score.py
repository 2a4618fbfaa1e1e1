"""`qfraud score`."""

from functools import partial

import click

from qfraud.commands import terminal
from qfraud.commands.options.cluster import add_scheduler_option
from qfraud.commands.options.groups import pass_group
from qfraud.commands.options.output import (
    OutputOptions,
    describe_table_output,
    get_source_name,
    show_report_progress,
    table_output_option,
)
from qfraud.commands.options.saved_model import SavedModelOptions
from qfraud.commands.progress_display import show_progress
from qfraud.commands.startup import optimize_imports
from qfraud.errors import InputError
from qfraud.report.tables.scoring import build_scoring_tables


@click.command("score")
@click.argument("model", type=click.Path())
@click.argument("file", type=click.Path())
@table_output_option
@click.option(
    "--top-per-day", type=click.IntRange(1), metavar="N", help="Write only each day's N highest scores."
)
@click.option("--reasons", type=click.IntRange(0), default=3, help="The maximum number of reasons per alert.")
@click.option(
    "--id", "ids", metavar="COLUMN", multiple=True, help="Also copy this to the output. Repeatable."
)
@pass_group("options", SavedModelOptions)
@pass_group("output_options", OutputOptions)
@add_scheduler_option
def command(
    model: str,
    file: str,
    output: str,
    top_per_day: int | None,
    reasons: int,
    ids: tuple[str, ...],
    options: SavedModelOptions,
    output_options: OutputOptions,
) -> None:
    """Score new rows with a saved model.

    Writes one row for each row of FILE, in order: its id columns, score, alert and reasons. Prints the alert
    rate by day and the drift. FILE may be a directory of files and, without --history, larger than memory.
    """
    with optimize_imports(streaming=True):
        scores = describe_table_output(output, "score", "alert", "reasons")
        output_options.check_paths(scores, inputs=[model, file, options.history, options.labels])
        detector = options.load_detector(model)
        from qfraud import partitioned
        from qfraud.evaluation.scoring import score_file
        from qfraud.parallel import has_cluster

    if has_cluster() and options.history is not None:
        raise InputError("History features are built in one process. Omit --scheduler.")
    score_locally = partial(
        score_file, history=options.history, labels=options.labels, allow_gaps=options.allow_gaps
    )
    score_rows = partitioned.score_partitions if has_cluster() else score_locally
    with show_progress():
        result = score_rows(
            detector,
            file,
            output,
            reasons=reasons,
            top_per_day=top_per_day,
            ids=ids,
            allow_drift=options.allow_drift,
        )
    summary = {"source": get_source_name(file), "output": get_source_name(output), **result.summary()}
    summary["warnings"] = terminal.get_warnings()
    if (report := output_options.report) is not None:
        with show_report_progress(report):
            from qfraud.report.html.monitoring import write_scoring_page

            write_scoring_page(report, summary, result.top_rows)
    terminal.print_result(summary, build_scoring_tables(summary), output_options.as_json)
