"""Reference feature maps from Qiskit's circuit library, and their kernel from its `Statevector`."""

from itertools import combinations, pairwise

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import z_feature_map, zz_feature_map
from qiskit.quantum_info import Statevector


def build_reference_circuit(name, qubit_count, reps, entanglement, alpha):
    if name == "z":
        return z_feature_map(qubit_count, reps, alpha=alpha)
    if name == "zz":
        return zz_feature_map(qubit_count, reps, entanglement, alpha=alpha)
    chain = list(pairwise(range(qubit_count)))
    ring = [*chain, (qubit_count - 1, 0)] if qubit_count > 2 else chain
    pairs = {"linear": chain, "circular": ring, "full": list(combinations(range(qubit_count), 2))}[
        entanglement
    ]
    circuit, x = QuantumCircuit(qubit_count), ParameterVector("x", qubit_count)
    for _ in range(reps):
        for qubit in range(qubit_count):
            if name == "angle":
                circuit.ry(alpha * x[qubit], qubit)
            else:
                circuit.h(qubit)
                circuit.rz(alpha * x[qubit], qubit)
        for i, j in pairs:
            circuit.cx(i, j) if name == "angle" else circuit.rzz(alpha * x[i] * x[j], i, j)
    return circuit


def compute_reference_kernel(circuit, left, right=None):
    def simulate_states(rows):
        return np.array([Statevector(circuit.assign_parameters(row)).data for row in rows])

    left_states = simulate_states(left)
    return np.abs(left_states.conj() @ (left_states if right is None else simulate_states(right)).T) ** 2
