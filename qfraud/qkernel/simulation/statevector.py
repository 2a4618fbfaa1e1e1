"""Statevector simulation of a feature map, vectorized over rows."""

import math
from collections.abc import Sequence

import numpy as np
from numba import int64

from qfraud.errors import InputError
from qfraud.qkernel.circuits.feature_maps import FeatureMap, Gate
from qfraud.qkernel.constants import MAX_QUBITS
from qfraud.utils.jit import compile_inline, compile_loop, make_array_type

_H, _RY, _PHASE, _CX = range(4)
_OPCODES = {"h": _H, "ry": _RY, "phase": _PHASE, "cx": _CX}
_QUBIT_COUNTS = {"h": (1,), "ry": (1,), "phase": (1, 2), "cx": (2,)}
# Each row is one SIMD lane; a batch has as many lanes as fit in the CPU cache.
_MAX_LANE_COUNT = 64
_CACHED_AMPLITUDE_COUNT = 2**16
_SQRT_HALF = 0.7071067811865476


def validate_qubit_count(feature_map: FeatureMap, rows: np.ndarray) -> int:
    """Check that a circuit is narrow enough to simulate.

    Args:
        feature_map: The feature map.
        rows: Inputs, one column per feature.

    Returns:
        The number of qubits.

    Raises:
        InputError: If it exceeds `MAX_QUBITS`.
    """
    if (qubit_count := feature_map.count_qubits(rows.shape[1])) > MAX_QUBITS:
        raise InputError(
            f"The circuit has {qubit_count} qubits; exact simulation supports at most {MAX_QUBITS}. "
            "Pass fewer columns, or use QSVMClassifier, which reduces them."
        )
    return qubit_count


def simulate_states(feature_map: FeatureMap, rows: np.ndarray) -> np.ndarray:
    """Compute the statevector of each row.

    Args:
        feature_map: The feature map.
        rows: Inputs, one column per feature.

    Returns:
        An array of shape `(2, 2**qubit_count, row_count)`: real parts, then imaginary parts.
    """
    qubit_count, gates = validate_qubit_count(feature_map, rows), feature_map.gates(list(rows.T))
    check_gates(gates, qubit_count)
    program = np.zeros((len(gates), 4), np.int64)
    angles = np.zeros((max(1, sum(gate.angle is not None for gate in gates)), len(rows)))
    angle_index = 0
    for instruction, gate in zip(program, gates, strict=True):
        instruction[:] = (
            _OPCODES[gate.name],
            gate.qubits[0],
            gate.qubits[-1],
            min(angle_index, len(angles) - 1),
        )
        if gate.angle is not None:
            angles[angle_index] = gate.angle / 2 if gate.name == "ry" else gate.angle
            angle_index += 1
    states = np.empty((2, 1 << qubit_count, len(rows)))
    lane_count = max(1, min(_MAX_LANE_COUNT, _CACHED_AMPLITUDE_COUNT >> qubit_count, len(rows)))
    diagonal_reps = feature_map.reps - 1 if _is_hadamard_diagonal(gates, qubit_count) else 0
    # One tangent gives both values, and NumPy vectorizes it in float64, unlike the sine and the cosine.
    tangent = np.tan(angles / 2)
    factor = 2 / (1 + tangent**2)
    cos, sin = factor - 1, factor * tangent
    buffers = np.empty((2, len(states) * lane_count << qubit_count))
    _run_program(program, feature_map.reps - diagonal_reps, diagonal_reps, cos, sin, *buffers, states)
    return states


def check_gates(gates: Sequence[Gate], qubit_count: int) -> None:
    """Validate a feature map's gates, since the compiled simulator does not check bounds.

    Args:
        gates: The gates of one repetition.
        qubit_count: Circuit width.

    Raises:
        InputError: If a gate's name, number of qubits or qubit indices are invalid.
    """
    for name, qubits, _ in gates:
        distinct_count = len({qubit for qubit in qubits if 0 <= qubit < qubit_count})
        if len(qubits) != distinct_count or distinct_count not in _QUBIT_COUNTS.get(name, ()):
            raise InputError(
                f"`feature_map` has the invalid gate {name!r} on qubits {qubits}. The gates are "
                f"{', '.join(_OPCODES)}, on distinct qubits from 0 to {qubit_count - 1}."
            )


def _is_hadamard_diagonal(gates: Sequence[Gate], qubit_count: int) -> bool:
    """Return whether the gates equal a Hadamard on every qubit followed by a diagonal matrix."""
    hadamard_qubits: set[int] = set()
    for name, qubits, _ in gates:
        if name == "h" and qubits[0] not in hadamard_qubits:
            hadamard_qubits.add(qubits[0])
        elif name != "phase" or not hadamard_qubits.issuperset(qubits):
            return False
    return len(hadamard_qubits) == qubit_count


# The loops below use unsigned indices: numba's negative-index check would prevent vectorization.


