"""Problems shared by the solver tests, and independent reference solvers."""

from itertools import combinations, product

import numpy as np
import piqp
from scipy import sparse

from qfraud.solvers import BinaryProblem, SimplexProblem


def make_pool_problem(size, rows=300, ridge=1.0, seed=0, max_nonzero=None):
    """QBoost's problem for simulated, correlated learners of varying accuracy."""
    rng = np.random.default_rng(seed)
    labels = rng.choice([-1.0, 1.0], rows)
    shared = rng.normal(size=(rows, 6)) @ rng.normal(size=(6, size)) / 3
    votes = np.sign(labels[:, None] * rng.uniform(0, 1.2, size) + shared + rng.normal(size=(rows, size)))
    return SimplexProblem(votes.T @ votes + ridge * np.eye(size), -2 * votes.T @ labels, rows, max_nonzero)


def make_binary_problem(size, penalty=1.0, seed=0):
    simplex, share = make_pool_problem(size, ridge=0.0, seed=seed), 3 / size
    return BinaryProblem(simplex.J * share**2, simplex.C * share + penalty, simplex.offset)


def make_indefinite_problem(size, seed=0, max_nonzero=None):
    rng = np.random.default_rng(seed)
    J = rng.normal(size=(size, size)) + np.eye(size)
    return SimplexProblem(J, rng.normal(size=size) / 4, 10, max_nonzero)


def make_clique_problem(size, clique_size):
    """Motzkin-Straus problem of a random graph with a planted clique; its minimum is 1/clique_size - 1."""
    edges = np.triu(np.random.default_rng(0).random((size, size)) < 0.4, 1)
    edges[:clique_size, :clique_size] = np.triu(np.ones((clique_size, clique_size)), 1)
    return SimplexProblem(-1.0 * (edges | edges.T), np.zeros(size))


def solve_with_piqp(J, C, tolerance=None):
    solver = piqp.DenseSolver()
    if tolerance:
        solver.settings.eps_abs = solver.settings.eps_rel = tolerance
        solver.settings.eps_duality_gap_abs = solver.settings.eps_duality_gap_rel = tolerance
    solver.setup(np.asfortranarray(2 * J), C.copy(), np.ones((1, len(C))), np.ones(1), x_l=np.zeros(len(C)))
    solver.solve()
    weights = np.maximum(solver.result.x, 0)
    return weights / weights.sum()


def compute_piqp_objective(problem, support=slice(None)):
    J, C = problem.J[support][:, support], problem.C[support]
    weights = solve_with_piqp(J, C, 1e-12)
    return weights @ J @ weights + C @ weights + problem.offset


def compute_brute_force_objective(problem):
    """The optimal objective of a small binary problem, or of a small convex one with a cap."""
    if problem.binary:
        return min(problem.objective(bits) for bits in product([0, 1], repeat=problem.size))
    supports = combinations(range(problem.size), problem.max_nonzero)
    return min(compute_piqp_objective(problem, list(support)) for support in supports)


def make_spin_glass(size, degree, seed=0, field=0.0):
    """Sparse binary form of a random Ising model with Gaussian couplings and fields."""
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(size, size=(2, size * degree // 2))
    couplings = sparse.coo_array((rng.normal(size=len(rows)), (rows, columns)), shape=(size, size))
    linear = field * rng.normal(size=size) - couplings.sum(axis=0) - couplings.sum(axis=1)
    return BinaryProblem(2 * couplings, linear)


def make_planted_grid(width, seed=0):
    """Maximum cut of a torus whose edge signs agree with one partition; its minimum is known."""
    nodes = np.arange(width**2).reshape(width, width)
    rows = np.tile(nodes.ravel(), 2)
    columns = np.concatenate([np.roll(nodes, 1, axis).ravel() for axis in range(2)])
    partition = np.random.default_rng(seed).integers(2, size=width**2)
    weights = np.where(partition[rows] != partition[columns], 1.0, -1.0)
    edges = sparse.coo_array((weights, (rows, columns)), shape=(width**2, width**2))
    return BinaryProblem(2 * edges, -edges.sum(axis=0) - edges.sum(axis=1)), -np.sum(weights > 0)
