"""The contract of every classifier: scikit-learn's checks, and faults reported against peer libraries."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.estimator_checks import parametrize_with_checks

import qfraud
from qfraud import Baseline, DisagreementEnsemble, QBoostClassifier, QSVMClassifier, RuleClassifier
from qfraud.errors import InputError
from qfraud.solvers import as_solver
from tests.tables import make_mixed_frame, make_numeric_table

MODELS = {
    "qboost": QBoostClassifier(),
    "qboost-logistic": QBoostClassifier(learner="logistic"),
    "qsvm": QSVMClassifier(),
    "ensemble": DisagreementEnsemble(),
    "xgboost": Baseline(),
    "svm": Baseline("svm-rbf"),
    "rules": RuleClassifier(),
}
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": "rows are sampled and assigned to folds, "
    "so a row of weight 2 is not drawn as two rows would be",
}


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param])


@pytest.fixture(scope="module")
def fitted_models():
    return {name: clone(model).fit(*make_mixed_frame()) for name, model in MODELS.items()}


@pytest.fixture(params=MODELS)
def fitted(request, fitted_models):
    return fitted_models[request.param]


@parametrize_with_checks(
    [model for name, model in MODELS.items() if name != "svm"] + [Baseline("logistic")],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_load_in_new_process(fitted_models, tmp_path):
    frame = make_mixed_frame(seed=1)[0]
    frame.write_parquet(tmp_path / "rows.parquet")
    for name, model in fitted_models.items():
        qfraud.save(model, tmp_path / name)
    script = (
        "import sys, numpy, polars, qfraud\n"
        "for name in sys.argv[1:]:\n"
        "    numpy.save(name, qfraud.load(name).predict_proba(polars.read_parquet('rows.parquet')))"
    )
    subprocess.run([sys.executable, "-c", script, *fitted_models], cwd=tmp_path, check=True)
    for name, model in fitted_models.items():
        np.testing.assert_array_equal(np.load(tmp_path / f"{name}.npy"), model.predict_proba(frame))


def test_pickle_after_predict(fitted):
    frame = make_mixed_frame(seed=1)[0]
    scores = fitted.predict_proba(frame)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict_proba(frame), scores)


def test_parallel_search_matches_serial():
    def run_search(n_jobs):
        grid = {"max_learners": [3, 10]}
        search = GridSearchCV(QBoostClassifier(), grid, cv=2, n_jobs=n_jobs, scoring="average_precision")
        return search.fit(*make_numeric_table()).cv_results_["mean_test_score"]

    np.testing.assert_allclose(run_search(2), run_search(1), rtol=1e-12)


def test_nested_parameters_of_clone_apply_to_next_fit():
    original = DisagreementEnsemble([QBoostClassifier(as_solver("anneal"), max_learners=7), "logistic"])
    copy = clone(original).set_params(qboost__solver__samples=3).fit(*make_numeric_table())
    solution = copy.members_["qboost"].solution_
    assert (solution.solver, solution.samples.shape) == ("anneal", (3, 7))
    assert original.get_params()["qboost__solver__samples"] != 3


@pytest.mark.parametrize("fraud_first", [True, False])
def test_fit_two_distant_clusters(model, fraud_first):
    y = np.arange(80) < 20 if fraud_first else np.arange(80) >= 60
    X = np.random.default_rng(0).normal(size=(80, 3)) + 10 * y[:, None]
    scores = model.fit(X, y).predict_proba(X)[:, 1]
    np.testing.assert_array_equal(model.predict(X), y)
    assert scores[y].min() > scores[~y].max()


def test_scores_independent_of_label_values(model):
    X, y = make_numeric_table(200, 3, 0.2)
    expected = clone(model).fit(X, y)
    for legitimate, fraud in [(-1, 1), (2, 1), (False, True), ("ok", "fraud")]:
        model.set_params(pos_label=fraud).fit(X, np.where(y, fraud, legitimate))
        scores = model.predict_proba(X)[:, list(model.classes_).index(fraud)]
        np.testing.assert_allclose(scores, expected.predict_proba(X)[:, 1], atol=1e-12)
        np.testing.assert_array_equal(model.predict(X), np.where(expected.predict(X), fraud, legitimate))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0] * 6, "one class only, 0"),
        ([0, 1, 2] * 2, r"3 classes: \[0, 1, 2\]"),
        ([0, 1, 0, np.nan, 1, 0], "1 labels are missing.*row 3"),
        (["ok", "fraud", None, "ok", "ok", "fraud"], "1 labels are missing.*row 2"),
    ],
)
def test_fit_with_invalid_labels(model, labels, message):
    with pytest.raises(InputError, match=message):
        model.fit(np.eye(6), labels)
    with pytest.raises(NotFittedError):
        model.predict(np.eye(6))


@pytest.mark.parametrize("fraud_count", [1, 3])
def test_fit_with_few_frauds(model, fraud_count):
    X, y = make_numeric_table(60, 3, fraud_count / 60)
    probabilities = model.fit(X, np.where(y, "fraud", "ok")).predict_proba(X)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(model.predict(X), model.classes_[probabilities.argmax(axis=1)])
    assert probabilities[:, 0].mean() < 0.3


def test_columns_matched_by_name(fitted):
    frame = make_mixed_frame(seed=1)[0]
    scores = fitted.predict_proba(frame)
    shuffled = frame.select(reversed(frame.columns)).with_columns(extra=1)
    np.testing.assert_array_equal(fitted.predict_proba(shuffled), scores)
    np.testing.assert_array_equal(fitted.predict_proba(pd.DataFrame(shuffled.to_dict())), scores)
    with pytest.raises(InputError, match="channel"):
        fitted.predict(frame.drop("channel"))


def test_single_row_score_matches_batch(fitted):
    frame = make_mixed_frame(seed=1)[0]
    single_row_margins = [fitted.fraud_margin(frame[row : row + 1])[0] for row in range(10)]
    np.testing.assert_allclose(single_row_margins, fitted.fraud_margin(frame)[:10], rtol=1e-6)


def test_finite_scores_for_missing_infinite_and_unseen_values(fitted):
    frame = pl.DataFrame(
        {
            "amount": [None, np.inf, -np.inf, 1e300],
            "channel": [None, "post", "web", ""],
            "age": [None] * 4,
            "merchant": ["new", None, "m1", "m2"],
            "abroad": [None, True, False, None],
        }
    )
    assert np.isfinite(fitted.fraud_margin(frame)).all()


def test_scores_are_discriminative_and_calibrated(fitted):
    frame, y = make_mixed_frame(4000, seed=1)
    scores = fitted.predict_proba(frame)[:, 1]
    assert scores[y == 1].mean() > 3 * scores[y == 0].mean()
    assert scores.mean() == pytest.approx(y.mean(), rel=0.35)


def test_fit_with_high_weight_legitimate_rows(model):
    X, y = make_numeric_table(2000, 3, rate=0.55)
    model.set_params(pos_label=1).fit(X[:300], y[:300], sample_weight=np.where(y[:300], 1, 600))
    assert roc_auc_score(y[300:], model.fraud_margin(X[300:])) > 0.7


@pytest.mark.parametrize("fraud_label", [0, 1])
def test_sample_weight_does_not_choose_fraud_label(model, fraud_label):
    X, is_fraud = make_numeric_table(200, 3)
    y = np.where(is_fraud, fraud_label, 1 - fraud_label)
    weight = compute_sample_weight({fraud_label: 50, 1 - fraud_label: 1}, y)
    assert model.fit(X, y, sample_weight=weight).pos_label_ == fraud_label


@pytest.mark.parametrize(("offset", "scale"), [(2e7, 1), (1e15, 1), (0, 1e-200), (0, 1e200)])
def test_offset_or_scale_does_not_remove_feature(model, offset, scale):
    y = np.arange(200) % 5 == 0
    X = offset + scale * np.column_stack([y, np.arange(200) % 3])
    assert roc_auc_score(y, model.fit(X, y).fraud_margin(X)) == 1


@pytest.mark.parametrize("outlier", [1e12, -1e300])
def test_outlier_does_not_remove_feature(model, outlier):
    y = np.arange(200) % 5 == 0
    X = np.random.default_rng(0).normal(size=(200, 2)) + np.outer(y, [8, 0])
    X[1, 0] = outlier
    assert roc_auc_score(y[2:], model.fit(X, y).fraud_margin(X[2:])) > 0.98


def test_n_jobs_does_not_change_scores(model):
    X, y = make_numeric_table(300, 3)
    serial, parallel = (clone(model).set_params(n_jobs=n_jobs).fit(X, y).fraud_margin(X) for n_jobs in (1, 2))
    np.testing.assert_allclose(parallel, serial, atol=1e-6)
