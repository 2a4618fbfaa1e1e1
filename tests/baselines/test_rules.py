"""Tests of `RuleClassifier`, `RuleBuilder` and the syntax of rules."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qfraud import RuleClassifier
from qfraud.baselines import RuleBuilder
from qfraud.baselines.rule_syntax import Condition, format_conditions, parse_conditions
from qfraud.core.encoding import Encoder
from qfraud.errors import InputError
from tests.tables import make_mixed_frame


def make_rule_table(row_count=6000):
    generator = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "hour": generator.integers(24, size=row_count),
            "channel": generator.choice(["web", "shop", "phone"], row_count),
            "age": np.where(generator.random(row_count) < 0.02, np.nan, generator.normal(size=row_count)),
        }
    )
    return frame, ((frame["hour"] >= 22) & (frame["channel"] == "web") | frame["age"].is_nan()).to_numpy()


def test_fit_recovers_generating_rules():
    frame, y = make_rule_table()
    model = RuleClassifier().fit(frame, y)
    assert {rule.text for rule in model.rules_} == {
        "hour >= 21.5 and channel is web",
        "age is missing",
        "otherwise",
    }
    assert sum(rule.fraud_count for rule in model.rules_[:-1]) == y.sum()
    np.testing.assert_array_equal(model.predict(frame), y)
    assert (model.feature_importances_ > 0.2).all()


def test_text_of_learned_rules_reproduces_scores():
    frame, y = make_mixed_frame()
    learned = RuleClassifier().fit(frame, y)
    parsed = RuleClassifier(rules=[rule.text for rule in learned.rules_[:-1]]).fit(frame, y)
    new_rows, _ = make_mixed_frame(seed=1)
    np.testing.assert_array_equal(parsed.fraud_margin(new_rows), learned.fraud_margin(new_rows))


def test_given_rules_match_in_order():
    frame, y = make_rule_table()
    model = RuleClassifier(rules="# night\nhour>21 AND channel != shop  # note\n\nage is not missing").fit(
        frame, y
    )
    is_first = ((frame["hour"] > 21) & (frame["channel"] != "shop")).to_numpy()
    np.testing.assert_array_equal(
        model.match_rules(frame), np.where(is_first, 0, 1 + frame["age"].is_nan().to_numpy())
    )
    assert (model.rules_[0].row_count, model.rules_[0].fraud_count) == (is_first.sum(), y[is_first].sum())


@given(st.text(min_size=1), st.text(), st.floats(allow_nan=False))
def test_format_and_parse_round_trip(name, category, threshold):
    encoder = Encoder(pl.DataFrame([pl.Series(name, [category]), pl.Series(f"{name}2", [1.0])]))
    conditions = [Condition(0, "is not", 0.0), Condition(1, "<=", threshold)]
    text = format_conditions(conditions, encoder)
    assert parse_conditions(text, encoder) == conditions and len(text.splitlines()) == 1


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("hours > 3", "'hours' is not a feature"),
        ("channel is wbe", "no training row has 'wbe'"),
        ("channel > web", "has no order"),
        ("hour > late", "'late'"),
        ("hour > 3 or age < 1", "COLUMN OPERATOR VALUE"),
        ("hour > 3 and", "both sides"),
        ("hour", "COLUMN OPERATOR VALUE"),
    ],
)
def test_fit_rejects_invalid_rule(rule, message):
    with pytest.raises(InputError, match=message):
        RuleClassifier(rules=[rule]).fit(*make_rule_table(300))


def test_builder_proposes_within_analysts_condition():
    frame, y = make_rule_table()
    builder = RuleBuilder.from_table(frame, y)
    builder.add_conditions("age is missing")
    builder.finish_rule()
    builder.add_conditions("hour >= 22")
    assert builder.propose_condition() == "channel is web"
    fraud_count = (y & frame["age"].is_not_nan().to_numpy()).sum()
    assert builder.count_matches("channel is web") == (fraud_count, fraud_count)
