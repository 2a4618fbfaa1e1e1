"""Construction of a decision list, one condition at a time (the assisted rules of Grossi et al., 2022)."""

from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from qfraud.baselines.rule_syntax import Condition, format_conditions, match_conditions, parse_conditions
from qfraud.core.calibration import normalize_weights
from qfraud.core.encoding import Encoder, TableLike
from qfraud.core.labels import find_classes, validate_labels, validate_sample_weight
from qfraud.core.samples import EncodedSamples
from qfraud.core.sampling import draw_balanced_indices
from qfraud.qboost.constants import BIN_COUNT
from qfraud.qboost.features.bins import assign_bins, fit_column_bins
from qfraud.qboost.features.expressions import Binned

_MIN_GAIN = 3.0  # Minimum log-likelihood gain of a condition; smaller gains occur on random labels.
_MIN_FRAUD_WEIGHT = 2.0
_BINNING_ROWS_PER_CLASS = 2000
_PROPOSED_OPERATORS = ("<", ">=", "is", "is not", "is missing")


class RuleBuilder:
    """Proposes the next condition of a rule, which the caller accepts, edits or replaces.

    Proposals and counts refer to the rows that no finished rule matches.

    Args:
        samples: Encoded training rows.
        encoder: The encoder that produced `samples`.
        seed: Seed of the sample from which candidate thresholds are computed.

    Attributes:
        rules: The finished rules as text, for `RuleClassifier(rules=...)` or a rules file.
        conditions: The conditions of the unfinished rule.
    """

    def __init__(self, samples: EncodedSamples, encoder: Encoder, seed: int = 0) -> None:
        self._samples, self._encoder = samples, encoder
        self._weight = normalize_weights(samples.is_fraud, samples.weight)
        generator = np.random.default_rng(seed)
        rows = draw_balanced_indices(samples.is_fraud, samples.weight, _BINNING_ROWS_PER_CLASS, generator)
        self._axes = fit_column_bins(samples.matrix[rows], encoder.is_category, keep_missing=True)
        self._histogram_keys = assign_bins(self._axes, samples.matrix) * 2 + samples.is_fraud
        self._is_unmatched = np.ones(len(samples), bool)
        self.rules: list[str] = []
        self.conditions: list[Condition] = []

    @classmethod
    def from_table(
        cls,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        pos_label: object = None,
        seed: int = 0,
    ) -> Self:
        """Start a builder on a table.

        Args:
            X: Array or data frame of features.
            y: Binary labels.
            sample_weight: Weight of each row.
            pos_label: The label that means fraud; None selects the minority class.
            seed: As for the constructor.

        Returns:
            A builder without rules.

        Raises:
            InputError: An input is invalid.
        """
        encoder = Encoder(X)
        matrix = encoder.transform(X)
        labels = validate_labels(y, len(matrix))
        weight = validate_sample_weight(sample_weight, len(matrix))
        samples = EncodedSamples(matrix, labels == find_classes(labels, weight, pos_label)[1], weight)
        return cls(samples if weight.all() else samples.take(weight > 0), encoder, seed)

    @property
    def current_rule(self) -> str:
        """The unfinished rule as text; empty if it has no conditions."""
        return format_conditions(self.conditions, self._encoder)

    def propose_condition(self) -> str | None:
        """Find the condition that best separates frauds within the unfinished rule's rows.

        Returns:
            The condition with the highest log-likelihood gain, or None if no gain is significant.
        """
        rows = self._find_rows(self.conditions)
        counts = [np.bincount(keys[rows], self._weight[rows], 2 * BIN_COUNT) for keys in self._histogram_keys]
        if (condition := _find_best_condition(self._axes, np.reshape(counts, (-1, BIN_COUNT, 2)))) is None:
            return None
        values = self._samples.matrix[rows, condition.column]
        return format_conditions([_round_operand(condition, values)], self._encoder)

    def add_conditions(self, text: str) -> None:
        """Extend the unfinished rule.

        Args:
            text: One or more conditions, joined by "and".

        Raises:
            InputError: `text` is invalid. The rule is then unchanged.
        """
        self.conditions += parse_conditions(text, self._encoder)

    def count_matches(self, text: str = "") -> tuple[float, float]:
        """Count the rows of the unfinished rule.

        Args:
            text: Further conditions to apply, without adding them.

        Returns:
            The total weight of the rows, and that of the frauds among them.
        """
        rows = self._find_rows(self.conditions + parse_conditions(text, self._encoder))
        weight = self._samples.weight[rows]
        return float(weight.sum()), float(weight @ self._samples.is_fraud[rows])

    def finish_rule(self) -> None:
        """Append the unfinished rule to `rules`, if it has conditions, and start the next."""
        if self.conditions:
            self._is_unmatched[self._find_rows(self.conditions)] = False
            self.rules.append(self.current_rule)
            self.conditions = []

    def accept_proposals(self, max_rules: int = 20, max_conditions: int = 4) -> None:
        """Accept every proposal, until there is none or the list is full.

        Args:
            max_rules: Maximum number of rules.
            max_conditions: Maximum number of conditions in a rule.
        """
        while len(self.rules) < max_rules:
            while len(self.conditions) < max_conditions and (proposal := self.propose_condition()):
                self.add_conditions(proposal)
            if not self.conditions:
                return
            self.finish_rule()

    def _find_rows(self, conditions: list[Condition]) -> np.ndarray:
        return np.flatnonzero(self._is_unmatched & match_conditions(conditions, self._samples.matrix))


