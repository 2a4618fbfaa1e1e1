"""What a saved QSVM holds of its training rows, and the rejection of inconsistent files."""

import copy

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import qfraud
from qfraud import QSVMClassifier
from qfraud.errors import InputError, ModelFileError
from tests.tables import make_numeric_table


def reload_model(model, tmp_path):
    qfraud.save(model, tmp_path / "model")
    return qfraud.load(tmp_path / "model")


@pytest.fixture(scope="module")
def model():
    return QSVMClassifier(qubits=3, train_kernel=False).fit(*make_numeric_table(60, 4, 0.3))


def test_landmarks_are_not_training_rows(model, tmp_path):
    loaded = reload_model(model, tmp_path)
    assert loaded.training_inputs_ is None
    assert cdist(loaded.support_vectors_, model.training_inputs_.matrix).min() > 1e-3


def test_full_gram_model_is_saved_as_observable(tmp_path):
    X, y = make_numeric_table(100, 4, 0.3)
    model = QSVMClassifier(qubits=3, loss="hinge", landmarks=None, bandwidth=0.2, C=1).fit(X, y)
    loaded = reload_model(reload_model(model, tmp_path), tmp_path)
    assert loaded.support_vectors_ is None
    np.testing.assert_allclose(loaded.fraud_margin(X), model.fraud_margin(X), atol=1e-10)
    with pytest.raises(InputError, match="requires support vectors"):
        loaded.set_params(backend="shots").fraud_margin(X)


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda model: model.columns_.booster.fold_tables[0].column_indices.fill(10**6),
        lambda model: vars(model.columns_.booster.fold_tables[0]).update(values=np.zeros((1, 2))),
        lambda model: model.reducer_.column_indices.fill(10**6),
        lambda model: model.kernel_.set_params(entanglement=[(0, 40)]),
        lambda model: vars(model.svm_).update(coefficients=np.zeros(2)),
    ],
)
def test_load_rejects_inconsistent_indices(model, corrupt, tmp_path):
    corrupt(corrupted := copy.deepcopy(model))
    with pytest.raises(ModelFileError):
        reload_model(corrupted, tmp_path)
