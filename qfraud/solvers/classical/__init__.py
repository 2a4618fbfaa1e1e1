"""Local solvers: exact, annealing, greedy and equal weights."""
