import json
import pickle

import numpy as np
import polars as pl
import pytest
from scipy import stats

from qfraud.errors import InputError
from qfraud.evaluation.comparison import compare_models
from qfraud.evaluation.intervals import estimate_mean
from qfraud.evaluation.parts import Splitting, split_at_indices
from qfraud.parallel import use_task_runner
from tests.evaluation.support import (
    ROLE_OPTIONS,
    LinearClassifier,
    LookupClassifier,
    load_ledger,
    make_ledger,
)

MODELS = {"linear": LinearClassifier(), "same": LinearClassifier(), "lookup": LookupClassifier()}


@pytest.fixture(scope="module")
def ledger_dataset():
    return load_ledger(make_ledger(1000))


def test_interval_is_corrected_t_interval():
    values = np.random.default_rng(0).normal(size=10)
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    interval = estimate_mean(values, 0.25)
    assert interval.high - interval.low == pytest.approx((high - low) * np.sqrt(1 + 10 * 0.25))
    assert estimate_mean([0.3], 0.25).verdict == "no clear difference"


def test_verdict_distinguishes_real_difference(ledger_dataset):
    comparison = compare_models(MODELS, ledger_dataset, repeats=5)
    assert comparison.difference("same").verdict == "no clear difference"
    assert comparison.difference("lookup").verdict == "worse"
    assert len(set(comparison.get_values("linear"))) == 5


def test_trials_are_independent_of_executor(ledger_dataset):
    def run_with_pickling(function, shared, items):
        function, shared = pickle.loads(pickle.dumps((function, shared)))
        return (pickle.loads(pickle.dumps(function(shared, item))) for item in items)

    results = [compare_models(MODELS, ledger_dataset, repeats=2, n_jobs=n_jobs) for n_jobs in (1, 2)]
    with use_task_runner(run_with_pickling):
        results.append(compare_models(MODELS, ledger_dataset, repeats=2))
    assert len({tuple(result.get_values("linear", "f1")) for result in results}) == 1


def test_time_splits_use_disjoint_test_windows(ledger_dataset):
    splitting = Splitting("time", label_delay="1d")
    splits = compare_models(
        {"linear": LinearClassifier()}, ledger_dataset, repeats=3, splitting=splitting
    ).splits
    test_indices = np.concatenate([test for _, test in splits])
    assert len(set(test_indices)) == len(test_indices)
    assert all(
        ledger_dataset.time[train].max() + 86_400 < ledger_dataset.time[test].min() for train, test in splits
    )


def test_paid_jobs_require_max_paid_jobs(ledger_dataset):
    LinearClassifier.paid_calls.clear()
    with pytest.raises(InputError, match="max_paid_jobs=4"):
        compare_models({"remote": LinearClassifier(backend="remote")}, ledger_dataset, repeats=4)
    assert not LinearClassifier.paid_calls


def test_compare_command_uses_xgboost_reference(qfraud, workspace):
    arguments = ("compare", "new.csv", *ROLE_OPTIONS, "--models", "qboost, logistic", "--repeats", 2)
    summary = json.loads(qfraud(*arguments, "--json", "--report", "page.html").stdout)
    qboost, xgboost = (summary["models"][name] for name in ("qboost", "xgboost"))
    differences = np.subtract(qboost["average_precision_by_split"], xgboost["average_precision_by_split"])
    assert list(summary["models"]) == ["qboost", "logistic", "xgboost"]
    assert qboost["difference"]["mean"] == pytest.approx(differences.mean())
    assert "qboost, no clear difference" in (workspace / "page.html").read_text()


def test_compare_command_lists_valid_model_names(qfraud):
    assert "'forest'" in qfraud("compare", "--models", "qbost").stderr


def test_compare_command_requires_confirmation_for_paid_jobs(qfraud, workspace, qci):
    command = (
        "compare",
        "old.csv",
        *ROLE_OPTIONS,
        "--model",
        "qboost",
        "--reference",
        "logistic",
        "--repeats",
        2,
    )
    unconfirmed = qfraud(*command, "--solver", "dirac3")
    assert "2 jobs" in unconfirmed.stderr and "--yes" in unconfirmed.stderr and unconfirmed.exit_code == 1
    assert "nothing was sent" in qfraud(*command, "--solver", "dirac3", "--dry-run").stdout
    assert not qci.requests
    for _ in range(2):
        assert qfraud(*command, "--solver", "dirac3", "--yes").exit_code == 0
        assert len(qci.jobs) == 2


def test_compare_command_rejects_option_of_absent_model(qfraud):
    assert "--map configures qsvm" in qfraud("compare", "--models", "qboost", "--map", "iqp").stderr


def test_default_splits_stop_at_earliest_usable_window(caplog):
    frame = make_ledger(1000).with_columns(pl.col("when").dt.truncate("3d"))
    comparison = compare_models({"linear": LinearClassifier()}, load_ledger(frame))
    assert comparison.split_metadata["kind"] == "time"
    assert len(comparison.splits) == frame["when"].n_unique() - 1 and "test windows" in caplog.text


def test_trials_of_one_split_share_rows(ledger_dataset, monkeypatch):
    calls = []
    monkeypatch.setattr(
        "qfraud.evaluation.comparison.split_at_indices",
        lambda *args: calls.append(args) or split_at_indices(*args),
    )
    compare_models(MODELS, ledger_dataset, repeats=2, n_jobs=1)
    assert len(calls) == 2
