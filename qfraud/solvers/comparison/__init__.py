"""Comparison of solvers on one problem: runs, time limits, checkpoints and statistics."""
