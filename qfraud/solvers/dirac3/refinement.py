"""The sequence of jobs of one solve, shared by the device and its emulator."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from qfraud.solvers.base import Samples
from qfraud.solvers.classical.convex import is_convex
from qfraud.solvers.classical.equal import EqualWeights
from qfraud.solvers.dirac3.polynomial import RESOLUTION, compute_coefficients
from qfraud.solvers.polish import polish_samples
from qfraud.solvers.problem import Problem
from qfraud.solvers.reformulation import (
    Reformulation,
    VariableMap,
    build_flip_reformulation,
    build_swap_reformulation,
    compute_coordinate_curvatures,
    compute_lower_bounds,
    estimate_coordinate_steps,
    restrict_simplex,
    select_best_sample,
    select_working_set,
)

# The margin below the predicted weights, summed over all of them, in typical changes per quantization step.
_MARGIN_PER_LEVEL = 0.25
_MAX_ROUNDING_LOSS = 0.25
_MIN_RANGE = 1e-4
_SUMMED_DETAILS = ("device_usage_s", "device_seconds", "queue_seconds")


@dataclass(frozen=True)
class JobOutput:
    """The result of one job.

    Attributes:
        values: One row of device variables per sample.
        variable_map: The map that the job was submitted with.
        details: The job's id, device and times.
    """

    values: np.ndarray
    variable_map: VariableMap
    details: dict[str, Any]


#: Runs the next job, given the outputs of the earlier ones; returns None if the budget does not cover it.
type JobRunner = Callable[[Reformulation, list[JobOutput]], JobOutput | None]


def reformulate_problem(problem: Problem, center: np.ndarray | None = None) -> Reformulation:
    """Choose the variables of a job, so that the device's resolution is spent near the optimum.

    The lower bounds of a simplex problem are close to `center` if small weight changes are predicted, as
    for a dense optimum, and 0 if large ones are, as for a sparse optimum.

    Args:
        problem: The problem to minimize.
        center: The best weights of earlier jobs, or None for the first job.

    Returns:
        An integer job for a binary problem and for the first job under `max_nonzero`; else a continuous job.
    """
    indices = np.arange(problem.size)
    if problem.binary:
        return build_flip_reformulation(problem)
    if center is not None:
        indices = select_working_set(problem, center, problem.size)
    elif problem.capped:
        return build_swap_reformulation(problem)
    elif is_convex(problem.J):
        center = np.full(problem.size, 1 / problem.size)
    else:  # local information does not bound a global optimum
        return restrict_simplex(problem, np.zeros(problem.size), indices)
    steps = estimate_coordinate_steps(problem, center)
    margin = _MARGIN_PER_LEVEL * RESOLUTION * np.sqrt(np.mean(steps[indices] ** 2)) / len(indices)
    decreases = center - compute_lower_bounds(center, steps, max(margin, _MIN_RANGE / len(indices)))
    safe_range = max(_estimate_safe_range(problem, center, steps, indices), _MIN_RANGE)
    return restrict_simplex(problem, center - decreases * min(safe_range / decreases.sum(), 1), indices)


def run_jobs(problem: Problem, run_job: JobRunner, max_jobs: int, polish: bool) -> Samples:
    """Solve a problem in jobs that are each centered on the best weights so far.

    Refinement stops at the first job that does not lower the objective.

    Args:
        problem: The problem to minimize.
        run_job: Runs one job.
        max_jobs: The maximum number of jobs. A binary problem takes one.
        polish: Whether to append a local descent from the best sample. The weights of an integer job's
            selection under `max_nonzero` are always fitted locally.

    Returns:
        The samples of the best job, with details of all jobs.
    """
    outputs: list[JobOutput] = []
    center, best_objective = None, np.inf
    while len(outputs) < (1 if problem.binary else max_jobs):
        reformulation = reformulate_problem(problem, center)
        is_constant = not all(
            compute_coefficients(each).any() for each in (problem, reformulation.subproblem)
        )
        if is_constant or (output := run_job(reformulation, outputs)) is None:
            break
        outputs.append(output)
        weights, objective = select_best_sample(problem, output.variable_map.decode(output.values))
        if center is not None and objective >= best_objective:
            break
        center, best_objective, best_output = weights, objective, output
        if not np.isfinite(objective):  # no sample has a positive weight to center the next job on
            break
    if center is None:
        note = "The polynomial is constant, so no job was sent and no device was used."
        return Samples(EqualWeights().sample(problem, 0).weights, {"note": note})

    details = best_output.details | _aggregate_details(outputs)
    details["start_objective"] = problem.objective(outputs[0].variable_map.start)
    samples = Samples(best_output.variable_map.decode(best_output.values), details)
    if polish or (problem.capped and best_output.variable_map.is_binary):
        return polish_samples(problem, samples, keep_support=not polish)
    return samples


def _estimate_safe_range(
    problem: Problem, center: np.ndarray, steps: np.ndarray, indices: np.ndarray
) -> float:
    """Estimate the largest `1 - sum(lower_bounds)` whose rounding errors cost a fraction of a known gain."""
    target = np.zeros(problem.size)
    target[indices] = (center + steps)[indices]
    direction = problem.repair_samples(target[None])[0] - center
    slope, curvature = problem.compute_gradient(center) @ direction, direction @ problem.J @ direction
    step_length = np.clip(-slope / (2 * curvature), 0, 1) if curvature > 0 else 1.0
    known_gain = max(-step_length * (slope + step_length * curvature), 0)
    # The expected losses from rounding the weights and the coefficients, at a range of 1.
    curvatures = compute_coordinate_curvatures(problem, center)[indices]
    rounding_loss = curvatures.sum() / (12 * RESOLUTION**2) + curvatures.max() / (12 * RESOLUTION)
    return float(np.sqrt(_MAX_ROUNDING_LOSS * known_gain / rounding_loss))


def _aggregate_details(outputs: list[JobOutput]) -> dict[str, Any]:
    """Count the jobs and, for jobs on the device, list their ids and sum their times."""
    details: dict[str, Any] = {"job_count": len(outputs)}
    if "job_id" in outputs[0].details:
        details["job_ids"] = [output.details["job_id"] for output in outputs]
        details["resumed"] = all(output.details["resumed"] for output in outputs)
        for name in _SUMMED_DETAILS:
            seconds = [output.details[name] for output in outputs]
            details[name] = None if None in seconds else sum(seconds)
    return details
