"""Scores and reasons of single rows, without the fixed cost of a data frame."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit

from qfraud.data.row_reader import RowReader
from qfraud.evaluation.detector import FraudDetector
from qfraud.evaluation.explanations import explain_rows
from qfraud.evaluation.reasons import format_reasons


class RowScorer:
    """Applies a detector to a raw row and its history features.

    Args:
        detector: A fitted detector.
        derived_names: The history features, in the order in which the methods receive them.

    Attributes:
        reader: The parser of the other features.
    """

    def __init__(self, detector: FraudDetector, derived_names: Sequence[str]) -> None:
        schema, encoder = detector.schema_, detector.model.encoder_
        raw_names = [name for name in schema.features if name not in derived_names]
        self._detector, self._names = detector, [*raw_names, *derived_names]
        self.reader = RowReader(replace(schema, features=raw_names))
        self._encoder_order = np.array([self._names.index(name) for name in encoder.names])
        categories = dict(zip(encoder.names, encoder.categories, strict=True))
        self._codes_by_index = {
            index: {category: code for code, category in enumerate(categories.get(name) or [])}
            for index, name in enumerate(raw_names)
            if name in schema.spellings
        }

    def score_row(self, row: Mapping[str, Any], derived: np.ndarray) -> tuple[float, bool]:
        """Score a row.

        Args:
            row: Raw values by column name.
            derived: The row's history features.

        Returns:
            The probability of fraud, and whether it is an alert.

        Raises:
            InputError: A column is missing, or a value cannot be parsed.
        """
        values: list[Any] = self.reader.read_features(row)
        for index, codes in self._codes_by_index.items():
            values[index] = codes.get(values[index], math.nan)
        matrix = np.concatenate([values, derived], dtype=float)[None, self._encoder_order]
        score = float(expit(self._detector.model._compute_margin(matrix)[0] + self._detector.margin_offset_))
        return score, bool(score >= self._detector.threshold_)

    def explain_row(self, row: Mapping[str, Any], derived: np.ndarray, max_count: int) -> list[str]:
        """Find a row's reasons.

        Args:
            row: Raw values by column name.
            derived: The row's history features.
            max_count: The maximum number of reasons.

        Returns:
            The reasons, each worded as in batch output.
        """
        dtypes = {
            name: pl.String if index in self._codes_by_index else pl.Float64
            for index, name in enumerate(self._names)
        }
        features = pl.DataFrame([[*self.reader.read_features(row), *derived.tolist()]], dtypes, orient="row")
        [reasons] = explain_rows(self._detector, features, max_count)
        return [format_reasons([reason]) or "" for reason in reasons]
