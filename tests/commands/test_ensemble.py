"""`qfraud ensemble`."""

import json

import pytest


def test_ensemble_reports_members_and_alternatives(qfraud, table, tmp_path):
    result = json.loads(qfraud("ensemble", table, "--json", "--report", tmp_path / "page.html").stdout)
    assert list(result["members"]) == ["qboost", "qsvm", "xgboost"] and result["solver"]["gap"] == 0
    alternatives = result["alternatives"]
    assert alternatives["ensemble"]["average_precision"] == pytest.approx(
        result["metrics"]["average_precision"]
    )
    assert alternatives["ensemble"]["f1"] == result["metrics"]["f1"]
    assert alternatives["oracle"]["f1"] >= max(member["f1"] for member in result["members"].values())
    assert "Ordinary stacking" in (tmp_path / "page.html").read_text()
