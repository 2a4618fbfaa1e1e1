"""The loop from raw transactions: train with --features, `qfraud score`, `qfraud evaluate`."""

import json

import polars as pl
import pytest

from qfraud import load, save
from tests.transactions import (
    FEATURE_OPTIONS,
    TRAINING_ROW_COUNT,
    fit_detector,
    get_detector,
    make_transactions,
)

ROWS = make_transactions()
PAST, NEW = ROWS[:TRAINING_ROW_COUNT], ROWS[TRAINING_ROW_COUNT:]
SCORE = ("score", "model", "new.csv", "-o", "out.csv")


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(get_detector(), "model")
    PAST.write_csv("past.csv")
    NEW.write_csv("new.csv")


def test_score_with_history_equals_score_of_features_output(qfraud):
    assert qfraud("qboost", "past.csv", "--features", *FEATURE_OPTIONS, "--save", "model").exit_code == 0
    assert load("model").schema_.feature_config.settings.windows == ("1d", "5d")
    assert qfraud(*SCORE, "--history", "past.csv").exit_code == 0
    qfraud("features", "new.csv", "--history", "past.csv", *FEATURE_OPTIONS, "-o", "new.parquet")
    assert qfraud("score", "model", "new.parquet", "-o", "expected.csv").exit_code == 0
    assert pl.read_csv("out.csv").equals(pl.read_csv("expected.csv"))
    assert pl.read_csv("out.csv")["transaction_id"].equals(NEW["transaction_id"])


def test_refusals_name_flags_that_override_them(qfraud):
    assert "Complete --history or, if it is complete, set --allow-gaps" in qfraud(*SCORE).stderr
    NEW.with_columns(pl.col("amount") * 100).write_csv("new.csv")
    refusal = qfraud(*SCORE, "--history", "past.csv").stderr
    assert "Column 'amount'" in refusal and "--allow-drift" in refusal
    summary = json.loads(
        qfraud(*SCORE, "--history", "past.csv", "--allow-drift", "--reasons", 0, "--json").stdout
    )
    assert "Column 'amount'" in summary["warnings"][0]
    assert (
        summary["drift"]["features"]["amount"]["verdict"] == summary["drift"]["score"]["verdict"] == "large"
    )


def test_days_follow_local_clock(qfraud):
    for name, rows in (("past.csv", PAST), ("new.csv", NEW)):
        rows.write_csv(name, datetime_format="%Y-%m-%dT%H:%M:%S-08:00")
    summary = json.loads(qfraud(*SCORE, "--history", "past.csv", "--top-per-day", 2, "--json").stdout)
    days = NEW["timestamp"].dt.strftime("%F")
    assert {day["day"]: day["rows"] for day in summary["days"]} == dict(days.value_counts().rows())
    assert sum(day["alerts"] for day in summary["days"]) == summary["alerts"]
    queue = pl.read_csv("out.csv")
    assert queue["day"].to_list() == days.gather(queue["row"] - 1).to_list()
    summary = json.loads(qfraud("evaluate", "model", "new.csv", "--history", "past.csv", "--json").stdout)
    labeled_days = days.filter(NEW["is_fraud"].is_not_null())
    assert {day["period"]: day["rows"] for day in summary["periods"]} == dict(
        labeled_days.value_counts().rows()
    )


def test_explicit_decimal_mark_applies(qfraud):
    NEW.write_csv("new.csv", separator=";", decimal_comma=True)
    assert qfraud(*SCORE, "--history", "past.csv").exit_code == 0
    assert "--decimal point" in qfraud(*SCORE, "--history", "past.csv", "--decimal", "point").stderr


def test_output_replaces_only_earlier_scores_unless_forced(qfraud, tmp_path):
    arguments = (*SCORE, "--history", "past.csv", "--reasons", 0)
    (tmp_path / "out.csv").write_text("a,b\n1,2\n")
    assert "--force" in qfraud(*arguments).stderr
    assert qfraud(*arguments, "--force").exit_code == qfraud(*arguments).exit_code == 0
    assert qfraud(*arguments, "-o", "scores.json").exit_code == 1


def test_evaluate_compares_challenger_on_rows_that_neither_saw(qfraud, tmp_path):
    save(fit_detector(ROWS[: TRAINING_ROW_COUNT + 100]), "challenger")
    arguments = ("evaluate", "model", "new.csv", "--history", "past.csv", "--challenger", "challenger")
    summary = json.loads(
        qfraud(*arguments, "--segment", "currency", "--json", "--report", "page.html").stdout
    )
    assert summary["challenger"]["rows"] == NEW[100:]["is_fraud"].count()
    assert summary["segments"]["column"] == "currency"
    assert "Challenger challenger" in (tmp_path / "page.html").read_text()


def test_score_with_list_of_frauds_equals_score_with_label_column(qfraud):
    PAST.with_columns(pl.col("is_fraud").fill_null(0)).write_csv("past.csv")
    NEW[:60].drop("is_fraud").write_csv("new.csv")
    qfraud(*SCORE, "--history", "past.csv")
    expected = pl.read_csv("out.csv")["score"].to_list()
    PAST.drop("is_fraud").write_csv("past.csv")
    PAST.filter(is_fraud=1).select("transaction_id").write_csv("frauds.csv")
    result = qfraud(*SCORE, "--history", "past.csv", "--labels", "frauds.csv", "--unlabelled", "legitimate")
    assert result.exit_code == 0 and pl.read_csv("out.csv")["score"].to_list() == expected


@pytest.mark.parametrize(("row_count", "warning_count"), [(60, 0), (500, 1)])
def test_score_warns_of_rows_beyond_last_label(qfraud, row_count, warning_count):
    NEW[:row_count].drop("is_fraud").write_csv("new.csv")
    warnings = json.loads(qfraud(*SCORE, "--history", "past.csv", "--json").stdout)["warnings"]
    assert sum("label features" in warning for warning in warnings) == warning_count


def test_review_records_feature_settings():
    assert load("model").review_["options"]["features"]["windows"] == ["1d", "5d"]
