"""History features of one event at a time, from the definitions that batch scoring uses."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qfraud.data.features.config import FeatureConfig
from qfraud.data.features.timeline import Timeline, get_key_field, is_categorical_field
from qfraud.production.event_store import EventStore


class OnlineFeatures:
    """Evaluates each feature definition on the stored events of one id, followed by the new event.

    Args:
        config: The model's feature configuration.
        fields: The events' fields, with "time" first.

    Attributes:
        names: The features, in the order that `compute_features` returns them.
    """

    def __init__(self, config: FeatureConfig, fields: Sequence[str]) -> None:
        self._fields, self._history_seconds = fields, config.history_seconds
        keys = [None, *map(get_key_field, config.settings.key_columns)]
        self._groups_by_key = {key: [group for group in config.groups if group.key == key] for key in keys}
        # Only the first entity has features of its counterparties and locations.
        self._graph_key = keys[1] if config.settings.entities else None
        self._categorical_fields = list(filter(is_categorical_field, fields))
        names = [name for groups in self._groups_by_key.values() for group in groups for name in group.names]
        self._is_feature = np.array([name is not None for name in names])
        self.names = [name for name in names if name is not None]

    def compute_features(self, store: EventStore, values: Sequence[Any]) -> np.ndarray:
        """Compute an event's features.

        Args:
            store: The earlier events. Those at the event's time or later are ignored.
            values: The event, from `store.hash_fields`.

        Returns:
            One float32 value for each of `names`.
        """
        column, results = np.array(values, float)[:, None], []
        for key, groups in self._groups_by_key.items():
            timeline = self._build_timeline(
                key, column, None if key is None else store.get_events(key, values)
            )
            results += [group.compute(timeline)[: len(group.names)] for group in groups]
        return np.concatenate(results, axis=None, dtype=np.float32)[self._is_feature]

    def _build_timeline(self, key: str | None, column: np.ndarray, stored: np.ndarray | None) -> Timeline:
        """Join the stored events that lie in an event's windows with the event's `column` of fields."""
        if key is None or stored is None:
            return Timeline(dict(zip(self._fields, column, strict=True)))
        time = column[0, 0]
        start, end = stored[0].searchsorted((time - self._history_seconds - 1, time))
        fields = dict(
            zip(self._fields, np.concatenate([stored[:-1, start:end], column], axis=1), strict=True)
        )
        for field in self._categorical_fields if key == self._graph_key else [key]:
            fields[field] = _encode_hashes(fields[field], is_constant=field == key)
        return Timeline(fields, end - start)


def _encode_hashes(hashes: np.ndarray, is_constant: bool) -> np.ndarray:
    """Replace hashes by codes below their count, with -1 for NaN."""
    if is_constant:
        return np.full(len(hashes), -1 if np.isnan(hashes[-1]) else 0, np.int32)
    codes = np.sort(hashes).searchsorted(hashes).astype(np.int32)
    codes[np.isnan(hashes)] = -1
    return codes
