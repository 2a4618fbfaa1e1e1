"""Gaussian kernels on the inputs, and on the single-qubit reduced states of a feature map."""

from collections.abc import Sequence
from typing import override

import numpy as np

from qfraud.parallel import map_with_serial_blas, split_range
from qfraud.qkernel.circuits.conversion import FeatureMapLike, resolve_feature_map
from qfraud.qkernel.circuits.feature_maps import Entanglement, FeatureMap
from qfraud.qkernel.kernels.base import Kernel
from qfraud.qkernel.simulation.statevector import simulate_states, validate_qubit_count
from qfraud.utils.validation import check_number

_BLOCK_VALUE_COUNT = 2**17


class RBFKernel(Kernel):
    """The classical control, `exp(-|a - b|^2)`.

    Args:
        bandwidth: Multiplier of the inputs.
    """

    def __init__(self, bandwidth: float = 1.0) -> None:
        self.bandwidth = bandwidth

    @override
    def _compute_matrix(self, left: np.ndarray, right: np.ndarray | None) -> np.ndarray:
        return compute_gaussian(left, left if right is None else right)


class ProjectedKernel(Kernel):
    """`exp(-gamma * sum over qubits of |rho(a) - rho(b)|^2)`, where `rho` is a qubit's reduced state.

    From Huang et al., "Power of data in quantum machine learning" (2021). It is simulated exactly.

    Args:
        feature_map: As for `QuantumKernel`.
        reps: As for `QuantumKernel`.
        entanglement: As for `QuantumKernel`.
        alpha: As for `QuantumKernel`.
        couplings: As for `QuantumKernel`.
        bandwidth: Multiplier from the inputs to the circuit's parameters.
        gamma: Multiplier of the squared distance.
    """

    def __init__(
        self,
        feature_map: FeatureMapLike = "zz",
        reps: int | None = None,
        entanglement: Entanglement | None = None,
        *,
        alpha: float | None = None,
        couplings: Sequence[float] | None = None,
        bandwidth: float = 1.0,
        gamma: float = 1.0,
    ) -> None:
        self.feature_map = feature_map
        self.reps = reps
        self.entanglement = entanglement
        self.alpha = alpha
        self.couplings = couplings
        self.bandwidth = bandwidth
        self.gamma = gamma

    def get_feature_map(self) -> FeatureMap:
        """Resolve the parameters that describe the circuit.

        Returns:
            The feature map.
        """
        return resolve_feature_map(self.feature_map, self.reps, self.entanglement, self.alpha, self.couplings)

    @override
    def _compute_matrix(self, left: np.ndarray, right: np.ndarray | None) -> np.ndarray:
        check_number("gamma", self.gamma, 0)
        feature_map = self.get_feature_map()
        scale = np.sqrt(self.gamma / 2)  # |rho - rho'|^2 is half the squared distance of the Bloch vectors
        left_points = scale * _compute_bloch_vectors(feature_map, left)
        right_points = left_points if right is None else scale * _compute_bloch_vectors(feature_map, right)
        return compute_gaussian(left_points, right_points)


def _compute_bloch_vectors(feature_map: FeatureMap, rows: np.ndarray) -> np.ndarray:
    """Return each row's expectation values of X, Y and Z, qubit by qubit."""
    qubit_count = validate_qubit_count(feature_map, rows)

    def compute_block(block: slice) -> np.ndarray:
        states, columns = simulate_states(feature_map, rows[block]), []
        for qubit in range(qubit_count):
            zero, one = np.moveaxis(states.reshape(2, -1, 2, 1 << qubit, states.shape[2]), 2, 0)
            columns += [
                2 * np.einsum("pijr,pijr->r", zero, one),
                2 * (np.einsum("ijr,ijr->r", zero[0], one[1]) - np.einsum("ijr,ijr->r", zero[1], one[0])),
                2 * np.einsum("pijr,pijr->r", zero, zero) - 1,
            ]
        return np.column_stack(columns)

    return np.vstack(
        map_with_serial_blas(compute_block, split_range(len(rows), max(1, _BLOCK_VALUE_COUNT >> qubit_count)))
    )


def compute_gaussian(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Compute `exp(-|a - b|^2)` for each pair of rows, from one matrix product.

    Args:
        left: Rows a.
        right: Rows b, of the same floating-point type.

    Returns:
        An array of that type, of shape (len(left), len(right)).
    """
    center = right.mean(axis=0)
    left, right = left - center, right - center
    rows = np.column_stack([2 * left, -(left**2).sum(axis=1), np.ones(len(left), left.dtype)])
    columns = np.vstack([right.T, np.ones(len(right), right.dtype), -(right**2).sum(axis=1)])
    matrix = np.empty((len(left), len(right)), left.dtype)

    def fill_block(block: slice) -> None:
        exponents = np.matmul(rows[block], columns, out=matrix[block])
        np.exp(np.minimum(exponents, 0, out=exponents), out=exponents)

    map_with_serial_blas(fill_block, split_range(len(left), max(1, _BLOCK_VALUE_COUNT // len(right))))
    return matrix
