"""Batch scoring."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from qfraud import FraudDetector, QBoostClassifier, save
from qfraud.data import Columns, load_dataset
from qfraud.data.io import delimited
from qfraud.evaluation import scoring
from qfraud.evaluation.scoring import score_file
from tests.evaluation.support import ROLE_OPTIONS, LinearClassifier, make_ledger

pytestmark = pytest.mark.usefixtures("workspace")


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 5000)
    monkeypatch.setattr(scoring, "BATCH_CELLS", 1000)


@pytest.mark.parametrize(("name", "read"), [("out.csv", pl.read_csv), ("out.parquet", pl.read_parquet)])
def test_output_has_one_row_per_input_row(qfraud, detector, small_batches, name, read):
    summary = json.loads(qfraud("score", "model", "new.csv", "-o", name, "--json").stdout)
    rows, out = make_ledger(1000, seed=1), read(name)
    alerts = detector.predict(rows)
    assert out.columns == ["ref", "score", "alert", "reasons"] and out["ref"].equals(rows["ref"])
    assert np.array_equal(out["score"], detector.scores(rows)) and np.array_equal(out["alert"], alerts)
    assert np.array_equal(out["reasons"].is_not_null(), alerts)
    assert out["reasons"].drop_nulls().str.starts_with("risk = ").all()
    assert (summary["rows"], summary["alerts"]) == (1000, alerts.sum()) and alerts.any()
    assert summary["amount_alerted"] == pytest.approx(rows["amount"].filter(alerts).sum())


def test_columns_are_matched_by_name(detector):
    rows = make_ledger(200, seed=1)
    score_file(detector, rows.drop("fraud").select(reversed(rows.columns[:-1])).with_columns(x=1), "out.csv")
    assert np.array_equal(pl.read_csv("out.csv")["score"], detector.scores(rows))


def test_top_per_day_with_unordered_rows(qfraud, detector, small_batches):
    rows = make_ledger(1000, seed=1).sample(fraction=1, shuffle=True, seed=0)
    rows = rows.with_columns(when=pl.when(pl.int_range(1000) % 100 > 0).then("when"))
    rows.write_csv("new.csv")
    result = qfraud("score", "model", "new.csv", "-o", "out.csv", "--top-per-day", 4)
    scored = rows.with_columns(score=detector.scores(rows), day=pl.col("when").dt.strftime("%F"))
    ordered = scored.with_row_index("row", 1).sort("day", -pl.col("score"), "row", nulls_last=True)
    expected = ordered.group_by("day", maintain_order=True).head(4)
    out = pl.read_csv("out.csv")
    assert out["day", "row", "ref", "score"].rows() == expected["day", "row", "ref", "score"].rows()
    assert out["rank"].to_list() == [1, 2, 3, 4] * 11 and "no time" in result.stderr
    assert out.filter(alert=1)["reasons"].str.starts_with("risk").all()


def test_id_columns_are_copied_and_renamed_on_conflict(qfraud):
    rows = make_ledger(3, seed=1).with_columns(ref=pl.Series(["007", "=1+1", "x"]), score=pl.lit("1.50"))
    rows.with_columns(amount=pl.lit("2.50")).write_csv("new.csv")
    qfraud("score", "model", "new.csv", "-o", "out.csv", "--id", "score", "--id", "Amount", "--reasons", 0)
    out = pl.read_csv("out.csv", infer_schema=False)
    assert out["ref"].to_list() == ["007", "'=1+1", "x"]
    assert out["score_input", "amount", "reasons"].row(0) == ("1.50", "2.50", None)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda rows: rows.drop("noise"), [], "'noise'"),
        (lambda rows: rows.drop("when"), ["--top-per-day", 5], "'when'"),
        (lambda rows: rows.clear(), [], "no rows"),
        (lambda rows: rows, ["--id", "reff"], "Did you mean 'ref'"),
        (lambda rows: rows.with_columns(rows["risk"].cast(str).scatter(990, "high")), [], "row 992"),
    ],
)
def test_invalid_input_keeps_existing_output(qfraud, workspace, small_batches, change, options, message):
    change(make_ledger(1000)).write_csv("new.csv")
    Path("out.csv").write_text("earlier")
    result = qfraud("score", "model", "new.csv", "-o", "out.csv", "--force", *options)
    assert result.exit_code == 1 and message in result.stderr
    assert Path("out.csv").read_text() == "earlier" and len(list(workspace.iterdir())) == 4


def test_interruption_writes_no_output(detector, workspace, small_batches, monkeypatch):
    calls = iter([detector.score_features])

    def interrupt_second_call(self, features):
        if (score := next(calls, None)) is None:
            raise KeyboardInterrupt
        return score(features)

    monkeypatch.setattr(FraudDetector, "score_features", interrupt_second_call)
    with pytest.raises(KeyboardInterrupt):
        score_file(detector, "new.csv", "out.csv")
    assert len(list(workspace.iterdir())) == 3


@pytest.mark.parametrize("name", ["model", "new.csv", "./new.csv"])
def test_output_cannot_replace_input(qfraud, name):
    before = Path(name).read_bytes()
    assert qfraud("score", "model", "new.csv", "-o", name).exit_code == 1
    assert Path(name).read_bytes() == before


def test_file_without_detector_is_rejected(qfraud, detector):
    save(detector.model, "bare")
    assert "FraudDetector" in qfraud("score", "bare", "new.csv", "-o", "out.csv").stderr
    assert "not a qfraud model" in qfraud("score", "new.csv", "model", "-o", "out.csv").stderr


def test_rows_without_ids_or_alerts():
    fitted = FraudDetector(LinearClassifier()).fit(
        load_dataset(make_ledger()["risk", "fraud"], Columns(label="fraud"))
    )
    summary = score_file(fitted, pl.DataFrame({"risk": [-3.0, -2.0]}), "out.csv")
    assert (summary.alerts, summary.amount_alerted, pl.read_csv("out.csv").shape) == (0, None, (2, 3))


def test_output_cannot_replace_redirected_stdout():
    Path("log").write_text("earlier")
    command = [sys.executable, "-m", "qfraud", "score", "model", "new.csv", "-o", "log", "--force"]
    with open("log", "a") as log:
        process = subprocess.run(command, stdout=log, stderr=subprocess.PIPE, text=True)
    assert "redirected to that file" in process.stderr and Path("log").read_text() == "earlier"


def test_group_column_is_copied_if_present(qfraud):
    qfraud("qboost", "old.csv", *ROLE_OPTIONS, "--group", "shop", "--save", "grouped")
    pl.read_csv("new.csv").drop("shop").write_csv("bare.csv")
    for file, expected_ids in (("new.csv", ["ref", "shop"]), ("bare.csv", ["ref"])):
        assert qfraud("score", "grouped", file, "-o", "out.csv").exit_code == 0
        assert pl.read_csv("out.csv").columns[:-3] == expected_ids


def test_wide_model_parses_only_used_features():
    rng = np.random.default_rng(0)
    rows = pl.DataFrame(rng.normal(size=(600, 70)))
    rows = rows.with_columns(fraud=pl.col("column_0") + pl.col("column_1") + rng.normal(size=600) > 2)
    fitted = FraudDetector(QBoostClassifier(max_learners=5)).fit(load_dataset(rows))
    summary = score_file(fitted, rows, "out.csv")
    assert np.array_equal(pl.read_csv("out.csv")["score"], fitted.scores(rows))
    assert set(summary.drift["features"]) == {rows.columns[i] for i in fitted.model.used_feature_indices_}
