"""The options that configure solvers, and the output of a dry run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

from qfraud.commands import terminal
from qfraud.commands.options.groups import POSITIVE_FLOAT, declare_option
from qfraud.errors import InputError
from qfraud.report.tables.solvers import build_dry_run_table
from qfraud.solvers.constants import DEVICE_LIMITS, SOLVER_NAMES
from qfraud.solvers.errors import DryRun

if TYPE_CHECKING:
    from qfraud.solvers import Solver


@dataclass(frozen=True, kw_only=True)
class SolverOptions:
    """Solver settings. Each field is named as the parameter of the solvers that accept it."""

    samples: int | None = declare_option(
        type=click.IntRange(1),
        help="Samples to draw, of which the best is kept. [default: the solver's own; 8 on Dirac-3]",
    )
    sweeps: int | None = declare_option(
        type=click.IntRange(1), help="anneal, neal, tabu: the number of sweeps in each annealing run."
    )
    device: str | None = declare_option(
        type=click.Choice(tuple(DEVICE_LIMITS)), help="dirac3: the device. [default: dirac-3]"
    )
    schedule: int | None = declare_option(
        type=click.IntRange(1, 4),
        help="dirac3: the relaxation schedule; higher is slower and costs more. [default: 2]",
    )
    deadline: float | None = declare_option(
        type=POSITIVE_FLOAT,
        metavar="SECONDS",
        help="dirac3: stop waiting after this long; the job keeps running. [default: 3600]",
    )
    max_jobs: int | None = declare_option(
        type=click.IntRange(1),
        help="dirac3, its emulator: refine the weights in up to this many jobs. [default: 1]",
    )
    max_device_seconds: float | None = declare_option(
        type=POSITIVE_FLOAT, help="dirac3: submit no refinement job that would exceed this total device time."
    )
    polish: bool = declare_option(
        is_flag=True, help="dirac3, its emulator: finish with a local descent, and report both gaps."
    )
    job: str | None = declare_option(metavar="ID", help="dirac3: use this job's result, and submit nothing.")
    dry_run: bool = declare_option(is_flag=True, help="dirac3: print the request, and submit nothing.")

    def build_solvers(self, names: Sequence[str]) -> list[Solver]:
        """Build solvers, each with those of the given settings that it accepts.

        Args:
            names: The solvers' names.

        Returns:
            One solver for each name.

        Raises:
            InputError: None of the solvers accepts a given setting.
        """
        from qfraud.solvers import as_solver

        solvers = [as_solver(name) for name in names]
        for setting, value in vars(self).items():
            if value in (None, False):
                continue
            accepting_solvers = [solver for solver in solvers if setting in solver.get_params()]
            if not accepting_solvers:
                alternatives = [name for name in SOLVER_NAMES if setting in as_solver(name).get_params()]
                raise InputError(
                    f"`{setting}` does not apply to the solver {' or '.join(names)}. "
                    f"Omit it, or give --solver {' or '.join(alternatives)}."
                )
            for solver in accepting_solvers:
                solver.set_params(**{setting: value})
        return solvers


@contextmanager
def catch_dry_run(as_json: bool) -> Iterator[None]:
    """Exit the block when a solver raises `DryRun`, and print its preview as the command's result.

    Args:
        as_json: Whether to print JSON instead of a table.
    """
    try:
        yield
    except DryRun as dry_run:
        terminal.print_result({"dry_run": dry_run.preview}, [build_dry_run_table(dry_run.preview)], as_json)
