"""The IBM hardware backend, which pays for each kernel entry once. It has not run on a real device."""

import hashlib
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from qfraud.errors import RemoteError
from qfraud.jobs import JobRecord, JobStatus, JobStore, compute_fingerprint
from qfraud.jobs.records import UNSUCCESSFUL_STATUSES
from qfraud.parallel import split_range
from qfraud.qkernel.backends.base import Backend, DeviceBudget, SamplingOptions
from qfraud.qkernel.backends.entry_cache import CorruptCacheError, JobCounts, read_counts, write_counts
from qfraud.qkernel.backends.entry_circuit import EntryCircuit, find_best_chain, is_chain_operational
from qfraud.qkernel.backends.ibm_connection import SERVICE, IBMConnection
from qfraud.qkernel.backends.ibm_cost import DeviceCost, check_budget, compute_entries_per_job, estimate_cost
from qfraud.qkernel.circuits.feature_maps import FeatureMap, compute_map_fingerprint
from qfraud.utils.imports import import_optional
from qfraud.utils.progress import logger
from qfraud.utils.stored import Stored
from qfraud.utils.validation import check_number

_MAX_CONCURRENT_JOBS = 3
_MAX_UNCHECKED_ENTRIES = 100_000  # a larger request is checked against the budget before any cache lookup
_MAX_GATES_PER_JOB = 2_500_000  # of any type; IBM allows 5 million two-qubit gates

# The seconds charged to each budget, by job key, so that a resumed job is counted exactly once.
_charges: WeakKeyDictionary[DeviceBudget, dict[str, float]] = WeakKeyDictionary()


@dataclass(frozen=True)
class IBMDevice(Backend, Stored):
    """An IBM quantum computer. It stores no credentials: each use opens a new connection.

    Attributes:
        name: The device, such as "ibm_kingston" or "kingston".
        instance: The name or CRN of the instance to charge. None allows only instances of the free Open
            plan, unless the account specifies one.
        deadline: Seconds to wait for each job or request. A job continues, and a later call resumes it.
        max_circuits: The maximum number of circuits in a job; None limits only executions and gates.
    """

    name: str
    instance: str | None = None
    deadline: float = 3600.0
    max_circuits: int | None = None

    paid = True
    default_max_rows = 24

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name if "_" in self.name else f"ibm_{self.name}")
        check_number("deadline", self.deadline, 0)
        if self.max_circuits is not None:
            check_number("max_circuits", self.max_circuits, 3, integer=True)

    def __str__(self) -> str:
        return f"ibm:{self.name}"

    def check_ready(self, qubit_count: int, sampling: SamplingOptions) -> None:
        """Check the extra and, if a budget is set, the account and the device.

        Args:
            qubit_count: The width of the circuit.
            sampling: The settings that hold the budget. A cost estimate alone requires no account.

        Raises:
            MissingExtraError: If `qiskit-ibm-runtime` is not installed.
            RemoteError: If the connection fails.
            InputError: If the device has too few operational qubits.
        """
        import_optional("qiskit_ibm_runtime", "qiskit")
        if sampling.device_budget.budget:
            find_best_chain(IBMConnection(self.name, self.instance, self.deadline).target, qubit_count)

    def cost(self, entry_count: int, sampling: SamplingOptions) -> DeviceCost:
        """Estimate the cost of entries that are not cached.

        Args:
            entry_count: The number of entries.
            sampling: The shots and mitigation.

        Returns:
            The executions, jobs and device time.
        """
        return estimate_cost(entry_count, sampling, compute_entries_per_job(sampling, self.max_circuits))

    def measure(
        self, feature_map: FeatureMap, left: np.ndarray, right: np.ndarray | None, sampling: SamplingOptions
    ) -> np.ndarray:
        """Read entries from the cache, and measure the missing ones on the device.

        Args:
            feature_map: The feature map.
            left: Distinct rows.
            right: Distinct rows, or None for the upper triangle of the Gram matrix of `left`.
            sampling: The shots, mitigation and budget.

        Returns:
            The matrix of entries; those that were not requested are 0.

        Raises:
            InputError: If the budget does not cover the missing entries.
            RemoteError: If a request or a job fails, or `deadline` passes.
        """
        runner = _JobRunner(self, feature_map, left.shape[1], sampling)
        diagonal_offset = int(not sampling.measure_diagonal)
        if right is None:
            columns, entry_count = left, len(left) * (len(left) + 1 - 2 * diagonal_offset) // 2
        else:
            columns, entry_count = right, len(left) * len(right)
        with runner.store.hold_lock(SERVICE, runner.cache_key, time.monotonic() + self.deadline):
            runner.resume_jobs()
            if entry_count > _MAX_UNCHECKED_ENTRIES + 2 * runner.cached_entry_count:
                runner.check_budget(entry_count)
            mask = np.ones((len(left), len(columns)), bool)
            row_indices, column_indices = np.nonzero(
                np.triu(mask, diagonal_offset) if right is None else mask
            )
            matrix = np.zeros(mask.shape)
            matrix[row_indices, column_indices] = runner.get_entries(
                left[row_indices], columns[column_indices]
            )
        return matrix


