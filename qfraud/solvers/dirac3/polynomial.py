"""Conversion of a problem to Dirac-3's polynomial file, and the device's resolution."""

from typing import Any

import numpy as np

from qfraud.errors import InputError
from qfraud.solvers.problem import Problem, SimplexProblem

#: The number of quantization steps of the device's coefficients, and of its weights.
RESOLUTION = 200


def compute_coefficients(problem: Problem) -> np.ndarray:
    """Compute one coefficient per term of a problem's polynomial.

    Args:
        problem: The problem; its `max_nonzero` is ignored.

    Returns:
        An upper triangular matrix with the off-diagonal entries doubled: of the homogeneous form of a
        simplex problem, or of a binary problem's `J` with `C` added to the diagonal.
    """
    if isinstance(problem, SimplexProblem):
        matrix, _ = problem.to_homogeneous_form()
    else:
        matrix = problem.to_dense() + np.diag(problem.C)
    # Cancellation leaves rounding errors, which must not be submitted as a paid job.
    matrix[np.abs(matrix) <= 1e-15 * problem.scale] = 0
    return np.triu(matrix) + np.triu(matrix, 1)


def polynomial_file(problem: Problem) -> dict[str, Any]:
    """Convert a problem, without reformulation, to the argument of `QciClient.upload_file`.

    Args:
        problem: A simplex problem, or a binary problem for an integer job with two levels per variable.

    Returns:
        The polynomial file. The polynomial differs from the objective by a constant.

    Raises:
        InputError: If the problem has a `max_nonzero`.
    """
    if problem.capped:
        raise InputError("A Dirac-3 polynomial file cannot express `max_nonzero`; export to .npz or .lp.")
    coefficients = compute_coefficients(problem)
    rows, columns = np.nonzero(coefficients)
    # Variables count from 1. Index 0 pads a linear term, which is what a binary variable's square is.
    indices = np.column_stack([np.where(problem.binary & (rows == columns), 0, rows + 1), columns + 1])
    terms = zip(indices.tolist(), coefficients[rows, columns].tolist(), strict=True)
    polynomial = {
        "num_variables": problem.size,
        "min_degree": 2 if indices.all() else 1,
        "max_degree": 2,
        "data": [{"idx": index_pair, "val": value} for index_pair, value in terms],
    }
    return {"file_name": "qfraud-weights", "file_config": {"polynomial": polynomial}}


def normalize_coefficients(coefficients: np.ndarray) -> np.ndarray:
    """Scale coefficients to a largest magnitude of 1.

    Args:
        coefficients: A result of `compute_coefficients`.

    Returns:
        The scaled coefficients, or zeros if all are zero.
    """
    return coefficients / (np.abs(coefficients).max() or 1.0)


def quantize_coefficients(coefficients: np.ndarray) -> np.ndarray:
    """Round coefficients to the device's resolution.

    Args:
        coefficients: A result of `compute_coefficients`.

    Returns:
        Integers from `-RESOLUTION` to `RESOLUTION`.
    """
    return np.round(normalize_coefficients(coefficients) * RESOLUTION)


def quantize_weights(weights: np.ndarray) -> np.ndarray:
    """Round weights to the device's resolution, by the largest remainder method.

    Args:
        weights: A point on the simplex.

    Returns:
        The nearest multiples of `1 / RESOLUTION` that sum to 1.
    """
    units = np.floor(weights * RESOLUTION)
    units[np.argsort(units - weights * RESOLUTION, kind="stable")[: RESOLUTION - int(units.sum())]] += 1
    return units / RESOLUTION
