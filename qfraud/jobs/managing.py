"""Listing, inspecting, canceling and forgetting recorded jobs: the functions behind `qfraud jobs`."""

from typing import Any

from qfraud.errors import InputError, QFraudError
from qfraud.jobs import qci
from qfraud.jobs.records import FINAL_STATUSES, JobRecord, JobStatus
from qfraud.jobs.store import JobStore
from qfraud.utils.progress import logger


def list_jobs() -> list[dict[str, Any]]:
    """List the recorded jobs without contacting a service.

    Returns:
        The summary of each record, newest first.
    """
    summaries = (record.summary() for record in JobStore().iter_records())
    return sorted(summaries, key=lambda summary: summary["created"])[::-1]


def show_job(name: str) -> dict[str, Any]:
    """Summarize one recorded job.

    Args:
        name: A job id or a key prefix.

    Returns:
        The record's summary. For an unfinished Dirac-3 job, `service_status` is QCi's current status.

    Raises:
        InputError: If no record matches `name`.
    """
    record = find_job(name)
    summary = record.summary()
    if record.service == qci.SERVICE and record.status == JobStatus.SUBMITTED:
        try:
            summary["service_status"] = qci.redact_tokens(_connect(record).get_status(str(record.job_id)))
        except QFraudError as error:
            logger.warning(f"Showing the stored record only. {error}")
    return summary


def cancel_job(name: str) -> JobRecord:
    """Cancel a queued or running Dirac-3 job.

    Args:
        name: A job id or a key prefix.

    Returns:
        The record, whose status is `cancelled` if the service confirmed the cancellation.

    Raises:
        InputError: If the job is unknown, has no id, has finished, or belongs to another service.
        RemoteError: If a request fails.
    """
    record = find_job(name)
    if record.job_id is None:
        raise InputError(f"The service returned no id for {name}; look for the job on the service's site.")
    if record.status in FINAL_STATUSES:
        raise InputError(f"The job {name} has ended already, as {record.status}.")
    if record.service != qci.SERVICE:
        raise InputError(f"Cancel the job {name} on the site of its service, {record.service}.")
    service = _connect(record)
    if (status := service.get_status(record.job_id)) in qci.FINAL_STATUSES:
        raise InputError(f"The job {name} has ended already, as {status}; repeat its command for the result.")
    # The record changes only after confirmation: a job that completes first must not be submitted again.
    service.cancel_job(record.job_id)
    if service.get_status(record.job_id) == "CANCELLED":
        record.status = JobStatus.CANCELLED
        JobStore().write_record(record)
    return record


def forget_job(name: str) -> JobRecord:
    """Allow a job's work to be submitted, and charged, again. A job with an id stays listed.

    Args:
        name: A job id or a key prefix.

    Returns:
        The record as it was.

    Raises:
        InputError: If no record matches `name`.
    """
    record, store = find_job(name), JobStore()
    with store.hold_lock(record.service, record.key):
        (store.delete_record if record.job_id is None else store.archive_record)(record)
    return record


def find_job(name: str) -> JobRecord:
    """Find one recorded job.

    Args:
        name: A job id, or at least the first 8 characters of a key.

    Returns:
        The record.

    Raises:
        InputError: If no record matches `name`.
    """
    store = JobStore()
    if (record := store.find_record(name)) is None:
        raise InputError(f"No job {name} is recorded in {store.directory}. `qfraud jobs` lists the records.")
    return record


def _connect(record: JobRecord) -> qci.QciService:
    """Create a QCi client, provided that the configured host is the one that received the job."""
    host = record.request["host"]
    if host != qci.get_service_host():
        raise InputError(f"The job {record.job_id} was sent to {host}; set QCI_API_URL to that host.")
    return qci.QciService()
