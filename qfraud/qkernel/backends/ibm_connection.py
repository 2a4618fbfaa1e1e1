"""A connection to IBM's service: job submission, job lookup and result parsing."""

import os
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import tenacity

from qfraud.errors import QFraudError, RemoteError
from qfraud.jobs import JobRecord, JobStatus, JobStore
from qfraud.jobs.errors import RequestError, redact_credentials
from qfraud.jobs.timeouts import MIN_REQUEST_TIMEOUT, call_with_deadline
from qfraud.qkernel.backends.entry_cache import JobCounts, JobMetadata
from qfraud.qkernel.backends.entry_circuit import EntryCircuit
from qfraud.utils.imports import import_optional
from qfraud.utils.progress import logger, track_step

if TYPE_CHECKING:
    from qiskit import QuantumCircuit
    from qiskit.primitives import PrimitiveResult
    from qiskit_ibm_runtime import RuntimeJobV2

SERVICE = "ibm"
#: Seconds after an unconfirmed submission during which its job may still appear in IBM's list.
LISTING_DELAY = 30.0
_LISTING_POLL_INTERVAL = 1.0
_MIN_CONNECT_TIMEOUT = 10.0


class IBMConnection:
    """An authenticated client of one device. It holds the API key, so it is never stored.

    Every method raises `RemoteError`, without the key in its message, if a request fails or times out.

    Args:
        device_name: The device, such as "ibm_kingston".
        instance: The instance to charge, or None for those of the Open plan.
        timeout: Seconds that each method may take.

    Attributes:
        target: The device's current `Target`.
    """

    def __init__(self, device_name: str, instance: str | None, timeout: float) -> None:
        runtime = import_optional("qiskit_ibm_runtime", "qiskit")
        from qfraud.jobs.http import replace_adapters

        self._timeout, self._tokens = timeout, [os.environ.get("QISKIT_IBM_TOKEN")]

        def connect() -> None:
            # Without an instance or a plan, the client chooses among all instances, paid ones included.
            options = {"instance": instance} if instance else {"plans_preference": ["open"]}
            self._service = runtime.QiskitRuntimeService(**options)
            self._tokens.append((self._service.active_account() or {}).get("token"))
            self._backend = self._service.backend(device_name)
            if isinstance(self._backend, runtime.IBMBackend):  # a local backend sends no requests
                for client in self._service._get_api_clients().values():
                    replace_adapters(client._session)
            self.target = self._backend.target

        hint = " Set QISKIT_IBM_TOKEN or save an account; for a paid plan, set `instance`."
        deadline = time.monotonic() + max(timeout, _MIN_CONNECT_TIMEOUT)
        self._send_request(connect, f"connect to {device_name}", hint, deadline)

    def check_plan_usage(self, required_seconds: float) -> None:
        """Check that the plan has enough device time left; IBM's client only warns.

        Args:
            required_seconds: The estimated device time.
        """
        usage = self._send_request(self._service.usage, "read the plan's usage") or {}
        is_exhausted = usage.get("usage_limit_reached") or usage.get("usage_remaining_ru") == 0
        remaining_seconds = 0 if is_exhausted else usage.get("usage_remaining_seconds")
        if remaining_seconds is not None and remaining_seconds < required_seconds:
            raise RemoteError(
                f"The plan has {remaining_seconds:,.0f} s left; the request requires about "
                f"{required_seconds:,.0f} s. Nothing was sent."
            )

    def submit_job(
        self, record: JobRecord, store: JobStore, circuit: EntryCircuit, parameter_values: np.ndarray
    ) -> None:
        """Submit a job once, writing its record before and after the request.

        If the outcome is unknown, the record stays in the status `submitting`, and `wait_for_counts` looks
        for the job by its tag.

        Args:
            record: The job's record, which is updated.
            store: The store of the record.
            circuit: The transpiled circuit.
            parameter_values: One row per entry.
        """
        from qiskit_ibm_runtime.executor_sampler import Sampler

        request = record.request
        pubs = [(self._apply_layout(circuit.circuit, circuit.chain), parameter_values)]
        if request["mitigation"]:
            calibrations = (_build_calibration_circuit(circuit, bit) for bit in (0, 1))
            pubs += [self._apply_layout(calibration, circuit.chain) for calibration in calibrations]
        sampler = self._send_request(lambda: Sampler(mode=self._backend), "prepare a job")
        sampler.options.max_execution_time = request["max_execution_time"]
        sampler.options.environment.job_tags = ["qfraud", request["tag"]]
        store.write_record(record)
        try:
            job = self._send_request(lambda: sampler.run(pubs, shots=request["shots"]), "submit a job")
        except RequestError as error:
            if error.had_no_effect:
                record.status, record.error, record.usage_seconds = JobStatus.FAILED, str(error), 0
                raise
            logger.warning(f"{error} The job may exist; looking for its tag.")
        else:
            record.job_id, record.status = job.job_id(), JobStatus.SUBMITTED
            logger.info(f"Submitted job {record.job_id} to {record.device}.")
        finally:
            store.write_record(record)

    def wait_for_counts(self, record: JobRecord, store: JobStore) -> JobCounts | None:
        """Wait for a job and download its counts.

        Args:
            record: The job's record, which is updated.
            store: The store of the record.

        Returns:
            The counts, or None if IBM has no such job.
        """
        deadline = time.monotonic() + self._timeout
        if record.job_id is None:
            job = self._find_job_by_tag(record, store, deadline)
        else:
            job = self._find_job_by_id(record, deadline)
        if job is None:
            return None
        with track_step(f"Waiting for job {record.job_id}"):
            counts = self._send_request(
                lambda: _wait_for_result(job, record, deadline),
                f"read job {record.job_id}",
                " Run again to resume it.",
                deadline + MIN_REQUEST_TIMEOUT,
            )
        with suppress(RequestError):  # a failed usage request must not discard paid counts
            usage_seconds = self._send_request(job.usage, "read the job's usage", deadline=deadline)
            record.usage_seconds = float(usage_seconds) if usage_seconds else None  # 0 until it is accounted
        if isinstance(counts, _JobFailure):
            record.status, record.error = counts.status, self._redact_tokens(counts.message)
            store.write_record(record)
            raise RemoteError(
                f"Job {record.job_id} {record.status}: {record.error} The entries of other jobs are cached; "
                "running again measures the rest."
            )
        return counts

    def _find_job_by_id(self, record: JobRecord, deadline: float) -> RuntimeJobV2 | None:
        """Look up a confirmed job; None if it completed and IBM has since deleted it."""
        from qiskit_ibm_runtime.exceptions import RuntimeJobNotFound

        def get_job() -> RuntimeJobV2 | None:
            with suppress(RuntimeJobNotFound):
                return self._service.job(record.job_id)
            return None

        job = self._send_request(
            get_job, f"look up job {record.job_id}", " Run again to resume it.", deadline
        )
        if job is None and record.status != JobStatus.COMPLETED:
            raise RemoteError(
                f"This account has no job {record.job_id}, which an earlier run submitted. "
                "Use that run's account, or drop the record with `qfraud jobs forget`."
            )
        return job

    def _find_job_by_tag(self, record: JobRecord, store: JobStore, deadline: float) -> RuntimeJobV2 | None:
        """Look up an unconfirmed job; None if it is still not listed `LISTING_DELAY` after its submission."""
        age = max(time.time() - store.get_path(SERVICE, record.key).stat().st_mtime, 0)
        listing_deadline = time.monotonic() + LISTING_DELAY - age
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_result(lambda jobs: not jobs),
            wait=tenacity.wait_fixed(min(_LISTING_POLL_INTERVAL, LISTING_DELAY)),
            stop=lambda _: time.monotonic() >= min(deadline, listing_deadline),
            retry_error_callback=lambda _: [],
        )
        with track_step("Looking for an unconfirmed job"):
            jobs = retrying(
                self._send_request,
                lambda: self._service.jobs(job_tags=[record.request["tag"]], limit=None),
                "look up an unconfirmed job",
                " Nothing was resubmitted.",
                deadline,
            )
        if not jobs:
            if time.monotonic() < listing_deadline:
                raise RemoteError(
                    f"`deadline` passed before the job tagged {record.request['tag']} was listed. It may "
                    f"exist, so nothing was resubmitted. Run again in {LISTING_DELAY:.0f} s."
                )
            return None
        if len(jobs) > 1:  # IBM's client repeats submissions unless its adapters are replaced
            job_ids = ", ".join(job.job_id() for job in jobs)
            logger.warning(f"One request created the jobs {job_ids}. Cancel all but the first on IBM's site.")
        record.job_id, record.status = jobs[0].job_id(), JobStatus.SUBMITTED
        store.write_record(record)
        return jobs[0]

    def _apply_layout(self, circuit: QuantumCircuit, chain: list[int]) -> QuantumCircuit:
        """Map a circuit to physical qubits and validate it against the target, which the client omits."""
        from qiskit import QuantumCircuit, QuantumRegister

        isa_circuit = QuantumCircuit(QuantumRegister(self.target.num_qubits, "q"), *circuit.cregs)
        isa_circuit.compose(circuit, qubits=chain, inplace=True)
        for gate in isa_circuit.data:
            qubits = tuple(isa_circuit.find_bit(qubit).index for qubit in gate.qubits)
            if gate.name != "barrier" and not self.target.instruction_supported(gate.name, qubits):
                raise RemoteError(f"The device has no {gate.name} on the qubits {qubits}. Nothing was sent.")
        return isa_circuit

    def _send_request[T](
        self, request: Callable[[], T], action: str, hint: str = "", deadline: float | None = None
    ) -> T:
        """Call `request` within `deadline` or else the timeout, converting the client's exceptions."""
        from qfraud.jobs.http import is_post_without_effect

        try:
            with warnings.catch_warnings():
                # This warning quotes the response to a request that contained the API key.
                warnings.filterwarnings("ignore", "Unable to retrieve IBM Cloud access token")
                return call_with_deadline(request, deadline or time.monotonic() + self._timeout)
        except QFraudError:
            raise
        except Exception as error:  # the client raises its own types, those of requests, and built-in ones
            message = f"Could not {action}: {self._redact_tokens(error)}{hint}"
            failure = RequestError(message, had_no_effect=is_post_without_effect(error))
        # Raised outside the handler: the client's exception references the request, and so the API key.
        raise failure

    def _redact_tokens(self, message: object) -> str:
        """Replace credentials in a message, and end it with a period."""
        return redact_credentials(message, self._tokens).strip("'\" .") + "."


