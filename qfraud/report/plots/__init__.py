"""Plots of results. Each function returns a matplotlib figure, without pyplot or any global state."""

from qfraud.report.plots.charts import pair_table, plot_bars, plot_intervals, plot_lines, plot_trend
from qfraud.report.plots.curves import calibration, complementarity, hit_rate, precision_recall, roc
from qfraud.report.plots.style import (
    COLORS,
    STYLE,
    Plot,
    apply_style,
    create_axes,
    set_log_scale,
    truncate_label,
)

__all__ = [
    "COLORS",
    "STYLE",
    "Plot",
    "apply_style",
    "calibration",
    "complementarity",
    "create_axes",
    "hit_rate",
    "pair_table",
    "plot_bars",
    "plot_intervals",
    "plot_lines",
    "plot_trend",
    "precision_recall",
    "roc",
    "set_log_scale",
    "truncate_label",
]
