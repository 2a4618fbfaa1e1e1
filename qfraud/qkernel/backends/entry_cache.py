"""The disk cache of entries measured on hardware: one file of raw counts per job."""

import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import numpy as np

from qfraud.errors import InputError
from qfraud.qkernel.backends.entry_circuit import compute_readout_weights
from qfraud.utils.files import atomic_write

FORMAT_VERSION = 1
# File key -> attribute of `JobCounts`. The keys are part of the file format.
_ATTRIBUTE_BY_KEY = {
    "keys": "entry_keys",
    "owner": "entry_indices",
    "outcome": "outcomes",
    "count": "shot_counts",
    "misread": "readout_errors",
}


class CorruptCacheError(Exception):
    """A cache file is unreadable or fails its checksum."""


class JobMetadata(TypedDict):
    """The origin of cached counts. The keys are part of the file format.

    Attributes:
        job: The key of the job's record.
        chain: The physical qubits.
        created: The creation time of the job's record.
    """

    job: str
    chain: list[int]
    created: str


@dataclass(frozen=True)
class JobCounts:
    """The measurements of one job: entry `entry_indices[i]` gave `outcomes[i]` in `shot_counts[i]` shots.

    Attributes:
        metadata: The job's key, qubits and creation time.
        entry_keys: A digest of each entry's two rows.
        entry_indices: Indices into `entry_keys`.
        outcomes: Measured bit strings, as integers.
        shot_counts: The frequency of each pair of entry and outcome.
        readout_errors: With mitigation, P(read 1 | 0) and P(read 0 | 1) for each qubit; otherwise empty.
    """

    metadata: JobMetadata
    entry_keys: np.ndarray
    entry_indices: np.ndarray
    outcomes: np.ndarray
    shot_counts: np.ndarray
    readout_errors: np.ndarray

    def estimate_entries(self) -> dict[str, float]:
        """Estimate each entry as its probability of the all-zeros outcome.

        Returns:
            The estimates, clipped to [0, 1], by entry key.
        """
        weight = (self.outcomes == 0) * 1.0
        if self.readout_errors.size:
            qubit_weights = enumerate(compute_readout_weights(*self.readout_errors))
            weight = np.prod([pair[self.outcomes >> bit & 1] for bit, pair in qubit_weights], axis=0)
        totals = np.bincount(self.entry_indices, self.shot_counts)
        means = np.bincount(self.entry_indices, weight * self.shot_counts) / totals
        return dict(zip(self.entry_keys.tolist(), means.clip(0, 1).tolist(), strict=True))


def write_counts(path: Path, counts: JobCounts) -> None:
    """Write a cache file atomically, in a directory that only its owner can read.

    Args:
        path: The `.npz` file.
        counts: The measurements.
    """
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    arrays = {key: getattr(counts, attribute) for key, attribute in _ATTRIBUTE_BY_KEY.items()}
    with atomic_write(path) as file:
        np.savez_compressed(file, format_version=FORMAT_VERSION, about=json.dumps(counts.metadata), **arrays)


def read_counts(path: Path) -> JobCounts:
    """Read a cache file and verify its checksums.

    Args:
        path: A file written by `write_counts`.

    Returns:
        The measurements.

    Raises:
        CorruptCacheError: If the file is corrupt.
        InputError: If it has a newer format.
    """
    content = path.read_bytes()
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            if archive.zip.testzip() is not None:
                raise ValueError("checksum mismatch")
            if (version := int(archive["format_version"])) <= FORMAT_VERSION:
                arrays = {attribute: archive[key] for key, attribute in _ATTRIBUTE_BY_KEY.items()}
                return JobCounts(json.loads(str(archive["about"])), **arrays)
    except Exception as error:  # zipfile, zlib and NumPy raise many exception types for corrupt data
        raise CorruptCacheError(f"The cache file {path} is corrupt.") from error
    raise InputError(f"The cache file {path} has format {version}, from a newer qfraud. Upgrade qfraud.")
