"""Selection of views: small groups of columns, each encoded by one circuit.

A kernel on many columns is insensitive to a pattern in a few of them, so the screening uses many views.
"""

import numpy as np

_MAX_VIEW_COUNT = 48
_TAIL_FRACTIONS = (0.1, 0.02)


def choose_views(sample: np.ndarray, view_size: int) -> list[list[int]]:
    """Cover every non-constant column, and as many pairs as possible, tail-dependent pairs first.

    Args:
        sample: Scaled values, of shape (column_count, row_count).
        view_size: Number of columns in a view.

    Returns:
        Column indices of each view; empty if all columns are constant.
    """
    sample = np.nan_to_num(sample)
    columns = np.flatnonzero(np.ptp(sample, axis=1))
    if len(columns) <= view_size:
        return [columns.tolist()] if len(columns) else []
    priorities = _score_tail_dependence(sample[columns])
    np.fill_diagonal(priorities, 0)
    is_uncovered, views = np.ones(len(columns), bool), list[list[int]]()
    while priorities.any() and (len(views) < _MAX_VIEW_COUNT or is_uncovered.any()):
        # The last views are reserved for uncovered columns.
        has_spare_views = (_MAX_VIEW_COUNT - len(views) - 1) * view_size >= is_uncovered.sum()
        column_weights = np.where(is_uncovered | has_spare_views, 1.0, 1e-6)
        view = [int((priorities.max(axis=1) * column_weights).argmax())]
        while len(view) < view_size:
            gains = (priorities[view].sum(axis=0) + 1e-3) * column_weights
            gains[view] = -1
            view.append(int(gains.argmax()))
        priorities[np.ix_(view, view)], is_uncovered[view] = 0, False
        views.append(columns[view].tolist())
    return views


def _score_tail_dependence(sample: np.ndarray) -> np.ndarray:
    """Score each column pair from 1 to 2 by the excess of joint tail events over independence."""
    column_count, row_count = sample.shape
    max_z_scores = np.zeros((column_count, column_count))
    for fraction in _TAIL_FRACTIONS:
        low, high = np.quantile(sample, [fraction, 1 - fraction], axis=1)[:, :, None]
        in_tail = np.vstack([sample < low, sample > high]).astype(np.float32)
        expected_counts = np.outer(in_tail.sum(axis=1), in_tail.sum(axis=1)) / row_count
        z_scores = (in_tail @ in_tail.T - expected_counts) / np.sqrt(expected_counts + 1)
        z_scores = z_scores.reshape(2, column_count, 2, column_count).max(axis=(0, 2))
        max_z_scores = np.maximum(max_z_scores, z_scores)
    return 2 - 1 / (1 + max_z_scores / 5)
