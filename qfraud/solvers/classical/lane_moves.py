"""Compiled kernels that anneal 16 replicas of a sparse QUBO at once, one per SIMD lane.

The state is one uint16 per variable, whose bit `r` is the variable's value in replica `r`. A visit sums the
variable's local field from its neighbors' bits, so there is no stored field to update or to drift.

The matrix is in CSR form (`row_starts`, `columns`, `couplings`) with a zero diagonal. Setting variable `i`
changes the objective by `linear[i] + sum(couplings[i, j] * x[j])`.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import int64, types, uint64
from numba.extending import models, register_model

from qfraud.utils.jit import compile_inline, compile_intrinsic, compile_loop, make_array_type

LANE_COUNT = 16
_THRESHOLD_BITS, _BLOCK_SIZE = 12, 2048
THRESHOLD_COUNT = 2**_THRESHOLD_BITS + LANE_COUNT
_ALL_LANES = np.uint16(2**LANE_COUNT - 1)

_INDICES, _VALUES = make_array_type("uint32", 1), make_array_type("float32", 1)
_QUBO = (_INDICES, _INDICES, _VALUES, make_array_type("float64", 1))

# numba has no vector type, and its auto-vectorizer keeps the accumulator in memory. LLVM lowers the
# following vector instructions to AVX-512, AVX2 or NEON.
_LLVM_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT)
_LLVM_MASK = ir.VectorType(ir.IntType(1), LANE_COUNT)


class _VectorType(types.Type):
    """The numba type of one float32 per lane."""


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _VectorType) -> None:
        super().__init__(manager, numba_type, _LLVM_VECTOR)


_VECTOR = _VectorType("qfraud_float32_lanes")


@compile_intrinsic
def _broadcast(_: Any, value: Any) -> Any:
    """Return `value` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = builder.insert_element(_LLVM_VECTOR(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), LANE_COUNT)(None))

    return _VECTOR(types.float32), generate


