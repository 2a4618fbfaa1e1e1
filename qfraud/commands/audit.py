"""`qfraud audit`."""

import time
from dataclasses import dataclass

import click

from qfraud.audit.settings import (
    MAX_CLUSTER_COUNT,
    MAX_QUBIT_COUNT,
    MAX_QUEUE_SIZE,
    PRIMARY_NAMES,
    AuditSettings,
)
from qfraud.commands import terminal
from qfraud.commands.options.cluster import add_scheduler_option
from qfraud.commands.options.columns import ColumnOptions
from qfraud.commands.options.groups import SEED_RANGE, declare_option, pass_group
from qfraud.commands.options.output import (
    OutputOptions,
    describe_table_output,
    get_source_name,
    show_report_progress,
)
from qfraud.commands.progress_display import show_progress
from qfraud.commands.startup import optimize_imports
from qfraud.qkernel.circuits.feature_maps import FEATURE_MAPS
from qfraud.report.tables import audit as audit_tables
from qfraud.report.tables import results
from qfraud.utils.progress import logger, track_step

_DEFAULTS = AuditSettings()
_PRINTED_ROW_COUNT = 10


@dataclass(frozen=True, kw_only=True)
class AuditOptions:
    """One option for each field of `AuditSettings`."""

    queue: int = declare_option(
        type=click.IntRange(1, MAX_QUEUE_SIZE), default=_DEFAULTS.queue, help="The number of rows to review."
    )
    reserve: float = declare_option(
        type=click.FloatRange(0, 1),
        default=_DEFAULTS.reserve,
        help="The fraction of the queue reserved for rows on which the primary model does not alert.",
    )
    skip_frauds: bool = declare_option(is_flag=True, help="Exclude rows labelled as fraud from the queue.")
    clusters: int = declare_option(
        type=click.IntRange(1, MAX_CLUSTER_COUNT),
        default=_DEFAULTS.clusters,
        help="The maximum number of clusters to report.",
    )
    primary: str = declare_option(
        type=click.Choice(PRIMARY_NAMES), default=_DEFAULTS.primary, help="The primary model."
    )
    feature_map: str = declare_option(
        "--map",
        type=click.Choice(tuple(FEATURE_MAPS)),
        default=_DEFAULTS.feature_map,
        help="The feature map.",
    )
    qubits: int = declare_option(
        type=click.IntRange(2, MAX_QUBIT_COUNT),
        default=_DEFAULTS.qubits,
        help="The number of columns per circuit in the one-class screening.",
    )
    seed: int = declare_option(type=SEED_RANGE, default=_DEFAULTS.seed, help="Seeds the folds and samples.")


@click.command("audit")
@click.argument("file", type=click.Path(), required=False)
@click.option(
    "-o",
    "--output",
    "queue_path",
    type=click.Path(),
    help="Write the review queue: a .csv, .tsv or .parquet file.",
)
@click.option(
    "--members", "members_path", type=click.Path(), metavar="FILE", help="Write every cluster's rows."
)
@pass_group("options", AuditOptions)
@pass_group("columns", ColumnOptions)
@pass_group("output", OutputOptions)
@add_scheduler_option
def command(
    file: str | None,
    queue_path: str | None,
    members_path: str | None,
    options: AuditOptions,
    columns: ColumnOptions,
    output: OutputOptions,
) -> None:
    """Find what a primary model missed, and rank rows for review.

    Screens every row with a quantum kernel, describes the anomaly clusters, and reserves part of the queue
    for them. Without labels the screening is one-class. Without FILE, uses the bundled sample.
    """
    start_time = time.perf_counter()
    settings = AuditSettings(**vars(options))
    with show_progress():
        with optimize_imports(), track_step("Reading"):
            outputs = [
                describe_table_output(path, "row", "strangeness") for path in (queue_path, members_path)
            ]
            output.check_paths(*outputs, inputs=[file, columns.labels])
            from qfraud.data.io.writer import write_table
            from qfraud.data.loader import load_dataset

            dataset = load_dataset(file, columns.build_columns(), require_label=False)
            from qfraud.audit import Audit, summarise
        read_seconds = time.perf_counter() - start_time
        audit = Audit(dataset, settings)
        summary = summarise(audit)
    summary["data"]["source"] = get_source_name(file)
    summary["warnings"] = terminal.get_warnings()
    summary["timings"] = {"read": read_seconds} | audit.timings
    if queue_path is not None:
        write_table(queue_path, audit.queue)
        logger.info(f"Wrote the queue to {queue_path}.")
    if members_path is not None:
        write_table(members_path, audit.list_cluster_rows())
        logger.info(f"Wrote the clusters' rows to {members_path}.")
    tables = [
        results.build_data_table(summary),
        *([audit_tables.build_models_table(summary)] if "models" in summary else []),
        *audit_tables.build_cluster_tables(summary),
        audit_tables.build_queue_table(summary, audit.queue, _PRINTED_ROW_COUNT),
        results.build_timings_table(summary["timings"]),
    ]
    if output.report is not None:
        with show_report_progress(output.report):
            from qfraud.report.html.audit import write_audit_page

            write_audit_page(output.report, audit, summary)
    terminal.print_result(summary, tables, output.as_json)
