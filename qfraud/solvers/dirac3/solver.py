"""QCi's Dirac-3 as a solver. Each job is submitted at most once."""

import time
from typing import Any, override

import numpy as np

from qfraud.jobs import JobStore
from qfraud.jobs.qci import QciService, validate_job_id
from qfraud.solvers.base import Samples
from qfraud.solvers.constants import FREE_TIER_LIMIT
from qfraud.solvers.dirac3.base import Dirac3Base
from qfraud.solvers.dirac3.emulator import Dirac3Emulator
from qfraud.solvers.dirac3.job import Dirac3Job
from qfraud.solvers.dirac3.polynomial import RESOLUTION, compute_coefficients, quantize_coefficients
from qfraud.solvers.dirac3.refinement import JobOutput, reformulate_problem, run_jobs
from qfraud.solvers.dispatch import solve
from qfraud.solvers.errors import DryRun
from qfraud.solvers.problem import Problem
from qfraud.solvers.reformulation import Reformulation
from qfraud.utils.progress import logger
from qfraud.utils.validation import check_number


class Dirac3Solver(Dirac3Base):
    """Sends the problem to QCi. Requires the extra `dirac3` and `QCI_TOKEN`; `QCI_API_URL` is optional.

    The token is read from the environment at each solve, and never stored. The same problem, settings and
    seed resume their recorded jobs; the device takes no seed, so another seed only submits other jobs.

    Args:
        device: "dirac-3" or "dirac-3s".
        schedule: The relaxation schedule, 1 to 4; higher is slower and costs more.
        samples: The number of samples per job, 1 to 100; each costs device time.
        deadline: Seconds to wait for all jobs. A job continues after that, and the next solve resumes it.
        job: The id of a job for this same problem. Its result is used, and nothing is submitted.
        dry_run: Send nothing, and raise `DryRun` with what would have been sent.
        max_jobs: The maximum number of jobs, 1 to 20; each further job refines the best weights so far.
        max_device_seconds: A further job is submitted only if the device time so far, plus that of the
            longest job so far, is within this budget. QCi does not price a job in advance.
        polish: Finish with a local descent. `details["raw_objective"]` is the objective before it.
    """

    name = "dirac3"

    def __init__(
        self,
        device: str = "dirac-3",
        schedule: int = 2,
        samples: int = 8,
        deadline: float = 3600.0,
        job: str | None = None,
        dry_run: bool = False,
        max_jobs: int = 1,
        max_device_seconds: float | None = None,
        polish: bool = False,
    ) -> None:
        self.device = device
        self.schedule = schedule
        self.samples = samples
        self.deadline = deadline
        self.job = job
        self.dry_run = dry_run
        self.max_jobs = max_jobs
        self.max_device_seconds = max_device_seconds
        self.polish = polish

    @property
    @override
    def paid(self) -> bool:
        return not self.dry_run

    @override
    def check(self, variables: int, binary: bool = False, max_nonzero: int | None = None) -> None:
        super().check(variables, binary, max_nonzero)
        check_number("schedule", self.schedule, 1, 4, integer=True)
        check_number("deadline", self.deadline, 0)
        if self.max_device_seconds is not None:
            check_number("max_device_seconds", self.max_device_seconds, 1)
        if self.job is not None:
            validate_job_id(self.job)
        if not self.dry_run:
            QciService()
            JobStore().create_directory()

    @override
    def sample(self, problem: Problem, seed: int) -> Samples:
        if self.dry_run:
            raise DryRun(self._build_preview(problem, seed))
        service = QciService(deadline=time.monotonic() + self.deadline)

        def run_job(reformulation: Reformulation, earlier_outputs: list[JobOutput]) -> JobOutput | None:
            if not self._is_within_budget(earlier_outputs):
                logger.info(
                    f"Stopping after {len(earlier_outputs)} job(s) to stay within `max_device_seconds`."
                )
                return None
            job = self._create_job(problem, seed, len(earlier_outputs))
            return job.get_output(reformulation, service, self.job)

        return run_jobs(problem, run_job, self.max_jobs if self.job is None else 1, self.polish)

    def _create_job(self, problem: Problem, seed: int, job_index: int) -> Dirac3Job:
        """Create the handle of one job of a solve."""
        return Dirac3Job(problem, self.device, int(self.schedule), int(self.samples), seed, job_index)

    def _is_within_budget(self, earlier_outputs: list[JobOutput]) -> bool:
        """Test whether `max_device_seconds` covers another job; False if a charge is unknown."""
        if self.max_device_seconds is None or not earlier_outputs:
            return True
        charges = [output.details["device_usage_s"] for output in earlier_outputs]
        return None not in charges and sum(charges) + max(charges) <= self.max_device_seconds

    def _build_preview(self, problem: Problem, seed: int) -> dict[str, Any]:
        """Describe the first job, and emulate the solve."""
        subproblem = reformulate_problem(problem).subproblem
        coefficients = compute_coefficients(subproblem)
        magnitudes = np.abs(coefficients[coefficients != 0])
        dynamic_range = float(10 * np.log10(magnitudes.max() / magnitudes.min())) if magnitudes.size else None
        emulator = Dirac3Emulator(self.device, self.samples, self.max_jobs)
        return {
            "device": self.device,
            "job_type": "integer" if subproblem.binary else "continuous",
            "max_jobs": 1 if problem.binary else self.max_jobs,
            "variables": subproblem.size,
            "fits_free_tier": subproblem.size <= FREE_TIER_LIMIT,
            "terms": magnitudes.size,
            "schedule": self.schedule,
            "samples": self.samples,
            "dynamic_range_db": dynamic_range,
            "device_range_db": float(10 * np.log10(RESOLUTION)),
            "terms_lost": magnitudes.size - int(np.count_nonzero(quantize_coefficients(coefficients))),
            "expected_gap": solve(problem, emulator).summary()["gap"],
            "earlier_job": self._create_job(problem, seed, 0).find_existing_job_id(),
        }