def _round_operand(condition: Condition, values: np.ndarray) -> Condition:
    """Return the condition with the fewest digits, at least three, that matches the same `values`."""
    expected = condition.match_values(values)
    candidates = (replace(condition, value=float(f"{condition.value:.{digits}g}")) for digits in range(3, 18))
    return next(rounded for rounded in candidates if (rounded.match_values(values) == expected).all())


def _find_best_condition(axes: list[Binned], counts: np.ndarray) -> Condition | None:
    """Return the best condition that raises the fraud rate, from class weights by column and bin."""
    total, equal = counts[0].sum(axis=0), counts[:, 1:]
    present = equal.sum(axis=1, keepdims=True)
    below = equal.cumsum(axis=1) - equal
    missing = np.broadcast_to(counts[:, :1], equal.shape)
    matched = np.stack([below, present - below, equal, present - equal, missing])
    is_category = np.array([[axis.is_category] for axis in axes])
    bin_counts, bin_indices = np.array([[axis.bin_count] for axis in axes]), np.arange(1, BIN_COUNT)
    is_threshold = ~is_category & (bin_indices > 1) & (bin_indices < bin_counts)
    # The last bin can hold several categories.
    is_level = is_category & (bin_indices < np.minimum(bin_counts, BIN_COUNT - 1))
    is_valid = np.stack([is_threshold, is_threshold, is_level, is_level, np.ones_like(is_level)])
    raises_rate = matched[..., 1] * total[0] > matched[..., 0] * total[1]
    gain = (
        _compute_log_likelihood(matched)
        + _compute_log_likelihood(total - matched)
        - _compute_log_likelihood(total)
    )
    gain[~(is_valid & raises_rate & (matched[..., 1] >= _MIN_FRAUD_WEIGHT))] = 0
    operator, column, index = map(int, np.unravel_index(gain.argmax(), gain.shape))
    if gain[operator, column, index] < _MIN_GAIN:
        return None
    return Condition(
        column, _PROPOSED_OPERATORS[operator], float(axes[column].edges[index - 1] if operator < 2 else index)
    )


def _compute_log_likelihood(counts: np.ndarray) -> np.ndarray:
    """Return the maximum multinomial log-likelihood of the class counts along the last axis."""
    counts = np.maximum(counts, 1e-12)
    return (counts * np.log(counts / counts.sum(axis=-1, keepdims=True))).sum(axis=-1)
