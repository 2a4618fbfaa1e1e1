"""Solver names and device limits. `--help` imports this module, so it has no imports."""

# Solver name -> class name, as exported by qfraud.solvers.
SOLVER_CLASSES = {
    "exact": "ExactSolver",
    "anneal": "AnnealSolver",
    "neal": "NealSolver",
    "tabu": "TabuSolver",
    "dirac3": "Dirac3Solver",
    "dirac3-emulator": "Dirac3Emulator",
    "greedy": "GreedySolver",
    "equal": "EqualWeights",
}
SOLVER_NAMES = tuple(SOLVER_CLASSES)

# The maximum variable count of a quadratic problem on each QCi device.
DEVICE_LIMITS = {"dirac-3": 949, "dirac-3s": 9_980}
FREE_TIER_LIMIT = 100

PROBLEM_FORMATS = ("npz", "gset", "qbsolv", "dimod")
