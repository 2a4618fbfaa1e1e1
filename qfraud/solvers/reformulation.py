"""Changes of variables that fit a problem to a device with limited resolution or binary variables.

Each one is computed from the gradient and the diagonal curvature at one point, in O(n²) time.
None of them solves the problem or a relaxation of it.
"""

from dataclasses import dataclass

import numpy as np

from qfraud.solvers.problem import BinaryProblem, Problem, SimplexProblem

_MAX_SWAP_CANDIDATES = 50
_SWAP_PENALTY_FACTOR = 1.2
_REFERENCE_COUNT = 9
# The fraction of a predicted decrease that a weight's lower bound allows for.
_DECREASE_FRACTION = 0.8
_MIN_CURVATURE = 1e-200


@dataclass(frozen=True)
class VariableMap:
    """An affine map from device variables `x` to weights: `w = base`, then `w[indices] += step * x`.

    Attributes:
        base: The weights at `x = 0`.
        indices: The weight that each device variable changes.
        step: The change of that weight per unit of its device variable.
        is_binary: Whether `x` is binary; otherwise it lies on the simplex.
    """

    base: np.ndarray
    indices: np.ndarray
    step: np.ndarray
    is_binary: bool

    @property
    def start(self) -> np.ndarray:
        """The weights that the map yields without optimization: at `x = 0`, or at uniform `x`."""
        value = 0.0 if self.is_binary else 1 / len(self.indices)
        return self.decode(np.full((1, len(self.indices)), value))[0]

    def decode(self, values: np.ndarray) -> np.ndarray:
        """Convert device variables to weights.

        Args:
            values: One row of device variables per sample.

        Returns:
            One row of weights per sample, not renormalized.
        """
        weights = np.tile(self.base, (len(values), 1))
        weights[:, self.indices] += self.step * (values > 0.5 if self.is_binary else values)
        return weights


@dataclass(frozen=True)
class Reformulation:
    """A problem in device variables.

    Attributes:
        subproblem: The problem to send; it has no `max_nonzero`.
        variable_map: The map from its solutions to the original problem's weights.
    """

    subproblem: Problem
    variable_map: VariableMap


def build_identity_map(problem: Problem) -> VariableMap:
    """Build the map of a problem that is sent unchanged.

    Args:
        problem: A problem without `max_nonzero`.

    Returns:
        The map `w = x`.
    """
    return VariableMap(np.zeros(problem.size), np.arange(problem.size), np.ones(problem.size), problem.binary)


def compute_coordinate_curvatures(problem: Problem, center: np.ndarray) -> np.ndarray:
    """Compute the quadratic coefficient of the objective along the line from a point to each vertex.

    Args:
        problem: A simplex problem.
        center: A point on the simplex.

    Returns:
        One positive value per weight; a concave direction counts as flat.
    """
    product = problem.J @ center
    return np.maximum(problem.J.diagonal() - 2 * product + center @ product, _MIN_CURVATURE)


def estimate_coordinate_steps(problem: Problem, center: np.ndarray) -> np.ndarray:
    """Estimate how far each weight moves from a point, by a Newton step along that weight alone.

    Args:
        problem: A simplex problem.
        center: A point on the simplex.

    Returns:
        The steps, clipped to [-1, 1].
    """
    gradient = problem.compute_gradient(center)
    slope_limit = 2 * compute_coordinate_curvatures(problem, center)
    return np.clip(gradient @ center - gradient, -slope_limit, slope_limit) / slope_limit


def select_working_set(problem: Problem, center: np.ndarray, max_entering_count: int) -> np.ndarray:
    """Select the nonzero weights, and the zero weights with the steepest descent that `max_nonzero` allows.

    Args:
        problem: A simplex problem.
        center: A feasible point.
        max_entering_count: The maximum number of zero weights to select.

    Returns:
        The sorted indices.
    """
    gradient, support = problem.compute_gradient(center), np.flatnonzero(center)
    entering = np.flatnonzero((center == 0) & (gradient < gradient @ center))
    entering_count = min(max_entering_count, problem.max_support_size - len(support))
    return np.union1d(support, entering[np.argsort(gradient[entering], kind="stable")[:entering_count]])


def compute_lower_bounds(center: np.ndarray, steps: np.ndarray, margin: float | np.ndarray) -> np.ndarray:
    """Compute lower bounds that the optimal weights probably satisfy.

    Args:
        center: A feasible point.
        steps: The result of `estimate_coordinate_steps` at `center`.
        margin: The allowance for the error of `steps`.

    Returns:
        Bounds between 0 and `center`.
    """
    return np.maximum(center + _DECREASE_FRACTION * np.minimum(steps, 0) - margin, 0)


