"""Reasons with their context: each value beside what is usual for the card, the category or all rows."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from qfraud.data.features.naming import find_mean_amount_features
from qfraud.evaluation.detector import FraudDetector
from qfraud.evaluation.reasons import format_value
from qfraud.utils.frames import is_missing

_USUAL_DIGITS = 3


def explain_rows(
    detector: FraudDetector, features: pl.DataFrame, max_count: int
) -> list[list[tuple[str, str]]]:
    """Find the features that raise each row's score most, and describe their values.

    Args:
        detector: A fitted detector.
        features: Parsed features.
        max_count: The maximum number of reasons per row.

    Returns:
        For each row, pairs of a feature's name and text such as "950 (usual for this card_id: 21.4)".
    """
    describer = _ValueDescriber(detector)
    rows = zip(features.iter_rows(named=True), detector.explain_features(features, max_count), strict=True)
    return [describer.describe_values([name for name, _ in reasons], row) for row, reasons in rows]


class _ValueDescriber:
    """Finds the most specific usual value that a detector knows for a feature."""

    def __init__(self, detector: FraudDetector) -> None:
        self._detector, self._amount = detector, detector.schema_.amount
        self._mean_features = find_mean_amount_features(detector.schema_.features, self._amount)
        self._indices = {name: index for index, name in enumerate(detector.feature_names)}

    def describe_values(self, names: list[str], row: Mapping[str, Any]) -> list[tuple[str, str]]:
        """Pair each feature with its value and context, giving an entity's usual amount only once."""
        descriptions, described_entities = [], set()
        for name in names:
            entity, mean_feature = self._mean_features.get(name, ("", ""))
            if entity in described_entities or is_missing(row.get(mean_feature)):
                context = self._describe_category(name, row) or self._describe_all(name)
            else:
                context = self._describe_entity(name, row, entity, mean_feature)
                described_entities.add(entity)
            descriptions.append((name, format_value(row[name]) + (f" ({context})" if context else "")))
        return descriptions

    def _describe_entity(self, name: str, row: Mapping[str, Any], entity: str, mean_feature: str) -> str:
        """Compare the amount with the mean of the entity's earlier rows."""
        is_derived = name != self._amount and self._amount in row
        raw_value = f"{self._amount} {format_value(row[str(self._amount)])}, " if is_derived else ""
        return f"{raw_value}usual for this {entity}: {_format_usual(row[mean_feature])}"

    def _describe_category(self, name: str, row: Mapping[str, Any]) -> str | None:
        """Compare a number with the median of the row's category."""
        usual = self._detector.usual_values_.get(name)
        if usual is None or (category := row[usual.category_column]) not in usual.medians:
            return None
        return f"usual for {usual.category_column} {category}: {_format_usual(usual.medians[category])}"

    def _describe_all(self, name: str) -> str | None:
        """Compare a number or a category with the reference row's."""
        index = self._indices[name]
        value, categories = (
            self._detector.reference_row_[index],
            self._detector.model.encoder_.categories[index],
        )
        if self._detector.schema_.kinds.get(name) == "date":
            return None
        usual = categories[int(value)] if categories and not is_missing(value) else _format_usual(value)
        return f"usual: {usual}"


def _format_usual(value: Any) -> str:
    """Format a usual number with three significant digits, or as an integer if it has more."""
    return format_value(
        float(f"{value:.{_USUAL_DIGITS}g}" if abs(value) < 10**_USUAL_DIGITS else f"{value:.0f}")
    )
