"""The lifecycle of one Dirac-3 job: lookup or submission, polling, and storage of the result."""

from contextlib import suppress
from typing import Any

from qfraud.errors import InputError, RemoteError
from qfraud.jobs import JobRecord, JobStatus, JobStore, compute_fingerprint
from qfraud.jobs.errors import RequestError
from qfraud.jobs.qci import SERVICE, QciService, get_service_host, redact_tokens
from qfraud.jobs.records import UNSUCCESSFUL_STATUSES
from qfraud.solvers.constants import FREE_TIER_LIMIT
from qfraud.solvers.dirac3 import payload, responses
from qfraud.solvers.dirac3.base import LEVELS_PER_BINARY_VARIABLE
from qfraud.solvers.dirac3.polynomial import polynomial_file
from qfraud.solvers.dirac3.refinement import JobOutput
from qfraud.solvers.errors import SolverError
from qfraud.solvers.problem import Problem
from qfraud.solvers.reformulation import Reformulation, VariableMap, build_identity_map
from qfraud.utils.progress import logger, track_step

_SUBPROBLEM_TAG_PREFIX = "qfraud-sub-"
_FREE_TIER_HINT = (
    f"QCi's free tier accepts at most {FREE_TIER_LIMIT} variables (`max_learners={FREE_TIER_LIMIT}`)"
)
_RESUME_HINT = "Repeat the command, or set `job='{0}'`, to resume it; `qfraud jobs cancel {0}` stops it."


