"""The compiled loops of boosting, which train the models of all folds at once.

Gradients, histograms, margins and table cells end in an axis of `FOLD_COUNT` float32 lanes, one per fold
model, so one SIMD addition serves all models. A boosting step first maps each axis' bins onto a coarse grid,
in which every tree node is a rectangle, whose sums are four reads of a cumulative histogram.
"""

import math
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir

from qfraud.qboost.constants import FOLD_COUNT
from qfraud.utils.jit import compile_inline, compile_intrinsic, compile_loop, make_array_type

GRID_SIZE = 16  # intervals per axis in one step
_CORNER_COUNT = GRID_SIZE + 1  # a cumulative histogram starts with a row and a column of zeros
_HISTOGRAM_SIZE = _CORNER_COUNT**2
_NODE_COUNT = 15  # a tree of depth 3; the children of node n are 2n + 1 and 2n + 2

_to_float32 = cast(Callable[[float], float], np.float32)  # a Python float would widen the arithmetic
_ZERO, _HALF = _to_float32(0), _to_float32(0.5)
_L2_PENALTY = _to_float32(0.3)
_MAX_DELTA_STEP = _to_float32(1.5)  # the Newton step overshoots at fraud rates near zero
_MIN_LEAF_WEIGHT = _to_float32(0.2)  # hessian plus absolute gradient, in observed or expected frauds


def allocate_lanes(*shape: int) -> np.ndarray:
    """Allocate zeros such that no vector of lanes straddles two cache lines.

    Args:
        *shape: The leading dimensions.

    Returns:
        A float32 array of shape (*shape, FOLD_COUNT).
    """
    size = math.prod(shape) * FOLD_COUNT
    buffer = np.zeros(size + FOLD_COUNT, np.float32)
    start = -buffer.ctypes.data % (FOLD_COUNT * buffer.itemsize) // buffer.itemsize
    return buffer[start : start + size].reshape(*shape, FOLD_COUNT)


