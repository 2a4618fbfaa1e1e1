"""Persistent records of paid remote jobs, which prevent lost results and duplicate submissions."""

from qfraud.jobs.records import FINAL_STATUSES, JobRecord, JobStatus, compute_fingerprint
from qfraud.jobs.store import JobStore

__all__ = ["FINAL_STATUSES", "JobRecord", "JobStatus", "JobStore", "compute_fingerprint"]
