import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import spearmanr
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from qfraud import QuantumFeatureSelector, load, save
from qfraud.errors import InputError
from qfraud.qkernel.selection import search
from qfraud.qkernel.selection.summary import compute_feature_correlation
from tests.tables import make_mixed_frame, make_numeric_table


def make_selector(count=None, **params):
    return QuantumFeatureSelector(count, **{"feature_maps": "zz:2", "max_rows": 300, "shortlist": 8} | params)


def list_svm_scores(selector):
    return [result["svm_scores"].tolist() for rounds in selector.history_.values() for result in rounds]


@parametrize_with_checks(
    [QuantumFeatureSelector(feature_maps="zz:2", shortlist=4, max_candidates=5)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "a row of weight 2 is not drawn as two rows would be"
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("metric", ["average_precision", "roc_auc", "accuracy"])
@pytest.mark.parametrize("seed", [0, 1])
def test_shortlist_contains_exhaustive_optimum(metric, seed):
    X, y = make_numeric_table(300, 10, 0.3, seed)
    full, short = (make_selector(3, metric=metric, shortlist=size).fit(X, y) for size in (None, 12))
    assert [len(list_svm_scores(selector)[0]) for selector in (full, short)] == [120, 12]
    assert (short.selected_, short.score_) == (full.selected_, full.score_)


def test_fit_finds_pure_three_way_interaction():
    X = np.random.default_rng(0).uniform(-1, 1, (800, 9))
    selector = make_selector(4, max_rows=800, feature_maps="z:1").fit(X, X[:, [1, 4, 7]].prod(axis=1) > 0)
    assert sorted(selector.selected_[:3]) == ["x1", "x4", "x7"]
    assert selector.transform(X).shape == (800, 4)


def test_screening_of_wide_table_keeps_interaction_and_resumes(tmp_path):
    X = np.random.default_rng(0).uniform(-1, 1, (500, 34))
    y, path = X[:, [3, 17, 30]].prod(axis=1) > 0, tmp_path / "search.jsonl"
    selector = make_selector(4, max_rows=500, feature_maps="z:1", checkpoint=path).fit(X, y)
    assert sorted(selector.selected_[:3]) == ["x17", "x3", "x30"]
    last_round, completed = selector.history_["z:1"][-1], path.read_bytes()
    assert (last_round["considered"], len(last_round["svm_scores"])) == (31, 16)
    assert list_svm_scores(clone(selector).fit(X, y)) == list_svm_scores(selector)
    assert path.read_bytes() == completed


def test_unscreened_checkpoint_is_resumed_without_screening(tmp_path, monkeypatch):
    X, y = make_numeric_table(100, 6, 0.3)
    selector = make_selector(4, checkpoint=tmp_path / "search.jsonl").fit(X, y)
    completed = selector.checkpoint.read_bytes()
    monkeypatch.setattr(search, "_MAX_UNSCREENED_COLUMNS", 3)
    assert list_svm_scores(clone(selector).fit(X, y)) == list_svm_scores(selector)
    assert selector.checkpoint.read_bytes() == completed


def test_feature_correlation_matches_spearman():
    X, y = make_numeric_table(300, 3, 0.3)
    X[:, 1] += X[:, 0] ** 3
    np.testing.assert_allclose(compute_feature_correlation(X, y == 1), spearmanr(X).statistic)


def test_defaults_on_mixed_table_round_trip(tmp_path):
    frame, y = make_mixed_frame(500)
    selector = QuantumFeatureSelector().fit(frame, np.where(y, "fraud", "ok"))
    assert {"amount", "channel"} <= set(selector.selected_)
    assert list(selector.history_) == ["z:1", "z:2", "zz:1", "zz:2"]
    save(selector, tmp_path / "selector")
    names = list(selector.get_feature_names_out())
    shuffled = frame.select(reversed(frame.columns))
    assert load(tmp_path / "selector").transform(shuffled).equals(frame.select(names))
    assert list(selector.transform(pd.DataFrame(shuffled.to_dict())).columns) == names
    assert selector.classifier().fit(frame, y).input_names_ == selector.selected_


@pytest.mark.parametrize(
    ("offset", "scale", "sentinel"), [(1e15, 1, None), (0, 1e-300, None), (0, 1e300, None), (0, 1, 1e30)]
)
def test_fit_selects_column_at_any_offset_and_scale(offset, scale, sentinel):
    X, y = np.random.default_rng(0).normal(size=(100, 4)), np.arange(100) % 4 == 0
    X[:, 2] = offset + scale * y
    X[1, 2] = sentinel or X[1, 2]
    assert make_selector(1).fit(X, y).selected_ == ["x2"]


def test_fit_selects_column_by_missing_values():
    X, y = np.random.default_rng(0).normal(size=(300, 5)), np.arange(300) < 60
    X[y, 3] = np.nan
    assert make_selector(1).fit(X, y).selected_ == ["x3"]


def test_pipeline_with_wide_imbalanced_table():
    X, y = make_numeric_table(8_000, 80, 0.01)
    selector = make_pipeline(make_selector(3, max_candidates=8), LogisticRegression()).fit(X, y)[0]
    assert "x0" in selector.selected_
    assert len(selector.candidates_) == 8
    assert selector.rows_["training"] == {"rows": 180, "positives": 48}


def test_interrupted_search_resumes_with_same_result(tmp_path, monkeypatch):
    X, y = make_numeric_table(300, 7, 0.3)
    expected, scorer, calls, path = make_selector(5).fit(X, y), search._SVM_SCORER, [], tmp_path / "search"

    def score_with_interrupt(split, batch):
        calls.append(batch)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return scorer.score_function(split, batch)

    monkeypatch.setattr(search, "_SVM_SCORER", scorer._replace(score_function=score_with_interrupt))
    with pytest.raises(KeyboardInterrupt):
        make_selector(5, checkpoint=path, n_jobs=1).fit(X, y)
    path.write_text(path.read_text() + '\n["truncated", [0.1')
    assert list_svm_scores(make_selector(5, checkpoint=path, n_jobs=1).fit(X, y)) == list_svm_scores(expected)
    assert [batch.subsets.shape[1] for batch in calls[3:]] == [4, 5]
    completed = path.read_bytes()
    make_selector(5, checkpoint=path).fit(X, y)
    assert path.read_bytes() == completed
    assert list_svm_scores(make_selector(5, checkpoint=path).fit(X**2, y)) == list_svm_scores(
        make_selector(5).fit(X**2, y)
    )


def test_checkpoint_of_first_release_is_reused(tmp_path):
    """The fixture was written by commit 0b09810. These parameters need no transcendental function."""
    fixture = Path(__file__).with_name("checkpoint-1.jsonl").read_bytes()
    (path := tmp_path / "search.jsonl").write_bytes(fixture)
    params = {"sampling": "balanced", "scaling": (-1, 1), "bandwidth": 1}
    X = np.random.default_rng(0).integers(16, size=(200, 6)).astype(float)
    y = X[:, 1] + X[:, 4] > 20
    resumed, recomputed = (make_selector(4, checkpoint=file, **params).fit(X, y) for file in (path, None))
    assert path.read_bytes() == fixture
    assert resumed.selected_ == recomputed.selected_
    for actual, expected in zip(list_svm_scores(resumed), list_svm_scores(recomputed), strict=True):
        assert actual == pytest.approx(expected, abs=1e-6)


def test_checkpoint_rejects_other_file(tmp_path):
    (path := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not a checkpoint"):
        make_selector(checkpoint=path).fit(*make_numeric_table(100))
    assert path.read_text() == "mine"


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_features_to_select": 7}, "=7` exceeds the table's 6"),
        ({"feature_maps": ["zz:0"]}, "repetitions"),
        ({"feature_maps": ["xy"]}, "'xy'"),
        ({"max_candidates": 201}, "to 200"),
        ({"sampling": "all"}, "`sampling` is 'all'"),
    ],
)
def test_fit_rejects_invalid_parameters(params, message):
    with pytest.raises(InputError, match=message):
        QuantumFeatureSelector(**params).fit(*make_numeric_table(100))


def test_command_search_is_independent_of_test_rows(qfraud, tmp_path):
    for seed, name in enumerate(["train", "first", "second"]):
        frame, y = make_mixed_frame(400, seed)
        frame.rename({"channel": "<b>channel"}).with_columns(is_fraud=pl.Series(y)).write_csv(
            tmp_path / f"{name}.csv"
        )
    options = [tmp_path / "train.csv", "--map", "zz:1", "--features", 3, "--test"]
    first, second = (
        json.loads(qfraud("select", *options, tmp_path / name, "--json").stdout)
        for name in ("first.csv", "second.csv")
    )
    assert first["search"] == second["search"]
    assert {"amount", "<b>channel"} <= set(first["selected"])
    for method in ("quantum", "xgboost", "forest"):
        assert first["picks"][method]["features"] == second["picks"][method]["features"]
        assert first["picks"][method]["roc_auc"] != second["picks"][method]["roc_auc"]
    stdout = qfraud("select", *options, tmp_path / "first.csv", "--report", tmp_path / "page.html").stdout
    assert " selected" in stdout
    assert "&lt;b&gt;channel" in (tmp_path / "page.html").read_text()
