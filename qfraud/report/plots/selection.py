"""Plots of a feature search."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from qfraud.report.plots import COLORS, apply_style, create_axes, truncate_label
from qfraud.report.tables.results import Summary
from qfraud.report.tables.selection import SEARCH_METRIC_TITLES

_BOX_STATISTICS = ("whislo", "q1", "med", "q3", "whishi")


@apply_style
def plot_best_scores(search: Summary) -> Figure:
    """Plot each map's best validation score against the number of features.

    Args:
        search: The `search` item of `review_selection`.

    Returns:
        One line per feature map.
    """
    figure, axes = create_axes("Features", f"Validation {SEARCH_METRIC_TITLES[search['metric']]}")
    for name, map_result in search["maps"].items():
        sizes = [len(result["features"]) for result in map_result["rounds"]]
        axes.plot(sizes, [result["score"] for result in map_result["rounds"]], marker="o", label=name)
        axes.set_xticks(sizes)
    axes.legend()
    return figure


@apply_style
def plot_score_distributions(search: Summary) -> Figure:
    """Plot the validation scores of all subsets that the SVM evaluated, by round and feature map.

    Args:
        search: The `search` item of `review_selection`.

    Returns:
        One box per round and map, with whiskers at the minimum and the maximum.
    """
    figure, axes = create_axes("Features", f"Validation {SEARCH_METRIC_TITLES[search['metric']]}")
    map_count = len(search["maps"])
    for index, ((name, map_result), color) in enumerate(zip(search["maps"].items(), cycle(COLORS))):
        rounds = map_result["rounds"]
        sizes = np.array([len(result["features"]) for result in rounds])
        axes.bxp(
            [dict(zip(_BOX_STATISTICS, result["quartiles"], strict=True)) for result in rounds],
            positions=sizes + 0.8 * (index - (map_count - 1) / 2) / map_count,
            widths=0.7 / map_count,
            patch_artist=True,
            boxprops={"facecolor": color},
            medianprops={"color": "black"},
            showfliers=False,
            manage_ticks=False,
            label=name,
        )
        axes.set_xticks(sizes)
    axes.legend()
    return figure


@apply_style
def plot_feature_correlation(names: Sequence[str], correlation: ArrayLike) -> Figure:
    """Draw a correlation matrix with its values.

    Args:
        names: Name of each feature.
        correlation: A result of `compute_feature_correlation`.

    Returns:
        The heat map.
    """
    figure, axes = create_axes(height=4.2)
    figure.colorbar(axes.imshow(correlation, cmap="RdBu_r", vmin=-1, vmax=1), label="Spearman correlation")
    labels = [truncate_label(name, 18) for name in names]
    axes.set_xticks(range(len(labels)), labels, rotation=45, ha="right")
    axes.set_yticks(range(len(labels)), labels)
    for (row, column), value in np.ndenumerate(np.asarray(correlation)):
        color = "white" if abs(value) > 0.6 else "black"
        size = min(9, 50 / len(labels))
        axes.text(column, row, f"{value:z.2f}", ha="center", va="center", color=color, size=size)
    return figure
