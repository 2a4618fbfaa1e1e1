"""The circuit of one kernel entry, transpiled once for a chain of a device's qubits."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from qfraud.errors import InputError
from qfraud.qkernel.circuits.conversion import build_qiskit_circuit
from qfraud.qkernel.circuits.feature_maps import FeatureMap

if TYPE_CHECKING:
    from qiskit.transpiler import InstructionProperties, Target

_BEAM_WIDTH = 1_000
_GATES_PER_EDGE = 8  # as in the default feature map; weights gate errors against readout errors
_MAX_ERROR_RATE = 0.5
_MIN_READOUT_CONTRAST = 0.05


class EntryCircuit:
    """U(a), a barrier, the inverse of U(b), and measurement: all zeros has probability K(a, b).

    Args:
        feature_map: The map U.
        feature_count: The length of `a` and `b`.
        device_target: The target of the whole device.
        chain: The physical qubits, each coupled to the next.

    Attributes:
        chain: The physical qubits.
        target: The device restricted to `chain`, with qubits numbered from 0.
        circuit: The circuit in the native gates of `target`, with parameters `a[i]` and `b[i]`.
        measured_qubits: For each classical bit, the qubit of `target` that it is read from.
    """

    def __init__(
        self, feature_map: FeatureMap, feature_count: int, device_target: Target, chain: Sequence[int]
    ) -> None:
        from qiskit.transpiler import generate_preset_pass_manager

        self.chain, self.target = list(chain), _restrict_target(device_target, chain)
        circuit = build_qiskit_circuit(feature_map, feature_count, "a")
        circuit.barrier()
        circuit.compose(build_qiskit_circuit(feature_map, feature_count, "b").inverse(), inplace=True)
        circuit.measure_all()
        self.circuit = generate_preset_pass_manager(2, target=self.target, seed_transpiler=1).run(circuit)
        find_bit = self.circuit.find_bit
        qubit_by_clbit = {
            find_bit(instruction.clbits[0]).index: find_bit(instruction.qubits[0]).index
            for instruction in self.circuit.data
            if instruction.name == "measure"
        }
        self.measured_qubits = [qubit_by_clbit[clbit] for clbit in range(len(chain))]

    def get_parameter_values(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Arrange pairs of rows in the order of the circuit's parameters.

        Args:
            left: The rows `a`.
            right: The rows `b`, one for each row of `left`.

        Returns:
            One row per pair, without the parameters that transpilation removed.
        """
        rows = {"a": left, "b": right}
        columns = [rows[parameter.vector.name][:, parameter.index] for parameter in self.circuit.parameters]
        return np.reshape(columns, (len(columns), len(left))).T


def find_best_chain(target: Target, qubit_count: int) -> list[int]:
    """Find a path of coupled qubits with low total error, by beam search.

    Args:
        target: The device's target.
        qubit_count: The length of the path.

    Returns:
        The physical qubits in path order.

    Raises:
        InputError: If the device has no such path of operational qubits.
    """
    readout_costs, edge_costs = _compute_error_costs(target)
    beam = [(cost, [qubit]) for qubit, cost in readout_costs.items()]
    for _ in range(qubit_count - 1):
        extensions = [
            (cost + edge_cost + readout_costs[qubit], [*chain, qubit])
            for cost, chain in beam
            for qubit, edge_cost in edge_costs[chain[-1]].items()
            if qubit not in chain
        ]
        beam = sorted(extensions)[:_BEAM_WIDTH]
    if not beam:
        raise InputError(
            f"The device has no chain of {qubit_count} operational qubits. Reduce `qubits`, or use another "
            "`backend`."
        )
    return min(beam)[1]


def is_chain_operational(target: Target, chain: Sequence[int]) -> bool:
    """Test a chain against the device's current calibration.

    Args:
        target: The device's target.
        chain: Physical qubits in path order.

    Returns:
        Whether every qubit and edge of the chain has an acceptable error rate.
    """
    _, edge_costs = _compute_error_costs(target)
    return set(chain) <= edge_costs.keys() and all(end in edge_costs[start] for start, end in pairwise(chain))


def compute_readout_weights(zero_error: np.ndarray, one_error: np.ndarray) -> np.ndarray:
    """Compute the first row of each qubit's inverse readout confusion matrix.

    Args:
        zero_error: P(read 1 | 0) for each qubit.
        one_error: P(read 0 | 1) for each qubit.

    Returns:
        Shape (qubits, 2): the contributions of a measured 0 and a measured 1 to the probability of 0.
    """
    contrast = np.maximum(1 - zero_error - one_error, _MIN_READOUT_CONTRAST)
    return np.column_stack([1 - one_error, -one_error]) / contrast[:, None]


def _compute_error_costs(target: Target) -> tuple[dict[int, float], dict[int, dict[int, float]]]:
    """Compute the negative log success probability of each operational qubit's readout and of each edge."""
    errors = {qubits[0]: _get_error_rate(properties) for qubits, properties in target["measure"].items()}
    readout_costs = {qubit: -math.log1p(-error) for qubit, error in errors.items() if error < _MAX_ERROR_RATE}
    edge_costs: dict[int, dict[int, float]] = {qubit: {} for qubit in readout_costs}
    for name in _list_native_gates(target):
        for qubits, properties in target[name].items():
            error = _get_error_rate(properties)
            if len(qubits) == 2 and set(qubits) <= readout_costs.keys() and error < _MAX_ERROR_RATE:
                start, end = qubits
                edge_costs[start][end] = edge_costs[end][start] = -_GATES_PER_EDGE * math.log1p(-error)
    return readout_costs, edge_costs


def _get_error_rate(properties: InstructionProperties | None) -> float:
    """Get an instruction's error rate; 0 if it is not reported."""
    return (properties and properties.error) or 0.0


def _list_native_gates(target: Target) -> list[str]:
    """List the unitary gates of IBM devices that the target supports."""
    return [name for name in ("rz", "sx", "x", "cz", "cx", "ecr") if name in target]


def _restrict_target(target: Target, chain: Sequence[int]) -> Target:
    """Copy the qubits and edges of `chain` to a new target whose qubits are numbered from 0."""
    from qiskit.transpiler import Target

    index_by_qubit = {qubit: index for index, qubit in enumerate(chain)}
    qubit_properties = target.qubit_properties and [target.qubit_properties[qubit] for qubit in chain]
    restricted = Target(num_qubits=len(chain), dt=target.dt, qubit_properties=qubit_properties)
    for name in [*_list_native_gates(target), "measure"]:
        properties_by_qubits = {
            tuple(index_by_qubit[qubit] for qubit in qubits): properties
            for qubits, properties in target[name].items()
            if set(qubits) <= index_by_qubit.keys()
            and abs(index_by_qubit[qubits[0]] - index_by_qubit[qubits[-1]]) <= 1
        }
        if properties_by_qubits:
            restricted.add_instruction(target.operation_from_name(name), properties_by_qubits)
    return restricted
