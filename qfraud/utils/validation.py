"""Validation of parameter values."""

from collections.abc import Iterable
from math import inf
from numbers import Integral, Real

from qfraud.errors import InputError


def check_choice(name: str, value: object, allowed: Iterable[object]) -> None:
    """Validate a parameter that takes one of a fixed set of values.

    Args:
        name: The parameter's name, or a phrase that describes the value.
        value: The given value.
        allowed: The valid values.

    Raises:
        InputError: If `value` is not in `allowed`.
    """
    choices = list(allowed)
    if value not in choices:
        raise InputError(f"{_quote(name)} is {value!r}; it must be one of {', '.join(map(repr, choices))}.")


def check_number(name: str, value: object, low: float, high: float = inf, *, integer: bool = False) -> None:
    """Validate a numeric parameter.

    Args:
        name: The parameter's name, or a phrase that describes the value.
        value: The given value.
        low: The minimum, inclusive.
        high: The maximum, inclusive.
        integer: Whether the value must be an integer.

    Raises:
        InputError: If `value` is not a finite number from `low` to `high`.
    """
    if isinstance(value, Integral if integer else Real) and not isinstance(value, bool):
        number = float(value)
        if low <= number <= high and number != inf:
            return
    bounds = f"of at least {low:,}" if high == inf else f"from {low:,} to {high:,}"
    raise InputError(
        f"{_quote(name)} is {value!r}; it must be {'an integer' if integer else 'a number'} {bounds}."
    )


def _quote(name: str) -> str:
    return f"`{name}`" if name.isidentifier() else name