@compile_intrinsic
def _add_masked(_: Any, total: Any, term: Any, mask: Any) -> Any:
    """Return `total + term` in the lanes whose bit is set in `mask`, and `total` in the others."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, term, mask = arguments
        return builder.select(builder.bitcast(mask, _LLVM_MASK), builder.fadd(total, term), total)

    return _VECTOR(_VECTOR, _VECTOR, types.uint16), generate


@compile_intrinsic
def _update_bits(_: Any, bits: Any, field: Any, temperature: Any, thresholds: Any, offset: Any) -> Any:
    """Flip each of `bits` whose objective change is below `temperature * thresholds[offset + lane]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits, field, temperature, table, offset = arguments
        address = builder.gep(context.make_array(thresholds)(context, builder, table).data, [offset])
        limit = builder.load(builder.bitcast(address, _LLVM_VECTOR.as_pointer()), align=4)
        limit = builder.fmul(limit, temperature)
        # A 0 becomes 1 if field < limit; a 1 stays 1 if field < -limit.
        limit = builder.select(builder.bitcast(bits, _LLVM_MASK), builder.fneg(limit), limit)
        return builder.bitcast(builder.fcmp_ordered("<", field, limit), bits.type)

    return types.uint16(types.uint16, _VECTOR, _VECTOR, thresholds, types.uint64), generate


@compile_intrinsic
def _get_lane(_: Any, vector: Any, lane: Any) -> Any:
    """Return one lane of `vector`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(*arguments)

    return types.float32(_VECTOR, types.int64), generate


@compile_inline
def _sum_couplings(
    row_starts: np.ndarray, columns: np.ndarray, couplings: np.ndarray, state: np.ndarray, i: int
) -> Any:
    """Return `sum(couplings[i, j] * x[j])` in every lane."""
    # Two accumulators halve the dependency chain. Unsigned indices need no wraparound check.
    first = second = _broadcast(np.float32(0))
    k, end, one = np.uint64(row_starts[i]), np.uint64(row_starts[i + 1]), np.uint64(1)
    while k + one < end:
        first = _add_masked(first, _broadcast(couplings[k]), state[columns[k]])
        second = _add_masked(second, _broadcast(couplings[k + one]), state[columns[k + one]])
        k += np.uint64(2)
    if k < end:
        first = _add_masked(first, _broadcast(couplings[k]), state[columns[k]])
    return _add_masked(first, second, _ALL_LANES)


@compile_loop(_INDICES, _INDICES, *[make_array_type("float32", 1, writable=True)] * 2)
def clear_diagonal(
    row_starts: np.ndarray, columns: np.ndarray, couplings: np.ndarray, squared_norms: np.ndarray
) -> None:
    """Set the diagonal entries to zero, and compute the squared norm of each row.

    Args:
        row_starts: The CSR row pointers.
        columns: The CSR column indices.
        couplings: The CSR values; updated in place.
        squared_norms: The output, one element per variable.
    """
    for i in range(len(squared_norms)):
        total = np.float32(0)
        for k in range(row_starts[i], row_starts[i + 1]):
            if columns[k] == i:
                couplings[k] = 0
            total += couplings[k] * couplings[k]
        squared_norms[i] = total


@compile_loop(*_QUBO, make_array_type("uint16", 1, writable=True), _VALUES, _VALUES, uint64)
def run_sweeps(
    row_starts: np.ndarray,
    columns: np.ndarray,
    couplings: np.ndarray,
    linear: np.ndarray,
    state: np.ndarray,
    temperatures: np.ndarray,
    thresholds: np.ndarray,
    seed: int,
) -> bool:
    """Run one sweep per temperature, in place.

    Args:
        row_starts: The CSR row pointers.
        columns: The CSR column indices.
        couplings: The CSR values.
        linear: The linear coefficients.
        state: The replicas' bits.
        temperatures: One temperature per sweep.
        thresholds: `THRESHOLD_COUNT` acceptance thresholds at temperature 1, in random order.
        seed: The seed of the offsets into `thresholds`.

    Returns:
        Whether any bit changed in the last sweep.
    """
    random_state, changed_bits = np.uint64(seed), 0
    for temperature in temperatures:
        changed_bits = 0
        # Consecutive variables are often neighbors, and their visits could not overlap in the CPU pipeline.
        # So a block's even variables go first, then its odd ones while its rows are still in the cache.
        for half in range(2 * (len(state) // _BLOCK_SIZE + 1)):
            start = half // 2 * _BLOCK_SIZE
            for i in range(start + half % 2, min(start + _BLOCK_SIZE, len(state)), 2):
                random_state = random_state * np.uint64(6364136223846793005) + np.uint64(1)
                offset = random_state >> np.uint64(64 - _THRESHOLD_BITS)
                field = _sum_couplings(row_starts, columns, couplings, state, i)
                field = _add_masked(field, _broadcast(linear[i]), _ALL_LANES)
                bits = _update_bits(state[i], field, _broadcast(temperature), thresholds, offset)
                changed_bits |= bits ^ state[i]
                state[i] = bits
    return changed_bits != 0


@compile_loop(*_QUBO, make_array_type("uint16", 1), *[make_array_type("float64", 1, writable=True)] * 2)
def evaluate_state(
    row_starts: np.ndarray,
    columns: np.ndarray,
    couplings: np.ndarray,
    linear: np.ndarray,
    state: np.ndarray,
    objectives: np.ndarray,
    flip_costs: np.ndarray,
) -> None:
    """Compute each replica's objective, and the flip costs in the first replica.

    Args:
        row_starts: The CSR row pointers.
        columns: The CSR column indices.
        couplings: The CSR values.
        linear: The linear coefficients.
        state: The replicas' bits.
        objectives: The output, one zero-initialized element per lane.
        flip_costs: The output, one element per variable.
    """
    for i in range(len(state)):
        field, bits = _sum_couplings(row_starts, columns, couplings, state, i), state[i]
        flip_costs[i] = abs(linear[i] + _get_lane(field, 0))
        for lane in range(LANE_COUNT):
            objectives[lane] += ((bits >> lane) & 1) * (linear[i] + 0.5 * _get_lane(field, lane))


@compile_loop(
    *_QUBO,
    *[make_array_type("uint8", 1, writable=True)] * 2,
    make_array_type("uint32", 1, writable=True),
    int64,
)
def flip_components(
    row_starts: np.ndarray,
    columns: np.ndarray,
    couplings: np.ndarray,
    linear: np.ndarray,
    solution: np.ndarray,
    labels: np.ndarray,
    queue: np.ndarray,
    label: int,
) -> bool:
    """Flip each connected component of the variables with `label` whose flip lowers the objective.

    Args:
        row_starts: The CSR row pointers.
        columns: The CSR column indices.
        couplings: The CSR values.
        linear: The linear coefficients.
        solution: One 0 or 1 per variable; updated in place.
        labels: One 0 or 1 per variable. Bit 1 is set in place on each visited variable.
        queue: A work buffer with one more element than there are variables.
        label: 0 or 1.

    Returns:
        Whether a component was flipped.
    """
    has_improved = False
    for root in range(len(solution)):
        if labels[root] != label:
            continue
        queue[0], labels[root] = root, label + 2
        head, size, delta = 0, 1, 0.0
        while head < size:
            i = queue[head]
            head += 1
            field = np.float64(linear[i])
            for k in range(row_starts[i], row_starts[i + 1]):
                j = columns[k]
                # A neighbor in the component counts with the mean of its values before and after the flip.
                field += couplings[k] * (0.5 if labels[j] & 1 == label else solution[j])
                is_new = labels[j] == label
                queue[size] = j
                size += is_new
                labels[j] += 2 * is_new
            delta += -field if solution[i] else field
        if delta < 0:
            has_improved = True
            for head in range(size):
                solution[queue[head]] ^= 1
    return has_improved
