"""`QBoostClassifier` with pair tables."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from qfraud import QBoostClassifier
from qfraud.core.calibration import fit_logistic
from qfraud.errors import InputError
from qfraud.solvers import Solver
from qfraud.solvers.base import Samples
from tests.tables import make_mixed_frame, make_numeric_table


class FixedWeightsSolver(Solver):
    call_count = 0

    def sample(self, problem, seed):
        FixedWeightsSolver.call_count += 1
        return Samples([[0.75, 0.25] + [0] * (problem.size - 2)])


@pytest.mark.parametrize("learner", ["table", "logistic"])
def test_fit_uses_weights_of_single_solve(learner):
    FixedWeightsSolver.call_count = 0
    X, y = make_numeric_table()
    model = QBoostClassifier(FixedWeightsSolver(), learner=learner).fit(X, y)
    assert FixedWeightsSolver.call_count == 1
    np.testing.assert_array_equal(model.weights_[:3], [0.75, 0.25, 0])
    assert not model.contributions(X)[:, 2:].any()
    np.testing.assert_array_equal(model.fraud_margin(X), model.margin_with(X, model.solution_.weights))


@pytest.mark.parametrize("learner", ["table", "bayes"])
def test_contributions_sum_to_margin(learner):
    frame, y = make_mixed_frame()
    model = QBoostClassifier(learner=learner).fit(frame, y)
    total = model.contributions(frame).sum(axis=1) + model.intercept_
    np.testing.assert_allclose(total, model.fraud_margin(frame), atol=1e-4)


def test_fit_is_independent_of_n_jobs():
    X, y = make_numeric_table(30_000, 8, 0.01)
    serial, parallel = (QBoostClassifier(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    np.testing.assert_array_equal(serial.weights_, parallel.weights_)
    np.testing.assert_array_equal(serial.predict_proba(X), parallel.predict_proba(X))


@pytest.mark.parametrize(
    ("row_count", "column_count", "rate", "min_auc"),
    [(2000, 1, 0.1, 0.8), (2000, 1000, 0.1, 0.93), (60_000, 5, 0.001, 0.98), (2000, 5, 0.5, 0.95)],
)
def test_fit_across_shapes_and_fraud_rates(row_count, column_count, rate, min_auc):
    X, y = make_numeric_table(2 * row_count, column_count, rate)
    model = QBoostClassifier().fit(X[:row_count], y[:row_count])
    scores = model.predict_proba(X[row_count:])[:, 1]
    assert roc_auc_score(y[row_count:], scores) > min_auc
    assert scores.mean() == pytest.approx(y[:row_count].mean(), rel=0.3)
    assert len(model.weights_) <= 100 and model.solution_.feasible


def test_fit_learns_pure_interaction():
    X = np.random.default_rng(0).normal(size=(8000, 12))
    y = (X[:, 3] * X[:, 8] > 0.5).astype(int)
    model = QBoostClassifier().fit(X[:4000], y[:4000])
    assert average_precision_score(y[4000:], model.decision_function(X[4000:])) > 0.97
    (table,) = model.pair_tables(1)
    assert (table.row_name, table.column_name) == ("x3", "x8")
    assert table.values[0, 0] > 0 > table.values[0, -1]


def test_fit_learns_from_missingness():
    X, y = make_numeric_table(3000)
    X[:, :2] = 0
    X[y == 1, 4] = np.nan
    assert QBoostClassifier().fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) == 1


def test_sample_weight_restores_fraud_rate():
    X, y = make_numeric_table(40_000, 4, 0.02)
    is_sampled = (y == 1) | (np.arange(len(y)) % 10 == 0)
    model = QBoostClassifier().fit(X[is_sampled], y[is_sampled], sample_weight=np.where(y[is_sampled], 1, 10))
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.02, rel=0.15)


def test_out_of_fold_auc_with_random_labels():
    generator = np.random.default_rng(0)
    frame, _ = make_mixed_frame(4000)
    y = generator.random(4000) < 0.2
    out_of_fold = QBoostClassifier().fit(frame, y).out_of_fold_scores_
    assert roc_auc_score(y[out_of_fold.rows], out_of_fold.margin) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"learner": "forest"}, "learner.*'table'"),
        ({"max_learners": 0}, "max_learners.*0"),
        ({"orders": (3,)}, r"`orders`.*\(3,\)"),
        ({"solver": "magic"}, "'magic'"),
        ({"penalty": -1}, "penalty.*-1"),
        ({"weights": "binary", "max_nonzero": 3}, "increase `penalty`"),
    ],
)
def test_invalid_parameter_error_names_parameter(params, message):
    with pytest.raises(InputError, match=message):
        QBoostClassifier(**params).fit(*make_numeric_table(50))


@pytest.mark.parametrize(
    "params", [{"max_nonzero": 3}, {"weights": "binary", "penalty": 30}], ids=["capped", "binary"]
)
def test_sparse_weights_are_calibrated(params):
    X, y = make_numeric_table(8000, 12)
    model = QBoostClassifier("anneal", **params).fit(X[:4000], y[:4000])
    assert np.count_nonzero(model.weights_) < model.problem_.size / 2
    (slope,), _ = fit_logistic(model.fraud_margin(X[4000:])[:, None], y[4000:] == 1, np.ones(4000), 1.0, 0.0)
    assert slope == pytest.approx(1, abs=0.25)
    assert model.predict_proba(X[4000:])[:, 1].mean() == pytest.approx(y.mean(), rel=0.15)


@pytest.mark.parametrize("learner", ["table", "logistic"])
def test_feature_importances_rank_informative_columns_first(learner):
    importances = QBoostClassifier(learner=learner).fit(*make_numeric_table(3000, 6)).feature_importances_
    assert importances.sum() == pytest.approx(1) and importances.argmax() == 0
    assert learner != "table" or importances[2:].sum() < 0.15


def test_unused_features_do_not_affect_margin():
    X, y = make_numeric_table(1500, 100)
    model = QBoostClassifier(max_learners=5).fit(X, y)
    masked = np.full_like(X, np.nan)
    masked[:, model.used_feature_indices_] = X[:, model.used_feature_indices_]
    assert len(model.used_feature_indices_) < 100
    np.testing.assert_array_equal(model.fraud_margin(masked), model.fraud_margin(X))
