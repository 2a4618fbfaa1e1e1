"""A decision list, learned greedily or written by an analyst."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from qfraud.baselines.rule_builder import RuleBuilder
from qfraud.baselines.rule_syntax import Condition, format_conditions, match_conditions, parse_conditions
from qfraud.core.base import FraudClassifier
from qfraud.core.calibration import normalize_weights
from qfraud.core.encoding import TableLike
from qfraud.core.samples import EncodedSamples, OutOfFoldScores
from qfraud.core.sampling import assign_stratified_folds
from qfraud.errors import InputError
from qfraud.utils.stored import Stored
from qfraud.utils.validation import check_number

_FOLD_COUNT = 4


@dataclass(frozen=True)
class Rule(Stored):
    """A conjunction of conditions, with statistics of the training rows for which it is the first match.

    Attributes:
        text: The conditions as text.
        conditions: The conditions.
        row_count: Total weight of those rows.
        fraud_count: Total weight of the frauds among them.
        margin: Log-odds of their smoothed fraud rate.
    """

    text: str
    conditions: list[Condition]
    row_count: float
    fraud_count: float
    margin: float

    def __str__(self) -> str:
        return f"{self.text}: {self.fraud_count:,.0f} frauds in {self.row_count:,.0f} rows"


class RuleClassifier(FraudClassifier):
    """A decision list. A row's score is the fraud rate of the first rule that it matches.

    Args:
        max_rules: Maximum number of learned rules.
        max_conditions: Maximum number of conditions in a learned rule.
        rules: The text of a rules file, or its lines. If given, fitting only estimates their fraud rates.
        pos_label: The label that means fraud; None selects the minority class.
        n_jobs: Thread count; None uses all cores.
        random_state: Seed of the sample from which candidate thresholds are computed.

    Attributes:
        rules_: The rules in order. The last one, "otherwise", has no conditions.
    """

    def __init__(
        self,
        max_rules: int = 20,
        max_conditions: int = 4,
        *,
        rules: str | Sequence[str] | None = None,
        pos_label: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.rules = rules
        self.pos_label = pos_label
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the rules' training frauds, split equally among a rule's conditions."""
        importances = np.zeros(self.n_features_in_)
        for rule in self.rules_:
            for condition in rule.conditions:
                importances[condition.column] += rule.fraud_count / len(rule.conditions)
        return importances / (importances.sum() or 1)

    def match_rules(self, X: TableLike) -> np.ndarray:
        """Find the first rule that each row matches.

        Args:
            X: A table with the training columns.

        Returns:
            Per row, an index into `rules_`.
        """
        matrix = self._encode(X)
        return _match_first([rule.conditions for rule in self.rules_], matrix)

    def check_ready(self) -> None:
        """Validate the parameters.

        Raises:
            InputError: A parameter is invalid.
        """
        check_number("max_rules", self.max_rules, 1, 1000, integer=True)
        check_number("max_conditions", self.max_conditions, 1, 20, integer=True)
        is_text = isinstance(self.rules, Sequence) and all(isinstance(line, str) for line in self.rules)
        if not (self.rules is None or is_text):
            raise InputError(f"`rules` must be text or a list of lines; got {self.rules!r}.")

    def _fit(self, samples: EncodedSamples) -> OutOfFoldScores | None:
        seed, lines = self._draw_seed(), self.rules.split("\n") if isinstance(self.rules, str) else self.rules
        if lines is None:
            builder = RuleBuilder(samples, self.encoder_, seed)
            builder.accept_proposals(self.max_rules, self.max_conditions)
            lines = builder.rules
        conjunctions = [*filter(None, (parse_conditions(line, self.encoder_) for line in lines)), []]
        rule_indices, is_fraud = _match_first(conjunctions, samples.matrix), samples.is_fraud
        weight = normalize_weights(is_fraud, samples.weight)
        prior_rate = np.average(is_fraud, weights=weight)

        def sum_by_rule(values: np.ndarray) -> np.ndarray:
            return np.bincount(rule_indices, values, len(conjunctions))

        def estimate_margins(weight: np.ndarray) -> np.ndarray:
            return logit((sum_by_rule(weight * is_fraud) + prior_rate) / (sum_by_rule(weight) + 1))

        statistics = np.c_[
            sum_by_rule(samples.weight), sum_by_rule(samples.weight * is_fraud), estimate_margins(weight)
        ]
        self.rules_ = [
            Rule(format_conditions(conditions, self.encoder_) or "otherwise", conditions, *values)
            for conditions, values in zip(conjunctions, statistics.tolist(), strict=True)
        ]
        if self.rules is None:  # Learned conditions depend on every row's label.
            return None
        fold_indices = samples.fold_indices
        if fold_indices is None:
            fold_indices = assign_stratified_folds(is_fraud, _FOLD_COUNT, np.random.default_rng(seed))
        margins = np.array(
            [estimate_margins(weight * (fold_indices != i)) for i in range(fold_indices.max() + 1)]
        )
        return OutOfFoldScores(np.arange(len(samples)), margins[fold_indices, rule_indices], samples.weight)

    def _compute_margin(self, matrix: np.ndarray) -> np.ndarray:
        rule_indices = _match_first([rule.conditions for rule in self.rules_], matrix)
        return np.array([rule.margin for rule in self.rules_])[rule_indices]


def summarize_rules(
    model: RuleClassifier, X: TableLike, is_fraud: ArrayLike, weight: ArrayLike | None = None
) -> dict[str, Any]:
    """Count each rule's rows and frauds, in training and in a test table.

    Args:
        model: A fitted model.
        X: Test rows.
        is_fraud: Their labels.
        weight: Their sample weights; None weights them equally.

    Returns:
        Under "rules", each rule's text, score and counts.
    """
    rule_indices = model.match_rules(X)
    weights = np.ones(len(rule_indices)) if weight is None else np.asarray(weight, dtype=np.float64)
    row_counts = np.bincount(rule_indices, weights, len(model.rules_))
    fraud_counts = np.bincount(rule_indices, weights * np.asarray(is_fraud, dtype=bool), len(model.rules_))
    return {
        "rules": [
            {
                "rule": rule.text,
                "score": float(expit(rule.margin)),
                "train_rows": rule.row_count,
                "train_frauds": rule.fraud_count,
                "test_rows": float(row_count),
                "test_frauds": float(fraud_count),
            }
            for rule, row_count, fraud_count in zip(model.rules_, row_counts, fraud_counts, strict=True)
        ]
    }


def _match_first(conjunctions: list[list[Condition]], matrix: np.ndarray) -> np.ndarray:
    """Return the index of the first conjunction that each row satisfies, or of the last if none."""
    indices = np.full(len(matrix), len(conjunctions) - 1)
    for index in reversed(range(len(conjunctions) - 1)):
        indices[match_conditions(conjunctions[index], matrix)] = index
    return indices
