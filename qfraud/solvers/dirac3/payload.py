"""The identity of a problem, and its storage in a Dirac-3 job's record."""

import base64
import io
from typing import Any

import numpy as np

from qfraud.jobs import JobRecord, compute_fingerprint
from qfraud.solvers.dirac3.polynomial import compute_coefficients, normalize_coefficients
from qfraud.solvers.io.archive import read_problem, write_problem
from qfraud.solvers.problem import Problem
from qfraud.solvers.reformulation import VariableMap

# Much finer than the device's resolution, and much coarser than rounding errors that depend on threads.
_DIGEST_RESOLUTION = 2**14
_VARIABLE_MAP_ARRAYS = ("base", "indices", "step")


def compute_problem_digest(problem: Problem) -> str:
    """Hash a problem, independently of its scale, offset and rounding errors.

    The digest is part of each record's key: a change resubmits paid jobs.

    Args:
        problem: The problem.

    Returns:
        32 hexadecimal digits.
    """
    levels = np.round(normalize_coefficients(compute_coefficients(problem)) * _DIGEST_RESOLUTION)
    return compute_fingerprint(levels.astype("<i4"), *_get_constraints(problem))[:32]


def build_payload(problem: Problem, variable_map: VariableMap | None) -> dict[str, Any]:
    """Serialize what is required to verify and decode a job.

    Args:
        problem: The original problem.
        variable_map: The map of the job's variables, or None if the problem was sent unchanged.

    Returns:
        JSON data for `JobRecord.payload`.
    """
    archive = io.BytesIO()
    write_problem(problem, archive)
    payload: dict[str, Any] = {"problem": base64.b64encode(archive.getvalue()).decode()}
    if variable_map is not None:
        arrays = {name: getattr(variable_map, name).tolist() for name in _VARIABLE_MAP_ARRAYS}
        payload["variable_map"] = arrays | {"is_binary": variable_map.is_binary}
    return payload


def read_job_problem(record: JobRecord) -> Problem:
    """Read the original problem of a job.

    Args:
        record: A Dirac-3 job's record.

    Returns:
        The problem.
    """
    archive = io.BytesIO(base64.b64decode(record.payload["problem"]))
    return read_problem(archive, f"the problem of the job {record.job_id}")


def read_variable_map(record: JobRecord) -> VariableMap | None:
    """Read the map of a job's variables.

    Args:
        record: A Dirac-3 job's record.

    Returns:
        The map, or None if the problem was sent unchanged.
    """
    if (fields := record.payload.get("variable_map")) is None:
        return None
    base, indices, step = (np.array(fields[name]) for name in _VARIABLE_MAP_ARRAYS)
    return VariableMap(base, indices, step, fields["is_binary"])


def has_problem(record: JobRecord, problem: Problem) -> bool:
    """Test whether a job belongs to a problem, within the resolution of the digest.

    Args:
        record: A Dirac-3 job's record.
        problem: The problem.

    Returns:
        Whether the sizes, constraints and normalized coefficients agree.
    """
    stored = read_job_problem(record)
    if (stored.size, _get_constraints(stored)) != (problem.size, _get_constraints(problem)):
        return False
    first, second = (normalize_coefficients(compute_coefficients(each)) for each in (stored, problem))
    return bool(np.abs(first - second).max() <= 1 / _DIGEST_RESOLUTION)


def _get_constraints(problem: Problem) -> list[object]:
    """List what distinguishes a problem from a plain simplex problem with the same coefficients."""
    if problem.binary:
        return ["binary"]
    return ["max_nonzero", problem.max_nonzero] if problem.capped else []
