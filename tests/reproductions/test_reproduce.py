"""Each paper at its quick size, as a user runs it."""

import json
import math
import re

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from qfraud.data import load_dataset
from qfraud.data.sources import SAMPLE
from qfraud.errors import MissingExtraError
from qfraud.report.reproduction_plots import chart_plot
from qfraud.reproductions import devices, runner, trials
from qfraud.reproductions.scores import ScoredRows
from qfraud.reproductions.subsets import limit_class_size, sample_classes
from tests.qci_server import QciServer


@pytest.fixture
def run_reproduce(qfraud, tmp_path, monkeypatch):
    """Run the command; return its JSON, its page, and the axes of each plot by title."""
    plots = []

    def record_plot(chart):
        plots.append(chart_plot(chart))
        return plots[-1]

    monkeypatch.setattr("qfraud.report.html.results.chart_plot", record_plot)

    def run(name, *options):
        page = tmp_path / "page.html"
        result = qfraud("reproduce", name, "--quick", "--json", "--report", page, *options)
        assert result.exit_code == 0, result.output
        summary = json.loads(result.stdout)
        for section in summary["sections"].values():
            for line in section["lines"]:
                assert set(line["published"]) <= set(line["ours"])
        assert page.read_text().count("<img") == len(plots)
        return summary, page.read_text(), {plot.title: plot.figure.axes[0] for plot in plots}

    return run


def get_mean(summary, section, label, metric):
    (line,) = (line for line in summary["sections"][section]["lines"] if line["label"] == label)
    return line["ours"][metric]["mean"]


def get_curve_areas(axes):
    curves = [curve for curve in axes.lines if not curve.get_label().startswith("_")]
    return {c.get_label().split(" (")[0]: np.trapezoid(c.get_ydata(), c.get_xdata()) for c in curves}


def test_summarize_model_matches_paired_t_interval():
    def create_scores(value):
        return ScoredRows(np.array([False, True]), np.zeros(2), np.ones(2), extra_metrics={"value": value})

    values, baseline_values = [0.7, 0.9, 0.8, 0.6], [0.65, 0.7, 0.8, 0.5]
    scores = [
        {"a": create_scores(a), "b": create_scores(b)} for a, b in zip(values, baseline_values, strict=True)
    ]
    line = trials.RepeatedTrials(scores, 0).summarize_model("a - b", "a", ["value"], baseline="b")
    expected = stats.ttest_rel(values, baseline_values).confidence_interval()
    assert (line.ours["value"].low, line.ours["value"].high) == pytest.approx(expected)


def test_bootstrap_metrics_matches_binomial_interval():
    is_fraud = np.arange(2000) % 2 == 0
    is_correct = np.arange(2000) < 1600
    scores = ScoredRows(is_fraud, np.where(is_fraud == is_correct, 1.0, -1.0), np.ones(2000))
    accuracy = trials.bootstrap_metrics("model", scores, ["accuracy"], {}, seed=0).ours["accuracy"]
    assert accuracy.mean == pytest.approx(0.8)
    assert accuracy.high - accuracy.mean == pytest.approx(1.96 * math.sqrt(0.8 * 0.2 / 2000), rel=0.2)


def test_qboost_dirac3_shows_duplicate_leak_and_true_rate(run_reproduce):
    summary, page, axes = run_reproduce("qboost-dirac3", "--solver", "dirac3-emulator", "--samples", 1)
    assert summary["data"]["stand_in"] and summary["data"]["source"] == "the bundled ULB sample"
    assert (
        get_mean(summary, "repeated", "XGBoost", "recall")
        > get_mean(summary, "balanced", "XGBoost", "recall") + 0.03
    )
    for learner in ("logistic", "tree", "naive Bayes", "Gaussian process"):
        assert get_mean(summary, "balanced", f"QBoost, {learner}", "roc_auc") > 0.8
    assert get_mean(summary, "true_rate", "QBoost, logistic", "average_precision") < 0.8
    assert "published" in page and "stand-in" in page
    gap, equal_gap = (
        get_mean(summary, "solver", "QBoost, tree", key) for key in ("gap_percent", "equal_gap_percent")
    )
    assert (summary["solver"], summary["hardware"]) == ("dirac3-emulator", False)
    assert 0 < gap < equal_gap / 10
    curve_areas = get_curve_areas(axes["ROC (Figure 1)"])
    assert len(curve_areas) == 5
    assert curve_areas["XGBoost"] == pytest.approx(
        get_mean(summary, "balanced", "XGBoost", "roc_auc"), abs=0.08
    )


