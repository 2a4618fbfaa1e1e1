"""Gram matrices compared with PennyLane and qiskit-machine-learning."""

import tempfile
from functools import partial
from math import comb
from pathlib import Path

import numpy as np

from benchmarks.harness import (
    Table,
    format_duration,
    format_ratio,
    measure_median_seconds,
    prepare_peer_python,
    run_peer,
    time_call,
)
from qfraud import QuantumKernel

PENNYLANE = ("pennylane", "pennylane")
QISKIT = ("qiskit-ml", "qiskit-machine-learning>=0.9", "qiskit-aer", "qiskit-ibm-runtime")
SIZES = [(4, 200), (4, 1500), (4, 5000), (8, 200), (8, 1500), (8, 5000), (12, 200), (12, 1000)]
NOISY_ROW_COUNT = 200


def run():
    yield compare_with_pennylane()
    yield compare_with_statevector_kernel()
    yield compare_on_fake_device()


def make_angles(rows, qubits):
    return np.random.default_rng(0).uniform(0, 0.2, (rows, qubits))


def compute_peer_gram(venv, script, rows, *arguments):
    """Return the peer's timings, and the first 200 rows and columns of its matrix."""
    with tempfile.TemporaryDirectory() as directory:
        input_path, output_path = Path(directory, "rows.npy"), Path(directory, "gram.npy")
        np.save(input_path, rows)
        return run_peer(prepare_peer_python(*venv), script, input_path, output_path, *arguments), np.load(
            output_path
        )


def measure_exact_kernel(kernel, rows, peer_seconds, peer_gram):
    seconds = measure_median_seconds({"ours": partial(kernel, rows)}, repeats=3)["ours"]
    difference = np.abs(kernel(rows)[:200, :200] - peer_gram).max()
    return [
        format_duration(peer_seconds),
        format_duration(seconds),
        format_ratio(peer_seconds, seconds),
        f"{difference:.0e}",
    ]


def compare_with_pennylane():
    table = Table(
        "Exact, against PennyLane",
        "The IQP map with two repetitions on all pairs. PennyLane makes all states in one batch on "
        "`default.qubit`, and NumPy takes their product; its best of up to five runs is shown, and qfraud's "
        "median. The last column is the product's share of PennyLane's time.",
        ["Qubits", "Rows", "PennyLane", "qfraud", "Speed-up", "Largest difference", "Product"],
    )
    for qubits, row_count in SIZES:
        rows = make_angles(row_count, qubits)
        peer, peer_gram = compute_peer_gram(PENNYLANE, "pennylane_gram.py", rows)
        cells = measure_exact_kernel(QuantumKernel("iqp", reps=2), rows, peer["seconds"], peer_gram)
        table.rows.append([qubits, f"{row_count:,}", *cells, f"{peer['product'] / peer['seconds']:.0%}"])
    return table


def compare_with_statevector_kernel():
    table = Table(
        "Exact, against FidelityStatevectorKernel",
        "1,500 rows on the ZZ map with two repetitions on all pairs. The peer runs once, without its repair.",
        ["Qubits", "Peer", "qfraud", "Speed-up", "Largest difference"],
    )
    for qubits in (4, 8):
        rows = make_angles(1500, qubits)
        peer, peer_gram = compute_peer_gram(QISKIT, "qiskit_gram.py", rows, "exact")
        table.rows.append([qubits, *measure_exact_kernel(QuantumKernel(), rows, peer["seconds"], peer_gram)])
    return table


def compare_on_fake_device():
    table = Table(
        "Noisy, against FidelityQuantumKernel",
        "The linear ZZ map with two repetitions on FakeKingston, at 1,024 shots. The peer uses Aer's Sampler "
        f"and is too slow to run on {NOISY_ROW_COUNT} rows: that figure is extrapolated from its "
        "times for one entry and for the smaller matrix. qfraud's times include transpilation. Each side "
        "chooses its own qubits, so entries differ by more than shot noise.",
        ["Qubits", "Rows", "Peer", "qfraud", "Speed-up", "Mean difference"],
    )
    QuantumKernel(backend="noisy:kingston").check_ready(1)  # the peer's device is loaded beforehand too
    for qubits, row_count in ((4, 45), (8, 16)):
        rows = make_angles(row_count, qubits)
        peer, expected = compute_peer_gram(QISKIT, "qiskit_gram.py", rows, "noisy")
        # Another alpha makes another circuit, so that neither call finds it compiled.
        kernel = partial(QuantumKernel, "zz", 2, "linear", backend="noisy:kingston", repair=False)
        seconds, gram = time_call(partial(kernel(), rows))
        full_seconds, _ = time_call(partial(kernel(alpha=2.001), make_angles(NOISY_ROW_COUNT, qubits)))
        per_entry = (peer["seconds"] - peer["one_entry"]) / (comb(row_count, 2) - 1)
        estimate = peer["one_entry"] + per_entry * (comb(NOISY_ROW_COUNT, 2) - 1)
        difference = f"{np.abs(gram - expected)[np.triu_indices(row_count, 1)].mean():.3f}"
        table.rows += [
            [
                qubits,
                row_count,
                format_duration(peer["seconds"]),
                format_duration(seconds),
                format_ratio(peer["seconds"], seconds),
                difference,
            ],
            [
                qubits,
                NOISY_ROW_COUNT,
                f"about {format_duration(estimate)}",
                format_duration(full_seconds),
                format_ratio(estimate, full_seconds),
                "",
            ],
        ]
    return table
