"""Evaluation of expressions by one compiled loop, for one row or millions.

Expressions are flattened into instructions. Instruction i writes register i, which holds a chunk of rows.
"""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np

from qfraud.parallel import map_in_threads, split_range
from qfraud.qboost.constants import BIN_COUNT
from qfraud.qboost.features.expressions import Binned, Column, Comparison, Expression, Lookup, Projection
from qfraud.utils.jit import compile_loop, make_array_type
from qfraud.utils.stored import Stored

_COLUMN, _BIN, _LOOKUP, _DIFFERENCE, _RATIO, _PROJECTION = range(6)
_KEY_RADIX = 1_048_583  # a prime above the encoder's category limit, whose cube fits an int64
_CHUNK_ROW_COUNT = 120  # its registers stay in cache; not a power of two, which would alias cache sets
BLOCK_ROW_COUNT = 8192  # the work of one thread at a time
_NO_VALUES, _NO_BINS = np.empty((0, 0)), np.empty((0, 0), np.uint8)


class Program(Stored):
    """Evaluates a list of expressions. A shared subexpression is evaluated once.

    Args:
        expressions: The outputs.
    """

    def __init__(self, expressions: Sequence[Expression]) -> None:
        self.expressions = list(expressions)
        assembler = _Assembler()
        outputs = np.array([assembler.add_expression(output) for output in expressions], np.int64)
        self._code, self._column_count = (*assembler.build_arrays(), outputs), assembler.column_count

    def evaluate(self, matrix: np.ndarray) -> np.ndarray:
        """Evaluate the expressions, on threads.

        Args:
            matrix: Encoded rows.

        Returns:
            Values of shape (expression_count, row_count).
        """
        values = np.empty((len(self.expressions), len(matrix)))
        self._execute(matrix, values, _NO_BINS)
        return values

    def assign_bins(self, matrix: np.ndarray) -> np.ndarray:
        """Evaluate expressions that are all `Binned`, on threads.

        Args:
            matrix: Encoded rows.

        Returns:
            uint8 bins of shape (expression_count, row_count).
        """
        bins = np.empty((len(self.expressions), len(matrix)), np.uint8)
        self._execute(matrix, _NO_VALUES, bins)
        return bins

    def _execute(self, matrix: np.ndarray, values: np.ndarray, bins: np.ndarray) -> None:
        if matrix.shape[1] < self._column_count:
            raise ValueError(f"Expected at least {self._column_count} columns; got {matrix.shape[1]}.")

        def execute_block(rows: slice) -> None:
            registers = np.empty((len(self._code[0]), min(_CHUNK_ROW_COUNT, len(matrix))))
            _execute_instructions(matrix, rows.start, rows.stop, *self._code, registers, values, bins)

        map_in_threads(execute_block, split_range(len(matrix), BLOCK_ROW_COUNT))

    def _restore_state(self, state: dict[str, Any]) -> None:
        Program.__init__(self, state["expressions"])


def pack_keys(keys: np.ndarray) -> np.ndarray:
    """Combine the operands of each lookup key into one integer, preserving their lexicographic order.

    Args:
        keys: As `Lookup.keys`.

    Returns:
        One non-negative int64 per key.
    """
    packed = np.zeros(len(keys), np.int64)
    for codes in keys.T:
        packed = packed * _KEY_RADIX + codes + 1
    return packed


