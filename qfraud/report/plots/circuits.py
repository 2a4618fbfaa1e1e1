"""Diagrams of a kernel's circuit, drawn by Qiskit."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from qfraud.qkernel.backends.noisy import NoisyDevice
from qfraud.qkernel.circuits.conversion import build_qiskit_circuit
from qfraud.qkernel.circuits.feature_maps import FeatureMap
from qfraud.report.plots import Plot
from qfraud.utils.imports import import_optional

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

_LAYERS_PER_LINE = 18


def build_logical_circuit_plot(feature_map: FeatureMap, feature_count: int) -> Plot:
    """Draw a feature map with symbolic parameters.

    Args:
        feature_map: The feature map, such as `kernel.get_feature_map()`.
        feature_count: Number of inputs.

    Returns:
        The diagram, with its size in the caption.

    Raises:
        MissingExtraError: If the `qiskit` extra is not installed.
    """
    circuit = build_qiskit_circuit(feature_map, feature_count)
    caption = f"The circuit that encodes one row; x[i] is scaled input i. {_describe_size(circuit)}"
    return Plot("Feature map", _draw_circuit(circuit), caption)


def build_transpiled_circuit_plot(feature_map: FeatureMap, feature_count: int, device: str) -> Plot:
    """Draw the circuit of one kernel entry in a device's native gates, for two arbitrary rows.

    Args:
        feature_map: The feature map.
        feature_count: Number of inputs.
        device: A fake device of qiskit-ibm-runtime, such as "kingston". No service is contacted.

    Returns:
        The diagram, with its size and physical qubits in the caption.

    Raises:
        InputError: If the device is unknown or too small.
        MissingExtraError: If the `qiskit` extra is not installed.
    """
    entry = NoisyDevice(device).transpile_entry(feature_map, feature_count)
    rows = np.linspace(0.1, 0.9, 2 * feature_count).reshape(2, 1, -1)
    circuit = entry.circuit.assign_parameters(entry.get_parameter_values(*rows)[0])
    caption = (
        f"The job circuit of one kernel entry on qubits {', '.join(map(str, entry.chain))} of {device}'s "
        f"calibration snapshot, with example angles. {_describe_size(circuit)}"
    )
    return Plot("Transpiled circuit", _draw_circuit(circuit), caption)


def _describe_size(circuit: QuantumCircuit) -> str:
    """State the depth and the number of two-qubit gates."""
    return f"Depth {circuit.depth()}, with {circuit.num_nonlocal_gates()} two-qubit gates."


def _draw_circuit(circuit: QuantumCircuit) -> Figure:
    """Draw a circuit on a figure that pyplot no longer tracks."""
    from matplotlib import pyplot

    import_optional("pylatexenc", "qiskit")
    figure = circuit.draw("mpl", style="iqp", fold=_LAYERS_PER_LINE)
    pyplot.close(figure)
    return figure
