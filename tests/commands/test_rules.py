"""Tests of `qfraud rules`."""

import json

import polars as pl
import pytest

from tests.tables import make_mixed_frame


@pytest.fixture
def table_path(tmp_path):
    frame, y = make_mixed_frame()
    frame.drop("merchant").with_columns(is_fraud=y).write_csv(path := tmp_path / "rows.csv")
    return path


def test_written_rules_can_be_edited_saved_and_scored(qfraud, table_path, tmp_path):
    path, model, scores = (tmp_path / name for name in ("rules.txt", "rules.qfraud", "scores.csv"))
    learned = json.loads(qfraud("rules", table_path, "-o", path, "--json").stdout)
    assert (
        json.loads(qfraud("rules", table_path, "--rules", path, "--json").stdout)["rules"] == learned["rules"]
    )
    path.write_text("channel is phone and amount > 40\n")
    assert "--force" in qfraud("rules", table_path, "-o", path).stderr
    assert "False alarm ratio" in qfraud("rules", table_path, "--rules", path, "--save", model).stdout
    qfraud("score", model, table_path, "-o", scores)
    expected = pl.read_csv(table_path).select((pl.col("channel") == "phone") & (pl.col("amount") > 40))
    assert pl.read_csv(scores)["alert"].cast(bool).to_list() == expected.to_series().to_list()


def test_assist_accepts_edits_and_replaces_proposals(qfraud, table_path, tmp_path):
    (path := tmp_path / "rules.txt").write_text("age is missing and amount > 900  # mine")
    answers = ["channel is phone", "50", "bogus", "age > 30", "undo", "next", ""]
    result = qfraud(
        "rules", table_path, "--assist", "--rules", path, "--json", input="\n".join(answers) + "\n"
    )
    existing, edited, accepted = path.read_text().splitlines()
    assert (existing, edited) == (
        "age is missing and amount > 900  # mine",
        "channel is phone and amount >= 50",
    )
    assert f"Proposal: {accepted}:" in result.stderr and "'bogus' is not a feature" in result.stderr
    assert json.loads(result.stdout[result.stdout.index("{") :])["rules"][1]["rule"] == edited
