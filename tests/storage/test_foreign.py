"""scikit-learn containers and estimators in model files."""

import zipfile
from io import BytesIO

import dimod
import numpy as np
import pytest
from scipy.stats import randint
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

import qfraud
from qfraud.errors import InputError, ModelFileError
from qfraud.solvers import Samples, Solver
from tests import tables

TOKEN = "secret-5f3a9c"


class TokenSolver(Solver):
    def __init__(self, token=TOKEN):
        self.token = token

    def sample(self, problem, seed):
        return Samples([np.full(problem.size, 1 / problem.size)])


class TokenSampler(dimod.ExactSolver):
    def __init__(self):
        super().__init__()
        self.token = TOKEN


def make_qboost():
    return qfraud.QBoostClassifier(TokenSolver(), max_learners=3)


def read_nested_members(content):
    yield content
    if zipfile.is_zipfile(BytesIO(content)):
        with zipfile.ZipFile(BytesIO(content)) as archive:
            for name in archive.namelist():
                yield from read_nested_members(archive.read(name))


CONTAINERS = {
    "none": make_qboost(),
    "pipeline": make_pipeline(SelectKBest(k=2), make_qboost()),
    "voting": VotingClassifier([("a", make_qboost()), ("b", DecisionTreeClassifier())], voting="soft"),
    "calibrated": CalibratedClassifierCV(make_qboost(), cv=2),
    "grid": GridSearchCV(
        make_qboost(), {"solver": [TokenSampler()], "weights": ["binary"]}, cv=2, scoring="average_precision"
    ),
    "random": RandomizedSearchCV(make_qboost(), {"max_learners": randint(2, 5)}, cv=2, n_iter=2),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_container_round_trip_without_token_or_training_scores(name, tmp_path):
    X, y = tables.make_numeric_table(300, 3)
    model = CONTAINERS[name].fit(X, y)
    qfraud.save(model, tmp_path / "model")
    np.testing.assert_array_equal(qfraud.load(tmp_path / "model").predict_proba(X), model.predict_proba(X))
    content = b"".join(read_nested_members((tmp_path / "model").read_bytes()))
    assert TOKEN.encode() not in content
    assert b"OutOfFoldScores" not in content


def test_unloadable_object_is_refused_at_save(tmp_path):
    model = make_pipeline(FunctionTransformer(lambda X: X), make_qboost()).fit(
        *tables.make_numeric_table(300, 3)
    )
    with pytest.raises(InputError, match="cannot hold this Pipeline"):
        qfraud.save(model, tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("field", "value"), [("left_child", 10**6), ("right_child", 0), ("feature", 3)])
def test_tree_with_invalid_index_is_refused(field, value, tmp_path):
    model = DecisionTreeClassifier(max_depth=2).fit(*tables.make_numeric_table(300, 3))
    state = model.tree_.__getstate__()
    state["nodes"] = state["nodes"].copy()
    state["nodes"][field][0] = value
    model.tree_.__setstate__(state)
    qfraud.save(model, tmp_path / "model")
    with pytest.raises(ModelFileError, match="index out of range"):
        qfraud.load(tmp_path / "model")
