"""The exact kernel, against Qiskit's Statevector and closed forms."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import efficient_su2, pauli_feature_map, zz_feature_map
from sklearn.base import clone
from sklearn.svm import SVC

import qfraud
from qfraud import QuantumKernel
from qfraud.errors import InputError
from qfraud.parallel import use_task_runner
from qfraud.qkernel import FeatureMap, Gate
from qfraud.qkernel.simulation import fidelities
from tests.qkernel.inputs import make_angles
from tests.qkernel.references import build_reference_circuit, compute_reference_kernel


def assert_matrices_equal(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("name", ["angle", "z", "zz", "iqp"])
@given(
    st.integers(2, 6), st.integers(1, 3), st.sampled_from(["linear", "circular", "full"]), st.floats(0.3, 2.5)
)
def test_named_maps_and_circuits_match_qiskit(name, qubits, reps, entanglement, alpha):
    kernel = QuantumKernel(name, reps, entanglement, alpha=alpha)
    A, B = make_angles(3, qubits, max_angle=3), make_angles(2, qubits, seed=1, max_angle=3)
    expected = compute_reference_kernel(
        build_reference_circuit(name, qubits, reps, entanglement, alpha), A, B
    )
    assert_matrices_equal(kernel(A, B), expected)
    assert_matrices_equal(compute_reference_kernel(kernel.circuit(qubits), A, B), expected)


@pytest.mark.parametrize(("rows", "qubits"), [(500, 4), (5, 12)])
def test_default_kernel_is_zz_map_with_one_simulation_per_row(rows, qubits, monkeypatch):
    row_counts, simulate = [], fidelities.simulate_states
    monkeypatch.setattr(
        fidelities, "simulate_states", lambda map, rows: row_counts.append(len(rows)) or simulate(map, rows)
    )
    X = make_angles(rows, qubits, max_angle=0.2)
    gram = QuantumKernel()(X)
    assert sum(row_counts) == rows
    assert_matrices_equal(gram, compute_reference_kernel(zz_feature_map(qubits), X))
    np.testing.assert_array_equal(gram, gram.T)
    np.testing.assert_array_equal(gram.diagonal(), 1)


@pytest.mark.parametrize(("name", "scale", "qubits"), [("angle", 0.5, 5), ("z", 1, 1), ("z", 1, 20)])
def test_kernel_matches_closed_form(name, scale, qubits):
    X = make_angles(3, qubits)
    expected = (np.cos(0.3 * scale * (X[:, None] - X)) ** 2).prod(axis=2)
    assert_matrices_equal(QuantumKernel(name, reps=1, bandwidth=0.3)(X), expected)


def test_explicit_entanglement_pairs():
    X, pairs = make_angles(4, 3), {1: [(0,), (1,), (2,)], 2: [(2, 0)]}
    expected = compute_reference_kernel(zz_feature_map(3, entanglement=pairs), X)
    assert_matrices_equal(QuantumKernel(entanglement=[(2, 0)])(X), expected)


def build_circuit_with_unordered_parameters():
    """Its parameters sort as x1, x10, x2, which is not the order of use."""
    circuit, (a, b, c) = QuantumCircuit(2), map(Parameter, ["x2", "x10", "x1"])
    circuit.rx(a.sin() - b**2, 0)
    circuit.cry(-a * c / 3, 0, 1)
    circuit.barrier()
    circuit.rxx(b.exp() + 1e-7, 1, 0)
    circuit.t(1)
    circuit.u(c.arctan(), -b, 0.3, 1)
    return circuit


@pytest.mark.parametrize(
    "circuit",
    [
        build_circuit_with_unordered_parameters(),
        efficient_su2(3, reps=1),
        pauli_feature_map(3, paulis=["y", "xz"]),
    ],
)
def test_custom_circuit_matches_qiskit_after_clone_and_load(circuit, tmp_path):
    X, kernel = make_angles(5, circuit.num_parameters), QuantumKernel(circuit)
    qfraud.save(kernel, tmp_path / "kernel")
    expected = compute_reference_kernel(circuit, X)
    for candidate in (kernel, clone(kernel), qfraud.load(tmp_path / "kernel")):
        assert_matrices_equal(candidate(X), expected)
    assert_matrices_equal(compute_reference_kernel(kernel.circuit(circuit.num_parameters), X), expected)


class GateListMap(FeatureMap):
    def __init__(self, instructions, reps):
        self.instructions, self.reps = instructions, reps

    def gates(self, x):
        return [
            Gate(name, tuple(on[:width]), x[on[2]] if name in ("ry", "phase") else None)
            for (name, width), on in [(("ry", 1), (0, 1, 2))] * (len(self.instructions) % 2)
            + self.instructions
        ] + [Gate("phase", (qubit,), value) for qubit, value in enumerate(x)]


GATE_KINDS = st.sampled_from([("h", 1), ("ry", 1), ("phase", 1), ("phase", 2), ("cx", 2)])


@given(st.lists(st.tuples(GATE_KINDS, st.permutations(range(3))), min_size=3, max_size=10), st.integers(1, 3))
def test_arbitrary_gate_list_matches_qiskit(instructions, reps):
    X, kernel = make_angles(4, 3, max_angle=3), QuantumKernel(GateListMap(instructions, reps))
    assert_matrices_equal(kernel(X), compute_reference_kernel(kernel.circuit(3), X))


@pytest.mark.parametrize("test_row_count", [1, 7, 20, 45])
def test_tiled_matrix_matches_qiskit(test_row_count, monkeypatch):
    train, test, kernel = make_angles(20, 3), make_angles(test_row_count, 3, seed=1), QuantumKernel()
    for name, value in {
        "_TILE_SIZE": 3,
        "_PANEL_ROW_COUNT": 7,
        "_TASK_ROW_COUNT": 9,
        "_MIN_THREAD_WORK": 0,
    }.items():
        monkeypatch.setattr(fidelities, name, value)
    assert_matrices_equal(kernel(test, train), compute_reference_kernel(zz_feature_map(3), test, train))
    assert_matrices_equal(kernel(test), compute_reference_kernel(zz_feature_map(3), test))


def test_cluster_receives_only_large_matrices():
    submitted = []

    def run_tasks(function, shared, items):
        submitted.extend(items)
        return (function(shared, item) for item in items)

    X, kernel = make_angles(1500, 10, max_angle=0.1), QuantumKernel("z")
    with use_task_runner(run_tasks):
        small = kernel(X[::30])
        assert not submitted
        large = kernel(X)
    assert len(submitted) == 10
    assert_matrices_equal(large[::30, ::30], small)


@pytest.mark.parametrize("qubits", [4, 8])  # as an observable, and by blocks of the matrix
def test_weighted_sums_use_bounded_memory(qubits):
    kernel, rows, centers = (
        QuantumKernel(),
        make_angles(50_000, qubits),
        make_angles(400 if qubits == 4 else 160, qubits),
    )
    coefficients = make_angles(len(centers), 1, seed=2)[:, 0]
    expected = kernel(rows[::1000], centers) @ coefficients
    tracemalloc.start()
    sums = kernel.compute_weighted_sums(rows, centers, coefficients)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert_matrices_equal(sums[::1000], expected)
    assert peak < 60 * 2**20  # the rows' states alone would take 200 MiB, or the matrix 150


@pytest.mark.parametrize(
    ("params", "shape", "message"),
    [
        ({}, (3, 21), "21 qubits.*at most 20"),
        ({}, (3, 5000), "5000 qubits.*at most 20"),
        ({}, (30_000, 2), "30,000 by 30,000.*QSVMClassifier"),
        ({"backend": "shots"}, (9_000, 2), "at most 8,000 rows"),
        ({"backend": "noisy:kingston"}, (3, 13), "13 qubits.*at most 12"),
        ({"backend": "noisy:kingston"}, (3, 1000), "1000 qubits.*at most 12"),
    ],
)
def test_oversized_input_is_rejected_before_allocation(params, shape, message):
    X = make_angles(*shape)
    with pytest.raises(InputError):  # excludes imports from the measurement
        QuantumKernel(**params)(X)
    tracemalloc.start()
    with pytest.raises(InputError, match=message):
        QuantumKernel(**params)(X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 * 2**20


def build_measured_circuit():
    circuit = zz_feature_map(2)
    circuit.measure_all()
    return circuit


@pytest.mark.parametrize(
    ("params", "rows", "message"),
    [
        ({"feature_map": "zzz"}, [[0, 1]], "'zzz'.*'angle'"),
        ({"reps": 0}, [[0, 1]], "`reps` is 0"),
        ({"entanglement": "ring"}, [[0, 1]], "'ring'.*'circular'"),
        ({"entanglement": [(0, 2)]}, [[0, 1]], r"\(0, 2\).*0 to 1"),
        ({"entanglement": [(1, 1)]}, [[0, 1]], "two different qubits"),
        ({"backend": "aer"}, [[0, 1]], "'aer'.*noisy:DEVICE"),
        ({"backend": "noisy:atlantis"}, [[0, 1]], "'atlantis'.*kingston"),
        ({"mitigation": True}, [[0, 1]], "no readout error"),
        ({"feature_map": zz_feature_map(3)}, [[0, 1]], "3 parameters.*2 columns"),
        ({"feature_map": zz_feature_map(2), "reps": 3}, [[0, 1]], "named feature maps"),
        ({"feature_map": build_measured_circuit()}, [[0, 1]], "unitary.*measure"),
        ({"feature_map": pauli_feature_map(2, data_map_func=lambda x: x[0].log())}, [[-1, 1]], "not finite"),
        ({}, [[0, 1], [1, np.nan]], "Row 1, column 1 is nan"),
        ({"feature_map": GateListMap([(("cx", 2), (0, 30, 1))] * 2, 1)}, [[0, 1]], "invalid gate 'cx'"),
        ({"feature_map": GateListMap([(("h", 1), (-1, 0, 1))] * 2, 1)}, [[0, 1]], "invalid gate 'h'"),
        ({}, [["a", "b"]], "real numbers"),
        ({}, np.empty((0, 2)), r"\(0, 2\)"),
    ],
)
def test_kernel_rejects_invalid_input(params, rows, message):
    with pytest.raises(InputError, match=message):
        QuantumKernel(**params)(rows)


def test_kernel_works_in_svc_and_qsvc():
    from qiskit_machine_learning.algorithms import QSVC
    from qiskit_machine_learning.kernels import FidelityStatevectorKernel

    train, test = make_angles(40, 3, max_angle=0.5), make_angles(40, 3, seed=1, max_angle=0.5)
    y, kernel = train[:, 0] * train[:, 1] > 0, QuantumKernel("zz", 1, "linear")
    qiskit_kernel = FidelityStatevectorKernel(feature_map=zz_feature_map(3, 1, "linear"), enforce_psd=False)
    expected = QSVC(quantum_kernel=qiskit_kernel, tol=1e-8).fit(train, y).decision_function(test)
    for model in (SVC(kernel=kernel, tol=1e-8), QSVC(quantum_kernel=kernel, tol=1e-8)):
        np.testing.assert_allclose(clone(model).fit(train, y).decision_function(test), expected, atol=1e-5)


def test_simulation_without_qiskit():
    script = (
        "import sys; sys.modules['qiskit'] = None\n"
        "from qfraud import QuantumKernel\n"
        "print(QuantumKernel(backend='shots')([[1, 2], [1, 2]]).sum())\n"
        "QuantumKernel().circuit(2)"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.stdout == "4.0\n"
    assert 'pip install ".[qiskit]"' in process.stderr
