"""Kernel training by kernel-target alignment."""

import numpy as np
import pytest

from qfraud import QSVMClassifier, QuantumKernel
from qfraud.core.samples import EncodedSamples
from qfraud.errors import InputError
from qfraud.qkernel import RBFKernel, target_alignment
from qfraud.qkernel.svm.tuning import maximize_alignment
from tests.qkernel.inputs import make_angles
from tests.qkernel.references import compute_reference_kernel


@pytest.mark.parametrize(
    ("kernel", "coupling_count"), [(QuantumKernel("zz", 2, "linear"), 3), (RBFKernel(), 0)]
)
def test_alignment_scales_up_informative_input_and_generalizes(kernel, coupling_count):
    X, X_test = make_angles(200, 4), make_angles(200, 4, seed=1)
    settings = maximize_alignment(kernel, EncodedSamples(X, X[:, 1] > 0, np.ones(200)), 0.1)
    assert settings.feature_scales.argmax() == 1
    assert len(settings.couplings or []) == coupling_count
    untrained = target_alignment(kernel.set_params(bandwidth=0.1)(X_test), X_test[:, 1] > 0)
    gram = settings.configure_kernel(kernel)(settings.scale_inputs(X_test))
    assert target_alignment(gram, X_test[:, 1] > 0) > untrained + 0.1


def test_trained_kernel_lowers_test_error_and_matches_qiskit():
    X, X_test = make_angles(200, 5), make_angles(1000, 5, seed=1)
    trained, fixed = (
        QSVMClassifier(reduction=list(range(5)), train_kernel=train_kernel).fit(X, np.abs(X[:, 0]) > 0.6)
        for train_kernel in (True, False)
    )
    y_test = np.abs(X_test[:, 0]) > 0.6
    assert trained.score(X_test, y_test) > fixed.score(X_test, y_test) + 0.02
    assert fixed.kernel_.couplings is None
    kernel, inputs = trained.kernel_, trained.support_vectors_[:4]
    assert np.ptp(kernel.couplings) > 0.1
    expected = compute_reference_kernel(kernel.circuit(5), inputs * kernel.bandwidth)
    np.testing.assert_allclose(kernel(inputs), expected, atol=1e-10)


def test_couplings_scale_two_qubit_phases():
    X = make_angles(5, 3)
    expected = QuantumKernel("zz", entanglement=[(1, 2)])(X)
    np.testing.assert_allclose(QuantumKernel("zz", entanglement="linear", couplings=[0, 1])(X), expected)
    with pytest.raises(InputError, match=r"`couplings` has 2 values.*3 two-qubit"):
        QuantumKernel("zz", couplings=[0, 1])(X)
