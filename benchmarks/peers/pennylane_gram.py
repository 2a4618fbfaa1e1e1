"""PennyLane's batched states and one product. Arguments: a .npy file of rows, and one for the matrix."""

import json
import sys
import time

import numpy as np
import pennylane as qml

rows = np.load(sys.argv[1])
wires = range(rows.shape[1])


@qml.qnode(qml.device("default.qubit", wires=wires), diff_method=None)
def simulate_states(rows):
    qml.IQPEmbedding(rows, wires, n_repeats=2)
    return qml.state()


simulate_states(rows[:2])
runs = []
while len(runs) < 5 and sum(run["seconds"] for run in runs) < 1:
    start = time.perf_counter()
    states = simulate_states(rows)
    simulated = time.perf_counter()
    gram = np.abs(states @ states.conj().T) ** 2
    end = time.perf_counter()
    runs.append({"seconds": end - start, "product": end - simulated})
np.save(sys.argv[2], gram[:200, :200])
print(json.dumps(min(runs, key=lambda run: run["seconds"])))
