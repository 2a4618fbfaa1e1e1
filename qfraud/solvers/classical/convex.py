"""A block active-set method for convex quadratic programs on the simplex."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from qfraud.parallel import limit_blas_threads

_EPSILON = float(np.finfo(np.float64).eps)
# Ridge terms, relative to the largest curvature, that make a singular J positive definite. The last one
# covers the rounding error of a J accumulated in single precision.
_RELATIVE_RIDGES = (1e-13, 1e-10, 3e-6)
_PROXIMAL_ITERATIONS = 8


@limit_blas_threads()
def solve_convex(J: np.ndarray, C: np.ndarray) -> np.ndarray | None:
    """Minimize `w'Jw + C'w` on the simplex.

    Args:
        J: The symmetric quadratic coefficients.
        C: The linear coefficients.

    Returns:
        The optimal weights, or None if the objective is not convex on the simplex.
    """
    size = len(C)
    if size == 1:
        return np.ones(1)
    matrix, linear, curvature = _center_problem(J, C)
    diagonal = matrix.diagonal().copy()
    rounding_error = 4 * _EPSILON * (size**0.5 * np.abs(J.diagonal()).max() + np.abs(linear).max()) or 1.0
    for relative_ridge in _RELATIVE_RIDGES:
        ridge = relative_ridge * curvature + rounding_error
        np.fill_diagonal(matrix, diagonal + ridge)
        cholesky, error_code = dpotrf(matrix.T, lower=1, clean=0)
        if error_code:
            continue
        weights = _run_active_set(matrix, linear, cholesky)
        # Proximal point iterations: a ridge centered on the previous iterate does not bias the limit.
        for _ in range(0 if relative_ridge == _RELATIVE_RIDGES[0] else _PROXIMAL_ITERATIONS):
            weights = _run_active_set(matrix, linear - 2 * ridge * weights, cholesky)
        return weights
    return None


@limit_blas_threads()
def is_convex(J: np.ndarray) -> bool:
    """Test whether `w'Jw` is convex on the simplex, up to rounding error.

    Args:
        J: The symmetric quadratic coefficients.

    Returns:
        True if every local minimum on the simplex is global.
    """
    # The Hessian in the basis e_i - e_0, which takes one pass over J.
    first_row = J[0, 1:] - J[0, 0] / 2
    matrix = J[1:, 1:] - first_row
    matrix -= first_row[:, None]
    ridge = _RELATIVE_RIDGES[-1] * np.abs(matrix.diagonal()).max(initial=0) + 4 * _EPSILON * abs(J[0, 0])
    np.fill_diagonal(matrix, matrix.diagonal() + (ridge or 1e-300))
    return len(J) == 1 or not dpotrf(matrix.T, lower=1, clean=0, overwrite_a=1)[1]


def _center_problem(J: np.ndarray, C: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return an equivalent problem whose matrix is positive semidefinite iff J is convex on the simplex."""
    row_means = J.mean(axis=1)
    grand_mean = row_means.mean()
    curvature = float(np.abs(J.diagonal() - 2 * row_means + grand_mean).max())
    shift = row_means - (grand_mean + curvature / len(C)) / 2
    matrix = J - shift
    matrix -= shift[:, None]
    linear = C + 2 * shift
    return matrix, linear - linear.min(), curvature


def _run_active_set(matrix: np.ndarray, linear: np.ndarray, cholesky: np.ndarray) -> np.ndarray:
    """Iterate until no reduced cost is negative or no step lowers the objective."""
    weights = _drop_negatives(matrix, linear, np.arange(len(linear)), _solve_kkt(cholesky, linear))
    gradient = 2 * (matrix @ weights) + linear
    while True:
        reduced_costs = np.where(weights > 0, 0.0, gradient - gradient @ weights)
        if reduced_costs.min() >= 0:
            return weights
        # Every accepted step lowers the objective, so no support repeats.
        for take_step in (_take_block_step, _take_single_step):
            candidate = take_step(matrix, linear, weights, reduced_costs)
            candidate_gradient = 2 * (matrix @ candidate) + linear
            if (candidate_gradient + linear) @ candidate < (gradient + linear) @ weights:
                weights, gradient = candidate, candidate_gradient
                break
        else:
            return weights


def _take_block_step(
    matrix: np.ndarray, linear: np.ndarray, weights: np.ndarray, reduced_costs: np.ndarray
) -> np.ndarray:
    """Add many variables to the support at once. Descent is not guaranteed."""
    in_support = weights > 0
    entering = np.argsort(reduced_costs)[: np.count_nonzero(in_support) // 2 + 4]
    in_support[entering[reduced_costs[entering] < 0]] = True
    support = np.flatnonzero(in_support)
    return _drop_negatives(matrix, linear, support, _minimize_on_support(matrix, linear, support))


def _take_single_step(
    matrix: np.ndarray, linear: np.ndarray, weights: np.ndarray, reduced_costs: np.ndarray
) -> np.ndarray:
    """Add the variable with the lowest reduced cost, with a ratio test. Descent is guaranteed."""
    support = np.append(np.flatnonzero(weights), reduced_costs.argmin())
    point = weights[support]
    while (target := _minimize_on_support(matrix, linear, support)).min() < 0:
        blocking = np.flatnonzero(target < 0)
        step_lengths = point[blocking] / (point[blocking] - target[blocking])
        point = np.maximum(point + step_lengths.min() * (target - point), 0.0)
        leaving = blocking[step_lengths.argmin()]
        support, point = np.delete(support, leaving), np.delete(point, leaving)
    return _scatter_weights(target, support, len(linear))


def _drop_negatives(
    matrix: np.ndarray, linear: np.ndarray, support: np.ndarray, point: np.ndarray
) -> np.ndarray:
    """Remove negative variables from the support and solve again, until the point is feasible."""
    while point.min() < 0:
        support = support[point > 0]
        point = _minimize_on_support(matrix, linear, support)
    return _scatter_weights(point, support, len(linear))


def _minimize_on_support(matrix: np.ndarray, linear: np.ndarray, support: np.ndarray) -> np.ndarray:
    """Minimize over the variables in `support`, without sign constraints."""
    cholesky, _ = dpotrf(matrix.take(support, 0).take(support, 1).T, lower=1, clean=0, overwrite_a=1)
    return _solve_kkt(cholesky, linear[support])


def _solve_kkt(cholesky: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """Solve the KKT system of the sum-to-one constraint, given the matrix's Cholesky factor."""
    right_sides = np.ones((2, len(linear)))
    np.subtract(linear, linear[0], out=right_sides[1])
    ones_solution, linear_solution = dpotrs(cholesky, right_sides.T, lower=1, overwrite_b=1)[0].T
    return ones_solution * ((1 + linear_solution.sum() / 2) / ones_solution.sum()) - linear_solution / 2


def _scatter_weights(point: np.ndarray, support: np.ndarray, size: int) -> np.ndarray:
    """Return a full weight vector with the normalized `point` at the indices `support`."""
    weights = np.zeros(size)
    weights[support] = point / point.sum()
    return weights