class TreeBuilder:
    """Fits one tree per fold model to each of a fixed number of candidate pairs.

    Args:
        candidate_count: The number of pairs per call.
    """

    def __init__(self, candidate_count: int) -> None:
        self._histograms = allocate_lanes(candidate_count, 2, _HISTOGRAM_SIZE)
        self._leaf_values = allocate_lanes(candidate_count, GRID_SIZE, GRID_SIZE)
        self._rectangles = np.zeros((_NODE_COUNT, 2, 2), np.int64)
        self._node_values = np.zeros((_NODE_COUNT, 3), np.float32)

    def fit_trees(
        self,
        bins: np.ndarray,
        pairs: np.ndarray,
        grids: np.ndarray,
        directions: np.ndarray,
        derivatives: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fit depth-3 trees by Newton's method.

        Args:
            bins: Shape (axis_count, row_count).
            pairs: The two axis indices of each candidate.
            grids: The grid interval of each bin, of shape (candidate_count, 2, BIN_COUNT).
            directions: The monotonic constraint of each axis.
            derivatives: Negative gradients, then hessians, of shape (2, row_count, FOLD_COUNT).

        Returns:
            The deviance reductions, of shape (candidate_count, FOLD_COUNT), and the value of each grid cell,
            of shape (candidate_count, GRID_SIZE, GRID_SIZE, FOLD_COUNT), valid until the next call.
        """
        self._histograms.fill(0)
        _build_histograms(bins, pairs, grids, derivatives, self._histograms)
        gains = np.zeros((len(pairs), FOLD_COUNT), np.float32)
        _grow_trees(
            self._histograms.reshape(len(pairs), 2, -1),
            grids.max(axis=2),
            directions[pairs],
            self._rectangles,
            self._node_values,
            gains,
            self._leaf_values,
        )
        return gains, self._leaf_values


@compile_intrinsic
def _add_lanes(typing_context: Any, target: Any, target_index: Any, source: Any, source_index: Any) -> Any:
    """Add one vector of lanes to another, by flat vector index. LLVM does not vectorize so short a loop."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def get_pointer(position: int) -> Any:
            data = context.make_array(signature.args[position])(context, builder, arguments[position]).data
            vectors = builder.bitcast(data, ir.VectorType(ir.FloatType(), FOLD_COUNT).as_pointer())
            return builder.gep(vectors, [arguments[position + 1]])

        total = builder.fadd(builder.load(get_pointer(0), align=4), builder.load(get_pointer(2), align=4))
        builder.store(total, get_pointer(0), align=4)

    return numba.void(target, numba.intp, source, numba.intp), generate


@compile_loop(
    make_array_type("uint8", 2),
    make_array_type("int64", 2),
    make_array_type("uint8", 3),
    make_array_type("float32", 4),
    make_array_type("float32", 2, writable=True),
)
def add_tables(
    bins: np.ndarray, pairs: np.ndarray, grids: np.ndarray, tables: np.ndarray, margins: np.ndarray
) -> None:
    """Add each row's cell of each table to its margins, in all lanes.

    Args:
        bins: Shape (axis_count, row_count).
        pairs: The two axis indices of each table.
        grids: The table row, and the table column, of each bin; shape (table_count, 2, BIN_COUNT).
        tables: Shape (table_count, size, size, FOLD_COUNT).
        margins: Shape (row_count, FOLD_COUNT); updated in place.
    """
    size = tables.shape[1]
    for table in range(pairs.shape[0]):
        first, second = pairs[table, 0], pairs[table, 1]
        for row in range(margins.shape[0]):
            table_row = table * size + grids[table, 0, bins[first, row]]
            _add_lanes(margins, row, tables, table_row * size + grids[table, 1, bins[second, row]])


@compile_loop(
    make_array_type("uint8", 2),
    make_array_type("int64", 2),
    make_array_type("uint8", 3),
    make_array_type("float32", 4),
    numba.int64,
    make_array_type("float32", 1, writable=True),
)
def add_tables_in_lane(
    bins: np.ndarray,
    pairs: np.ndarray,
    grids: np.ndarray,
    tables: np.ndarray,
    lane: int,
    margin: np.ndarray,
) -> None:
    """Do the work of `add_tables` for one lane.

    Args:
        bins: As for `add_tables`.
        pairs: As for `add_tables`.
        grids: As for `add_tables`.
        tables: As for `add_tables`.
        lane: The lane to read.
        margin: One value per row; updated in place.
    """
    for table in range(pairs.shape[0]):
        first, second = pairs[table, 0], pairs[table, 1]
        for row in range(margin.shape[0]):
            table_row, table_column = grids[table, 0, bins[first, row]], grids[table, 1, bins[second, row]]
            margin[row] += tables[table, table_row, table_column, lane]


@compile_loop(
    make_array_type("uint8", 2),
    make_array_type("int64", 2),
    make_array_type("uint8", 3),
    make_array_type("float32", 3),
    make_array_type("float32", 4, writable=True),
)
def _build_histograms(
    bins: np.ndarray, pairs: np.ndarray, grids: np.ndarray, derivatives: np.ndarray, histograms: np.ndarray
) -> None:
    """Add the derivatives to zeroed histograms, and make those cumulative along both axes."""
    row_count = derivatives.shape[1]
    for candidate in range(pairs.shape[0]):
        first, second, start = pairs[candidate, 0], pairs[candidate, 1], 2 * _HISTOGRAM_SIZE * candidate
        for row in range(row_count):
            cell = (
                grids[candidate, 0, bins[first, row]] * _CORNER_COUNT + grids[candidate, 1, bins[second, row]]
            )
            cell += start + _CORNER_COUNT + 1
            _add_lanes(histograms, cell, derivatives, row)
            _add_lanes(histograms, cell + _HISTOGRAM_SIZE, derivatives, row + row_count)
        for cell in range(2 * _HISTOGRAM_SIZE):
            if cell % _CORNER_COUNT:
                _add_lanes(histograms, start + cell, histograms, start + cell - 1)
        for cell in range(start + _CORNER_COUNT, start + _HISTOGRAM_SIZE):
            _add_lanes(histograms, cell, histograms, cell - _CORNER_COUNT)
            _add_lanes(histograms, cell + _HISTOGRAM_SIZE, histograms, cell + _HISTOGRAM_SIZE - _CORNER_COUNT)


@compile_inline
def _fit_leaf(gradient: float, hessian: float, low: float, high: float) -> tuple[float, float]:
    """Return the Newton step clipped to [low, high], and its deviance reduction."""
    value = gradient / (hessian + _L2_PENALTY)
    value = value if value > low else low
    value = value if value < high else high
    return value, value * (gradient + gradient - value * (hessian + _L2_PENALTY))


@compile_inline
def _sum_strip(histograms: np.ndarray, candidate: int, lower: int, upper: int) -> tuple[float, float]:
    """Return the gradient and the hessian between two corners of the cumulative histograms."""
    upper_index, lower_index = np.uint64(upper), np.uint64(lower)
    return (
        histograms[candidate, 0, upper_index] - histograms[candidate, 0, lower_index],
        histograms[candidate, 1, upper_index] - histograms[candidate, 1, lower_index],
    )


@compile_loop(
    make_array_type("float32", 3),
    make_array_type("uint8", 2),
    make_array_type("float32", 2),
    make_array_type("int64", 3, writable=True),
    make_array_type("float32", 2, writable=True),
    make_array_type("float32", 2, writable=True),
    make_array_type("float32", 4, writable=True),
)
def _grow_trees(
    histograms: np.ndarray,
    last_intervals: np.ndarray,
    directions: np.ndarray,
    rectangles: np.ndarray,
    node_values: np.ndarray,
    gains: np.ndarray,
    leaf_values: np.ndarray,
) -> None:
    """Grow each candidate's tree in each lane, breadth first.

    `rectangles[node, axis]` holds a node's start and stop on the grid; an empty range marks an absent node.
    `node_values[node]` holds the lower and upper bound that keep its subtree monotonic, then its value.
    """
    for tree in range(gains.shape[0] * FOLD_COUNT):
        candidate, lane = tree // FOLD_COUNT, tree % FOLD_COUNT
        for node in range(_NODE_COUNT):
            rectangles[node, 0, 1] = 0
        rectangles[0, 0, 1], rectangles[0, 1, 1] = (
            last_intervals[candidate, 0] + 1,
            last_intervals[candidate, 1] + 1,
        )
        node_values[0, 0], node_values[0, 1] = -_MAX_DELTA_STEP, _MAX_DELTA_STEP
        for node in range(_NODE_COUNT):
            if not rectangles[node, 0, 1]:
                continue
            low, high = node_values[node, 0], node_values[node, 1]
            best_gain, best_axis, best_split, best_left, best_right = _ZERO, 0, 0, _ZERO, _ZERO
            for axis in range(2 if node < _NODE_COUNT // 2 else 0):
                stride, other_stride = (
                    FOLD_COUNT * (1 if axis else _CORNER_COUNT),
                    FOLD_COUNT * (_CORNER_COUNT if axis else 1),
                )
                lower = lane + rectangles[node, 1 - axis, 0] * other_stride
                upper = lane + rectangles[node, 1 - axis, 1] * other_stride
                start, stop = rectangles[node, axis, 0], rectangles[node, axis, 1]
                start_gradient, start_hessian = _sum_strip(
                    histograms, candidate, lower + start * stride, upper + start * stride
                )
                stop_gradient, stop_hessian = _sum_strip(
                    histograms, candidate, lower + stop * stride, upper + stop * stride
                )
                _, parent_gain = _fit_leaf(
                    stop_gradient - start_gradient, stop_hessian - start_hessian, low, high
                )
                for split in range(start + 1, stop):
                    gradient, hessian = _sum_strip(
                        histograms, candidate, lower + split * stride, upper + split * stride
                    )
                    left, left_gain = _fit_leaf(gradient - start_gradient, hessian - start_hessian, low, high)
                    right, right_gain = _fit_leaf(stop_gradient - gradient, stop_hessian - hessian, low, high)
                    if (
                        left_gain + right_gain - parent_gain > best_gain
                        and directions[candidate, axis] * (right - left) >= 0
                        and hessian - start_hessian + abs(gradient - start_gradient) >= _MIN_LEAF_WEIGHT
                        and stop_hessian - hessian + abs(stop_gradient - gradient) >= _MIN_LEAF_WEIGHT
                    ):
                        best_gain = left_gain + right_gain - parent_gain
                        best_axis, best_split, best_left, best_right = axis, split, left, right
            if not best_split:
                for row in range(rectangles[node, 0, 0], rectangles[node, 0, 1]):
                    for column in range(rectangles[node, 1, 0], rectangles[node, 1, 1]):
                        leaf_values[candidate, np.uint64(row), np.uint64(column), lane] = node_values[node, 2]
                continue
            gains[candidate, lane] += best_gain
            for side in range(2):
                child = 2 * node + 1 + side
                for axis in range(2):
                    rectangles[child, axis, 0], rectangles[child, axis, 1] = (
                        rectangles[node, axis, 0],
                        rectangles[node, axis, 1],
                    )
                rectangles[child, best_axis, 1 - side] = best_split
                node_values[child, 0], node_values[child, 1] = low, high
                node_values[child, 2] = best_right if side else best_left
                if directions[candidate, best_axis]:
                    bound = side if directions[candidate, best_axis] < 0 else 1 - side
                    node_values[child, bound] = (best_left + best_right) * _HALF
