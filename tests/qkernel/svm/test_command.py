"""The `qfraud qsvm` command."""

import json
import re

import polars as pl
import pytest

from tests.tables import make_mixed_frame


@pytest.fixture
def table(tmp_path):
    frame, y = make_mixed_frame(800)
    frame.with_columns(is_fraud=y).write_csv(tmp_path / "rows.csv")
    return tmp_path / "rows.csv"


def test_output_has_controls_and_report_has_gram_matrix(qfraud, table, tmp_path):
    stdout = qfraud("qsvm", table, "--qubits", 3, "--report", tmp_path / "page.html").stdout
    page = (tmp_path / "page.html").read_text()
    for title in ("Unentangled", "Classical RBF", "Alignment", "(trees)"):
        assert title in stdout
        assert title in page
    assert "Gram matrix" in page


@pytest.mark.parametrize("backend", ["statevector", "shots"])
def test_saved_model_reasons_name_its_inputs(qfraud, table, tmp_path, backend):
    model, output = tmp_path / "model", tmp_path / "scores.csv"
    qfraud("qsvm", table, "--input", "amount", "--input", "channel", "--backend", backend, "--save", model)
    qfraud("score", model, table, "-o", output)
    reasons = pl.read_csv(output).filter(alert=1)["reasons"].str.split("; ").explode()
    assert set(reasons.str.extract(r"^(\w+) = ")) == {"amount", "channel"}
    assert "channel = phone (usual: shop)" in reasons


def test_draw_circuit_adds_logical_and_transpiled_diagrams(qfraud, table, tmp_path):
    options = [
        "--map",
        "iqp",
        "--qubits",
        "2",
        "--bandwidth",
        "0.3",
        "--svm-c",
        "1",
        "--draw-circuit",
        "manila",
        "--report",
    ]
    qfraud("qsvm", table, *options, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "scaled input i. Depth 5, with 2 two-qubit gates" in page
    assert re.search(r"on qubits \d, \d of manila.*with 4 two-qubit gates", page)


def test_options_set_model_parameters(qfraud, table):
    options = "--map iqp --qubits 3 --reps 2 --entanglement full --backend shots --shots 200 --text top"
    options += " --reduction trees --fixed-kernel"
    options += " --loss hinge --landmarks 0 --max-rows 100 --bandwidth 0.3 --svm-c 2 --json"
    result = json.loads(qfraud("qsvm", table, *options.split()).stdout)
    expected = {"map": "iqp", "qubits": 3, "reps": 2, "entanglement": "full", "shots": 200, "loss": "hinge"}
    assert result["kernel"].items() >= (expected | {"training_rows": 100, "tuned": False}).items()
    assert "channel=phone" in result["kernel"]["inputs"]
    assert result["controls"]["model"].items() >= {"bandwidth": 0.3, "C": 2}.items()
    assert result["controls"]["model"]["average_precision"] == result["metrics"]["average_precision"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--shots 100", "--shots does not apply to --backend statevector"),
        ("--backend noisy:cairo --budget 5", "--budget does not apply"),
        ("--backend noisy", "such as noisy:kingston"),
        ("--backend noisy:kingston --qubits 13", "at most 12"),
        ("--input amount --qubits 2", "--input names each qubit"),
        ("--draw-circuit kingston", "requires --report"),
        ("--input price", "the features are amount"),
        ("--kernel rbf --reps 3", "--reps does not apply to --kernel rbf"),
        ("--map z --entanglement full", "--entanglement does not apply to --map z"),
    ],
)
def test_invalid_options_exit_with_message(qfraud, table, options, message):
    result = qfraud("qsvm", table, *options.split())
    assert result.exit_code
    assert message in result.stderr
