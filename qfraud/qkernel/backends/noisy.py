"""A fake IBM device under qiskit-aer's noise model, simulated once per row instead of once per pair.

An entry is Tr[E(b) rho(a)]. The noisy first half of its circuit maps |0...0> to the state rho(a); the
adjoint of the noisy second half maps the measurement to the effect E(b). A kernel matrix is therefore
one matrix product.
"""

from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple, override

import numpy as np

from qfraud.errors import InputError
from qfraud.parallel import map_with_serial_blas, split_range
from qfraud.qkernel.backends.base import Backend, SamplingOptions
from qfraud.qkernel.backends.entry_circuit import EntryCircuit, compute_readout_weights, find_best_chain
from qfraud.qkernel.backends.shots import draw_per_row, sample_frequencies
from qfraud.qkernel.circuits.conversion import AngleExpression, evaluate_angle, parse_angle
from qfraud.qkernel.circuits.feature_maps import FeatureMap, compute_map_fingerprint
from qfraud.qkernel.simulation.channels import Channel, apply_channels, build_rz_matrices, fuse_channels
from qfraud.utils.imports import import_optional
from qfraud.utils.progress import track_step

if TYPE_CHECKING:
    from qiskit.transpiler import Target

MAX_NOISY_QUBITS = 12
_PANEL_VALUE_COUNT, _TILE_VALUE_COUNT, _CACHED_VALUE_COUNT = 2**27, 2**23, 2**16
_TILE_ROW_COUNT = 256
_CIRCUIT_CACHE_SIZE = 8

_circuit_cache: dict[tuple[str, str], NoisyCircuit] = {}


@dataclass(frozen=True)
class NoisyDevice(Backend):
    """The gate, relaxation and readout errors of a calibration snapshot in qiskit-ibm-runtime.

    Attributes:
        name: The fake device, such as "kingston".
    """

    name: str
    default_max_rows = 1_000

    @override
    def check_ready(self, qubit_count: int, sampling: SamplingOptions) -> None:
        _check_qubit_count(qubit_count)
        find_best_chain(load_fake_target(self.name), qubit_count)

    @override
    def measure(
        self, feature_map: FeatureMap, left: np.ndarray, right: np.ndarray | None, sampling: SamplingOptions
    ) -> np.ndarray:
        circuit = self.compile_circuit(feature_map, left.shape[1])
        if not sampling.mitigation:
            all_zeros = np.tile([1.0, 0.0], (len(circuit.readout), 1))
            (probabilities,) = circuit.compute_expectations(left, right, [all_zeros])
            return sample_frequencies(probabilities.clip(0, 1), left, right, sampling)
        weights = compute_readout_weights(circuit.readout[:, 0, 1], circuit.readout[:, 1, 0])
        mean, second_moment = circuit.compute_expectations(left, right, [weights, weights**2])
        standard_error = np.sqrt(np.maximum(second_moment - mean**2, 0) / sampling.shots)

        def draw_entries(generator: np.random.Generator, index: tuple[int, slice]) -> None:
            mean[index] = generator.normal(mean[index], standard_error[index])

        draw_per_row(draw_entries, left, right, sampling.seed)
        return mean.clip(0, 1)

    def transpile_entry(self, feature_map: FeatureMap, feature_count: int) -> EntryCircuit:
        """Transpile the circuit of one kernel entry for this device's best chain of qubits.

        Args:
            feature_map: The feature map.
            feature_count: Number of input columns.

        Returns:
            The circuit in native gates.

        Raises:
            InputError: If the device is unknown or has too few qubits.
        """
        target = load_fake_target(self.name)
        chain = find_best_chain(target, feature_map.count_qubits(feature_count))
        return EntryCircuit(feature_map, feature_count, target, chain)

    def compile_circuit(self, feature_map: FeatureMap, feature_count: int) -> NoisyCircuit:
        """Attach this device's noise to the entry circuit. Results are cached.

        Args:
            feature_map: The feature map.
            feature_count: Number of input columns.

        Returns:
            The noisy circuit.

        Raises:
            InputError: If the circuit is too wide, or the device is unknown.
        """
        _check_qubit_count(feature_map.count_qubits(feature_count))
        key = (self.name, compute_map_fingerprint(feature_map, feature_count))
        if (circuit := _circuit_cache.get(key)) is None:
            circuit = NoisyCircuit(self.transpile_entry(feature_map, feature_count))
            if len(_circuit_cache) >= _CIRCUIT_CACHE_SIZE:
                _circuit_cache.clear()
            _circuit_cache[key] = circuit
        return circuit


