"""`monotonic_cst`."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qfraud import QBoostClassifier
from qfraud.errors import InputError
from tests.qboost.tables import make_transactions

DIRECTIONS = st.dictionaries(
    st.sampled_from(["amount", "fee", "a", "b", "abroad"]), st.sampled_from([-1, 1]), min_size=1
)


def sweep_column(model, frame, name):
    """Score each row at ascending values of one column."""
    values = np.unique([*np.nanquantile(frame[name].cast(float), np.linspace(0, 1, 80)), -np.inf, 0, np.inf])
    rows = frame.drop(name).join(pl.DataFrame({name: values}), how="cross", maintain_order="left")
    return model.fraud_margin(rows).reshape(len(frame), -1)


@settings(max_examples=6)
@given(
    DIRECTIONS,
    st.integers(0, 99),
    st.sampled_from([{}, {"max_learners": 6}, {"orders": (1,)}, {"pos_label": 0}]),
)
def test_score_obeys_constraints(directions, seed, params):
    model = QBoostClassifier(monotonic_cst=directions, random_state=seed, **params).fit(
        *make_transactions(2500)
    )
    frame = make_transactions(200, seed + 1)[0].with_columns(
        pl.when(pl.int_range(200) % 7 > 0).then(pl.col("c", "merchant")).name.keep()
    )
    for name, direction in directions.items():
        assert (direction * np.diff(sweep_column(model, frame, name)) >= 0).all()


def test_constraint_keeps_signal_and_deviation():
    frame, y = make_transactions()
    free, model = (QBoostClassifier(monotonic_cst=cst).fit(frame, y) for cst in (None, [1] + [0] * 8))
    assert (np.diff(sweep_column(free, frame[:100], "amount")) < 0).any()
    margins = sweep_column(model, frame[:100], "amount")
    assert (np.diff(margins) >= 0).all() and np.median(np.ptp(margins, axis=1)) > 1
    assert "(amount / merchant (median))" in " ".join(model.learner_names_)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"monotonic_cst": {"amont": 1}}, r"\['amont'\].*'amount'"),
        ({"monotonic_cst": {"amount": 2}}, "got 2 for 'amount'"),
        ({"monotonic_cst": {"channel": 1}}, "'channel' is categorical"),
        ({"monotonic_cst": [1, 0]}, r"shape \(9,\)"),
        ({"monotonic_cst": {"amount": 1}, "learner": "tree"}, "requires `learner='table'`"),
    ],
)
def test_invalid_constraints(params, message):
    with pytest.raises(InputError, match=message):
        QBoostClassifier(**params).fit(*make_transactions(200))
