"""The history of online scoring, and the rules by which events and labels join it."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from qfraud.data.dataset import Schema
from qfraud.data.feature_loader import check_history, configure_labels, read_history
from qfraud.data.features.batch import drop_repeats
from qfraud.data.features.config import FeatureConfig
from qfraud.data.features.timeline import get_key_field
from qfraud.data.parsing.text import normalize_id
from qfraud.errors import InputError
from qfraud.production.event_parser import EventParser
from qfraud.production.event_store import EventResult, EventStore
from qfraud.production.online_features import OnlineFeatures
from qfraud.utils.files import PathLike
from qfraud.utils.progress import logger


class OnlineState:
    """The recent events of a model with history features. Each method is one database transaction.

    Args:
        schema: The model's schema.
        config: Its feature configuration.
        path: The SQLite file, or None to keep the state in memory.
        max_lateness: Seconds by which an event may be behind the latest ones.
        allow_gaps: Warn instead of raising if the history before the first event is incomplete.

    Attributes:
        feature_names: The history features, in the order of `EventResult.features`.
    """

    def __init__(
        self,
        schema: Schema,
        config: FeatureConfig,
        path: PathLike | None,
        max_lateness: float,
        allow_gaps: bool,
    ) -> None:
        self._schema, self._config, self._allow_gaps = schema, config, allow_gaps
        self._parser = EventParser(schema, config)
        self._features = OnlineFeatures(config, self._parser.fields)
        self.feature_names = self._features.names
        keys = [get_key_field(name) for name in config.settings.key_columns]
        signature = [self.feature_names, config.history_seconds, config.event_id]
        self._store = EventStore(
            path, self._parser.fields, keys, signature, config.history_seconds + max_lateness
        )
        self._previous_time = -math.inf

    def load_history(self, history: Any, labels: Any) -> None:
        """Add a table of earlier transactions, and cache all stored events.

        Args:
            history: A file, directory or data frame, or None.
            labels: A file or data frame with its labels, or None.

        Raises:
            InputError: The history is unreadable or has no labels.
        """
        config = configure_labels(self._schema, labels)
        events = None if history is None else drop_repeats(read_history(self._schema, config, history))
        with self._store.begin_transaction():
            if events is not None:
                self._store.add_history(events)
            self._store.fill_cache()

    def score_event(
        self, row: Mapping[str, Any], score_row: Callable[[np.ndarray], tuple[float, bool]]
    ) -> EventResult:
        """Score an event, and store it unless its id is stored already.

        Args:
            row: Raw values by training column name.
            score_row: Maps the row's history features to its score and alert.

        Returns:
            The result, which is the first one for an id that was scored before.

        Raises:
            InputError: The row is invalid, or its history is incomplete.
        """
        store, event_id = self._store, normalize_id(row.get(self._config.event_id or ""))
        event = self._parser.parse_event(row)
        values = store.hash_fields(event)
        with store.begin_transaction():
            is_stored, result = store.find_result(event_id)
            if result is None:
                self._check_time(event["time"])
                features = self._features.compute_features(store, values)
                result = EventResult(*score_row(features), features)
            if not is_stored:
                store.add_event(event_id, values, result)
                self._previous_time = event["time"]
        return result

    def add_label(self, transaction_id: Any, label: float, time: Any) -> bool:
        """Set an event's label.

        Args:
            transaction_id: The event's raw id.
            label: 1 for fraud, 0 for legitimate.
            time: The label's raw arrival time, or None for the time of the latest event.

        Returns:
            Whether the event is stored.

        Raises:
            InputError: Events have no id, or `time` is invalid.
        """
        if self._config.event_id is None:
            raise InputError(
                "A label needs a transaction id, and the training table had none. Train with `ids`."
            )
        with self._store.begin_transaction():
            label_time = self._store.find_latest_time() if time is None else self._parser.parse_time(time)[0]
            return self._store.update_event(
                normalize_id(transaction_id), {"fraud": label, "label_time": label_time}
            )

    def close(self) -> None:
        """Close the database."""
        self._store.close()

    def _check_time(self, time: float) -> None:
        """Check that the state has the history of an event at `time`."""
        config, store = self._config, self._store
        if not config.history_seconds:
            return
        if time - config.history_seconds < store.get_complete_from():
            raise InputError(
                f"The event at {config.format_time(time)} is so late that its history has been deleted. "
                "Score it in a batch, or raise `max_lateness`."
            )
        if not 0 <= time - self._previous_time <= config.gap_tolerance:
            if not store.get_setting("is_history_checked"):
                check_history(config, store.read_all(), time, allow_gaps=self._allow_gaps)
                store.set_setting("is_history_checked", True)
            elif time - (latest_time := store.find_latest_time(time)) > config.gap_tolerance:
                logger.warning(
                    f"The history has no transaction in the {(time - latest_time) / 3_600:,.1f} hours before "
                    f"{config.format_time(time)}. If any is missing, the features are incomplete."
                )
