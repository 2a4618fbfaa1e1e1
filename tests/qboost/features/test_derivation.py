"""Derived features: what they detect, and that they do not leak labels."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from qfraud import Baseline, QBoostClassifier, QSVMClassifier
from qfraud.core.encoding import Encoder
from qfraud.core.samples import EncodedSamples
from qfraud.qboost.features.derivation import fit_derived_columns
from tests.qboost.tables import make_transactions
from tests.tables import make_numeric_table


def test_derived_features_improve_detection():
    training, (test_frame, test_labels) = make_transactions(), make_transactions(seed=1)
    derived, plain = (QBoostClassifier(derived_features=flag).fit(*training) for flag in (True, False))
    derived_ap, plain_ap = (
        average_precision_score(test_labels, model.fraud_margin(test_frame)) for model in (derived, plain)
    )
    assert derived_ap > plain_ap + 0.1
    names = " ".join(derived.learner_names_)
    for name in (
        "(amount / merchant (median))",
        "terminal & channel (fraud rate)",
        "(fee / amount)",
        "linear(",
    ):
        assert name in names or name.replace("fee / amount", "amount / fee") in names
    assert all(
        table.values.shape == (len(table.row_labels), len(table.column_labels))
        for table in derived.pair_tables(100)
    )


@pytest.mark.parametrize("id_count", [30, 100, 1500, 10**9])
def test_random_identifiers_gain_nothing(id_count):
    X, y = make_numeric_table(8000, 3, 0.15)
    frame, generator = pl.DataFrame(X[:, [0, 2]]), np.random.default_rng(1)
    with_ids = frame.with_columns(
        **{name: generator.integers(id_count, size=len(y)).astype(str) for name in "ab"}
    )
    plain, model = (QBoostClassifier().fit(table[:4000], y[:4000]) for table in (frame, with_ids))
    plain_auc, auc = (roc_auc_score(y[:4000], fitted.out_of_fold_scores_.margin) for fitted in (plain, model))
    assert auc < plain_auc + 0.004
    assert (
        roc_auc_score(y[4000:], model.fraud_margin(with_ids[4000:]))
        > roc_auc_score(y[4000:], plain.fraud_margin(frame[4000:])) - 0.003
    )
    assert model.feature_importances_[2:].sum() < 0.02


def test_fraud_rate_axis_does_not_leak_fold_labels():
    # No valid score ranks better than the category's true rate.
    generator = np.random.default_rng(0)
    rates, codes = generator.uniform(0.05, 0.3, 40), generator.integers(40, size=4000)
    y = generator.random(4000) < rates[codes]
    model = QBoostClassifier().fit(pl.DataFrame({"shop": codes.astype(str)}), y)
    assert "shop (fraud rate)" in " ".join(model.learner_names_)
    assert roc_auc_score(y, model.out_of_fold_scores_.margin) < roc_auc_score(y, rates[codes]) + 0.01


def test_out_of_fold_statistics_ignore_other_rows_of_the_fold():
    # Each customer has one label and lies in one fold, so nothing out of fold predicts the label.
    generator = np.random.default_rng(0)
    customers = generator.integers(400, size=4000)
    frame = pl.DataFrame({"customer": customers.astype(str), "amount": generator.lognormal(size=4000)})
    is_fraud, encoder = (generator.random(400) < 0.3)[customers], Encoder(frame)
    samples = EncodedSamples(
        encoder.transform(frame), is_fraud, np.ones(4000), (customers % 4).astype(np.uint8)
    )
    scores = QBoostClassifier().fit_encoded(samples, encoder).out_of_fold_scores_
    assert len(scores.rows) == 4000 and roc_auc_score(is_fraud, scores.margin) < 0.6


def test_fraud_rate_column_matches_groupby():
    frame, y = make_transactions(3000)
    encoder, folds = Encoder(frame), np.arange(3000, dtype=np.uint8) % 4
    samples = EncodedSamples(encoder.transform(frame), y == 1, np.ones(3000), folds)
    program, values = fit_derived_columns(samples, encoder.is_category, np.random.default_rng(0))
    names = [expression.format_name(encoder.names) for expression in program.expressions]
    rows = frame.with_columns(y=y, fold=folds)
    for index, row in enumerate(rows.head(20).iter_rows(named=True)):
        others = rows.filter(pl.col("fold") != row["fold"])
        group = others.filter(pl.col("terminal").eq_missing(row["terminal"]), channel=row["channel"])
        lift = (group["y"].sum() + 0.5) / (len(group) * others["y"].mean() + 0.5)
        median = others.filter(merchant=row["merchant"], y=0)["amount"].median()
        assert values[names.index("terminal & channel (fraud rate)"), index] == pytest.approx(
            np.log(lift), abs=1e-6
        )
        assert values[names.index("terminal & channel (count)"), index] == len(group)
        assert values[names.index("(amount / merchant (median))"), index] == pytest.approx(
            row["amount"] / median
        )


@pytest.mark.parametrize(("offset", "scale"), [(1e15, 1e3), (0, 1e-300), (0, 1e300), (20180131, 0.1)])
def test_fit_with_extreme_offset_and_scale(offset, scale):
    X, y = make_numeric_table(2000, 4)
    X = offset + scale * X
    X[::100, 0], X[1::100, 1] = np.inf, -1.7e308
    model = QBoostClassifier().fit(X[:1000], y[:1000])
    assert roc_auc_score(y[1000:], model.fraud_margin(X[1000:])) > 0.94


@pytest.mark.parametrize("model", [QBoostClassifier(), Baseline(), QSVMClassifier()], ids=repr)
def test_projection_of_discrete_columns_does_not_reveal_sampled_rows(model):
    generator = np.random.default_rng(0)
    X = generator.integers(4, size=(12_000, 3)).astype(float)
    margin = 0.4 * X.sum(axis=1) - 4
    y = margin + generator.logistic(size=len(X)) > 0
    scores = model.fit(X, y).out_of_fold_scores_
    actual = roc_auc_score(y[scores.rows], scores.margin, sample_weight=scores.weight)
    assert actual < roc_auc_score(y, margin) + 0.02