def restrict_simplex(problem: Problem, lower_bounds: np.ndarray, indices: np.ndarray) -> Reformulation:
    """Restrict a simplex problem to the smaller simplex above lower bounds.

    Args:
        problem: A simplex problem.
        lower_bounds: The bounds, whose sum is below 1.
        indices: The weights that may exceed their bounds.

    Returns:
        The problem in `x`, where `w = lower_bounds + (1 - sum(lower_bounds)) * x`.
    """
    step = np.full(len(indices), 1 - lower_bounds.sum())
    variable_map = VariableMap(lower_bounds, indices, step, is_binary=False)
    return Reformulation(SimplexProblem(*_substitute_variables(problem, variable_map)), variable_map)


def build_flip_reformulation(problem: Problem) -> Reformulation:
    """Express a binary problem as bit flips from a reference point at which its linear terms are small.

    The linear terms of a QUBO are often sums of many couplings. They would then set the device's scale,
    and the couplings would be rounded to a few levels.

    Args:
        problem: A binary problem.

    Returns:
        An equivalent binary problem, whose variable `i` is 1 if weight `i` differs from the reference.
    """
    J = problem.to_dense()
    diagonal = J.diagonal()
    ranks = np.argsort(np.argsort(diagonal + problem.C, kind="stable"))
    references = 1.0 * (ranks < np.linspace(0, problem.size, _REFERENCE_COUNT)[:, None])
    flip_costs = (1 - 2 * references) * (2 * references @ J + problem.C) + diagonal
    reference = references[np.abs(flip_costs).max(axis=1).argmin()]
    variable_map = VariableMap(reference, np.arange(problem.size), 1 - 2 * reference, is_binary=True)
    return Reformulation(BinaryProblem(*_substitute_variables(problem, variable_map)), variable_map)


def build_swap_reformulation(problem: Problem, center: np.ndarray | None = None) -> Reformulation:
    """Express the choice of `k = max_nonzero` equally weighted variables as a QUBO of swaps.

    Each binary variable removes a member from a starting selection, or adds a non-member. For equally many
    removals and additions the energy is the objective; otherwise a penalty applies.

    Args:
        problem: A simplex problem with `max_nonzero`.
        center: The selection starts from its nonzero weights, then the lowest individual objectives.

    Returns:
        A binary problem over the cheapest removals and additions, at most 50 in all.
    """
    J, cap = problem.J, problem.max_support_size
    is_member = np.zeros(problem.size, bool)
    is_preferred = np.zeros(problem.size, bool) if center is None else center > 0
    is_member[np.lexsort((J.diagonal() + problem.C, ~is_preferred))[:cap]] = True
    base, sign = is_member / cap, np.where(is_member, -1.0, 1.0)
    # Terms proportional to (additions - removals) do not change a balanced swap. Choose them to center the
    # couplings and the costs, so that a small penalty suffices and little resolution is spent on it.
    row_means = (J @ is_member - J.diagonal() * is_member) / np.maximum(cap - is_member, 1)
    row_means -= row_means[is_member].mean() / 2
    costs = sign * problem.compute_gradient(base) / cap + (J.diagonal() - 2 * row_means) / cap**2
    costs -= sign * (costs[~is_member].min() - costs[is_member].min()) / 2

    order = np.argsort(costs, kind="stable")
    removals = order[is_member[order]][: _MAX_SWAP_CANDIDATES // 2]
    indices = np.union1d(removals, order[~is_member[order]][: _MAX_SWAP_CANDIDATES - len(removals)])
    signs = np.outer(sign[indices], sign[indices])
    couplings = signs * (J[np.ix_(indices, indices)] - np.add.outer(row_means[indices], row_means[indices]))
    couplings /= cap**2
    np.fill_diagonal(couplings, 0)
    penalty = _SWAP_PENALTY_FACTOR * max(-costs.min(), 0) + np.abs(couplings).mean()
    subproblem = BinaryProblem(couplings + penalty * signs, costs[indices], problem.objective(base))
    return Reformulation(subproblem, VariableMap(base, indices, sign[indices] / cap, is_binary=True))


def select_best_sample(problem: Problem, samples: np.ndarray) -> tuple[np.ndarray, float]:
    """Select the sample to center the next reformulation on.

    Args:
        problem: The original problem.
        samples: One row of weights per sample.

    Returns:
        The best sample after repair, and its objective, which is infinite if no sample can be repaired.
    """
    repaired = problem.repair_samples(samples)
    objectives = np.where(repaired.any(axis=1) | problem.binary, problem.objectives(repaired), np.inf)
    return repaired[objectives.argmin()], float(objectives.min())


def _substitute_variables(
    problem: Problem, variable_map: VariableMap
) -> tuple[np.ndarray, np.ndarray, float]:
    """Compute `J`, `C` and `offset` of the objective as a function of the device variables."""
    J, base, indices, step = problem.to_dense(), variable_map.base, variable_map.indices, variable_map.step
    linear = problem.compute_gradient(base)[indices] * step
    return J[np.ix_(indices, indices)] * np.outer(step, step), linear, problem.objective(base)
