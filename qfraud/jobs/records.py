"""The record of one remote job, and the fingerprint that identifies its work."""

import hashlib
import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

FORMAT_VERSION = 1


class JobStatus(StrEnum):
    """The last known status of a job, common to all services.

    Attributes:
        SUBMITTING: Written before the request is sent. A record left in this status may have a job.
        SUBMITTED: The service returned a job id; the job is queued or running.
        COMPLETED: The job finished with a result.
        FAILED: The job finished with an error.
        CANCELLED: The job was canceled.
    """

    SUBMITTING = "submitting"
    SUBMITTED = "submitted"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


UNSUCCESSFUL_STATUSES = (JobStatus.FAILED, JobStatus.CANCELLED)
FINAL_STATUSES = (JobStatus.COMPLETED, *UNSUCCESSFUL_STATUSES)


@dataclass
class JobRecord:
    """One remote job, as JSON data without credentials.

    The field names are the keys of the record file and of `qfraud jobs --json`; do not rename them.

    Attributes:
        service: "dirac3" or "ibm".
        key: The fingerprint of the work.
        device: The service's name for the device.
        request: Sizes, settings and tags, which `qfraud jobs show` prints.
        payload: Large input that resuming requires, such as the problem.
        status: A `JobStatus` value.
        job_id: The service's id, or None until the service has returned one.
        result: The service's raw result, cached so that it is downloaded once.
        usage_seconds: The device time charged.
        error: The failure message, if any.
        created: The creation time in UTC, in ISO 8601 format.
    """

    service: str
    key: str
    device: str
    request: dict[str, Any] = field(default_factory=dict)
    payload: Any = None
    status: str = JobStatus.SUBMITTING
    job_id: str | None = None
    result: Any = None
    usage_seconds: float | None = None
    error: str | None = None
    created: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))

    def summary(self) -> dict[str, Any]:
        """Summarize the record for display.

        Returns:
            Every field except `payload` and `result`.
        """
        return {name: value for name, value in vars(self).items() if name not in ("payload", "result")}


def compute_fingerprint(*parts: object) -> str:
    """Hash JSON data and NumPy arrays, independently of dict order and memory layout.

    Args:
        *parts: The values that define a unit of work.

    Returns:
        A SHA-256 digest in hexadecimal.
    """
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=_digest_array).encode()).hexdigest()


def _digest_array(array: np.ndarray) -> object:
    """Convert an array or a NumPy scalar to JSON data that identifies it."""
    if array.ndim == 0:
        return array.item()
    return [array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).hexdigest()]
