"""Storage of job records: one JSON file per job, in a directory that only its owner can read."""

import hashlib
import json
import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock, Timeout

from qfraud.errors import InputError, RemoteError
from qfraud.jobs.records import FORMAT_VERSION, JobRecord
from qfraud.utils.files import PathLike, atomic_write
from qfraud.utils.progress import logger

_DIRECTORY_MODE, _FILE_MODE = 0o700, 0o600
_MIN_KEY_PREFIX_LENGTH = 8

#: True inside a cluster task, which may be retried on a machine that lacks this machine's records.
is_retryable_task: ContextVar[bool] = ContextVar("is_retryable_task", default=False)


class JobStore:
    """A directory of job records.

    To submit a job at most once, read and submit while holding the lock:

        with store.hold_lock(service, key):
            record = store.read_record(service, key)
            if record is None:
                record = JobRecord(service, key, device)
                store.write_record(record)
                record.job_id, record.status = submit_job(), JobStatus.SUBMITTED
                store.write_record(record)

    Args:
        directory: The location of the records; by default, `jobs` in the user's state directory.
    """

    def __init__(self, directory: PathLike | None = None) -> None:
        # platformdirs reads XDG_STATE_HOME on some platforms only.
        home = os.environ.get("XDG_STATE_HOME")
        state = Path(home, "qfraud") if home else platformdirs.user_state_path("qfraud", appauthor=False)
        self.directory = state / "jobs" if directory is None else Path(directory)

    @contextmanager
    def hold_lock(self, service: str, key: str, deadline: float = math.inf) -> Iterator[None]:
        """Hold an exclusive lock on a key. The operating system releases it if the process is killed.

        Args:
            service: The service's name.
            key: The fingerprint of the work.
            deadline: The `time.monotonic()` value at which to stop waiting for the lock.

        Raises:
            InputError: If called in a cluster task, or if the directory is not writable.
            RemoteError: If another process still holds the lock at `deadline`.
        """
        if is_retryable_task.get():
            raise InputError(
                "Paid jobs do not run on a cluster, where a task may be retried and charged twice. "
                "Nothing was sent. Omit `scheduler`."
            )
        self.create_directory()
        lock = FileLock(self.get_path(service, key).with_suffix(".lock"), mode=_FILE_MODE)
        try:
            lock.acquire(timeout=1)
        except Timeout:
            logger.info("Another process holds the lock of the same job; waiting for it.")
            try:
                lock.acquire(timeout=max(deadline - time.monotonic(), 0))
            except Timeout:
                raise RemoteError(
                    "`deadline` passed while another process was running the same job. Nothing was sent."
                ) from None
        try:
            yield
        finally:
            lock.release()

    def create_directory(self) -> None:
        """Create the directory if it does not exist.

        Raises:
            InputError: If the directory is not writable.
        """
        self.directory.mkdir(_DIRECTORY_MODE, parents=True, exist_ok=True)
        if not os.access(self.directory, os.W_OK):
            raise InputError(
                f"Job records cannot be written in {self.directory}. Set XDG_STATE_HOME to another directory."
            )

    def get_path(self, service: str, key: str) -> Path:
        """Get the path of a record.

        Args:
            service: The service's name.
            key: The fingerprint of the work.

        Returns:
            The path, which need not exist.
        """
        return self.directory / f"{service}-{key}.json"

    def read_record(self, service: str, key: str) -> JobRecord | None:
        """Read the record of a key.

        Args:
            service: The service's name.
            key: The fingerprint of the work.

        Returns:
            The record, or None if there is none.

        Raises:
            InputError: If the record is corrupt or has a newer format. It may represent a paid job.
        """
        path = self.get_path(service, key)
        return _read_file(path) if path.exists() else None

    def read_matching_records(self, service: str, key_pattern: str) -> list[JobRecord]:
        """Read the records whose keys match a glob pattern.

        Args:
            service: The service's name.
            key_pattern: The glob pattern.

        Returns:
            The records, sorted by key.

        Raises:
            InputError: If one of them is corrupt or has a newer format.
        """
        paths = self.directory.glob(self.get_path(service, key_pattern).name)
        return [_read_file(path) for path in sorted(paths)]

    def write_record(self, record: JobRecord) -> None:
        """Write a record atomically.

        Args:
            record: The record, which replaces any other with its key.
        """
        self.create_directory()
        with atomic_write(self.get_path(record.service, record.key)) as file:
            os.chmod(file.name, _FILE_MODE)
            header = {"format_version": FORMAT_VERSION, "checksum": _compute_checksum(vars(record))}
            file.write(json.dumps(header | vars(record)).encode())

    def delete_record(self, record: JobRecord) -> None:
        """Delete a record, so that its work can be submitted again.

        Args:
            record: The record to delete.
        """
        self.get_path(record.service, record.key).unlink(missing_ok=True)

    def archive_record(self, record: JobRecord) -> None:
        """Move a record to a new key, so that it stays listed and its work can be submitted again.

        Args:
            record: The record to archive.
        """
        self.write_record(replace(record, key=f"{record.key}-{os.urandom(4).hex()}"))
        self.delete_record(record)

    def iter_records(self) -> Iterator[JobRecord]:
        """Iterate over all records, logging a warning for each unreadable one.

        Yields:
            Each readable record.
        """
        for path in sorted(self.directory.glob("*.json")):
            try:
                yield _read_file(path)
            except InputError as error:
                logger.warning(str(error))

    def find_record(self, name: str) -> JobRecord | None:
        """Find a record by job id or by key prefix.

        Args:
            name: A job id, or at least the first 8 characters of a key.

        Returns:
            The matching record, preferring one that is not archived, or None.
        """
        is_key_prefix = len(name) >= _MIN_KEY_PREFIX_LENGTH
        matches = [
            record
            for record in self.iter_records()
            if record.job_id == name or (is_key_prefix and record.key.startswith(name))
        ]
        return min(matches, key=lambda record: len(record.key), default=None)


def _compute_checksum(fields: dict[str, Any]) -> str:
    """Hash the fields of a record in their stored order."""
    return hashlib.sha256(json.dumps(fields).encode()).hexdigest()


def _read_file(path: Path) -> JobRecord:
    """Parse a record file and verify its format version and checksum."""
    try:
        fields = json.loads(path.read_bytes())
        version = fields.pop("format_version")
        if version <= FORMAT_VERSION:
            if fields.pop("checksum") != _compute_checksum(fields):
                raise ValueError("checksum mismatch")
            return JobRecord(**fields)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise InputError(
            f"The job record {path} is corrupt. It may represent a paid job: look for that job on the "
            "service's site, then delete the file."
        ) from error
    raise InputError(f"The job record {path} has format {version}, from a newer qfraud. Upgrade qfraud.")
