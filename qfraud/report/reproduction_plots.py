"""The plots of `qfraud reproduce`."""

from collections.abc import Callable

import numpy as np
from matplotlib.figure import Figure

from qfraud.report import plots
from qfraud.report.plots import circuits, kernels, selection
from qfraud.reproductions.results import Chart


@plots.apply_style
def _plot_components(components: np.ndarray, is_fraud: np.ndarray) -> Figure:
    """Plot the first two components of each row, colored by label."""
    figure, axes = plots.create_axes("Component 1", "Component 2")
    for mask, label, color in (
        (~is_fraud, "legitimate", plots.COLORS[5]),
        (is_fraud, "fraud", plots.COLORS[1]),
    ):
        axes.plot(*components[mask, :2].T, ".", color=color, markersize=4, label=label, rasterized=True)
    axes.legend()
    return figure


_PLOT_FUNCTIONS: dict[str, Callable[..., Figure | plots.Plot]] = {
    "roc": plots.roc,
    "precision_recall": plots.precision_recall,
    "hit_rate": plots.hit_rate,
    "bars": plots.plot_bars,
    "lines": plots.plot_lines,
    "complementarity": plots.complementarity,
    "components": _plot_components,
    "gram": kernels.build_gram_plot,
    "score_distributions": selection.plot_score_distributions,
    "correlation": selection.plot_feature_correlation,
    "logical_circuit": circuits.build_logical_circuit_plot,
    "transpiled_circuit": circuits.build_transpiled_circuit_plot,
}


def chart_plot(chart: Chart) -> plots.Plot:
    """Draw a chart.

    Args:
        chart: One of `Reproduction.charts`.

    Returns:
        The figure with its title and caption.
    """
    drawing = _PLOT_FUNCTIONS[chart.kind](*chart.arguments)
    if isinstance(drawing, plots.Plot):
        return plots.Plot(chart.title, drawing.figure, chart.caption or drawing.caption)
    return plots.Plot(chart.title, drawing, chart.caption)