class Dirac3Job:
    """One job of a problem, settings and seed, which may not have been submitted yet.

    The record's key depends on the original problem and not on its reformulation, which the record stores.
    A paid job is therefore found again whichever reformulation it was submitted with.

    Args:
        problem: The original problem.
        device: "dirac-3" or "dirac-3s".
        schedule: The relaxation schedule.
        samples: The number of samples.
        seed: Distinguishes otherwise equal jobs; the device takes no seed.
        job_index: The number of earlier jobs of the same solve.
    """

    def __init__(
        self, problem: Problem, device: str, schedule: int, samples: int, seed: int, job_index: int = 0
    ) -> None:
        self._problem, self._device, self._store = problem, device, JobStore()
        # These keys and values are hashed into the record's key: a change resubmits paid jobs.
        self._request: dict[str, Any] = {
            "host": get_service_host(),
            "variables": problem.size,
            "schedule": schedule,
            "samples": samples,
            "seed": seed,
            "tag": "qfraud-" + payload.compute_problem_digest(problem),
        }
        if job_index:
            self._request["refinement"] = job_index
        self._key = compute_fingerprint(device, self._request)

    def find_existing_job_id(self) -> str | None:
        """Find the job that `get_output` would resume.

        Returns:
            Its id, or None if a new job is required.
        """
        record = self._store.read_record(SERVICE, self._key)
        return record.job_id if record and record.status not in UNSUCCESSFUL_STATUSES else None

    def get_output(self, reformulation: Reformulation, service: QciService, job_id: str | None) -> JobOutput:
        """Get the result of the given job, of the recorded job, or else of a new job.

        Args:
            reformulation: What a new job sends.
            service: The client, which holds the deadline.
            job_id: The job to use, or None.

        Returns:
            The job's valid solutions, with the variable map that it was submitted with.

        Raises:
            InputError: If `job_id` belongs to another problem.
            RemoteError: If a request or the job fails, or the deadline passes.
            SolverError: If the job returns no valid solution.
        """
        with self._store.hold_lock(SERVICE, self._key, service.deadline):
            if job_id is None:
                record = self._find_existing_record()
            else:
                record = self._adopt_job(job_id, reformulation, service)
            is_resumed = record is not None
            if record is None:
                record = self._submit_job(reformulation, service)
            else:
                logger.info(f"Resuming the job {record.job_id}; nothing new is submitted.")
        variable_map = payload.read_variable_map(record) or build_identity_map(self._problem)
        if record.result is None:
            self._collect_result(record, variable_map, service)
        return responses.build_output(record, variable_map, is_resumed)

    def _find_existing_record(self) -> JobRecord | None:
        """Find this job's record, archiving one that failed or was canceled."""
        record = self._store.read_record(SERVICE, self._key)
        if record is not None and record.status == JobStatus.SUBMITTING:
            raise RemoteError(f"An earlier submission was interrupted. {_describe_unconfirmed_job(record)}")
        if record is not None and record.status in UNSUCCESSFUL_STATUSES:
            logger.warning(f"The earlier job {record.job_id} ended as {record.status}; resubmitting.")
            self._store.archive_record(record)
            return None
        return record

    def _adopt_job(self, job_id: str, reformulation: Reformulation, service: QciService) -> JobRecord:
        """Get the record of `job_id`, after verifying that the job belongs to this problem."""
        record = self._store.find_record(job_id)
        if record is None or record.job_id is None:
            try:
                submission = responses.parse_submission(service.get_job(job_id))
            except RequestError as error:
                raise RemoteError(f"The job {job_id} could not be looked up. {error}") from None
            record = self._find_unconfirmed_record(submission) or self._recreate_record(
                submission, reformulation
            )
        if not (record and record.service == SERVICE and payload.has_problem(record, self._problem)):
            raise InputError(
                f"The job {job_id} belongs to a different problem, or is a refinement job of another "
                "computer. Give the data, options and seed that it was submitted with, or omit `job`."
            )
        if record.job_id is None:
            record.job_id, record.status = job_id, JobStatus.SUBMITTED
            self._store.write_record(record)
        return record

    def _find_unconfirmed_record(self, submission: responses.Submission) -> JobRecord | None:
        """Find the record of a submission whose response was lost."""
        records = (record for record in self._store.iter_records() if record.status == JobStatus.SUBMITTING)
        return next(
            (record for record in records if record.request.get("file_id", "") == submission.file_id), None
        )

    def _recreate_record(
        self, submission: responses.Submission, reformulation: Reformulation
    ) -> JobRecord | None:
        """Create the record of a job from another computer; None if its tags do not match this problem."""
        is_reformulated = any(tag.startswith(_SUBPROBLEM_TAG_PREFIX) for tag in submission.tags)
        expected_tags = self._get_tags(reformulation) if is_reformulated else [self._request["tag"]]
        if not set(expected_tags) <= set(submission.tags):
            return None
        if (other_record := self._store.read_record(SERVICE, self._key)) is not None:
            self._store.archive_record(other_record)
        record = self._create_record(reformulation.variable_map if is_reformulated else None)
        record.device = submission.device or self._device
        record.request |= {"file_id": submission.file_id, **submission.settings}
        return record

    def _submit_job(self, reformulation: Reformulation, service: QciService) -> JobRecord:
        """Upload the subproblem and submit the job, writing its record before and after."""
        record, subproblem = self._create_record(reformulation.variable_map), reformulation.subproblem
        if subproblem.size > FREE_TIER_LIMIT:
            logger.info(f"{_FREE_TIER_HINT}; these {subproblem.size:,} require a paid allocation.")
        with track_step("Sending the problem to QCi"):
            file_id = record.request["file_id"] = service.upload_file(polynomial_file(subproblem))
        parameters = {
            "device_type": self._device,
            "relaxation_schedule": record.request["schedule"],
            "num_samples": record.request["samples"],
        }
        if subproblem.binary:
            parameters["num_levels"] = [LEVELS_PER_BINARY_VARIABLE] * subproblem.size
        else:
            parameters["sum_constraint"] = 1
        tags = self._get_tags(reformulation)
        self._store.write_record(record)
        try:
            record.job_id = service.submit_job(file_id, parameters, tags)
        except RequestError as error:
            if not error.had_no_effect:
                raise RemoteError(f"{error}\n{_describe_unconfirmed_job(record)}") from None
            self._store.delete_record(record)
            hint = f" {_FREE_TIER_HINT}." if "free-tier" in str(error) else ""
            raise RemoteError(
                f"QCi did not accept the job, and nothing was charged.{hint}\n{error}"
            ) from None
        record.status = JobStatus.SUBMITTED
        logger.info(f"Submitted the job {record.job_id} to {self._device}.")
        self._store.write_record(record)
        return record

    def _collect_result(self, record: JobRecord, variable_map: VariableMap, service: QciService) -> None:
        """Wait for the job's final status, and store its result or error."""
        job_id = str(record.job_id)
        try:
            with track_step(f"Waiting for the job {job_id}"):
                status = service.wait_for_final_status(job_id)
            response = service.retry_until_deadline(lambda: service.get_job(job_id))
            is_completed = status == "COMPLETED"
            results = (
                service.retry_until_deadline(lambda: service.get_results(job_id)) if is_completed else {}
            )
        except RequestError as error:
            hint = _RESUME_HINT.format(job_id)
            raise RemoteError(f"No result yet from the job {job_id}. {error}\n{hint}") from None
        except KeyboardInterrupt:
            logger.warning(f"The job {job_id} continues at QCi. {_RESUME_HINT.format(job_id)}")
            raise
        record.usage_seconds = responses.parse_usage_seconds(response)
        if not is_completed:
            record.status = JobStatus.FAILED if status == "ERRORED" else JobStatus.CANCELLED
            record.error = redact_tokens(responses.parse_error_message(response))
            self._store.write_record(record)
            raise RemoteError(
                f"The job {job_id} ended as {status}: {record.error}\nRepeating the command submits a new "
                "job."
            )
        result: dict[str, Any] = {name: results.get(name) for name in ("solutions", "energies", "counts")}
        result |= responses.parse_durations(response)
        with suppress(RequestError):  # optional: more precise than the job's timestamps
            result["device_seconds"] = service.get_run_seconds(job_id)
        record.status = JobStatus.COMPLETED
        try:
            responses.select_valid_solutions(result, variable_map, job_id)
            record.result, record.error = result, None
        except SolverError as error:  # not stored, so the next call downloads it again
            record.error = str(error)
            raise
        finally:
            self._store.write_record(record)

    def _get_tags(self, reformulation: Reformulation) -> list[str]:
        """Get the tags that identify the original problem and the subproblem."""
        subproblem_digest = payload.compute_problem_digest(reformulation.subproblem)
        return [self._request["tag"], _SUBPROBLEM_TAG_PREFIX + subproblem_digest]

    def _create_record(self, variable_map: VariableMap | None) -> JobRecord:
        """Create a record that holds the problem and the variable map."""
        content = payload.build_payload(self._problem, variable_map)
        return JobRecord(SERVICE, self._key, self._device, dict(self._request), content)


def _describe_unconfirmed_job(record: JobRecord) -> str:
    """Explain how to resolve a submission whose outcome is unknown."""
    return (
        "A job may exist, so nothing more is sent. Look in your QCi account for a job with the tag "
        f"{record.request['tag']} and the file {record.request['file_id']}. If there is one, set `job=ID`. "
        f"If not, run `qfraud jobs forget {record.key[:12]}` and repeat the command."
    )
