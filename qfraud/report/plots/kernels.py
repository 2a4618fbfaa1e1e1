"""Heat maps of Gram matrices."""

import numpy as np
from matplotlib.figure import Figure

from qfraud.report.plots import Plot, apply_style, create_axes


def build_gram_plot(gram: np.ndarray, is_fraud: np.ndarray) -> Plot:
    """Build the report section of a Gram matrix.

    Args:
        gram: A Gram matrix with the fraud rows first.
        is_fraud: Label of each row.

    Returns:
        The heat map with its title and caption.
    """
    caption = (
        "The exact kernel between pairs of training rows. A useful kernel shows a bright block for each "
        "class; a concentrated kernel is dark off the diagonal."
    )
    return Plot("Gram matrix", plot_gram_matrix(gram, int(is_fraud.sum()), ["Fraud", "Legitimate"]), caption)


@apply_style
def plot_gram_matrix(gram: np.ndarray, first_group_size: int, group_names: list[str]) -> Figure:
    """Draw the Gram matrix of two groups of rows.

    Args:
        gram: A Gram matrix ordered by group.
        first_group_size: Number of rows in the first group.
        group_names: Axis label of each group.

    Returns:
        The heat map.
    """
    figure, axes = create_axes()
    figure.colorbar(axes.imshow(gram, vmin=0, vmax=1, interpolation="nearest"), label="Kernel entry")
    ticks = [(first_group_size - 1) / 2, (first_group_size + len(gram) - 1) / 2]
    axes.set_xticks(ticks, group_names)
    axes.set_yticks(ticks, group_names, rotation=90, va="center")
    for draw_line in (axes.axhline, axes.axvline):
        draw_line(first_group_size - 0.5, color="white", linewidth=1)
    return figure
