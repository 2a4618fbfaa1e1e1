"""`qfraud qboost`."""

import json
import subprocess
import sys

import pytest

from qfraud import load


def test_qboost_on_bundled_sample(qfraud):
    result = json.loads(qfraud("qboost", "--json").stdout)
    assert (result["data"]["positives"], len(result["data"]["features"])) == (492, 29)
    assert result["metrics"]["average_precision"] > 0.75
    assert result["solver"]["name"] == "exact" and result["solver"]["variables"] <= 100
    assert result["solver"]["objective"] < result["equal_weights"]["objective"]
    assert {"read", "fit", "score"} <= set(result["timings"])


def test_qboost_on_full_ulb(qfraud, full_data):
    result = json.loads(qfraud("qboost", full_data / "creditcard.csv.gz", "--json").stdout)
    assert (result["data"]["rows"], result["data"]["positives"]) == (284_807, 492)
    assert result["metrics"]["average_precision"] > 0.75


@pytest.mark.parametrize(
    ("options", "solver"),
    [
        (["--learner", "bayes", "--votes", "soft", "--order", "triples", "--majority", "0"], "exact"),
        (["--weights", "binary"], "anneal"),
        (["--max-nonzero", "3"], "anneal"),
    ],
)
def test_qboost_options(qfraud, table, options, solver):
    result = json.loads(qfraud("qboost", table, "--json", *options).stdout)
    assert result["solver"]["name"] == solver and result["metrics"]["roc_auc"] > 0.75


def test_qboost_problem_is_independent_of_compilation_cache(tmp_path, monkeypatch):
    # Otherwise a repeated command could miss its paid job.
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    command = [sys.executable, "-m", "qfraud", "qboost", "--json"]
    first, second = (subprocess.run(command, capture_output=True, text=True, check=True) for _ in range(2))
    assert "Compiling" in first.stderr and "Compiling" not in second.stderr
    assert json.loads(first.stdout)["solver"]["objective"] == json.loads(second.stdout)["solver"]["objective"]


def test_qboost_monotonic_option(qfraud, table, tmp_path):
    qfraud(
        "qboost",
        table,
        "--monotonic",
        "amount=-1",
        "--monotonic",
        "age=increasing",
        "--save",
        tmp_path / "m.qfraud",
    )
    assert load(tmp_path / "m.qfraud").model.monotonic_cst == {"amount": -1, "age": 1}


@pytest.mark.parametrize(
    ("value", "message"), [("amount", "COLUMN=1"), ("channel=1", "'channel' is categorical")]
)
def test_qboost_invalid_monotonic_option(qfraud, table, value, message):
    result = qfraud("qboost", table, "--monotonic", value)
    assert result.exit_code != 0 and message in result.stderr and "--monotonic" in result.stderr
