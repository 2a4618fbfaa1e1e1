"""The validated result of a solve."""

from functools import cached_property
from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qfraud.solvers.base import Samples
from qfraud.solvers.errors import SolverError
from qfraud.solvers.problem import Problem
from qfraud.solvers.reference import EXACT_OPTIMUM, Reference, find_reference, make_reference
from qfraud.utils.stored import Stored


class Solution(Stored):
    """The best of a solver's samples, ranked by the problem's objective in double precision.

    Attributes:
        problem: The problem that was solved.
        weights: The best sample, clipped at zero and normalized, or rounded to 0 and 1.
        correction: The L1 distance between `weights` and the raw sample.
        samples: All samples, as the solver returned them.
        solver: The solver's name.
        seconds: The wall time of the solve. It excludes the gap, which is computed on demand.
        optimal: Whether the solver proved `weights` optimal.
        details: Solver metadata, such as `job_id`, `device_seconds` and `queue_seconds`.
    """

    def __init__(self, problem: Problem, samples: Samples, solver: str, seconds: float) -> None:
        self.problem, self.solver, self.seconds = problem, solver, seconds
        self.details, self.optimal = dict(samples.details), samples.optimal
        self.samples = validate_samples(samples.weights, problem, solver)
        candidates = problem.repair_samples(self.samples)
        is_feasible = candidates.any(axis=1) | problem.binary
        best_index = np.where(is_feasible, problem.objectives(candidates), np.inf).argmin()
        if not is_feasible[best_index]:
            raise SolverError(f"The solver {solver} returned no sample with a positive weight.")
        self.weights = candidates[best_index].copy()
        self.correction = float(np.abs(self.weights - self.samples[best_index]).sum())

    @cached_property
    def objective(self) -> float:
        """The objective at `weights`, including the offset."""
        return self.problem.objective(self.weights)

    @property
    def feasible(self) -> bool:
        """Whether `weights` satisfies every constraint."""
        return self.problem.is_feasible(self.weights)

    @property
    def kept(self) -> int:
        """The number of nonzero weights."""
        return int(np.count_nonzero(self.weights))

    @cached_property
    def reference(self) -> Reference:
        """The reference for the gap: the exact optimum or the best known objective."""
        if self.optimal:
            return make_reference(self.problem, self.weights, EXACT_OPTIMUM)
        return find_reference(self.problem)

    @property
    def absolute_gap(self) -> float:
        """The objective minus the reference objective, clipped at zero."""
        return self.reference.compute_absolute_gap(self.objective)

    @property
    def gap(self) -> float:
        """The absolute gap divided by the absolute reference objective."""
        return self.reference.compute_gap(self.objective)

    @property
    def raw_gap(self) -> float | None:
        """The gap of a device's own answer before a local polish; None if there was no polish."""
        return self._compute_detail_gap("raw_objective")

    @property
    def start_gap(self) -> float | None:
        """The gap that a reformulation reaches without the device; None if there was no reformulation."""
        return self._compute_detail_gap("start_objective")

    def summary(self) -> dict[str, Any]:
        """Summarize the solution.

        Returns:
            A JSON-serializable dict. `gap` is None if the reference is 0 and was not reached.
        """
        gaps = {"gap": self.gap, "raw_gap": self.raw_gap, "start_gap": self.start_gap}
        return {
            "name": self.solver,
            "variables": self.problem.size,
            "objective": self.objective,
            **{key: gap if isfinite(gap) else None for key, gap in gaps.items() if gap is not None},
            "absolute_gap": self.absolute_gap,
            "gap_against": self.reference.kind,
            "kept": self.kept,
            "correction": self.correction,
            "seconds": self.seconds,
            **self.details,
        }

    def _compute_detail_gap(self, key: str) -> float | None:
        """Return the gap of the objective `details[key]`, if there is one."""
        objective = self.details.get(key)
        return None if objective is None else self.reference.compute_gap(objective)

    def __repr__(self) -> str:
        return f"<Solution by {self.solver}: objective {self.objective:.9g}, {self.kept} nonzero weights>"


def validate_samples(rows: ArrayLike, problem: Problem, source: str) -> np.ndarray:
    """Validate the samples that a solver returned.

    Args:
        rows: One sample, or one row per sample.
        problem: The problem that was solved.
        source: The solver or job to name in error messages.

    Returns:
        A float64 array of shape `(sample_count, problem.size)`.

    Raises:
        SolverError: If there is no row, or a row has the wrong length or a non-finite value.
    """
    prefix = f"{source} must return one or more samples of {problem.size:,} finite numbers, but returned"
    try:
        samples = np.array(rows, dtype=np.float64, ndmin=2)
    except (TypeError, ValueError) as error:
        raise SolverError(f"{prefix} ragged or non-numeric rows.") from error
    if samples.shape[1:] != (problem.size,) or not len(samples):
        raise SolverError(f"{prefix} shape {samples.shape}.")
    if not np.isfinite(samples).all():
        raise SolverError(f"{prefix} NaN or infinite values.")
    return samples
