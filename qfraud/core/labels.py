"""Validation of labels and sample weights, and the choice of the label that means fraud."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from qfraud.errors import InputError
from qfraud.utils.frames import is_missing


def validate_labels(y: ArrayLike | None, row_count: int) -> np.ndarray:
    """Convert labels to a one-dimensional array.

    Args:
        y: The labels.
        row_count: The number of rows in `X`.

    Returns:
        One label for each row.

    Raises:
        InputError: If `y` is None, has another length, or has a missing value.
    """
    if y is None:
        raise InputError("Fitting requires y to be passed, but the target y is None.")
    labels = np.asarray(y)
    if labels.ndim != 1:
        labels = column_or_1d(labels, warn=True)
    if len(labels) != row_count:
        raise InputError(
            f"Found inconsistent numbers of samples: {row_count:,} rows and {len(labels):,} labels."
        )
    if labels.dtype.kind in "fO":
        is_invalid = (
            ~np.isfinite(labels) if labels.dtype.kind == "f" else list(map(is_missing, labels.tolist()))
        )
        if np.any(is_invalid):
            raise InputError(
                f"{np.sum(is_invalid):,} labels are missing (NaN) or infinite, "
                f"the first in row {np.argmax(is_invalid)}. Drop the rows without a label."
            )
    return labels


def validate_sample_weight(sample_weight: ArrayLike | None, row_count: int) -> np.ndarray:
    """Convert sample weights to a float array.

    Args:
        sample_weight: The weights, or None for unit weights.
        row_count: The number of rows in `X`.

    Returns:
        One weight for each row.

    Raises:
        InputError: If the shape is wrong, a weight is negative or not finite, or all are zero.
    """
    if sample_weight is None:
        return np.ones(row_count)
    weight = np.asarray(sample_weight, dtype=np.float64)
    if weight.shape != (row_count,):
        raise InputError(f"sample_weight has shape {weight.shape}; expected ({row_count},).")
    if not (np.isfinite(weight).all() and (weight >= 0).all()):
        raise InputError("sample_weight must hold finite, non-negative numbers.")
    if not weight.any():
        raise InputError("Every sample weight is zero; at least one weight of each class must be positive.")
    return weight


def find_classes(labels: np.ndarray, weight: np.ndarray, pos_label: Any) -> tuple[np.ndarray, Any]:
    """Find the two classes, and the one that means fraud.

    Args:
        labels: One label for each row.
        weight: The sample weights. They do not affect which label means fraud.
        pos_label: The label that means fraud, or None for the one with fewer rows.

    Returns:
        The sorted classes, and the fraud label.

    Raises:
        InputError: If there are not exactly two classes of positive weight, or `pos_label` is neither.
    """
    is_first = labels == labels[0]
    other_label = labels[np.argmin(is_first)]
    if is_first.all():
        raise InputError(f"The labels hold one class only, {labels[0]}; fitting needs two.")
    if not (is_first | (labels == other_label)).all():
        check_classification_targets(labels)
        distinct = list(dict.fromkeys(labels.tolist()))
        raise InputError(
            f"Only binary classification is supported. Found {len(distinct)} classes: {distinct[:10]}."
        )
    classes = np.sort(np.array([labels[0], other_label], dtype=labels.dtype))
    is_second = labels == classes[1]
    class_weights = np.bincount(is_second, weight)
    if not class_weights.all():
        raise InputError(f"Only one class, {classes[class_weights.argmax()]}, has rows of positive weight.")
    if pos_label is None:
        return classes, classes[int(2 * np.count_nonzero(is_second) <= len(labels))]
    if pos_label not in classes.tolist():
        raise InputError(f"`pos_label` is {pos_label!r}, but the labels are {classes.tolist()}.")
    return classes, classes[classes.tolist().index(pos_label)]
