"""`qfraud reproduce`."""

from typing import TYPE_CHECKING

import click

from qfraud.commands import terminal
from qfraud.commands.options.cluster import add_scheduler_option
from qfraud.commands.options.columns import ColumnOptions
from qfraud.commands.options.groups import POSITIVE_FLOAT, SEED_RANGE, pass_group
from qfraud.commands.options.output import OutputOptions, show_report_progress
from qfraud.commands.options.solver import SolverOptions, catch_dry_run
from qfraud.commands.progress_display import show_progress
from qfraud.report.tables.reproductions import build_reproduction_tables
from qfraud.reproductions.constants import PAPERS
from qfraud.solvers.constants import SOLVER_NAMES

if TYPE_CHECKING:
    from qfraud.reproductions import Reproduction


@click.command("reproduce")
@click.argument("name", type=click.Choice(list(PAPERS)))
@click.argument("file", type=click.Path(), required=False)
@click.option("--quick", is_flag=True, help="Use small sizes: faster, but not comparable with the paper.")
@click.option("--repeats", type=click.IntRange(2, 1000), help="Runs of each experiment. [default: 5]")
@click.option("--seed", type=SEED_RANGE, default=0, help="The seed of the first repeat.")
@click.option(
    "--solver",
    type=click.Choice(SOLVER_NAMES),
    help="qboost-dirac3: the solver of every QBoost fit. [default: exact]",
)
@click.option(
    "--max-learners", type=click.IntRange(1), help="qboost-dirac3: the most learners. [default: 949]"
)
@pass_group("solver_options", SolverOptions)
@click.option("--yes", is_flag=True, help="Submit the jobs of a paid solver.")
@click.option(
    "--backend",
    metavar="statevector|shots|noisy:DEVICE|ibm:DEVICE",
    help="Other papers: the backend of the device experiment. [default: the paper's device, simulated]",
)
@click.option("--budget", type=POSITIVE_FLOAT, metavar="SECONDS", help="ibm: the device time of all fits.")
@pass_group("columns", ColumnOptions)
@pass_group("output", OutputOptions)
@add_scheduler_option
def command(
    name: str,
    file: str | None,
    quick: bool,
    repeats: int | None,
    seed: int,
    solver: str | None,
    max_learners: int | None,
    solver_options: SolverOptions,
    yes: bool,
    backend: str | None,
    budget: float | None,
    columns: ColumnOptions,
    output: OutputOptions,
) -> None:
    """Run a paper's experiments and compare with its published results.

    Without FILE, uses data/creditcard.csv if `qfraud data fetch ulb` has saved it, and otherwise the
    bundled sample. Only --solver dirac3 and --backend ibm:DEVICE use a service. --report draws
    the paper's plots.
    """
    output.check_paths(inputs=[file, columns.labels])
    from qfraud.reproductions import reproduce

    (configured_solver,) = solver_options.build_solvers([solver or "exact"])
    with catch_dry_run(output.as_json):
        with show_progress():
            reproduction = reproduce(
                name,
                file,
                columns.build_columns(),
                quick=quick,
                repeats=repeats,
                seed=seed,
                solver=configured_solver if solver else None,
                max_learners=max_learners,
                consent=yes,
                backend=backend,
                budget=budget,
            )
        _write_results(reproduction, output)


def _write_results(reproduction: Reproduction, output: OutputOptions) -> None:
    """Write any report, and then print the tables or JSON, which fails if the pipe is closed."""
    if output.report is not None:
        with show_report_progress(output.report):
            from qfraud.report.html.results import write_reproduction_page

            write_reproduction_page(output.report, reproduction)
    summary = reproduction.summary()
    terminal.print_result(summary, build_reproduction_tables(summary), output.as_json)
