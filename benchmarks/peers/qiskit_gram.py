"""qiskit-machine-learning's Gram matrix. Arguments: .npy files of rows and for the matrix, and a mode."""

import json
import sys
import time

import numpy as np
from qiskit.circuit.library import zz_feature_map
from qiskit_machine_learning.kernels import FidelityQuantumKernel, FidelityStatevectorKernel


def build_noisy_kernel(qubits):
    from qiskit.transpiler import generate_preset_pass_manager
    from qiskit_aer.primitives import SamplerV2
    from qiskit_ibm_runtime.fake_provider import FakeKingston
    from qiskit_machine_learning.state_fidelities import ComputeUncompute

    device = FakeKingston()
    sampler = SamplerV2.from_backend(device, default_shots=1024, seed=0)
    fidelity = ComputeUncompute(
        sampler, pass_manager=generate_preset_pass_manager(2, device, seed_transpiler=1)
    )
    circuit = zz_feature_map(qubits, entanglement="linear")
    return FidelityQuantumKernel(feature_map=circuit, fidelity=fidelity, enforce_psd=False)


def time_evaluation(kernel, rows):
    start = time.perf_counter()
    gram = kernel.evaluate(rows)
    return time.perf_counter() - start, gram


rows, result = np.load(sys.argv[1]), {}
if sys.argv[3] == "noisy":
    kernel = build_noisy_kernel(rows.shape[1])
    result["one_entry"] = min(time_evaluation(kernel, rows[start : start + 2])[0] for start in (0, 2))
else:
    kernel = FidelityStatevectorKernel(feature_map=zz_feature_map(rows.shape[1]), enforce_psd=False)
result["seconds"], gram = time_evaluation(kernel, rows)
np.save(sys.argv[2], gram[:200, :200])
print(json.dumps(result))