def test_qsvm_benchmark_reports_balanced_and_true_rate_ap(run_reproduce):
    pytest.importorskip("qiskit_aer")
    summary, page, axes = run_reproduce("qsvm-benchmark")
    assert get_mean(summary, "classical", "Logistic, all", "average_precision") > 0.95
    assert (
        get_mean(summary, "quantum", "IQP", "true_rate_ap")
        < 0.5
        < get_mean(summary, "quantum", "IQP", "roc_auc")
    )
    assert 0 < abs(get_mean(summary, "device", "IQP, noisy less exact", "average_precision")) < 0.2
    assert get_mean(summary, "smote", "Angle, gain from SMOTE", "average_precision") == pytest.approx(
        get_mean(summary, "quantum", "Angle", "average_precision")
        - get_mean(summary, "smote", "Angle, without", "average_precision")
    )
    lines = summary["sections"]["classical"]["lines"] + summary["sections"]["quantum"]["lines"]
    assert re.findall(r"(\d+) two-qubit gates", page) == ["3", "12", "12"]  # angle, ZZ and IQP on 4 qubits
    bar_lengths = [bar.get_width() for bar in axes["AP, balanced (Figure 5)"].patches]
    assert sorted(bar_lengths) == sorted(line["ours"]["average_precision"]["mean"] for line in lines)


def test_mixed_with_text_column_and_missing_extra(run_reproduce, tmp_path, monkeypatch):
    def raise_missing_extra(module, extra):
        raise MissingExtraError(f"Install {extra}.")

    monkeypatch.setattr(devices, "import_optional", raise_missing_extra)
    sample = pl.read_parquet(SAMPLE)
    band = (pl.col("V4") > 1).replace_strict({True: "high", False: "low"})
    sample.select(band, "V14", "V10", "V12", verdict="Class").write_csv(tmp_path / "own.csv")
    summary, _, axes = run_reproduce("mixed", tmp_path / "own.csv", "--label", "verdict")
    assert summary["data"]["source"] == "own.csv" and "private" in summary["data"]["relation"]
    backends = summary["sections"]["backends"]
    assert [line["label"] for line in backends["lines"]] == ["Exact", "8,192 shots"]
    assert "not run. Install qiskit" in backends["note"]
    assert get_mean(summary, "mixed", "Mixed", "roc_auc") > 0.9
    assert get_mean(summary, "whole", "Rules", "roc_auc") > 0.8
    correlation = axes["Correlation of the selected features (Figure 8)"].images[0].get_array()
    assert np.diag(correlation).tolist() == [1] * 4
    assert len(axes["Accuracy by selection stage (Figure 6)"].patches) == 4 * 2  # maps times stages
    assert get_mean(summary, "picks", "FAMD components", "roc_auc") > 0.8
    curves = {curve.get_label(): curve.get_ydata() for curve in axes["Accuracy by features (Figure 7)"].lines}
    assert curves["Z, depth 1"][-1] == pytest.approx(get_mean(summary, "maps", "Z, depth 1", "chosen_last"))


