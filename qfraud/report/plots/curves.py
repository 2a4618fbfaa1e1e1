"""Plots of a scored test set."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, PercentFormatter

from qfraud.errors import InputError
from qfraud.evaluation.metrics import Ranking
from qfraud.report.plots.style import (
    COLORS,
    apply_style,
    create_axes,
    set_decimal_tick_labels,
    set_log_scale,
    truncate_label,
)

_MAX_CURVE_POINTS = 1_500
_SCORE_EPSILON = 1e-7


@apply_style
def precision_recall(rankings: Mapping[str, Ranking]) -> Figure:
    """Plot precision against recall.

    Args:
        rankings: The result of `qfraud.evaluation.metrics.rank_scores` by model name.

    Returns:
        The figure.
    """
    figure, axes = create_axes("Recall", "Precision")
    for name, ranking in rankings.items():
        recall, precision = _select_corner_points(ranking, ranking.recall, ranking.precision)
        axes.step(
            np.append(0, recall), np.append(precision[0], precision), where="pre", label=truncate_label(name)
        )
    axes.set(xlim=(0, 1.01), ylim=(0, min(1.03, 1.3 * axes.dataLim.y1)))
    axes.legend()
    return figure


@apply_style
def roc(rankings: Mapping[str, Ranking], logarithmic: bool = True) -> Figure:
    """Plot ROC curves.

    Args:
        rankings: The result of `qfraud.evaluation.metrics.rank_scores` by model name.
        logarithmic: Use a logarithmic x axis, since only low false positive rates are practical.

    Returns:
        The figure.
    """
    figure, axes = create_axes("False-positive rate", "Recall")
    for name, ranking in rankings.items():
        rate, recall = _select_corner_points(ranking, ranking.false_positive_rate, ranking.recall)
        points = (rate[rate > 0], recall[rate > 0]) if logarithmic else (np.r_[0, rate], np.r_[0, recall])
        axes.plot(*points, label=truncate_label(name))
    set_log_scale(axes, "x" if logarithmic else "")
    axes.set_ylim(0, 1.03)
    axes.legend()
    return figure


@apply_style
def hit_rate(rankings: Mapping[str, Ranking]) -> Figure:
    """Plot the highest recall within each false-alarm ratio, by count and (dashed) by amount.

    Args:
        rankings: The result of `qfraud.evaluation.metrics.rank_scores` by model name.

    Returns:
        The figure.
    """
    figure, axes = create_axes("False alerts for each true one", "Hit rate")
    for name, ranking in rankings.items():
        ratios = np.geomspace(0.01, max(1.0, ranking.false_alarm_ratio[-1]), 300)
        recall, amount_recall = ranking.find_max_recall(ratios)
        (line,) = axes.step(ratios, recall, where="post", label=truncate_label(name))
        if amount_recall is not None:
            axes.step(ratios, amount_recall, "--", where="post", color=line.get_color())
    if any(ranking.amount_caught is not None for ranking in rankings.values()):
        axes.plot([], [], "--", color="gray", label="by amount")
    set_log_scale(axes, "x")
    axes.set_ylim(0, 1.03)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()
    return figure


@apply_style
def calibration(curves: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    """Plot the observed fraud rate against the predicted probability.

    Args:
        curves: The result of `qfraud.evaluation.metrics.compute_calibration_curve` by model name.

    Returns:
        The figure.
    """
    figure, axes = create_axes("Predicted probability", "Observed fraud rate")
    min_rate = 0.1
    for name, (predicted, observed) in curves.items():
        mask = (predicted > 0) & (observed > 0)
        axes.plot(predicted[mask], observed[mask], "o-", markersize=4, label=truncate_label(name))
        min_rate = min([min_rate, *observed[mask]])
    axes.plot([min_rate / 2, 1], [min_rate / 2, 1], ":", color="gray", label="perfect")
    set_log_scale(axes, "xy")
    axes.legend()
    return figure


@apply_style
def complementarity(
    scores: Mapping[str, np.ndarray], is_fraud: np.ndarray, thresholds: Mapping[str, float] | None = None
) -> Figure:
    """Plot two models' scores of the same rows against each other.

    Args:
        scores: Fraud probabilities by model name.
        is_fraud: Boolean label of each row.
        thresholds: Alert thresholds by model name, drawn as dotted lines.

    Returns:
        The figure.

    Raises:
        InputError: `scores` does not contain exactly two models.
    """
    if len(scores) != 2:
        raise InputError(f"scores must contain two models; got {len(scores)}.")
    x_label, y_label = (f"Score of {truncate_label(name)}" for name in scores)
    figure, axes = create_axes(x_label, y_label)
    points = np.clip(np.column_stack(list(scores.values())), _SCORE_EPSILON, 1 - _SCORE_EPSILON)
    for mask, label, color in ((~is_fraud, "legitimate", COLORS[5]), (is_fraud, "fraud", COLORS[1])):
        visible_points = _drop_overlapping_points(points[mask])
        axes.plot(*visible_points.T, ".", color=color, markersize=4, label=label, rasterized=True)
    for name, draw_line in zip(scores, (axes.axvline, axes.axhline), strict=True):
        if thresholds is not None:
            draw_line(
                float(np.clip(thresholds[name], _SCORE_EPSILON, 1 - _SCORE_EPSILON)),
                color="gray",
                linestyle=":",
            )
    axes.set(xscale="logit", yscale="logit")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(FixedLocator((1e-6, 1e-4, 0.01, 0.1, 0.5, 0.9, 0.99, 0.9999)))
        set_decimal_tick_labels(axis)
    axes.tick_params(labelsize=8)
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def _drop_overlapping_points(points: np.ndarray) -> np.ndarray:
    """Keep one point per marker-sized grid cell."""
    grid_cells = np.round(np.log(points / (1 - points)) * 20).astype(np.int64)
    return points[np.unique(grid_cells @ [1, 10_000], return_index=True)[1]]


def _select_corner_points(ranking: Ranking, *series: np.ndarray) -> list[np.ndarray]:
    """Subsample each series at the curve's corners, to limit the page size."""
    adds_fraud = np.diff(ranking.true_positives, prepend=0) > 0
    indices = np.flatnonzero(adds_fraud | np.append(adds_fraud[1:], True))
    indices = indices[np.unique(np.linspace(0, len(indices) - 1, _MAX_CURVE_POINTS).astype(int))]
    return [values[indices] for values in series]
