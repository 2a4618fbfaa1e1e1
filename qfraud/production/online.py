"""Scoring of one transaction at a time."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from qfraud.data.parsing.dates import parse_duration
from qfraud.data.parsing.text import normalize_value, scalar_to_text
from qfraud.errors import InputError
from qfraud.evaluation.detector import FraudDetector, load_detector
from qfraud.production.event_store import EventResult
from qfraud.production.online_state import OnlineState
from qfraud.production.row_scorer import RowScorer
from qfraud.utils.files import PathLike
from qfraud.utils.validation import check_number


@dataclass(frozen=True)
class ScoreResult:
    """The result for one transaction.

    Attributes:
        score: The probability of fraud.
        alert: Whether the score reaches the model's threshold.
    """

    score: float
    alert: bool
    _explain: Callable[[], list[str]] = field(repr=False, compare=False)

    @cached_property
    def reasons(self) -> list[str]:
        """An alert's reasons, worded as in batch output; otherwise empty. They are computed on first use."""
        return self._explain() if self.alert else []


class OnlineScorer:
    """Scores raw transactions one at a time, with the same results as batch scoring.

    It is thread-safe, and several processes may share one `state_path`. A model without history features
    needs no state, so `history` and `state_path` are then unused.

    Args:
        model: A fitted `FraudDetector`, or the path of a saved one.
        history: A file, directory or data frame of the earlier transactions, with their labels. Rows that
            are not later than the state's latest event are skipped.
        state_path: A SQLite file in which every event and label is committed before its call returns. A new
            scorer resumes from it. By default the state is in memory.
        labels: A file or data frame with the labels of `history`, joined by id.
        reasons: The maximum number of reasons per alert.
        max_lateness: How far an event's time may be behind that of the latest events, such as "12h". Events
            are kept for this long plus the longest window and the label delay.
        allow_gaps: Score even if the history before the first event is too short, stale or interrupted.

    Attributes:
        detector: The fitted detector.

    Raises:
        InputError: The model, the history or the state cannot be read.
    """

    def __init__(
        self,
        model: FraudDetector | PathLike,
        history: Any = None,
        state_path: PathLike | None = None,
        *,
        labels: Any = None,
        reasons: int = 3,
        max_lateness: str | float = "7d",
        allow_gaps: bool = False,
    ) -> None:
        check_number("reasons", reasons, 0, integer=True)
        self.detector = model if isinstance(model, FraudDetector) else load_detector(model)
        check_is_fitted(self.detector)
        schema, self._max_reason_count, self._lock = self.detector.schema_, reasons, threading.Lock()
        self._state = None
        if schema.feature_config is not None:
            self._state = OnlineState(
                schema, schema.feature_config, state_path, parse_duration(max_lateness), allow_gaps
            )
            try:
                self._state.load_history(history, labels)
            except BaseException:
                self.close()
                raise
        self._scorer = RowScorer(self.detector, [] if self._state is None else self._state.feature_names)

    def score(self, event: Mapping[str, Any]) -> ScoreResult:
        """Score a transaction, and add it to the history.

        Args:
            event: Raw values by column name. A label is optional. If the transaction's id was scored before,
                the first result is returned and nothing changes.

        Returns:
            The result.

        Raises:
            InputError: A column is missing, a value is invalid, the event is later than `max_lateness`
                allows, or the history before the first event is incomplete. The state is then unchanged.
        """
        if not hasattr(event, "keys"):
            raise InputError(f"`event` must map column names to values; got {type(event).__name__}.")
        row = self._scorer.reader.match_columns({str(name): value for name, value in dict(event).items()})
        score_row = partial(self._scorer.score_row, row)
        with self._lock:
            if self._state is None:
                result = EventResult(*score_row(np.empty(0)), np.empty(0))
            else:
                result = self._state.score_event(row, score_row)
        explain = partial(self._scorer.explain_row, row, result.features, self._max_reason_count)
        return ScoreResult(result.score, result.alert, explain)

    def add_label(self, transaction_id: Any, is_fraud: Any, time: Any = None) -> bool:
        """Set or correct a transaction's label, which later events use once the label delay has passed.

        Args:
            transaction_id: The value of the transaction's id column.
            is_fraud: True or False, or 1 or 0.
            time: When the label arrived, for a model trained with `label_time`. Defaults to the time of
                the latest event.

        Returns:
            Whether the transaction is in the state. One that has left the windows affects no score.

        Raises:
            InputError: `is_fraud` is not a Boolean, or the training table had no transaction id column.
        """
        label = normalize_value(scalar_to_text(is_fraud))
        if label not in ("0", "1"):
            raise InputError(f"`is_fraud` must be True or False; got {is_fraud!r}.")
        with self._lock:
            return self._state is not None and self._state.add_label(transaction_id, float(label), time)

    def close(self) -> None:
        """Close the state's database."""
        with self._lock:
            if self._state is not None:
                self._state.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()
