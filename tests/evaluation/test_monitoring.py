"""Evaluation of a saved model, drift and periods."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score

from qfraud.evaluation.drift import build_histogram
from qfraud.evaluation.monitoring import evaluate_detector
from qfraud.evaluation.periods import floor_to_period, format_period
from tests.evaluation.support import make_ledger


def find_drifted_columns(detector, rows):
    evaluation = evaluate_detector(detector, detector.schema_.load(rows))
    drifts = evaluation.feature_drift | {"score": evaluation.score_drift}
    return {name for name, drift in drifts.items() if drift.verdict != "stable"}


def test_metrics_by_day(qfraud, workspace, detector):
    summary = json.loads(qfraud("evaluate", "model", "new.csv", "--json").stdout)
    rows = make_ledger(1000, seed=1)
    days = rows.with_columns(day=pl.col("when").dt.strftime("%F")).partition_by("day")
    assert [period["period"] for period in summary["periods"]] == [day["day"][0] for day in days]
    for actual, part in zip([summary, *summary["periods"]], [rows, *days], strict=True):
        expected = average_precision_score(part["fraud"], detector.scores(part))
        assert actual["metrics"]["average_precision"] == pytest.approx(expected)


def test_training_rows_are_excluded(qfraud, workspace):
    assert qfraud("evaluate", "model", "old.csv").exit_code == 1
    pl.concat([make_ledger()[-300:], make_ledger(1000, seed=1)]).write_csv("both.csv")
    both, new = (
        json.loads(qfraud("evaluate", "model", name, "--json").stdout) for name in ("both.csv", "new.csv")
    )
    assert both["test_rows_in_training"] == 300 and both["metrics"] == new["metrics"]


def test_list_of_frauds_requires_unlabelled_option(qfraud, workspace):
    rows = make_ledger(1000, seed=1)
    rows.drop("fraud").write_csv("bare.csv")
    rows.filter(fraud=1)["ref", "fraud"].write_csv("frauds.csv")
    arguments = ("evaluate", "model", "bare.csv", "--labels", "frauds.csv", "--json")
    assert "--unlabelled legitimate" in qfraud(*arguments).stderr
    expected = json.loads(qfraud("evaluate", "model", "new.csv", "--json").stdout)
    assert (
        json.loads(qfraud(*arguments, "--unlabelled", "legitimate").stdout)["metrics"] == expected["metrics"]
    )


def test_labels_from_label_file(qfraud, workspace):
    rows = make_ledger(1000, seed=1)
    rows.drop("fraud").write_csv("bare.csv")
    rows["ref", "fraud"].reverse().write_csv("labels.csv")
    assert "no label column 'fraud'" in qfraud("evaluate", "model", "bare.csv").stderr
    joined = qfraud("evaluate", "model", "bare.csv", "--labels", "labels.csv").stdout
    assert joined.replace("bare.csv", "new.csv") == qfraud("evaluate", "model", "new.csv").stdout != ""


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, set()),
        ({"risk": pl.col("risk") + 1}, {"risk", "score"}),
        ({"noise": pl.when(pl.col("amount") > 3).then("noise")}, {"noise"}),
        ({"shop": pl.col("shop").replace("fuel", "toys")}, {"shop"}),
    ],
)
def test_drift_is_reported_for_changed_columns(detector, change, expected):
    assert find_drifted_columns(detector, make_ledger(2000, seed=1).with_columns(**change)) == expected


def test_sampling_error_is_not_drift():
    rng = np.random.default_rng(0)
    before = build_histogram(rng.normal(size=5000), np.ones(5000))
    verdicts = [before.measure_drift(rng.normal(size=40), np.ones(40)).verdict for _ in range(200)]
    assert verdicts.count("stable") >= 195


@pytest.mark.parametrize(
    ("period", "name"),
    [("hour", "2024-02-29 13:00"), ("day", "2024-02-29"), ("week", "2024-02-26"), ("month", "2024-02")],
)
def test_format_period(period, name):
    time = np.array(["2024-02-29T13:45"], "datetime64[s]").astype(float)
    assert format_period(floor_to_period(time, period, True)[0], period, True) == name
