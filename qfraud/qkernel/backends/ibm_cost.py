"""The cost of kernel entries on IBM hardware, and the budget check."""

import math
from dataclasses import dataclass

from qfraud.errors import InputError
from qfraud.qkernel.backends.base import SamplingOptions

_MAX_EXECUTIONS_PER_JOB = 500_000  # IBM allows 10 million; a smaller job loses less if it fails
_ESTIMATED_JOB_SECONDS, _ESTIMATED_EXECUTION_SECONDS = 2.0, 0.35e-3  # IBM's published estimate
# A job that exceeds its time limit is canceled and still charged, so the limit allows for slower runs.
_MAX_JOB_SECONDS, _MAX_EXECUTION_SECONDS = 5, 0.6e-3


@dataclass(frozen=True)
class DeviceCost:
    """The size and device time of a request.

    Attributes:
        entry_count: Kernel entries.
        execution_count: Circuits times shots.
        job_count: Jobs.
        estimated_seconds: The expected device time.
        max_seconds: The sum of the jobs' time limits, which the budget must cover.
    """

    entry_count: int = 0
    execution_count: int = 0
    job_count: int = 0
    estimated_seconds: float = 0.0
    max_seconds: int = 0

    def __add__(self, other: DeviceCost) -> DeviceCost:
        return DeviceCost(*(value + getattr(other, name) for name, value in vars(self).items()))

    def __str__(self) -> str:
        return (
            f"{self.entry_count:,} kernel entries, {self.execution_count:,} executions, {self.job_count:,} "
            f"job{'s' * (self.job_count != 1)}: about {self.estimated_seconds:,.0f} s of device time, "
            f"at most {self.max_seconds:,} s"
        )


def compute_entries_per_job(sampling: SamplingOptions, max_circuits: int | None) -> int:
    """Compute the maximum number of entries in one job.

    Args:
        sampling: The shots and mitigation.
        max_circuits: A limit on the circuits of a job, calibration circuits included, or None.

    Returns:
        The number of entries, at least 1.
    """
    entry_count = _MAX_EXECUTIONS_PER_JOB // sampling.shots
    if max_circuits is not None:
        entry_count = min(entry_count, max_circuits - 2 * sampling.mitigation)
    return max(1, entry_count)


def estimate_cost(entry_count: int, sampling: SamplingOptions, entries_per_job: int) -> DeviceCost:
    """Estimate the cost of measuring entries.

    Args:
        entry_count: The number of entries.
        sampling: The shots and mitigation, which adds two circuits to each job.
        entries_per_job: The size of each job but the last.

    Returns:
        The total over all jobs.
    """
    total = DeviceCost()
    full_job_count, remainder = divmod(entry_count, entries_per_job)
    for job_size, job_count in ((entries_per_job, full_job_count), (remainder, 1)):
        if job_size:
            execution_count = (job_size + 2 * sampling.mitigation) * sampling.shots
            estimated_seconds = _ESTIMATED_JOB_SECONDS + execution_count * _ESTIMATED_EXECUTION_SECONDS
            max_seconds = _MAX_JOB_SECONDS + math.ceil(execution_count * _MAX_EXECUTION_SECONDS)
            total += DeviceCost(
                job_count * job_size,
                job_count * execution_count,
                job_count,
                job_count * estimated_seconds,
                job_count * max_seconds,
            )
    return total


def check_budget(cost: DeviceCost, sampling: SamplingOptions, description: str) -> None:
    """Check that the remaining budget covers a cost.

    Args:
        cost: The cost of the work.
        sampling: The settings that hold the budget.
        description: The work, as the subject of the error message.

    Raises:
        InputError: If there is no budget, or `cost.max_seconds` exceeds its remainder.
    """
    budget, spent_seconds = sampling.device_budget.budget, sampling.device_budget.spent_
    if not cost.entry_count or (budget is not None and cost.max_seconds <= budget - spent_seconds):
        return
    if budget is None:
        reason = "No budget is set"
    else:
        reason = f"The budget has {max(budget - spent_seconds, 0):,.0f} s left"
    raise InputError(
        f"{description} takes {cost}. {reason}, so nothing was sent. Set "
        f"`budget={math.ceil(cost.max_seconds + spent_seconds)}`, or reduce `shots`, `max_rows` or the "
        "number of rows to score."
    )
