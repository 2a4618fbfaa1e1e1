"""Charts of labeled values: intervals, bars, lines and heat maps."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qfraud.report.plots.style import (
    COLORS,
    apply_style,
    create_axes,
    set_log_scale,
    truncate_label,
)

if TYPE_CHECKING:
    from qfraud.qboost.pair_tables.tables import PairTable

_MAX_TICK_COUNT = 12
_ROW_LABEL_WIDTH = 28
# The length of a heat map's axis in points, which its tick labels share.
_HEAT_MAP_AXIS_LENGTH = 190


@apply_style
def plot_intervals(
    estimates: Mapping[str, Mapping[str, float]], label: str, zero_line: bool = False
) -> Figure:
    """Plot means with their confidence intervals.

    Args:
        estimates: Mappings with the keys "mean", "low" and "high", by name.
        label: Label of the x axis.
        zero_line: Draw a dotted line at zero.

    Returns:
        The figure.
    """
    figure, axes = _create_row_axes(list(estimates), label)
    for row_index, estimate in enumerate(estimates.values()):
        axes.plot([estimate["low"], estimate["high"]], [row_index, row_index], color=COLORS[0], linewidth=2)
        axes.plot(estimate["mean"], row_index, "o", color=COLORS[0])
    if zero_line:
        axes.axvline(0, color="gray", linestyle=":")
    return figure


@apply_style
def plot_bars(values: Mapping[str, float], label: str, reference_values: Sequence[float] = ()) -> Figure:
    """Plot a horizontal bar chart.

    Args:
        values: Bar lengths by name.
        label: Label of the x axis.
        reference_values: Values at which dotted lines are drawn.

    Returns:
        The figure.
    """
    figure, axes = _create_row_axes(list(values), label)
    axes.barh(range(len(values)), list(values.values()), height=0.6)
    for value in reference_values:
        axes.axvline(value, color="gray", linestyle=":")
    return figure


@apply_style
def plot_trend(steps: Sequence[str], series: Mapping[str, Sequence[float]], x_label: str = "") -> Figure:
    """Plot series over labeled steps, such as periods.

    Args:
        steps: Tick labels.
        series: One value per step, by name.
        x_label: Label of the x axis.

    Returns:
        The figure.
    """
    figure, axes = create_axes(x_label)
    for name, values in series.items():
        axes.plot(np.array(values, dtype=float), "o-", markersize=3, label=truncate_label(name))
    axes.set_xticks(*_select_ticks(steps, _MAX_TICK_COUNT), rotation=40, ha="right", rotation_mode="anchor")
    axes.set_ylim(bottom=0)
    axes.legend()
    return figure


@apply_style
def plot_lines(
    x: Sequence[float],
    series: Mapping[str, Sequence[float]],
    x_label: str,
    y_label: str,
    logarithmic: str = "",
) -> Figure:
    """Plot series over a numeric axis.

    Args:
        x: The x values, which are also the ticks.
        series: One value per x, by name.
        x_label: Label of the x axis.
        y_label: Label of the y axis.
        logarithmic: The logarithmic axes: "x", "y", "xy" or "".

    Returns:
        The figure.
    """
    figure, axes = create_axes(x_label, y_label)
    for name, values in series.items():
        axes.plot(x, values, "o-", markersize=3, label=truncate_label(name))
    set_log_scale(axes, logarithmic)
    axes.set_xticks(x)
    axes.legend()
    return figure


@apply_style
def pair_table(table: PairTable) -> Figure:
    """Plot a pair table as a heat map, with bins labeled in the original units.

    Args:
        table: An element of `QBoostClassifier.pair_tables()`.

    Returns:
        The figure.
    """
    figure, axes = create_axes(
        _wrap_label(table.column_name, 44), _wrap_label(table.row_name, 40), height=4.4
    )
    color_limit = float(np.abs(table.values).max()) or 1.0
    image = axes.imshow(
        table.values,
        "RdBu_r",
        vmin=-color_limit,
        vmax=color_limit,
        aspect="auto",
        origin="lower",
        interpolation="none",
    )
    for axis, labels in ((axes.xaxis, table.column_labels), (axes.yaxis, table.row_labels)):
        # Numeric bins can be interpolated between ticks; every category needs its own.
        max_tick_count = _MAX_TICK_COUNT if labels[-1].startswith("≥") else len(labels)
        axis.set_ticks(*_select_ticks(labels, max_tick_count))
        axis.set_tick_params(labelsize=min(8, _HEAT_MAP_AXIS_LENGTH / max_tick_count))
    axes.tick_params("x", labelrotation=90)
    figure.colorbar(image, label="Added to the log-odds of fraud")
    return figure


def _select_ticks(labels: Sequence[str], max_tick_count: int) -> tuple[range, list[str]]:
    """Return the indices and the labels of evenly spaced ticks."""
    indices = range(0, len(labels), math.ceil(len(labels) / max_tick_count))
    return indices, [truncate_label(labels[index], 18) for index in indices]


def _wrap_label(text: str, width: int) -> str:
    """Wrap a label after `width` characters, since the names of history features differ only at the end."""
    label = truncate_label(text, 2 * width)
    if len(label) <= width:
        return label
    index = max(label.rfind(" ", 0, width), label.rfind("_", 0, width)) + 1
    index = index if index > width // 2 else width
    return f"{label[:index].rstrip()}\n{truncate_label(label[index:], width)}"


def _create_row_axes(names: list[str], label: str) -> tuple[Figure, Axes]:
    """Create a plot with one row per name, from top to bottom."""
    labels = [_wrap_label(name, _ROW_LABEL_WIDTH) for name in names]
    row_height = 0.36 if any("\n" in text for text in labels) else 0.27
    figure, axes = create_axes(label, height=max(1.8, 0.9 + row_height * len(names)))
    axes.set_yticks(range(len(names)), labels, linespacing=1.0)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.locator_params("x", nbins=5)
    return figure, axes
