"""`qfraud data`: check a file, fetch a public data set, or generate a synthetic one."""

from pathlib import Path

import click

from qfraud.commands import terminal
from qfraud.commands.options.columns import ColumnOptions
from qfraud.commands.options.groups import SEED_RANGE, pass_group
from qfraud.commands.options.output import (
    OutputOptions,
    describe_table_output,
    force_option,
    get_source_name,
    show_report_progress,
    table_output_option,
)
from qfraud.commands.progress_display import show_progress
from qfraud.errors import InputError
from qfraud.report.tables.data import build_check_tables
from qfraud.utils.files import Output, check_outputs
from qfraud.utils.progress import track_step


@click.group("data")
def command() -> None:
    """Check a file, fetch the full ULB data, or generate a synthetic set."""


@command.command("check")
@click.argument("file", type=click.Path(), required=False)
@pass_group("columns", ColumnOptions)
@pass_group("output", OutputOptions)
def check_file(file: str | None, columns: ColumnOptions, output: OutputOptions) -> None:
    """Show column roles, missing values, duplicates and suspected leaks."""
    output.check_paths(inputs=[file, columns.labels])
    from qfraud.data import check_data

    with show_progress(), track_step("Reading"):
        summary = check_data(file, columns.build_columns())
    summary["data"]["source"] = get_source_name(file)
    tables = build_check_tables(summary)
    if output.report is not None:  # before printing, which fails if stdout is closed
        with show_report_progress(output.report):
            from qfraud.report.html.page import write_report

            write_report(output.report, f"Check of {get_source_name(file)}", tables)
    terminal.print_result(summary, tables, output.as_json)


@command.command("fetch")
@click.argument("name", type=click.Choice(["ulb"]), metavar="ulb")
@click.option("-o", "--output", type=click.Path(), default="data/creditcard.csv", help="The file to write.")
@click.option("--url", metavar="URL", help="Download from this mirror.")
@force_option
def fetch_dataset(name: str, output: str, url: str | None, force: bool) -> None:
    """Download and verify the full ULB card data (150 MB)."""
    from qfraud.data.download import ULB, ULB_CREDIT, fetch_ulb

    with show_progress():
        is_downloaded = fetch_ulb(output, url, force=force)
    status = "Saved" if is_downloaded else "Already there:"
    path = terminal.escape_control_characters(output)
    click.echo(f"{status} {path}, with {ULB.row_count:,} rows and {ULB.fraud_count} frauds.")
    click.echo(ULB_CREDIT)


@command.command("generate")
@click.argument("kind", type=click.Choice(["ledger", "paper"]), default="ledger")
@table_output_option
@click.option("--rows", type=int, help="The number of rows. [default: ledger 30,000; paper 500]")
@click.option("--seed", type=SEED_RANGE, help="[default: ledger 0; paper 42]")
@click.option(
    "--truth", type=click.Path(), metavar="FILE", help="Ledger: also write each row's fraud pattern."
)
@force_option
def generate_dataset(
    kind: str, output: str, truth: str | None, force: bool, **parameters: int | None
) -> None:
    """Write synthetic data: a raw ledger with injected frauds, or the audit paper's set."""
    if truth is not None and kind != "ledger":
        raise InputError("--truth applies to the ledger only; the paper's set has no fraud patterns.")
    check_outputs(
        [Output(output, _is_synthetic_table), describe_table_output(truth, "transaction_id", "pattern")],
        force=force,
    )
    from qfraud.data import synthetic
    from qfraud.data.io.writer import write_table

    generate_rows = synthetic.ledger if kind == "ledger" else synthetic.generate_paper_dataset
    frame = generate_rows(**{name: value for name, value in parameters.items() if value is not None})
    write_table(output, frame.drop("pattern", strict=False))
    if truth is not None:
        write_table(truth, frame["transaction_id", "pattern"])
    click.echo(
        f"Wrote {len(frame):,} synthetic rows, {frame['is_fraud'].sum():,} of them labeled as fraud, "
        f"to {terminal.escape_control_characters(output)}."
    )


def _is_synthetic_table(path: Path) -> bool:
    """Test whether a file has the columns and the ids of an earlier output of `generate`."""
    from qfraud.data.sources import open_table
    from qfraud.data.synthetic import ID_PREFIX

    try:
        table = open_table(path)
        has_columns = table.names[0] == "transaction_id" and table.names[-1] == "is_fraud"
        return has_columns and str(table.head["transaction_id"][0]).startswith(ID_PREFIX)
    except InputError:
        return False
