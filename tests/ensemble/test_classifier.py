"""Tests of `DisagreementEnsemble`."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from qfraud import DisagreementEnsemble, QBoostClassifier, load, save
from qfraud.ensemble import review_ensemble
from qfraud.errors import InputError
from qfraud.solvers import Solver, as_solver
from tests.tables import make_mixed_frame, make_numeric_table, make_two_region_table


def make_single_column_model(column):
    return make_pipeline(make_column_transformer(("passthrough", [column])), LogisticRegression())


class MaxTrainingValueClassifier(ClassifierMixin, BaseEstimator):
    """Scores every row with the maximum of the first column of its training rows."""

    def fit(self, X, y):
        self.max_value_ = X[:, 0].max()
        return self

    def decision_function(self, X):
        return np.full(len(X), self.max_value_)


class PaidSolver(Solver):
    paid, job_count = True, 0

    def sample(self, problem, seed):
        PaidSolver.job_count += 1
        return as_solver("exact").sample(problem, seed)


@pytest.mark.parametrize("meta", ["gating", "logistic", "svm"])
def test_meta_classifier_with_members_accurate_in_disjoint_regions(meta):
    model = DisagreementEnsemble(
        [("east", make_single_column_model(1)), ("west", make_single_column_model(2))], meta=meta
    )
    X, y = make_two_region_table(4000, seed=1)
    summary = review_ensemble(model.fit(*make_two_region_table(4000, seed=0)), X, y)
    ap = {
        name: metrics["average_precision"]
        for name, metrics in (summary["members"] | summary["alternatives"]).items()
    }
    assert model.fallback_ is None
    assert ap["ensemble"] > max(ap["east"], ap["west"], ap["averaging"], ap["stacking"]) + 0.2
    assert ap["ensemble"] > ap["oracle"] - 0.04
    votes = model.verdicts(X)
    is_unanimous = votes[:, 0] == votes[:, 1]
    np.testing.assert_array_equal(model.predict_alerts(X)[is_unanimous], votes[is_unanimous, 0])
    stage, is_changed = (
        summary["second_stage"],
        model.predict_alerts(X)
        != (model.blend_.predict_margin(model.predict_member_margins(X)) >= model.blend_.threshold),
    )
    assert stage["changed_alerts"] == is_changed.sum() > 100
    assert stage["changed_alerts_right"] == (model.predict_alerts(X) == y)[is_changed].sum()
    assert summary["disputes"]["rows"] == (~is_unanimous).sum()
    assert summary["disputes"]["caught_alone"]["east"] == (y & votes[:, 0] & ~votes[:, 1]).sum()
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.1)


def test_second_stage_is_not_fitted_on_in_sample_scores():
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(3000, 4)), generator.random(3000) < 0.3
    model = DisagreementEnsemble([KNeighborsClassifier(1), ExtraTreesClassifier(10)]).fit(X[:2000], y[:2000])
    assert roc_auc_score(y[:2000], model.predict_member_margins(X[:2000])[:, 0]) == 1
    for margin in model.out_of_fold_.margins.T:
        assert roc_auc_score(y[model.out_of_fold_.rows], margin) == pytest.approx(0.5, abs=0.05)
    assert np.abs(model.predict_proba(X[2000:])[:, 1] - 0.3).max() < 0.2


def test_time_folds_train_on_earlier_rows_only():
    X, y = make_numeric_table(800)
    X[:, 0] = time = np.random.default_rng(0).permutation(800)
    days = np.datetime64("2024-01-01") + time
    scores = (
        DisagreementEnsemble([MaxTrainingValueClassifier(), "logistic"]).fit(X, y, time=days).out_of_fold_
    )
    assert (scores.margins[:, 0] < time[scores.rows]).all()
    np.testing.assert_array_equal(np.sort(time[scores.rows]), np.arange(200, 800))


def test_folds_do_not_split_groups():
    generator = np.random.default_rng(0)
    group = np.arange(900) // 3
    X, y = generator.normal(size=(300, 3))[group], (generator.random(300) < 0.3)[group]
    scores = DisagreementEnsemble([KNeighborsClassifier(1), "logistic"]).fit(X, y, groups=group).out_of_fold_
    assert roc_auc_score(y[scores.rows], scores.margins[:, 0]) < 0.6


def test_identical_members_fall_back_to_blend(caplog):
    with caplog.at_level("INFO", "qfraud"):
        model = DisagreementEnsemble(["logistic", "logistic"]).fit(*make_numeric_table())
    assert "disagreed on 0 frauds" in model.fallback_ and model.fallback_ in caplog.text


def test_paid_solver_runs_in_final_fit_only():
    PaidSolver.job_count = 0
    model = DisagreementEnsemble([QBoostClassifier(PaidSolver()), "logistic"])
    assert model.count_paid_jobs() == 1
    assert model.fit(*make_numeric_table()).members_["qboost"].solution_.solver == "PaidSolver"
    assert PaidSolver.job_count == 1


def test_subsampled_folds_preserve_total_weight():
    X, y = make_numeric_table(100_000, 4, 0.005)
    model = DisagreementEnsemble(["logistic", "qboost"]).fit(X, y)
    assert len(model.out_of_fold_scores_.rows) < 30_000
    assert model.out_of_fold_scores_.weight.sum() == pytest.approx(100_000, rel=0.05)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.005, rel=0.2)


def test_pipeline_member_receives_original_columns():
    frame, y = make_mixed_frame()
    frame = pd.DataFrame(frame.to_dict())
    columns = make_column_transformer((OneHotEncoder(), ["channel"]), ("passthrough", ["amount"]))
    pipeline = make_pipeline(columns, LogisticRegression(max_iter=500))
    model = DisagreementEnsemble([pipeline, LogisticRegression(max_iter=500)]).fit(frame, y)
    expected = pipeline.fit(frame, y).decision_function(frame)
    np.testing.assert_allclose(model.predict_member_margins(frame)[:, 0], expected)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (["qboost"], "two or more"),
        ("qboost", "two or more"),
        (["a", "b"], "'a'"),
        ([("folds", "qboost"), "logistic"], "name a parameter; got 'folds'"),
    ],
)
def test_fit_rejects_invalid_members(members, message):
    with pytest.raises(InputError, match=message):
        DisagreementEnsemble(members).fit(*make_numeric_table(50))


def test_get_params_lists_members_given_by_name():
    params = DisagreementEnsemble().get_params()
    assert isinstance(params["qboost"], QBoostClassifier)
    assert (params["qboost__solver"], params["xgboost__kind"]) == ("exact", "xgboost")


def test_set_params_is_independent_of_call_order():
    X, y = make_numeric_table(300)
    updates = [{"forest__kind": "forest"}, {"random_state": 5}]
    expected = DisagreementEnsemble(["forest", "logistic"], random_state=5).fit(X, y).fraud_margin(X)
    for first, second in (updates, updates[::-1]):
        model = DisagreementEnsemble(["forest", "logistic"]).set_params(**first).set_params(**second)
        np.testing.assert_array_equal(model.fit(X, y).fraud_margin(X), expected)


def test_set_params_replaces_member_before_setting_its_parameters():
    model = DisagreementEnsemble().set_params(qsvm__C=3.0, qsvm=LogisticRegression())
    assert model.get_params()["qsvm"].get_params() == LogisticRegression(C=3.0).get_params()


def test_cross_fitting_members_are_fitted_once_on_shared_folds():
    generator = np.random.default_rng(0)
    group = np.arange(600) // 3
    X, y = generator.normal(size=(200, 3))[group], (generator.random(200) < 0.3)[group]
    model = DisagreementEnsemble(["qboost", "xgboost"]).fit(X, y, groups=group)
    for margin, member in zip(model.out_of_fold_.margins.T, model.members_.values(), strict=True):
        np.testing.assert_array_equal(margin, member.out_of_fold_scores_.margin)
        assert roc_auc_score(y, margin) < 0.65


def test_threshold_from_forward_folds_with_falling_fraud_rate():
    generator = np.random.default_rng(0)
    y = generator.random(9000) < np.where(np.arange(9000) < 900, 0.77, 0.05)
    X = generator.normal(size=(9000, 3)) + 1.3 * y[:, None]
    model = DisagreementEnsemble(["qboost", "logistic"]).fit(X[:4000], y[:4000], time=np.arange(4000))
    scores = model.fraud_margin(X[4000:])
    best_f1 = max(
        f1_score(y[4000:], scores >= value) for value in np.quantile(scores, np.linspace(0.9, 0.99, 10))
    )
    assert f1_score(y[4000:], model.predict_alerts(X[4000:])) > best_f1 - 0.05


def test_gating_model_round_trips_without_training_rows(tmp_path):
    X, y = make_numeric_table(800)
    model = DisagreementEnsemble(["qboost", "logistic"]).fit(X, y)
    save(model, tmp_path / "model.qfraud")
    loaded = load(tmp_path / "model.qfraud")
    assert loaded.fallback_ is None and loaded.feature_importances_[:2].sum() > 0.6
    np.testing.assert_array_equal(loaded.fraud_margin(X), model.fraud_margin(X))
    residuals, gate = loaded.meta_classifier_.local_residuals, loaded.meta_classifier_
    points = loaded.standardizer_.transform(X)[:, gate.columns] * residuals.scales
    assert cdist(points, residuals.centroids).min() > 1e-3
