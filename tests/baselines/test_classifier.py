"""Tests of `Baseline`."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.svm import SVC

from qfraud import Baseline
from qfraud.baselines.constants import BASELINE_NAMES
from qfraud.baselines.reduced_svm import ReducedSetSVM
from tests.tables import make_mixed_frame, make_numeric_table


@pytest.mark.parametrize("kind", BASELINE_NAMES)
def test_fit_with_text_and_missing_values(kind):
    model = Baseline(kind).fit(*make_mixed_frame())
    frame, y = make_mixed_frame(seed=1)
    scores = model.predict_proba(frame)[:, 1]
    assert roc_auc_score(y, scores) > 0.8
    assert scores.mean() == pytest.approx(y.mean(), rel=0.4)


@pytest.mark.parametrize("kind", ["xgboost", "forest", "logistic", "svm-rbf"])
def test_feature_importances_rank_informative_column_first(kind):
    importances = Baseline(kind).fit(*make_numeric_table(400, 4)).feature_importances_
    assert importances.argmax() in (0, 1) and importances[0] > 2 * importances[2:].max()
    assert importances.sum() == pytest.approx(1)


def test_xgboost_is_independent_of_thread_count():
    X, y = make_numeric_table(500)
    np.testing.assert_array_equal(*(Baseline(n_jobs=count).fit(X, y).fraud_margin(X) for count in (1, 3)))


def test_xgboost_separates_values_that_are_equal_in_float32():
    y = np.arange(300) % 5 == 0
    X = np.where(np.arange(300) % 5 > 1, 0, 20180131.0 + y)[:, None]
    np.testing.assert_array_equal(Baseline().fit(X, y).predict(X), y)


def test_xgboost_out_of_fold_scores_cover_subsampled_rows():
    X, y = make_numeric_table(60_000, 3, 0.005)
    scores = Baseline().fit(X, y).out_of_fold_scores_
    np.testing.assert_array_equal(scores.rows, np.arange(len(y)))
    assert roc_auc_score(y, scores.margin) > 0.98
    assert expit(scores.margin).mean() == pytest.approx(0.005, rel=0.35)


def test_xgboost_stops_early_on_random_labels():
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(1000, 5)), generator.random(1000) < 0.2
    model = Baseline().fit(X, y)
    assert model.model_.boosters[0].num_boosted_rounds() <= 40
    assert roc_auc_score(y, model.out_of_fold_scores_.margin) == pytest.approx(0.5, abs=0.06)


def test_xgboost_does_not_recover_labels_from_target_encodings():
    generator = np.random.default_rng(0)
    frame = pl.DataFrame({"shop": generator.integers(80, size=4000).astype(str)})
    frame, y = frame.with_columns(number=pl.col("shop").cast(int)), generator.random(4000) < 0.2
    assert roc_auc_score(y, Baseline().fit(frame, y).out_of_fold_scores_.margin) < 0.54


def test_search_improves_out_of_fold_average_precision():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(600, 5))
    y = X[:, 0] + generator.normal(size=600) > 1
    default, searched = (Baseline(search=count).fit(X, y).out_of_fold_scores_.margin for count in (0, 5))
    assert average_precision_score(y, searched) > average_precision_score(y, default)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_reduced_set_svm_matches_svc_without_training_rows(kernel):
    X, y = make_numeric_table(800)
    model, reference = (
        ReducedSetSVM(kernel, X[:400], y[:400]),
        SVC(kernel=kernel, coef0=1).fit(X[:400], y[:400]),
    )
    np.testing.assert_allclose(
        model.decision_function(X[400:]), reference.decision_function(X[400:]), atol=0.3
    )
    assert not np.isin(model.support_vectors_, X).any()
