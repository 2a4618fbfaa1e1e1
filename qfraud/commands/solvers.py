"""`qfraud solvers`."""

import json
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import product, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qfraud.commands import terminal
from qfraud.commands.options.columns import ColumnOptions
from qfraud.commands.options.experiment import ExperimentOptions
from qfraud.commands.options.groups import (
    POSITIVE_FLOAT,
    add_options,
    declare_option,
    find_given_flags,
    pass_group,
)
from qfraud.commands.options.output import OutputOptions, get_source_name, show_report_progress
from qfraud.commands.options.qboost import LearnerOptions
from qfraud.commands.options.solver import SolverOptions, catch_dry_run
from qfraud.commands.options.split import DatasetOptions, SplitOptions
from qfraud.commands.progress_display import show_progress
from qfraud.errors import InputError
from qfraud.report.tables.results import build_warning_tables
from qfraud.report.tables.solvers import build_solver_comparison_tables
from qfraud.report.tables.table import ResultTable
from qfraud.solvers.constants import PROBLEM_FORMATS, SOLVER_NAMES
from qfraud.utils.files import Output, atomic_write
from qfraud.utils.progress import logger, track_step

if TYPE_CHECKING:
    import numpy as np

    from qfraud.solvers import Problem, Solver, SolverComparison
    from qfraud.solvers.comparison.compare import MetricFunction


@dataclass(frozen=True, kw_only=True)
class ComparisonOptions:
    """The solvers to compare, the comparison's settings and its extra outputs."""

    names: tuple[str, ...] = declare_option(
        "--solver",
        type=click.Choice(SOLVER_NAMES),
        multiple=True,
        help="A solver to compare. Repeatable. [default: the local ones that accept the problem]",
    )
    solver_settings: SolverOptions
    seeds: int | None = declare_option(
        type=click.IntRange(1, 100_000), help="Runs of each solver. [default: 5; 1 of a paid solver]"
    )
    target_gap: float = declare_option(
        type=click.FloatRange(0), default=1e-4, help="The optimality gap that counts as a success."
    )
    budget: float | None = declare_option(
        type=POSITIVE_FLOAT,
        metavar="SECONDS",
        help="The time for which success probabilities are estimated. [default: the slowest solver's]",
    )
    time_limit: float | None = declare_option(
        type=POSITIVE_FLOAT,
        metavar="SECONDS",
        help="Give each run this much time on one thread, and stop it then. Paid solvers are exempt.",
    )
    n_jobs: int | None = declare_option(
        type=click.IntRange(1), help="anneal: the thread count. [default: all cores; 1 with --time-limit]"
    )
    best_known: tuple[float, ...] = declare_option(
        type=float, multiple=True, help="The objective that gaps are measured against; one for each instance."
    )
    checkpoint: str | None = declare_option(
        type=click.Path(), metavar="FILE", help="Record finished runs in this file, and resume from it."
    )
    exports: tuple[str, ...] = declare_option(
        "--export",
        type=click.Path(),
        multiple=True,
        help="Write the problem: .npz to load again, .json for Dirac-3, .bqm for dimod, .lp for SCIP. "
        "Repeatable.",
    )
    raw: str | None = declare_option(
        type=click.Path(), metavar="FILE.json", help="Write the results with every raw sample."
    )


@dataclass(frozen=True, kw_only=True)
class InstanceOptions:
    """How problem files are read."""

    format: str | None = declare_option(
        type=click.Choice(PROBLEM_FORMATS), help="The instances' format. [default: by suffix or header]"
    )
    maximize: bool = declare_option(is_flag=True, help="Maximize the objective. A Gset cut always is.")


@dataclass(frozen=True)
class _Instance:
    """A problem, the metrics of its weights, and the JSON keys that describe its source."""

    problem: Problem
    measure: MetricFunction | None
    description: dict[str, Any]


