"""An append-only file of finished runs, from which an interrupted comparison resumes."""

import base64
import json
import os
import zlib
from contextlib import suppress
from pathlib import Path

import joblib
import numpy as np

from qfraud.errors import InputError
from qfraud.solvers.base import Samples, Solver
from qfraud.solvers.comparison.runner import Outcome
from qfraud.solvers.problem import Problem, get_csr_arrays
from qfraud.utils.files import PathLike

_HEADER = b'{"format": "qfraud solver checkpoint", "version": 1}'


def is_checkpoint(path: Path) -> bool:
    """Recognize a checkpoint by its first line.

    Args:
        path: An existing file.

    Returns:
        Whether it is a solver checkpoint.
    """
    with path.open("rb") as file:
        return file.read(len(_HEADER)) == _HEADER


class Checkpoint:
    """The finished runs on one problem. A file may also hold runs on other problems.

    Args:
        path: The file, in JSON Lines format. It is created if it is missing.
        problem: The problem that is being solved.
        time_limit: The time limit of each run.

    Raises:
        InputError: If `path` is an existing file of another kind.
    """

    def __init__(self, path: PathLike, problem: Problem, time_limit: float | None) -> None:
        self._path, self._size = Path(path), problem.size
        matrix = get_csr_arrays(problem.J) if problem.is_sparse else problem.J
        self._problem_key = joblib.hash(
            (matrix, problem.C, problem.offset, problem.binary, problem.max_nonzero, time_limit)
        )
        lines = self._path.read_bytes().splitlines() if self._path.exists() else []
        if not lines:
            self._append(_HEADER)
        elif not is_checkpoint(self._path):
            raise InputError(f"`checkpoint` is {path}, which is not a solver checkpoint. Use another path.")
        self._records = {}
        for line in lines[1:]:
            with suppress(ValueError):  # A kill can truncate a line; that run is repeated.
                record = json.loads(line)
                self._records[record["key"]] = record

    def make_key(self, solver: Solver, seed: int) -> str:
        """Identify a run.

        Args:
            solver: The solver, before its first run.
            seed: The run's seed.

        Returns:
            A hash of the problem, the time limit, the solver's class and parameters, and the seed.
        """
        return joblib.hash(
            (self._problem_key, type(solver).__name__, solver.get_params(deep=False), int(seed))
        )

    def get_outcome(self, key: str) -> Outcome | None:
        """Look up a run.

        Args:
            key: The result of `make_key`.

        Returns:
            The outcome, or None if the run has not finished.
        """
        if (record := self._records.get(key)) is None:
            return None
        if record["weights"] is None:
            return None, record["seconds"]
        weights = np.frombuffer(zlib.decompress(base64.b64decode(record["weights"])), "<f8")
        samples = Samples(
            weights.reshape(-1, self._size), record["details"], record["optimal"], record["trace"]
        )
        return samples, record["seconds"]

    def save_outcome(self, key: str, outcome: Outcome) -> None:
        """Append a run and flush it to disk.

        Args:
            key: The result of `make_key`.
            outcome: The run's validated samples and its time.
        """
        samples, seconds = outcome
        record = {"key": key, "seconds": seconds, "weights": None}
        if samples is not None:
            content = zlib.compress(np.asarray(samples.weights, "<f8").tobytes())
            record |= vars(samples) | {"weights": base64.b64encode(content).decode()}
        self._append(b"\n" + json.dumps(record, default=lambda value: np.asarray(value).tolist()).encode())

    def _append(self, content: bytes) -> None:
        """Append bytes to the file durably."""
        with self._path.open("ab") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
