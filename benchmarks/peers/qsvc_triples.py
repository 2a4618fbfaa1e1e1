"""The paper's sequential search of triples, with QSVC. Argument: an .npz of rows, labels and triples."""

import json
import sys
import time

import numpy as np
from qiskit.circuit.library import zz_feature_map
from qiskit_machine_learning.algorithms import QSVC
from qiskit_machine_learning.kernels import FidelityStatevectorKernel

data, times, accuracies = np.load(sys.argv[1]), [], []
for triple in data["triples"]:
    start = time.perf_counter()
    kernel = FidelityStatevectorKernel(feature_map=zz_feature_map(3), enforce_psd=False)
    model = QSVC(quantum_kernel=kernel).fit(data["training"][:, triple], data["training_labels"])
    accuracies.append(model.score(data["validation"][:, triple], data["validation_labels"]))
    times.append(time.perf_counter() - start)
print(json.dumps({"seconds": min(times), "accuracies": accuracies}))
