"""Conversion between binary problems and dimod's binary quadratic models."""

from collections.abc import Hashable, Sequence

import dimod
import numpy as np
from scipy import sparse

from qfraud.solvers.problem import BinaryProblem, Problem


def get_variable_order(bqm: dimod.BinaryQuadraticModel) -> Sequence[Hashable]:
    """Get the label of each variable of `from_bqm(bqm)`.

    Args:
        bqm: The model.

    Returns:
        `0` to `n - 1` if these are the labels, else the labels in the model's own order.
    """
    indices = range(bqm.num_variables)
    return indices if set(bqm.variables) == set(indices) else list(bqm.variables)


def from_bqm(bqm: dimod.BinaryQuadraticModel) -> BinaryProblem:
    """Convert a model to a sparse problem with the same energies. A spin of -1 becomes 0.

    Args:
        bqm: The model, with spin or binary variables.

    Returns:
        The problem, with its variables in the order of `get_variable_order`.

    Raises:
        InputError: If the model is empty, too large, or has a non-finite bias.
    """
    linear, (rows, columns, biases), offset = bqm.to_numpy_vectors(get_variable_order(bqm))[:3]
    linear, biases, size = linear.astype(np.float64), biases.astype(np.float64), len(linear)
    if bqm.vartype is dimod.SPIN:
        offset = float(offset) + biases.sum() - linear.sum()
        linear = 2 * (linear - np.bincount(rows, biases, size) - np.bincount(columns, biases, size))
        biases = 4 * biases
    return BinaryProblem(
        sparse.coo_array((biases, (rows, columns)), shape=(size, size)), linear, float(offset)
    )


def to_bqm(problem: Problem) -> dimod.BinaryQuadraticModel:
    """Convert a binary problem to a model whose energy is its objective.

    Args:
        problem: A binary problem, sparse or dense.

    Returns:
        The model, with binary variables labeled from 0.
    """
    upper = sparse.triu(problem.to_sparse(), 1, format="coo")
    return dimod.BinaryQuadraticModel.from_numpy_vectors(
        problem.C + problem.J.diagonal(), (upper.row, upper.col, 2 * upper.data), problem.offset, dimod.BINARY
    )