@click.command("solvers")
@pass_group("options", ComparisonOptions)
@pass_group("instance_options", InstanceOptions)
@pass_group("learners", LearnerOptions)
@pass_group("dataset", DatasetOptions)
@click.argument("more_files", nargs=-1, type=click.Path(), metavar="[INSTANCE]...")
@pass_group("output", OutputOptions)
@add_options(ExperimentOptions, "yes")
def command(
    options: ComparisonOptions,
    instance_options: InstanceOptions,
    learners: LearnerOptions,
    dataset: DatasetOptions,
    more_files: tuple[str, ...],
    output: OutputOptions,
    yes: bool,
) -> None:
    """Compare solvers on QBoost's weight problem, or on problem files.

    FILE is a table of transactions (by default the bundled ULB sample), or an instance: Gset, qbsolv .qubo,
    a dimod model or a saved .npz problem. Several instances are compared one after another.
    """
    from qfraud.solvers.comparison.compare import count_paid_jobs
    from qfraud.solvers.io.loading import detect_format

    paths = [] if dataset.file is None else [dataset.file, *more_files]
    instance_count = max(len(paths), 1)
    _check_options(options, output, [*dataset.input_paths, *more_files], instance_count)
    solvers = options.solver_settings.build_solvers(options.names) if options.names else []
    terminal.confirm_paid_jobs(instance_count * count_paid_jobs(solvers, options.seeds), yes)
    with catch_dry_run(output.as_json):
        with show_progress():
            if paths and (more_files or instance_options.format or detect_format(paths[0])):
                _reject_flags("a saved problem", LearnerOptions, ColumnOptions, SplitOptions)
                instances = [_load_instance(path, instance_options) for path in paths]
            else:
                _reject_flags("a table of transactions; for an instance, give --format", InstanceOptions)
                instances = [_build_qboost_instance(learners, dataset, solvers)]
            for instance, solver in product(instances, solvers):
                solver.check(instance.problem.size, instance.problem.binary, instance.problem.max_nonzero)
            comparisons = [
                _compare(instance, solvers, best_known, options)
                for instance, best_known in zip_longest(instances, options.best_known)
            ]
        summaries = [
            instance.description | comparison.summary()
            for instance, comparison in zip(instances, comparisons, strict=True)
        ]
        result = _join_summaries(summaries) | {"warnings": terminal.get_warnings()}
        # The files are written before printing, which fails if stdout is closed.
        if options.raw:
            with atomic_write(options.raw) as file:
                raw_summaries = [comparison.summary(samples=True) for comparison in comparisons]
                file.write(json.dumps(_join_summaries(raw_summaries)).encode())
        if output.report:
            source = f"{len(paths)} instances" if more_files else get_source_name(dataset.file)
            _write_report(output.report, f"Solvers on {source}", summaries, build_warning_tables(result))
        tables = [table for summary in summaries for table in build_solver_comparison_tables(summary)]
        terminal.print_result(result, tables, output.as_json)


def _check_options(
    options: ComparisonOptions, output: OutputOptions, input_paths: list[str | None], instance_count: int
) -> None:
    """Validate the output paths, and the options that depend on the number of instances."""
    from qfraud.solvers.comparison.checkpoint import is_checkpoint
    from qfraud.solvers.export import check_export_suffix, is_exported_problem

    for path in options.exports:
        check_export_suffix(path)
    output.check_paths(
        Output(options.raw, _is_raw_output),
        Output(options.checkpoint, is_checkpoint),
        *(Output(path, is_exported_problem) for path in options.exports),
        inputs=input_paths,
    )
    if options.exports and instance_count > 1:
        raise InputError(f"--export takes one instance; got {instance_count}.")
    if len(options.best_known) not in (0, instance_count):
        raise InputError(
            f"--best-known is given {len(options.best_known)} times for {instance_count} instances; "
            "give it once for each, in their order."
        )


def _is_raw_output(path: Path) -> bool:
    """Recognize an earlier output of `--raw` by its first keys."""
    with path.open("rb") as file:
        return b'{"problem": {"variables": ' in file.read(64)


def _reject_flags(source: str, *groups: type) -> None:
    """Raise `InputError` if an option of `groups` is given."""
    if given_flags := find_given_flags(*groups):
        raise InputError(f"{given_flags[0]} does not apply to {source}.")


