"""Saving and loading pair tables."""

import copy

import numpy as np
import pytest

import qfraud
from qfraud.errors import ModelFileError
from qfraud.qboost.features.expressions import Column, Lookup, Projection
from tests.qboost.tables import make_transactions


@pytest.fixture(scope="module")
def model():
    return qfraud.QBoostClassifier(max_learners=30).fit(*make_transactions(3000))


def find_operand(model, expression_type):
    return next(axis.operand for axis in model.learners_.axes if isinstance(axis.operand, expression_type))


def test_round_trip_preserves_scores_and_importances(model, tmp_path):
    qfraud.save(model, tmp_path / "model.qfraud")
    loaded, frame = qfraud.load(tmp_path / "model.qfraud"), make_transactions(500, seed=1)[0]
    np.testing.assert_array_equal(loaded.fraud_margin(frame), model.fraud_margin(frame))
    np.testing.assert_array_equal(loaded.feature_importances_, model.feature_importances_)


@pytest.mark.parametrize(
    ("get_target", "name", "value"),
    [
        (lambda model: model.learners_, "pairs", np.array([[0, 10**6]] * 30)),
        (lambda model: model.learners_, "tables", np.zeros((30, 5), np.float32)),
        (lambda model: model.learners_, "axes", [Column(0)] * 100),
        (lambda model: model, "weights_", np.ones(500)),
        (lambda model: model.learners_.axes[0], "missing_bin", 200),
        (lambda model: model.learners_.axes[0], "edges", np.arange(100.0)),
        (lambda model: find_operand(model, Column), "index", 10**6),
        (lambda model: find_operand(model, Column), "index", -1),
        (lambda model: find_operand(model, Lookup), "values", np.zeros(1)),
        (lambda model: find_operand(model, Projection), "low", np.zeros(1)),
    ],
)
def test_load_rejects_inconsistent_model(model, tmp_path, get_target, name, value):
    damaged = copy.deepcopy(model)
    vars(get_target(damaged))[name] = value
    qfraud.save(damaged, tmp_path / "model.qfraud")
    with pytest.raises(ModelFileError):
        qfraud.load(tmp_path / "model.qfraud")
