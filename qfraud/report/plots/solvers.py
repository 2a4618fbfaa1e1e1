"""Plots of solver comparisons."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from qfraud.report.plots.style import COLORS, Plot, apply_style, create_axes, set_log_scale, truncate_label

type Summary = Mapping[str, Any]

_MARKERS = "os^DvPX*"
# A logarithmic axis has no zero, so smaller gaps are drawn at the larger of this and a tenth of the target.
_MIN_GAP = 1e-12


@apply_style
def plot_gap_against_time(summary: Summary) -> Figure:
    """Plot each run's best gap so far as a step line, with a marker at its end.

    Args:
        summary: The result of `SolverComparison.summary`.

    Returns:
        The figure.
    """
    figure, axes = create_axes("Seconds", f"Gap to the {summary['reference']['kind']}")
    for index, solver in enumerate(summary["solvers"]):
        style = _get_style(index)
        axes.plot([], [], label=truncate_label(solver["name"]), **style)
        for run in (run for run in solver["runs"] if run["trace"]):
            points = [*run["trace"], run]
            gaps = [_clip_gap(point["gap"], summary) for point in points]
            times = [point["seconds"] for point in points]
            axes.step(times, gaps, where="post", markevery=[-1], linewidth=1, alpha=0.6, **style)
    axes.axhline(_clip_gap(summary["target_gap"], summary), color="gray", linestyle=":", label="target")
    set_log_scale(axes, "xy")
    figure.legend(loc="outside upper center", ncols=3)
    return figure


@apply_style
def plot_scaling(summaries: Sequence[Summary], statistic: str = "expected_seconds_to_target") -> Figure:
    """Plot a statistic of each solver against the number of variables.

    Args:
        summaries: One result of `SolverComparison.summary` per instance.
        statistic: "expected_seconds_to_target", "seconds_to_target", "seconds" or "gap". The first two are
            drawn with their intervals.

    Returns:
        The figure. An instance on which a solver has no finite value has no marker.
    """
    figure, axes = create_axes("Variables", statistic.replace("_", " ").capitalize())
    points: dict[str, list[tuple[float, ...]]] = {}
    for summary in sorted(summaries, key=lambda summary: summary["problem"]["variables"]):
        for row in summary["solvers"]:
            value = _clip_gap(row["gap"], summary) if statistic == "gap" else row[statistic]
            bounds = row.get(f"{statistic}_interval") or (value, value)
            points.setdefault(row["name"], []).append((summary["problem"]["variables"], value, *bounds))
    for index, (name, solver_points) in enumerate(points.items()):
        sizes, values, lows, highs = np.array(solver_points, dtype=float).T
        axes.plot(sizes, values, label=truncate_label(name), **_get_style(index))
        color = _get_style(index)["color"]
        axes.vlines(sizes, lows, np.where(np.isnan(highs), values, highs), color=color, alpha=0.5)
        axes.vlines(sizes, values, np.where(np.isnan(highs), 10 * values, values), color=color, linestyle=":")
    if np.isfinite(axes.dataLim.y1):
        set_log_scale(axes, "xy")
        for axis in (axes.xaxis, axes.yaxis):
            low, high = axis.get_view_interval()
            if high < 100 * low:
                axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def build_solver_comparison_plot(summary: Summary) -> Plot:
    """Build the report's plot of one instance.

    Args:
        summary: The result of `SolverComparison.summary`.

    Returns:
        The plot of the gap against time.
    """
    caption = f"One line per run; lower is better. Smaller gaps are drawn at {_clip_gap(0, summary):g}."
    return Plot("Gap against time", plot_gap_against_time(summary), caption)


def build_scaling_plots(summaries: Sequence[Summary]) -> list[Plot]:
    """Build the report's plots across instances.

    Args:
        summaries: One result of `SolverComparison.summary` per instance.

    Returns:
        The plots of the time to target and of the gap against the instance size.
    """
    time_caption = "With 95% bootstrap intervals, dotted if unbounded. No marker: the target was not reached."
    return [
        Plot("Time to target against size", plot_scaling(summaries), time_caption),
        Plot("Gap against size", plot_scaling(summaries, "gap"), "The median over the runs."),
    ]


def _get_style(index: int) -> dict[str, Any]:
    """Return the color and marker of the solver at `index`."""
    return {"color": COLORS[index % len(COLORS)], "marker": _MARKERS[index % len(_MARKERS)]}


def _clip_gap(gap: float | None, summary: Summary) -> float:
    """Return a gap as it is drawn: NaN if it is undefined, and never zero."""
    return math.nan if gap is None else max(gap, summary["target_gap"] / 10, _MIN_GAP)
