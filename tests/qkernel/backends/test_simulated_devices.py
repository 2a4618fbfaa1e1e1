"""Shots, the repair of a training matrix, and fake devices against qiskit-aer's own simulation."""

import numpy as np
import pytest
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_aer.noise.device import basic_device_gate_errors, basic_device_readout_errors
from sklearn.svm import SVC

from qfraud import QuantumKernel
from qfraud.qkernel.backends import noisy
from tests.qkernel.inputs import make_angles


@pytest.mark.parametrize("backend", ["statevector", "shots"])
def test_equal_rows_have_entry_one(backend):
    train, kernel = make_angles(30, 4), QuantumKernel(backend=backend, shots=100)
    train[7] = train[3]
    assert kernel(train)[3, 7] == pytest.approx(1, abs=1e-12)
    assert kernel(train[[5, 9]], train)[[0, 1], [5, 9]] == pytest.approx(1, abs=1e-12)


def test_shots_are_seeded_binomial_and_independent_of_the_batch():
    A, B = make_angles(150, 3), make_angles(100, 3, seed=1)
    exact, actual = QuantumKernel()(A, B), QuantumKernel(backend="shots", shots=500)(A, B)
    error = (actual - exact) / np.sqrt(exact * (1 - exact) / 500)
    assert abs(error.mean()) < 0.03
    assert error.std() == pytest.approx(1, abs=0.04)
    assert abs((error[1:] * error[:-1]).mean()) < 0.03
    np.testing.assert_array_equal(QuantumKernel(backend="shots", shots=500)(A[40:42], B), actual[40:42])
    assert (QuantumKernel(backend="shots", shots=500, random_state=1)(A, B) != actual).mean() > 0.8


def test_training_matrix_from_100_shots_is_repaired_and_fits():
    X, kernel = make_angles(120, 3, max_angle=0.3), QuantumKernel(backend="shots", shots=100)
    raw, gram, exact = (
        QuantumKernel(backend="shots", shots=100, repair=False)(X),
        kernel(X),
        QuantumKernel()(X),
    )
    assert np.isrealobj(gram)
    np.testing.assert_array_equal(gram, gram.T)
    np.testing.assert_array_equal(gram.diagonal(), 1)
    assert np.linalg.eigvalsh(raw)[0] < -0.1
    assert np.linalg.eigvalsh(gram)[0] > -1e-10
    assert np.linalg.norm(gram - exact) < np.linalg.norm(raw - exact)
    assert kernel.repair_ == pytest.approx(np.linalg.norm(gram - raw) / np.linalg.norm(raw))
    test = make_angles(200, 3, seed=1, max_angle=0.3)
    sampled, ideal = (SVC(kernel=k).fit(X, X[:, 0] > 0).predict(test) for k in (kernel, QuantumKernel()))
    assert (sampled == ideal).mean() > 0.9


@pytest.mark.parametrize("test_row_count", [10, 30, 50])
def test_cross_matrix_is_not_symmetrized_or_repaired(test_row_count):
    train, test = make_angles(30, 3), make_angles(test_row_count, 3, seed=1)
    actual = QuantumKernel(backend="shots", shots=4000)(test, train)
    np.testing.assert_allclose(actual, QuantumKernel()(test, train), atol=0.04)
    np.testing.assert_allclose(actual * 4000, (actual * 4000).round(), atol=1e-9)


def simulate_with_aer(entry, left, right):
    """Return each pair's all-zeros probability from Aer's density matrix of the full circuit."""
    noise = NoiseModel(basis_gates=list(entry.target.operation_names))
    for name, qubits, error in basic_device_gate_errors(target=entry.target):
        noise.add_quantum_error(error, name, qubits)
    readout = {
        qubit: error.probabilities for (qubit,), error in basic_device_readout_errors(target=entry.target)
    }
    reads_zero = np.ones(1)
    for qubit in range(len(entry.chain)):
        reads_zero = np.kron(readout[qubit][:, 0], reads_zero)
    unmeasured = entry.circuit.remove_final_measurements(inplace=False)
    unmeasured.save_probabilities()
    circuits = [unmeasured.assign_parameters(values) for values in entry.get_parameter_values(left, right)]
    result = (
        AerSimulator(method="density_matrix", noise_model=noise, max_parallel_threads=1)
        .run(circuits)
        .result()
    )
    return [result.data(index)["probabilities"] @ reads_zero for index in range(len(circuits))]


@pytest.mark.parametrize(
    ("device", "name", "entanglement", "qubits"),
    [
        ("kingston", "zz", "linear", 4),
        ("kingston", "iqp", "full", 4),
        ("kingston", "z", None, 1),
        ("cairo", "zz", "full", 3),
        ("cairo", "angle", "circular", 5),
    ],
)
def test_noisy_entries_match_aer(device, name, entanglement, qubits, monkeypatch):
    monkeypatch.setattr(noisy, "sample_frequencies", lambda probabilities, *_: probabilities)
    monkeypatch.setattr(noisy, "_PANEL_VALUE_COUNT", 2 * 4**qubits)
    kernel = QuantumKernel(
        name, 2, entanglement, backend=f"noisy:{device}", diagonal="measured", repair=False
    )
    X = np.unique(make_angles(5, qubits, max_angle=0.3), axis=0)
    entry = noisy.NoisyDevice(device).compile_circuit(kernel.get_feature_map(), qubits).entry
    i, j = np.triu_indices(5)
    gram = kernel(X)
    np.testing.assert_allclose(gram[i, j], simulate_with_aer(entry, X[i], X[j]), atol=1e-9)
    np.testing.assert_allclose(kernel(X[:1], X), gram[:1], atol=1e-12)
    assert gram.diagonal().max() < 0.999


@pytest.mark.parametrize("device", ["kingston", "cairo"])
def test_mitigation_removes_readout_error(device):
    A, B = make_angles(20, 4, max_angle=0.5), make_angles(20, 4, seed=1, max_angle=0.5)

    def compute_error(mitigation):
        kernel = QuantumKernel("z", backend=f"noisy:{device}", shots=100_000, mitigation=mitigation)
        return np.abs(kernel(A, B) - QuantumKernel("z")(A, B)).mean()

    assert compute_error(True) < compute_error(False) / 2


@pytest.mark.parametrize("is_trained_on_device", [True, False])
def test_rescale_restores_contrast(is_trained_on_device):
    train, test = make_angles(30, 4, max_angle=0.15), make_angles(20, 4, seed=1, max_angle=0.15)
    kernel, exact = QuantumKernel(backend="noisy:cairo", shots=20_000), QuantumKernel()(test, train)
    assert np.abs(kernel(test, train) - exact).mean() > 0.15
    kernel.set_params(rescale=True)
    if is_trained_on_device:
        assert np.abs(kernel(train) - QuantumKernel()(train)).mean() < 0.03
    assert np.abs(kernel(test, train) - exact).mean() < 0.03
    assert 0.2 < kernel.contrast_.slope < 0.6
    np.testing.assert_array_equal(kernel.set_params(backend="statevector")(test, train), exact)
