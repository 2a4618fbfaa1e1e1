"""A local emulator of Dirac-3's size limits and resolution; its noise is not emulated."""

from typing import override

import numpy as np

from qfraud.solvers.base import Samples
from qfraud.solvers.classical.anneal import AnnealSolver
from qfraud.solvers.dirac3.base import Dirac3Base
from qfraud.solvers.dirac3.polynomial import (
    RESOLUTION,
    compute_coefficients,
    quantize_coefficients,
    quantize_weights,
)
from qfraud.solvers.dirac3.refinement import JobOutput, reformulate_problem, run_jobs
from qfraud.solvers.problem import BinaryProblem, Problem, SimplexProblem
from qfraud.solvers.reformulation import Reformulation

_CONTINUOUS_SWEEPS, _INTEGER_SWEEPS = 100, 1000


class Dirac3Emulator(Dirac3Base):
    """Runs the jobs of `Dirac3Solver` locally: rounds the coefficients, anneals, and rounds the result.

    Args:
        device: "dirac-3" or "dirac-3s", for its limit on variables.
        samples: The number of samples per job, 1 to 100.
        max_jobs: The maximum number of jobs, 1 to 20; each further job refines the best weights so far.
        polish: Finish with a local descent. `details["raw_objective"]` is the objective before it.
    """

    name = "dirac3-emulator"

    def __init__(
        self, device: str = "dirac-3", samples: int = 8, max_jobs: int = 1, polish: bool = False
    ) -> None:
        self.device = device
        self.samples = samples
        self.max_jobs = max_jobs
        self.polish = polish

    @override
    def warm_up(self, problem: Problem) -> None:
        AnnealSolver().warm_up(reformulate_problem(problem).subproblem)

    @override
    def sample(self, problem: Problem, seed: int) -> Samples:
        details = {
            "device": f"emulation of {self.device}",
            "emulated": True,
            "note": f"A local emulation of the device's {RESOLUTION}:1 resolution; no hardware was used.",
        }

        def emulate_job(reformulation: Reformulation, earlier_outputs: list[JobOutput]) -> JobOutput:
            values = self._anneal_quantized(reformulation.subproblem, seed + len(earlier_outputs))
            return JobOutput(values, reformulation.variable_map, details)

        return run_jobs(problem, emulate_job, self.max_jobs, self.polish)

    def _anneal_quantized(self, problem: Problem, seed: int) -> np.ndarray:
        """Sample a problem at the device's resolution."""
        terms = quantize_coefficients(compute_coefficients(problem)), np.zeros(problem.size)
        if problem.binary:
            samples = AnnealSolver(self.samples, _INTEGER_SWEEPS).sample(BinaryProblem(*terms), seed)
            return np.asarray(samples.weights)
        samples = AnnealSolver(self.samples, _CONTINUOUS_SWEEPS).sample(SimplexProblem(*terms), seed)
        return np.array([quantize_weights(weights) for weights in np.asarray(samples.weights)])