class _JobRunner:
    """The jobs and cached entries of one combination of feature map, device, shots and mitigation."""

    def __init__(
        self, device: IBMDevice, feature_map: FeatureMap, feature_count: int, sampling: SamplingOptions
    ) -> None:
        self._device, self._sampling = device, sampling
        self._feature_map, self._feature_count = feature_map, feature_count
        # These values identify paid entries on disk: a change makes users pay for them again.
        key_parts = (
            compute_map_fingerprint(feature_map, feature_count),
            device.name,
            sampling.shots,
            sampling.mitigation,
        )
        self.cache_key = compute_fingerprint(*key_parts)[:40]
        self.store = JobStore()
        self._cache_directory = self.store.directory.parent / "ibm-entries" / self.cache_key
        self._counts_by_job: dict[str, JobCounts] = {}
        self._connections: dict[str | None, IBMConnection] = {}

    @property
    def cached_entry_count(self) -> int:
        """The number of cached entries, on any chain of qubits."""
        return sum(len(counts.entry_keys) for counts in self._counts_by_job.values())

    def _connect(self, instance: str | None) -> IBMConnection:
        """Get the connection to an instance, opened on first use: cached entries require no account."""
        if instance not in self._connections:
            self._connections[instance] = IBMConnection(self._device.name, instance, self._device.deadline)
        return self._connections[instance]

    def resume_jobs(self) -> None:
        """Read the cache, and download the results of recorded jobs that it lacks."""
        for path in sorted(self._cache_directory.glob("*.npz")):
            try:
                self._counts_by_job[path.stem] = read_counts(path)
            except CorruptCacheError as error:
                logger.warning(f"{error} Its entries are downloaded again, or else treated as not measured.")
        for record in self.store.read_matching_records(SERVICE, f"*{self.cache_key}"):
            if record.key not in self._counts_by_job and record.status not in UNSUCCESSFUL_STATUSES:
                is_pending = record.status != JobStatus.COMPLETED
                with self._charge_budget(record) if is_pending else nullcontext():
                    self._collect_counts(record)

    def get_entries(self, left: np.ndarray, right: np.ndarray) -> list[float]:
        """Get the entry of each pair of rows, measuring those that the cache lacks."""
        keys = [_compute_entry_key(*pair) for pair in zip(left, right, strict=True)]
        # Reusing the qubits of the latest job keeps its entries valid.
        metadata = [counts.metadata for counts in self._counts_by_job.values()]
        chain = max(metadata, key=lambda job: job["created"])["chain"] if metadata else []
        if missing := self._find_missing_entries(keys, chain):
            self.check_budget(len(missing))
            target = self._connect(self._device.instance).target
            if not (chain and is_chain_operational(target, chain)):
                if chain:
                    logger.warning(
                        f"The qubits {chain} are no longer operational, so their entries cannot be used."
                    )
                chain = find_best_chain(target, self._feature_map.count_qubits(self._feature_count))
                missing = self._find_missing_entries(keys, chain)
            circuit = EntryCircuit(self._feature_map, self._feature_count, target, chain)
            pair_indices = list(missing.values())
            self._run_jobs(
                circuit, list(missing), circuit.get_parameter_values(left[pair_indices], right[pair_indices])
            )
        entries = self._get_cached_entries(chain)
        return [entries[key] for key in keys]

    def check_budget(self, entry_count: int) -> None:
        """Raise `InputError` if the remaining budget does not cover `entry_count` entries."""
        cost = self._device.cost(entry_count, self._sampling)
        check_budget(cost, self._sampling, f"Measuring on {self._device.name}")

    def _get_cached_entries(self, chain: list[int]) -> dict[str, float]:
        """Get the entries measured on `chain`, by key."""
        jobs = [counts for counts in self._counts_by_job.values() if counts.metadata["chain"] == chain]
        return {key: value for counts in jobs for key, value in counts.estimate_entries().items()}

    def _find_missing_entries(self, keys: list[str], chain: list[int]) -> dict[str, int]:
        """Map each key that is not cached for `chain` to an index of it in `keys`."""
        entries = self._get_cached_entries(chain)
        return {key: index for index, key in enumerate(keys) if key not in entries}

    def _run_jobs(self, circuit: EntryCircuit, keys: list[str], parameter_values: np.ndarray) -> None:
        """Measure entries in as many jobs as they require, and charge the budget."""
        sampling, name = self._sampling, self._device.name
        entries_per_job = min(
            compute_entries_per_job(sampling, self._device.max_circuits),
            max(1, _MAX_GATES_PER_JOB // circuit.circuit.size()),
        )
        cost = estimate_cost(len(keys), sampling, entries_per_job)
        check_budget(cost, sampling, f"Measuring on {name}")
        connection = self._connect(self._device.instance)
        connection.check_plan_usage(cost.estimated_seconds)
        logger.warning(f"Sending scaled transaction features to IBM ({name}): {cost}.")
        job_slices = split_range(len(keys), entries_per_job)
        for batch in split_range(len(job_slices), _MAX_CONCURRENT_JOBS):
            records = [self._create_record(keys[job_slice], circuit.chain) for job_slice in job_slices[batch]]
            for record, job_slice in zip(records, job_slices[batch], strict=True):
                with self._charge_budget(record):
                    connection.submit_job(record, self.store, circuit, parameter_values[job_slice])
            for record in records:
                with self._charge_budget(record):
                    self._collect_counts(record)
                if record.status == JobStatus.FAILED:
                    raise RemoteError("A submission failed and created no job. Run again to resubmit it.")

    @contextmanager
    def _charge_budget(self, record: JobRecord) -> Iterator[None]:
        """However the block ends, charge a job's usage or, while that is unknown, its time limit."""
        try:
            yield
        finally:
            budget = self._sampling.device_budget
            charges = _charges.setdefault(budget, {})
            seconds = (
                record.request["max_execution_time"] if record.usage_seconds is None else record.usage_seconds
            )
            budget.spent_ += seconds - charges.get(record.key, 0)
            charges[record.key] = seconds

    def _create_record(self, keys: list[str], chain: list[int]) -> JobRecord:
        """Create the record of a job. The keys of its `request` are part of the file format."""
        nonce, cost = secrets.token_hex(12), estimate_cost(len(keys), self._sampling, len(keys))
        request = {
            "entries": len(keys),
            "shots": self._sampling.shots,
            "mitigation": self._sampling.mitigation,
            "chain": chain,
            "instance": self._device.instance,
            "estimated_seconds": round(cost.estimated_seconds, 1),
            "max_execution_time": cost.max_seconds,
            "tag": f"qfraud-{nonce}",
        }
        return JobRecord(SERVICE, nonce + self.cache_key, self._device.name, request, payload=keys)

    def _collect_counts(self, record: JobRecord) -> None:
        """Wait for a job, cache its counts, and update its record."""
        # A job is visible only from the instance that it was submitted to.
        connection = self._connect(record.request["instance"])
        counts = connection.wait_for_counts(record, self.store)
        if counts is None:
            record.status, record.error = JobStatus.FAILED, "IBM has no such job."
            if record.job_id is None:
                record.usage_seconds = 0
        else:
            write_counts(self._cache_directory / f"{record.key}.npz", counts)
            self._counts_by_job[record.key], record.status = counts, JobStatus.COMPLETED
        self.store.write_record(record)


def _compute_entry_key(left_row: np.ndarray, right_row: np.ndarray) -> str:
    """Hash an unordered pair of rows, rounded because their last bits depend on the machine."""
    rows = sorted((row.round(9) + 0.0).astype("<f8").tobytes() for row in (left_row, right_row))
    return hashlib.blake2b(b"".join(rows), digest_size=12).hexdigest()