@compile_inline
def _apply_hadamard(state: np.ndarray, start: int, stop: int, stride: int) -> None:
    """Apply a Hadamard to the pairs of `state[start:stop]` that are `stride` apart."""
    for low in range(start, stop, 2 * stride):
        x, y = np.uint64(low), np.uint64(low + stride)
        for k in range(np.uint64(stride)):
            a, b = state[x + k] * _SQRT_HALF, state[y + k] * _SQRT_HALF
            state[x + k], state[y + k] = a + b, a - b


@compile_inline
def _apply_hadamard_layer(state: np.ndarray, stride: int) -> None:
    """Apply a Hadamard to every qubit, two qubits per pass."""
    while 8 * stride <= len(state):
        for low in range(0, len(state), 4 * stride):
            w, x = np.uint64(low), np.uint64(low + stride)
            y, z = np.uint64(low + 2 * stride), np.uint64(low + 3 * stride)
            for k in range(np.uint64(stride)):
                a, b = 0.5 * (state[w + k] + state[x + k]), 0.5 * (state[w + k] - state[x + k])
                c, d = 0.5 * (state[y + k] + state[z + k]), 0.5 * (state[y + k] - state[z + k])
                state[w + k], state[x + k], state[y + k], state[z + k] = a + c, b + d, a - c, b - d
        stride *= 4
    if 2 * stride < len(state):
        _apply_hadamard(state, 0, len(state), stride)


@compile_inline
def _apply_gate(
    state: np.ndarray, gate: np.ndarray, active_count: int, cos: np.ndarray, sin: np.ndarray
) -> None:
    """Apply a gate to the first `active_count` amplitudes of a (part, amplitude, lane) array."""
    opcode, first_mask, last_mask = gate[0], 1 << gate[1], 1 << gate[2]
    lane_count, imaginary_offset = len(cos), len(state) // 2
    if opcode == _H:
        for offset in (0, imaginary_offset):
            _apply_hadamard(state, offset, offset + active_count * lane_count, last_mask * lane_count)
        return
    # A phase rotates one amplitude's real and imaginary parts; the other gates pair two amplitudes.
    stride = imaginary_offset if opcode == _PHASE else last_mask * lane_count
    for part in range(1 if opcode == _PHASE else 2):
        for index in range(active_count):
            first_bit = (index & first_mask) != 0
            last_bit = first_mask != last_mask and (index & last_mask) != 0
            x = np.uint64(part * imaginary_offset + index * lane_count)
            y = x + np.uint64(stride)
            if opcode == _CX:
                if first_bit and not last_bit:
                    for k in range(np.uint64(lane_count)):
                        state[x + k], state[y + k] = state[y + k], state[x + k]
            elif (first_bit != last_bit) == (opcode == _PHASE):
                for k in range(np.uint64(lane_count)):
                    a, b = state[x + k], state[y + k]
                    state[x + k], state[y + k] = a * cos[k] - b * sin[k], a * sin[k] + b * cos[k]


@compile_loop(
    make_array_type("int64", 2),
    int64,
    int64,
    make_array_type("float64", 2),
    make_array_type("float64", 2),
    *[make_array_type("float64", 1, writable=True)] * 2,
    make_array_type("float64", 3, writable=True),
    fast=True,
)
def _run_program(
    program: np.ndarray,
    gate_reps: int,
    diagonal_reps: int,
    cos: np.ndarray,
    sin: np.ndarray,
    buffer: np.ndarray,
    diagonal: np.ndarray,
    states: np.ndarray,
) -> None:
    """Run `gate_reps` repetitions gate by gate, then `diagonal_reps` as Hadamards and one diagonal."""
    _, amplitude_count, row_count = states.shape
    lane_count = len(buffer) // (2 * amplitude_count)
    for start in range(0, row_count, lane_count):
        width = lane_count if start + lane_count < row_count else row_count - start
        state, half = buffer[: 2 * amplitude_count * width], np.uint64(amplitude_count * width)
        for k in range(len(state)):
            state[k] = k < width
        active_count = 1  # amplitudes above the highest qubit used so far are zero
        for _ in range(gate_reps):
            for gate in program:
                while active_count <= (1 << gate[1]) | (1 << gate[2]):
                    active_count *= 2
                lanes = slice(start, start + width)
                _apply_gate(state, gate, active_count, cos[gate[3], lanes], sin[gate[3], lanes])
        for k in range(len(state) if diagonal_reps else 0):  # the first repetition's state is the diagonal
            diagonal[k] = state[k] * math.sqrt(amplitude_count)
        for _ in range(diagonal_reps):
            _apply_hadamard_layer(state, width)
            for k in range(half):
                a, b, c, d = state[k], state[half + k], diagonal[k], diagonal[half + k]
                state[k], state[half + k] = a * c - b * d, a * d + b * c
        for part in range(2):
            for index in range(amplitude_count):
                source = np.uint64((part * amplitude_count + index) * width)
                for k in range(np.uint64(width)):
                    states[part, index, np.uint64(start) + k] = state[source + k]
