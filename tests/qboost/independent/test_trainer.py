"""The published method, against an implementation from scikit-learn estimators."""

from itertools import combinations

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import scale

from qfraud import QBoostClassifier
from tests.tables import make_numeric_table


@pytest.mark.parametrize("votes", ["hard", "soft"])
@pytest.mark.parametrize(
    ("learner", "reference"), [("logistic", LogisticRegression(tol=1e-10)), ("bayes", GaussianNB())]
)
def test_problem_matches_sklearn_reference(learner, reference, votes):
    X, y = make_numeric_table(400, 4, 0.4)
    model = QBoostClassifier(learner=learner, votes=votes, orders=(1, 2, 3), undersample=None, penalty=3.0)
    problem, columns = model.fit(X, y).problem_, []
    for subset in (subset for order in (1, 2, 3) for subset in combinations(range(4), order)):
        subset_columns = scale(X)[:, subset]
        probability = reference.fit(subset_columns, y).predict_proba(subset_columns)[:, 1]
        columns.append(2 * (probability if votes == "soft" else probability > 0.5) - 1)
    H, target = np.column_stack(columns), 2 * y - 1
    np.testing.assert_allclose(problem.J, H.T @ H + 3 * np.eye(14), atol=0.01)
    np.testing.assert_allclose(problem.C, -2 * H.T @ target, atol=0.01)
    assert problem.offset == 400


@pytest.mark.parametrize("learner", ["logistic", "tree", "bayes", "gp", "knn", LinearDiscriminantAnalysis()])
def test_fit_with_each_learner(learner):
    X, y = make_numeric_table(1600, 3)
    model = QBoostClassifier(learner=learner).fit(X[:800], y[:800])
    assert roc_auc_score(y[800:], model.decision_function(X[800:])) > 0.85


def test_solver_downweights_noise_learners():
    model = QBoostClassifier(learner="logistic", votes="soft", orders=(2,)).fit(
        *make_numeric_table(3000, 8, 0.3)
    )
    is_noise = np.array(["x0" not in name and "x1" not in name for name in model.learner_names_])
    assert is_noise.mean() > 0.5 and model.weights_[is_noise].sum() < 0.02
    assert model.solution_.objective < 0.8 * model.problem_.objective(np.full(28, 1 / 28))


def test_noise_tables_have_low_importance():
    model = QBoostClassifier().fit(*make_numeric_table(6000, 8, 0.3))
    is_noise = np.array(["x0" not in name and "x1" not in name for name in model.learner_names_])
    assert model.learner_importances_[is_noise].sum() < 0.1


def test_undersample_sets_row_count():
    X, y = make_numeric_table(2000, 3, 0.05)
    assert QBoostClassifier(learner="bayes", undersample=2).fit(X, y).problem_.offset == 3 * y.sum()


def test_nonzero_count_decreases_with_penalty():
    X, y = make_numeric_table(1000, 4, 0.3)
    models = [QBoostClassifier(learner="tree", weights="binary", penalty=penalty) for penalty in (0, 20, 50)]
    nonzero_counts = [model.fit(X, y).weights_.sum() for model in models]
    assert (
        nonzero_counts[0] >= nonzero_counts[1] >= nonzero_counts[2] > 0
        and nonzero_counts[0] > nonzero_counts[2]
    )
    with pytest.raises(Exception, match="no learner"):
        QBoostClassifier(learner="tree", weights="binary", penalty=1e9).fit(X, y)