class _NoisyGate(NamedTuple):
    """A Pauli transfer matrix, preceded by an `rz` if `angle` is not None."""

    qubit: int
    matrix: np.ndarray
    angle: AngleExpression


class NoisyCircuit:
    """The two halves of an entry circuit as noisy channels.

    Args:
        entry: The transpiled circuit.

    Attributes:
        entry: The transpiled circuit.
        readout: Readout probabilities, indexed by qubit, true bit and measured bit.
    """

    def __init__(self, entry: EntryCircuit) -> None:
        from qiskit.quantum_info import PTM
        from qiskit_aer.noise.device import basic_device_gate_errors, basic_device_readout_errors

        self.entry = entry
        self.readout = np.tile(np.eye(2), (len(entry.chain), 1, 1))
        for (qubit,), error in basic_device_readout_errors(target=entry.target):
            self.readout[qubit] = error.probabilities
        gate_errors = {
            (name, tuple(qubits)): error
            for name, qubits, error in basic_device_gate_errors(target=entry.target)
        }

        @cache
        def build_transfer_matrix(name: str, qubits: tuple[int, ...]) -> np.ndarray:
            matrix = np.eye(4) if name == "rz" else PTM(entry.target.operation_from_name(name)).data.real
            if (error := gate_errors.get((name, qubits))) is not None:
                matrix = PTM(error.to_quantumchannel()).data.real @ matrix
            if qubits[0] > qubits[-1]:
                return matrix.reshape((4,) * 4).transpose(1, 0, 3, 2).reshape(16, 16)
            return matrix

        segments: list[list[_NoisyGate]] = [[]]
        for gate in entry.circuit.data:
            qubits = tuple(entry.circuit.find_bit(qubit).index for qubit in gate.qubits)
            if gate.name == "barrier":
                segments.append([])
            elif gate.name != "measure":
                angle = parse_angle(gate.params[0]) if gate.name == "rz" else None
                segments[-1].append(_NoisyGate(min(qubits), build_transfer_matrix(gate.name, qubits), angle))
        # Routing may insert swaps between the last barrier and the measurements.
        self._state_gates = segments[0]
        self._effect_gates = [gate for segment in segments[1:] for gate in segment]

    def compute_expectations(
        self, left: np.ndarray, right: np.ndarray | None, weight_sets: list[np.ndarray]
    ) -> np.ndarray:
        """Compute, for each pair of rows, the expected product of weights of the measured bits.

        Args:
            left: Inputs of the matrix's rows.
            right: Inputs of its columns; None computes the upper triangle for `left`.
            weight_sets: Arrays of weights, indexed by qubit and measured bit.

        Returns:
            One matrix per weight set.
        """
        columns, vector_size = left if right is None else right, 4 ** len(self.readout)
        matrices = np.zeros((len(weight_sets), len(left), len(columns)))
        panels = split_range(len(columns), max(1, _PANEL_VALUE_COUNT // vector_size // len(weight_sets)))
        tile_size = max(1, min(_TILE_ROW_COUNT, _TILE_VALUE_COUNT // vector_size, -(-len(left) // 2)))
        ground_state = np.tile([1.0, 0, 0, 1], (len(self.readout), 1))

        def fill_tile(panel: slice, effect_sets: list[np.ndarray], tile: slice) -> None:
            offset = max(0, tile.start - panel.start) if right is None else 0  # skips the lower triangle
            if offset < len(effect_sets[0]):
                channels = _bind_angles(self._state_gates, left[tile])
                states = np.empty((tile.stop - tile.start, vector_size))
                _evolve_vectors(ground_state, channels, states)
                for matrix, effects in zip(matrices, effect_sets, strict=True):
                    matrix[tile, panel.start + offset : panel.stop] = states @ effects[offset:].T
            advance(tile.stop - tile.start)

        with track_step("Noisy simulation", len(panels) * len(left)) as advance:
            for panel in panels:
                effect_sets = [self._compute_effects(columns[panel], weights) for weights in weight_sets]
                map_with_serial_blas(
                    partial(fill_tile, panel, effect_sets), split_range(len(left), tile_size)
                )
        return matrices

    def _compute_effects(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the Pauli vector of each row's measurement operator."""
        zero, one = np.einsum("qtr,qr->tq", self.readout, weights)
        initial = np.column_stack([zero + one, 0 * zero, 0 * zero, zero - one]) / 2
        effects = np.empty((len(rows), 4 ** len(initial)))

        def fill_block(block: slice) -> None:
            forward = _bind_angles(self._effect_gates, rows[block])
            adjoint = [Channel(qubit, matrix.swapaxes(-1, -2)) for qubit, matrix in reversed(forward)]
            _evolve_vectors(initial, adjoint, effects[block])

        map_with_serial_blas(fill_block, split_range(len(rows), min(_TILE_ROW_COUNT, -(-len(rows) // 2))))
        return effects


def _bind_angles(gates: list[_NoisyGate], rows: np.ndarray) -> list[Channel]:
    """Return the gates' channels at these inputs."""
    x = list(rows.T)
    return [
        Channel(qubit, matrix)
        if angle is None
        else Channel(qubit, matrix @ build_rz_matrices(np.atleast_1d(evaluate_angle(angle, x))))
        for qubit, matrix, angle in gates
    ]


def _evolve_vectors(initial: np.ndarray, channels: list[Channel], out: np.ndarray) -> None:
    """Write each row's final Pauli vector to `out`, in cache-sized blocks."""
    fused = fuse_channels(channels, len(initial), len(out))
    for block in split_range(len(out), max(1, _CACHED_VALUE_COUNT // out.shape[1])):
        out[block] = apply_channels(initial, fused, block)


def _check_qubit_count(qubit_count: int) -> None:
    """Reject a circuit that is too wide for noisy simulation."""
    if qubit_count > MAX_NOISY_QUBITS:
        raise InputError(
            f"The circuit has {qubit_count} qubits; noisy simulation supports at most {MAX_NOISY_QUBITS}."
        )


@cache
def load_fake_target(name: str) -> Target:
    """Load the gates and error rates of a fake device.

    Args:
        name: A device name such as "kingston", "ibm_kingston" or "FakeKingston".

    Returns:
        The Qiskit target.

    Raises:
        InputError: If qiskit-ibm-runtime has no such device.
        MissingExtraError: If the `qiskit` extra is not installed.
    """
    import_optional("qiskit_aer", "qiskit")
    provider = import_optional("qiskit_ibm_runtime.fake_provider", "qiskit")
    device_classes = {
        _normalize_device_name(class_name): member
        for class_name, member in vars(provider).items()
        if class_name.startswith("Fake") and hasattr(member, "backend_name")
    }
    if (device_class := device_classes.get(_normalize_device_name(name))) is None:
        raise InputError(
            f"There is no fake device {name!r}. Available devices: {', '.join(sorted(device_classes))}."
        )
    target = device_class().target
    return _replace_ecr_with_cx(target) if "cx" in target and "ecr" in target else target


def _normalize_device_name(name: str) -> str:
    """Remove case, underscores, and the vendor and version affixes."""
    return name.lower().replace("_", "").removeprefix("ibm").removeprefix("fake").removesuffix("v2")


def _replace_ecr_with_cx(source: Target) -> Target:
    """Relabel `ecr` as `cx`: Qiskit cannot transpile for Cairo's mix of directed `cx` and `ecr` gates."""
    from qiskit.transpiler import Target

    target = Target(num_qubits=source.num_qubits, dt=source.dt, qubit_properties=source.qubit_properties)
    for name in ("rz", "sx", "x", "measure", "cx"):
        properties = dict(source[name]) | (dict(source["ecr"]) if name == "cx" else {})
        target.add_instruction(source.operation_from_name(name), properties)
    return target
