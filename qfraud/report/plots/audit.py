"""Plots of an audit's clusters."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from qfraud.report import plots

if TYPE_CHECKING:
    from qfraud.audit import Audit

_MAX_POINT_COUNT = 3_000
_MAX_TICK_COUNT = 6


@plots.apply_style
def plot_cluster(audit: Audit, cluster_index: int) -> Figure:
    """Plot a cluster over a sample of all rows, in the columns of its first two traits.

    Args:
        audit: The audit.
        cluster_index: Index into `audit.clusters`.

    Returns:
        A scatter plot. If the cluster has one trait, the vertical axis is the row number.
    """
    encoder, features = audit.encoder, audit.dataset.features
    columns = [encoder.names.index(trait["column"]) for trait in audit.traits[cluster_index][:2]]
    titles = [*(plots.truncate_label(encoder.names[column], 40) for column in columns), "Row"]
    figure, axes = plots.create_axes(titles[0], titles[1])
    background = np.arange(0, len(features), len(features) // _MAX_POINT_COUNT + 1)
    row_indices = np.r_[background, audit.clusters[cluster_index][:_MAX_POINT_COUNT]]
    row_numbers = audit.dataset.source_indices[row_indices] + 1.0
    points = np.array([*encoder.transform(features[row_indices])[:, columns].T, row_numbers][:2])
    generator = np.random.default_rng(0)
    for axis_name, column, values in zip("xy", columns, points, strict=False):
        levels = np.unique(values[np.isfinite(values)])
        if encoder.is_category[column] or len(levels) <= 3:
            ticks = levels if len(levels) <= _MAX_TICK_COUNT else levels[:0]
            labels = [plots.truncate_label(encoder.format_value(column, level), 12) for level in ticks]
            getattr(axes, f"set_{axis_name}ticks")(range(len(labels)), labels)
            jitter = generator.uniform(-0.3, 0.3, len(values))
            values[:] = np.where(np.isfinite(values), np.searchsorted(levels, values) + jitter, np.nan)
        elif levels[0] > 0 and levels[-1] > 20 * levels[len(levels) // 2]:
            plots.set_log_scale(axes, axis_name)
    for (x, y), size, color, label in (
        (points[:, : len(background)], 5, "#9a9a9a", "All rows"),
        (points[:, len(background) :], 9, plots.COLORS[1], "Cluster"),
    ):
        axes.scatter(x, y, size, color, linewidths=0, rasterized=True, label=label)
    figure.legend(loc="outside upper right", ncols=2, markerscale=2)
    return figure