def test_audit_listing_matches_qiskit_and_scikit_learn(run_reproduce, monkeypatch):
    # The screening takes most of the time, and tests/audit covers it with its default limits.
    monkeypatch.setattr("qfraud.audit.views._MAX_VIEW_COUNT", 1)
    monkeypatch.setattr("qfraud.audit.density_scan._MAX_PAIR_COUNT", 100)
    qiskit = pytest.importorskip("qiskit")
    from qiskit.circuit.library import zz_feature_map

    random = np.random.RandomState(42)
    X = np.vstack([random.randn(450, 12) * 0.5, random.randn(50, 12) * 1.5 + np.r_[1.5, -1, 0.8, [0] * 9]])
    y = np.arange(500) >= 450
    X = MinMaxScaler((0, math.pi)).fit_transform(X)[:, :8]
    train, test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=42, stratify=y)
    circuit = zz_feature_map(8, reps=2, entanglement="linear")
    states = np.array(
        [
            qiskit.quantum_info.Statevector(circuit.assign_parameters(x)).data
            for x in [*train[:100], *test[:50]]
        ]
    )
    gram = abs(states @ states[:100].conj().T) ** 2
    margin = SVC(kernel="precomputed").fit(gram[:100], y_train[:100]).decision_function(gram[100:])
    summary, *_ = run_reproduce("audit", "--backend", "shots")
    assert get_mean(summary, "printed", "QSVM", "roc_auc") == pytest.approx(
        roc_auc_score(y_test[:50], margin)
    )
    assert not summary["data"]["stand_in"]
    assert get_mean(summary, "printed", "QSVM, shots", "roc_auc") == pytest.approx(
        roc_auc_score(y_test[:50], margin), abs=0.1
    )
    cluster_recall, alert_recall = (
        get_mean(summary, "clusters", name, "recall") for name in ("Quantum clusters", "XGBoost's alerts")
    )
    assert cluster_recall > alert_recall + 0.3


def test_fetched_file_is_default_unless_quick(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner.FETCHED_ULB_PATH.parent.mkdir()
    pl.read_parquet(SAMPLE, columns=["V1", "V2", "Class"]).write_csv(runner.FETCHED_ULB_PATH)
    sources = [
        runner._load_paper_data("qboost-dirac3", None, None, quick)[1]["source"] for quick in (False, True)
    ]
    assert sources == ["creditcard.csv", "the bundled ULB sample"]


def test_unsuitable_files_are_rejected(qfraud, tmp_path):
    pl.DataFrame({"x": np.sin(np.arange(300)), "label": np.arange(300) % 10 == 0}).write_csv(
        tmp_path / "few.csv"
    )
    assert "has 30 distinct rows" in qfraud("reproduce", "mixed", tmp_path / "few.csv").output
    assert "generates its own data" in qfraud("reproduce", "audit", tmp_path / "few.csv").output


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["qboost-dirac3", "--solver", "dirac3", "--max-jobs", 2], "up to 28 paid jobs"),
        (["qboost-dirac3", "--backend", "shots"], "--backend does not apply"),
        (["mixed", "--solver", "neal"], "--solver does not apply"),
        (["mixed", "--backend", "ibm:manila"], "scoring 2 models on ibm:manila"),
        (["qsvm-benchmark", "--backend", "ibm:manila", "--budget", 600], "scoring 6 models on ibm:manila"),
        (["audit", "--backend", "ibm:manila"], "9,950 kernel entries"),
    ],
)
def test_device_options_are_checked_before_any_request(qfraud, monkeypatch, arguments, expected_message):
    with QciServer() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr("qfraud.qkernel.backends.ibm.IBMConnection", lambda *_: pytest.fail("connected"))
        result = qfraud("reproduce", *arguments, "--quick")
    assert (result.exit_code, server.requests) == (1, [])
    assert expected_message in result.stderr


def test_subsample_sizes_and_weights():
    rows = load_dataset()
    limited, sampled = limit_class_size(rows, 100, seed=1), sample_classes(rows, (50, 10_000), seed=1)
    assert np.bincount(limited.is_fraud).tolist() == [100, 100]
    assert np.bincount(limited.is_fraud, limited.weight) == pytest.approx(
        np.bincount(rows.is_fraud, rows.weight)
    )
    assert np.bincount(sampled.is_fraud, sampled.weight).tolist() == [50, 492]
