"""Tables of remote jobs."""

from collections.abc import Mapping, Sequence
from typing import Any

from qfraud.report.tables.table import ResultTable


def build_job_list_table(jobs: Sequence[Mapping[str, Any]], directory: str) -> ResultTable:
    """Build the table of all recorded jobs.

    Args:
        jobs: Results of `JobRecord.summary`.
        directory: The location of the records, shown if there are none.

    Returns:
        A table with one row per job.
    """
    if not jobs:
        return ResultTable("Jobs", note=f"No job is recorded in {directory}.")
    rows = [
        [
            job["job_id"] or job["key"][:12],
            *(job[name] for name in ("service", "device", "status", "created")),
            "" if job["usage_seconds"] is None else f"{job['usage_seconds']:g} s",
        ]
        for job in jobs
    ]
    note = "The status is the last one recorded; `qfraud jobs show ID` requests a Dirac-3 job's current one."
    return ResultTable("Jobs", ["Job", "Service", "Device", "Status", "Created", "Charged"], rows, note)


def build_job_table(job: Mapping[str, Any]) -> ResultTable:
    """Build the table of one job.

    Args:
        job: A result of `JobRecord.summary`.

    Returns:
        A table with one row per field that has a value.
    """
    fields = {name: value for name, value in job.items() if name != "request"} | job["request"]
    rows = [
        [name.replace("_", " ").capitalize(), str(value)]
        for name, value in fields.items()
        if value is not None
    ]
    return ResultTable("Job", rows=rows)


def build_allocation_table(allocation: Mapping[str, Any]) -> ResultTable:
    """Build the table of a QCi account's allocation.

    Args:
        allocation: The result of `QciService.get_allocation`.

    Returns:
        A table of the remaining device time and the tier.
    """
    rows = [
        ["Device time left", f"{allocation['seconds']:,g} s" if allocation["metered"] else "not metered"],
        ["Tier", {True: "paid", False: "free", None: "not stated"}[allocation["paid"]]],
    ]
    return ResultTable("Dirac-3 allocation", rows=rows)
