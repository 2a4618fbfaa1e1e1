"""The style and the building blocks that all plots share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

_FIGURE_SIZE = (4.8, 3.6)
_MAX_LABEL_LENGTH = 28
# The Okabe-Ito palette, which is distinguishable with color vision deficiency.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
STYLE: Any = {
    "text.parse_math": False,  # a column named "$x$" is text
    "text.usetex": False,
    "font.size": 10,
    "axes.prop_cycle": f"cycler(color={list(COLORS)})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.use_mathtext": False,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "qfraud",
}


@dataclass(frozen=True)
class Plot:
    """A figure on the page.

    Attributes:
        title: The heading.
        figure: The matplotlib figure.
        caption: An explanation of how to read it.
    """

    title: str
    figure: Figure
    caption: str = ""


def apply_style[**Params](plot: Callable[Params, Figure]) -> Callable[Params, Figure]:
    """Decorate a plot function to use `STYLE`, which disables math text.

    Args:
        plot: A function that returns a figure.

    Returns:
        The wrapped function.
    """

    @wraps(plot)
    def wrapper(*args: Params.args, **kwargs: Params.kwargs) -> Figure:
        with matplotlib.rc_context(STYLE):
            return plot(*args, **kwargs)

    return wrapper


def create_axes(x_label: str = "", y_label: str = "", height: float = _FIGURE_SIZE[1]) -> tuple[Figure, Axes]:
    """Create an empty plot of the report's width.

    Args:
        x_label: Label of the x axis.
        y_label: Label of the y axis.
        height: Height in inches.

    Returns:
        The figure and its axes.
    """
    figure = Figure((_FIGURE_SIZE[0], height), layout="constrained")
    return figure, figure.add_subplot(xlabel=x_label, ylabel=y_label)


def truncate_label(text: object, max_length: int = _MAX_LABEL_LENGTH) -> str:
    """Convert user-supplied text to a plot label.

    Args:
        text: Any value.
        max_length: Longer text is truncated with an ellipsis.

    Returns:
        The text, with spaces for unprintable characters.
    """
    printable = "".join(char if char.isprintable() else " " for char in str(text))
    return printable if len(printable) <= max_length else printable[: max_length - 1] + "…"


def set_log_scale(axes: Axes, axis_names: str) -> None:
    """Make axes logarithmic, with decimal tick labels.

    Args:
        axes: The plot.
        axis_names: "x", "y", "xy" or "".
    """
    for name in axis_names:
        axes.set(**{f"{name}scale": "log"})
        set_decimal_tick_labels(getattr(axes, f"{name}axis"))


def set_decimal_tick_labels(axis: Axis) -> None:
    """Label major ticks with decimal numbers and leave minor ticks unlabeled.

    Args:
        axis: A logarithmic or logit axis.
    """
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())
