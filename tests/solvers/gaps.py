from qfraud.solvers import solve


def compute_gap_ratio(solution):
    """The solution's gap as a fraction of the gap of equal weights."""
    return solution.gap / solve(solution.problem, "equal").gap