@dataclass(frozen=True)
class _JobFailure:
    """The final status of an unsuccessful job, and the client's message, which may contain the API key."""

    status: JobStatus
    message: str


def _wait_for_result(job: RuntimeJobV2, record: JobRecord, deadline: float) -> JobCounts | _JobFailure:
    """Poll a job until it finishes, and parse its result."""
    from qiskit_ibm_runtime.exceptions import RuntimeJobTimeoutError

    try:
        return _parse_counts(record, job.result(timeout=max(deadline - time.monotonic(), 0)))
    except RuntimeJobTimeoutError:
        raise RemoteError(
            f"Job {record.job_id} has not finished by `deadline`. It continues, and is charged. Run again to "
            "resume it, or cancel it on IBM's site."
        ) from None
    except Exception as error:
        if (status := str(job.status())) not in ("ERROR", "CANCELLED"):
            raise
        return _JobFailure(JobStatus.FAILED if status == "ERROR" else JobStatus.CANCELLED, str(error))


def _build_calibration_circuit(entry_circuit: EntryCircuit, bit: int) -> QuantumCircuit:
    """Build a circuit that prepares `bit` on every measured qubit and measures it."""
    from qiskit import QuantumCircuit

    circuit = QuantumCircuit(*entry_circuit.circuit.qregs, *entry_circuit.circuit.cregs)
    if bit:
        circuit.x(entry_circuit.measured_qubits)
    circuit.measure(entry_circuit.measured_qubits, circuit.clbits)
    return circuit


def _parse_counts(record: JobRecord, result: PrimitiveResult | None) -> JobCounts:
    """Count each entry's outcomes, and compute the readout errors from the calibration circuits."""
    if result is None:
        raise ValueError("its result is empty")
    entry_bits, *calibration_bits = (pub.data.meas.to_bool_array(order="little") for pub in result)
    qubit_count = entry_bits.shape[-1]
    outcomes = (entry_bits @ (1 << np.arange(qubit_count))).reshape(len(record.payload), -1)
    entry_offsets = np.arange(len(outcomes))[:, None] << qubit_count
    codes, shot_counts = np.unique(entry_offsets | outcomes, return_counts=True)
    entry_indices, outcomes = np.divmod(codes, 1 << qubit_count)
    readout_errors = np.array([(bits != bit).mean(axis=0) for bit, bits in enumerate(calibration_bits)])
    metadata = JobMetadata(job=record.key, chain=record.request["chain"], created=record.created)
    return JobCounts(metadata, np.array(record.payload), entry_indices, outcomes, shot_counts, readout_errors)
