"""The pipeline that all training commands share, tested through `qfraud qboost`."""

import errno
import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from sklearn.metrics import average_precision_score, f1_score

from qfraud import load
from tests.evaluation.conftest import detector as detector
from tests.evaluation.conftest import workspace as workspace
from tests.evaluation.support import ROLE_OPTIONS, make_ledger

pytestmark = pytest.mark.usefixtures("workspace")


def test_saved_model_reproduces_test_metrics(qfraud):
    result = qfraud("qboost", "old.csv", *ROLE_OPTIONS, "--test", "new.csv", "--save", "saved", "--json")
    qfraud("score", "saved", "new.csv", "-o", "out.csv")
    summary, output, labels = (
        json.loads(result.stdout),
        pl.read_csv("out.csv"),
        pl.read_csv("new.csv")["fraud"],
    )
    assert summary["metrics"]["average_precision"] == pytest.approx(
        average_precision_score(labels, output["score"])
    )
    assert summary["metrics"]["f1"] == pytest.approx(f1_score(labels, output["alert"]))
    assert summary["data"]["rows"] == 3000 and set(summary["timings"]) == {"read", "fit", "score"}


def test_output_shows_target_alert_rate(qfraud):
    text = " ".join(qfraud("qboost", "old.csv", *ROLE_OPTIONS, "--alert-rate", 0.05).stdout.split())
    assert "of these rows (5.000% asked for)" in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--alert-rate", 0.1, "--review-cost", 5], "Give one of them"),
        (["--test", "new.csv", "--split", "time"], "one or the other"),
        (["--save", "old.csv"], "also an input"),
        (["--save", "x", "--report", "x"], "another output"),
        (["--report", "nowhere/page.html"], "does not exist"),
        (["--split", "group"], "--group"),
        (["--test-size", 0.2, "--test-from", "2024-03-08"], "--test-size and --test-from"),
        (["--test", "old.csv"], "All 3,000 rows were used in training"),
        (["--save", "new.csv"], "--force"),
        (["--report", "new.csv"], "--force"),
        (["--segment", "region", "--save", "x"], "--segment"),
    ],
)
def test_invalid_options_write_no_output(qfraud, workspace, options, message):
    result = qfraud("qboost", "old.csv", *ROLE_OPTIONS, *options)
    assert result.exit_code == 1 and message in result.stderr and len(list(workspace.iterdir())) == 3


def test_qboost_command_imports_no_unused_library():
    script = f"""
import sys
from qfraud.cli import main
main(["qboost", "old.csv", "--save", "saved", *{ROLE_OPTIONS!r}], standalone_mode=False)
unused = {{"matplotlib", "xgboost", "skops"}} & set(sys.modules)
assert not unused, unused
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 0 and Path("saved").exists(), process.stderr


def test_output_names_label_split_and_leak(qfraud):
    reason = pl.when((pl.col("fraud") == 1) & (pl.int_range(3000) % 15 > 0)).then(pl.lit("stolen"))
    make_ledger().with_columns(reason=reason).write_csv("leak.csv")
    summary = json.loads(qfraud("qboost", "leak.csv", "--json", "--report", "page.html").stdout)
    assert (summary["data"]["label"], summary["data"]["leaks"]) == ("fraud", ["reason"])
    assert summary["split"]["kind"] == "time" and "'when'" in summary["split"]["reason"]
    assert any("'reason'" in warning for warning in summary["warnings"])
    page = Path("page.html").read_text()
    assert all(
        text in page
        for text in ("Warnings", "reason (not trained on)", summary["review"]["data"]["fingerprint"])
    )


def test_refit_saves_model_of_all_rows_with_review(qfraud):
    options = ("--refit", "--drop", "shop", "--segment", "shop", "--save", "saved")
    output = qfraud("qboost", "old.csv", *ROLE_OPTIONS, *options).stdout
    saved = load("saved")
    assert "By shop" in output and "fitted on all 3,000 distinct rows" in " ".join(output.split())
    assert saved.review_["data"]["rows"] == 3000 and saved.review_["evaluation"]["split"]["test_rows"] == 600
    assert saved.review_["data"]["period"][1].startswith("2024-03-10") and saved.schema_.ids == ["ref"]


def test_report_is_written_if_stdout_is_closed(qfraud, monkeypatch):
    def raise_broken_pipe(*_):
        raise BrokenPipeError(errno.EPIPE, "Broken pipe")

    monkeypatch.setattr("qfraud.commands.terminal.print_tables", raise_broken_pipe)
    qfraud("qboost", "new.csv", "--report", "page.html")
    assert "Frauds caught" in Path("page.html").read_text()


def test_features_apply_label_delay_and_are_saved(qfraud):
    make_ledger().with_columns(card_id=pl.int_range(3000) % 50).write_csv("raw.csv")
    options = ("--features", "--window", "1d", "--label-delay", "1d", "--save", "saved", "--json")
    summary = json.loads(qfraud("qboost", "raw.csv", *options).stdout)
    assert summary["split"]["label_delay"] == "1d" and "card_id_fraud_rate_1d" in summary["data"]["features"]
    assert load("saved").schema_.feature_config.label_delay == "1d"


def test_threshold_command_changes_alerts_and_not_scores(qfraud, detector):
    output = qfraud("threshold", "model", "--alerts-per-day", 15, "--save", "model", "--json").stdout
    saved, new_rows = load("model"), make_ledger(9000, seed=2)
    assert json.loads(output)["threshold"]["value"] == saved.threshold_ != detector.threshold_
    assert (saved.scores(new_rows) == detector.scores(new_rows)).all()
    assert saved.predict(new_rows).mean() == pytest.approx(15 / 300, rel=0.25)
    assert "precision of at least 90" in qfraud("threshold", "model", "new.csv", "--precision", 0.9).stdout


def test_broken_test_file_requires_allow_drift(qfraud):
    make_ledger(500, seed=1).with_columns(pl.col("risk") * 1000).write_csv("scaled.csv")
    command = ("qboost", "old.csv", *ROLE_OPTIONS, "--test", "scaled.csv")
    refused = qfraud(*command)
    assert refused.exit_code == 1 and "'risk'" in refused.stderr and "--allow-drift" in refused.stderr
    assert qfraud(*command, "--allow-drift").exit_code == 0
