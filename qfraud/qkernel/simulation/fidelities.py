"""Fidelity matrices, computed in tiles so that no complex matrix is allocated."""

import numpy as np
from numba import boolean, int64

from qfraud.parallel import has_cluster, map_with_serial_blas, run_tasks, split_range
from qfraud.qkernel.circuits.feature_maps import FeatureMap
from qfraud.qkernel.simulation.statevector import simulate_states, validate_qubit_count
from qfraud.utils.jit import compile_loop, make_array_type
from qfraud.utils.progress import track_step

_TILE_SIZE = 192
_PANEL_ROW_COUNT, _TASK_ROW_COUNT = 6144, 2048
_PANEL_BYTES = 2**29
# Work is entries times amplitudes. Below these values, threads or a cluster cost more than they save.
_MIN_THREAD_WORK, _MIN_CLUSTER_WORK = 2**21, 2**31
_BATCH_AMPLITUDE_COUNT = 2**14

type _Request = tuple[FeatureMap, np.ndarray, np.ndarray | None]


def compute_fidelities(
    feature_map: FeatureMap, left: np.ndarray, right: np.ndarray | None = None
) -> np.ndarray:
    """Compute `|<phi(b)|phi(a)>|^2` for each row `a` of `left` and `b` of `right`.

    Args:
        feature_map: The feature map `phi`.
        left: Inputs of the matrix's rows.
        right: Inputs of the matrix's columns; None computes the symmetric matrix of `left`.

    Returns:
        The fidelity matrix.

    Raises:
        InputError: If the circuit is too wide to simulate.
    """
    columns, qubit_count = left if right is None else right, validate_qubit_count(feature_map, left)
    width, height = min(_PANEL_ROW_COUNT, _PANEL_BYTES // (24 << qubit_count)), _TASK_ROW_COUNT
    entry_count = len(left) * len(columns)
    if has_cluster() and entry_count << qubit_count >= _MIN_CLUSTER_WORK:
        height = min(height, -(-max(len(left), len(columns)) // 4))
    elif len(columns) <= width and entry_count <= _PANEL_ROW_COUNT**2:
        return _compute_panel(feature_map, left, right)
    tasks = []
    for column_slice in split_range(len(columns), min(width, height)):
        # A symmetric matrix needs only the diagonal block and the blocks above it.
        row_count = column_slice.start if right is None else len(left)
        tasks += [(row_slice, column_slice) for row_slice in split_range(row_count, height)]
        tasks += [(column_slice, column_slice)] if right is None else []
    matrix = np.empty((len(left), len(columns)))
    with track_step("Kernel matrix", len(tasks)) as advance:
        panels = run_tasks(_run_panel_task, (feature_map, left, right), tasks)
        for (row_slice, column_slice), panel in zip(tasks, panels, strict=True):
            matrix[row_slice, column_slice] = panel
            if right is None:
                matrix[column_slice, row_slice] = panel.T
            advance(1)
    return matrix


def _run_panel_task(request: _Request, slices: tuple[slice, slice]) -> np.ndarray:
    """Compute one block of the requested matrix."""
    (feature_map, left, right), (row_slice, column_slice) = request, slices
    if right is not None:
        return _compute_panel(feature_map, left[row_slice], right[column_slice])
    is_diagonal = row_slice == column_slice
    return _compute_panel(feature_map, left[row_slice], None if is_diagonal else left[column_slice])


def _compute_panel(feature_map: FeatureMap, left: np.ndarray, right: np.ndarray | None) -> np.ndarray:
    """Compute a matrix whose column states fit in memory, streaming the row states."""
    is_symmetric, columns = right is None, left if right is None else right
    qubit_count, max_length = feature_map.count_qubits(left.shape[1]), max(len(left), len(columns))
    n_jobs = 1 if len(left) * len(columns) << qubit_count < _MIN_THREAD_WORK else None
    tile_size = min(
        _TILE_SIZE, _PANEL_BYTES // (96 << qubit_count), max_length if n_jobs else -(-max_length // 2)
    )
    matrix = np.empty((len(left), len(columns)))

    def simulate_tiles(batch: slice) -> list[tuple[np.ndarray, np.ndarray]]:
        states = simulate_states(feature_map, columns[batch])
        difference = states[0] - states[1]
        return [(states[..., tile], difference[:, tile]) for tile in split_range(states.shape[2], tile_size)]

    def fill_tile_row(row_start: int) -> None:
        if is_symmetric:
            states = column_tiles[row_start // tile_size][0]
        else:
            states = simulate_states(feature_map, left[row_start : row_start + tile_size])
        total, buffer = states[0] + states[1], np.empty((3, tile_size * tile_size))
        for tile_index in range(row_start // tile_size if is_symmetric else 0, len(column_tiles)):
            column_states, difference = column_tiles[tile_index]
            width = column_states.shape[2]
            products = buffer[:, : states.shape[2] * width].reshape(3, -1, width)
            # Gauss's method: one complex product from three real products.
            np.matmul(states[0].T, column_states[0], out=products[0])
            np.matmul(states[1].T, column_states[1], out=products[1])
            np.matmul(total.T, difference, out=products[2])
            _write_tile(*products, row_start, tile_index * tile_size, is_symmetric, matrix)

    batches = split_range(
        len(columns), tile_size * max(1, (_BATCH_AMPLITUDE_COUNT >> qubit_count) // tile_size)
    )
    column_tiles = [tile for tiles in map_with_serial_blas(simulate_tiles, batches, n_jobs) for tile in tiles]
    map_with_serial_blas(fill_tile_row, range(0, len(left), tile_size), n_jobs)
    return matrix


@compile_loop(
    *[make_array_type("float64", 2)] * 3,
    int64,
    int64,
    boolean,
    make_array_type("float64", 2, writable=True),
    fast=True,
)
def _write_tile(
    real_products: np.ndarray,
    imaginary_products: np.ndarray,
    mixed_products: np.ndarray,
    row_start: int,
    column_start: int,
    is_symmetric: bool,
    matrix: np.ndarray,
) -> None:
    """Write a tile's squared moduli, and their transpose if the matrix is symmetric."""
    height, width = real_products.shape
    for i in range(height):
        target = matrix[row_start + i, column_start : column_start + width]
        for j in range(width):
            real = real_products[i, j] + imaginary_products[i, j]
            imaginary = mixed_products[i, j] - real_products[i, j] + imaginary_products[i, j]
            target[j] = min(real * real + imaginary * imaginary, 1.0)
    if is_symmetric:
        for j in range(width):
            source = matrix[row_start : row_start + height, column_start + j]
            target = matrix[column_start + j, row_start : row_start + height]
            for i in range(j if row_start == column_start else height):
                target[i] = source[i]
            if row_start == column_start:
                target[j] = 1.0
