"""Parsing of QCi's job responses. Only the solutions are required; any other field may be absent."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np

from qfraud.jobs import JobRecord
from qfraud.solvers.dirac3.refinement import JobOutput
from qfraud.solvers.errors import SolverError
from qfraud.solvers.reformulation import VariableMap
from qfraud.utils.progress import logger

_QCI_PARAMETER_BY_SETTING = {"schedule": "relaxation_schedule", "samples": "num_samples"}


@dataclass(frozen=True)
class Submission:
    """The parameters of a submitted job.

    Attributes:
        file_id: The id of its polynomial.
        tags: Its tags.
        device: "dirac-3" or "dirac-3s".
        settings: Its `schedule` and `samples`.
    """

    file_id: str | None
    tags: list[str]
    device: str | None
    settings: dict[str, int | None]


def parse_submission(response: dict[str, Any]) -> Submission:
    """Extract the parameters that a job was submitted with.

    Args:
        response: A result of `QciService.get_job`.

    Returns:
        The parameters; an absent one is None.
    """
    submission = response.get("job_submission")
    device, parameters = _get_only_item(_get_nested(submission, "device_config"))
    _, problem_config = _get_only_item(_get_nested(submission, "problem_config"))
    return Submission(
        _get_nested(problem_config, "polynomial_file_id"),
        _get_nested(submission, "job_tags") or [],
        device and device.partition("_")[0],
        {setting: _get_nested(parameters, name) for setting, name in _QCI_PARAMETER_BY_SETTING.items()},
    )


def parse_usage_seconds(response: dict[str, Any]) -> float | None:
    """Extract the device time charged.

    Args:
        response: A result of `QciService.get_job`.

    Returns:
        The seconds, or None if they are absent.
    """
    seconds = _get_nested(response, "job_result", "device_usage_s")
    return seconds if isinstance(seconds, int | float) else None


def parse_error_message(response: dict[str, Any]) -> str:
    """Extract the reason for a job's failure.

    Args:
        response: A result of `QciService.get_job`.

    Returns:
        QCi's message, or a statement that there is none.
    """
    return str(_get_nested(response, "job_result", "error") or "QCi gave no reason.")


def parse_durations(response: dict[str, Any]) -> dict[str, float | None]:
    """Compute a job's durations from the service's timestamps.

    Args:
        response: A result of `QciService.get_job`.

    Returns:
        `queue_seconds` and `device_seconds`; each is None if a timestamp is absent.
    """
    return {
        "queue_seconds": _compute_duration(response, "submitted", "running"),
        "device_seconds": _compute_duration(response, "running", "completed"),
    }


def select_valid_solutions(
    result: dict[str, Any], variable_map: VariableMap, job_id: str | None
) -> dict[int, np.ndarray]:
    """Select the solutions that have one finite value per variable and, on the simplex, a positive one.

    Args:
        result: The job's downloaded result.
        variable_map: The map that the job was submitted with.
        job_id: The job's id, for the error message.

    Returns:
        The valid solutions by their index in the result.

    Raises:
        SolverError: If no solution is valid.
    """
    rows, shape, valid_solutions = result["solutions"], variable_map.indices.shape, {}
    for index, row in enumerate(rows if isinstance(rows, list) else []):
        with suppress(TypeError, ValueError):
            values = np.array(row, dtype=np.float64)
            if (
                values.shape == shape
                and np.isfinite(values).all()
                and (variable_map.is_binary or values.max() > 0)
            ):
                valid_solutions[index] = values
    if not valid_solutions:
        raise SolverError(
            f"The job {job_id} returned no valid solution of {shape[0]:,} finite values. To pay for a new "
            f"job, first run `qfraud jobs forget {job_id}`."
        )
    return valid_solutions


def build_output(record: JobRecord, variable_map: VariableMap, is_resumed: bool) -> JobOutput:
    """Convert the record of a completed job.

    Args:
        record: The job's record, with its result.
        variable_map: The map that the job was submitted with.
        is_resumed: Whether an earlier call submitted the job.

    Returns:
        The valid solutions, with the job's id, device and times as details.
    """
    result = record.result
    solutions = select_valid_solutions(result, variable_map, record.job_id)
    if invalid_count := len(result["solutions"]) - len(solutions):
        logger.warning(f"Discarded {invalid_count} malformed solution(s) of the job {record.job_id}.")
    details = {
        "device": record.device,
        "host": record.request["host"],
        "job_id": record.job_id,
        "resumed": is_resumed,
        "device_usage_s": record.usage_seconds,
        "device_seconds": result["device_seconds"],
        "queue_seconds": result["queue_seconds"],
    }
    with suppress(TypeError, ValueError, LookupError):
        details["counts"] = [int(result["counts"][index]) for index in solutions]
    return JobOutput(np.array(list(solutions.values())), variable_map, details)


def _get_nested(node: Any, *keys: str) -> Any:
    """Look up a path of keys in nested dicts; None if one is absent."""
    for key in keys:
        node = node.get(key) if isinstance(node, dict) else None
    return node


def _get_only_item(node: dict[str, Any] | None) -> tuple[str | None, Any]:
    """Get the key and value of a dict with one item; both are None if it is absent."""
    return next(iter((node or {}).items()), (None, None))


def _compute_duration(response: dict[str, Any], start_event: str, end_event: str) -> float | None:
    """Compute the seconds between two events of a job; None if a timestamp is absent or malformed."""
    try:
        start, end = (
            datetime.fromisoformat(_get_nested(response, "job_status", f"{event}_at_rfc3339nano"))
            for event in (start_event, end_event)
        )
        return (end - start).total_seconds()
    except TypeError, ValueError:
        return None
