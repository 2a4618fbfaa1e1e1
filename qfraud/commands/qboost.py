"""`qfraud qboost`."""

from typing import TYPE_CHECKING, Any

import click

from qfraud.commands.model_run import RunOptions, run_model
from qfraud.commands.options.cluster import add_scheduler_option
from qfraud.commands.options.groups import pass_group
from qfraud.commands.options.qboost import QBoostOptions
from qfraud.commands.options.solver import catch_dry_run
from qfraud.report.tables.qboost import build_qboost_tables

if TYPE_CHECKING:
    from qfraud.data import Dataset
    from qfraud.qboost import QBoostClassifier
    from qfraud.report.plots import Plot


@click.command("qboost")
@pass_group("qboost", QBoostOptions)
@pass_group("options", RunOptions)
@add_scheduler_option
def command(qboost: QBoostOptions, options: RunOptions) -> None:
    """Train and test QBoost on FILE, or on the bundled ULB sample.

    FILE may be a directory of Parquet files larger than memory.
    """
    with catch_dry_run(options.experiment.output.as_json):
        run_model(
            "QBoost",
            options,
            qboost.build_classifier,
            _summarize_model,
            lambda summary: build_qboost_tables(summary, summary["metrics"]),
            _build_plots,
        )


def _summarize_model(model: QBoostClassifier, test: Dataset) -> dict[str, Any]:
    """Summarize the solver's result and the learners."""
    from qfraud.qboost.summary import summarize_qboost

    return summarize_qboost(model, test.features, test.is_fraud, test.weight)


def _build_plots(model: QBoostClassifier, test: Dataset) -> list[Plot]:
    """Plot the pair tables."""
    from qfraud.report.plots.models import build_pair_table_plots

    return build_pair_table_plots(model.pair_tables())
