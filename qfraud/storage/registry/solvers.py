"""Stored classes of `qfraud.solvers`: problems, solutions and classical solvers."""

from qfraud.storage.registry.declaration import StoredClass

STORED_CLASSES = {
    "simplex_problem": StoredClass(
        "qfraud.solvers.problem:SimplexProblem", "J C offset max_nonzero", optional="negated"
    ),
    "binary_problem": StoredClass("qfraud.solvers.problem:BinaryProblem", "J C offset", optional="negated"),
    "solution": StoredClass(
        "qfraud.solvers.solution:Solution",
        "problem solver seconds details optimal samples weights correction",
    ),
    "anneal_solver": StoredClass(
        "qfraud.solvers.classical.anneal:AnnealSolver",
        "samples sweeps n_jobs time_limit target",
        added={"time_limit": None, "target": None},
    ),
    "tabu_solver": StoredClass("qfraud.solvers.qubo.tabu:TabuSolver", "samples sweeps bits rounds"),
    "equal_weights": StoredClass("qfraud.solvers.classical.equal:EqualWeights", ""),
    "exact_solver": StoredClass("qfraud.solvers.classical.exact:ExactSolver", ""),
    "greedy_solver": StoredClass("qfraud.solvers.classical.greedy:GreedySolver", ""),
}
