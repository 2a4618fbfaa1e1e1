"""Conversion of encoded columns to candidate qubit inputs: finite, standardized numbers."""

from typing import NamedTuple

import numpy as np

from qfraud.core.encoding import Encoder
from qfraud.core.samples import EncodedSamples
from qfraud.preprocessing.standardization import Standardizer
from qfraud.qboost.features.program import Program
from qfraud.qkernel.svm.booster import CrossFittedBooster
from qfraud.utils.stored import Stored

BLEND_NAME, TREE_SCORE_NAME = "(blend)", "(trees)"
_TOP_CATEGORY_COUNT, _FREQUENT_CATEGORY_COUNT = 3, 32
_MIN_MISSING_FRACTION = 0.02


class TrainingValues(NamedTuple):
    """The label-dependent values of training rows, each computed without the row's own fold.

    Attributes:
        fold_indices: Fold of each row.
        target_encodings: Rows by categorical columns.
        derived_values: Rows by derived features.
    """

    fold_indices: np.ndarray
    target_encodings: np.ndarray
    derived_values: np.ndarray


class CandidateColumns(Stored):
    """Numeric columns, target-encoded or one-hot categorical columns, and missing-value indicators.

    Args:
        samples: Encoded training rows, all of which are used for categorical columns.
        encoder: The encoder of `samples`.
        sample_indices: The rows used for means, standard deviations and missing fractions.
        categories: "rate" for target encoding, "top" for indicators of the categories with most fraud,
            or "frequent" for indicators of the most frequent categories.

    Attributes:
        names: Name of each candidate, such as `amount`, `country=FR` or `age missing`.
        source_indices: Index of each candidate's column in the table.
        derived: The program and the standardizer of further candidates, after `add_derived_features`.
        booster: The source of the last candidate, after `add_tree_score`.
    """

    def __init__(
        self, samples: EncodedSamples, encoder: Encoder, sample_indices: np.ndarray, categories: str
    ) -> None:
        is_category = encoder.is_category
        self.standardizer = Standardizer(samples, is_category, sample_indices)
        self.value_indices = np.flatnonzero(~is_category | (categories == "rate"))
        missing_fraction = np.isnan(samples.matrix[sample_indices]).mean(axis=0)
        needs_indicator = np.minimum(missing_fraction, 1 - missing_fraction) >= _MIN_MISSING_FRACTION
        # Each indicator is a column index and a category code; NaN is the missing value.
        self.indicators = [(int(index), np.nan) for index in np.flatnonzero(needs_indicator & ~is_category)]
        if categories != "rate":
            for index in np.flatnonzero(is_category).tolist():
                self.indicators += [(index, code) for code in _select_categories(samples, index, categories)]
        self.derived: tuple[Program, Standardizer] | None = None
        self.booster: CrossFittedBooster | None = None
        self.source_indices = [*self.value_indices.tolist(), *(index for index, _ in self.indicators)]
        self.names = [encoder.names[index] for index in self.value_indices] + [
            encoder.names[index] + (" missing" if np.isnan(code) else f"={encoder.format_value(index, code)}")
            for index, code in self.indicators
        ]

    @property
    def log_odds_indices(self) -> list[int]:
        """The candidates that are already on a log-odds scale: target encodings and the tree score."""
        is_encoded = np.isin(self.value_indices, self.standardizer.target_encoder.columns)
        return np.flatnonzero(is_encoded).tolist() + ([] if self.booster is None else [len(self.names) - 1])

    def add_derived_features(self, program: Program, values: EncodedSamples, table_names: list[str]) -> None:
        """Append derived features to the candidates.

        Args:
            program: Computes the features from encoded rows.
            values: Their values on training rows.
            table_names: Name of each encoded column.
        """
        is_category = np.zeros(len(program.expressions), bool)
        self.derived = program, Standardizer(values, is_category, slice(None))
        self.names += [expression.format_name(table_names) for expression in program.expressions]

    def add_tree_score(self, candidates: EncodedSamples, fold_indices: np.ndarray, seed: int) -> None:
        """Fit boosted trees on the candidates, and append their score as a further candidate.

        Args:
            candidates: The transformed training rows.
            fold_indices: Fold of each row.
            seed: Seed of the trees.
        """
        self.booster = CrossFittedBooster(candidates, fold_indices, seed)
        self.names.append(TREE_SCORE_NAME)

    def transform(self, matrix: np.ndarray, training: TrainingValues | None = None) -> np.ndarray:
        """Compute the candidates of encoded rows.

        Args:
            matrix: Encoded rows.
            training: For training rows, the values that replace those fitted on all folds.

        Returns:
            One column per item of `names`.
        """
        fold_indices, target_encodings, derived_values = training or (None, None, None)
        candidates = np.empty((len(matrix), len(self.names)), order="F")
        values = self.standardizer.transform(matrix, target_encodings)
        start, stop = len(self.value_indices), len(self.source_indices)
        candidates[:, :start] = values if start == values.shape[1] else values[:, self.value_indices]
        for column, (index, code) in zip(candidates.T[start:stop], self.indicators, strict=True):
            column[:] = 2 * (np.isnan(matrix[:, index]) if np.isnan(code) else matrix[:, index] == code)
        if self.derived is not None:
            program, standardizer = self.derived
            values = program.evaluate(matrix).T if derived_values is None else derived_values
            candidates[:, stop : stop + values.shape[1]] = standardizer.transform(values)
        if self.booster is not None:
            candidates[:, -1] = self.booster.predict_margin(candidates[:, :-1], fold_indices)
        return candidates


def _select_categories(samples: EncodedSamples, column_index: int, categories: str) -> list[float]:
    """Return the codes of the categories that get an indicator; NaN is the missing one."""
    slots = np.nan_to_num(samples.matrix[:, column_index] + 1).astype(np.intp)
    category_count = int(np.count_nonzero(np.bincount(slots)))
    if categories == "top":  # never all categories, since the last one would be redundant
        weight, count = samples.weight * samples.is_fraud, np.clip(category_count - 1, 1, _TOP_CATEGORY_COUNT)
    else:
        weight, count = samples.weight, min(category_count, _FREQUENT_CATEGORY_COUNT)
    selected_slots = np.argsort(-np.bincount(slots, weight), kind="stable")[:count]
    return [float(slot - 1) if slot else np.nan for slot in selected_slots]
