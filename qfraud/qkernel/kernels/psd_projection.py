"""Projection of a sampled training matrix onto the positive semidefinite cone."""

import numpy as np


def project_to_psd(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """Find a nearby positive semidefinite matrix with the same diagonal.

    Clipping negative eigenvalues alone increases the diagonal, and rescaling it would shrink training
    entries relative to test entries. All eigenvalues are therefore shifted first, to preserve the trace.

    Args:
        matrix: A symmetric matrix.

    Returns:
        The projected matrix, and its Frobenius distance from `matrix` relative to the norm of `matrix`.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    if eigenvalues[0] >= 0:
        return matrix, 0.0
    diagonal = np.maximum(matrix.diagonal(), 1e-12)
    shift = np.max((eigenvalues[::-1].cumsum() - diagonal.sum()) / np.arange(1, len(eigenvalues) + 1))
    is_positive = eigenvalues > shift
    factor = eigenvectors[:, is_positive] * np.sqrt(eigenvalues[is_positive] - shift)
    factor *= np.sqrt(diagonal / np.maximum((factor**2).sum(axis=1), 1e-300))[:, None]
    projected = factor @ factor.T
    np.fill_diagonal(projected, diagonal)
    return projected, float(np.linalg.norm(projected - matrix) / np.linalg.norm(matrix))
