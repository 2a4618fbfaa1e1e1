"""`qfraud features`: calendar and history features from raw transactions."""

from typing import Any

import click

from qfraud.commands import terminal
from qfraud.commands.options.columns import ColumnOptions
from qfraud.commands.options.features import FeatureOptions
from qfraud.commands.options.groups import add_options
from qfraud.commands.options.output import (
    describe_table_output,
    force_option,
    json_option,
    table_output_option,
)
from qfraud.commands.progress_display import show_progress
from qfraud.data.columns import DEFAULT_LABEL_DELAY
from qfraud.report.tables.table import ResultTable
from qfraud.utils.files import check_outputs
from qfraud.utils.progress import track_step


@click.command("features")
@click.argument("file", type=click.Path())
@table_output_option
@click.option("--history", type=click.Path(), metavar="FILE", help="Earlier transactions, for the windows.")
@click.option("--from", "start", metavar="DATE", help="Write the rows from this date or time on.")
@click.option("--until", "end", metavar="DATE", help="Write the rows up to and including this date or time.")
@add_options(ColumnOptions, "time", "amount")
@add_options(FeatureOptions)
@add_options(ColumnOptions, "label", "positive", "labels", "unlabelled", "ids")
@click.option(
    "--label-delay", metavar="SPAN", default=DEFAULT_LABEL_DELAY, help="How long a label takes to arrive."
)
@add_options(ColumnOptions, "decimal", "date_order")
@json_option
@force_option
def command(
    file: str,
    output: str,
    history: str | None,
    start: str | None,
    end: str | None,
    as_json: bool,
    force: bool,
    **settings: Any,
) -> None:
    """Add calendar and history features to raw transactions.

    Each row's features depend on that row and strictly earlier ones. Columns with conventional names, such
    as timestamp, amount, customer_id and merchant_id, need no option.
    """
    check_outputs(
        [describe_table_output(output, "log_amount")], [file, history, settings["labels"]], force=force
    )
    from qfraud.data import FeatureSettings, add_features
    from qfraud.data.io.writer import write_table

    with show_progress():
        result = add_features(file, FeatureSettings(**settings), history, start=start, end=end)
        with track_step("Writing"):
            frame = result.typed_frame if output.lower().endswith((".parquet", ".pq")) else result.frame
            write_table(output, frame, decimal_comma=result.parser.decimal == "comma")
    resolved, feature_names = result.settings, result.features.columns
    columns = resolved.column_by_role | {"entities": list(resolved.entities), "label": resolved.label}
    rows = [
        [role.replace("_", " "), name if isinstance(name, str) else ", ".join(name)]
        for role, name in columns.items()
        if name
    ]
    advice = ""
    if resolved.positive is not None and resolved.key_columns:
        advice = f"Fraud rates use labels more than {resolved.label_delay} old."
    title = f"Wrote {len(result.features):,} rows with {len(feature_names)} new features to {output}"
    terminal.print_result(
        {"rows": len(result.features), "columns": columns, "features": feature_names},
        [
            ResultTable("Columns used", rows=rows, note=advice),
            ResultTable(title, note=", ".join(feature_names)),
        ],
        as_json,
    )
