"""Simulation of noisy circuits on a linear chain of qubits in the Pauli basis, vectorized over rows.

A state or a measurement operator is a real vector of 4**n Pauli coefficients, with qubit 0 as the least
significant digit. A noisy gate is a Pauli transfer matrix on one qubit or on two adjacent qubits.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Channel(NamedTuple):
    """A Pauli transfer matrix at a position of the chain.

    Attributes:
        qubit: Index of the lowest qubit that it acts on.
        matrix: Shape (4, 4) for `qubit` or (16, 16) for `qubit` and the next; or one such matrix per row.
    """

    qubit: int
    matrix: np.ndarray


def build_rz_matrices(angles: np.ndarray) -> np.ndarray:
    """Build the Pauli transfer matrices of `rz` gates.

    Args:
        angles: One angle per row.

    Returns:
        An array of shape `(len(angles), 4, 4)`.
    """
    matrix = np.zeros((len(angles), 4, 4))
    matrix[:, 0, 0] = matrix[:, 3, 3] = 1
    matrix[:, 1, 1] = matrix[:, 2, 2] = np.cos(angles)
    matrix[:, 2, 1] = np.sin(angles)
    matrix[:, 1, 2] = -matrix[:, 2, 1]
    return matrix


def fuse_channels(channels: Iterable[Channel], qubit_count: int, row_count: int) -> list[Channel]:
    """Multiply consecutive channels together, to minimize the passes over the Pauli vector.

    Args:
        channels: Channels in order of application.
        qubit_count: Length of the chain.
        row_count: Number of rows.

    Returns:
        Equivalent channels, each with one matrix per row.
    """
    identity = np.eye(4)
    pending = [identity] * qubit_count  # single-qubit matrices not yet in `fused`
    fused: list[Channel] = []
    last_index: dict[int, int] = {}  # each qubit's last channel in `fused`
    for qubit, matrix in channels:
        if matrix.shape[-1] == 4:
            pending[qubit] = matrix @ pending[qubit]
            continue
        matrix = matrix @ _compute_kronecker(pending[qubit + 1], pending[qubit])
        pending[qubit] = pending[qubit + 1] = identity
        if qubit in last_index and last_index[qubit] == last_index.get(qubit + 1):
            fused[last_index[qubit]] = Channel(qubit, matrix @ fused[last_index[qubit]].matrix)
        else:
            last_index[qubit] = last_index[qubit + 1] = len(fused)
            fused.append(Channel(qubit, matrix))
    for qubit, matrix in enumerate(pending):
        if qubit not in last_index:
            fused.append(Channel(qubit, matrix))
            continue
        low_qubit, previous = fused[last_index[qubit]]
        factors = (identity, matrix) if low_qubit == qubit else (matrix, identity)
        fused[last_index[qubit]] = Channel(low_qubit, _compute_kronecker(*factors) @ previous)
    return [
        Channel(qubit, np.broadcast_to(matrix, (row_count, *matrix.shape[-2:]))) for qubit, matrix in fused
    ]


def apply_channels(initial: np.ndarray, channels: list[Channel], row_slice: slice) -> np.ndarray:
    """Apply channels to a product of single-qubit Pauli vectors.

    Args:
        initial: The initial Pauli vector of each qubit, shape `(qubit_count, 4)`.
        channels: A result of `fuse_channels`.
        row_slice: The rows whose matrices are applied.

    Returns:
        One Pauli vector per row.
    """
    row_count = row_slice.stop - row_slice.start
    # The vector covers only the qubits from `low` to `high`, and grows when a channel needs others.
    low = high = channels[0].qubit
    vector = np.tile(initial[low], (row_count, 1))
    for qubit, matrices in channels:
        matrix, size = matrices[row_slice], matrices.shape[-1]
        while low > qubit:
            low -= 1
            vector = (vector.reshape(-1, 1) @ initial[low][None]).reshape(row_count, -1)
        while high < qubit + (size == 16):
            high += 1
            vector = (initial[high][:, None] * vector.reshape(row_count, 1, -1)).reshape(row_count, -1)
        if qubit == low:
            vector = vector.reshape(row_count, -1, size) @ matrix.transpose(0, 2, 1)
        else:
            vector = matrix[:, None] @ vector.reshape(row_count, -1, size, 4 ** (qubit - low))
    return vector.reshape(row_count, -1)


def _compute_kronecker(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """Return the Kronecker product of two (stacks of) 4 by 4 matrices."""
    product = high[..., :, None, :, None] * low[..., None, :, None, :]
    return product.reshape(*product.shape[:-4], 16, 16)
