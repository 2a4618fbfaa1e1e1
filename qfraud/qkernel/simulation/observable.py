"""A weighted sum of fidelities as the expectation value of one observable.

The fidelity is linear in the density matrix, so the centers' density matrices can be summed first. For a
state a + ib, the real and imaginary parts of its density matrix sum to (a + b) a' + (b - a) b'. One part
is symmetric and one antisymmetric, so the sum preserves inner products, and one real matrix is enough.
"""

import numpy as np

from qfraud.parallel import limit_blas_threads, map_with_serial_blas, split_range
from qfraud.qkernel.circuits.feature_maps import FeatureMap
from qfraud.qkernel.simulation.statevector import simulate_states

MAX_OBSERVABLE_QUBITS = 11
_BLOCK_AMPLITUDE_COUNT = 2**16


def is_observable_faster(qubit_count: int, row_count: int, center_count: int) -> bool:
    """Compare the cost of an observable with that of the kernel matrix.

    Args:
        qubit_count: Circuit width.
        row_count: Number of rows to score.
        center_count: Number of terms in the weighted sum.

    Returns:
        Whether building and evaluating the observable takes fewer multiplications.
    """
    return 2 * (row_count + center_count) << qubit_count < 3 * row_count * center_count


def sum_density_matrices(
    feature_map: FeatureMap, centers: np.ndarray, coefficients: np.ndarray
) -> np.ndarray:
    """Build the observable of a weighted sum.

    Args:
        feature_map: The feature map.
        centers: Inputs whose density matrices are summed.
        coefficients: Weight of each center.

    Returns:
        A real square matrix with one row per amplitude.
    """
    a, b = simulate_states(feature_map, centers)
    with limit_blas_threads():
        return ((a + b) * coefficients) @ a.T + ((b - a) * coefficients) @ b.T


def compute_expectation_values(
    feature_map: FeatureMap, rows: np.ndarray, observable: np.ndarray
) -> np.ndarray:
    """Evaluate a weighted sum, at a cost independent of the number of its centers.

    Args:
        feature_map: The feature map.
        rows: Inputs, one column per feature.
        observable: A result of `sum_density_matrices`.

    Returns:
        The expectation value in each row's state.
    """

    def compute_block(block: slice) -> np.ndarray:
        states = simulate_states(feature_map, rows[block])
        mapped = observable @ states
        return (
            np.einsum("pkr,pkr->r", states, mapped)
            + np.einsum("kr,kr->r", states[1], mapped[0])
            - np.einsum("kr,kr->r", states[0], mapped[1])
        )

    block_size = int(np.clip(_BLOCK_AMPLITUDE_COUNT // len(observable), 64, 4096))
    return np.concatenate(map_with_serial_blas(compute_block, split_range(len(rows), block_size)))
