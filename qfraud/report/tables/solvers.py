"""Tables of solver results."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from qfraud.report.tables.table import ResultTable, format_count, format_duration, format_number
from qfraud.solvers.constants import FREE_TIER_LIMIT

_STAGE_GAP_TITLES = {"raw_gap": "Gap before polish", "start_gap": "Gap without the device"}

#: Column title -> (key in a solver's row, function that formats its value).
type _Columns = Mapping[str, tuple[str, Callable[[Any], Any]]]


def format_gap(gap: float | None) -> str:
    """Format a relative gap.

    Args:
        gap: The gap, or None if it is undefined.

    Returns:
        A percentage, or scientific notation below 0.01%.
    """
    if gap == 0:
        return "0"
    return format_number(gap, ".1e" if gap is not None and gap < 1e-4 else ".2%")


def build_solution_table(summary: Mapping[str, Any]) -> ResultTable:
    """Tabulate one solution.

    Args:
        summary: The result of `Solution.summary`.

    Returns:
        The table.
    """
    rows = [
        ["Solver", summary["name"]],
        ["Learners kept", f"{summary['kept']:,} of {summary['variables']:,}"],
        ["Objective", format_number(summary["objective"], ".9g")],
        [f"Gap to the {summary['gap_against']}", format_gap(summary["gap"])],
        *([title, format_gap(summary[key])] for key, title in _STAGE_GAP_TITLES.items() if key in summary),
        ["Time", format_duration(summary["seconds"])],
    ]
    for key, title in (("device", "Device"), ("job_id", "Job")):
        if summary.get(key) is not None:
            rows.append([title, summary[key]])
    for key, title in (("device_usage_s", "Device time charged"), ("queue_seconds", "Time in the queue")):
        if summary.get(key) is not None:
            rows.append([title, f"{summary[key]:,.4g} s"])
    return ResultTable("Weights", rows=rows, note=summary.get("note", ""))


def build_dry_run_table(preview: Mapping[str, Any]) -> ResultTable:
    """Tabulate a job that was not submitted.

    Args:
        preview: `DryRun.preview`.

    Returns:
        The table.
    """
    tier = "fits" if preview["fits_free_tier"] else "exceeds"
    rows = [
        ["Device", preview["device"]],
        ["Variables", f"{preview['variables']:,} ({tier} the free tier's {FREE_TIER_LIMIT})"],
        ["Job type", preview["job_type"]],
        ["Maximum job count", preview["max_jobs"]],
        ["Terms", preview["terms"]],
        ["Schedule", preview["schedule"]],
        ["Samples", preview["samples"]],
        [
            "Dynamic range",
            f"{format_number(preview['dynamic_range_db'], '.1f')} dB; the device resolves "
            f"{preview['device_range_db']:.1f} dB",
        ],
        ["Terms too small to resolve", preview["terms_lost"]],
        ["Gap expected from the resolution", format_gap(preview["expected_gap"])],
        ["Earlier job for this problem", preview["earlier_job"] or "none"],
    ]
    note = "The expected gap is an emulation of the device's resolution alone, not of its noise."
    return ResultTable("Dry run: nothing was sent", rows=rows, note=note)


def build_solver_comparison_tables(summary: Mapping[str, Any]) -> list[ResultTable]:
    """Tabulate a solver comparison.

    Args:
        summary: The result of `SolverComparison.summary`, with the file's name as `instance` if there is one.

    Returns:
        The tables of solution quality and of time to target.
    """
    solvers, reference = summary["solvers"], summary["reference"]
    instance = f"{summary['instance']}, " if "instance" in summary else ""
    notes = [
        f"Medians over the runs{'; AP is a mean' if 'data' in summary else ''}.",
        f"Gaps are to the {reference['kind']}, {_format_objective(reference['objective'])}.",
        *(["The objective is maximized."] if summary["problem"]["maximize"] else []),
        *(f"{row['name']}: {note}" for row in solvers if (note := _get_note(row))),
    ]
    quality_columns: _Columns = {
        "Objective": ("objective", _format_objective),
        "Gap": ("gap", format_gap),
        "Before polish": ("raw_gap", format_gap),
        "Best gap": ("best_gap", format_gap),
        "Worst gap": ("worst_gap", format_gap),
        "Time": ("seconds", format_duration),
        "Queue": ("queue_seconds", format_duration),
        "Nonzero" if instance else "Learners kept": ("kept", format_count),
        "Test AP": ("average_precision", lambda value: format_number(value, ".4f")),
    }
    time_columns: _Columns = {
        "Runs": ("runs", len),
        "Succeeded": ("success_rate", "{:.0%}".format),
        f"Within {format_duration(summary['budget_seconds'])}": ("success_in_budget", "{:.0%}".format),
        "Time to target": ("seconds_to_target", str),
        "Expected time": ("expected_seconds_to_target", str),
    }
    time_rows = [
        row | {key: _format_estimate(row, key) for key in ("seconds_to_target", "expected_seconds_to_target")}
        for row in solvers
    ]
    time_note = (
        "The last three are estimates for a solver that is restarted: its success probability in equal time, "
        "the time of enough whole runs for a probability of 99%, and the mean time to the first success. "
        "Ranges are 95% bootstrap intervals over the runs."
    )
    title = f"Solvers on {instance}{summary['problem']['variables']:,} variables"
    return [
        _build_solver_table(title, solvers, quality_columns, " ".join(notes)),
        _build_solver_table(
            f"Reaching a gap of {format_gap(summary['target_gap'])}", time_rows, time_columns, time_note
        ),
    ]


def _build_solver_table(
    title: str, solvers: Sequence[Mapping[str, Any]], columns: _Columns, note: str
) -> ResultTable:
    """Build a table with one row per solver, without the columns in which every value is None."""
    columns = {
        name: column
        for name, column in columns.items()
        if any(row.get(column[0]) is not None for row in solvers)
    }
    rows = [
        [
            row["name"],
            *("" if row.get(key) is None else format_cell(row[key]) for key, format_cell in columns.values()),
        ]
        for row in solvers
    ]
    return ResultTable(title, ["", *columns], rows, note)


def _format_objective(value: float) -> str:
    """Format an objective with nine significant digits."""
    return format_number(value + 0.0, ".9g")  # Adding 0.0 turns -0.0 into 0.0.


def _format_estimate(row: Mapping[str, Any], key: str) -> str:
    """Format a time estimate with its interval."""
    if row[key] is None:
        return "not reached"
    bounds = ["inf" if bound is None else format_duration(bound) for bound in row[f"{key}_interval"] or ()]
    return format_duration(row[key]) + (f" ({' to '.join(bounds)})" if bounds else "")


def _get_note(row: Mapping[str, Any]) -> str:
    """Return the note on a solver's timeouts, paid jobs or emulation, if any."""
    runs = row["runs"]
    if row["timeout_count"]:
        return f"{row['timeout_count']:,} of {len(runs):,} runs returned nothing within the time limit."
    if job_ids := [
        job_id for run in runs if "job_id" in run for job_id in run.get("job_ids", [run["job_id"]])
    ]:
        charged_seconds = sum(run.get("device_usage_s") or 0 for run in runs)
        device = runs[0].get("device")
        return f"the time is {device}'s own; {charged_seconds:g} s charged for {', '.join(job_ids)}."
    return runs[0].get("note", "")