def _load_instance(path: str, options: InstanceOptions) -> _Instance:
    """Read a problem file."""
    from qfraud.solvers import load_problem

    with track_step("Reading the instance"):
        problem = load_problem(path, options.format, maximize=options.maximize)
    return _Instance(problem, None, {"instance": get_source_name(path)})


def _compare(
    instance: _Instance, solvers: list[Solver], best_known: float | None, options: ComparisonOptions
) -> SolverComparison:
    """Export one instance, then run `solvers`, or else the local solvers that accept it."""
    from qfraud.solvers import compare_solvers, export_problem

    for path in options.exports:
        export_problem(instance.problem, path)
        logger.info(f"Wrote the problem to {path}.")
    solvers = solvers or options.solver_settings.build_solvers(_find_local_solver_names(instance.problem))
    for solver in solvers:
        if "n_jobs" in solver.get_params():
            solver.set_params(n_jobs=options.n_jobs)
    return compare_solvers(
        instance.problem,
        solvers,
        options.seeds,
        target_gap=options.target_gap,
        budget=options.budget,
        time_limit=options.time_limit,
        best_known=best_known,
        checkpoint=options.checkpoint,
        measure=instance.measure,
        consent=True,
    )


def _join_summaries(summaries: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the only summary, or all of them under the key `instances`."""
    return summaries[0] if len(summaries) == 1 else {"instances": summaries}


def _write_report(
    path: str, title: str, summaries: list[dict[str, Any]], warning_tables: list[ResultTable]
) -> None:
    """Write each instance's tables and plot, and the scaling plots if there are several instances."""
    with show_report_progress(path):
        from qfraud.report.html.page import write_report
        from qfraud.report.plots.solvers import build_scaling_plots, build_solver_comparison_plot

        sections: list[Any] = build_scaling_plots(summaries) if len(summaries) > 1 else []
        for summary in summaries:
            sections += [*build_solver_comparison_tables(summary), build_solver_comparison_plot(summary)]
        write_report(path, title, [*warning_tables, *sections])


def _build_qboost_instance(
    learners: LearnerOptions, options: DatasetOptions, solvers: list[Solver]
) -> _Instance:
    """Train QBoost's learners, and return their weight problem with test AP as its metric."""
    from qfraud.data.loader import load_dataset
    from qfraud.evaluation.detector import FraudDetector
    from qfraud.evaluation.experiment import describe_data
    from qfraud.evaluation.metrics import average_precision
    from qfraud.evaluation.parts import split_dataset

    seed = options.split.seed
    for solver in solvers:
        learners.build_classifier(solver, seed).check_ready()
    with track_step("Training the learners"):
        dataset = load_dataset(options.file, options.columns.build_columns())
        parts = split_dataset(dataset, options.split.build_splitting(), seed)
        detector = FraudDetector(learners.build_classifier("equal", seed), seed=seed).fit(parts.train)
    model, test = detector.model, parts.test

    def measure_weights(weights: np.ndarray) -> dict[str, float]:
        margin = model.margin_with(test.features, weights)
        return {"average_precision": average_precision(test.is_fraud, margin, test.weight)}

    data_summary = {"data": describe_data(parts.train, detector.feature_names), "split": parts.metadata}
    return _Instance(model.problem_, measure_weights, data_summary)


def _find_local_solver_names(problem: Problem) -> list[str]:
    """Find the installed local solvers that accept `problem`."""
    from qfraud.solvers import as_solver
    from qfraud.solvers.classical.exact import find_exact_optimum

    names = ["exact"] if find_exact_optimum(problem) is not None else []
    dwave_names = ["neal", "tabu"] if problem.binary else ["neal"]
    if find_spec("neal") is None:
        dwave_names = []
        logger.info('To add the solvers neal and tabu, run pip install ".[neal]" in the qfraud checkout.')
    for name in ("anneal", *dwave_names, "dirac3-emulator", "greedy"):
        with suppress(InputError):
            as_solver(name).check(problem.size, problem.binary, problem.max_nonzero)
            names.append(name)
    return names
