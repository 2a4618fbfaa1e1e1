"""Validation of `monotonic_cst`."""

from collections.abc import Mapping, Sequence

import numpy as np

from qfraud.core.encoding import Encoder
from qfraud.errors import InputError

type MonotonicConstraints = Mapping[str, int] | Sequence[int] | np.ndarray


def resolve_directions(monotonic_cst: MonotonicConstraints | None, encoder: Encoder) -> np.ndarray:
    """Convert `monotonic_cst` to one value per column.

    Args:
        monotonic_cst: As in `QBoostClassifier`.
        encoder: The encoder of the training columns.

    Returns:
        -1, 0 or 1 for each column.

    Raises:
        InputError: A name is unknown, the length or a value is invalid, or a constrained column holds text.
    """
    names = encoder.names
    if monotonic_cst is None or isinstance(monotonic_cst, Mapping):
        by_name = monotonic_cst or {}
        if unknown := [name for name in by_name if name not in names]:
            raise InputError(
                f"`monotonic_cst` names {unknown}, which are not among the features {names[:20]}."
            )
        values = [by_name.get(name, 0) for name in names]
    elif np.shape(monotonic_cst) == (len(names),):
        values = list(monotonic_cst)
    else:
        raise InputError(
            f"`monotonic_cst` must be a dict or have shape ({len(names)},); got {monotonic_cst!r}."
        )
    for name, value, is_category in zip(names, values, encoder.is_category, strict=True):
        if value not in (-1, 0, 1):
            raise InputError(
                f"`monotonic_cst` must be -1, 0 or 1 for each feature; got {value!r} for {name!r}."
            )
        if value and is_category:
            raise InputError(f"`monotonic_cst` requires numeric features; {name!r} is categorical.")
    return np.array(values, np.int8)
