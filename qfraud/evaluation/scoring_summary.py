"""Totals of a scored input, in memory that does not grow with its rows."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import polars as pl

from qfraud.data import Batch
from qfraud.evaluation.detector import FraudDetector
from qfraud.evaluation.input_checks import SAMPLE_SIZE, measure_feature_drift, select_features_to_parse
from qfraud.evaluation.metrics import SECONDS_PER_DAY, get_absolute_amounts
from qfraud.evaluation.periods import format_period

_TOP_ROW_COUNT = 20
# Columns of the sample besides the features. A table cannot have these names.
_SAMPLE_KEY, _SAMPLE_SCORE = "\0key", "\0score"


@dataclass
class ScoringSummary:
    """The result of scoring a table.

    Attributes:
        threshold: The model's alert threshold.
        rows: The number of input rows.
        alerts: The number of alerts among them.
        expected_frauds: The sum of the alerts' scores.
        amount_alerted: The alerts' total amount, or None if the rows have no amounts.
        written: The number of output rows.
        first_reasons: How often each feature is an output row's first reason.
        top_rows: The output rows with the highest scores.
        days: The "day", "rows", "alerts" and "alert_rate" of each local day. `finalize` sets it.
        drift: The drift of the "score" and of the "features", on a sample of rows. `finalize` sets it.
    """

    threshold: float
    rows: int = 0
    alerts: int = 0
    expected_frauds: float = 0.0
    amount_alerted: float | None = None
    written: int = 0
    first_reasons: Counter[str] = field(default_factory=Counter)
    top_rows: pl.DataFrame = field(default_factory=pl.DataFrame, repr=False)
    days: list[dict[str, Any]] = field(default_factory=list, repr=False)
    drift: dict[str, Any] = field(default_factory=dict, repr=False)
    _rows_by_day: Counter[float] = field(default_factory=Counter, repr=False)
    _alerts_by_day: Counter[float] = field(default_factory=Counter, repr=False)
    # The rows with the smallest random keys, which are a uniform sample however the input is divided.
    _sample_parts: list[pl.DataFrame] = field(default_factory=list, repr=False)
    _max_sample_key: float = field(default=1.0, repr=False)

    def add_input(self, batch: Batch, score: np.ndarray) -> None:
        """Count input rows.

        Args:
            batch: The rows.
            score: Their scores.
        """
        is_alert, keys = score >= self.threshold, batch.sample_keys
        assert keys is not None
        self.rows += len(batch)
        self.alerts += int(is_alert.sum())
        self.expected_frauds += float(score[is_alert].sum())
        if batch.amount is not None:
            self._add_amount(float(get_absolute_amounts(batch.amount[is_alert]).sum()))
        if batch.local_time is not None:
            day = np.floor(batch.local_time / SECONDS_PER_DAY)
            for counter, days in ((self._rows_by_day, day), (self._alerts_by_day, day[is_alert])):
                values, counts = np.unique(days[np.isfinite(days)], return_counts=True)
                counter.update(dict(zip(values.tolist(), counts.tolist(), strict=True)))
        indices = np.flatnonzero(keys <= self._max_sample_key)
        extra_columns = [pl.Series(_SAMPLE_KEY, keys[indices]), pl.Series(_SAMPLE_SCORE, score[indices])]
        self._add_sample(batch.features[indices].hstack(extra_columns))

    def add_output(self, frame: pl.DataFrame) -> None:
        """Count output rows.

        Args:
            frame: The rows.
        """
        self.written += len(frame)
        if len(self.top_rows) == _TOP_ROW_COUNT:
            frame = frame.filter(frame["score"] > self.top_rows["score"][-1])
        if len(frame):
            self._add_top_rows(frame)

    def merge(self, other: ScoringSummary) -> None:
        """Add the totals of later rows.

        Args:
            other: Their summary.
        """
        self.rows += other.rows
        self.alerts += other.alerts
        self.expected_frauds += other.expected_frauds
        self.written += other.written
        self.first_reasons += other.first_reasons
        self._rows_by_day += other._rows_by_day
        self._alerts_by_day += other._alerts_by_day
        if other.amount_alerted is not None:
            self._add_amount(other.amount_alerted)
        if other.written:
            self._add_top_rows(other.top_rows)
        for part in other._sample_parts:
            self._add_sample(part)

    def finalize(self, detector: FraudDetector, *, allow_drift: bool) -> None:
        """Check the complete input, and set `days` and `drift`.

        Args:
            detector: The detector that scored the rows.
            allow_drift: Warn about a broken feature instead of raising.

        Raises:
            InputError: An important feature is evidently broken.
        """
        sample = self._reduce_sample()
        detector.check_features(sample, allow_drift=allow_drift)
        weight = np.ones(len(sample))
        feature_drift = measure_feature_drift(
            detector.model.encoder_, detector.feature_profiles_, sample, weight
        )
        parsed_names = set(select_features_to_parse(detector.model) or feature_drift)
        self.drift = {
            "score": asdict(detector.score_profile_.measure_drift(sample[_SAMPLE_SCORE].to_numpy(), weight)),
            "features": {
                name: asdict(drift) for name, drift in feature_drift.items() if name in parsed_names
            },
        }
        self.days = [
            {
                "day": format_period(day * SECONDS_PER_DAY, "day", detector.schema_.has_dates),
                "rows": row_count,
                "alerts": self._alerts_by_day[day],
                "alert_rate": self._alerts_by_day[day] / row_count,
            }
            for day, row_count in sorted(self._rows_by_day.items())
        ]

    def summary(self) -> dict[str, Any]:
        """Summarize the result.

        Returns:
            The object that `qfraud score --json` prints.
        """
        result = {name: value for name, value in vars(self).items() if name != "top_rows" and name[0] != "_"}
        return result | {"first_reasons": dict(self.first_reasons.most_common())}

    def _add_amount(self, amount: float) -> None:
        self.amount_alerted = (self.amount_alerted or 0) + amount

    def _add_top_rows(self, rows: pl.DataFrame) -> None:
        candidates = pl.concat([self.top_rows, rows], how="diagonal_relaxed")
        self.top_rows = (
            candidates.sort("score", descending=True, maintain_order=True).head(_TOP_ROW_COUNT).rechunk()
        )

    def _add_sample(self, rows: pl.DataFrame) -> None:
        self._sample_parts.append(rows)
        if sum(map(len, self._sample_parts)) > 2 * SAMPLE_SIZE:
            self._max_sample_key = self._reduce_sample()[_SAMPLE_KEY][-1]

    def _reduce_sample(self) -> pl.DataFrame:
        """Keep and return the `SAMPLE_SIZE` rows with the smallest keys, in order of their keys."""
        candidates = pl.concat(self._sample_parts, how="vertical_relaxed", rechunk=True)
        self._sample_parts = [candidates[candidates[_SAMPLE_KEY].arg_sort().head(SAMPLE_SIZE)]]
        return self._sample_parts[0]
