"""Statistics of a Gram matrix that indicate whether a kernel is useful."""

import numpy as np
from numpy.typing import ArrayLike

from qfraud.errors import InputError
from qfraud.utils.validation import check_number


def target_alignment(gram: ArrayLike, labels: ArrayLike) -> float:
    """Compute the centered kernel-target alignment of Cortes et al. (2012).

    Args:
        gram: A square Gram matrix.
        labels: One of two labels for each row.

    Returns:
        The cosine between the centered matrix and the labels' outer product; NaN if either is constant.

    Raises:
        InputError: If the shapes do not match.
    """
    matrix, labels = _validate_gram(gram), np.asarray(labels)
    if labels.shape != (len(matrix),):
        raise InputError(f"labels must have shape ({len(matrix)},) to match gram; got {labels.shape}.")
    target = (labels == labels[0]) - np.mean(labels == labels[0])
    centered = matrix - matrix.mean(axis=0) - matrix.mean(axis=1)[:, None] + matrix.mean()
    scale = np.linalg.norm(centered) * (target @ target)
    return float(target @ centered @ target / scale) if scale else np.nan


def concentration(gram: ArrayLike) -> tuple[float, float]:
    """Summarize the off-diagonal entries. Resolving them takes about `1 / std**2` shots.

    Args:
        gram: A square Gram matrix.

    Returns:
        Their mean and standard deviation.

    Raises:
        InputError: If `gram` is not square.
    """
    matrix = _validate_gram(gram)
    entries = matrix[~np.eye(len(matrix), dtype=bool)]
    return float(entries.mean()), float(entries.std())


def geometric_difference(classical: ArrayLike, quantum: ArrayLike, ridge: float = 0.01) -> float:
    """Compute the geometric difference g of Huang et al. (2021).

    Args:
        classical: The classical Gram matrix of N rows.
        quantum: The quantum Gram matrix of the same rows.
        ridge: L2 regularization of the classical model.

    Returns:
        g. Near 1, the classical kernel can learn whatever the quantum kernel can. A value near sqrt(N)
        is necessary for a quantum advantage, but not sufficient.

    Raises:
        InputError: If the shapes differ or `ridge` is not positive.
    """
    check_number("ridge", ridge, 1e-12)
    classical, quantum = _validate_gram(classical), _validate_gram(quantum)
    if classical.shape != quantum.shape:
        raise InputError(
            f"classical has {len(classical):,} rows and quantum has {len(quantum):,}; they must be equal."
        )
    eigenvalues, eigenvectors = np.linalg.eigh(classical / classical.diagonal().mean())
    whitening = eigenvectors * (np.sqrt(eigenvalues.clip(0)) / (eigenvalues.clip(0) + ridge))
    spectral_norm = np.linalg.eigvalsh(whitening.T @ quantum @ whitening)[-1]
    return float(np.sqrt(spectral_norm / quantum.diagonal().mean()))


def _validate_gram(gram: ArrayLike) -> np.ndarray:
    """Return a square float64 matrix."""
    matrix = np.asarray(gram, dtype=np.float64)
    if matrix.ndim != 2 or not 2 <= len(matrix) == matrix.shape[1]:
        raise InputError(f"A Gram matrix must be square with at least 2 rows; got shape {matrix.shape}.")
    return matrix