class _Assembler:
    """Flattens expressions into the arrays that `_execute_instructions` reads."""

    def __init__(self) -> None:
        self.column_count = 0
        self._registers: dict[Expression | int, int] = {}
        self._instructions: list[tuple[int, ...]] = []
        self._integers, self._floats = [np.zeros(0, np.int64)], [np.zeros(0)]
        self._integer_count = self._float_count = 0

    def add_expression(self, expression: Expression) -> int:
        """Append the instructions of an expression, unless present, and return its register index."""
        identity = expression.index if isinstance(expression, Column) else expression
        if identity not in self._registers:
            operands = [self.add_expression(operand) for operand in expression.get_operands()]
            opcode, integers, floats = self._encode_parameters(expression)
            self._registers[identity] = len(self._instructions)
            self._instructions.append((opcode, len(operands), self._integer_count, self._float_count))
            self._integers.append(np.concatenate([operands, integers], dtype=np.int64, casting="unsafe"))
            self._floats.append(floats)
            self._integer_count += len(self._integers[-1])
            self._float_count += len(floats)
        return self._registers[identity]

    def build_arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the instructions, their integer parameters and their float parameters."""
        instructions = np.array(self._instructions, np.int64).reshape(-1, 4)
        return instructions, np.concatenate(self._integers), np.concatenate(self._floats, dtype=np.float64)

    def _encode_parameters(self, expression: Expression) -> tuple[int, Any, Any]:
        """Return the opcode, the integer parameters and the float parameters of one instruction."""
        match expression:
            case Column(index):
                self.column_count = max(self.column_count, index + 1)
                return _COLUMN, [index], []
            case Binned(_, edges, missing_bin):
                padded = np.full(BIN_COUNT, np.nan)
                padded[0], padded[1 : 1 + len(edges)] = missing_bin, edges
                return _BIN, [], padded
            case Lookup(_, keys, values, default):
                # A hash table with chaining: the bucket count, each bucket's start, and the keys by bucket.
                packed, bucket_count = pack_keys(keys), 2 * len(keys) + 1
                buckets = packed % bucket_count
                order = np.argsort(buckets)
                ends = np.bincount(buckets, minlength=bucket_count).cumsum()
                integers = np.concatenate([[bucket_count, 0], ends, packed[order]])
                return _LOOKUP, integers, np.append(default, values[order])
            case Comparison(_, _, is_ratio):
                return _RATIO if is_ratio else _DIFFERENCE, [], []
            case Projection(_, low, high, centers, coefficients):
                return _PROJECTION, [], np.column_stack([low, high, centers, coefficients]).ravel()
        raise ValueError(f"unknown expression type {type(expression).__name__}")


@compile_loop(
    make_array_type("float64", 2, "A"),
    numba.int64,
    numba.int64,
    make_array_type("int64", 2),
    make_array_type("int64", 1),
    make_array_type("float64", 1),
    make_array_type("int64", 1),
    make_array_type("float64", 2, writable=True),
    make_array_type("float64", 2, writable=True),
    make_array_type("uint8", 2, writable=True),
)
def _execute_instructions(
    matrix: np.ndarray,
    start: int,
    stop: int,
    instructions: np.ndarray,
    integers: np.ndarray,
    floats: np.ndarray,
    outputs: np.ndarray,
    registers: np.ndarray,
    values: np.ndarray,
    bins: np.ndarray,
) -> None:
    """Write the outputs of rows `start:stop` to whichever of `values` and `bins` is not empty.

    Unsigned indices avoid numba's wraparound checks, which would prevent vectorization.
    """
    while start < stop:
        row_count = stop - start if stop - start < _CHUNK_ROW_COUNT else _CHUNK_ROW_COUNT
        for target in range(instructions.shape[0]):
            opcode, operand_count = instructions[target, 0], instructions[target, 1]
            integer_start, float_start = instructions[target, 2], instructions[target, 3]
            first = integers[integer_start]
            if opcode == _COLUMN:
                for row in range(row_count):
                    registers[target, row] = matrix[np.uint64(start + row), first]
            elif opcode == _BIN:
                # A branchless search: a vectorized pass finds the octet of edges, then 3 bisections.
                for row in range(row_count):
                    octet = 0
                    for boundary in range(8, BIN_COUNT, 8):
                        octet += registers[first, row] >= floats[np.uint64(float_start + boundary)]
                    registers[target, row] = octet
                for row in range(row_count):
                    value, position = (
                        registers[first, row],
                        float_start + 8 * np.int64(registers[target, row]),
                    )
                    position += 4 * (value >= floats[np.uint64(position + 4)])
                    position += 2 * (value >= floats[np.uint64(position + 2)])
                    position += value >= floats[np.uint64(position + 1)]
                    registers[target, row] = (
                        position - float_start + 1 if value == value else floats[float_start]
                    )
            elif opcode == _LOOKUP:
                bucket_count = integers[integer_start + operand_count]
                bucket_start = integer_start + operand_count + 1
                for row in range(row_count):
                    key = np.int64(0)
                    for operand in range(integer_start, integer_start + operand_count):
                        value = registers[np.uint64(integers[np.uint64(operand)]), row]
                        key = key * _KEY_RADIX + np.int64(value + 1 if value >= 0 else 0)
                    bucket, found = np.uint64(bucket_start) + np.uint64(key) % np.uint64(bucket_count), 0
                    for entry in range(integers[bucket], integers[bucket + np.uint64(1)]):
                        is_match = integers[np.uint64(bucket_start + bucket_count + 1 + entry)] == key
                        found = entry + 1 if is_match else found
                    registers[target, row] = floats[np.uint64(float_start + found)]
            elif opcode == _PROJECTION:
                for row in range(row_count):
                    registers[target, row] = 0.0
                for term in range(operand_count):
                    source, offset = integers[integer_start + term], float_start + 4 * term
                    low, high, center, coefficient = (
                        floats[offset],
                        floats[offset + 1],
                        floats[offset + 2],
                        floats[offset + 3],
                    )
                    for row in range(row_count):
                        value = registers[source, row]
                        clipped = low if value < low else high if value > high else value
                        registers[target, row] += coefficient * (clipped - center) if value == value else 0.0
            else:
                second = integers[integer_start + 1]
                for row in range(row_count):
                    left, right = registers[first, row], registers[second, row]
                    registers[target, row] = left / right if opcode == _RATIO else left - right
        for output in range(values.shape[0]):
            source = outputs[output]
            for row in range(row_count):
                values[output, np.uint64(start + row)] = registers[source, row]
        for output in range(bins.shape[0]):
            source = outputs[output]
            for row in range(row_count):
                bins[output, np.uint64(start + row)] = np.int32(registers[source, row])
        start += row_count
