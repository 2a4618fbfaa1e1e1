"""The controls and the Gram matrix statistics, against their definitions."""

import numpy as np
import pytest
from qiskit.circuit.library import zz_feature_map
from qiskit.quantum_info import Statevector, partial_trace
from scipy.linalg import sqrtm
from sklearn.metrics.pairwise import rbf_kernel

from qfraud import QSVMClassifier, QuantumKernel
from qfraud.qkernel import (
    ProjectedKernel,
    RBFKernel,
    concentration,
    geometric_difference,
    review_qsvm,
    target_alignment,
)
from tests.qkernel.inputs import make_angles
from tests.tables import make_numeric_table


def test_projected_kernel_compares_reduced_states():
    X = make_angles(5, 3)
    states = [Statevector(zz_feature_map(3).assign_parameters(row)) for row in X]
    reduced = np.array(
        [[partial_trace(s, others).data for others in ([1, 2], [0, 2], [0, 1])] for s in states]
    )
    distances = (np.abs(reduced[:, None] - reduced) ** 2).sum(axis=(2, 3, 4))
    np.testing.assert_allclose(ProjectedKernel(gamma=0.7)(X), np.exp(-0.7 * distances), atol=1e-10)


def test_rbf_kernel_matches_scikit_learn():
    A, B = make_angles(9, 3), make_angles(4, 3, seed=1)
    np.testing.assert_allclose(RBFKernel(0.5)(A, B), rbf_kernel(A, B, gamma=0.25), atol=1e-12)


def test_alignment_is_cosine_of_centered_matrices():
    X, centering = make_angles(30, 2), np.eye(30) - 1 / 30
    y, gram = np.where(X[:, 0] > 0.4, 1, -1), QuantumKernel()(X)
    a, b = centering @ gram @ centering, centering @ np.outer(y, y) @ centering
    assert target_alignment(gram, y) == pytest.approx((a * b).sum() / np.linalg.norm(a) / np.linalg.norm(b))


def test_large_angles_concentrate_at_inverse_dimension():
    mean, std = concentration(QuantumKernel()(make_angles(100, 8, max_angle=3)))
    assert mean == pytest.approx(2**-8, rel=0.3)
    assert std < 0.01


def test_geometric_difference_matches_definition():
    X = make_angles(12, 4)
    classical, quantum = RBFKernel()(X), QuantumKernel()(X)
    inverse = np.linalg.inv(classical + 0.01 * np.eye(12))
    half = sqrtm(quantum) @ sqrtm(classical) @ inverse
    assert geometric_difference(classical, quantum) == pytest.approx(np.linalg.norm(half, 2))
    assert geometric_difference(quantum, quantum, ridge=1e-9) == pytest.approx(1)


def test_controls_match_separately_fitted_models():
    def fit_controls(**params):
        model = QSVMClassifier(qubits=3, **params).fit(*make_numeric_table(400))
        X, y = make_numeric_table(400, seed=1)
        return review_qsvm(model, X, y == 1)["controls"]

    actual = fit_controls()
    assert actual["rbf"] == pytest.approx(fit_controls(kernel="rbf")["model"])
    assert actual["unentangled"] == pytest.approx(fit_controls(feature_map="z")["model"])
    assert actual["model"] != pytest.approx(actual["unentangled"])
