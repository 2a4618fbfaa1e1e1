"""Events in time order, as the arrays that feature definitions read."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

_KEY_PREFIX = "key "


def get_key_field(column: str) -> str:
    """Get the event field that holds an entity's or the counterparty's ids.

    Args:
        column: The column's name in the table.

    Returns:
        A field name that differs from every role's.
    """
    return _KEY_PREFIX + column


def is_categorical_field(field: str) -> bool:
    """Test whether an event field holds ids or categories, as opposed to numbers.

    Args:
        field: The field's name.

    Returns:
        True for the fields of entities, the counterparty, the location and the currency.
    """
    return field.startswith(_KEY_PREFIX) or field in ("location", "currency")


@dataclass(frozen=True)
class Timeline:
    """Events in time order: all rows of a table in batch scoring, and one entity's rows in online scoring.

    Attributes:
        fields: One contiguous array per field. Numbers are float64, with NaN for a missing value.
            Categorical fields are int32 codes from 0, with -1 for a missing value.
        first_row: The index of the first event that needs features; earlier events are only history.
    """

    fields: Mapping[str, np.ndarray]
    first_row: int = 0

    def get_current(self, field: str) -> np.ndarray:
        """Get a field's values for the events that need features.

        Args:
            field: The field's name.

        Returns:
            The values from `first_row` on.
        """
        return self.fields[field][self.first_row :]
