"""Compiled kernels for one replica of a QUBO, whose local fields are updated at each flip.

The state is `fields`, the objective's change from setting each variable, and `directions`, which is
`1 - 2 * x`. Flipping variable `i` changes the objective by `directions[i] * fields[i]`.
"""

import numpy as np
from numba import float64, uint64

from qfraud.utils.jit import compile_inline, compile_loop, make_array_type

_INDICES, _VALUES = make_array_type("uint32", 1), make_array_type("float32", 1)
_MATRIX = (_INDICES, _INDICES, _VALUES)
_STATE, _COUNTERS = make_array_type("float64", 1, writable=True), make_array_type("int64", 1, writable=True)
_MAX_KEY, _INDEX_MASK = 2**63 - 1, 2**14 - 1


@compile_inline
def _flip_variable(
    row_starts: np.ndarray,
    columns: np.ndarray,
    couplings: np.ndarray,
    fields: np.ndarray,
    directions: np.ndarray,
    i: int,
) -> None:
    """Flip variable `i` and update its neighbors' local fields."""
    direction, start = directions[i], np.uint64(row_starts[i])
    directions[i] = -direction
    if len(columns):
        for k in range(row_starts[i], row_starts[i + 1]):
            fields[columns[k]] += direction * couplings[k]
    else:
        for j in range(len(fields)):
            fields[j] += direction * couplings[start + np.uint64(j)]


@compile_loop(*_MATRIX, _STATE, _STATE, _VALUES, _VALUES, uint64, fast=True)
def run_sweeps(
    row_starts: np.ndarray,
    columns: np.ndarray,
    couplings: np.ndarray,
    fields: np.ndarray,
    directions: np.ndarray,
    temperatures: np.ndarray,
    thresholds: np.ndarray,
    seed: int,
) -> bool:
    """Run one sweep per temperature.

    Args:
        row_starts: The CSR row pointers.
        columns: The CSR column indices; empty if the matrix is dense.
        couplings: The CSR values, with a zero diagonal.
        fields: The local fields; updated in place.
        directions: The flip directions; updated in place.
        temperatures: One temperature per sweep.
        thresholds: Acceptance thresholds at temperature 1.
        seed: The seed of the indices into `thresholds`.

    Returns:
        Whether any variable changed in the last sweep.
    """
    random_state, has_changed = np.uint64(seed), False
    for temperature in temperatures:
        has_changed = False
        for i in range(len(fields)):
            random_state = random_state * np.uint64(6364136223846793005) + np.uint64(1)
            index = (np.int64(random_state >> np.uint64(40)) * len(thresholds)) >> 24
            if directions[i] * fields[i] < temperature * thresholds[index]:
                has_changed = True
                _flip_variable(row_starts, columns, couplings, fields, directions, i)
    return has_changed


@compile_loop(*_MATRIX, _STATE, _STATE, _STATE, float64, _COUNTERS, _COUNTERS, fast=True)
def run_tabu_moves(
    row_starts: np.ndarray,
    columns: np.ndarray,
    couplings: np.ndarray,
    fields: np.ndarray,
    directions: np.ndarray,
    best_directions: np.ndarray,
    excess: float,
    tabu_counts: np.ndarray,
    tenures: np.ndarray,
) -> float:
    """Repeatedly flip the variable with the lowest objective change that is not tabu.

    Args:
        row_starts: The CSR row pointers.
        columns: The CSR column indices; empty if the matrix is dense.
        couplings: The CSR values, with a zero diagonal.
        fields: The local fields; updated in place.
        directions: The flip directions; updated in place.
        best_directions: The best state so far; updated in place.
        excess: The current objective minus that of `best_directions`.
        tabu_counts: For how many more moves each variable is tabu; updated in place.
        tenures: For each move, the tabu count of the variable that it flips; less than the variable count.

    Returns:
        The new `excess`.
    """
    for tenure in tenures:
        # LLVM vectorizes an integer minimum but no argmin, so a key packs the delta and the index.
        best_key = np.int64(_MAX_KEY)
        for k in range(len(fields)):
            delta = directions[k] * fields[k]
            bits = np.float64(delta).view(np.int64)
            key = ((bits ^ ((bits >> 63) & _MAX_KEY)) & ~_INDEX_MASK) | k
            tabu_counts[k] -= 1
            is_allowed = (tabu_counts[k] < 0) | (delta < -excess - 1e-12)
            best_key = min(best_key, key if is_allowed else np.int64(_MAX_KEY))
        i = best_key & _INDEX_MASK
        excess += directions[i] * fields[i]
        tabu_counts[i] = tenure
        _flip_variable(row_starts, columns, couplings, fields, directions, i)
        if excess < 0:
            excess = 0.0
            for k in range(len(fields)):
                best_directions[k] = directions[k]
    return excess
